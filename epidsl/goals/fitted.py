"""A model's final fit, as other goals use it and as a run folder stores it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from epidsl.cache import Memory
from epidsl.compile import compile_model
from epidsl.ir.expressions import Column, Expr
from epidsl.ir.kinds import Model as ModelNode
from epidsl.models.base import Model, State
from epidsl.plan.grid import Grid
from epidsl.plan.study import expressions
from epidsl.tables import Table
from epidsl.view import Array, View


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
        return compile_model(self.node, self.view.task, Memory())

    @cached_property
    def expressions(self) -> dict[str, Expr]:
        """What it reads from a table, by its label in `View.inputs`."""
        return expressions([self.node])

    def view_of(self, table: Table) -> tuple[View, Array, Array]:
        """A table's inputs, with each row's series and step in that view."""
        grid = Grid(table if self.view.ordered else table.but(layout=None))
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
            "never_negative": ~(self.view.target < 0).any(axis=(1, 2)),
            "calibration": self.calibration,
            "state": self.state,
        }
