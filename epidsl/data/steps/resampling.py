"""`resample`: a row for each period of a coarser calendar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from epidsl.calendars.base import MONDAY, MONTHS, SATURDAY, SECONDS, WEEK, Calendar, Even, Irregular, Monthly
from epidsl.calendars.dates import DAY, iso_text
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, more
from epidsl.data import cells
from epidsl.data.steps.context import StepContext
from epidsl.data.steps.spacing import whole_seconds
from epidsl.data.steps.summaries import SummaryGroups, aggregate, listed_summaries
from epidsl.data.table import Layout, Table
from epidsl.language.ir import tables as ir
from epidsl.language.ir.base import Node, Source
from epidsl.language.ir.expressions import Apply, Assignment, Column
from epidsl.language.ir.printing import label

_SLACK = 2 * DAY
"""How far a weekly date may stray from seven days after the one before."""


@dataclass(frozen=True)
class _Periods:
    """The new calendar, and how long before its date each period starts."""

    calendar: Calendar
    lead: int

    def holding(self, positions: Array) -> Array:
        return self.calendar.floor(positions + self.lead)

    def starts(self, index: Array) -> Array:
        return self.calendar.positions(index) - self.lead


def resample(table: Table, step: ir.Resample, context: StepContext) -> Table:
    layout = table.layout
    if layout is None or not layout.calendar.dated:
        raise fault(Code.NOT_A_SERIES, "`resample` needs a series of dates", step.place, "put it after `series(time = ..)`")
    fine, periods = layout.calendar, _coarser(layout.calendar, step)
    summaries = listed_summaries(table, step, [*layout.keys, layout.time])
    shared = step.split_weeks and _reaches_across(fine, periods)
    if step.week_ends != "sunday" and not periods.lead and not (shared and fine.length == WEEK):
        raise fault(
            Code.NO_EFFECT,
            "`week_ends` has no effect, since no weeks are made or shared",
            step.place_of("week_ends"),
            "remove it",
        )
    if shared:
        table, summaries = _looked_back(table, summaries)
    # A row that `gaps = missing` added holds nothing, so it cannot complete a period.
    table = table.only(np.flatnonzero(~table.filled | table.frame.drop(columns=[*layout.keys, layout.time]).notna().any(axis=1)))
    layout = table.layout
    assert layout
    if shared:
        starts, lengths = _step_extents(layout, step)
        rows, index, spans = _shared_out(starts, lengths, periods)
        if len(starts):
            first, last = iso_text((starts[0] + np.array([0, lengths[0] - DAY])).astype("datetime64[s]"))
            message = f"each {fine.unit} is shared between its {periods.calendar.unit}s by days; the first is {first} to {last}"
            table.note(message, step.place)
        table = table.only(rows)
    else:
        rows, index = np.arange(len(table)), periods.holding(layout.calendar.positions(layout.index))
    groups, firsts = cells.group_numbers([pd.Series(layout.series[rows]), pd.Series(index)], len(table))
    calendar = periods.calendar
    coarse = replace(layout, calendar=calendar, period=calendar.period, index=index[firsts], series=layout.series[rows][firsts])
    bounds = periods.starts(coarse.index), periods.starts(coarse.index + 1)
    # A period is whole if its rows cover all its days, or if it has every step of the finer calendar.
    if shared:
        whole = np.bincount(groups, spans, len(firsts)) == bounds[1] - bounds[0]
    elif isinstance(fine, Irregular):
        whole = _spanned(layout, coarse, bounds)
    else:
        whole = np.bincount(groups, minlength=len(firsts)) == fine.floor(bounds[1] - 1) - fine.floor(bounds[0] - 1)
    _report_partial(table, step, coarse, whole)
    keys = layout.key_frame.take(coarse.series).reset_index(drop=True).assign(**{layout.time: calendar.times(coarse.index)})
    shares = (spans / DAY * (fine.length / lengths[rows]), fine.length / DAY) if shared else None
    grouping = SummaryGroups(groups, keys, shares=shares)
    return aggregate(table, step, summaries, grouping).on(coarse).only(np.flatnonzero(whole))


def _looked_back(table: Table, summaries: list[Assignment]) -> tuple[Table, list[Assignment]]:
    """With a column in place of each `lag`, `diff` and so on, which need every step once, before any is split."""
    columns = {}

    def computed(node: Node) -> Node:
        if not (isinstance(node, Apply) and node.role == "lookback"):
            return node.mapped(computed)
        columns[label(node)] = table.values(node)
        return Column(name=label(node), source=Source(node.place))

    summaries = [summary.mapped(computed) for summary in summaries]
    return table.with_columns(columns) if columns else table, summaries


def _week_start(step: ir.Resample) -> int:
    """As an offset within a week."""
    return (MONDAY + (get_args(ir.Weekday).index(step.week_ends) + 1) * DAY) % WEEK


def _coarser(fine: Calendar, step: ir.Resample) -> _Periods:
    if isinstance(step.every, str) and step.every in MONTHS:
        periods = _Periods(Monthly(MONTHS[step.every]), 0)
    elif (size := SECONDS[step.every] if isinstance(step.every, str) else whole_seconds(step.every)) % WEEK:
        periods = _Periods(Even(size, 0, dated=True), 0)
    else:
        lead = 0 if step.week_ends == "sunday" else size - DAY
        periods = _Periods(Even(size, (_week_start(step) + lead) % size, dated=True), lead)
    if periods.calendar.length < fine.length:
        message = f"a {periods.calendar.unit} is shorter than this series' {fine.unit}"
        raise fault(Code.BAD_VALUE, message, step.place_of("every"), "`resample` goes only to a coarser step")
    return periods


def _reaches_across(fine: Calendar, periods: _Periods) -> bool:
    """Whether steps of several days reach across the periods, as weeks do across months."""
    if isinstance(fine, Irregular):
        # Weeks that start afresh each New Year are not quite even.
        weekly = fine.length == WEEK and (np.abs(np.diff(fine.known) - WEEK) <= _SLACK).mean() >= 0.8
        return bool(weekly) and isinstance(periods.calendar, Monthly)
    if not isinstance(fine, Even) or fine.size <= DAY:
        return False
    return isinstance(periods.calendar, Monthly) or periods.calendar.length % fine.size > 0


def _step_extents(layout: Layout, step: ir.Resample) -> tuple[Array, Array]:
    """When each row's step begins, and its length. A week dated by its Monday is an ISO week, by its Saturday an MMWR week."""
    days, following = (layout.calendar.positions(layout.index + shift) // DAY * DAY for shift in (0, 1))
    lengths = np.where(following - days > layout.calendar.length + _SLACK, int(layout.calendar.length), following - days)
    if layout.calendar.length != WEEK or not len(days) or np.ptp(days % WEEK):
        return days, lengths
    start = SATURDAY + DAY if step.week_ends == "sunday" and days[0] % WEEK == SATURDAY else _week_start(step)
    return days - (days - start) % WEEK, lengths


def _shared_out(starts: Array, lengths: Array, periods: _Periods) -> tuple[Array, Array, Array]:
    """Each part of a step that lies in one period: its row, that period, and its length."""
    first, last = periods.holding(starts), periods.holding(starts + lengths - 1)
    rows = np.repeat(np.arange(len(starts)), last - first + 1)
    index = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
    spans = np.minimum((starts + lengths)[rows], periods.starts(index + 1)) - np.maximum(starts[rows], periods.starts(index))
    return rows, index, spans


def _spanned(fine: Layout, coarse: Layout, bounds: tuple[Array, Array]) -> Array:
    """Irregular rows promise no count, so only a series' first and last periods can be seen to fall short."""
    calendar = fine.calendar
    assert isinstance(calendar, Irregular)
    positions = calendar.positions(fine.index)
    first = positions[np.searchsorted(fine.series, coarse.series)]
    last = positions[np.searchsorted(fine.series, coarse.series, "right") - 1]
    if days := calendar.workdays:
        before, after = days.positions(days.floor(first) - 1), days.positions(days.floor(last) + 1)
    else:
        before, after = first - calendar.length, last + calendar.length
    return (before < bounds[0]) & (after >= bounds[1])


def _report_partial(table: Table, step: ir.Resample, coarse: Layout, whole: Array) -> None:
    if len(partial := np.flatnonzero(~whole)):
        shown = ", ".join(coarse.name(coarse.series[row], coarse.index[row]) for row in partial[:10]) + more(len(partial) - 10)
        # That a series starts in the middle of a period is ordinary. Losing a later one may matter.
        report = table.note if np.diff(coarse.series, prepend=-1)[partial].all() and whole.any() else table.warn
        report(f"`resample` left out {counted(len(partial), f'incomplete {coarse.calendar.unit}')}: {shown}", step.place)
