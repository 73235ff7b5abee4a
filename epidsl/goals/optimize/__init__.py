"""The `optimize` goal: finds the settings of the controls that give the best predicted outcome."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, Record, counted, fault, listing
from epidsl.goals import columns
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.optimize import results
from epidsl.goals.optimize.controls import Control, Settings, bounded, seen_in_training, stated_controls
from epidsl.goals.optimize.recomputing import Recomputer, Rows
from epidsl.ir.expressions import Expr, Unary
from epidsl.ir.goals import Regress
from epidsl.ir.models import Learner
from epidsl.ir.optimize import Optimize
from epidsl.models.traits import settled
from epidsl.view import Array

if TYPE_CHECKING:
    from epidsl.goals.fitted import Fitted

_ADDED = ("objective_before", "objective_after", "feasible")
_CONTROL_COLUMNS = ["name", "low", "high", "step", "used"]


class _Task:
    """All that can be settled without the fitted model."""

    def __init__(self, goal: Optimize, context: Context) -> None:
        regress, objective = context.spec.goals[goal.model.goal], goal.minimize or goal.maximize
        assert isinstance(regress, Regress) and objective
        self.goal, self.context, self.objective, self.training = goal, context, objective, regress.table
        self.targets = [target.column.name for target in regress.target]
        self.rows = Rows(goal.rows, context.tables)
        self.given = table = self.rows.table
        if not len(table):
            raise fault(Code.UNUSABLE_DATA, "there are no rows to improve", goal.place_of("rows"), "check the filters")
        self.controls = stated_controls(goal, table, context.tables)
        names = [control.name for control in self.controls]
        if target := next((control for control in self.controls if control.name in self.targets), None):
            message = f"`{target.name}` is a target, so it cannot be set"
            raise fault(Code.BAD_VALUE, message, target.column.place, "limit it in `subject_to` instead")
        columns.require_free(table.frame.columns, _ADDED, goal.place_of("rows"))
        columns.require_free([*names, *self.targets], results.PATH_COLUMNS, goal.place_of("controls"))
        recomputer = self.recomputer([*names, *self.targets])
        expanded = [recomputer.expanded(expr) for expr in (objective, *goal.subject_to)]
        unpredicted = self.rows.table.with_columns(dict.fromkeys(self.targets, pd.Series(np.full(len(table), np.nan))))
        unpredicted.but(record=Record()).numbers(expanded[0])
        for constraint in expanded[1:]:
            unpredicted.but(record=Record()).flags(constraint)
        if not recomputer.variables_of(expanded[0]):
            hint = f"write it in terms of {listing(f'`{name}`' for name in self.targets)}"
            raise fault(Code.NO_EFFECT, "the objective depends on no target and no control", objective.place, hint)

    def recomputer(self, variables: list[str]) -> Recomputer:
        return Recomputer(self.rows, [self.goal.rows, self.training], variables, self.context)

    def used(self, fitted: Fitted) -> tuple[list[Control], dict[str, Expr]]:
        """The controls that the model responds to, and the inputs that they change."""
        from epidsl.goals.optimize.surface import used_inputs

        recomputer = self.recomputer([control.name for control in self.controls])
        inputs = {name: recomputer.expanded(fitted.expressions[name]) for name in used_inputs(fitted, list(fitted.expressions))}
        names = {name for expr in inputs.values() for name in recomputer.variables_of(expr)}
        changing = {name: expr for name, expr in inputs.items() if recomputer.variables_of(expr)}
        return [control for control in self.controls if control.name in names], changing


def check(goal: Optimize, context: Context) -> int:
    _Task(goal, context)
    return 0


def run(goal: Optimize, context: Context) -> GoalResult:
    from epidsl.goals.optimize.search import Walk, search
    from epidsl.goals.optimize.surface import Aim, Surface

    task, regressed = _Task(goal, context), context.results[goal.model.goal]
    fitted, table, sign = regressed.fitted[goal.model.model], task.given, 1 if goal.minimize else -1
    if len(fitted.view.keys) > 1 and not table.layout and not all(m.pool for m in settled(fitted.node) if isinstance(m, Learner)):
        message = "this model is fitted to each series by itself, so the rows must say which series they are from"
        raise fault(Code.NOT_A_SERIES, message, goal.place_of("rows"), "add `|> series(time = .., by = [..])` to the rows")
    stated, inputs = task.used(fitted)
    seen = [seen_in_training(control, fitted, context.tables.table(task.training)) for control in stated]
    controls = [bounded(control, values, goal.extrapolate) for control, values in zip(stated, seen, strict=True)]
    names = [control.name for control in controls]
    recomputer = task.recomputer([*names, *task.targets])
    objective = recomputer.expanded(task.objective)
    cost = objective if goal.minimize else Unary(operator="-", operand=objective)
    aim = Aim(inputs, cost, [recomputer.expanded(constraint) for constraint in goal.subject_to])
    current = np.array([table.numbers(control.column) for control in controls]).reshape(len(controls), len(table)).T
    settings = Settings(controls, current, np.array([np.median(values) if len(values) else 0 for values in seen]))
    walk = Walk(Surface(fitted, task.rows, names, aim), settings)
    if controls:
        search(walk, goal.method, goal.seed)

    values = np.c_[settings.written(walk.steps, walk.rows), walk.outcome.targets]
    chosen = {name: pd.Series(column) for name, column in zip([*names, *task.targets], values.T, strict=True)}
    followers = recomputer.followers(table.frame.columns, chosen)
    added = zip(_ADDED, (sign * walk.before.cost, sign * walk.outcome.cost, walk.meets(walk.outcome)), strict=True)
    solutions = table.with_columns(followers | chosen | {name: pd.Series(column) for name, column in added}).written()
    numbers = table.rows if len(np.unique(table.rows)) == len(table) else walk.rows + 1
    if "row" not in solutions.columns:
        solutions = pd.concat([pd.Series(numbers, name="row"), solutions], axis=1)
    errors = results.held_out_errors(regressed.tables["metrics"], goal.model.model, task.targets)
    carried = results.objective_errors(objective, task.rows.table.with_columns(chosen), errors)
    findings = results.findings(goal, solutions, numbers, carried, context.record)
    findings[1:1] = _moves(controls, current, values) if len(table) == 1 else []
    findings += _control_findings(task, stated, controls, int((settings.start != 0)[~np.isnan(current)].sum()))
    limits = {control.name: control for control in (*task.controls, *controls)}.values()
    details = {
        "controls": pd.DataFrame([(c.name, c.low, c.high, c.step, c.name in names) for c in limits], columns=_CONTROL_COLUMNS),
        "errors": pd.DataFrame([*errors.items(), ("objective", pd.Series(carried).median())], columns=["name", "rmse"]),
    }
    tables = {"solutions": solutions, "path": results.path_table(walk, numbers, names, task.targets, sign)}
    return GoalResult(goal, tables, findings, details)


def _moves(controls: list[Control], current: Array, values: Array) -> list[str]:
    pairs = zip(controls, current[0], values[0], strict=False)
    moves = [f"`{control.name}` from {old:.6g} to {new:.6g}" for control, old, new in pairs if old != new]
    return [f"Set {listing(moves, 12)}." if moves else "No setting is changed."]


def _control_findings(task: _Task, stated: list[Control], controls: list[Control], outside: int) -> list[str]:
    """Each is also kept in the run's record."""
    notes = []
    if unused := [f"`{control.name}`" for control in task.controls if not any(control is other for other in stated)]:
        notes.append(f"the model does not use {len(unused):,} of the controls, which are left alone: {listing(unused)}")
    pairs = zip(stated, controls, strict=True)
    if cut := [
        f"`{new.name}` to {new.low:.6g}..{new.high:.6g}" for old, new in pairs if new.low > old.low or new.high < old.high
    ]:
        notes.append(f"the search keeps to the range seen in training, which narrows {listing(cut, 3)}")
    if outside:
        notes.append(f"{counted(outside, 'setting')} began out of range, and had to move into it")
    for note in notes:
        task.context.record.add(Code.FIT_NOTE if controls else Code.FIT_WARNING, note, task.goal.place_of("controls"))
    notes.append("the model learned from association, so it may not show what changing a control would cause")
    return [f"{note[0].upper()}{note[1:]}." for note in notes]
