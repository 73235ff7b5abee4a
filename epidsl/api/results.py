"""What the Python functions give back."""

from __future__ import annotations

import html
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from epidsl.common.diagnostics import Diagnostic, counted
from epidsl.common.process import as_guest

if TYPE_CHECKING:
    import pandas as pd

    from epidsl.driver import Run


class Results(Mapping[str, Mapping[str, "pd.DataFrame"]]):
    """The tables of each goal, as in `results["outlook"]["metrics"]`. A notebook shows them as the report."""

    def __init__(self, finished: Run) -> None:
        self._run = finished
        self.findings = {name: result.findings for name, result in finished.results.items()}
        """What each goal found, in plain sentences."""
        self.diagnostics = finished.diagnostics
        """Every warning and note."""
        self.claims_hold = finished.claims_hold
        """False if an `expect` claim is false."""
        self.hashes = finished.files
        """The SHA-256 of each data file, and of each data frame as `<name>`."""

    def __getitem__(self, goal: str) -> Mapping[str, pd.DataFrame]:
        return self._run.results[goal].tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._run.results)

    def __len__(self) -> int:
        return len(self._run.results)

    def __repr__(self) -> str:
        from epidsl.common.printable import printable

        lines = [f"{goal} ({', '.join(self[goal])}): {' '.join(self.findings[goal])}" for goal in self]
        lines += [f"warning[{entry.code}]: {entry.message}" for entry in self.diagnostics if entry.severity == "warning"]
        return "\n".join(map(printable, lines))

    def report(self) -> str:
        """The report, as one page of HTML."""
        with as_guest:
            from epidsl.report.html import report_html

            return report_html(self._run)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Writes a run folder, as `out` does."""
        with as_guest:
            from epidsl.storage import outputs, run_folder

            outputs.require_room_for(self._run.spec, Path(out), self._run.options.goals)
            run_folder.write_run(self._run, Path(out))

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles out of the notebook. Without a base, its links would load the notebook inside it.
        page = self.report().replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width: 100%; height: 80vh; min-height: 600px; border: 0"
        settings = f'sandbox="allow-scripts allow-downloads" title="epidsl report" style="{style}"'
        return f'<iframe {settings} srcdoc="{html.escape(page)}"></iframe>'


@dataclass(frozen=True)
class CheckResult:
    """What `check` found. It is true if there are no errors."""

    diagnostics: list[Diagnostic]
    """Every error and warning."""
    fits: dict[str, int]
    """The number of fits of each goal that was checked against its data."""

    @property
    def errors(self) -> list[Diagnostic]:
        return [entry for entry in self.diagnostics if entry.severity == "error"]

    def __bool__(self) -> bool:
        return not self.errors

    def __repr__(self) -> str:
        from epidsl.tooling.rendering import as_text

        verdict = counted(len(self.errors), "error") if self.errors else "no errors"
        if self.fits and not self.errors:
            verdict += f", {counted(sum(self.fits.values()), 'fit')}"
        return f"{as_text(self.diagnostics, color=False).rstrip()}\n{verdict}".lstrip("\n")
