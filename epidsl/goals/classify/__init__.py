"""The `classify` goal: `regress` for a true/false target, with the times at which each series crosses the threshold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from epidsl.common import arrays
from epidsl.common.diagnostics import Code, fault
from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.goals import modelling, regress
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.classify.onsets import onsets
from epidsl.language.check.warnings import cancelled_statics
from epidsl.language.ir.goals import Classify
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.transforms import Select
from epidsl.lowering.rows import RowData
from epidsl.lowering.study import expressions


def _planned(goal: Classify, context: Context) -> RowData:
    plan = RowData(goal, context.tables)
    for split in (plan.final, *plan.tests()):
        labels = plan.view(split).training_target
        if len(classes := np.unique(labels[np.isfinite(labels)])) == 1:
            rows = "every row" if split is plan.final else "every row that the test leaves for training"
            message = f"`{plan.study.targets[0].name}` is {'true' if classes[0] else 'false'} in {rows}"
            raise fault(
                Code.UNUSABLE_DATA,
                message,
                goal.place_of("target" if split is plan.final else "test"),
                "training needs rows of both classes",
            )
    if len(plan.grid.keys) == 1:
        for warning in cancelled_statics(goal):
            context.record.add(warning.code, warning.message, warning.span, warning.hint)
    unselected = [entrant.model for entrant in plan.entrants if not any(entrant.model.walk(Select, TableNode))]
    for name, entry in expressions(unselected, rates=False).items():
        if arrays.deviation(np.where(plan.labelled, plan.whole.inputs[name], np.nan), (0, 1)).item() == 0:
            message = f"`{name}` is the same in every training row, so a model cannot learn what another value of it means"
            raise fault(
                Code.UNUSABLE_DATA, message, entry.place, "remove it, divide the other inputs by it, or train on several series"
            )
    return plan


def check(goal: Classify, context: Context) -> int:
    return regress.inspect(_planned(goal, context), context)


def run(goal: Classify, context: Context) -> GoalResult:
    return _with_onsets(goal, *regress.evaluate(_planned(goal, context), context))


def reuse(goal: Classify, context: Context, saved: modelling.Saved) -> GoalResult:
    return _with_onsets(goal, *regress.reapply(goal, context, saved))


def _with_onsets(goal: Classify, result: GoalResult, sheets: Sequence[PredictionRows]) -> GoalResult:
    dated = [sheet for sheet in sheets if sheet.grid.layout]
    if dated:
        table = pd.concat(
            [onsets(sheet, model, goal.threshold) for model in sorted(dated[0].answers) for sheet in dated], ignore_index=True
        )
        first = ["model", "part", *result.keys, "time", "predicted", "status"]
        result.tables["onsets"] = table[[*first, *table.columns.drop(first)]]
    return result
