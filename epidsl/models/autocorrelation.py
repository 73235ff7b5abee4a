"""What a fit leaves unexplained, on the scale that it was fitted on, and how that is correlated over time."""

from __future__ import annotations

from typing import Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.models.base import Model
from epidsl.models.summary import Autocorrelation
from epidsl.views.base import View

LEAST_INNOVATIONS = 10
_MOST_LAGS = 60
_LEAST_FREEDOM = 3


def autocorrelation(errors: Array, parameters: Array | int, period: int | None) -> Autocorrelation:
    """Of errors [S, T]. A missing one adds to no sum, and keeps the others at their true distance.

    A test covers 10 lags or two cycles, but at most a fifth of the errors (Hyndman and Athanasopoulos, Forecasting:
    Principles and Practice, section 5.4), and always enough to leave it 3 degrees of freedom.
    """
    seen = np.isfinite(errors)
    count, parameters = seen.sum(axis=1), np.broadcast_to(parameters, len(errors))
    lags = np.maximum(np.minimum(min(2 * period if period else 10, _MOST_LAGS), count // 5), parameters + _LEAST_FREEDOM)
    lags = np.where((count >= LEAST_INNOVATIONS) & (lags < count), lags, 0)
    centred = np.where(seen, errors - arrays.mean(errors, 1), 0)
    centred /= arrays.or_one(arrays.highest(np.abs(centred), 1))
    products, pairs = np.zeros((2, len(errors), lags.max(initial=0)))
    for lag in range(1, products.shape[1] + 1):
        products[:, lag - 1] = np.einsum("st,st->s", centred[:, lag:], centred[:, :-lag])
        pairs[:, lag - 1] = np.count_nonzero(seen[:, lag:] & seen[:, :-lag], axis=1)
    return Autocorrelation(products / arrays.or_one((centred**2).sum(axis=1, keepdims=True)), pairs, count, lags, parameters)


def autocorrelations(model: Model[Any, Any], state: State, view: View) -> dict[str, Autocorrelation]:
    """Of a fit's innovations, for each target."""
    found = model.innovations(state, view)
    return {name: autocorrelation(found.values[..., k], found.parameters, view.period) for k, name in enumerate(view.targets)}
