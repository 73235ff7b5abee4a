"""Reads a spec from disk and checks it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from epidsl.common import limits
from epidsl.common.diagnostics import Code, SpecError, fault, listing, suggest
from epidsl.common.text import decode
from epidsl.language.access import Paths
from epidsl.language.check import Checked, check_spec
from epidsl.language.check.scope import Reader
from epidsl.language.ir.spec import Spec
from epidsl.language.plugins import require_sound_plugins


def require_spec_size(size: int) -> None:
    limits.require_within(size, limits.SPEC_BYTES, "bytes in a spec (1 MB)", None, "keep data in a file, and `read` it")


def decode_spec(content: bytes, name: str) -> tuple[str, str]:
    """The text and its encoding."""
    require_spec_size(len(content))
    if (decoded := decode(content)) is None:
        raise fault(Code.UNREADABLE_SPEC, f"{name} is not a text file", None, "save the spec as UTF-8")
    return decoded


def read_spec(path: Path) -> str:
    return read_encoded(path)[0]


def read_encoded(path: Path) -> tuple[str, str]:
    try:
        if not path.is_file():
            nearby = listing(sorted(other.name for other in path.parent.glob("*.epi") if other.is_file()))
            hint = f"that folder has {nearby}" if nearby else "check the path"
            raise fault(Code.UNREADABLE_SPEC, f"there is no file {path}", None, hint)
        with path.open("rb") as file:
            return decode_spec(file.read(limits.SPEC_BYTES + 1), str(path))
    except OSError as error:
        raise fault(
            Code.UNREADABLE_SPEC, f"cannot read {path}: {error.strerror}", None, "check the path and its permissions"
        ) from None


def check_file(path: Path, overrides: Mapping[str, str] | None = None, allow: Paths = (), read: Reader = read_spec) -> Checked:
    """A spec with every error and warning that can be found without its data."""
    require_sound_plugins()
    return check_spec(path, read, overrides, allow)


def load(path: Path, overrides: Mapping[str, str] | None = None, allow: Paths = ()) -> Checked:
    """A spec without errors; its diagnostics are warnings."""
    return without_errors(check_file(path, overrides, allow))


def without_errors(checked: Checked) -> Checked:
    if checked.errors:
        raise SpecError(*checked.diagnostics)
    return checked


def require_goals(spec: Spec, names: Sequence[str] = ()) -> None:
    """The spec must have each of the named goals, or with none named, some goal to run."""
    for name in names:
        if not spec.goals_named(name):
            raise fault(Code.UNKNOWN_NAME, f"{spec.path} has no goal `{name}`", None, suggest(name, spec.goals))
    if not spec.goals_to_run(list(names)):
        raise fault(Code.MISSING_SETTING, f"{spec.path} has no goal to run", None, "add one, such as `goal g = forecast(..)`")
