"""Runs as `regress` does, and adds the onsets."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.goals.base import Context, GoalResult, Lowered, Saved
from epidsl.goals.classify.onsets import onsets
from epidsl.goals.regress.run import reapply, run_rows
from epidsl.language.ir.goals import Classify, RowGoal
from epidsl.lowering.rows import RowData


def run(lowered: Lowered[RowGoal, RowData], context: Context) -> GoalResult:
    assert isinstance(lowered.goal, Classify)
    return _with_onsets(lowered.goal, *run_rows(lowered, context))


def reuse(goal: Classify, context: Context, saved: Saved) -> GoalResult:
    return _with_onsets(goal, *reapply(goal, context, saved))


def _with_onsets(goal: Classify, result: GoalResult, parts: Sequence[PredictionRows]) -> GoalResult:
    dated = [predictions for predictions in parts if predictions.grid.layout]
    if dated:
        table = pd.concat(
            [onsets(predictions, model, goal.threshold) for model in sorted(dated[0].answers) for predictions in dated],
            ignore_index=True,
        )
        first = ["model", "part", *result.keys, "time", "predicted", "status"]
        result.tables["onsets"] = table[[*first, *table.columns.drop(first)]]
    return result
