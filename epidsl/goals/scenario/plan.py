"""What a `scenario` asks: the rows to predict, with their inputs as they are and as changed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault, listing
from epidsl.goals import columns
from epidsl.goals.base import Context, Lowered
from epidsl.goals.scenario.changing import changed_table, with_followers
from epidsl.language.ir.expressions import Column, Expr
from epidsl.language.ir.goals import ForecastGoal, RowGoal
from epidsl.language.ir.scenario import Scenario
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.rows import RowData
from epidsl.lowering.study import expressions
from epidsl.views.base import View
from epidsl.views.categories import training_levels, unseen_categories

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

MEASURES = ("baseline", "changed", "difference", "lower", "upper")


@dataclass(frozen=True)
class Question:
    data: ForecastData | RowData
    before: View
    after: View
    """They differ only in the inputs that are `moved`."""
    moved: list[str]
    steps: Int[Array, "S N"]
    """The step of each prediction: of every row, or in `forecast` of every horizon."""
    wanted: Bool[Array, "S N"]


def lower(goal: Scenario, context: Context) -> Lowered[Scenario, Question]:
    source = context.spec.goals[goal.model.goal]
    if not isinstance(source, ForecastGoal | RowGoal):
        message, hint = f"`{source.op}` has no inputs to change", "name a model of a `regress`, `classify` or `forecast` goal"
        raise fault(Code.WRONG_GOAL, message, goal.place_of("model"), hint)
    data = ForecastData(source, context.tables) if isinstance(source, ForecastGoal) else RowData(source, context.tables)
    columns.require_free(data.grid.key_frame.columns, MEASURES, goal.place_of("model"))
    model = next(named.model for named in data.all_models if named.name == goal.model.model)
    inputs = expressions([model])
    if isinstance(data, ForecastData):
        grid, before, horizon = data.grid_at(data.end), data.view(data.end, data.goal.horizon), data.goal.horizon
        training: View = before
        first = np.where(data.ended, before.last + 1, data.end)
        changed = _changed_grid(goal, data, grid, grid.step >= first[grid.series], inputs, context)
        fresh: View = changed.history(data.study.targets, inputs, data.end, horizon, data.known)
        steps = first[:, None] + np.arange(horizon)
        wanted = np.broadcast_to((before.is_wanted & ~data.unknown_for(model))[:, None], steps.shape)
        question = _question(data, before, fresh, steps, wanted)
    else:
        training = data.view(data.final).refitting()
        changed = _changed_grid(goal, data, data.grid, np.ones(len(data.grid.table), bool), inputs, context)
        fresh = changed.row_view(data.study.targets, inputs, binary=data.goal.true_or_false)
        steps = np.indices(data.grid.real.shape)[1]
        question = _question(data, data.view_of(data.grid).blind(), fresh, steps, data.grid.real)
    _require_an_effect(goal, question, inputs)
    levels = training_levels(training, question.moved)
    cells = np.logical_or.reduce([differs(question.before.inputs[name], question.after.inputs[name]) for name in question.moved])
    if unseen := unseen_categories(levels, question.after, cells):
        hint = f"it has seen {listing(text for seen in levels.values() for text in seen)}"
        message = f"{unseen} after the change, but in no row that `{goal.model.model}` was trained on"
        raise fault(Code.UNUSABLE_DATA, message, goal.place_of("change"), hint)
    return Lowered(goal, question)


def differs(before: Array, after: Array) -> Array:
    return np.asarray((before != after) & ~(np.isnan(before) & np.isnan(after)))


def _changed_grid(
    goal: Scenario, data: ForecastData | RowData, grid: PanelGrid, rows: Array, inputs: dict[str, Expr], context: Context
) -> PanelGrid:
    place, names = goal.place_of("change"), {assignment.name for assignment in goal.assignments}
    fixed = {column.name: "a target" for column in data.study.targets}
    fixed |= dict.fromkeys((grid.layout.time, *grid.layout.keys), "the series' time or key") if grid.layout else {}
    for name in sorted(names & fixed.keys()):
        raise fault(Code.BAD_VALUE, f"`{name}` is {fixed[name]}, so a scenario cannot change it", place, "change an input")
    table, stuck = with_followers(data.goal.table, grid.table, changed_table(grid.table, goal.assignments, rows), names, fixed)
    if held := sorted(stuck & {column.name for entry in inputs.values() for column in entry.walk(Column)}):
        message = f"{listing(f'`{name}`' for name in held)} comes from a changed column, but cannot be worked out again"
        raise fault(Code.UNUSABLE_DATA, message, place, "give its new value in `change` too")
    return PanelGrid(table, grid.keys, grid.start)


def _question(data: ForecastData | RowData, before: View, fresh: View, steps: Array, wanted: Array) -> Question:
    # A forecast's past stays as its fit saw it, even where that hides what the table holds.
    fixed = np.arange(before.input_steps) < steps[:, :1]
    inputs = {name: np.where(fixed, before.inputs[name], values) for name, values in fresh.inputs.items()}
    moved = [name for name, values in inputs.items() if differs(before.inputs[name], values).any()]
    categories = {
        **before.categories,
        **{name: {**before.categories.get(name, {}), **new} for name, new in fresh.categories.items()},
    }
    return Question(data, before, before.but(inputs={**before.inputs, **inputs}, categories=categories), moved, steps, wanted)


def _require_an_effect(goal: Scenario, question: Question, inputs: dict[str, Expr]) -> None:
    data, place, model = question.data, goal.place_of("change"), goal.model.model
    if isinstance(data, ForecastData):
        names = {assignment.name for assignment in goal.assignments}
        for label in (label for label in inputs if label not in data.known):
            for name in sorted(names & {column.name for column in inputs[label].walk(Column)}):
                message = f"`{model}` does not read the future of `{label}`, so a change to `{name}` cannot reach the forecast"
                hint = f"list its columns in `known` of `{goal.model.goal}`, and give their future values"
                raise fault(Code.NO_EFFECT, message, place, hint)
        if not question.wanted.any() and (lacking := data.unknown_future()):
            raise fault(Code.UNUSABLE_DATA, lacking, goal.place_of("model"), "add rows with its future values")
    if not question.moved:
        hint = f"it reads {listing(f'`{label}`' for label in inputs)}" if inputs else "give the model `inputs`"
        raise fault(Code.NO_EFFECT, f"the change alters no input of `{model}`", place, hint)
