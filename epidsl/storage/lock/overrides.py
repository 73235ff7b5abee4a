"""The `--set` values that a lock records. A typed path starts at the working folder, and a locked one at the spec's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from epidsl.common.diagnostics import Code, fault
from epidsl.language.access import Paths
from epidsl.language.check import Checked
from epidsl.language.check.scope import UnknownParam
from epidsl.language.ir.spec import Spec
from epidsl.language.load import check_file, load


def as_locked(checked: Checked, overrides: Mapping[str, str]) -> dict[str, str]:
    return _with_paths_moved(checked, overrides, Path(), checked.spec.path.parent)


def load_as_locked(path: Path, locked: Mapping[str, str], typed: Mapping[str, str], allow: Paths) -> Spec:
    """The spec with a lock's values, and over them those that the person typed."""
    if not (locked := {name: value for name, value in locked.items() if name not in typed}):
        return load(path, typed, allow).spec
    # A lock allows nothing: its paths do not count as typed.
    access = check_file(path, typed, allow).spec.access
    try:
        moved = _with_paths_moved(check_file(path, locked, allow), locked, path.parent, Path())
    except UnknownParam as error:
        message = f"the lock of {path} has a value that no longer fits the spec: {error.diagnostics[0].message}"
        raise fault(Code.BAD_LOCK, message, None, "write it again with `epidsl lock`") from None
    return replace(load(path, moved | dict(typed), allow).spec, access=access)


def _with_paths_moved(checked: Checked, overrides: Mapping[str, str], old_start: Path, new_start: Path) -> dict[str, str]:
    """The same values, with each relative path in them starting at another folder."""
    if not (paths := [re.escape(path) for path in checked.scope.typed_paths if path and not os.path.isabs(path)]):
        return dict(overrides)
    # A path is a whole value, an item of a list or a quoted text.
    pattern = re.compile(rf'(?<![^\s"\[,])(?:{"|".join(sorted(paths, key=len, reverse=True))})(?![^\s"\],])')

    def moved(value: str) -> str:
        slashed = value.replace("\\", "/")
        if not pattern.search(slashed):
            return value
        return pattern.sub(lambda path: Path(os.path.relpath(old_start / path[0], new_start)).as_posix(), slashed)

    return {name: moved(value) for name, value in overrides.items()}
