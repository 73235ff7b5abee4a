"""Forecast intervals, sized by the backtest errors that were known at the origin.

Errors are measured on a scale where they are alike across levels and series: the fourth root of a series that is never
negative, divided by that series' usual step. An interval is symmetric there, so on the data's own scale it leans upward
and grows with the level.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.models.base import LEVELS, MEDIAN
from epidsl.models.combining import point

LEAST_ERRORS = 3
ERRORS_FOR_EMPIRICAL = 40
_HALF_LIFE = 6
_NEWEST_ORIGINS = 100
_UNSURE_WIDENING = (1.25, 4.0)


@dataclass(frozen=True)
class PastForecast:
    """A forecast made after the first `steps`."""

    steps: int
    predicted: Array
    """[S, horizon, Q]."""
    unsure: Array
    """[S]: where the model says that it knows less, as a warp does before the peak."""


class ErrorScale:
    """The common scale, as it can be known from one origin's history."""

    def __init__(self, history: Array, never_negative: Array = True) -> None:
        self.counts = (arrays.is_nonnegative(history, 1)[:, 0] & never_negative)[:, None, None]
        whole = arrays.is_whole(history, 1)
        # Keeps the root's slope finite at zero: one case, or for a rate a little of its mean.
        self.offset = np.where(whole, 1.0, 0.02 * np.nan_to_num(arrays.mean(history, 1)))[..., None]
        self.history = self.measured(history[..., None])[..., 0]
        changes = np.abs(self.history - arrays.shifted(arrays.forward_fill(self.history), 1))
        self._changes = np.nan_to_num(changes), np.isfinite(changes) * 1.0
        overall = np.nan_to_num(arrays.mean(changes, 1)[:, 0])
        self._overall = np.where(overall > 0, overall, np.median(overall[overall > 0]) if overall.any() else 1.0)

    def measured(self, values: Array) -> Array:
        return np.where(self.counts, np.sqrt(np.sqrt(np.maximum(values + self.offset, 0))), values)

    def restored(self, values: Array) -> Array:
        return np.where(self.counts, np.square(np.square(np.maximum(values, 0))) - self.offset, values)

    def usual_step(self, steps: int) -> Array:
        """[S, 1, 1]: the geometric mean of a series' recent change, as of an origin, and its change over all its history.

        The recent change alone is near zero just before an outbreak, and the errors then would dwarf all others.
        """
        total, count = (part[:, max(steps - 8 * _HALF_LIFE, 0) : steps] for part in self._changes)
        weights = 0.5 ** (np.arange(total.shape[1])[::-1] / _HALF_LIFE)
        local = (total @ weights + 2 * self._overall) / (count @ weights + 2)
        return np.sqrt(local * self._overall)[:, None, None]


@dataclass(frozen=True)
class Calibration:
    widths: Array
    """[horizon, levels]: each quantile's distance from the median, in usual steps. NaN where errors are too few."""
    stretch: Array
    """[horizon, `LEVELS`]: for a model with quantiles of its own, the factor on each one's distance from the median."""
    widening: float

    def quantiles(self, forecast: PastForecast, ruler: ErrorScale, levels: Array) -> Array:
        """[S, horizon, levels]."""
        horizon, measured = forecast.predicted.shape[1], ruler.measured(forecast.predicted)
        centre = point(measured)
        if measured.shape[-1] > 1:
            distance = _interpolated(np.sort((measured - centre) * self.stretch[:horizon], axis=-1), levels)
        else:
            scale = ruler.usual_step(forecast.steps) * np.where(forecast.unsure, self.widening, 1.0)[:, None, None]
            distance = self.widths[:horizon] * scale
        # Added as a distance, so that the median is the prediction to the last digit.
        return point(forecast.predicted) + (ruler.restored(centre + distance) - ruler.restored(centre))


def calibrate(earlier: Sequence[PastForecast], ruler: ErrorScale, real: Array, horizon: int, levels: Array) -> Calibration:
    """`real` marks the values of the ruler's history that were observed, and not filled in."""
    truth = arrays.extended(np.where(real, ruler.history, np.nan), horizon)
    errors, ratios, unsure = [np.empty((0, horizon))], [np.empty((0, horizon, MEDIAN))], [np.empty(0, bool)]
    for past in earlier[-_NEWEST_ORIGINS:]:
        measured = ruler.measured(arrays.extended(past.predicted, max(horizon - past.predicted.shape[1], 0))[:, :horizon])
        error = truth[:, past.steps : past.steps + horizon, None] - point(measured)
        errors.append(np.abs(error / ruler.usual_step(past.steps))[..., 0])
        unsure.append(past.unsure)
        if measured.shape[-1] > 1:
            reach = np.abs(measured - point(measured))
            ratios.append(np.abs(error) / np.maximum(np.where(error < 0, reach[..., :MEDIAN], reach[..., :MEDIAN:-1]), 1e-12))
    sizes, marked = np.concatenate(errors), np.concatenate(unsure)
    widening = _widening(sizes[marked], sizes[~marked])
    sizes[marked] /= widening
    widths = np.array([_widths(column[np.isfinite(column)], levels) for column in sizes.T])
    # Uncertainty does not shrink with the horizon; where the errors say so, it is chance.
    widths = np.sign(levels - 0.5) * np.maximum.accumulate(widths, axis=0)
    return Calibration(widths, np.array([_stretch(part) for part in np.concatenate(ratios).swapaxes(0, 1)]), widening)


def _widening(unsure: Array, sure: Array) -> float:
    unsure, sure = unsure[np.isfinite(unsure)], sure[np.isfinite(sure)]
    if min(len(unsure), len(sure)) < ERRORS_FOR_EMPIRICAL or not sure.any():
        return _UNSURE_WIDENING[0]
    return float(np.clip(unsure.mean() / sure.mean(), *_UNSURE_WIDENING))


def _widths(sizes: Array, levels: Array) -> Array:
    coverage = np.abs(2 * levels - 1)
    if len(sizes) < LEAST_ERRORS:
        return np.full(len(levels), np.nan)
    if len(sizes) >= ERRORS_FOR_EMPIRICAL:
        return _conformal(sizes, coverage)
    from scipy.special import stdtrit

    return np.sqrt(np.mean(sizes**2)) * stdtrit(len(sizes), (1 + coverage) / 2)


def _conformal(sizes: Array, coverage: Array) -> Array:
    """The size that a new error stays below with this chance, since it is as likely to take any rank among the others."""
    return np.interp(coverage * (len(sizes) + 1) - 1, np.arange(len(sizes)), np.sort(sizes))


def _stretch(ratios: Array) -> Array:
    ratios = ratios[np.isfinite(ratios).all(axis=1)]
    if len(ratios) < ERRORS_FOR_EMPIRICAL:
        return np.ones(len(LEVELS))
    lower = np.clip([_conformal(ratios[:, i], 1 - 2 * LEVELS[i]) for i in range(MEDIAN)], 0.25, 10)
    return np.concatenate([lower, [1], lower[::-1]])


def _interpolated(values: Array, levels: Array) -> Array:
    """From `LEVELS` to others, along straight lines against the normal quantiles, which also extends the tails."""
    given, wanted = (np.array([NormalDist().inv_cdf(level) for level in some]) for some in (LEVELS, levels))
    left = np.clip(np.searchsorted(given, wanted, "right") - 1, 0, len(given) - 2)
    share = (wanted - given[left]) / (given[left + 1] - given[left])
    return values[..., left] * (1 - share) + values[..., left + 1] * share
