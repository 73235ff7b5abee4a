"""One part of a goal's predictions, with every model's on the same rows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from epidsl.plan.grid import Grid
from epidsl.view import Array

NO_ORIGIN = -1


@dataclass(frozen=True)
class Answers:
    predicted: Array
    fallback: Array
    quantiles: Array = None
    """[rows, levels]."""
    repeats: Array = None
    """[repeats, rows]."""


@dataclass(frozen=True)
class Sheet:
    """Each array has one value for each row. Series and steps are positions in the grid."""

    part: str
    grid: Grid
    series: Array
    step: Array
    target: Array
    origin: Array
    """The last step that the fit saw, or `NO_ORIGIN`."""
    observed: Array
    scale: Array = None
    """For `mase`, the mean change of the row's series in its fit."""
    answers: dict[str, Answers] = field(default_factory=dict)

    def scored(self, target: int) -> Array:
        """The rows of one target that have an observation and every model's prediction."""
        predicted = [np.isfinite(answers.predicted) for answers in self.answers.values()]
        # A model that predicts nothing at all does not void the others' scores.
        return np.logical_and.reduce(
            [self.target == target, np.isfinite(self.observed), *(rows for rows in predicted if rows.any())]
        )
