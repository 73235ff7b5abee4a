"""What `forecast`, `regress` and `classify` share: their checks, their notes on fits, and their result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from epidsl.calendars.base import Irregular
from epidsl.common import limits
from epidsl.common.diagnostics import Code, SpecError, fault, listing
from epidsl.evaluation import frames, residuals
from epidsl.evaluation.findings import checked_claims, findings
from epidsl.evaluation.frames import Described
from epidsl.evaluation.metrics import Levels
from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.evaluation.scoring import Scoring
from epidsl.goals.base import Context, GoalResult
from epidsl.language.check.lineage import leaks
from epidsl.language.ir.base import Node
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.inputs import Season, Trend
from epidsl.language.ir.kinds import ModelNode, TableNode
from epidsl.language.ir.models import Grey
from epidsl.language.ir.transforms import Ago, Deseason
from epidsl.language.ir.warp import Warp
from epidsl.lowering.cost import Cost
from epidsl.lowering.estimating import cost_of
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.leaks import require_no_leak
from epidsl.lowering.rows import RowData
from epidsl.lowering.sizing import inspect_model
from epidsl.lowering.study import expressions
from epidsl.views.base import View

Plan = ForecastData | RowData
Saved = Mapping[str, Mapping[str, Any]]
"""Each model's `Fitted.stored()`."""


def inspect(plan: Plan, view: View, horizon: int, fits: int, work: Iterable[tuple[ModelNode, int, int]], context: Context) -> int:
    """`work` has each model with its repeats and its number of origins."""
    goal = plan.goal
    limits.require_within(fits, limits.FITS, "fits", goal.place, "lower `repeats`, the number of origins, or what `tune` lists")
    table = context.tables.table
    step = layout.calendar.stride if (layout := table(goal.table).layout) else None
    if errors := list(leaks(goal, horizon, lambda node: list(table(node).frame.columns), context.spec.goals, step)):
        raise SpecError(*errors)
    require_no_leak(plan)
    weights = {entrant.name: inspect_model(entrant.model, view, context.record) for entrant in plan.entrants}
    context.weights[goal.source.name or ""] = {name: count for name, count in weights.items() if count}
    context.costs[goal.source.name or ""] = sum(
        (cost_of(model, view, repeats, origins) for model, repeats, origins in work), Cost()
    )
    return fits


def require_same_inputs(plan: Plan, saved: Saved) -> None:
    for entrant in (entrant for entrant in plan.entrants if entrant.name in saved):
        if (now := list(expressions([entrant.model]))) != (then := saved[entrant.name]["inputs"]):
            changed = listing(sorted(set(now) ^ set(then))) or "their order has changed"
            message = f"`{entrant.name}` was trained on other columns: {changed}"
            raise fault(Code.UNUSABLE_DATA, message, entrant.place, "give the new data the columns of the old")


def require_same_calendar(grid: PanelGrid, plan: Plan, saved: Saved) -> None:
    then = next(iter(saved.values()))
    if grid.layout is None or then["ends"] is None:
        return
    calendar, place = grid.layout.calendar, plan.goal.place_of("target")
    parts = [part for entrant in plan.entrants for part in entrant.model.walk(Node, TableNode)]
    seasonal = plan.goal.task == "forecast" or any(isinstance(part, Season | Deseason) for part in parts)
    if seasonal and grid.layout.period != then["period"]:
        raise fault(Code.UNUSABLE_DATA, "the new data has another step or season than the models were trained on", place)
    counts_steps = any(isinstance(part, Grey | Warp | Trend | Season | Deseason | Ago) for part in parts)
    if counts_steps and isinstance(calendar, Irregular) and calendar.known[0] != then["ends"][0]:
        message = "under `step = none` the models count rows from the first, and the new data starts elsewhere"
        raise fault(Code.UNUSABLE_DATA, message, place, "give the whole series, or run the spec again")


def result(
    plan: Plan, sheets: Sequence[PredictionRows], fits: Sequence[Described], levels: Levels | None, context: Context
) -> GoalResult:
    goal: ModelGoal = plan.goal
    targets, baselines = [target.column.name for target in goal.target], [entrant.name for entrant in plan.baselines]
    predictions, scores = frames.split_scores(frames.predictions(sheets, targets, levels))
    keys = tuple(predictions.columns[1 : predictions.columns.get_loc("target")])
    if not fits:
        return GoalResult(goal, {"predictions": predictions}, ["Predicted with the saved models, without training."], keys=keys)
    scoring = Scoring(goal, sheets, baselines, levels)
    metrics, comparisons = scoring.metrics, scoring.comparisons()
    if scoring.rank_metric != goal.rank:
        message = f"models are ranked by `{scoring.rank_metric}`, since the test gives some of them no `{goal.rank}`"
        context.record.add(Code.FIT_NOTE, message, goal.place)
    for entrant in plan.entrants:
        for warning in dict.fromkeys(fits[-1].models[entrant.name].warnings):
            context.record.add(Code.FIT_WARNING, f"`{entrant.name}`: {warning}", entrant.place)
    undefined = metrics[metrics["reason"] != ""].drop(columns=["value", "n"]).reset_index(drop=True)
    for row in undefined[undefined["part"] == "test"].drop_duplicates(["metric", "reason"]).itertuples():
        context.record.add(Code.FIT_NOTE, f"test `{row.metric}` is empty: {row.reason}", goal.place)
    tables = {"predictions": predictions, "scores": scores, "metrics": metrics.drop(columns="reason")}
    tables |= {
        "parameters": frames.parameters(plan.grid, fits).drop(columns=["role", "member"]),
        "comparisons": comparisons,
        "seeds": scoring.seeds(),
    }
    tables["residuals"] = residuals.residuals(plan.grid, fits)
    details = frames.curves(plan.grid, fits[-1].models) | {
        "autocorrelations": residuals.autocorrelations(plan.grid, fits),
        "undefined": undefined,
        "parameters": frames.parameters(plan.grid, fits[-1:]),
    }
    return GoalResult(
        goal,
        tables,
        findings(goal, scoring, comparisons),
        details,
        keys=keys,
        verdicts=list(checked_claims(goal, scoring)),
        ranking=scoring.ranked([entrant.name for entrant in plan.entrants], targets[0]),
        rank_metric=scoring.rank_metric,
    )
