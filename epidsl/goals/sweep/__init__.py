"""The `sweep` goal: the tables of a study's repeats, stacked, with a column for each swept param."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd

from epidsl.common.diagnostics import Code, counted, listing
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.modelling.sweeps import SCORES, study_sweep
from epidsl.language.ir.expressions import Date
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.printing import Printer
from epidsl.language.ir.sweeps import Sweep, result_tables


def lower(goal: Sweep, context: Context) -> Lowered[Sweep, None]:
    """It reads no table and fits nothing."""
    return Lowered(goal, None)


def run(lowered: Lowered[Sweep, None], context: Context) -> GoalResult:
    goal = lowered.goal
    repeats = [context.results[swept.goal] for swept in goal.swept]
    columns = {param.name: [cell.text if isinstance(cell, Date) else cell for cell in param.value] for param in goal.params}
    tables = {
        name: _stacked(name, [repeat.tables[name] for repeat in repeats], columns, goal, context)
        for name in result_tables(goal)
        if all(name in repeat.tables for repeat in repeats)
    }
    stacked = f"The tables stack {counted(len(repeats), 'repeat')}, told apart by {listing(f'`{name}`' for name in columns)}."
    if not all(isinstance(repeat.goal, ModelGoal) and "comparisons" in repeat.tables for repeat in repeats):
        return GoalResult(goal, tables, [stacked])
    labels = [{name: _label(cells[row]) for name, cells in columns.items()} for row in range(len(repeats))]
    scores, sentences = study_sweep(repeats, labels)
    return GoalResult(goal, tables, [*sentences, stacked], {SCORES: scores})


def _label(cell: object) -> str:
    return cell if isinstance(cell, str) else Printer().value(cell)


def _stacked(
    table: str, frames: Sequence[pd.DataFrame], columns: Mapping[str, Sequence[object]], goal: Sweep, context: Context
) -> pd.DataFrame:
    # An empty table has no types of its own, and must not change those of the others.
    stacked = pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
    for position, (param, cells) in enumerate(columns.items()):
        name = param
        while name in stacked.columns:
            name = f"study_{name}"
        if name != param:
            message = f"`{table}` has a column `{param}` of its own, so the swept value is in `{name}`"
            context.log.add(Code.DATA_NOTE, message, goal.place)
        stacked.insert(position, name, pd.Series(cells).repeat([len(frame) for frame in frames]).reset_index(drop=True))
    return stacked
