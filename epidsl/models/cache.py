"""Remembers finished fits: in memory for the models of one job, and on disk for later runs.

The disk holds only what can be made again, so any trouble with it costs a refit and nothing else.
"""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from epidsl.common.device import device
from epidsl.common.folders import CacheFiles, cache_folder
from epidsl.common.versions import build_digest
from epidsl.models import states

_FORMAT = 2
_MOST_BYTES = 10**9


class FitCache:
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

    def _through_disk(self, disk: CacheFiles, meaning: str, fit: Callable[[], Any]) -> Any:
        key = f"{meaning} {device.get()} {build_digest()}"
        if (stored := disk.get(key)) is not None:
            with suppress(zipfile.BadZipFile, ValueError, KeyError, EOFError):
                state = _unpacked(stored)
                self.recalled += 1
                return state
        state = fit()
        disk.put(key, _packed(state))
        return state


@cache
def _opened(folder: Path, process: int) -> CacheFiles:
    """Once for each process, which then measures the folder only now and then."""
    return CacheFiles(folder, _MOST_BYTES)


def _packed(state: Any) -> bytes:
    text, pools = states.split(state)
    buffer = io.BytesIO()
    np.savez(buffer, json=np.frombuffer(json.dumps(text).encode(), np.uint8), **pools)
    return buffer.getvalue()


def _unpacked(stored: bytes) -> Any:
    pools = dict(np.lib.npyio.NpzFile(io.BytesIO(stored), allow_pickle=False))
    return json.loads(pools["json"].tobytes(), object_hook=states.joiner(pools))
