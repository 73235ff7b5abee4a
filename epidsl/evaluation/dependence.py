"""Whether a plain table's rows resemble their neighbours, in which case a shuffled test is no evidence of a gain."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.evaluation.comparison import serial_correlation
from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.language.ir.expressions import Column

if TYPE_CHECKING:
    from jaxtyping import Bool

_DEPENDENT_IN_TIME = 0.2
_DEPENDENT_IN_THE_FILE = 0.6
"""Higher, since a file may be sorted by anything. Below it, unrelated inputs are still not called better."""


def rows_are_dependent(predictions: PredictionRows, model: str, rows: Bool[Array, " N"], target: str) -> bool:
    """In time, the target alone decides. In a file's own order, the model's errors must run together too."""
    values = predictions.grid.numbers(Column(name=target))
    if predictions.order is not None:
        return _correlated(predictions.order.in_sequence(values), _DEPENDENT_IN_TIME)
    present = values[np.isfinite(values)]
    steps = np.diff(present)
    if (steps >= 0).all() or (steps <= 0).all():
        # Sorted by the target, as lists of cases and controls are: that order is not the rows' own.
        return False
    errors = (predictions.answers[model].predicted - predictions.observed)[rows][np.argsort(predictions.step[rows])]
    # Of a random share of the rows, neighbours in the test are this many rows apart on average.
    spacing = len(present) / len(errors)
    return _correlated(present, _DEPENDENT_IN_THE_FILE) and serial_correlation(errors) > _DEPENDENT_IN_THE_FILE**spacing


def _correlated(values: Array, least: float) -> bool:
    """Beyond `least`, and beyond two standard errors."""
    return serial_correlation(values) > max(least, 2 / np.sqrt(len(values)))
