"""Room on Python's stack for the most deeply nested spec that the limits admit."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

# Each of the 150 levels of a declaration takes up to a dozen frames to check, print or evaluate.
_FRAMES = 5000

_lock = Lock()
_limits_found: list[int] = []
"""An entry for each `deep_stack` that is open, on any thread. The first is the limit that the program itself had."""


@contextmanager
def deep_stack() -> Iterator[None]:
    """Raises the recursion limit for a while. All threads share that limit, so the last to leave puts it back."""
    with _lock:
        _limits_found.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits_found[-1], _FRAMES))
    try:
        yield
    finally:
        with _lock:
            found = _limits_found.pop()
            if not _limits_found:
                sys.setrecursionlimit(found)
