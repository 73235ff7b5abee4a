"""The `series` step: times, keys and versions."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from epidsl.calendars.base import Calendar, Irregular
from epidsl.calendars.dates import literal_bounds, seconds
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, listing
from epidsl.data.expressions import weeks
from epidsl.data.expressions.evaluation import Evaluator
from epidsl.data.steps import spellings
from epidsl.data.steps.gaps import require_no_gaps, without_gaps
from epidsl.data.steps.spacing import place_on_calendar
from epidsl.data.table import Layout, Table
from epidsl.data.times import Times, time_positions
from epidsl.language.ir import tables as ir
from epidsl.language.ir.expressions import Column, Duration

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
    weeks.require_whole_weeks(keys, table, step.place_of("by"))
    table, groups, key_frame = spellings.grouped(table, keys, step)
    positions, dated = time_positions(values, subject, digits_are_dates=not isinstance(step.step, int))
    calendar, index = place_on_calendar(Times(positions, dated, groups, subject), step, table.record)
    period = calendar.period if step.period == "auto" else step.period
    layout = Layout(time, tuple(key_frame.columns), calendar, period, index, groups, key_frame)
    order = _latest(table, layout, step, as_of) if step.version else _ordered(table, layout, step)
    reported = _reported(table, layout, step, as_of) if step.version and step.gaps == "zero" and as_of is not None else None
    # The calendar stays that of all versions, so that a step has one number at every origin.
    layout = replace(layout.only(order), calendar=calendar, index=index[order])
    table = table.but(layout=None, panel=None).only(order).on(layout).with_columns({time: layout.time_column()})
    first, last = calendar.format([layout.index.min(), layout.index.max()])
    cycle = f"a seasonal period of {period}" if period else "no seasonal period"
    spacing = "irregular rows taken as consecutive" if isinstance(calendar, Irregular) else f"a row each {calendar.unit}"
    table.note(f"{len(layout.key_frame):,} series from {first} to {last}, with {spacing} and {cycle}", step.place)
    if step.step is None:
        return table
    if step.gaps == "error" and as_of is None:
        require_no_gaps(layout, step)
    return without_gaps(table, layout, step, reported)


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
        hint += " `summarize` first"
        if table.values(step.time).iloc[twins].nunique() > 1:
            unit = layout.calendar.unit
            hint = f"they are different times in one {unit}: to add such rows up, use `step = none` and then `resample`"
        raise fault(Code.REPEATED_KEY, message, step.place, hint)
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


def _reported(table: Table, layout: Layout, step: ir.Series, as_of: int | pd.Timestamp) -> int:
    """The last step that had been reported on by an origin, judging by the quickest release up to then."""
    assert step.version
    calendar = layout.calendar
    versions, dated = time_positions(table.column(step.version), table.subject(step.version))
    newest = max(_last_version(calendar, as_of, step, dated), versions.min())
    seen = versions <= newest
    if dated != calendar.dated:
        return int(layout.index[seen].max())
    wait = (versions[seen] - calendar.positions(layout.index[seen])).min()
    last = calendar.locate(step.span.last, step.span.place, end=True) if step.span else layout.index.max()
    return int(min(calendar.floor(newest - wait), last))
