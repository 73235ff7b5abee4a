"""Shares one area's sample among its strata."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epidsl.common.arrays import Array

LEAST = 2
"""A stratum's variance cannot be estimated from fewer."""


@dataclass(frozen=True)
class Strata:
    """The strata of one area."""

    population: Array
    weights: Array
    floor: float = 0
    """The part of its proportional share that a stratum gets, whatever its weight."""

    @cached_property
    def most(self) -> Array:
        return np.floor(self.population).astype(np.int64)

    @cached_property
    def least(self) -> Array:
        return np.minimum(self.most, LEAST)

    def allocate(self, total: int) -> Array:
        """Each stratum's size, in proportion to the weights as far as the bounds allow, rounded by largest remainder."""
        least, most, weights = self.least, self.most, self.weights
        if self.floor:
            proportional = Strata(self.population, self.population).allocate(total)
            least = np.maximum(least, np.ceil(self.floor * proportional).astype(np.int64))
        filled: Array = np.where(weights > 0, most, least)
        if total >= filled.sum():
            least, weights = filled, self.population
        used = weights > 0
        # The total is linear in the common factor, between the factors at which some stratum meets a bound.
        factors = np.sort(np.r_[0, least[used] / weights[used], most[used] / weights[used]])
        place = bisect_left(factors, total, 1, len(factors) - 1, key=lambda factor: np.clip(factor * weights, least, most).sum())
        below, above = (np.clip(factor * weights, least, most) for factor in factors[[place - 1, place % len(factors)]])
        shares = below + (above - below) * (total - below.sum()) / ((above - below).sum() or 1)
        sizes = np.floor(shares + 1e-9).astype(np.int64)
        remainders = np.where(sizes < most, np.round(shares - sizes, 9), -1)
        sizes[np.argsort(-remainders, kind="stable")[: total - sizes.sum()]] += 1
        return sizes
