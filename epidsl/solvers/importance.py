"""Draws from a density of a few dimensions by adaptive multiple importance sampling (Cornuet, Marin, Mira and Robert, 2012).

Each round draws from a Student t that is fitted to the weighted draws so far. Every draw is weighed against the mixture of all
the rounds' proposals, so an early, poor proposal does no harm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float

_DEGREES_OF_FREEDOM = 4
_MOST_ROUNDS = 16
_WANTED_SIZE = 1000
_SIZE_FOR_EACH_DIMENSION = 10


class Proposal(NamedTuple):
    centre: Float[Array, " D"]
    factor: Float[Array, "D D"]
    """F such that F F' is its scale matrix."""

    def draws(self, random: np.random.Generator, count: int) -> Float[Array, "D N"]:
        stretch = np.sqrt(_DEGREES_OF_FREEDOM / random.chisquare(_DEGREES_OF_FREEDOM, count))
        return self.centre[:, None] + self.factor @ random.standard_normal((len(self.centre), count)) * stretch

    def log_density(self, points: Float[Array, "D N"]) -> Float[Array, " N"]:
        """Without the constant that all proposals share."""
        squared = ((np.linalg.inv(self.factor) @ (points - self.centre[:, None])) ** 2).sum(axis=0)
        decay = (_DEGREES_OF_FREEDOM + len(self.centre)) / 2 * np.log1p(squared / _DEGREES_OF_FREEDOM)
        return np.asarray(-np.linalg.slogdet(self.factor)[1] - decay)


class Weighted(NamedTuple):
    points: Float[Array, "D N"]
    weights: Float[Array, " N"]
    """They add up to 1."""

    @property
    def effective_size(self) -> float:
        return float(1 / (self.weights**2).sum())

    def resampled(self, random: np.random.Generator, count: int) -> Float[Array, "D N"]:
        """Equally likely draws in a random order, by systematic resampling."""
        chosen = np.searchsorted(np.cumsum(self.weights), (np.arange(count) + random.random()) / count)
        return self.points[:, random.permutation(np.minimum(chosen, len(self.weights) - 1))]


@np.errstate(all="ignore")
def importance_sample(
    log_densities: Callable[[Array], Array], first: Sequence[Proposal], random: np.random.Generator, count: int
) -> Weighted:
    """Rounds of `count` draws, from each of the `first` proposals and then from fitted ones. Check its `effective_size`."""
    proposals: list[Proposal] = []
    points, heights, mixture = np.empty((len(first[0].centre), 0)), np.empty(0), np.empty(0)
    proposal = first[0]
    for number in range(1, _MOST_ROUNDS + 1):
        new = proposal.draws(random, count)
        proposals.append(proposal)
        of_new = np.logaddexp.reduce([one.log_density(new) for one in proposals])
        mixture = np.append(np.logaddexp(mixture, proposal.log_density(points)), of_new)
        points, heights = np.hstack([points, new]), np.append(heights, log_densities(new))
        sample = Weighted(points, _normalized(heights - mixture))
        if number >= len(first) and not sample.effective_size < _WANTED_SIZE:
            break
        proposal = first[number] if number < len(first) else _fitted(points, heights - mixture, proposal)
    return sample


def _normalized(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def _fitted(points: Array, log_weights: Array, last: Proposal) -> Proposal:
    """The weights are flattened until enough draws count for a covariance to be estimated."""
    for power in 0.7 ** np.arange(20):
        sample = Weighted(points, _normalized(power * log_weights))
        if sample.effective_size >= _SIZE_FOR_EACH_DIMENSION * len(points):
            centre = points @ sample.weights
            scaled = (points - centre[:, None]) * np.sqrt(sample.weights)
            return Proposal(centre, np.transpose(np.linalg.qr(scaled.T, mode="r")))
    return last
