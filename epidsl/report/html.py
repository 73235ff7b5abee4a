"""Writes `report.html`, and each figure as an SVG file beside the CSV behind it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from epidsl.common.diagnostics import Code
from epidsl.common.file_names import file_name
from epidsl.common.printable import printable
from epidsl.data import write_csv
from epidsl.driver import Run
from epidsl.figures.content import Figure, Piece, condensed
from epidsl.language.ir.spec import Spec
from epidsl.report import provenance
from epidsl.report.sections import Section, section
from epidsl.tooling.blocks import pieces
from epidsl.tooling.explain import explain

_LONGEST_SPEC = 100_000


@dataclass(frozen=True)
class Drawn:
    figure: Figure
    svg: Markup
    path: str
    """Of its files in the run folder, without their suffix."""


def report_html(run: Run) -> str:
    """The report as one page, without writing any file."""
    return _page(run, None)


def write_report(run: Run, folder: Path) -> None:
    (folder / "report.html").write_text(_page(run, folder), "utf-8")


def _page(run: Run, folder: Path | None) -> str:
    sections = [section(run, name) for name in run.results]
    notes = {code: [entry for entry in run.diagnostics if entry.code == code] for code in (Code.DATA_NOTE, Code.FIT_NOTE)}
    purpose = _opening_comment(next(iter(run.spec.texts.values())))
    return _template().render(
        run=run,
        purpose=purpose,
        descriptions={name: _descriptions(run.spec, name, purpose) for name in run.results},
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        sections=[replace(one, pieces=[_drawn(piece, one, folder) for piece in one.pieces]) for one in sections],
        warnings=[entry for entry in run.diagnostics if entry.severity == "warning"],
        data=[provenance.data(run), provenance.record("What was read, dropped or filled", notes[Code.DATA_NOTE])],
        methods=[*explain(run.spec, run.facts)[1:], provenance.record("Settled during the run", notes[Code.FIT_NOTE])],
        specs=[(Path(name).name, text[:_LONGEST_SPEC], len(text) > _LONGEST_SPEC) for name, text in run.spec.texts.items()],
        files=provenance.files(run),
        settings=provenance.settings(run),
    )


def _drawn(piece: Piece, owner: Section, folder: Path | None) -> Any:
    if not isinstance(piece, Figure):
        return piece
    svg, path = piece.chart.svg(piece.title), f"{file_name(owner.name)}/figures/{file_name(piece.name)[:200]}"
    if folder is None:
        return Drawn(piece, Markup(svg), path)
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / f"{path}.svg").write_text(svg, "utf-8")
    write_csv(piece.data, folder / f"{path}.csv")
    return Drawn(piece, Markup(svg), path)


def _opening_comment(spec: str) -> str:
    lines = takewhile(lambda line: line.startswith("#"), spec.lstrip("\ufeff \r\n").splitlines())
    return " ".join(line.lstrip("#").strip() for line in lines)


def _descriptions(spec: Spec, goal: str, purpose: str) -> dict[str, str]:
    """A goal's own comment, and those on its tables, which is where an author says that data is invented or doubtful."""
    used = spec.declarations[goal].uses
    entries = [
        spec.declarations[goal],
        *(entry for name, entry in spec.declarations.items() if name in used and entry.kind == "data"),
    ]
    return {entry.name: entry.description for entry in entries if entry.description.split() not in ([], purpose.split())}


def _visible(value: object) -> object:
    """Autoescape deals with markup, but not with control characters or those that reorder a line."""
    if type(value) is not str or value.isprintable():
        return value
    return "\n".join(map(printable, re.split(r"\r?\n", value.expandtabs(2))))


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "pieces": pieces,
        "condensed": condensed,
        "place": provenance.place,
        "kind": lambda x: type(x).__name__,
    }
    return environment.get_template("page.html")
