"""Holds each tested fit of a plan to the cells that the plan says it sees."""

from __future__ import annotations

from collections.abc import Mapping

from epidsl.common.diagnostics import SpecError
from epidsl.data import Tables
from epidsl.language.check.lineage import leaks
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.kinds import Goal
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.leaks.audit import require_unmoved
from epidsl.lowering.leaks.restated import require_no_restated_target
from epidsl.lowering.leaks.usage import Usage
from epidsl.lowering.plan import Plan


def require_no_leak(goal: ModelGoal, plan: Plan, tables: Tables, goals: Mapping[str, Goal]) -> None:
    """Refuses a goal whose tested fits see what they are tested on: first by the columns' lineage, then on the data."""
    table, tests = tables.table(goal.table), plan.splits("test")
    forecasts = [split for split in (*tests, *plan.splits("final")) if split.tested is None]
    horizon = max([1, *(split.horizon for split in forecasts)])
    step = table.layout.calendar.stride if table.layout else None
    if errors := list(leaks(goal, horizon, lambda node: list(tables.table(node).frame.columns), goals, step)):
        raise SpecError(*errors)
    if tests:
        usage = Usage(goal, tables, PanelGrid(table))
        require_unmoved(usage, tests)
        require_no_restated_target(usage)
