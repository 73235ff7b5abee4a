"""Writes one file, whole or not at all."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from epidsl.common.diagnostics import Code, fault

_ABANDONED_AFTER = 3600
"""In seconds. Writing takes a moment, so a partial file this old was left by a killed process."""


def replace_file(path: Path, content: bytes) -> None:
    """It keeps its permissions, and a link stays a link."""
    target = path.resolve()
    partial = target.with_name(f".epidsl-{secrets.token_hex(8)}.partial")
    try:
        _clear_abandoned(target.parent)
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        hint = "check its permissions, and the space on the disk"
        raise fault(Code.SYSTEM, f"cannot write {path}: {error.strerror}", None, hint) from None
    finally:
        partial.unlink(missing_ok=True)


def _clear_abandoned(folder: Path) -> None:
    for partial in folder.glob(".epidsl-*.partial"):
        with suppress(OSError):
            if partial.is_file() and time.time() - partial.stat().st_mtime > _ABANDONED_AFTER:
                partial.unlink()
