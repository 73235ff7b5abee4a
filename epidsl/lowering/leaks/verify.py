"""Holds each tested fit of a plan to the cells that the plan says it sees. Every goal's plan passes through here."""

from __future__ import annotations

from collections.abc import Mapping

from epidsl.common.diagnostics import SpecError
from epidsl.data import Tables
from epidsl.language.check.lineage import leaks
from epidsl.language.ir.goals import ForecastGoal, ModelGoal, NamedModel, Regress
from epidsl.language.ir.kinds import Goal, TableNode
from epidsl.language.ir.models import Mean
from epidsl.language.ir.tables import TableColumn
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.leaks.audit import require_unmoved
from epidsl.lowering.leaks.restated import require_no_restated_target
from epidsl.lowering.leaks.usage import Usage
from epidsl.lowering.plan import Plan


def require_no_leak(goal: Goal, plan: Plan, tables: Tables, goals: Mapping[str, Goal]) -> None:
    """Refuses a goal whose tested fits see what they are tested on: first by the columns' lineage, then on the data."""
    tests = plan.splits("test")
    if (audited := _as_model_goal(goal, plan)) is None:
        return
    table = tables.table(audited.table)
    horizon = max([1, *(split.horizon for split in (*tests, *plan.splits("final")) if audited.forecasts)])
    step = table.layout.calendar.stride if table.layout else None
    if errors := list(leaks(audited, horizon, lambda node: list(tables.table(node).frame.columns), goals, step)):
        raise SpecError(*errors)
    if tests:
        usage = Usage(audited, tables, PanelGrid(table))
        require_unmoved(usage, tests)
        require_no_restated_target(usage)


def _as_model_goal(goal: Goal, plan: Plan) -> ModelGoal | None:
    """A goal without `models` is audited as the simplest goal that learns from its first `table.column` on the same splits."""
    if isinstance(goal, ModelGoal):
        return goal
    if (tests := plan.splits("test")) and (target := next(goal.walk(TableColumn, TableNode), None)):
        kind = ForecastGoal if tests[0].tested is None else Regress
        return kind(target=(target,), models=(NamedModel(name="mean", model=Mean()),), source=goal.source)
    return None
