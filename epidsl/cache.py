"""Remembers finished fits: in memory for the models of one job, and on disk for later runs.

The disk holds only what can be made again, so any trouble with it costs a refit and nothing else.
"""

from __future__ import annotations

import hashlib
import io
import json
import os
import sqlite3
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import diskcache
import numpy as np

from epidsl import states
from epidsl.device import device
from epidsl.folders import cache_folder
from epidsl.versions import build_digest

_FORMAT = 1
_MOST_BYTES = 2**30
_TROUBLE = (OSError, sqlite3.Error, diskcache.Timeout, zipfile.BadZipFile, ValueError, KeyError, EOFError, NotImplementedError)


class Memory:
    def __init__(self, on_disk: bool = False) -> None:
        folder = cache_folder(f"fits-{_FORMAT}") if on_disk else None
        self._disk = _opened(folder, os.getpid()) if folder else None
        self._states: dict[str, Any] = {}
        self.recalled = 0
        """How many fits came from the disk."""

    def recall(self, meaning: str, fit: Callable[[], Any]) -> Any:
        if meaning not in self._states:
            self._states[meaning] = fit() if self._disk is None else self._through_disk(self._disk, meaning, fit)
        return self._states[meaning]

    def _through_disk(self, disk: diskcache.Cache, meaning: str, fit: Callable[[], Any]) -> Any:
        key = hashlib.blake2b(f"{meaning} {device.get()} {build_digest()}".encode(), digest_size=20).hexdigest()
        with suppress(*_TROUBLE):
            if isinstance(stored := disk.get(key), bytes):
                state = _unpacked(stored)
                self.recalled += 1
                return state
        state = fit()
        with suppress(*_TROUBLE):
            disk.set(key, _packed(state))
        return state


@cache
def _opened(folder: Path, process: int) -> diskcache.Cache | None:
    """Once for each process. A damaged index is started again."""
    for _ in range(2):
        try:
            return diskcache.Cache(str(folder), timeout=5, size_limit=_MOST_BYTES)
        except (OSError, sqlite3.OperationalError, diskcache.Timeout):
            break
        except sqlite3.DatabaseError:
            for path in folder.glob("cache.db*"):
                path.unlink(missing_ok=True)
    return None


def _packed(state: Any) -> bytes:
    """A zip, so that its checksums catch a damaged entry."""
    text, pools = states.split(state)
    buffer = io.BytesIO()
    np.savez(buffer, json=np.frombuffer(json.dumps(text).encode(), np.uint8), **pools)
    return buffer.getvalue()


def _unpacked(stored: bytes) -> Any:
    pools = dict(np.load(io.BytesIO(stored)))
    return json.loads(pools["json"].tobytes(), object_hook=states.joiner(pools))
