"""Estimates and tests for stratified proportions, for all areas at once. Shares here are of positive tests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float, Int


@dataclass(frozen=True)
class Survey:
    """A value for each sampled stratum. Results have a value for each area."""

    area: Int[Array, " strata"]
    population: Float[Array, " strata"]
    tested: Float[Array, " strata"]
    positive: Float[Array, " strata"]

    def total(self, values: Array) -> Float[Array, " areas"]:
        return np.bincount(self.area, values)

    @cached_property
    def weights(self) -> Float[Array, " strata"]:
        """The share of its area that one tested person stands for."""
        return self.population / self.total(self.population)[self.area] / self.tested

    @cached_property
    def estimate(self) -> Float[Array, " areas"]:
        return np.minimum(self.total(self.weights * self.positive), 1)

    @cached_property
    def heaviest(self) -> Array:
        weights = np.zeros(len(self.estimate))
        np.maximum.at(weights, self.area, self.weights)
        return weights

    def proven(self) -> tuple[Array, Array]:
        """The least and the most that a perfect test leaves possible, which settles an area where nearly all were tested."""
        people, found = self.total(self.population), self.total(self.positive)
        return found / people, (found + people - self.total(self.tested)) / people

    def standard_error(self) -> Float[Array, " areas"]:
        """A stratum with one test has no variance of its own, and borrows its area's."""
        n = self.tested
        p = np.where(n > 1, self.positive / n, self.estimate[self.area])
        return np.sqrt(self.total((self.weights * n) ** 2 * (1 - n / self.population) * p * (1 - p) / np.maximum(n - 1, 1)))

    def effective_size(self) -> Float[Array, " areas"]:
        return 1 / self.total(self.weights**2 * self.tested)

    def u_test(self, null: Float[Array, " areas"], null_variance: Array | float = 0) -> tuple[Array, Array]:
        """The statistic, which is missing at a threshold of 0 or 1, and its upper tail."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = (self.estimate - null) / np.sqrt(null * (1 - null) / self.effective_size() + null_variance)
        return np.where(np.isfinite(statistic), statistic, np.nan), np.nan_to_num(special.ndtr(-statistic), nan=1)

    def exact_test(self, null: Float[Array, " areas"]) -> Float[Array, " areas"]:
        """The level at which the lower confidence limit meets `null`. With equal weights, the binomial tail."""
        (shape, scale), (other_shape, other_scale) = self._gammas
        tail = special.betainc(shape, other_shape, null * other_scale / (null * other_scale + (1 - null) * scale))
        return np.where(self.total(self.positive) > 0, tail, 1)

    def lower(self, tail: Array | float) -> Float[Array, " areas"]:
        """The limit that is too high with a chance of `tail`. With equal weights, Clopper and Pearson's."""
        (shape, scale), (other_shape, other_scale) = self._gammas
        share = special.betaincinv(shape, other_shape, tail)
        return np.where(self.total(self.positive) > 0, share * scale / (share * scale + (1 - share) * other_scale), 0)

    def finding(self, positive: Float[Array, " strata"]) -> Survey:
        """The same survey with another outcome."""
        return replace(self, positive=positive)

    def negatives(self) -> Survey:
        """One minus a lower limit for the negatives is an upper limit for the positives."""
        return self.finding(self.tested - self.positive)

    @cached_property
    def _gammas(self) -> list[tuple[Array, Array]]:
        """The shape and scale of a gamma for the weighted counts, and of one for the rest plus one heaviest person.

        A lower limit is a quantile of the first as a share of both. Each gamma takes its spread from the weights of the
        people actually in it, so a few positives in a thinly sampled stratum count as few, however much they weigh.
        """
        heaviest, gammas = self.heaviest, []
        for people, extra in ((self.positive, 0), (self.tested - self.positive, heaviest)):
            mean, variance = self.total(self.weights * people) + extra, self.total(self.weights**2 * people) + extra**2
            scale = np.divide(variance, mean, out=heaviest.copy(), where=mean > 0)
            gammas.append((mean / scale, scale))
        return gammas


def crossing(holds: Callable[[Array], Array], low: Array, high: Array, halvings: int) -> Array:
    """For each area, the point from which `holds` is true, by bisection. It is `high` if there is none."""
    for _ in range(halvings):
        middle = (low + high) / 2
        held = holds(middle)
        low, high = np.where(held, low, middle), np.where(held, middle, high)
    return high


def holm(p_values: Array) -> Array:
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
