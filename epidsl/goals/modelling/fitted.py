"""A model's final fit, as other goals use it and as a run folder stores it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.data import Table
from epidsl.language.ir.expressions import Column, Expr
from epidsl.language.ir.kinds import ModelNode
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.study import expressions
from epidsl.models.base import Model, State
from epidsl.models.build import compile_model
from epidsl.models.cache import FitCache
from epidsl.models.support import Support
from epidsl.views.base import View


@dataclass(frozen=True)
class Fitted:
    node: ModelNode
    state: State
    view: View
    """What it was trained on."""
    floor: Array
    """The least value that it predicts, for each target: 0 or -inf."""
    calibration: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def model(self) -> Model:
        return compile_model(self.node, self.view.task, FitCache())

    @cached_property
    def expressions(self) -> dict[str, Expr]:
        """What it reads from a table, by its label in `View.inputs`."""
        return expressions([self.node])

    @cached_property
    def support(self) -> Support:
        """Where its inputs lay, in the rows that it learned from."""
        return Support.fit(input_rows(self.view, self.expressions, *np.nonzero(np.isfinite(self.view.target).any(axis=2))))

    def view_of(self, table: Table) -> tuple[View, Array, Array]:
        """A table's inputs, with each row's series and step in that view."""
        grid = PanelGrid(table if self.view.ordered else table.but(layout=None))
        view = grid.view(self.view.task, [Column(name=name) for name in self.view.targets], self.expressions)
        return view.blind().but(ranges=self.view.ranges, others=self.view.others), grid.series, grid.step

    def stored(self) -> dict[str, Any]:
        inputs, view = list(self.expressions), self.view
        ends = view.start + np.array([0, view.steps - 1])
        return {
            "keys": self.view.keys,
            "inputs": inputs,
            "period": self.view.period,
            "ends": view.calendar and view.calendar.positions(ends).tolist(),
            "floor": self.floor,
            "never_negative": arrays.is_nonnegative(self.view.target, 1).all(axis=(1, 2)),
            "calibration": self.calibration if isinstance(self.calibration, dict) else vars(self.calibration),
            "support": None if view.task == "forecast" else self.support.state(),
            "state": self.state,
        }


def input_rows(view: View, labels: Iterable[str], series: Array, step: Array) -> Array:
    """[rows, inputs] for these cells of a view."""
    return np.column_stack([np.empty((len(step), 0)), *(view.inputs[label][series, step] for label in labels)])
