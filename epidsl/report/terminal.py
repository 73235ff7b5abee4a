"""Progress and the closing summary."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from epidsl.driver import Run
from epidsl.jobs import Progress
from epidsl.tooling.rendering import harmless


@contextmanager
def live_progress() -> Iterator[Progress]:
    yield Progress()


def print_summary(run: Run, out: Path) -> None:
    for name, result in run.results.items():
        for finding in result.findings:
            print(harmless(f"{name}: {finding}"))
    print(harmless(f"Results are in {out}"))
