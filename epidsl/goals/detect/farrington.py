"""Farrington's thresholds, in the forms of Farrington and others (1996) and Noufaily and others (2013).

A quasi-Poisson regression is fitted to past years, fitted again with past outbreaks weighted down, and its upper
prediction limit is the threshold. Every function here takes a node whose `years` and `window` are settled, except
`years_to_use`, which settles the years.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from epidsl.common.threads import parallel_map
from epidsl.goals.detect.history import Cells, History, Seasons, Thresholds
from epidsl.goals.detect.poisson import Design, PoissonFits, fit_poisson
from epidsl.language.ir.surveillance import Farrington

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

    from epidsl.common.arrays import Array

LEAST_YEARS, _WANTED_YEARS, _FURTHEST_YEARS = 3, 5, 10
_YEARS_FOR_TREND = 3
_WEEKS_FOR_MIN_CASES = 4
# A batch of this many counts stays in the processor's cache.
_BATCH_COUNTS = 30_000


@dataclass(frozen=True)
class _Form:
    levels_between_windows: int
    outlier_residual: float
    recent_weeks_left_out: int
    """So that an outbreak which has begun does not raise its own threshold. The current window is always left out."""
    trend_p_value: float


_FORMS = {"noufaily": _Form(9, 2.58, 26, 1.0), "original": _Form(0, 1.0, 0, 0.05)}


def years_to_use(method: Farrington, history: History, cells: Cells) -> Int[Array, " C"]:
    """How far back each cell's fit reaches, or 0 if its history is too short."""
    if method.years == "auto":
        found = _years_with_data(method, history, cells, _FURTHEST_YEARS).cumsum(axis=1)
        wanted = np.minimum(found[:, -1:], _WANTED_YEARS)
        return np.where(found[:, -1] >= LEAST_YEARS, (found >= wanted).argmax(axis=1) + 1, 0)
    oldest = cells.steps - history.seasons.stride * history.seasons.anchors(cells.steps, method.years)[:, -1]
    had_begun = np.isfinite(history.counts).argmax(axis=1)[cells.series] <= oldest
    return np.where(had_begun & _years_with_data(method, history, cells, method.years).any(axis=1), method.years, 0)


def reach(method: Farrington, seasons: Seasons, steps: Int[Array, " C"]) -> tuple[Int[Array, " C"], Int[Array, " C"]]:
    """The first and last step that the regression for each of the `steps` can see."""
    anchors, window = seasons.anchors(steps, int(method.years)), int(method.window)
    nearest = anchors[:, 0] - window if method.form == "original" else _recent_strides(method, seasons) + 1
    return steps - seasons.stride * (anchors[:, -1] + window), steps - seasons.stride * nearest


def thresholds(method: Farrington, history: History, cells: Cells) -> Thresholds:
    seasons, years = history.seasons, int(method.years)
    may_trend = _years_with_data(method, history, cells, years).sum(axis=1) >= _YEARS_FOR_TREND

    # A year is 52 or 53 weeks, so all the cells share a handful of designs.
    steps, step_of_cell = np.unique(cells.steps, return_inverse=True)
    patterns, pattern_of_step = np.unique(seasons.anchors(steps, years), axis=0, return_inverse=True)
    batches = []
    for number, anchors in enumerate(patterns):
        design = _design(method, seasons, anchors)
        members = np.flatnonzero(pattern_of_step[step_of_cell] == number)
        size = max(_BATCH_COUNTS // len(design.time), 1)
        batches += [(design, members[start : start + size]) for start in range(0, len(members), size)]

    def predict(batch: tuple[Design, Int[Array, " B"]]) -> Float[Array, "3 B"]:
        design, members = batch
        past = cells[members].before(history.usual, -design.time.astype(int) * seasons.stride)
        return _predict(_FORMS[method.form], design, past, may_trend[members])

    predictions = np.empty((3, len(cells)))
    for (_, members), predicted in zip(batches, parallel_map(predict, batches), strict=True):
        predictions[:, members] = predicted
    mean, dispersion, log_mean_variance = predictions
    if method.form == "noufaily":
        threshold = count_quantile(mean, dispersion, method.alpha)
    else:
        threshold = _two_thirds_power_limit(mean, dispersion, log_mean_variance, method.alpha)
    recent = np.arange(max(seasons.strides_in(_WEEKS_FOR_MIN_CASES), 1) * seasons.stride)
    too_few = np.nansum(cells.before(history.counts, recent), axis=1) < method.min_cases
    return Thresholds(mean, dispersion * mean, threshold, too_few)


def _years_with_data(method: Farrington, history: History, cells: Cells, years: int) -> Bool[Array, "C years"]:
    """For each year back, whether most of its window is there."""
    window, stride = np.arange(-int(method.window), int(method.window) + 1), history.seasons.stride
    windows = ((anchor[:, None] + window) * stride for anchor in history.seasons.anchors(cells.steps, years).T)
    return np.column_stack([np.isfinite(cells.before(history.usual, lags)).mean(axis=1) > 0.5 for lags in windows])


def _recent_strides(method: Farrington, seasons: Seasons) -> int:
    return max(seasons.strides_in(_FORMS[method.form].recent_weeks_left_out), int(method.window))


def _design(method: Farrington, seasons: Seasons, anchors: Int[Array, " years"]) -> Design:
    """The windows around the anchors are the first level. Each gap between two is cut evenly into the others."""
    window, between = int(method.window), _FORMS[method.form].levels_between_windows
    levels = [(anchors[:, None] + np.arange(-window, window + 1)).ravel()]
    if between:
        gaps = (np.arange(older - window - 1, newer + window, -1) for newer, older in pairwise([0, *anchors]))
        levels += [np.concatenate(parts) for parts in zip(*(np.array_split(gap, between) for gap in gaps), strict=True)]
    levels = [lags[lags > _recent_strides(method, seasons)] for lags in levels]
    return Design(-np.concatenate(levels).astype(float), np.array([len(lags) for lags in levels if len(lags)]))


def _predict(form: _Form, design: Design, past: Float[Array, "B N"], may_trend: Bool[Array, " B"]) -> Float[Array, "3 B"]:
    """The mean, the dispersion, and the variance of the log mean: with a trend where it is credible, and otherwise without."""
    present, counts = np.isfinite(past), np.nan_to_num(past)
    predictions = np.full((3, len(past)), np.nan)
    for trend in (True, False):
        rows = np.flatnonzero(may_trend & counts.any(axis=1) if trend else np.isnan(predictions[0]))
        if not len(rows):
            continue
        fits = _fit_without_outbreaks(form, design, counts[rows], present[rows], trend)
        usable = np.isfinite(fits.prediction) & np.isfinite(fits.scale)
        if trend:
            usable &= (_slope_p_value(fits) <= form.trend_p_value) & (fits.prediction <= counts[rows].max(axis=1))
            # In a rare disease, a steep trend through one outbreak can leave a lone case with a mean near zero, and so a
            # dispersion so large that nothing would alarm.
            usable &= fits.scale <= counts[rows].sum(axis=1)
        predicted = np.stack([fits.prediction, np.maximum(fits.scale, 1), fits.scale * fits.log_prediction_variance])
        predictions[:, rows[usable]] = predicted[:, usable]
    return predictions


def _fit_without_outbreaks(
    form: _Form, design: Design, counts: Float[Array, "B N"], present: Bool[Array, "B N"], trend: bool
) -> PoissonFits:
    """Fits twice. The second time, a count whose Anscombe residual s is an outlier has the weight 1/s².

    s = 3/2 (y^(2/3) μ^(−1/6) − μ^(1/2)) / √(φ (1 − h)), where h is the leverage.
    """
    first = fit_poisson(design, counts, present.astype(float), trend)
    # A count that is alone in its level has a leverage of 1, and no residual.
    variance = np.maximum(first.scale, 1)[:, None] * np.maximum(1 - first.leverage, 1e-9)
    residuals = 1.5 * (np.cbrt(counts / first.means) ** 2 - 1) * np.sqrt(first.means / variance)
    weights = present / np.where(residuals > form.outlier_residual, residuals**2, 1)
    weights *= (present.sum(axis=1) / weights.sum(axis=1))[:, None]
    return fit_poisson(design, counts, weights, trend)


def _slope_p_value(fits: PoissonFits) -> Float[Array, " B"]:
    """Of a two-sided t-test. Counts that lie exactly on a level line give NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.abs(fits.slope) / np.sqrt(fits.scale * fits.slope_variance)
    return 2 * special.stdtr(fits.degrees_of_freedom, -statistic)


def count_quantile(mean: Float[Array, " C"], dispersion: Float[Array, " C"], alpha: float) -> Float[Array, " C"]:
    """The least k with P(Y > k) ≤ `alpha`, where Y is negative binomial with variance φμ, or Poisson if φ = 1.

    It is found by bisection, below Cantelli's bound. SciPy's own quantile needs `scipy.stats`, which is slow to import.
    """
    too_low, enough = np.full(len(mean), -1.0), np.ceil(mean + np.sqrt(dispersion * mean / alpha))
    while len(rows := np.flatnonzero(enough - too_low > np.maximum(1, 1e-12 * enough))):
        middle, mu, phi = (too_low[rows] + enough[rows]) // 2, mean[rows], dispersion[rows]
        over = phi > 1 + 1e-9
        tail = np.empty(len(rows))
        tail[~over] = special.pdtrc(middle[~over], mu[~over])
        tail[over] = special.betainc(middle[over] + 1, mu[over] / (phi[over] - 1), 1 - 1 / phi[over])
        holds = tail <= alpha
        enough[rows[holds]], too_low[rows[~holds]] = middle[holds], middle[~holds]
    return enough


def _two_thirds_power_limit(
    mean: Float[Array, " C"], dispersion: Float[Array, " C"], log_mean_variance: Float[Array, " C"], alpha: float
) -> Float[Array, " C"]:
    """U = (μ^(2/3) + 2/3 z √(μ^(1/3) (φ + μv)))^(3/2): a normal limit on the scale where a count has no skew."""
    deviation = 2 / 3 * np.sqrt(np.cbrt(mean) * (dispersion + mean * log_mean_variance))
    return (np.cbrt(mean) ** 2 - special.ndtri(alpha) * deviation) ** 1.5
