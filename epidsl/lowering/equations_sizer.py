"""Checks a block of equations against its table, without JAX."""

from __future__ import annotations

import numpy as np

from epidsl.common import limits
from epidsl.common.diagnostics import Code, DiagnosticLog, fault
from epidsl.language.ir.equations import Equations
from epidsl.language.ir.printing import label
from epidsl.lowering.sizers import Sizer
from epidsl.models.base import FailedFit
from epidsl.models.equations_data import only_values, period, training_series
from epidsl.views.history import History


class EquationsSizer(Sizer[Equations]):
    def inspect(self, log: DiagnosticLog) -> int:
        block, view = self.node, self.view
        if block.runs_in_time and not view.ordered:
            hint = "add `|> series(time = ..)` to the table; a column that is called t goes in backticks"
            raise fault(Code.NOT_A_SERIES, "`t`, `state` and `walk` need rows in time order", block.place, hint)
        if len(view.targets) > 1:
            raise fault(Code.WRONG_GOAL, "`equations` has one `observed`", block.place, "write a goal for each target")
        for entry in block.inputs if isinstance(view, History) else ():
            values = view.inputs[label(entry)]
            varies = (np.isnan(only_values(values)) & np.isfinite(values).any(axis=1)).any()
            if varies and isinstance(view, History) and label(entry) not in view.known:
                message = f"`{label(entry)}` changes over time, and the forecast needs its future"
                raise fault(Code.UNUSABLE_DATA, message, entry.place, "list its columns in the goal's `known`")
        unknowns = len(block.having("unknown")) + sum((view.steps - 1) // period(walk) for walk in block.having("walk"))
        hint = "each move of a walk is one, so raise its `every`"
        limits.require_within(unknowns, limits.UNKNOWNS, "unknowns in one fit", block.place, hint)
        return 0

    def training_data(self) -> object | None:
        longest = self.view.alone_for_fitting(int(self.view.last.argmax()))
        try:
            training_series(self.node, longest)
        except FailedFit:
            return None
        return longest
