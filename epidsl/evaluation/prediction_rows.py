"""One part of a goal's predictions, with every model's on the same rows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from epidsl.common.arrays import Array
from epidsl.evaluation.comparison import Unit
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.time_order import TimeOrder

NO_ORIGIN = -1


@dataclass(frozen=True)
class Answers:
    predicted: Array
    fallback: Array
    quantiles: Array | None = None
    """[rows, levels]."""
    repeats: Array | None = None
    """[repeats, rows]."""
    outside: Array | None = None
    """For new rows, whether each lies outside the model's training data."""


@dataclass(frozen=True)
class PredictionRows:
    """Each array has one value for each row. Series and steps are positions in the grid."""

    part: str
    grid: PanelGrid
    series: Array
    step: Array
    target: Array
    origin: Array
    """The last step that the fit saw, or `NO_ORIGIN`."""
    observed: Array
    scale: Array | None = None
    """For `mase`, the mean change of the row's series in its fit. Only a forecast has it."""
    answers: dict[str, Answers] = field(default_factory=dict)
    fold: Array | None = None
    """In a test that deals rows or series out at random, which split held each row out."""
    order: TimeOrder | None = None
    """Outside a forecast, the table's order in time, if it has one."""

    @property
    def shuffled(self) -> bool:
        """Whether rows, and not whole series, were held out at random."""
        return self.fold is not None and self.grid.layout is None

    def folds(self) -> Array:
        return np.zeros(len(self.step), int) if self.fold is None else self.fold

    def points(self) -> tuple[Unit, Array, int]:
        """What one piece of evidence is, each row's label as such, and how many steps the errors of one reach over."""
        if self.scale is not None:
            return "origin", self.origin, int((self.step - self.origin).max())
        if self.fold is not None:
            return ("row", self.step, 1) if self.shuffled else ("series", self.series, 1)
        if self.order is None:
            return "row", self.step, 1
        return "time", self.order.time[self.series, self.step], 1

    def with_intervals(self) -> Array:
        """The rows in which every model that has intervals has one."""
        present = [np.isfinite(answers.quantiles).all(axis=1) for answers in self.answers.values()]
        return np.logical_and.reduce([rows for rows in present if rows.any()] or present)

    def scored(self, target: int) -> Array:
        """The rows of one target that have an observation and every model's prediction."""
        predicted = [np.isfinite(answers.predicted) for answers in self.answers.values()]
        # A model that predicts nothing at all does not void the others' scores.
        return np.logical_and.reduce(
            [self.target == target, np.isfinite(self.observed), *(rows for rows in predicted if rows.any())]
        )
