"""Where epidsl keeps what it can make again."""

from __future__ import annotations

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path | None:
    """A folder that only this user can write, or None. Whoever can write compiled code can run it."""
    folder = Path(os.environ.get("EPIDSL_CACHE") or user_cache_path("epidsl")) / name
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if private else None
