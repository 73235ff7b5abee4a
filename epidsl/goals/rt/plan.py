"""Reads the counts that `rt` works from, and refuses those that it cannot."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import last_true
from epidsl.common.diagnostics import Code, Span, counted, fault, listing
from epidsl.goals import columns
from epidsl.goals.base import Context, Lowered
from epidsl.language.ir.nowcast import Nowcast
from epidsl.language.ir.printing import label
from epidsl.language.ir.tables import TableColumn
from epidsl.language.ir.transmission import Cori, Renewal, Rt
from epidsl.lowering.cost import Cost
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.plan import Plan, PlannedFit
from epidsl.models.renewal.timing import LONGEST_PERIOD, Timing, days_in_period, has_weekdays, mean_days

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    from epidsl.common.arrays import Array

DRAWS = 2000
_COLUMNS = ("time", "mean", "above_1", "growth", "doubling", "few_cases", "partial")
_LARGEST_COUNT = 1e12
_MOST_DAYS = 10_000
"""In one series, for `renewal`."""
_LEAST_COUNTS = 3


@dataclass(frozen=True)
class Incidence:
    grid: PanelGrid
    column: str
    counts: Float[Array, "S T"]
    """As reported so far, with NaN in gaps."""
    imported: Float[Array, "S T"]
    timing: Timing
    usable: Bool[Array, " S"]

    def span(self, series: int) -> slice:
        """From a series' first count to its last."""
        known = np.flatnonzero(np.isfinite(self.counts[series]))
        return slice(int(known[0]), int(known[-1]) + 1)

    @cached_property
    def names(self) -> list[str]:
        """What readers call each series."""
        return self.grid.labels()


def lower(goal: Rt, context: Context) -> Lowered[Rt, Incidence]:
    target, place = _target(goal, context), goal.place_of("target")
    table = context.tables.table(target.table)
    if table.layout is None:
        raise fault(Code.NOT_A_SERIES, "`rt` needs a series", place, "add `|> series(time = ..)` to the table")
    columns.require_free(table.layout.keys, _COLUMNS, place)
    grid = PanelGrid(table)
    timing = _timing(goal, grid)
    counts = grid.numbers(target.column)
    if isinstance(goal.method, Renewal) and isinstance(goal.target, TableColumn):
        # A value that only fills a gap is no observation, and this method needs none.
        counts = np.where(grid.real, counts, np.nan)
    _require_counts(counts, target.column.name, grid, place)
    if isinstance(goal.target, TableColumn) and context.tables.is_versioned(target.table):
        message = f"`{target.column.name}` has versions, so its newest counts may be incomplete, which makes R look too low"
        table.warn(message, place, "make a `nowcast` goal the target")
    imported = _imported(goal, grid, counts, context)
    incidence = Incidence(grid, target.column.name, counts, imported, timing, _usable(goal, grid, counts, imported, timing))
    if isinstance(goal.method, Cori):
        _require_no_gaps(goal, incidence)
    return Lowered(goal, incidence, _plan(goal, incidence))


def _target(goal: Rt, context: Context) -> TableColumn:
    if isinstance(goal.target, TableColumn):
        return goal.target
    if not isinstance(nowcast := context.spec.goals[goal.target.goal], Nowcast):
        message = f"`{goal.target.goal}` is not a `nowcast` goal"
        raise fault(Code.WRONG_GOAL, message, goal.place_of("target"), "give a `nowcast` goal, or `table.column`")
    return nowcast.target[0]


def _timing(goal: Rt, grid: PanelGrid) -> Timing:
    assert grid.layout is not None
    calendar, method, place = grid.layout.calendar, goal.method, goal.place_of("target")
    if (days := days_in_period(calendar)) is None:
        message = f"`rt` needs evenly spaced counts, each of 1 to {LONGEST_PERIOD} days, but a period here is a {calendar.unit}"
        raise fault(Code.UNUSABLE_DATA, message, place, "give daily or weekly counts")
    if not calendar.dated:
        grid.table.note("the times are not dates, so `generation`, `delay` and `growth` are in their unit, called a day", place)
    if isinstance(method, Cori):
        if days > 1:
            hint = "remove `method`: the default works on weekly counts"
            raise fault(Code.UNUSABLE_DATA, "`cori` needs daily counts", goal.place_of("method"), hint)
        return Timing.of(goal.generation, goal.delay, days, weekdays=False)
    if method.weekday is True and days > 1:
        raise fault(Code.NO_EFFECT, "`weekday` has no effect, since the data are not daily", goal.place_of("method"), "remove it")
    if grid.steps * days > _MOST_DAYS:
        message = f"the counts span {grid.steps * days:,} days: the limit is {_MOST_DAYS:,}"
        raise fault(Code.LIMIT, message, place, "`filter` the years that matter")
    return Timing.of(goal.generation, goal.delay, days, has_weekdays(method, days, grid.layout.period))


def _require_counts(counts: Float[Array, "S T"], name: str, grid: PanelGrid, place: Span | None) -> None:
    assert grid.layout is not None
    if (wrong := (counts < 0) | (counts > _LARGEST_COUNT)).any():
        series, step = np.argwhere(wrong)[0]
        message = f"`{name}` must be a count, but is {counts[series, step]:g} at {grid.layout.name(series, grid.start + step)}"
        raise fault(Code.UNUSABLE_DATA, message, place, "correct it, or make it missing with `derive`")
    if (counts % 1 > 0).any():
        message = f"`{name}` has fractions, but the intervals of R are made for counts"
        grid.table.warn(message, place, "give the cases themselves, not rates or averages")


def _imported(goal: Rt, grid: PanelGrid, counts: Float[Array, "S T"], context: Context) -> Float[Array, "S T"]:
    imported, place = np.full(counts.shape, np.nan), goal.place_of("imported")
    if goal.imported is None:
        return np.zeros(counts.shape)
    if isinstance(goal.imported, TableColumn):
        table, name = context.tables.table(goal.imported.table), goal.imported.column.name
        assert grid.layout is not None
        if not table.layout or (table.layout.keys, table.layout.calendar) != (grid.layout.keys, grid.layout.calendar):
            message = "`imported` must be a series with the target's keys and periods"
            raise fault(Code.UNUSABLE_DATA, message, place, "give both tables the same `series(..)`")
        values = PanelGrid(table, grid.keys, grid.start).numbers(goal.imported.column)[:, : grid.steps]
    else:
        values, name = grid.numbers(goal.imported), label(goal.imported)
    imported[:, : values.shape[1]] = values
    _require_counts(imported, name, grid, place)
    if missing := int((np.isnan(imported) & np.isfinite(counts)).sum()):
        grid.table.note(f"`{name}` is missing beside {counted(missing, 'count')}, and is taken as 0 there", place)
    return np.nan_to_num(imported)


def _usable(goal: Rt, grid: PanelGrid, counts: Array, imported: Array, timing: Timing) -> Bool[Array, " S"]:
    """The series that get an estimate. The others are named in a warning."""
    known, place = np.isfinite(counts), goal.place_of("target")
    has_begun = np.logical_or.accumulate(known & ((counts > 0) | (imported > 0)), axis=1)
    if isinstance(goal.method, Cori):
        least = max(goal.method.window, int(mean_days(timing.generation)) + 1, round(mean_days(timing.delay))) + 1
        usable, needs = has_begun[:, -1] & (known.sum(axis=1) >= least), f"a case, and {least} days of counts"
    else:
        usable, needs = (known & has_begun).sum(axis=1) >= _LEAST_COUNTS, f"{_LEAST_COUNTS} counts from the first case on"
    if not usable.any():
        raise fault(Code.UNUSABLE_DATA, f"R cannot be estimated: it needs {needs}", place, "give more data")
    if not usable.all():
        grid.table.warn(f"no estimate for {grid.names(~usable)}: R needs {needs}", place)
    return np.asarray(usable)


def _require_no_gaps(goal: Rt, incidence: Incidence) -> None:
    grid = incidence.grid
    assert grid.layout is not None
    for series in np.flatnonzero(incidence.usable).tolist():
        span = incidence.span(series)
        if len(gaps := np.flatnonzero(np.isnan(incidence.counts[series, span]))):
            where = listing(grid.layout.name(series, grid.start + span.start + gap) for gap in gaps)
            hint = "fill the gaps, or remove `method`: the default allows for them"
            raise fault(Code.GAP, f"`cori` needs a count for every day, but has none at {where}", goal.place_of("method"), hint)


def _plan(goal: Rt, incidence: Incidence) -> Plan:
    grid, method, series = incidence.grid, goal.method, int(incidence.usable.sum())
    settings = method.settings()
    days, known = grid.steps * incidence.timing.days, np.isfinite(incidence.counts).any(axis=0)
    cost = Cost(series * 2e-5 * days, kept=200 * incidence.counts.size)
    if isinstance(method, Renewal):
        settings = {"weekday": incidence.timing.weekdays}
        cost = Cost(series * (0.1 + 1e-3 * days), working=50 * DRAWS * days, kept=cost.kept)
    first, last = grid.times(np.array([known.argmax(), last_true(known[None])[0]])).tolist()
    fit = PlannedFit(method.op, "final", first, last, series, repeats=1, kernel="scipy", count=series)
    return Plan(models={method.op: {"kind": method.op, "settings": settings}}, fits=(fit,), cost=cost)
