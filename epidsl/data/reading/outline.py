"""Tells a grid's table from what surrounds it: titles, empty rows, repeated headers, totals and notes."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, listing
from epidsl.data.cells import mask
from epidsl.data.reading.ending import first_table, without_notes, without_totals
from epidsl.data.reading.grid import CellGrid, DataFile, taken
from epidsl.data.reading.header import SAMPLE_ROWS, RowSample, find_header, is_subheadings, is_units, shown, tidy
from epidsl.data.reading.levels import header_names
from epidsl.data.reading.numerals import unguarded

if TYPE_CHECKING:
    from jaxtyping import Int


def table_in(grid: CellGrid, file: DataFile) -> dict[str, pa.ChunkedArray]:
    """The data's cells, by the name of their column."""
    settings, filled = file.settings, grid.filled()
    occupied = np.flatnonzero(filled)
    if not len(occupied):
        raise file.refuse("it holds no table" if settings.header in ("auto", None) else "it has nothing from that line on")
    header, names, start = _header(grid, occupied, file)
    if settings.rows:
        body = _stated_rows(grid, occupied, header, file)
    else:
        before, body = np.split(occupied, [np.searchsorted(occupied, start)])
        if above := [row for row in before if row != header]:
            file.note(f"skipped {shown(grid, np.array(above), file)} above the data")
        body = _without_interruptions(grid, body, header, filled, file)
        body = without_notes(grid, first_table(grid, body, filled, file), filled, file)
        body = without_totals(grid, body, names, file)
    if len(body) and (blank := int((filled[body[0] : body[-1]] == 0).sum())):
        file.note(f"skipped {counted(blank, 'empty row')}")
    columns = [taken(column, body) for column in grid.columns]
    _check_widths(grid, body, header, columns, file)
    used = [place for place, column in enumerate(columns) if names[place] or column.null_count < len(column)]
    if header is None and used:
        used = list(range(used[0] if grid.widths is None else 0, used[-1] + 1))
    return dict(zip(column_names([names[place] for place in used], file), (columns[place] for place in used), strict=True))


def _header(grid: CellGrid, occupied: Array, file: DataFile) -> tuple[int | None, list[str], int]:
    """The header's row, its names, and the first row that may be data."""
    settings = file.settings
    if settings.header is None:
        fills = grid.filled()[occupied[:SAMPLE_ROWS]]
        title = RowSample(grid, occupied[:SAMPLE_ROWS], file)
        first = int(((fills > 1) | (title.fitting > 0) | (fills.max() < 3)).argmax())
        return None, [""] * len(grid.columns), occupied[first]
    if isinstance(settings.header, int):
        if not len(found := occupied[grid.lines[occupied] == settings.header]):
            raise file.refuse(f"line {settings.header} is empty or past the end", "lines count from 1, empty ones too", "header")
        head, place = RowSample(grid, occupied[occupied >= found[0]][:SAMPLE_ROWS], file), 0
    else:
        head = RowSample(grid, occupied[:SAMPLE_ROWS], file)
        place = find_header(head)
    last = place
    while last < min(place + 2, len(head.rows) - 2) and (
        not settings.rows or grid.lines[head.positions[last + 1]] < settings.rows.first
    ):
        if is_subheadings(head, last + 1):
            last += 1
        elif not settings.rows and is_units(head, last + 1):
            last += 1
            file.warn(f"took {head.shown(last)} for units or sub-headings", "if it is data, give its lines in `rows`")
        else:
            break
    names = header_names(head, place, last)
    return head.positions[place], names, head.positions[last] + 1


def _stated_rows(grid: CellGrid, occupied: Array, header: int | None, file: DataFile) -> Array:
    rows = file.settings.rows
    assert rows
    lines = grid.lines[occupied]
    body = occupied[(lines >= rows.first) & (lines <= rows.last)]
    if not len(body):
        raise file.refuse(f"lines {rows.first} to {rows.last} hold nothing; the last line is {lines[-1]}", setting="rows")
    if header is not None and body[0] <= header <= body[-1]:
        hint = "`rows` counts the file's lines, so start after the header, or write `header = none`"
        raise file.refuse(f"`rows` includes the header, on line {grid.lines[header]}", hint, "rows", Code.BAD_VALUE)
    return body


def _without_interruptions(
    grid: CellGrid, body: Int[Array, " M"], header: int | None, filled: Int[Array, " N"], file: DataFile
) -> Array:
    """Without comment lines, and the copies of the header that joining files or printing pages leaves."""
    first = grid.columns[0]
    alone = filled == 1 if grid.widths is None or header is None else (filled == 1) | (grid.widths != grid.widths[header])
    comments = np.zeros(len(filled), bool)
    if len(grid.columns) > 1 and alone[body].any():
        comments = alone & mask(pc.match_substring_regex(first, r"^#(\s|#|$)"))
    copies = np.zeros(len(filled), bool)
    if header is not None and filled[header] > 1:
        copies = filled == filled[header]
        for column in grid.columns:
            if column[header].is_valid and copies[header + 1 :].any():
                copies &= mask(pc.equal(column, column[header]))
    for unwanted, what in ((comments, "comments"), (copies, "copies of the header")):
        if len(rows := body[unwanted[body]]):
            file.note(f"skipped {what}: {shown(grid, rows, file)}")
            body = body[~unwanted[body]]
    return body


def _check_widths(
    grid: CellGrid, body: Int[Array, " M"], header: int | None, columns: list[pa.ChunkedArray], file: DataFile
) -> None:
    """A row with too many cells has had some pushed into the wrong columns."""
    if grid.widths is None or not len(body) or grid.widths.min() == grid.widths.max():
        return
    widths = grid.widths[body]
    usual = int(np.bincount(widths).argmax())
    expected = usual if header is None else int(grid.widths[header])
    long = np.zeros(len(body), bool)
    for column in columns[expected:]:
        long |= mask(column.is_valid())
    # Empty cells at the end are padding if many rows have them. In an odd row they are what a shift pushed out.
    if (padded := widths > max(expected, usual)).sum() <= max(len(body) / 10, 1):
        long |= padded
    if long.any():
        message = f"{shown(grid, body[long][:1], file)} has {widths[long][0]} cells, but there are {expected} columns"
        hint = "put double quotes around a cell that holds the delimiter, or set `delimiter`, `header` or `rows`"
        raise file.refuse(message + (f"; so do {counted(long.sum() - 1, 'other line')}" if long.sum() > 1 else ""), hint)
    needed = max((place + 1 for place, column in enumerate(columns) if column.null_count < len(column)), default=0)
    if len(short := body[widths < needed]):
        file.warn(f"too few cells, so the last ones are missing, on {shown(grid, short, file)}", "was the file cut short?")


def column_names(written: Sequence[str], file: DataFile) -> list[str]:
    """With `names` applied. Repeated names are all numbered, so that none can be used without choosing."""
    given = [column.name for column in file.settings.names]
    if len(given) > len(written):
        message = f"`names` lists {len(given)} columns, but there {'is' if len(written) == 1 else 'are'} only {len(written)}"
        raise file.refuse(message, setting="names", code=Code.BAD_VALUE)
    cleaned = unguarded(pa.array([unicodedata.normalize("NFC", tidy(name)) for name in written], pa.string())).to_pylist()
    # A name that the spec writes exactly as the file does is left alone.
    cleaned = [old if old in file.mentions.columns else new for old, new in zip(written, cleaned, strict=True)]
    names = [*given, *(name or f"column_{place}" for place, name in list(enumerate(cleaned, 1))[len(given) :])]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        if clash := [name for name in repeated if name in given]:
            raise file.refuse(f"`names` would give two columns `{clash[0]}`", setting="names", code=Code.NAME_CLASH)
        shown = listing(f"`{name}`" for name in repeated)
        file.warn(f"several columns are named {shown}, and are now numbered, as in `{repeated[0]}_1`", "rename them with `names`")
    taken_names, counts = set(names), dict.fromkeys(repeated, 0)
    for place, name in enumerate(names):
        while name in counts and names[place] in taken_names:
            counts[name] += 1
            names[place] = f"{name}_{counts[name]}"
        taken_names.add(names[place])
    return names
