"""Estimates and tests for stratified proportions, for all areas at once. Shares here are of positive tests."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from epidsl.view import Array


@dataclass(frozen=True)
class Survey:
    """A value for each sampled stratum. Results have a value for each area."""

    area: Array
    population: Array
    tested: Array
    positive: Array

    def total(self, values: Array) -> Array:
        return np.bincount(self.area, values)

    @cached_property
    def weights(self) -> Array:
        """The share of its area that one tested person stands for."""
        return self.population / self.total(self.population)[self.area] / self.tested

    @cached_property
    def estimate(self) -> Array:
        return np.minimum(self.total(self.weights * self.positive), 1)

    def standard_error(self) -> Array:
        """A stratum with one test has no variance of its own, and borrows its area's."""
        n = self.tested
        p = np.where(n > 1, self.positive / n, self.estimate[self.area])
        return np.sqrt(self.total((self.weights * n) ** 2 * (1 - n / self.population) * p * (1 - p) / np.maximum(n - 1, 1)))

    def effective_size(self) -> Array:
        return 1 / self.total(self.weights**2 * self.tested)

    def u_test(self, null: Array) -> tuple[Array, Array]:
        """The statistic, which is missing at a threshold of 0 or 1, and its upper tail."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = (self.estimate - null) / np.sqrt(null * (1 - null) / self.effective_size())
        return np.where(np.isfinite(statistic), statistic, np.nan), np.nan_to_num(special.ndtr(-statistic), nan=1)

    def exact_test(self, null: Array) -> Array:
        """The level at which the lower confidence limit meets `null`. With equal weights, the binomial tail."""
        (shape, scale), (other_shape, other_scale) = self._gammas(self.positive)
        tail = special.betainc(shape, other_shape, null * other_scale / (null * other_scale + (1 - null) * scale))
        return np.where(self.total(self.positive) > 0, tail, 1)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        """With equal weights, Clopper and Pearson's."""
        return self._lower(self.positive, alpha / 2), 1 - self._lower(self.tested - self.positive, alpha / 2)

    def _lower(self, counts: Array, tail: float) -> Array:
        (shape, scale), (other_shape, other_scale) = self._gammas(counts)
        share = special.betaincinv(shape, other_shape, tail)
        return np.where(self.total(counts) > 0, share * scale / (share * scale + (1 - share) * other_scale), 0)

    def _gammas(self, counts: Array) -> list[tuple[Array, Array]]:
        """The shape and scale of a gamma for the weighted counts, and of one for the rest plus one heaviest person.

        A lower limit is a quantile of the first as a share of both. Each gamma takes its spread from the weights of the
        people actually in it, so a few positives in a thinly sampled stratum count as few, however much they weigh.
        """
        heaviest = np.zeros(len(self.estimate))
        np.maximum.at(heaviest, self.area, self.weights)
        gammas = []
        for people, extra in ((counts, 0), (self.tested - counts, heaviest)):
            mean, variance = self.total(self.weights * people) + extra, self.total(self.weights**2 * people) + extra**2
            scale = np.divide(variance, mean, out=heaviest.copy(), where=mean > 0)
            gammas.append((mean / scale, scale))
        return gammas


def holm(p_values: Array) -> Array:
    order, adjusted = np.argsort(p_values), np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
