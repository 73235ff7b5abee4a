"""Directly standardized rates with the gamma interval of Fay and Feuer (1997). Shapes are G groups and A age bands."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import gammaincinv

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array


class Rate(NamedTuple):
    estimate: Float[Array, " G"]
    lower: Float[Array, " G"]
    upper: Float[Array, " G"]


def standardized_rate(
    cases: Float[Array, "G A"], population: Float[Array, "G A"], standard: Float[Array, " A"], alpha: float
) -> Rate:
    """With w = standard share / population, the rate is R = Σ wx, and its variance is V = Σ w²x.

    The lower limit is from a gamma distribution with that mean and variance. The upper adds one case of the largest weight m,
    for a mean of R + m and a variance of V + m². All are NaN for a group with nobody in a band that the standard counts.
    """
    shares = standard / standard.sum()
    weights = np.where(shares > 0, shares / np.where(population > 0, population, np.nan), 0)
    rate, variance, largest = (weights * cases).sum(axis=1), (weights**2 * cases).sum(axis=1), weights.max(axis=1)
    with np.errstate(invalid="ignore"):
        lower = np.where(rate == 0, 0, _gamma_quantile(rate, variance, alpha / 2))
    return Rate(rate, lower, _gamma_quantile(rate + largest, variance + largest**2, 1 - alpha / 2))


def crude_rate(cases: Float[Array, " G"], population: Float[Array, " G"], alpha: float) -> Rate:
    """With one band, the gamma interval is the exact Poisson one."""
    return standardized_rate(cases[:, None], population[:, None], np.ones(1), alpha)


def _gamma_quantile(mean: Float[Array, " G"], variance: Float[Array, " G"], level: float) -> Float[Array, " G"]:
    return gammaincinv(mean**2 / variance, level) * variance / mean
