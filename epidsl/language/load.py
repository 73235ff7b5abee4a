"""Reads a spec from disk and checks it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from epidsl.common import limits
from epidsl.common.diagnostics import Code, SpecError, fault, listing
from epidsl.common.text import decode
from epidsl.language.access import Paths
from epidsl.language.check import Checked, check_spec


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


def check_file(path: Path, overrides: Mapping[str, str] | None = None, allow: Paths = ()) -> Checked:
    return check_spec(path, read_spec, overrides, allow)


def load(path: Path, overrides: Mapping[str, str] | None = None, allow: Paths = ()) -> Checked:
    """A spec without errors; its diagnostics are warnings."""
    checked = check_file(path, overrides, allow)
    if checked.errors:
        raise SpecError(*checked.diagnostics)
    return checked
