"""The `regress` goal: tests each model on held-out rows, then refits it on all of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from epidsl.common.diagnostics import Code, counted, fault, listing
from epidsl.evaluation.frames import Described
from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.goals import modelling
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.modelling.failures import Attempt, Failures
from epidsl.goals.modelling.fitted import Fitted, input_rows
from epidsl.goals.regress.last_value import last_value
from epidsl.goals.regress.rows import RowSheets, floor_of
from epidsl.language.ir.base import Node
from epidsl.language.ir.goals import Groups, NamedModel, RowGoal
from epidsl.language.ir.inputs import Season, Trend
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.models import Lags, Learner, Lstm, Naive
from epidsl.language.ir.transforms import Ago, Deseason, Diff
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.rows import RowData, Split
from epidsl.lowering.sizing import fits_of
from epidsl.lowering.study import expressions
from epidsl.models.base import Seeds
from epidsl.models.support import Support
from epidsl.models.traits import settled
from epidsl.runtime.jobs import Job


def check(goal: RowGoal, context: Context) -> int:
    return inspect(RowData(goal, context.tables), context)


def inspect(plan: RowData, context: Context) -> int:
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
    if plan.order and not plan.grid.layout and goal.test == "auto":
        columns = listing(f"`{name}`" for name in plan.order.columns)
        message = f"the rows have an order in time, by {columns}, so the newest are held out for the test"
        context.record.add(Code.FIT_NOTE, message, goal.place)
    fits = sum(fits_of(entrant.model, len(plan.grid.keys), goal.repeats) for entrant in plan.entrants) * (len(tests) + 1)
    work = [(entrant.model, goal.repeats, len(tests) + 1) for entrant in _trained(plan)]
    return modelling.inspect(plan, plan.view(plan.final), 1, fits, work, context)


def _require_transferable(plan: RowData, applied: PanelGrid | None, trained: Sequence[str]) -> None:
    new = sorted(set(applied.keys) - set(trained)) if applied else []
    for model in (model for entrant in plan.entrants for model in settled(entrant.model) if isinstance(model, Learner)):
        if (
            len(trained) > 1
            and not model.pooled(plan.goal.task)
            and (new or isinstance(plan.goal.test, Groups) or isinstance(plan.goal.validate_, Groups))
        ):
            message = "this model is fitted to each series by itself, so it cannot predict a series that it was not trained on"
            raise fault(Code.WRONG_GOAL, message, model.place, "add `pool = true`")
    if applied:
        _require_like_time(plan, applied)


def _require_like_time(plan: RowData, applied: PanelGrid) -> None:
    ours, theirs, place = plan.grid.layout, applied.layout, plan.goal.place_of("apply")
    for part in (part for entrant in plan.entrants for part in entrant.model.walk(Node, TableNode)):
        dated = isinstance(part, Trend | Season | Deseason)
        looks_back = isinstance(part, Lstm | Diff | Ago) or (isinstance(part, Lags) and part.steps)
        if not theirs and (dated or (ours and looks_back)):
            message = "a model reads the time or earlier rows, so the rows that it is trained on and predicts must be series"
            raise fault(Code.NOT_A_SERIES, message, place, "add `|> series(time = ..)` to each table")
        if dated and ours and theirs and ours.calendar.length != theirs.calendar.length:
            message = f"`{part.op}` was fitted to a series with another step than the rows to predict"
            raise fault(Code.BAD_TIME, message, place, "give both tables the same step, as with `resample`")


def _trained(plan: RowData) -> list[NamedModel]:
    """`naive` reads the targets of earlier rows, which no fit may, so the goal works it out itself."""
    return [entrant for entrant in plan.entrants if not isinstance(entrant.model, Naive)]


def _job(plan: RowData, split: Split, applied: PanelGrid | None, validates: bool, saved: modelling.Saved | None = None) -> Job:
    view, final = plan.view(split), split is plan.final
    if final:
        unseen = applied and (plan.view_of(applied), applied.rows >= 0)
    else:
        unseen = plan.view_of(plan.grid, split.until or None), plan.tested(split)[:, : split.until or None]
    models = {entrant.name: (entrant.model, Seeds(plan.goal.seed, plan.goal.repeats)) for entrant in _trained(plan)}
    states = saved and {name: entry["state"] for name, entry in saved.items()}
    blind = (unseen[0].blind().but(others=view.others), unseen[1]) if unseen else None
    return Job(models, view, "final" if final else "test", unseen=blind, states=states, validates=validates)


def run(goal: RowGoal, context: Context) -> GoalResult:
    return evaluate(RowData(goal, context.tables), context)[0]


def evaluate(plan: RowData, context: Context) -> tuple[GoalResult, list[PredictionRows]]:
    inspect(plan, context)
    tests, applied = plan.tests(), plan.applied()
    scored_on_validation = tests[0] if tests else plan.final
    final, *tested = context.runner.run(
        [partial(_job, plan, split, applied, split is scored_on_validation) for split in (plan.final, *tests)],
        (len(tests) + 1) * len(_trained(plan)),
    )
    fits = list(zip((*tests, plan.final), (*tested, final), strict=True))
    failures = Failures(plan, context.record)
    for split, outcomes in fits:
        outcomes |= {e.name: last_value(plan, split, applied) for e in plan.entrants if e.name not in outcomes}
        due = (plan.labelled if split is plan.final else plan.tested(split)).any(axis=1)
        for entrant in plan.entrants:
            reasons = {series: why for series, why in outcomes[entrant.name].description.failures.items() if due[series]}
            when = "" if split is plan.final else " for the test"
            failures.add(entrant, Attempt(split is plan.final, when, int(due.sum()), reasons))
    lost = failures.report()
    view, layout = plan.view(plan.final), RowSheets(plan, failures)
    sheets = [layout.sheet("test", plan.grid, [(plan.tested(fit[0]), *fit) for fit in fits[:-1]])] if tests else []
    if view.validation is not None:
        sheets.append(layout.sheet("validate", plan.grid, [(plan.view(fits[0][0]).validation, *fits[0])]))
    sheets.append(layout.sheet("train", plan.grid, [(plan.labelled[:, : view.steps], plan.final, final)]))
    fitted = {e.name: Fitted(e.model, final[e.name].state, view, floor_of(view.target)) for e in _trained(plan)}
    if applied:
        sheets.append(layout.sheet("apply", applied, [(applied.rows >= 0, plan.final, final)]))
        _mark_outside(plan, sheets[-1], {name: fit.support for name, fit in fitted.items()}, context)
    _note_unpredicted(plan, sheets, context)
    described = [
        Described(_origin_label(plan, split), {name: o.description for name, o in outcomes.items()}) for split, outcomes in fits
    ]
    result = modelling.result(plan, sheets, described, None, context)
    result.findings += lost
    result.fitted = fitted
    return result, sheets


def reuse(goal: RowGoal, context: Context, saved: modelling.Saved) -> GoalResult:
    return reapply(goal, context, saved)[0]


def reapply(goal: RowGoal, context: Context, saved: modelling.Saved) -> tuple[GoalResult, list[PredictionRows]]:
    """Predicts the goal's own table if it has new data, else the one that it is applied to."""
    plan = RowData(goal.replaced(validate_=None), context.tables, targets_needed=False)
    plan.entrants = [entrant for entrant in plan.entrants if entrant.name in saved]
    modelling.require_same_inputs(plan, saved)
    renewed = any(table.source.name in context.renewed for table in goal.table.walk(TableNode))
    grid = plan.grid if renewed else plan.applied() or plan.grid
    if not grid.steps:
        raise fault(
            Code.UNUSABLE_DATA, "the new data has no rows to predict", goal.place_of("target"), "check the table's filters"
        )
    _require_transferable(plan, grid, next(iter(saved.values()))["keys"])
    modelling.require_same_calendar(grid, plan, saved)
    (outcomes,) = context.runner.run([partial(_job, plan, plan.final, grid, False, saved)], len(saved))
    layout = RowSheets(plan, Failures(plan, context.record), next(iter(saved.values()))["floor"])
    sheets = [layout.sheet("apply", grid, [(grid.rows >= 0, plan.final, outcomes)])]
    supports = {name: Support.from_state(entry["support"]) for name, entry in saved.items() if entry.get("support")}
    _mark_outside(plan, sheets[0], supports, context)
    _note_unpredicted(plan, sheets, context)
    return modelling.result(plan, sheets, [], None, context), sheets


def _origin_label(plan: RowData, split: Split) -> int | str | None:
    return split.label or (split.steps - 1 if plan.grid.layout else None)


def _mark_outside(plan: RowData, sheet: PredictionRows, supports: Mapping[str, Support], context: Context) -> None:
    view = plan.view_of(sheet.grid)
    for entrant in (entrant for entrant in plan.entrants if entrant.name in supports):
        outside = supports[entrant.name].outside(input_rows(view, expressions([entrant.model]), sheet.series, sheet.step))
        sheet.answers[entrant.name] = replace(sheet.answers[entrant.name], outside=outside)
        if count := int(outside[sheet.target == 0].sum()):
            message = f"`{entrant.name}` predicts {counted(count, 'row')} unlike any that it was trained on"
            context.record.add(Code.FIT_WARNING, message, entrant.place, "they are marked in the column `outside`")


def _note_unpredicted(plan: RowData, sheets: Sequence[PredictionRows], context: Context) -> None:
    for entrant in plan.entrants:
        missing = {sheet.part: np.isnan(sheet.answers[entrant.name].predicted[sheet.target == 0]) for sheet in sheets}
        # A model with no fit at all has been reported as such.
        if all(rows.all() for rows in missing.values()) and len(sheets) > 1:
            continue
        if parts := [f"{rows.sum():,} {part}" for part, rows in missing.items() if rows.any()]:
            message = f"`{entrant.name}` leaves out rows that lack an input ({listing(parts)}), and no model is scored on those"
            context.record.add(Code.FIT_WARNING, message, entrant.place, "`inputs = [..] |> impute()` fills missing inputs")
