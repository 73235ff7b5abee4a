"""Tells a grid's table from what surrounds it: titles, empty rows, repeated headers, totals and notes."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.diagnostics import Code, counted, listing, more
from epidsl.tables.cells import TOTAL_LABELS, mask
from epidsl.tables.reading.header import NUMBER, TEXT, Sample, find_header, is_units, merged_names, tidy
from epidsl.tables.reading.numerals import under_mark, unguarded
from epidsl.tables.reading.source import Grid, Source, taken
from epidsl.view import Array

_SAMPLE_ROWS = 100
_NOTE = re.compile(
    r"(?i)[*#©†`]|(?:notes?|sources?|quelle|fuente|fonte|data source|备?注|備?註|说明|(?:数据|资料|資料)?[来來]源)\s?[:：]"
)


def table_in(grid: Grid, source: Source) -> dict[str, pa.ChunkedArray]:
    """The data's cells, by the name of their column."""
    settings, filled = source.settings, grid.filled()
    occupied = np.flatnonzero(filled)
    if not len(occupied):
        raise source.refuse("it holds no table" if settings.header in ("auto", None) else "it has nothing from that line on")
    header, names, start = _header(grid, occupied, source)
    if settings.rows:
        body = _stated_rows(grid, occupied, header, source)
    else:
        before, body = np.split(occupied, [np.searchsorted(occupied, start)])
        if above := [row for row in before if row != header]:
            source.note(f"skipped {_shown(grid, np.array(above), source)} above the data")
        body = _without_interruptions(grid, body, header, filled, source)
        body = _without_total(grid, _without_notes(grid, body, filled, source), source)
    if len(body) and (blank := int((filled[body[0] : body[-1]] == 0).sum())):
        source.note(f"skipped {counted(blank, 'empty row')}")
    columns = [taken(column, body) for column in grid.columns]
    _check_widths(grid, body, header, columns, source)
    used = [place for place, column in enumerate(columns) if names[place] or column.null_count < len(column)]
    if header is None and used:
        used = list(range(used[0] if grid.widths is None else 0, used[-1] + 1))
    return dict(zip(column_names([names[place] for place in used], source), (columns[place] for place in used), strict=True))


def _header(grid: Grid, occupied: Array, source: Source) -> tuple[int | None, list[str], int]:
    """The header's row, its names, and the first row that may be data."""
    settings = source.settings
    if settings.header is None:
        fills = grid.filled()[occupied[:_SAMPLE_ROWS]]
        title = Sample(grid, occupied[:_SAMPLE_ROWS], source)
        first = int(((fills > 1) | (title.fitting > 0) | (fills.max() < 3)).argmax())
        return None, [""] * len(grid.columns), occupied[first]
    if isinstance(settings.header, int):
        if not len(found := occupied[grid.lines[occupied] == settings.header]):
            raise source.refuse(
                f"line {settings.header} is empty or past the end", "lines count from 1, empty ones too", "header"
            )
        head, place = Sample(grid, occupied[occupied >= found[0]][:_SAMPLE_ROWS], source), 0
    else:
        head = Sample(grid, occupied[:_SAMPLE_ROWS], source)
        place = find_header(head)
    last = place
    while not settings.rows and last < min(place + 2, len(head.rows) - 2) and is_units(head, last + 1):
        last += 1
        source.warn(f"took {head.shown(last)} for units or sub-headings", "if it is data, give its lines in `rows`")
    # Where a header has two rows, a column's name may be in either.
    upper = [head.rows[place - 1]] if place and head.positions[place - 1] + 1 == head.positions[place] else []
    upper = upper if upper and head.present[place - 1].sum() > 1 else []
    names = merged_names([*head.rows[place : last + 1], *upper])
    return head.positions[place], names, head.positions[last] + 1


def _stated_rows(grid: Grid, occupied: Array, header: int | None, source: Source) -> Array:
    rows = source.settings.rows
    assert rows
    lines = grid.lines[occupied]
    body = occupied[(lines >= rows.first) & (lines <= rows.last)]
    if not len(body):
        raise source.refuse(f"lines {rows.first} to {rows.last} hold nothing; the last line is {lines[-1]}", setting="rows")
    if header is not None and body[0] <= header <= body[-1]:
        hint = "`rows` counts the file's lines, so start after the header, or write `header = none`"
        raise source.refuse(f"`rows` includes the header, on line {grid.lines[header]}", hint, "rows", Code.BAD_VALUE)
    return body


def _shown(grid: Grid, rows: Array, source: Source) -> str:
    sample = Sample(grid, rows[:4], source)
    return listing(sample.shown(row) for row in range(len(sample.positions))) + more(len(rows) - 4)


def _without_interruptions(grid: Grid, body: Array, header: int | None, filled: Array, source: Source) -> Array:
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
            source.note(f"skipped {what}: {_shown(grid, rows, source)}")
            body = body[~unwanted[body]]
    return body


def _without_notes(grid: Grid, body: Array, filled: Array, source: Source) -> Array:
    if len(body) < 2:
        return body
    tail = Sample(grid, body[-_SAMPLE_ROWS:], source)
    usual = filled[body].max()
    end = len(tail.rows)
    while end > 1 and _may_be_note(tail, end - 1, usual):
        end -= 1
    # Of the rows that hold no values, the notes begin with the first that gives itself away.
    start = next((row for row in range(end, len(tail.rows)) if _is_plainly_note(tail, row, usual)), None)
    if start is None:
        return body
    source.note(f"skipped {_shown(grid, tail.positions[start:], source)} below the data")
    return body[: len(body) - len(tail.rows) + start]


def _first_cell(tail: Sample, row: int) -> tuple[int, str]:
    return next((place, cell) for place, cell in enumerate(tail.rows[row]) if cell)


def _may_be_note(tail: Sample, row: int, usual: int) -> bool:
    place, text = _first_cell(tail, row)
    if any(other[place] == text for other in tail.rows[:row]) and tail.column_kinds[place] == TEXT:
        return False
    if tail.kinds[row, place] == TEXT and (tail.fitting[row] == 0 and not tail.misfits[row]):
        return bool((tail.column_kinds != TEXT).any() or tail.present[row].sum() < usual or _NOTE.match(text))
    return bool(tail.kinds[row, place] == TEXT and (tail.fitting[row] == 0 or text.endswith((":", "："))))


def _is_plainly_note(tail: Sample, row: int, usual: int) -> bool:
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


def _without_total(grid: Grid, body: Array, source: Source) -> Array:
    """A last row that adds up the others would be counted twice. It stays if the spec asks for it by its label."""
    if len(body) < 2:
        return body
    tail = Sample(grid, body[-_SAMPLE_ROWS:], source)
    place, label = _first_cell(tail, -1)
    if tail.kinds[-1, place] != TEXT:
        unlabelled = tail.present[:-1, :place].all(axis=0).any() and not (tail.kinds[-1] == TEXT).any()
        is_total = unlabelled and all(_adding_up(tail, body) or [False])
    elif label in source.mentions.texts or pc.sum(pc.equal(taken(grid.columns[place], body), label)).as_py() > 1:
        return body
    else:
        named = bool({label.replace(" ", "").rstrip(":：").casefold(), label.split()[0].casefold()} & set(TOTAL_LABELS))
        # A long table's last row is not worth adding up unless its label gives a reason.
        adding_up = _adding_up(tail, body) if named or 3 < len(body) <= _SAMPLE_ROWS else []
        is_total = named and (tail.column_kinds[place] != TEXT or any(adding_up))
        apart = len(body) > 2 and body[-1] - body[-2] > 1 and body[-2] - body[0] == len(body) - 2
        if not is_total and (named or apart or all(adding_up or [False])):
            source.warn(f"kept {tail.shown(-1)} as data, though it may sum up the rest", f'if it does, `filter` out "{label}"')
    if is_total:
        source.note(f"skipped the total on {tail.shown(-1)}")
    return body[:-1] if is_total else body


def _adding_up(tail: Sample, body: Array) -> list[bool]:
    """For each number in the last row, whether it is the sum of those above it."""
    columns = (taken(tail.grid.columns[place], body).combine_chunks() for place in np.flatnonzero(tail.kinds[-1] == NUMBER))
    return [any(_adds_up(under_mark(column, mark)) for mark in ".,") for column in columns]


def _adds_up(numbers: Array) -> bool:
    return bool(np.count_nonzero(np.nan_to_num(numbers[:-1])) > 1 and np.isclose(np.nansum(numbers[:-1]), numbers[-1], 1e-3))


def _check_widths(grid: Grid, body: Array, header: int | None, columns: list[pa.ChunkedArray], source: Source) -> None:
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
        message = f"{_shown(grid, body[long][:1], source)} has {widths[long][0]} cells, but there are {expected} columns"
        hint = "put double quotes around a cell that holds the delimiter, or set `delimiter`, `header` or `rows`"
        raise source.refuse(message + (f"; so do {counted(long.sum() - 1, 'other line')}" if long.sum() > 1 else ""), hint)
    needed = max((place + 1 for place, column in enumerate(columns) if column.null_count < len(column)), default=0)
    if len(short := body[widths < needed]):
        source.warn(f"too few cells, so the last ones are missing, on {_shown(grid, short, source)}", "was the file cut short?")


def column_names(written: Sequence[str], source: Source) -> list[str]:
    """With `names` applied. Repeated names are all numbered, so that none can be used without choosing."""
    given = [column.name for column in source.settings.names]
    if len(given) > len(written):
        message = f"`names` lists {len(given)} columns, but there {'is' if len(written) == 1 else 'are'} only {len(written)}"
        raise source.refuse(message, setting="names", code=Code.BAD_VALUE)
    cleaned = unguarded(pa.array([unicodedata.normalize("NFC", tidy(name)) for name in written], pa.string())).to_pylist()
    # A name that the spec writes exactly as the file does is left alone.
    cleaned = [old if old in source.mentions.columns else new for old, new in zip(written, cleaned, strict=True)]
    names = [*given, *(name or f"column_{place}" for place, name in list(enumerate(cleaned, 1))[len(given) :])]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        if clash := [name for name in repeated if name in given]:
            raise source.refuse(f"`names` would give two columns `{clash[0]}`", setting="names", code=Code.NAME_CLASH)
        shown = listing(f"`{name}`" for name in repeated)
        source.warn(
            f"several columns are named {shown}, and are now numbered, as in `{repeated[0]}_1`", "rename them with `names`"
        )
    taken_names, counts = set(names), dict.fromkeys(repeated, 0)
    for place, name in enumerate(names):
        while name in counts and names[place] in taken_names:
            counts[name] += 1
            names[place] = f"{name}_{counts[name]}"
        taken_names.add(names[place])
    return names
