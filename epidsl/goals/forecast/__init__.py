"""The `forecast` goal: backtests, calibrates intervals, then forecasts from all the data."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial

import numpy as np

from epidsl.common.diagnostics import Code, fault, listing
from epidsl.evaluation.frames import Described
from epidsl.goals import modelling
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.forecast.finishing import Finisher, Origin
from epidsl.goals.forecast.hub import Submission
from epidsl.goals.forecast.rows import ahead_sheet, train_sheet
from epidsl.goals.modelling.fitted import Fitted
from epidsl.language.ir.goals import ForecastGoal
from epidsl.language.ir.kinds import ModelNode, TableNode
from epidsl.language.ir.models import Lstm
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.grid import key_names
from epidsl.lowering.sizing import fits_of
from epidsl.models.base import Seeds
from epidsl.runtime.jobs import Job, Role
from epidsl.views.base import shown_key


def check(goal: ForecastGoal, context: Context) -> int:
    return _inspect(ForecastData(goal, context.tables), context)


def _inspect(plan: ForecastData, context: Context) -> int:
    goal, series = plan.goal, len(plan.grid.keys)
    if goal.export:
        Submission(plan, goal.export).check(context.record)
    fits = sum(
        fits_of(model, series, goal.repeats) * (len(plan.test.origins) + 1)
        + fits_of(model, series, _draws(goal, model, "calibration").repeats) * len(plan.calibrating[name])
        for name, model in ((entrant.name, entrant.model) for entrant in plan.entrants)
    )
    work = [(e.model, goal.repeats, len(plan.test.origins) + 1) for e in plan.entrants]
    work += [(e.model, _draws(goal, e.model, "calibration").repeats, len(plan.calibrating[e.name])) for e in plan.entrants]
    modelling.inspect(plan, plan.view(plan.end, goal.horizon), plan.reach, fits, work, context)
    _note_unforecast(plan, context)
    return fits


def _note_unforecast(plan: ForecastData, context: Context) -> None:
    goal = plan.goal
    if problem := plan.unknown_future():
        hint = "add rows for those dates, with the known values and no target"
        if plan.nothing_known and not plan.test.origins:
            raise fault(Code.UNUSABLE_DATA, problem, goal.place_of("known"), hint)
        outcome = "are tested but do not forecast" if plan.nothing_known else "leave those series empty"
        context.record.add(Code.FIT_WARNING, f"{problem}, so models that use it {outcome}", goal.place_of("known"), hint)
    begun = np.isfinite(plan.truth).any(axis=1)
    for series, code, what in (
        (~begun, Code.FIT_WARNING, "without a value of the target, and so without a forecast"),
        (begun & plan.ended, Code.FIT_NOTE, "ending before the others, and so forecast from an earlier origin"),
    ):
        if series.any():
            message = f"{series.sum():,} series {what}: {plan.grid.names(series)}"
            context.record.add(code, message, goal.place_of("target"))


def _draws(goal: ForecastGoal, model: ModelNode, role: Role) -> Seeds:
    """Calibration takes fewer repeats, which can only make its errors larger."""
    draws = Seeds(goal.seed, goal.repeats)
    return draws.at_most(1 if any(model.walk(Lstm, TableNode)) else 3) if role == "calibration" else draws


def _job(plan: ForecastData, steps: int, role: Role, names: list[str], saved: modelling.Saved | None = None) -> Job:
    horizon = {"calibration": plan.reach, "test": plan.test.horizon, "final": plan.goal.horizon}[role]
    models = {e.name: (e.model, _draws(plan.goal, e.model, role)) for e in plan.entrants if e.name in names}
    states = saved and {name: entry["state"] for name, entry in saved.items()}
    return Job(models, plan.view(steps, horizon), role, plan.ended if role == "final" else None, states=states)


def run(goal: ForecastGoal, context: Context) -> GoalResult:
    plan = ForecastData(goal, context.tables)
    _inspect(plan, context)
    everyone = [entrant.name for entrant in plan.entrants]
    schedule: list[tuple[int, Role, list[str]]] = [(plan.end, "final", everyone)]
    schedule += [(steps, "test", everyone) for steps in reversed(plan.test.origins)]
    for steps in sorted({steps for some in plan.calibrating.values() for steps in some}, reverse=True):
        schedule.append((steps, "calibration", [name for name in everyone if steps in plan.calibrating[name]]))
    outcomes = context.runner.run([partial(_job, plan, *entry) for entry in schedule], sum(len(names) for *_, names in schedule))
    origins = [Origin(steps, role, models) for (steps, role, _), models in zip(schedule, outcomes, strict=True)][::-1]
    finisher = Finisher(plan, context, origins)
    *tests, final = finisher.finish()
    sheets = [ahead_sheet(plan, "test", tests)] if tests else []
    sheets += [train_sheet(plan, final), ahead_sheet(plan, "future", [final])]
    fits = [
        Described(done.steps - 1, {name: outcome.description for name, outcome in done.outcomes.items()})
        for done in (*tests, final)
    ]
    result = modelling.result(plan, sheets, fits, finisher.levels, context)
    if plan.known:
        result.findings.append(
            f"The test used the true future values of {listing(sorted(plan.known))}, which the spec declares known."
        )
    result.findings += finisher.lost
    if goal.export:
        result.files = Submission(plan, goal.export).files([*tests, final], finisher.levels, context.record)
    view = plan.view(plan.end, goal.horizon)
    for entrant in plan.entrants:
        calibration = asdict(final.calibrations[entrant.name])
        result.fitted[entrant.name] = Fitted(entrant.model, final.outcomes[entrant.name].state, view, final.low, calibration)
    return result


def reuse(goal: ForecastGoal, context: Context, saved: modelling.Saved) -> GoalResult:
    """Forecasts from the end of the data with saved fits and their intervals."""
    first = next(iter(saved.values()))
    plan = ForecastData(goal.replaced(test=None), context.tables, first["keys"])
    plan.entrants = [entrant for entrant in plan.goal.entrants() if entrant.name in saved]
    modelling.require_same_inputs(plan, saved)
    modelling.require_same_calendar(plan.grid, plan, saved)
    if plan.calendar.positions(np.array([plan.grid.start + plan.end - 1]))[0] < first["ends"][1]:
        message = "the new data ends before the training data did, so the models have seen dates that they now forecast"
        context.record.add(Code.FIT_WARNING, message, goal.place, "to judge a model on the past, use `test`")
    _note_unforecast(plan, context)
    if new := np.setdiff1d(key_names(plan.grid.table), plan.grid.keys).tolist():
        message = f"the saved models have never seen {listing(map(shown_key, new))}, which get no forecast"
        context.record.add(Code.FIT_WARNING, message, goal.place, "run the spec again to fit them")
    (outcomes,) = context.runner.run([partial(_job, plan, plan.end, "final", list(saved), saved)], len(saved))
    finisher = Finisher(plan, context, [Origin(plan.end, "final", outcomes)], saved)
    final = finisher.finish()
    result = modelling.result(plan, [ahead_sheet(plan, "future", final)], [], finisher.levels, context)
    result.findings += finisher.lost
    if goal.export:
        submission = Submission(plan, goal.export)
        submission.require_a_round()
        result.files = submission.files(final, finisher.levels, context.record)
    return result
