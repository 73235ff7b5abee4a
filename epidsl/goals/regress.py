"""The `regress` goal: tests each model on held-out rows, then refits it on all of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from epidsl.diagnostics import Code, fault, listing
from epidsl.evidence.frames import Described
from epidsl.evidence.sheet import NO_ORIGIN, Answers, Sheet
from epidsl.goals import modelling
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.fitted import Fitted
from epidsl.ir.base import Node
from epidsl.ir.goals import Groups, RowGoal
from epidsl.ir.inputs import Season, Trend
from epidsl.ir.kinds import Table
from epidsl.ir.models import Lags, Learner, Lstm
from epidsl.ir.transforms import Ago, Deseason, Diff
from epidsl.jobs import Job, Outcome
from epidsl.models.base import Draws
from epidsl.models.traits import settled
from epidsl.plan.grid import Grid
from epidsl.plan.rows import RowPlan, Split
from epidsl.plan.sizing import fits_of
from epidsl.view import Array

Outcomes = dict[str, Outcome]


def check(goal: RowGoal, context: Context) -> int:
    return inspect(RowPlan(goal, context.tables), context)


def inspect(plan: RowPlan, context: Context) -> int:
    goal = plan.goal
    if not plan.labelled.any():
        raise fault(Code.UNUSABLE_DATA, "no row has a value of the target", goal.place_of("target"), "check the table's filters")
    tests, applied = plan.tests(), plan.applied()
    if applied:
        plan.view_of(applied)
    elif goal.apply:
        context.record.add(
            Code.DATA_WARNING, "`apply` has no rows to predict", goal.place_of("apply"), "check the table's filters"
        )
    _require_transferable(plan, applied, plan.grid.keys)
    fits = sum(fits_of(entrant.model, len(plan.grid.keys), goal.repeats) for entrant in plan.entrants) * (len(tests) + 1)
    return modelling.inspect(plan, plan.view(plan.final), 1, fits, context)


def _require_transferable(plan: RowPlan, applied: Grid | None, trained: Sequence[str]) -> None:
    new = sorted(set(applied.keys) - set(trained)) if applied else []
    for model in (model for entrant in plan.entrants for model in settled(entrant.model) if isinstance(model, Learner)):
        if (
            len(trained) > 1
            and not model.pool
            and (new or isinstance(plan.goal.test, Groups) or isinstance(plan.goal.validate_, Groups))
        ):
            message = "this model is fitted to each series by itself, so it cannot predict a series that it was not trained on"
            raise fault(Code.WRONG_GOAL, message, model.place, "add `pool = true`")
    if applied:
        _require_like_time(plan, applied)


def _require_like_time(plan: RowPlan, applied: Grid) -> None:
    ours, theirs, place = plan.grid.layout, applied.layout, plan.goal.place_of("apply")
    for part in (part for entrant in plan.entrants for part in entrant.model.walk(Node, Table)):
        dated = isinstance(part, Trend | Season | Deseason)
        looks_back = isinstance(part, Lstm | Diff | Ago) or (isinstance(part, Lags) and part.steps)
        if not theirs and (dated or (ours and looks_back)):
            message = "a model reads the time or earlier rows, so the rows that it is trained on and predicts must be series"
            raise fault(Code.NOT_A_SERIES, message, place, "add `|> series(time = ..)` to each table")
        if dated and ours and theirs and ours.calendar.length != theirs.calendar.length:
            message = f"`{part.op}` was fitted to a series with another step than the rows to predict"
            raise fault(Code.BAD_TIME, message, place, "give both tables the same step, as with `resample`")


def _job(plan: RowPlan, split: Split, applied: Grid | None, saved: modelling.Saved | None = None) -> Job:
    view, final = plan.view(split), split is plan.final
    if final:
        unseen = applied and (plan.view_of(applied), applied.rows >= 0)
    else:
        unseen = plan.view_of(plan.grid, split.until or None), plan.tested(split)[:, : split.until or None]
    models = {entrant.name: (entrant.model, Draws(plan.goal.seed, plan.goal.repeats)) for entrant in plan.entrants}
    states = saved and {name: entry["state"] for name, entry in saved.items()}
    blind = (unseen[0].blind().but(others=view.others), unseen[1]) if unseen else None
    return Job(models, view, "final" if final else "test", unseen=blind, states=states)


def run(goal: RowGoal, context: Context) -> GoalResult:
    return evaluate(RowPlan(goal, context.tables), context)[0]


def evaluate(plan: RowPlan, context: Context) -> tuple[GoalResult, list[Sheet]]:
    inspect(plan, context)
    tests, applied = plan.tests(), plan.applied()
    final, *tested = context.runner.run(
        [partial(_job, plan, split, applied) for split in (plan.final, *tests)], (len(tests) + 1) * len(plan.entrants)
    )
    fits = list(zip((*tests, plan.final), (*tested, final), strict=True))
    failures = modelling.Failures(plan, context)
    for split, outcomes in fits:
        matters = (plan.labelled if split is plan.final else plan.tested(split)).any(axis=1)
        for entrant in plan.entrants:
            reasons = {
                series: reason for series, reason in outcomes[entrant.name].description.failures.items() if matters[series]
            }
            failures.add(entrant, reasons, "" if split is plan.final else " for the test")
    failures.report()
    view = plan.view(plan.final)
    sheets = (
        [_sheet(plan, "test", plan.grid, [(plan.tested(split), split, outcomes) for split, outcomes in fits[:-1]])]
        if tests
        else []
    )
    if view.validation is not None:
        sheets.append(_sheet(plan, "validate", plan.grid, [(plan.view(fits[0][0]).validation, *fits[0])]))
    rows = plan.labelled[:, : view.steps] & (True if view.validation is None else ~view.validation)
    sheets.append(_sheet(plan, "train", plan.grid, [(rows, plan.final, final)]))
    sheets += [_sheet(plan, "apply", applied, [(applied.rows >= 0, plan.final, final)])] if applied else []
    _note_unpredicted(plan, sheets, context)
    described = [
        Described(_origin_label(plan, split), {name: o.description for name, o in outcomes.items()}) for split, outcomes in fits
    ]
    result = modelling.result(plan, sheets, described, None, context)
    result.fitted = {e.name: Fitted(e.model, final[e.name].state, view, _floor(view.target)) for e in plan.entrants}
    return result, sheets


def reuse(goal: RowGoal, context: Context, saved: modelling.Saved) -> GoalResult:
    return reapply(goal, context, saved)[0]


def reapply(goal: RowGoal, context: Context, saved: modelling.Saved) -> tuple[GoalResult, list[Sheet]]:
    """Predicts the goal's own table if it has new data, else the one that it is applied to."""
    plan = RowPlan(goal.replaced(validate_=None), context.tables, targets_needed=False)
    modelling.require_same_inputs(plan, saved)
    renewed = any(table.source.name in context.renewed for table in goal.table.walk(Table))
    grid = plan.grid if renewed else plan.applied() or plan.grid
    if not grid.steps:
        raise fault(
            Code.UNUSABLE_DATA, "the new data has no rows to predict", goal.place_of("target"), "check the table's filters"
        )
    _require_transferable(plan, grid, next(iter(saved.values()))["keys"])
    modelling.require_same_calendar(grid, plan, saved)
    (outcomes,) = context.runner.run([partial(_job, plan, plan.final, grid, saved)], len(saved))
    sheets = [_sheet(plan, "apply", grid, [(grid.rows >= 0, plan.final, outcomes)], next(iter(saved.values()))["floor"])]
    _note_unpredicted(plan, sheets, context)
    return modelling.result(plan, sheets, [], None, context), sheets


def _origin_label(plan: RowPlan, split: Split) -> int | str | None:
    return split.label or (split.steps - 1 if plan.grid.layout else None)


def _floor(target: Array) -> Array:
    return np.where((target < 0).any(axis=(0, 1)), -np.inf, 0.0)


def _sheet(plan: RowPlan, part: str, grid: Grid, fits: Sequence[tuple[Array, Split, Outcomes]], floor: Array = None) -> Sheet:
    width, high = len(plan.study.targets), 1 if plan.goal.task == "classify" else np.inf
    floors = [_floor(plan.view(split).target) if floor is None else floor for _, split, _ in fits]

    def answers_of(model: str) -> Answers:
        predicted, repeats, fallback = [], [], []
        for (rows, _, outcomes), low in zip(fits, floors, strict=True):
            own, baseline = (_values(outcomes[name], part, rows) for name in (model, plan.baselines[0].name))
            unfitted = list(outcomes[model].description.failures) if grid is plan.grid else []
            failed = np.repeat(np.isin(np.nonzero(rows)[0], unfitted)[:, None], width, axis=1)
            fallback.append(failed.ravel())
            predicted.append(np.clip(np.where(failed, baseline, own), low, high).ravel())
            each = outcomes[model].repeats if part == "test" else own[None]
            repeats.append(np.clip(np.where(failed, baseline, each), low, high).reshape(len(each), -1))
        count = max(map(len, repeats))
        together = np.concatenate([np.broadcast_to(some, (count, some.shape[1])) for some in repeats], axis=1)
        return Answers(np.concatenate(predicted), np.concatenate(fallback), repeats=together)

    series, step = np.repeat(np.concatenate([np.nonzero(rows) for rows, *_ in fits], axis=1), width, axis=1)
    dated = grid is plan.grid and grid.layout is not None and part != "apply"
    origins = [split.steps - 1 if dated and split.hidden is None else NO_ORIGIN for _, split, _ in fits]
    origin, target = np.repeat(origins, [width * int(rows.sum()) for rows, *_ in fits]), np.arange(len(step)) % width
    observed = np.where(
        grid.real[series, step], (plan.whole if grid is plan.grid else plan.view_of(grid)).target[series, step, target], np.nan
    )
    return Sheet(part, grid, series, step, target, origin, observed, None, {e.name: answers_of(e.name) for e in plan.entrants})


def _values(outcome: Outcome, part: str, rows: Array) -> Array:
    values = outcome.fitted[rows] if part in ("train", "validate") else outcome.predicted
    return np.where(np.isfinite(values), values, np.nan)


def _note_unpredicted(plan: RowPlan, sheets: Sequence[Sheet], context: Context) -> None:
    for entrant in plan.entrants:
        counts = {sheet.part: int(np.isnan(sheet.answers[entrant.name].predicted[sheet.target == 0]).sum()) for sheet in sheets}
        if parts := [f"{count:,} {part}" for part, count in counts.items() if count]:
            message = f"`{entrant.name}` leaves out rows that lack an input ({listing(parts)}), and no model is scored on those"
            context.record.add(Code.FIT_WARNING, message, entrant.place, "`inputs = [..] |> impute()` fills missing inputs")
