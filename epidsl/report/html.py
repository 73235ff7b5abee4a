"""Writes `report.html`."""

from __future__ import annotations

from html import escape
from pathlib import Path

from epidsl.driver import Run


def write_report(run: Run, folder: Path) -> None:
    findings = "".join(f"<p>{escape(finding)}</p>" for result in run.results.values() for finding in result.findings)
    (folder / "report.html").write_text(f'<!doctype html><meta charset="utf-8">{findings}', "utf-8")
