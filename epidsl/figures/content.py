"""The pieces that the report and the terminal summary are made of. Every string in them is plain text."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from epidsl.common.printable import width
from epidsl.data.cells import kind_of
from epidsl.figures.chart import Chart, RowCharts
from epidsl.figures.formatting import cut, left_out, number, texts

_LONGEST_UNWRAPPED = 24


@dataclass(frozen=True)
class TextTable:
    """A table, ready to read."""

    title: str
    columns: Mapping[str, Sequence[str]]
    numeric: Collection[str] = ()
    note: str = ""
    """In prose, here and below, backticks mark code."""
    colors: Sequence[str] = ()
    """The colour of each row's model or team."""
    file: str = ""
    """The CSV file, in the goal's folder, that the table is made from."""
    charts: RowCharts | None = None
    """A chart for each row, which opens from the row's first cell."""
    details: Sequence[str] = ()
    """Lines of text under each row's chart, with tabs between their columns."""
    doubtful: Sequence[bool] = ()
    """Whether each row's last cell is a warning."""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    @property
    def row_count(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def numeric_flags(self) -> list[bool]:
        return [name in self.numeric for name in self.columns]


@dataclass(frozen=True)
class Figure:
    name: str
    """The name of its SVG and CSV files."""
    title: str
    caption: str
    """What to look for."""
    chart: Chart
    data: pd.DataFrame


@dataclass(frozen=True)
class FitFacts:
    """What one model's final fit found."""

    model: str
    color: str
    parts: Mapping[str, Mapping[str, str]]
    """The values of the model itself, under "", and of each of its members."""
    equations: Mapping[str, str] = field(default_factory=dict)
    """Each equation, with a sentence on it."""


@dataclass(frozen=True)
class Subheading:
    text: str
    note: str = ""


Piece = TextTable | Figure | FitFacts | Subheading


def preview(title: str, frame: pd.DataFrame, rows: int, letters: int, file: str) -> TextTable:
    """The first rows of any table, with the columns that fit a line: the first, and the last, which is often the newest."""
    columns: dict[int, tuple[str, list[str]]] = {}
    last = len(frame.columns) - 1
    for place in dict.fromkeys([0, last, *range(last)] if last >= 0 else []):
        name, cells = str(frame.columns[place]), _cells(frame.iloc[:rows, place])
        letters -= 2 + min(max(map(width, [name, *cells])), _LONGEST_UNWRAPPED)
        if letters < 0 and len(columns) >= 2:
            break
        columns[place] = name, cells
    numeric = [name for place, (name, _) in columns.items() if kind_of(frame.iloc[:0, place]) == "numbers"]
    return TextTable(
        title, dict(columns[place] for place in sorted(columns)), numeric, left_out(frame, file, rows, len(columns)), file=file
    )


def _cells(values: pd.Series) -> list[str]:
    """Whole numbers may be years or codes, so they are left as they are."""
    measured = kind_of(values) == "numbers" and (values.dropna() % 1 != 0).any()
    return [number(value) for value in values] if measured else [cut(cell, 200) for cell in texts(values)]
