"""Finds where a table's rows end: before a second table, a block of notes, or a row of totals."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.arrays import Array
from epidsl.data.cells import mask, plain_numbers
from epidsl.data.reading.grid import CellGrid, DataFile, taken
from epidsl.data.reading.header import DATE, NUMBER, SAMPLE_ROWS, TEXT, RowSample, is_headings, shown
from epidsl.data.reading.numerals import under_mark
from epidsl.data.steps.totals import SURE, is_total_label, odds_of_adding_up
from epidsl.language.ir.printing import name_text

if TYPE_CHECKING:
    from jaxtyping import Int

_MOST_BREAKS = 30
_MOST_COLUMNS_ADDED = 20
_RULE = r"^[-=_*]{3,}$"
_NOTE = re.compile(
    r"(?i)[*#©†`]|(?:notes?|sources?|quelle|fuente|fonte|data source|备?注|備?註|说明|(?:数据|资料|資料)?[来來]源)\s?[:：]"
)


def first_table(grid: CellGrid, body: Int[Array, " M"], filled: Int[Array, " N"], file: DataFile) -> Array:
    """The rows above the first break after which the table does not go on. A break is an empty row or a row of one cell."""
    if len(body) < 3 or filled[body].max() < 2:
        return body
    alone = filled[body] == 1
    breaks = np.flatnonzero((np.diff(body) > 1) | (alone[1:] & ~alone[:-1])) + 1
    breaks = breaks[breaks > 1].tolist()
    for start in dict.fromkeys(breaks[:_MOST_BREAKS] + breaks[-_MOST_BREAKS:]):
        above, below = (RowSample(grid, rows, file) for rows in (body[:start][-SAMPLE_ROWS:], body[start:][:SAMPLE_ROWS]))
        values = (above.column_kinds != TEXT) & (below.kinds == above.column_kinds)
        if alone[start] and re.match(_RULE, _first_cell(below, 0)[1]) and not values.any():
            file.note(f"skipped {shown(grid, body[start:], file)} below the data")
            return body[:start]
        if _starts_another(above, below):
            lines = grid.lines[body]
            hint = f"if it is more of the same, write `rows = {lines[0]}..{lines[-1]}`; to read it alone, set `header` and `rows`"
            file.warn(f"skipped a second table, from {below.shown(0)} on", hint)
            return body[:start]
    return body


def _starts_another(above: RowSample, below: RowSample) -> bool:
    """Whether the rows after a break have a header of their own, or a title."""
    holds_values = above.column_kinds != TEXT
    valued = np.count_nonzero(np.isin(below.kinds, (NUMBER, DATE)), axis=1) > 0
    if not holds_values.any() or not valued.any():
        return False
    apart, first = below.positions[0] - above.positions[-1] > 1, int(valued.argmax())
    titled = below.present[0].sum() == 1 and not valued[0] and (apart or below.rows[0] not in above.rows)
    for row in range(min(first + 1, len(valued) - 1) if apart or titled else 0):
        words = [(place, cell) for place, cell in enumerate(below.rows[row]) if cell and holds_values[place]]
        # Unlike a marker such as "unknown", a heading is found nowhere else.
        elsewhere = {cell for other in (*above.rows, *below.rows[row + 1 :]) for cell in other}
        new = [cell for place, cell in words if below.kinds[row, place] == TEXT and cell not in elsewhere]
        headings = len(set(new)) == len(words) > 0 and all(re.search(r"[^\W\d]{3}|[^\x00-\u2e7f]", cell) for cell in new)
        if (
            below.present[row].sum() > 1
            and ((headings and (apart or len(words) > 1)) or is_headings(below, row))
            and valued[row + 1]
        ):
            return True
    # A table in sections would have had a title above its first section too.
    if not (apart and titled) or ((above.present.sum(axis=1) == 1) & (above.kinds == TEXT).any(axis=1)).any():
        return False
    if below.positions[first] - below.positions[0] == first:
        return True
    # The title of a new page is followed by a copy of the header, and by labels that the table has not had.
    old, labels = ([row[0] for row in rows] for rows in (above.rows, below.rows[first:]))
    return not labels[0] or (len(set(old)) == len(old) and set(labels[: len(old)]) <= set(old))


def without_notes(grid: CellGrid, body: Int[Array, " M"], filled: Int[Array, " N"], file: DataFile) -> Array:
    if len(body) < 2:
        return body
    tail = RowSample(grid, body[-SAMPLE_ROWS:], file)
    usual = filled[body].max()
    end = len(tail.rows)
    while end > 1 and _may_be_note(tail, end - 1, usual):
        end -= 1
    # Of the rows that hold no values, the notes begin with the first that gives itself away.
    start = next((row for row in range(end, len(tail.rows)) if _is_plainly_note(tail, row, usual)), None)
    if start is None:
        return body
    file.note(f"skipped {shown(grid, tail.positions[start:], file)} below the data")
    return body[: len(body) - len(tail.rows) + start]


def _first_cell(tail: RowSample, row: int) -> tuple[int, str]:
    return next((place, cell) for place, cell in enumerate(tail.rows[row]) if cell)


def _may_be_note(tail: RowSample, row: int, usual: int) -> bool:
    place, text = _first_cell(tail, row)
    if any(other[place] == text for other in tail.rows[:row]) and tail.column_kinds[place] == TEXT:
        return False
    if tail.kinds[row, place] == TEXT and (tail.fitting[row] == 0 and not tail.misfits[row]):
        return bool((tail.column_kinds != TEXT).any() or tail.present[row].sum() < usual or _NOTE.match(text))
    return bool(tail.kinds[row, place] == TEXT and (tail.fitting[row] == 0 or text.endswith((":", "："))))


def _is_plainly_note(tail: RowSample, row: int, usual: int) -> bool:
    place, text = _first_cell(tail, row)
    if _NOTE.match(text) and not text.startswith("#") and len(text) > 1:
        return True
    prose = bool(re.search(r"[:：。]|(?:\S+\s+){5}", text[:200]))
    apart = tail.positions[row] - tail.positions[row - 1] > 1 and not (np.diff(tail.positions[:row]) > 1).sum() > row / 2
    if tail.column_kinds[place] != TEXT and len(text.split()) > 2:
        return True
    if usual == 1:
        return bool(tail.column_kinds[place] != TEXT and prose)
    if tail.present[row].sum() > 1:
        return bool(apart and (prose or tail.present[row].sum() < usual or tail.column_kinds[place] != TEXT))
    short = tail.grid.widths is not None and tail.grid.widths[tail.positions[row]] == 1
    return bool(prose or apart or short or tail.column_kinds[place] != TEXT)


def without_totals(grid: CellGrid, body: Int[Array, " M"], names: list[str], file: DataFile) -> Array:
    """A first or last row that adds up the others would be counted twice. It stays if the spec names it."""
    for end in (-1, 0):
        if len(body) > (1 if end else 3) and _is_total(grid, body, end, names, file):
            file.note(f"skipped the total on {shown(grid, body[[end]], file)}; it stays if the spec names it, or in `rows`")
            body = np.delete(body, end)
    return body


def _is_total(grid: CellGrid, body: Int[Array, " M"], end: int, names: list[str], file: DataFile) -> bool:
    near = RowSample(grid, body[-SAMPLE_ROWS:] if end else body[:SAMPLE_ROWS], file)
    place, label = _first_cell(near, end)
    kinds, mentions = RowSample(grid, body[[end]], file).kinds[0], file.mentions
    unlabelled = np.delete(near.present, end, 0)[:, :place].all(axis=0).any() and TEXT not in kinds
    # A row that starts with a year, a date or an id is a record.
    if kinds[place] != TEXT and not unlabelled:
        return False
    written = [(name, cell) for name, cell in zip(names, near.rows[end], strict=True) if cell]
    numbers = plain_numbers(pa.array([cell for _, cell in written]))
    if any(cell in mentions.texts or mentions.singles_out(name, n) for (name, cell), n in zip(written, numbers, strict=True)):
        return False
    named = is_total_label(label)
    if named and pc.sum(pc.equal(taken(grid.columns[place], body), label)).as_py() > 1:
        return False
    if named and near.column_kinds[place] != TEXT:
        return True
    odds = _adding_up(near, body, end, np.flatnonzero(kinds == NUMBER)[-_MOST_COLUMNS_ADDED:])
    if end and ((named and any(odds)) or (unlabelled and odds and all(odds))):
        return True
    # Rates and codes do not add up, so half of the columns are enough.
    adds_up = any(odds) and 2 * np.count_nonzero(odds) >= len(odds)
    if (named and any(odds)) or (adds_up and len(body) > 3 and math.prod(filter(None, odds)) >= SURE):
        # A row that is looked up, or is a series of its own, is not counted twice. If it is summed, `summarize` skips it.
        return not mentions.by_label
    apart = end and len(body) > 2 and body[-1] - body[-2] > 1 and body[-2] - body[0] == len(body) - 2
    if not unlabelled and (named or apart or (len(body) > 3 and odds and all(odds))):
        hint = f'if it does, add `filter({name_text(names[place] or f"column_{place + 1}")} != "{label}")`'
        file.warn(f"kept {near.shown(end)} as data, though it may sum up the rest", hint)
    return False


def _adding_up(near: RowSample, body: Int[Array, " M"], end: int, numeric: Array) -> list[float]:
    """For each number in the first or last row, the odds that it is the sum of the others by design; 0 if it is not."""
    places = [place for place in numeric if len({row[place] for row in near.rows}) > 1]
    nearby = pa.array([row[place] for place in places for row in near.rows], pa.string())
    odds = [0.0] * len(places)
    for mark in ".," if mask(pc.match_substring_regex(nearby, "[.,]")).any() else ".":
        # The rows nearby rule out nearly every column of a long file, without its being read twice.
        for position, numbers in enumerate(under_mark(nearby, mark).reshape(len(places), len(near.rows))):
            if 0 < np.nansum(np.delete(numbers, end)) <= 1.001 * numbers[end]:
                amounts = under_mark(taken(near.grid.columns[places[position]], body).combine_chunks(), mark)
                found = odds_of_adding_up(amounts, body == body[end], np.zeros(len(body), int))
                odds[position] = max(odds[position], found or 0)
    return odds
