"""The `save` goal: any table as a result."""

from __future__ import annotations

from epidsl.common.diagnostics import counted
from epidsl.goals.base import Context, GoalResult
from epidsl.language.ir.goals import Save


def check(goal: Save, context: Context) -> int:
    context.tables.table(goal.table)
    return 0


def run(goal: Save, context: Context) -> GoalResult:
    table = context.tables.table(goal.table)
    finding = f"Saved {counted(len(table), 'row')} of {counted(len(table.frame.columns), 'column')}."
    return GoalResult(goal, {"table": table.written()}, [finding], keys=table.layout.keys if table.layout else ())
