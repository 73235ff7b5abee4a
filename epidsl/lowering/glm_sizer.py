"""Checks a `glm` against its data, and estimates its cost."""

from __future__ import annotations

from epidsl.common.diagnostics import Code, DiagnosticLog, fault
from epidsl.language.ir.glm import Glm
from epidsl.lowering.cost import Cost
from epidsl.lowering.sizers import Sizer, feature_names


class GlmSizer(Sizer[Glm]):
    def inspect(self, log: DiagnosticLog) -> int:
        if self.node.lags_in(self.view.task) and not self.view.ordered:
            hint = "add `|> series(time = ..)` to the table"
            raise fault(Code.NOT_A_SERIES, "`lags` needs rows in time order", self.node.place_of("lags"), hint)
        return super().inspect(log)

    def cost(self, repeats: int) -> Cost:
        node, view = self.node, self.view
        inputs = sum(len(view.categories.get(name, ())) or 1 for name in feature_names(node.inputs, view))
        rows, columns = view.series * view.steps, (1 + inputs) * (1 + len(node.lags_in(view.task)))
        # The design is held as it is, scaled, and weighted.
        design = Cost(seconds=1e-9 * rows * columns**2, working=4 * 8 * rows * columns)
        what = f"a fit to {rows:,} rows of {columns:,} values"
        return super().cost(repeats) + design.require_memory(what, node.place, "use fewer lags, inputs or series")
