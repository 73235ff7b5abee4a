"""Plans a forecast: the origins that test each model, those that size its intervals, and the final fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from epidsl.common import limits
from epidsl.common.diagnostics import Code, fault
from epidsl.goals.base import Context, Lowered
from epidsl.goals.columns import require_free
from epidsl.goals.forecast.hub import Submission
from epidsl.goals.forecast.questions import Asker
from epidsl.goals.modelling.checks import checked_plan
from epidsl.language.ir.goals import LONGEST_PATH, ForecastGoal
from epidsl.lowering import sizing
from epidsl.lowering.fits import FitLister
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.plan import PlannedFit, Split

_MOST_PATH_ROWS = 5 * 10**7


def lower(goal: ForecastGoal, context: Context) -> Lowered[ForecastGoal, ForecastData]:
    data = ForecastData(goal, context.tables)
    check_paths(data)
    if data.goal.export:
        Submission(data, data.goal.export).check(context.log)
    plan = checked_plan(data, _fits(data), data.view(data.end, goal.horizon), context)
    note_unforecast(data, context)
    return Lowered(data.goal, data, plan)


def check_paths(data: ForecastData) -> None:
    """All that can be wrong with `total`, `paths` and `ask` before any fit."""
    goal, table, target = data.goal, data.grid.table, data.study.targets[0]
    if not goal.needs_paths:
        return
    limits.require_within(data.reach, LONGEST_PATH, "steps in a sample path", goal.place_of("test"), "test with `rolling(..)`")
    cells = len(data.every_key) * goal.horizon
    for count, files, setting in (
        (goal.paths, len(data.all_models), "paths"),
        (goal.export and goal.export.samples, len(data.test.origins) + 1, "export"),
    ):
        limits.require_within(
            (count or 0) * cells * files, _MOST_PATH_ROWS, "rows of paths", goal.place_of(setting), "ask for fewer"
        )
    added = [*(("path",) if goal.paths else ()), *(("question", "never") if goal.ask else ()), "summed_over"]
    require_free(data.grid.key_frame, added, goal.place_of("target"))
    if data.totals:
        data.totals.check(target, goal.place_of("total"))
        if (stopped := data.stopped & np.isfinite(data.truth).any(axis=1)).any():
            message = f"the rows of {data.grid.names(stopped)} end early, and the totals count a forecast across that gap"
            table.warn(message, goal.place_of("total"), "`filter` out a series that has closed")
    if goal.ask:
        latest = {column.name: table.numbers(column)[:1] for column in goal.ask.other_columns(target.name)}
        trial = Asker(target.name, np.zeros((1, goal.horizon, 1)), latest, data.calendar, np.zeros(1, int))
        for question in goal.ask.asked:
            trial.answers(question.value)


def _fits(data: ForecastData) -> Iterator[PlannedFit]:
    goal = data.goal
    tests, final = [Split(steps, data.test.horizon) for steps in data.test.origins], Split(data.end, goal.horizon)
    calibrations = {steps: Split(steps, data.reach) for origins in data.calibrating.values() for steps in origins}
    lister = FitLister(data.study.trees, data.grid, data.view_on, goal.seed)
    for named in data.all_models:
        # Calibration takes fewer repeats, which can only make its errors larger.
        few = min(goal.repeats, named.model.traits().calibration_repeats)
        for steps in data.calibrating[named.name]:
            yield from lister.rows(named.name, "calibration", calibrations[steps], few)
        for split in tests:
            yield from lister.rows(named.name, "test", split, goal.repeats)
        yield from lister.rows(named.name, "final", final, goal.repeats)


def note_unforecast(data: ForecastData, context: Context) -> None:
    goal = data.goal
    if problem := data.unknown_future():
        hint = "add rows for those dates, with the known values and no target"
        if data.nothing_known and not data.test.origins:
            raise fault(Code.UNUSABLE_DATA, problem, goal.place_of("known"), hint)
        outcome = "are tested but do not forecast" if data.nothing_known else "leave those series empty"
        context.log.add(Code.FIT_WARNING, f"{problem}, so models that use it {outcome}", goal.place_of("known"), hint)
    begun = np.isfinite(data.truth).any(axis=1)
    for series, code, what in (
        (~begun, Code.FIT_WARNING, "without a value of the target, and so without a forecast"),
        (begun & data.ended, Code.FIT_NOTE, "ending before the others, and so forecast from an earlier origin"),
    ):
        if series.any():
            message = f"{series.sum():,} series {what}: {data.grid.names(series)}"
            context.log.add(code, message, goal.place_of("target"))


def program(lowered: Lowered[ForecastGoal, ForecastData], model: str) -> str:
    data = lowered.data
    return sizing.program(data.study.trees[model], data.view(data.end, data.goal.horizon))
