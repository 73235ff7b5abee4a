"""Grey models, for all series at once.

With X the running sum of x, and z[k] the mean of X[k-1] and X[k], each variant is one least-squares problem:

    classic   x[k] = -a z[k] + b           x̂[k+1] = (b - a x[1]) (expm1(a) / a) exp(-a k)
    discrete  X[k] = β1 X[k-1] + β2        x̂[k+1] = (β1 x[1] + β2 - x[1]) β1^(k-1)
    verhulst  x[k] = -a z[k] + b z[k]²     X̂[k+1] = a x[1] / (b x[1] + (a - b x[1]) exp(a k))
    GM(1,N)   x[k] = -a z[k] + Σ b[j] U[j][k], for the inputs' running sums U, solved for x[k] a step at a time
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.forms import Point
from epidsl.language.ir import models as ir
from epidsl.models.base import Forecaster, Seeds
from epidsl.models.summary import Summary, for_each_series
from epidsl.views.history import History

_LEAST_POINTS = 4
_FAILURES = (
    "",
    f"a grey model needs at least {_LEAST_POINTS} values",
    "a grey model needs values that are not negative (`shift = auto` raises them)",
    "an input has no values",
    "the values do not determine its coefficients",
    "its curve has the wrong sign, so the series is far from this shape (`shift = auto` may help)",
)
_GRADES = (("good", 0.35, 0.95), ("qualified", 0.5, 0.8), ("marginal", 0.65, 0.7))


class GreyState(State):
    """Each array has a row for each series."""

    first: Array
    """The calendar's step of the first value that was fitted."""
    x1: Array
    """That value, shifted."""
    shift: Array
    coefficients: Array
    constant: Array
    failure: Array
    """The position of its reason in `_FAILURES`, or 0."""
    variance_ratio: Array
    small_errors: Array
    """The checks C and P."""
    ratios_pass: Array

    @classmethod
    def migrated(cls, stored: dict[str, Any], version: int) -> dict[str, Any]:
        return {{"C": "variance_ratio", "P": "small_errors"}.get(name, name): value for name, value in stored.items()}


class Grey(Forecaster[ir.Grey, GreyState]):
    def fit(self, history: History, seeds: Seeds) -> GreyState:
        first = np.isfinite(history.y).argmax(axis=1)
        first = np.maximum(first, history.last + 1 - self.node.window) if self.node.window else first
        count = history.last + 1 - first
        corrections = (history.y < 0) & arrays.is_nonnegative(history.y, 1)
        y = np.where(corrections, np.nan_to_num(arrays.bridged(history.y, corrections)), history.y)
        # A gap takes the mean of its two ends.
        x = _aligned((arrays.forward_fill(y) + arrays.forward_fill(y[:, ::-1])[:, ::-1]) / 2, first, count)
        least_shift = _least_shift(x, count)
        shift = least_shift if self.node.shift == "auto" else np.full((history.series, 1), float(self.node.shift))
        x = x + shift
        drivers = self._drivers(history, first, x.shape[1])
        coefficients, singular = _least_squares(*self._equations(x, drivers))
        constant = arrays.deviation(x, 1) == 0
        fitted = np.where(np.isnan(x), np.nan, self._curve(x[:, :1], coefficients, constant, drivers))
        wrong_sign = (np.isfinite(x) & ~(fitted >= 0)).any(axis=1) & (not history.inputs)
        # In the order of `_FAILURES`. A constant series is its own curve, whatever else is wrong.
        faults = [(x < 0).any(axis=1), np.isnan(drivers[:, 0]).any(axis=1), singular, wrong_sign]
        failure = np.select([count < _LEAST_POINTS, *(found & ~constant[:, 0] for found in faults)], range(1, len(_FAILURES)))
        variance_ratio, small_errors = _checks(x, fitted)
        return GreyState(
            first=history.start + first,
            x1=x[:, :1],
            shift=shift,
            coefficients=coefficients,
            constant=constant,
            failure=failure,
            variance_ratio=variance_ratio,
            small_errors=small_errors,
            ratios_pass=(shift >= least_shift)[:, 0],
        )

    def _drivers(self, history: History, first: Array, steps: int) -> Array:
        """[S, steps, inputs]: each input's running sum from the first fitted step."""
        sums = [
            np.cumsum(_aligned(arrays.filled(values), first, np.full(history.series, steps)), axis=1)
            for values in history.inputs.values()
        ]
        return np.stack(sums, axis=2) if sums else np.zeros((history.series, steps, 0))

    def _equations(self, x: Array, drivers: Array) -> tuple[list[Array], Array]:
        total = np.cumsum(x, axis=1)
        z = (total[:, 1:] + total[:, :-1]) / 2
        if drivers.shape[2]:
            return [-z, *np.moveaxis(drivers[:, 1:], 2, 0)], x[:, 1:]
        if self.node.variant == "discrete":
            return [total[:, :-1], np.ones_like(z)], total[:, 1:]
        return [-z, z**2 if self.node.variant == "verhulst" else np.ones_like(z)], x[:, 1:]

    @np.errstate(all="ignore")
    def _curve(self, x1: Array, coefficients: Array, constant: Array, drivers: Array) -> Array:
        """[S, steps] from the first fitted step, before the shift is taken off."""
        a, b = coefficients[:, :1], coefficients[:, 1:]
        k = np.arange(drivers.shape[1])
        if drivers.shape[2]:
            curve, total = np.einsum("stj,sj->st", drivers, b), x1[:, 0]
            for step in k[1:]:
                curve[:, step] = (curve[:, step] - a[:, 0] * total) / (1 + a[:, 0] / 2)
                total = total + curve[:, step]
        elif self.node.variant == "discrete":
            curve = (a * x1 + b - x1) * a ** (k - 1.0)
        elif self.node.variant == "verhulst":
            # The denominator starts at a. Where it has changed sign, the running sum has passed through infinity.
            denominator = b * x1 + (a - b * x1) * np.exp(a * k)
            curve = np.diff(np.where((x1 > 0) & (denominator * a > 0), a * x1 / denominator, np.nan), prepend=0)
        else:
            curve = (b - a * x1) * np.where(a == 0, 1, np.expm1(a) / a) * np.exp(-a * k)
        return np.where((k == 0) | constant, x1, curve)

    def _values(self, state: GreyState, history: History, steps: Array) -> Point:
        first = state.first - history.start
        k = steps - first[:, None]
        drivers = self._drivers(history, first, max(int(k.max()) + 1, 1))
        curve = self._curve(state.x1, state.coefficients, state.constant, drivers) - state.shift
        # Inputs are summed from the first fitted step, which newer data may have left out.
        usable = (k >= 0) & ((state.failure == 0) & ((first >= 0) | (not history.inputs)))[:, None]
        return Point(np.where(usable, np.take_along_axis(curve, np.maximum(k, 0), axis=1), np.nan))

    def fitted(self, state: GreyState, history: History) -> Point:
        return self._values(state, history, np.arange(history.steps))

    def forecast(self, state: GreyState, history: History) -> Point:
        return self._values(state, history, history.steps + np.arange(history.horizon))

    def summary(self, state: GreyState, history: History, curves: bool) -> Summary:
        names = (
            ["beta1", "beta2"] if self.node.variant == "discrete" else ["a", *([f"b.{name}" for name in history.inputs] or ["b"])]
        )
        values = dict(zip(names, state.coefficients.T, strict=True)) | _graded(state.variance_ratio, state.small_errors)
        values["level_ratios"] = np.where(state.ratios_pass, "pass", "fail")
        parameters = for_each_series(history, "grey", **values)
        parameters += for_each_series(history, shift=state.shift[:, 0]) if self.node.shift else []
        failures = {int(series): _FAILURES[state.failure[series]] for series in np.flatnonzero(state.failure)}
        if self.node.variant == "verhulst":
            past_pole = np.isnan(self.forecast(state, history).median()).any(axis=1) & (state.failure == 0)
            reason = "its curve reaches a pole, where it is infinite, within the horizon"
            failures |= dict.fromkeys(np.flatnonzero(past_pole).tolist(), reason)
        return Summary(parameters, failures, grey_fits={"": self.fitted(state, history).median()})


def _aligned(values: Array, first: Array, count: Array) -> Array:
    """Each series' `count` values from `first`, moved to the start of its row."""
    k = np.arange(max(int(count.max()), 2))
    return np.where(
        k < count[:, None], np.take_along_axis(values, np.clip(first[:, None] + k, 0, values.shape[1] - 1), axis=1), np.nan
    )


def _least_shift(x: Array, count: Array) -> Array:
    """The least constant that brings every ratio of neighbours within exp(±2 / (n + 1))."""
    most = np.exp(2 / (np.maximum(count, 1)[:, None] + 1))
    larger, smaller = np.maximum(x[:, 1:], x[:, :-1]), np.minimum(x[:, 1:], x[:, :-1])
    return np.fmax(arrays.highest((larger - most * smaller) / (most - 1), 1), 0)


def _least_squares(columns: list[Array], right: Array) -> tuple[Array, Array]:
    """Each series' coefficients, and whether its system is singular, by modified Gram-Schmidt on all series at once."""

    def dot(left: Array, other: Array) -> Array:
        return np.einsum("st,st->s", left, other)[:, None]

    rows = np.isfinite(sum(columns, right))
    *columns, right = (np.where(rows, part, 0) for part in (*columns, right))
    rest, shares, singular = [*columns, right], {}, np.zeros(len(right), bool)
    for i, column in enumerate(columns):
        size = dot(rest[i], rest[i])
        dependent = size <= 1e-20 * dot(column, column)
        singular |= dependent[:, 0]
        for j in range(i + 1, len(rest)):
            shares[i, j] = dot(rest[i], rest[j]) / np.where(dependent, np.inf, size)
            rest[j] = rest[j] - shares[i, j] * rest[i]
    solved: dict[int, Array] = {}
    for i in reversed(range(len(columns))):
        solved[i] = shares[i, len(columns)] - sum(shares[i, j] * known for j, known in solved.items())
    return np.concatenate([solved[i] for i in range(len(columns))], axis=1), singular


def _checks(x: Array, fitted: Array) -> tuple[Array, Array]:
    """The posterior-variance ratio C, and the share P of small errors. Both are in-sample."""
    errors, std = x - fitted, arrays.deviation(x, 1)
    small = (np.abs(errors - arrays.mean(errors, 1)) < 0.6745 * std) | (std == 0)
    return (arrays.deviation(errors, 1) / arrays.or_one(std))[:, 0], arrays.mean(arrays.nan_where_missing(small, x), 1)[:, 0]


def _graded(variance_ratio: Array, small_errors: Array) -> dict[str, Array]:
    passes = [(variance_ratio < most) & (small_errors > least) for _, most, least in _GRADES]
    return {"C": variance_ratio, "P": small_errors, "grade": np.select(passes, [name for name, *_ in _GRADES], "poor")}


@np.errstate(over="ignore", invalid="ignore")
def regrade(summary: Summary, observed: Array) -> None:
    """Grades each of a summary's `grey_fits` against `observed` [S, T], in place of the values that it was fitted to."""
    for member, fitted in summary.grey_fits.items():
        graded = {
            member + name: values
            for name, values in _graded(*_checks(np.where(np.isnan(fitted), np.nan, observed), fitted)).items()
        }
        summary.parameters = [
            replace(one, values=graded[one.name][one.series]) if one.role == "grey" and one.name in graded else one
            for one in summary.parameters
        ]
