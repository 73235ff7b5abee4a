"""Where epidsl keeps what it can make again."""

from __future__ import annotations

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path
from threading import Lock

from platformdirs import user_cache_path

_CHECKSUM_BYTES = 16
# The least that a file takes on most disks.
_BLOCK_BYTES = 4096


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


class CacheFiles:
    """Bytes by key, a file for each, of which those unused for longest go when the folder passes its size.

    A file holds a checksum and the bytes, and is never interpreted. It appears by one rename, so processes share the folder
    without locks. An entry that is damaged or cannot be written is simply absent.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        # The bytes that this process may write before it measures the folder again.
        self._allowance = 0
        self._counting = Lock()

    def get(self, key: str) -> bytes | None:
        path = self._file(key)
        try:
            stored = path.read_bytes()
            os.utime(path)
        except OSError:
            return None
        checksum, value = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return value if checksum == _checksum(key, value) else None

    def put(self, key: str, value: bytes) -> None:
        size = _on_disk(_CHECKSUM_BYTES + len(value))
        if size > self._most_bytes // 2:
            return
        unfinished = self._folder / f"{uuid.uuid4().hex}.partial"
        with suppress(OSError):
            self._make_room(size)
            try:
                unfinished.write_bytes(_checksum(key, value) + value)
                unfinished.replace(self._file(key))
            finally:
                unfinished.unlink(missing_ok=True)

    def _file(self, key: str) -> Path:
        return self._folder / hashlib.blake2b(key.encode(), digest_size=20).hexdigest()

    def _make_room(self, size: int) -> None:
        """Measuring a large folder is slow, so each time it frees a tenth for the entries to come."""
        with self._counting:
            if size > self._allowance:
                self._allowance = max(size, self._most_bytes // 10)
                self._trim(self._most_bytes - self._allowance)
            self._allowance -= size

    def _trim(self, kept_bytes: int) -> None:
        files = []
        for entry in os.scandir(self._folder):
            # Another process may be trimming too.
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                files.append((status.st_mtime_ns, _on_disk(status.st_size), entry.path))
        for _, size, path in sorted(files, reverse=True):
            kept_bytes -= size
            if kept_bytes < 0:
                with suppress(OSError):
                    os.unlink(path)


def _checksum(key: str, value: bytes) -> bytes:
    """Of the key too, so that a file under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + value).digest()[:_CHECKSUM_BYTES]


def _on_disk(size: int) -> int:
    return size + -size % _BLOCK_BYTES
