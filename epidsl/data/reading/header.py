"""Finds the row that names a grid's columns, among titles, export details and rows of units."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from epidsl.calendars.dates import parse_dates
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, listing, more
from epidsl.data.cells import MISSING_TEXTS
from epidsl.data.reading.grid import CellGrid, DataFile

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

SAMPLE_ROWS = 100
EMPTY, TEXT, NUMBER, DATE = range(4)
_NUMERAL = re.compile(r"[+\-−]?(?:[\d.,'’\s]*\d[.,]?)(?:[eE][+-]?\d+)?\s?%?")


@dataclass(frozen=True)
class RowSample:
    """Some rows of a grid, none of them empty, with a first guess at what each cell is."""

    grid: CellGrid
    positions: Int[Array, " N"]
    file: DataFile

    @cached_property
    def rows(self) -> list[tuple[str | None, ...]]:
        return self.grid.rows(self.positions)

    @cached_property
    def present(self) -> Bool[Array, "N C"]:
        return np.array([[cell is not None for cell in row] for row in self.rows], bool)

    @cached_property
    def kinds(self) -> Int[Array, "N C"]:
        """[row, column]. A cell that means a missing value says nothing about its row, so it counts as empty."""
        kinds: dict[str | None, int] = dict.fromkeys((None, *MISSING_TEXTS, *map(str, self.file.settings.missing)), EMPTY)
        texts = list({cell for row in self.rows for cell in row} - set(kinds))
        kinds |= {text: NUMBER if len(text) < 40 and _NUMERAL.fullmatch(text) else TEXT for text in texts if text}
        others = [text for text in texts if text and (kinds[text] == TEXT or text.count(".") == 2)]
        dates = parse_dates(pa.array(others, pa.string())).values
        kinds |= {text: DATE for text, date in zip(others, dates, strict=True) if not np.isnat(date)}
        return np.array([[kinds[cell] for cell in row] for row in self.rows], int)

    @cached_property
    def column_kinds(self) -> Int[Array, " C"]:
        """What most of each column's cells are, leaning away from text, which is what titles and headers add."""
        full = self.present.sum(axis=1) * 2 > self.present.sum(axis=1).max()
        texts, numbers, dates = ((self.kinds[full] == kind).sum(axis=0) for kind in (TEXT, NUMBER, DATE))
        values = np.where(dates > numbers, DATE, NUMBER)
        return np.where((numbers + dates > 0) & (numbers + dates >= texts - 2), values, TEXT)

    @cached_property
    def fitting(self) -> Int[Array, " N"]:
        """In each row, the numbers and dates that stand in columns of their kind."""
        return ((self.kinds == self.column_kinds) & (self.column_kinds != TEXT)).sum(axis=1)

    @cached_property
    def misfits(self) -> Int[Array, " N"]:
        """In each row, the other cells of those columns."""
        return ((self.kinds != self.column_kinds) & (self.kinds != EMPTY) & (self.column_kinds != TEXT)).sum(axis=1)

    def shown(self, row: int) -> str:
        return f'line {self.grid.lines[self.positions[row]]} ("{", ".join(filter(None, self.rows[row]))[:50]}")'


def shown(grid: CellGrid, rows: Array, file: DataFile) -> str:
    """Some rows, for a message."""
    sample = RowSample(grid, rows[:4], file)
    return listing(sample.shown(row) for row in range(len(sample.positions))) + more(len(rows) - 4)


def tidy(name: str | None) -> str:
    return " ".join((name or "").split())


def find_header(head: RowSample) -> int:
    """The header's place among the first rows."""
    fills = head.present.sum(axis=1)
    wide = fills * 2 > fills.max()
    named = [len({tidy(cell) for cell in row} & head.file.mentions.columns) for row in head.rows]
    if (head.column_kinds == TEXT).all():
        # With nothing but text, only the shape of the rows and the spec's names tell a header from a title.
        candidates = [row for row in range(int(fills.argmax()) + 1) if wide[row] or named[row] > 1]
        return max(candidates, key=lambda row: (named[row], -row))
    blocks = np.cumsum(np.diff(head.positions, prepend=0) > 1)
    candidates = []
    for row in range(len(fills)):
        labels = head.misfits[row] > head.fitting[row] or (wide[row] and is_headings(head, row))
        # pandas leaves the first column's name empty.
        covers = row + 1 < len(fills) and (head.present[row, 1:] >= head.present[row + 1, 1:]).all() and fills[row + 1] > 1
        if labels and (wide[row] or covers or named[row] > 1):
            candidates.append(row)
        elif wide[row] and head.fitting[row] and not (row + 1 < len(fills) and is_subheadings(head, row + 1)):
            if not candidates and named[row]:
                candidates.append(row)
            elif not _is_detail(head, row, blocks):
                break
    # A later row of labels is the header only if the spec's names say so.
    later = (row for row in range(len(fills)) if head.misfits[row] > head.fitting[row] and named[row] > 1)
    if not (candidates := sorted({*candidates, *later})):
        first = int(wide.argmax())
        hint = f"write `header = none` with `names = [..]`, or `header = {head.grid.lines[head.positions[first]]}` if it is one"
        if head.grid.delimiter == "," and fills.max() == 2 and first:
            hint += '; for one column with decimal commas, write `delimiter = ";"`'
        raise head.file.refuse(f"{head.shown(first)} looks like data, not a header", hint, code=Code.AMBIGUOUS_DATA)

    def rank(row: int) -> tuple[int, ...]:
        comment = (head.rows[row][0] or "").startswith("#")
        return named[row], not comment, min(fills[row] + 1, fills.max()) if covers_all(row) else fills[row], blocks[row], -row

    def covers_all(row: int) -> bool:
        return bool(not head.present[row, 0] and head.present[row, 1:].all())

    return max(candidates, key=rank)


def _is_detail(head: RowSample, row: int, blocks: Array) -> bool:
    """Whether a row such as `Year, 2020` belongs to a short block of details above the table."""
    if head.present[row].sum() > 2 or (blocks == blocks[row]).sum() * 2 >= len(blocks) or blocks[row] == blocks[-1]:
        return False
    following = int(np.searchsorted(blocks, blocks[row], "right"))
    return bool(head.misfits[following] > head.fitting[following] and head.rows[following] not in head.rows[:following])


def is_headings(head: RowSample, row: int) -> bool:
    """Whether a row's numbers are the years, weeks or ages that head a wide table."""
    numbers = [cell for cell, kind in zip(head.rows[row], head.kinds[row], strict=True) if cell and kind == NUMBER]
    if not numbers or not all(cell.isascii() and cell.isdigit() for cell in numbers) or not (head.kinds[row] == TEXT).any():
        return False
    steps = np.diff(values := np.array(numbers, float))
    if values.min() >= 1800 and values.max() <= 2200:
        below = [cell for other in head.rows[row + 1 : row + 4] for cell in other if cell and cell.isascii() and cell.isdigit()]
        return bool((steps > 0).all() or (steps < 0).all()) and not (below and all(1800 <= int(cell) <= 2200 for cell in below))
    return len(numbers) > 3 and bool((steps == 1).all()) and not (head.fitting[:row] + head.misfits[:row] > 1).any()


def is_units(head: RowSample, row: int) -> bool:
    """Whether the row under the header holds units or sub-headings: no values, and no key that would make it a record."""
    if head.fitting[row] or not head.misfits[row] or (head.kinds[row] == DATE).any():
        return False
    written = [cell for cell in head.rows[row] if cell]
    if any(re.match(r"[<>≤≥~]", cell) for cell in written):
        return False
    keyless = not (head.present[row] & (head.column_kinds == TEXT)).any() and len(head.rows[row]) > 1
    return keyless or all(re.fullmatch(r"[(\[（].*[)\]）]|#[a-z].*", cell) for cell in written)


def is_subheadings(head: RowSample, row: int) -> bool:
    """Whether a row repeats one set of headings under each of the labels above it, as in `2019, 2020, 2019, 2020`."""
    upper, lower = head.rows[row - 1], head.rows[row]
    own = [(above, cell) for above, cell in zip(upper, lower, strict=True) if cell and cell != above]
    own = list(dropwhile(lambda pair: not pair[0], own))
    groups = len({above for above, _ in own if above})
    if not 2 <= groups <= len(own) / 2:
        return False
    headings = [cell for _, cell in own]
    return headings == list(dict.fromkeys(headings)) * groups
