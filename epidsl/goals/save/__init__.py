"""The `save` goal: any table as a result."""

from __future__ import annotations

from epidsl.common.diagnostics import counted
from epidsl.data import Table
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.language.ir.goals import Save


def lower(goal: Save, context: Context) -> Lowered[Save, Table]:
    return Lowered(goal, context.tables.table(goal.table))


def run(lowered: Lowered[Save, Table], context: Context) -> GoalResult:
    goal, table = lowered.goal, lowered.data
    finding = f"Saved {counted(len(table), 'row')} of {counted(len(table.frame.columns), 'column')}."
    return GoalResult(goal, {"table": table.written()}, [finding], keys=table.layout.keys if table.layout else ())
