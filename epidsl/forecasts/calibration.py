"""Forecast distributions, sized and shaped by the backtest errors that were known at the origin.

A point gets the quantiles of its errors. A model's own distribution is left as it is, unless the model asks for it to be
recalibrated. A blend's members are each treated in their own way, and their quantiles are then averaged.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.base import LEVELS, MEDIAN, Forecast
from epidsl.forecasts.blend import Blend
from epidsl.forecasts.error_quantiles import ERRORS_FOR_EMPIRICAL, error_quantiles
from epidsl.forecasts.error_scale import ErrorScale
from epidsl.forecasts.forms import Point, Quantiles

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

_NEWEST_ORIGINS = 100
_HALF_LIFE_IN_ORIGINS = 12
_HALF_LIFE_IN_ERRORS = 100
"""The least, so that a single series does not forget the few errors that it has."""
_ERRORS_FOR_A_SIZE = 20
_TIMES_THE_NEWEST = 2.5
_OWN_HALF_LIFE_IN_STEPS = 3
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

    def members(self) -> list[PastForecast]:
        blended = self.forecast.members if isinstance(self.forecast, Blend) else ()
        return [replace(self, forecast=member.forecast) for member in blended]


class Calibration(State):
    """What earlier errors say about a model's intervals. Each form of forecast uses only its own fields."""

    version = 2

    widths: Array | None = None
    """[horizon, levels]: each quantile's distance from a point forecast, on the error scale. NaN if errors are too few."""
    series_factors: Array | None = None
    """[S]: the factor on `widths` for each series' own recent errors."""
    widening: float = 1.0
    """The factor on `widths` before a peak."""
    quantile_factors: Array | None = None
    """[horizon, `LEVELS`]: for a forecast with a spread of its own, the factor on each quantile's distance from the median."""
    members: Sequence[Calibration] = ()
    errors: Array | None = None
    """[origins, S, horizon]: in a saved model, the standardized errors that give its paths their dependence."""
    of_version_1: bool = False
    """Its widths are in plain typical changes, and what they give is not tempered or rounded."""

    @classmethod
    def migrated(cls, stored: dict[str, Any], version: int) -> dict[str, Any]:
        return {"quantile_factors" if name == "stretch" else name: value for name, value in stored.items()} | {
            "of_version_1": True
        }

    def apply(self, made: PastForecast, scale: ErrorScale, levels: Float[Array, " Q"]) -> Quantiles:
        """The calibrated forecast, at the levels that `calibrate` was given."""
        if isinstance(made.forecast, Blend):
            if self.members:
                return self._blended(made, made.forecast, scale, levels)
            made = replace(made, forecast=made.forecast.combined)
        forecast, horizon, steps = made.forecast, made.forecast.shape[1], np.array([made.steps])
        median = forecast.median()[..., None]
        centre = scale.measured(median)
        if isinstance(forecast, Point) and self.widths is not None:
            unit = (scale.typical_change(steps) if self.of_version_1 else scale.unit(steps, centre[None]))[0]
            factors = np.where(made.before_peak, self.widening, 1.0) * (1 if self.series_factors is None else self.series_factors)
            distance = self.widths[:horizon] * unit * factors[:, None, None]
            lasting = centre
        elif not isinstance(forecast, Point) and self.quantile_factors is not None:
            own = scale.measured(forecast.quantiles(LEVELS)) - centre
            distance = Quantiles(np.sort(own * self.quantile_factors[:horizon], axis=-1)).quantiles(levels)
            # What the model itself says is not tempered, but only what is added to it.
            lasting = np.maximum(centre, scale.measured(forecast.quantiles(levels)))
        else:
            return Quantiles(np.where(isinstance(forecast, Point), np.nan, forecast.quantiles(levels)), levels)
        # Added as a distance, so that the median is the prediction to the last digit.
        if self.of_version_1:
            return Quantiles(median + (scale.restored(centre + distance) - scale.restored(centre)), levels)
        quantiles = median + (scale.tempered(centre + distance, lasting) - scale.restored(centre))
        return Quantiles(scale.allowing_a_case(np.sort(quantiles, axis=-1), levels), levels)

    def _blended(self, made: PastForecast, blend: Blend, scale: ErrorScale, levels: Float[Array, " Q"]) -> Quantiles:
        """The weighted mean of the members' quantiles, level by level (Vincent's average), so that it lies among them."""
        total, weight, centre = np.zeros((*blend.shape, len(levels))), *np.zeros((2, *blend.shape, 1))
        for calibration, member, own in zip(self.members, blend.members, made.members(), strict=True):
            quantiles = calibration.apply(own, scale, levels).quantiles(levels)
            share = member.weight[:, None, None] * np.isfinite(quantiles).all(axis=-1, keepdims=True)
            total += share * np.nan_to_num(quantiles)
            centre += share * np.nan_to_num(own.forecast.median()[..., None])
            weight += share
        weight = np.where(weight > 0, weight, np.nan)
        # The members' medians may average to another value than the prediction: under a transform, or if one has no interval.
        median = blend.median()[..., None]
        at_median, distance = scale.measured(median), scale.measured(total / weight) - scale.measured(centre / weight)
        return Quantiles(median + (scale.restored(at_median + distance) - scale.restored(at_median)), levels)


class Backtests:
    """A model's newest earlier forecasts beside what came true, on the error scale. NaN where that was not yet known."""

    def __init__(self, earlier: Sequence[PastForecast], scale: ErrorScale, real: Bool[Array, "S T"], horizon: int) -> None:
        """`real` marks the values of the scale's history that were observed, and not filled in."""
        self.earlier, self._scale, self._real, self.horizon = earlier[-_NEWEST_ORIGINS:], scale, real, horizon
        self.steps: Int[Array, " O"] = np.array([past.steps for past in self.earlier], int)
        self._targets: Int[Array, "O H"] = self.steps[:, None] + np.arange(horizon)
        self._centres = self._measured(np.array([0.5]))
        known = np.pad(real, ((0, 0), (0, horizon)))[:, self._targets].swapaxes(0, 1)[..., None]
        self._errors = np.where(known, scale.observed(self._targets) - self._centres, np.nan)

    def _measured(self, levels: Float[Array, " Q"]) -> Float[Array, "O S H Q"]:
        values = np.full((len(self.earlier), len(self._real), self.horizon, len(levels)), np.nan)
        for row, past in zip(values, self.earlier, strict=True):
            own = past.forecast.quantiles(levels)[:, : self.horizon]
            row[:, : own.shape[1]] = own
        return self._scale.measured(values)

    def of_member(self, position: int, count: int) -> Backtests:
        members = (past.members() for past in self.earlier)
        return Backtests([own[position] for own in members if len(own) == count], self._scale, self._real, self.horizon)

    def standardized(self) -> Float[Array, "O S H"]:
        """Observed less predicted, in the units of the error scale."""
        return (self._errors / self._scale.unit(self.steps, self._centres) if self.earlier else self._errors)[..., 0]

    def relative_to_reach(self) -> Float[Array, "O S H I"]:
        """For each central interval of the forecast's own, the error as a multiple of the half that it fell towards."""
        reach = np.abs(self._measured(LEVELS) - self._centres)
        lower, upper = reach[..., :MEDIAN], reach[..., :MEDIAN:-1]
        return np.clip(self._errors / np.maximum(np.where(self._errors < 0, lower, upper), 1e-12), -1e6, 1e6)

    def quantiles(
        self, errors: Float[Array, "O S"], ahead: int, levels: Float[Array, " Q"], relevance: Array | float = 1
    ) -> Float[Array, " Q"]:
        """Of the errors `ahead` + 1 steps ahead, with more weight on the newer origins, and on the more relevant."""
        counts = np.isfinite(errors).sum(axis=1)
        age = np.cumsum(counts[::-1] > 0)[::-1]
        half_life = max(_HALF_LIFE_IN_ORIGINS, _HALF_LIFE_IN_ERRORS / counts.max(initial=1))
        return error_quantiles(errors, levels, relevance * 0.5 ** (age / half_life), overlap=1 + ahead / self._stride)

    @cached_property
    def _stride(self) -> float:
        return float(np.median(np.diff(self.steps))) if len(self.steps) > 1 else 1.0

    def series_factors(self, errors: Float[Array, "O S H"]) -> Float[Array, "O+1 S"]:
        """How large each series' recent errors were beside the usual ones, as of each origin and last as of now.

        It is the root of their weighted mean ratio, with one usual error added, since a few errors are mostly chance.
        """
        ratios = np.abs(errors) / arrays.or_one(arrays.mean(np.abs(errors), (0, 1)))
        ratios = ratios.swapaxes(1, 2).reshape(-1, errors.shape[1])
        now = np.append(self.steps, self._real.shape[1])[:, None]
        age = now - 1 - np.repeat(self.steps, self.horizon)
        weights = np.where(self._targets.ravel() < now, 0.5 ** (np.maximum(age, 0) / _OWN_HALF_LIFE_IN_STEPS), 0) / self.horizon
        return np.sqrt((weights @ np.nan_to_num(ratios) + 1) / (weights @ np.isfinite(ratios) + 1))


def calibrate(forecast: Forecast, recalibrated: bool, backtests: Backtests, levels: Float[Array, " Q"]) -> Calibration:
    """For the forecast from this origin, which says what form the calibration must take."""
    if isinstance(forecast, Blend):
        count = len(forecast.members)
        members = [
            calibrate(member.forecast, member.recalibrated, backtests.of_member(position, count), levels)
            for position, member in enumerate(forecast.members)
        ]
        return Calibration(members=members)
    if isinstance(forecast, Point):
        return _for_a_point(backtests, levels)
    return Calibration(quantile_factors=_quantile_factors(backtests) if recalibrated else None)


def _for_a_point(backtests: Backtests, levels: Float[Array, " Q"]) -> Calibration:
    errors = backtests.standardized()
    before_peak = np.array([past.before_peak for past in backtests.earlier], bool).reshape(errors.shape[:2])
    widening = (
        _widening(np.abs(errors[before_peak]), np.abs(errors[~before_peak])) if before_peak.any() else _BEFORE_PEAK_WIDENING[0]
    )
    errors[before_peak] /= widening
    factors = backtests.series_factors(errors)
    errors /= factors[:-1, :, None]
    widths = np.array(
        [backtests.quantiles(own, ahead, levels, _relevance(own)) for ahead, own in enumerate(np.moveaxis(errors, 2, 0))]
    )
    # Uncertainty does not shrink with the horizon; where the errors say so, it is chance.
    widths = np.sign(levels - 0.5) * np.maximum.accumulate(np.abs(widths), axis=0)
    return Calibration(widths=widths, series_factors=factors[-1], widening=widening)


def _relevance(errors: Float[Array, "O S"]) -> Float[Array, " O"]:
    """From 0 to 1 for each origin: it falls quickly once the errors then were far larger than the newest ones.

    Those of a wave's rise would otherwise set the tails long after it. Neighbouring origins are joined until they have enough
    errors for one large error not to be taken for such a time.
    """
    counts, relevance = np.isfinite(errors).sum(axis=1), np.ones(len(errors))
    known = counts > 0
    window = np.ones(math.ceil(_ERRORS_FOR_A_SIZE / counts.max(initial=1)))
    if known.sum() < 2 * len(window):
        return relevance
    totals, counts = np.nansum(np.abs(errors[known]), axis=1), counts[known]
    sizes = np.convolve(totals, window, "same") / np.convolve(counts, window, "same")
    newest = slice(-max(len(window), 2), None)
    if (usual := totals[newest].sum() / counts[newest].sum()) > 0:
        relevance[known] = np.maximum(sizes / (_TIMES_THE_NEWEST * usual), 1) ** -4
    return relevance


def _widening(before: Array, after: Array) -> float:
    """How much larger errors have been before a peak than after one."""
    before, after = before[np.isfinite(before)], after[np.isfinite(after)]
    if min(len(before), len(after)) < ERRORS_FOR_EMPIRICAL or not after.any():
        return _BEFORE_PEAK_WIDENING[0]
    return float(np.clip(before.mean() / after.mean(), *_BEFORE_PEAK_WIDENING))


def _quantile_factors(backtests: Backtests) -> Float[Array, "H Q"]:
    """For each of `LEVELS`, the factor at which it would have been passed as often as it says."""
    factors, ratios = np.ones((backtests.horizon, len(LEVELS))), backtests.relative_to_reach()
    for ahead in np.flatnonzero(np.isfinite(ratios[..., 0]).sum(axis=(0, 1)) >= ERRORS_FOR_EMPIRICAL).tolist():
        for interval in range(MEDIAN):
            ends = [interval, -1 - interval]
            factors[ahead, ends] = np.abs(backtests.quantiles(ratios[:, :, ahead, interval], ahead, LEVELS[ends]))
    return np.clip(np.nan_to_num(factors, nan=1), *_FACTOR_RANGE)
