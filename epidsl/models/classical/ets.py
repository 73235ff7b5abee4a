"""Exponential smoothing with additive errors.

Its errors are a linear filter of the series less its starting level, trend and season. So for any smoothing weights the
best starting states follow by least squares, and only the weights, four at most, need a search.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.signal import lfilter
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.forms import Point
from epidsl.language.ir.models import Ets
from epidsl.models.base import FailedFit, Forecaster, Innovations, Seeds
from epidsl.models.classical.innovations import Regression, Series, aicc, deviance, regress, season_length, statistics, summary_of
from epidsl.models.summary import Summary
from epidsl.views.history import History

Weights = dict[str, float]

SHARE = (1e-4, 1 - 1e-4)
BOUNDS = {"alpha": SHARE, "beta": SHARE, "gamma": SHARE, "phi": (0.8, 0.98)}
STARTS = {"alpha": (0.02, 0.3, 0.8), "beta": (0.01, 0.4), "gamma": (0.01, 0.4), "phi": (0.95,)}
TREND_LETTERS = {None: "N", "additive": "A", "damped": "Ad"}


@dataclass(frozen=True)
class Form:
    trend: str | None
    period: int
    """1 without a season."""

    @property
    def name(self) -> str:
        return f"ETS(A,{TREND_LETTERS[self.trend]},{'A' if self.period > 1 else 'N'})"

    @property
    def weight_names(self) -> list[str]:
        used = (True, self.trend, self.period > 1, self.trend == "damped")
        return list(itertools.compress(BOUNDS, used))

    @property
    def states(self) -> int:
        return self.period + bool(self.trend)

    @property
    def parameters(self) -> int:
        return self.states + len(self.weight_names) + 1

    def weights(self, shares: Iterable[float]) -> Weights:
        """The search moves in a box: beta and gamma as shares of the most that they may be."""
        weights = dict(zip(self.weight_names, map(float, shares), strict=True))
        alpha, phi = weights["alpha"], weights.get("phi", 1.0)
        if "gamma" in weights:
            weights["gamma"] *= 1 - alpha
        if "beta" in weights:
            weights["beta"] *= min(alpha, self._stable_beta(alpha, weights.get("gamma", 0.0), phi))
        return weights

    def _stable_beta(self, alpha: float, gamma: float, phi: float) -> float:
        """Past this, trend and season feed each other just below the slowest seasonal frequency, and errors grow without end."""
        if self.period == 1:
            return 1.0
        lag = np.exp(2j * (np.pi - np.arctan(gamma / alpha * np.tan(np.pi / self.period))) / self.period)
        return float((1 - (alpha + gamma) / 2) / -(phi * lag / ((1 - lag) * (1 - phi * lag))).real)

    def polynomials(self, weights: Weights) -> tuple[Array, Array]:
        """The equivalent ARIMA: differences(B) y = moving_average(B) e."""
        phi = weights.get("phi", 1.0) if self.trend else 0.0
        cycle, damping = np.ones(self.period), np.array([1, -phi])
        differences = np.convolve(np.convolve(cycle, [1, -1]), damping)
        moving_average = differences.copy()
        moving_average[1:] += weights["alpha"] * np.convolve(cycle, damping)
        moving_average[1:-1] += weights.get("beta", 0.0) * phi * cycle
        moving_average[-2:] += weights.get("gamma", 0.0) * damping
        return differences, moving_average

    def errors(self, weights: Weights, series: Series) -> Regression:
        """The coefficients are the starting level of each phase, the starting trend, and what to take from each gap."""
        steps = len(series.values)
        signals = np.zeros((4, steps))
        signals[0], signals[1, :: self.period], signals[3, 0] = series.values, 1, 1
        signals[2] = _trend_steps(weights, steps)
        target, phase, trend, impulse = lfilter(*self.polynomials(weights), signals)
        design = [_delayed(phase, np.arange(self.period))]
        if self.trend:
            design.append(trend[None])
        if len(series.gaps):
            design.append(_delayed(impulse, series.gaps))
        return regress(target, np.concatenate(design), len(series.gaps))


def _trend_steps(weights: Weights, steps: int) -> Array:
    return np.cumsum(weights.get("phi", 1.0) ** np.arange(1, steps + 1))


def _delayed(signal: Array, delays: Array) -> Array:
    """A row for each delay. `sliding_window_view` does the same, but its checks took a quarter of a fit."""
    steps = len(signal)
    padded = np.concatenate([np.zeros(steps), signal])
    return np.ndarray((steps + 1, steps), float, padded, strides=2 * padded.strides)[steps - delays]


def _estimate(form: Form, series: Series) -> tuple[float, Weights]:
    """The least deviance, and the weights that reach it."""

    def cost(shares: Iterable[float]) -> float:
        errors = form.errors(form.weights(shares), series)
        return deviance(errors.residuals, series.observed, errors.log_determinant) / series.observed

    start = min(itertools.product(*(STARTS[name] for name in form.weight_names)), key=cost)
    bounds = [BOUNDS[name] for name in form.weight_names]
    best = minimize(cost, start, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "maxiter": 40})
    return best.fun * series.observed, form.weights(best.x)


class EtsState(State):
    trend: str | None
    period: int
    weights: dict[str, float]
    statistics: dict[str, float]


class EtsModel(Forecaster[Ets, EtsState]):
    def fit(self, history: History, seeds: Seeds) -> EtsState:
        period = 1 if self.node.seasonal is None else season_length(history, required=self.node.seasonal == "additive")
        series = Series.of(history, period)
        trends = TREND_LETTERS if self.node.trend == "auto" else [self.node.trend]
        periods = sorted({1, period}) if self.node.seasonal == "auto" else [period]
        simplest, *others = (Form(trend, length) for length in periods for trend in trends)
        if series.observed <= simplest.states:
            raise FailedFit(f"{simplest.name} needs at least {simplest.states + 1} values, and there are {series.observed}")
        forms = [simplest, *(form for form in others if series.observed > form.parameters + 1)]
        fits = {form: _estimate(form, series) for form in forms}
        form = min(fits, key=lambda form: aicc(fits[form][0], series.observed, form.parameters))
        least, weights = fits[form]
        quality = statistics(least, form.errors(weights, series).residuals, series.observed, form.parameters, series.unit)
        return EtsState(trend=form.trend, period=form.period, weights=weights, statistics=quality)

    def fitted(self, state: EtsState, history: History) -> Point:
        return Point(self._smoothed(state, history)[None, : history.steps])

    def forecast(self, state: EtsState, history: History) -> Point:
        return Point(self._smoothed(state, history)[None, history.steps :])

    def innovations(self, state: EtsState, history: History) -> Innovations:
        return Innovations(super().innovations(state, history).values, len(state.weights))

    def summary(self, state: EtsState, history: History, curves: bool) -> Summary:
        values: dict[str, str | float] = {"form": Form(state.trend, state.period).name, **state.weights, **state.statistics}
        return summary_of(values)

    def _smoothed(self, state: EtsState, history: History) -> Array:
        """[T + horizon]: one-step predictions, then the forecast. The view may start elsewhere than the fit's did."""
        form, weights = Form(state.trend, state.period), state.weights
        series = Series.of(history, form.period)
        if series.observed <= form.states or history.steps < (2 * form.period if form.period > 1 else 0):
            return np.full(history.steps + history.horizon, np.nan)
        levels, trend, gaps = np.split(form.errors(weights, series).coefficients, [form.period, form.states])
        values = series.values.copy()
        values[series.gaps] -= gaps
        recursion = ETSModel(
            values,
            trend="add" if form.trend else None,
            damped_trend=form.trend == "damped",
            seasonal="add" if form.period > 1 else None,
            seasonal_periods=form.period,
            initialization_method="known",
            initial_level=levels.mean(),
            initial_trend=trend.sum(),
            initial_seasonal=levels - levels.mean(),
        )
        fitted, states = recursion.smooth([weights[name] for name in form.weight_names], return_raw=True)
        ahead = np.full(history.horizon, states[-1, 0])
        if form.trend:
            ahead += states[-1, 1] * _trend_steps(weights, history.horizon)
        if form.period > 1:
            ahead += np.resize(states[-form.period :, -1], history.horizon)
        return series.centre + series.unit * np.concatenate([fitted, ahead])
