"""Tables of what a run read, what it did to it, and what it ran on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from epidsl.common.diagnostics import Diagnostic
from epidsl.data import Table
from epidsl.driver import Run
from epidsl.figures.content import Listed

_MOST_ROWS = 60


def place(diagnostic: Diagnostic) -> str:
    """Without the folders, which say more of the author's machine than of the study."""
    return f"{Path(diagnostic.span.file).name}:{diagnostic.span.line}" if diagnostic.span else ""


def _rest(count: int) -> str:
    return f"`manifest.json` has {count - _MOST_ROWS:,} more." * (count > _MOST_ROWS)


def record(title: str, entries: Sequence[Diagnostic]) -> Listed:
    shown = entries[:_MOST_ROWS]
    columns = {"where": list(map(place, shown)), "what": [entry.message.replace("`", "") for entry in shown]}
    return Listed(title, columns, note=_rest(len(entries)))


def _span(table: Table) -> str:
    if table.layout is None or not len(table):
        return ""
    return " to ".join(table.layout.calendar.format([table.layout.index.min(), table.layout.index.max()]))


def data(run: Run) -> Listed:
    tables = run.data.values()
    counts = {
        "rows": [f"{len(table):,}" for table in tables],
        "columns": [f"{len(table.frame.columns):,}" for table in tables],
        "series": [f"{max(len(table.layout.key_frame), 1):,}" if table.layout else "" for table in tables],
        "rows filled in": [f"{table.filled.sum():,}" if table.layout else "" for table in tables],
    }
    columns = {"table": list(run.data)} | counts | {"time": list(map(_span, tables))}
    return Listed("Tables", {name: cells for name, cells in columns.items() if any(cells)}, counts)


def files(run: Run) -> Listed:
    shown = dict(list(run.files.items())[:_MOST_ROWS])
    return Listed("Data files", {"file": list(shown), "SHA-256": list(shown.values())}, note=_rest(len(run.files)))


def settings(run: Run) -> dict[str, str]:
    seeds = {name: seed for name, result in run.results.items() if (seed := getattr(result.goal, "seed", None)) is not None}
    found = {
        "Seeds": ", ".join(f"{seed} in {name}" for name, seed in seeds.items()),
        "Set on the command line": ", ".join(f"{name} = {value}" for name, value in run.options.overrides.items()),
        "Device": run.options.device.upper(),
        "Versions": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
    }
    return {name: value for name, value in found.items() if value}
