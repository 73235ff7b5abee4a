"""A model's final fit, as other goals use it and as a run folder stores it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.data import Table
from epidsl.forecasts.calibration import Calibration
from epidsl.forecasts.row_calibration import RowCalibration
from epidsl.language.ir.expressions import Column, Expr
from epidsl.language.ir.kinds import ModelNode, Task
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.study import expressions
from epidsl.models.build import Built, build_model
from epidsl.models.support import Support
from epidsl.models.tree import lower_model
from epidsl.views.base import View
from epidsl.views.rows import Rows


class SavedFit(TypedDict):
    """All that `predict` needs of a final fit, besides its node."""

    keys: list[str]
    inputs: list[str]
    period: int | None
    ends: list[float] | None
    """The calendar's positions of the first and last training steps."""
    floor: Array
    never_negative: Array
    calibration: Calibration | None
    row_calibration: Sequence[RowCalibration]
    support: dict[str, Array] | None
    state: State | None


def restored_fit(stored: Any, node: ModelNode, task: Task) -> SavedFit:
    """From a decoded `Fitted.stored()`, of this version or an earlier one."""
    fit: SavedFit = stored.copy()
    fit["calibration"] = Calibration.load(stored["calibration"]) if stored["calibration"] else None
    fit["row_calibration"] = [RowCalibration.load(one) for one in stored.get("row_calibration", ())]
    fit["state"] = None if stored["state"] is None else build_model(lower_model(node, task)).restore(stored["state"])
    return fit


@dataclass(frozen=True)
class Fitted:
    node: ModelNode
    state: State | None
    """None if the fit failed."""
    view: View
    """What it was trained on."""
    floor: Array
    """The least value that it predicts, for each target: 0 or -inf."""
    calibration: Calibration | None = None
    row_calibration: Sequence[RowCalibration] = ()
    """In `regress`, one for each target."""

    @cached_property
    def model(self) -> Built:
        return build_model(lower_model(self.node, self.view.task))

    @cached_property
    def expressions(self) -> dict[str, Expr]:
        """What it reads from a table, by its label in `View.inputs`."""
        return expressions([self.node])

    @cached_property
    def support(self) -> Support:
        """Where its inputs lay, in the rows that it learned from."""
        return Support.fit(input_rows(self.view, self.expressions, *np.nonzero(np.isfinite(self.view.target).any(axis=2))))

    @property
    def rows(self) -> Rows:
        """What a regressor was trained on."""
        assert isinstance(self.view, Rows)
        return self.view

    def view_of(self, table: Table) -> tuple[Rows, Array, Array]:
        """A table's inputs, with each row's series and step in that view."""
        grid = PanelGrid(table if self.view.ordered else table.but(layout=None))
        view = grid.row_view([Column(name=name) for name in self.view.targets], self.expressions, binary=self.rows.binary)
        return view.blind().but(ranges=self.view.ranges, others=self.view.others), grid.series, grid.step

    def stored(self) -> SavedFit:
        inputs, view = list(self.expressions), self.view
        ends = view.start + np.array([0, view.steps - 1])
        return {
            "keys": list(view.keys),
            "inputs": inputs,
            "period": self.view.period,
            "ends": view.calendar.positions(ends).tolist() if view.calendar else None,
            "floor": self.floor,
            "never_negative": np.asarray(arrays.is_nonnegative(view.target, 1).all(axis=(1, 2))),
            "calibration": self.calibration,
            "row_calibration": self.row_calibration,
            "support": self.support.state() if isinstance(view, Rows) else None,
            "state": self.state,
        }


def input_rows(view: View, labels: Iterable[str], series: Array, step: Array) -> Array:
    """[rows, inputs] for these cells of a view."""
    return np.column_stack([np.empty((len(step), 0)), *(view.inputs[label][series, step] for label in labels)])
