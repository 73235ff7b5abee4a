"""Forecast intervals, sized by the backtest errors that were known at the origin.

Errors are measured on a scale where they are alike across levels and series: the fourth root of a series that is never
negative, divided by that series' typical change. An interval is symmetric there, so on the data's own scale it leans upward
and grows with the level. A model's own distribution is left as it is, unless the model asks for it to be recalibrated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.base import LEVELS, MEDIAN, Forecast
from epidsl.forecasts.forms import Point, Quantiles

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

LEAST_ERRORS = 3
ERRORS_FOR_EMPIRICAL = 40
_HALF_LIFE = 6
_NEWEST_ORIGINS = 100
_BEFORE_PEAK_WIDENING = (1.25, 4.0)
"""The least and the most by which an interval is wider before a peak."""
_FACTOR_RANGE = (0.25, 10)


@dataclass(frozen=True)
class PastForecast:
    """A forecast made after the first `steps`."""

    steps: int
    forecast: Forecast
    before_peak: Bool[Array, " S"]
    """Where the model says that it knows less, as a warp does before the peak."""


class ErrorScale:
    """The common scale, as it can be known from one origin's history."""

    def __init__(self, history: Array, never_negative: Array | bool = True) -> None:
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

    def typical_change(self, steps: int) -> Array:
        """[S, 1, 1]: the geometric mean of a series' recent change, as of an origin, and its change over all its history.

        The recent change alone is near zero just before an outbreak, and the errors then would dwarf all others.
        """
        total, count = (part[:, max(steps - 8 * _HALF_LIFE, 0) : steps] for part in self._changes)
        weights = 0.5 ** (np.arange(total.shape[1])[::-1] / _HALF_LIFE)
        local = (total @ weights + 2 * self._overall) / (count @ weights + 2)
        return np.sqrt(local * self._overall)[:, None, None]


class Calibration(State):
    """What earlier errors say about a model's intervals."""

    widths: Array
    """[horizon, levels]: each quantile's distance from a point forecast, in typical changes. NaN where errors are too few."""
    quantile_factors: Array
    """[horizon, `LEVELS`]: for a forecast with a spread of its own, the factor on each quantile's distance from the median."""
    widening: float
    """The factor on `widths` before a peak."""

    @classmethod
    def migrated(cls, stored: dict[str, Any], version: int) -> dict[str, Any]:
        return {"quantile_factors" if name == "stretch" else name: value for name, value in stored.items()}

    def apply(self, made: PastForecast, scale: ErrorScale, levels: Float[Array, " Q"]) -> Quantiles:
        """The calibrated forecast, at the levels that `calibrate` was given."""
        forecast, horizon = made.forecast, made.forecast.shape[1]
        median = forecast.median()[..., None]
        centre = scale.measured(median)
        if isinstance(forecast, Point):
            unit = scale.typical_change(made.steps) * np.where(made.before_peak, self.widening, 1.0)[:, None, None]
            distance = self.widths[:horizon] * unit
        else:
            own = scale.measured(forecast.quantiles(LEVELS)) - centre
            distance = Quantiles(np.sort(own * self.quantile_factors[:horizon], axis=-1)).quantiles(levels)
        # Added as a distance, so that the median is the prediction to the last digit.
        return Quantiles(median + (scale.restored(centre + distance) - scale.restored(centre)), levels)


def standardized_errors(
    earlier: Sequence[PastForecast], scale: ErrorScale, real: Bool[Array, "S T"], horizon: int
) -> Float[Array, "O S H"]:
    """Observed less predicted, in each series' typical changes. NaN where the outcome was not yet known."""
    truth = arrays.extended(np.where(real, scale.history, np.nan), horizon)
    errors = np.full((len(earlier[-_NEWEST_ORIGINS:]), len(truth), horizon), np.nan)
    for row, past in zip(errors, earlier[-_NEWEST_ORIGINS:], strict=True):
        centre = scale.measured(past.forecast.median()[:, :horizon, None])
        reach = centre.shape[1]
        row[:, :reach] = ((truth[:, past.steps : past.steps + reach, None] - centre) / scale.typical_change(past.steps))[..., 0]
    return errors


def calibrate(
    earlier: Sequence[PastForecast], scale: ErrorScale, real: Bool[Array, "S T"], horizon: int, levels: Float[Array, " Q"]
) -> Calibration:
    """`real` marks the values of the scale's history that were observed, and not filled in."""
    truth = arrays.extended(np.where(real, scale.history, np.nan), horizon)

    def measured(values: Array) -> Array:
        return scale.measured(arrays.extended(values, max(horizon - values.shape[1], 0))[:, :horizon])

    errors, ratios, marks = [np.empty((0, horizon))], [np.empty((0, horizon, MEDIAN))], [np.empty(0, bool)]
    for past in earlier[-_NEWEST_ORIGINS:]:
        centre = measured(past.forecast.median()[..., None])
        error = truth[:, past.steps : past.steps + horizon, None] - centre
        errors.append(np.abs(error / scale.typical_change(past.steps))[..., 0])
        marks.append(past.before_peak)
        if not isinstance(past.forecast, Point):
            # For each central interval, the error as a multiple of the half that it fell towards.
            reach = np.abs(measured(past.forecast.quantiles(LEVELS)) - centre)
            lower, upper = reach[..., :MEDIAN], reach[..., :MEDIAN:-1]
            ratios.append(np.abs(error) / np.maximum(np.where(error < 0, lower, upper), 1e-12))
    sizes, before_peak = np.concatenate(errors), np.concatenate(marks)
    widening = _widening(sizes[before_peak], sizes[~before_peak])
    sizes[before_peak] /= widening
    widths = np.array([_widths(column[np.isfinite(column)], levels) for column in sizes.T])
    # Uncertainty does not shrink with the horizon; where the errors say so, it is chance.
    widths = np.sign(levels - 0.5) * np.maximum.accumulate(widths, axis=0)
    factors = np.array([_quantile_factors(at_horizon) for at_horizon in np.concatenate(ratios).swapaxes(0, 1)])
    return Calibration(widths=widths, quantile_factors=factors, widening=widening)


def _widening(before: Array, after: Array) -> float:
    """How much larger errors have been before a peak than after one."""
    before, after = before[np.isfinite(before)], after[np.isfinite(after)]
    if min(len(before), len(after)) < ERRORS_FOR_EMPIRICAL or not after.any():
        return _BEFORE_PEAK_WIDENING[0]
    return float(np.clip(before.mean() / after.mean(), *_BEFORE_PEAK_WIDENING))


def _widths(sizes: Array, levels: Array) -> Array:
    """The errors' own quantiles if they are many; else their root mean square times Student's quantile."""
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


def _quantile_factors(ratios: Array) -> Array:
    """For each of `LEVELS`, the factor at which its central interval would have covered as often as it says."""
    ratios = ratios[np.isfinite(ratios).all(axis=1)]
    if len(ratios) < ERRORS_FOR_EMPIRICAL:
        return np.ones(len(LEVELS))
    lower = np.clip([_conformal(ratios[:, i], 1 - 2 * LEVELS[i]) for i in range(MEDIAN)], *_FACTOR_RANGE)
    return np.concatenate([lower, [1], lower[::-1]])
