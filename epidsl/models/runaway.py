"""Forecasts that lie far outside anything that the data support. Each counts as a failed fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.forecasts.base import Forecast
from epidsl.language.ir.kinds import ModelNode
from epidsl.language.ir.submitted import made_elsewhere
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

TIMES_THE_PEAK = 100
RUNAWAY = f"its forecast runs away, to over {TIMES_THE_PEAK} times the largest value so far, and faster than the series has grown"
_GROWTH_WINDOWS = (2, 4, 8)
_TIMES_THE_TREND = 10


def runs_away(forecast: Forecast, model: ModelNode, history: History) -> Bool[Array, " S"]:
    """The series whose median, h steps ahead, is over (100 + h) times their peak, and over 10 times their growth carried on.

    The term h leaves room for a straight line. A model that learns from other series may reach for the peak of any of them.
    """
    size = np.abs(history.y)
    peak = np.nan_to_num(arrays.highest(size, 1))
    if model.traits().scope == "pooled" or history.others:
        borrowed = (np.nan_to_num(arrays.highest(np.abs(other.y), (0, 1))).item() for other in history.others.values())
        peak = np.full(peak.shape, max([peak.max(initial=0), *borrowed]))
    ahead = np.arange(1, forecast.shape[1] + 1)
    times_the_peak = np.abs(forecast.median()) / arrays.or_one(peak)
    far = times_the_peak > TIMES_THE_PEAK + ahead
    if not far.any() or made_elsewhere(model):
        return np.zeros(history.series, bool)
    with np.errstate(over="ignore"):
        runaway: Array = (far & (times_the_peak > _TIMES_THE_TREND * _steady_growth(size) ** ahead)).any(axis=1)
    return runaway


def _steady_growth(size: Float[Array, "S T"]) -> Float[Array, "S 1"]:
    """The factor by which the record has grown at each step, over whichever of the last 2, 4 and 8 steps gives the least."""
    record = np.fmax.accumulate(size, axis=1)
    rates = []
    for window in _GROWTH_WINDOWS:
        steps = max(min(window, record.shape[1] - 1), 1)
        before = arrays.shifted(record, steps)[:, -1]
        # A jump from nothing is no rate of growth.
        rates.append(np.where(before > 0, record[:, -1] / arrays.or_one(before), 1) ** (1 / steps))
    growth: Array = np.min(rates, axis=0)[:, None]
    return growth


def without(forecast: Forecast, series: Bool[Array, " S"]) -> Forecast:
    """With no forecast for these series."""
    return forecast.map(lambda values: np.where(series[:, None, None], np.nan, values)) if series.any() else forecast
