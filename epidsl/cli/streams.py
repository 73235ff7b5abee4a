"""Standard output and error that cannot stop a command, whether they are full, closed or a pipe that nobody reads."""

from __future__ import annotations

import errno
import io
import os
import sys
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Outlet(io.RawIOBase):
    """Takes the place of a standard stream. It keeps the first error, and drops all that is written after it."""

    def __init__(self, name: Literal["stdout", "stderr"]) -> None:
        self.error: OSError | None = None
        stream = getattr(sys, name)
        self._is_open = stream is not None
        # The null device takes a closed stream's number, which would otherwise go to the next file that is opened.
        self._raw = getattr(stream.buffer, "raw", stream.buffer) if stream else io.FileIO(os.devnull, "w")
        encoding = stream.encoding if stream else "utf-8"
        setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(self), encoding, "backslashreplace", line_buffering=True))

    def write(self, content: ReadableBuffer) -> int:
        if not self._is_open:
            self.error = OSError(errno.EBADF, "it is closed")
        if self.error is None:
            try:
                return self._raw.write(content)
            except OSError as error:
                self.error = error
        return memoryview(content).nbytes

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw.isatty()

    def fileno(self) -> int:
        return self._raw.fileno()
