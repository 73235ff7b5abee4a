"""The `series` step: times, keys, versions and gaps."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, Span, counted, fault, listing, more
from epidsl.ir import tables as ir
from epidsl.ir.expressions import Column, Duration
from epidsl.tables import cells
from epidsl.tables.calendars import Calendar, Irregular
from epidsl.tables.cells import kind_of
from epidsl.tables.dates import literal_bounds, seconds
from epidsl.tables.evaluation import Evaluator
from epidsl.tables.spacing import place_on_calendar, time_positions
from epidsl.tables.steps import require_room
from epidsl.tables.table import Layout, Table
from epidsl.view import Array

Origin: TypeAlias = int | pd.Timestamp | None


def series(table: Table, step: ir.Series, as_of: Origin) -> Table:
    values, subject = table.values(step.time), Evaluator(table).subject(step.time)
    keys = table.columns(step.by)
    time = step.time.name if isinstance(step.time, Column) else "time"
    if not isinstance(step.time, Column) and time in table.frame.columns:
        raise fault(
            Code.NAME_CLASH, "the time would replace the column `time`", step.time.place, "`derive` it under another name"
        )
    if any(key.name == time for key in keys):
        raise fault(Code.NAME_CLASH, f"`{time}` cannot be both the time and a key", step.place_of("by"), "remove it from `by`")
    if not len(table):
        raise fault(Code.UNUSABLE_DATA, "this table has no rows to make a series of", step.place, "check the filters before it")
    positions, dated = time_positions(values, subject, digits_are_dates=not isinstance(step.step, int))
    calendar, index = place_on_calendar(positions, dated, step, subject)
    groups, key_frame = table.groups(keys)
    period = calendar.period if step.period == "auto" else step.period
    layout = Layout(time, tuple(key_frame.columns), calendar, period, index, groups, key_frame)
    order = _latest(table, layout, step, as_of) if step.version else _ordered(table, layout, step)
    # The calendar stays that of all versions, so that a step has one number at every origin.
    layout = replace(layout.only(order), calendar=calendar, index=index[order])
    table = table.but(layout=None).only(order).but(layout=layout).with_columns({time: _time_column(layout)})
    first, last = calendar.format([layout.index.min(), layout.index.max()])
    cycle = f"a seasonal period of {period}" if period else "no seasonal period"
    spacing = "irregular rows taken as consecutive" if isinstance(calendar, Irregular) else f"a row each {calendar.unit}"
    table.note(f"{len(layout.key_frame):,} series from {first} to {last}, with {spacing} and {cycle}", step.place)
    return table if step.step is None else _without_gaps(table, layout, step, strict=as_of is None)


def _time_column(layout: Layout) -> pd.Series:
    return cells.normalized(pd.Series(layout.calendar.times(layout.index)))


def _ordered(table: Table, layout: Layout, step: ir.Series, *versions: Array) -> Array:
    columns = (*versions, layout.index, layout.series)
    order = np.lexsort(columns)
    if (same := np.logical_and.reduce([np.diff(column[order]) == 0 for column in columns])).any():
        row = order[same.argmax()]
        twins = np.flatnonzero(np.logical_and.reduce([column == column[row] for column in columns]))
        differing = [f"`{name}`" for name, values in table.frame.take(twins[:2]).items() if values.nunique(dropna=False) > 1]
        hint = f"they differ in {listing(differing)}: add a key to `by`, or" if differing else "they are copies: remove one, or"
        others = f"; {counted(same.sum(), 'row')} repeat a time in all" if same.sum() >= len(twins) else ""
        message = (
            f"{layout.name(layout.series[row], layout.index[row])} is repeated, in rows {listing(table.rows[twins])}{others}"
        )
        raise fault(Code.REPEATED_KEY, message, step.place, f"{hint} `summarize` first")
    return order


def _latest(table: Table, layout: Layout, step: ir.Series, as_of: Origin) -> Array:
    """In order, the row that holds the newest version of each time, among those that an origin may see."""
    assert step.version
    subject, calendar = table.subject(step.version), layout.calendar
    versions, dated = time_positions(table.column(step.version), subject)
    if dated != calendar.dated and not calendar.years:
        raise subject.refuse(Code.BAD_TIME, f"must hold {'dates' if calendar.dated else 'whole numbers'}, as the time does")
    if isinstance(step.delay, Duration) and not dated:
        raise fault(Code.BAD_TIME, "versions that are whole numbers need a `delay` in steps", step.place_of("delay"))
    order = _ordered(table, layout, step, versions)
    if as_of is not None:
        order = order[versions[order] <= max(_last_version(calendar, as_of, step, dated), versions.min())]
    newest = (np.diff(layout.series[order], append=-1) != 0) | (np.diff(layout.index[order], append=0) != 0)
    message = f"{counted(len(np.unique(versions)), 'version')} revise {counted((~newest).sum(), 'row')}; scores use the newest"
    table.note(message, step.place_of("version"))
    return order[newest]


def _last_version(calendar: Calendar, as_of: int | pd.Timestamp, step: ir.Series, dated: bool) -> int:
    """The position of the newest version that a forecast from this origin may see. A year means its end."""
    if isinstance(as_of, pd.Timestamp | np.datetime64):
        origin = int(seconds(pd.Timestamp(as_of).to_datetime64())) if calendar.dated else pd.Timestamp(as_of).year - 1
    else:
        origin = literal_bounds(int(as_of))[1] - 1 if calendar.dated else int(as_of)
    steps, wait = (0, int(step.delay.seconds)) if isinstance(step.delay, Duration) else (step.delay, 0)
    current = calendar.floor(np.int64(origin))
    moment = origin + int(calendar.positions(current + steps) - calendar.positions(current))
    return wait + (literal_bounds(moment)[1] - 1 if dated and not calendar.dated else moment)


def _without_gaps(table: Table, layout: Layout, step: ir.Series, strict: bool) -> Table:
    jumps = np.flatnonzero((np.diff(layout.index) > 1) & (np.diff(layout.series) == 0))
    if step.gaps == "error" and strict and len(jumps):
        count = int((layout.index[jumps + 1] - layout.index[jumps] - 1).sum(dtype=float))
        shown = listing(layout.name(layout.series[row], layout.index[row] + 1) for row in jumps[:5]) + more(len(jumps) - 5)
        message = (
            f"the series skips {counted(count, layout.calendar.unit)}, with {'a gap' if len(jumps) == 1 else 'gaps'} at {shown}"
        )
        hint = "say what they hold with `gaps = zero`, `carry` or `missing`, or take the rows as consecutive with `step = none`"
        raise fault(Code.GAP, message, step.place, hint)
    starts, ends = _extents(layout)
    if step.span:
        starts = np.minimum(starts, layout.calendar.locate(step.span.first, step.span.place))
        ends = np.maximum(ends, layout.calendar.locate(step.span.last, step.span.place, end=True))
    elif not len(jumps):
        return table
    require_room((ends - starts + 1).sum(dtype=float), table.frame.shape[1], step.place, "check the times, `span` and `step`")
    counts = ends - starts + 1
    before = np.cumsum(counts) - counts
    members = np.repeat(np.arange(len(counts)), counts)
    grid = replace(layout, series=members, index=np.arange(len(members)) - (before - starts)[members])
    sources = np.full(len(members), -1)
    sources[(before - starts)[layout.series] + layout.index] = np.arange(len(table))
    if len(added := np.flatnonzero(sources < 0)):
        shown = listing(grid.name(members[row], grid.index[row]) for row in added[:5]) + more(len(added) - 5)
        table.note(f"`gaps = {step.gaps}` added {counted(len(added), 'row')}: {shown}", step.place_of("gaps"))
    return _on_grid(table, grid, sources, step.gaps)


def _extents(layout: Layout) -> tuple[Array, Array]:
    """Each series' first and last step."""
    return layout.index[np.diff(layout.series, prepend=-1) != 0], layout.index[np.diff(layout.series, append=-1) != 0]


def _on_grid(table: Table, grid: Layout, sources: Array, gaps: str) -> Table:
    """The table on a larger layout, whose `sources` are its old rows, or -1."""
    added, copied = sources < 0, sources
    if gaps == "carry":
        previous = np.maximum.accumulate(np.where(added, 0, np.arange(len(sources))))
        copied = np.where(grid.series[previous] == grid.series, sources[previous], -1)
    columns = {}
    for name, values in table.frame.items():
        if name == grid.time:
            columns[name] = _time_column(grid)
        elif name in grid.keys:
            columns[name] = cells.picked(grid.key_frame[name], grid.series)
        elif gaps == "zero" and (zero := _zero(values)) is not None:
            columns[name] = cells.picked(values, copied).mask(added, zero)
        else:
            columns[name] = cells.picked(values, copied)
    rows, filled = np.append(table.rows, 0)[sources], np.append(table.filled, True)[sources]
    return Table.of(columns, len(sources), table.record).but(layout=grid, rows=rows, filled=filled)


def _zero(values: pd.Series) -> object:
    if kind_of(values) == "text":
        return "0" if cells.mostly_numbers(values) else None
    return {"numbers": 0.0, "flags": False}.get(kind_of(values))


def extended(table: Table, ahead: int, span: Span | None) -> Table:
    """With empty rows after each series, up to `ahead` steps past the table's last time."""
    layout = table.layout
    if layout is None or not ahead or not len(table):
        return table
    ends = _extents(layout)[1]
    counts = ends.max() + ahead - ends
    require_room(len(table) + counts.sum(dtype=float), table.frame.shape[1], span)
    members = np.repeat(np.arange(len(counts)), counts)
    steps = np.arange(len(members)) - (np.cumsum(counts) - counts - ends - 1)[members]
    members, steps = np.append(layout.series, members), np.append(layout.index, steps)
    order = np.argsort(members, kind="stable")
    grid = replace(layout, series=members[order], index=steps[order])
    return _on_grid(table, grid, np.where(order < len(table), order, -1), "missing")
