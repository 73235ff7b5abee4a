"""The time and memory that fitting will take, roughly, and the refusal of what cannot fit in memory."""

from __future__ import annotations

import os
from dataclasses import dataclass

import psutil

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Span, fault

# Python with its libraries loaded.
_START_SECONDS, _START_BYTES = 1.0, 300e6


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    """On one core."""
    working: float = 0.0
    """The most bytes that one thread needs while it works."""
    kept: float = 0.0
    """The bytes of results, which stay until the run ends."""
    compiling: float = 0.0
    """Seconds that are spent once, however often the work is repeated."""

    def __add__(self, later: Cost) -> Cost:
        working, compiling = max(self.working, later.working), max(self.compiling, later.compiling)
        return Cost(self.seconds + later.seconds, working, self.kept + later.kept, compiling)

    def __mul__(self, times: float) -> Cost:
        return Cost(self.seconds * times, self.working, self.kept * times, self.compiling) if times else Cost()

    def peak_bytes(self, threads: int = 1) -> float:
        return _START_BYTES + self.kept + threads * self.working

    def wall_seconds(self, threads: int = 1) -> float:
        return _START_SECONDS + self.compiling + self.seconds / threads

    def threads(self, wanted: int) -> int:
        """As many of the `wanted` threads as can work side by side in memory."""
        room = memory_bytes() - self.peak_bytes(0)
        return int(max(1, min(wanted, room // max(self.working, 1))))

    def shown(self, cores: int) -> str:
        """The time and memory in words, as in "roughly 3 min and 2 GB"."""
        threads = self.threads(cores)
        return f"roughly {_duration(self.wall_seconds(threads))} and {_size(self.peak_bytes(threads))}"

    def require_memory(self, what: str, span: Span | None, hint: str) -> Cost:
        """`what` is the subject of the message, as in "this search"."""
        if self.peak_bytes() > (most := memory_bytes()):
            message = f"{what} needs roughly {_size(self.peak_bytes())} of memory: the limit here is {_size(most)}"
            raise fault(Code.LIMIT, message, span, f"{hint}; if the run will have more, set EPIDSL_MEMORY to its gigabytes")
        return self


def memory_bytes() -> float:
    """What a run may use. A container sees its host's memory, so a very large figure is believed only if it is stated."""
    if not (stated := os.environ.get("EPIDSL_MEMORY")):
        return min(psutil.virtual_memory().total, limits.MEMORY_BYTES)
    if not stated.replace(".", "", 1).isdecimal():
        raise fault(Code.SYSTEM, f"EPIDSL_MEMORY is `{stated}`, which is not a number", None, "give gigabytes, as in 128")
    return float(stated) * 1e9


def _duration(seconds: float) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("s", 1))
    return f"{_rounded(seconds / size, digits=1)} {unit}"


def _size(count: float) -> str:
    return f"{_rounded(count / 1e9, digits=2)} GB" if count >= 1e9 else f"{_rounded(count / 1e6, digits=1)} MB"


def _rounded(value: float, digits: int) -> str:
    significant = float(f"{value:.{digits}g}")
    return f"{significant:,.1f}".removesuffix(".0")
