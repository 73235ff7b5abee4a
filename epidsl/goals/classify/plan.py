"""Plans as `regress` does, once the rows are known to hold both classes."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.diagnostics import Code, fault
from epidsl.goals.base import Context, Lowered
from epidsl.goals.regress.plan import lower_rows
from epidsl.language.check.warnings import cancelled_statics
from epidsl.language.ir.goals import Classify, RowGoal
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.transforms import Select
from epidsl.lowering.rows import RowData
from epidsl.lowering.study import expressions


def lower(goal: Classify, context: Context) -> Lowered[RowGoal, RowData]:
    data = RowData(goal, context.tables)
    for split in (data.final, *data.tests):
        labels = data.view(split).training_target
        if len(classes := np.unique(labels[np.isfinite(labels)])) == 1:
            rows = "every row" if split is data.final else "every row that the test leaves for training"
            message = f"`{data.study.targets[0].name}` is {'true' if classes[0] else 'false'} in {rows}"
            raise fault(
                Code.UNUSABLE_DATA,
                message,
                goal.place_of("target" if split is data.final else "test"),
                "training needs rows of both classes",
            )
    if len(data.grid.keys) == 1:
        for warning in cancelled_statics(goal):
            context.log.add(warning.code, warning.message, warning.span, warning.hint)
    unselected = [named.model for named in data.all_models if not any(named.model.walk(Select, TableNode))]
    for name, entry in expressions(unselected, rates=False).items():
        if arrays.deviation(np.where(data.labelled, data.whole.inputs[name], np.nan), (0, 1)).item() == 0:
            message = f"`{name}` is the same in every training row, so a model cannot learn what another value of it means"
            raise fault(
                Code.UNUSABLE_DATA, message, entry.place, "remove it, divide the other inputs by it, or train on several series"
            )
    return lower_rows(data, context)
