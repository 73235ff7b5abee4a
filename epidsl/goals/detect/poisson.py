"""Many quasi-Poisson regressions at once, each with a mean for every seasonal level and one slope in time.

The model is log μ = a[level] + b·time, with variance φμ. It is fitted by iteratively reweighted least squares
(McCullagh and Nelder, 1989, section 2.5). Each step is an analysis of covariance, which needs no matrix: with the
weighted means t̄ and z̄ of time and of the working response in each level,

    b = Σ w (t − t̄) z / Σ w (t − t̄)²        a = z̄ − b t̄

Shapes are B fits, N rows, P levels and K = P + 1 coefficients. A fit's arithmetic does not depend on the others in its batch.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from epidsl.common.arrays import Array

_TOLERANCE = 1e-8
_MOST_STEPS = 25
_LOG_OF_NOTHING = -40.0
_LARGEST_EXPONENT = 150.0
_TINY = 1e-300


@dataclass(frozen=True)
class Design:
    """The rows that a batch shares, sorted by level. The prediction is for the first level, at time 0."""

    time: Float[Array, " N"]
    level_sizes: Int[Array, " P"]

    @cached_property
    def _level_starts(self) -> Int[Array, " P"]:
        return np.cumsum(self.level_sizes) - self.level_sizes

    def level_sums(self, values: Float[Array, "B N"]) -> Float[Array, "B P"]:
        return np.add.reduceat(values, self._level_starts, axis=1)

    def to_rows(self, values: Float[Array, "B P"]) -> Float[Array, "B N"]:
        return np.repeat(values, self.level_sizes, axis=1)


@dataclass(frozen=True)
class PoissonFits:
    """Variances are for φ = 1."""

    means: Float[Array, "B N"]
    leverage: Float[Array, "B N"]
    prediction: Float[Array, " B"]
    """NaN where the fit did not converge."""
    log_prediction_variance: Float[Array, " B"]
    slope: Float[Array, " B"]
    slope_variance: Float[Array, " B"]
    degrees_of_freedom: Int[Array, " B"]
    scale: Float[Array, " B"]
    """Pearson's estimate of φ, without a floor. NaN where no degree of freedom is left."""


class _NormalEquations:
    """Those of one step. Each row's working weight is its entry of `weights` times its level's `factor`."""

    def __init__(self, design: Design, weights: Float[Array, "B N"], factor: Float[Array, "B P"] | float, trend: bool) -> None:
        timed = weights * design.time
        total, first, second = (factor * design.level_sums(values) for values in (weights, timed, timed * design.time))
        # A level whose counts are all missing has no weight, and its mean is never used.
        self.level_weights = np.maximum(total, _TINY)
        self.mean_time = first / self.level_weights
        self.weighted_time = first.sum(axis=1)
        variation = (second - first * self.mean_time).sum(axis=1)
        self.slope_variance = np.divide(1, variation, out=np.zeros(len(weights)), where=trend & (variation > _TINY))

    def solve(self, by_level: Float[Array, "B P"], by_time: Float[Array, " B"]) -> tuple[Float[Array, "B P"], Float[Array, " B"]]:
        """The intercepts and slope, given Σ wz in each level and Σ wzt."""
        slope = (by_time - (by_level * self.mean_time).sum(axis=1)) * self.slope_variance
        return by_level / self.level_weights - slope[:, None] * self.mean_time, slope


def fit_poisson(design: Design, counts: Float[Array, "B N"], prior: Float[Array, "B N"], trend: bool) -> PoissonFits:
    """Fits each row of `counts`. A missing count has a `prior` weight of 0, and without `trend` the slope is 0."""
    coefficients, previous = _iterate(design, counts, prior, trend)
    means = _means(design, coefficients)
    # As in R's `glm`, the working weights are those with which the last step began.
    weights = prior * _means(design, previous)
    equations = _NormalEquations(design, weights, 1.0, trend)
    level_variance, slope_variance = 1 / equations.level_weights, equations.slope_variance
    centred_time = design.time - design.to_rows(equations.mean_time)
    degrees_of_freedom = np.count_nonzero(prior, axis=1) - np.count_nonzero(design.level_sums(prior), axis=1) - trend
    pearson = (weights * (counts / means - 1) ** 2).sum(axis=1)
    return PoissonFits(
        means=means,
        leverage=weights * (design.to_rows(level_variance) + centred_time**2 * slope_variance[:, None]),
        prediction=_exp(coefficients[:, 0]),
        log_prediction_variance=level_variance[:, 0] + equations.mean_time[:, 0] ** 2 * slope_variance,
        slope=coefficients[:, -1],
        slope_variance=slope_variance,
        degrees_of_freedom=degrees_of_freedom,
        scale=pearson / np.where(degrees_of_freedom > 0, degrees_of_freedom, np.nan),
    )


def _iterate(
    design: Design, counts: Float[Array, "B N"], prior: Float[Array, "B N"], trend: bool
) -> tuple[Float[Array, "B K"], Float[Array, "B K"]]:
    """The intercepts and then the slope, after the last step and before it, with the start and stopping rule of R's `glm`."""
    # The first step starts from μ = y + 0.1. The working response is z = log μ + (y − μ)/μ, and its weight is prior × μ.
    weighted_counts, weights = prior * counts, prior * (counts + 0.1)
    response = weights * (np.log(counts + 0.1) - 1) + weighted_counts
    equations = _NormalEquations(design, weights, 1.0, trend)
    intercepts, slope = equations.solve(design.level_sums(response), (response * design.time).sum(axis=1))

    # From here on, the counts matter only through their sums.
    level_counts, timed_counts = design.level_sums(weighted_counts), (weighted_counts * design.time).sum(axis=1)
    saturated = (weighted_counts * (np.log(np.maximum(counts, _TINY)) - 1)).sum(axis=1)
    # A level without cases has a mean of 0, which the steps would approach only by a factor of e at a time.
    current = previous = np.column_stack([np.where(level_counts > 0, intercepts, _LOG_OF_NOTHING), slope])
    final, before_final = np.full((2, *current.shape), np.nan)
    running, last_deviance = np.arange(len(counts)), np.full(len(counts), np.inf)
    for _ in range(_MOST_STEPS):
        intercepts, slope = current[:, :-1], current[:, -1]
        equations = _NormalEquations(design, prior * _exp(slope[:, None] * design.time), _exp(intercepts), trend)
        fitted = (level_counts * intercepts - equations.level_weights).sum(axis=1) + timed_counts * slope
        deviance = 2 * (saturated - fitted)
        # With very large counts the deviance is a difference of large sums, and cannot settle below their rounding.
        settled = np.abs(deviance - last_deviance) < _TOLERANCE * (np.abs(deviance) + 0.1) + 1e-14 * np.abs(saturated)
        final[running[settled]], before_final[running[settled]] = current[settled], previous[settled]
        if settled.all():
            break
        change = equations.solve(level_counts - equations.level_weights, timed_counts - equations.weighted_time)
        previous, current, last_deviance = current, current + np.column_stack(change), deviance
        if settled.any():
            running, prior, level_counts, timed_counts, saturated, previous, current, last_deviance = (
                values[~settled]
                for values in (running, prior, level_counts, timed_counts, saturated, previous, current, deviance)
            )
    return final, before_final


def _means(design: Design, coefficients: Float[Array, "B K"]) -> Float[Array, "B N"]:
    return _exp(design.to_rows(coefficients[:, :-1]) + coefficients[:, -1:] * design.time)


def _exp(values: Array) -> Array:
    """A lone case at one end of a history drives the slope without limit, and nothing may overflow on the way."""
    return np.exp(np.clip(values, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
