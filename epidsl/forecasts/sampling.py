"""Sample paths that have a forecast's own quantiles, exactly.

A cell's N values are its quantiles at the levels 1 / (N + 1) to N / (N + 1). They are dealt to the paths in the order of joint
scores, which is ensemble copula coupling (Schefzik, Thorarinsdottir and Gneiting 2013).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.forecasts.distribution import Distribution
from epidsl.forecasts.forms import Quantiles

if TYPE_CHECKING:
    from jaxtyping import Float

_LEVEL_SLICES = 200
"""With one path fewer than a multiple of this, each of the hubs' levels is that of a path."""
_ROUNDS_TO_RISE = 8


def path_count(at_least: int) -> int:
    return (at_least // _LEVEL_SLICES + 1) * _LEVEL_SLICES - 1


def sample_quantiles(samples: Float[Array, "*S N"], levels: Float[Array, " Q"]) -> Float[Array, "*S Q"]:
    """The sample at each level, by the rule that made them. It is NaN where any sample is."""
    count, ordered = samples.shape[-1], np.sort(samples, axis=-1)
    ranks = np.clip(np.rint(levels * (count + 1)).astype(int), 1, count)
    return np.where(np.isnan(ordered[..., -1:]), np.nan, ordered[..., ranks - 1])


def sample_paths(distribution: Distribution, scores: Float[Array, "S H N"], seed: int) -> Float[Array, "S H N"]:
    count = scores.shape[-1]
    values = distribution.quantiles(_levels(count))
    if (own := distribution.own_paths(count, seed)) is not None:
        scores = _shaped_like(np.moveaxis(own, 0, -1), scores)
    paths = _dealt(values, scores)
    return paths if distribution.possible.rises_from is None else _rising(paths, values)


def with_quantiles_of(given: Quantiles, paths: Float[Array, "S H N"]) -> Float[Array, "S H N"]:
    """Paths in the same order as these, with another forecast's quantiles. None lies beyond that forecast's outermost ones."""
    return _dealt(given.quantiles(np.clip(_levels(paths.shape[-1]), given.levels[0], given.levels[-1])), paths)


def _levels(count: int) -> Float[Array, " N"]:
    return np.arange(1, count + 1) / (count + 1)


def _dealt(ordered: Array, scores: Array) -> Array:
    """The lowest of `ordered` where the score is lowest, and so on along the last axis."""
    dealt = np.empty(ordered.shape)
    np.put_along_axis(dealt, np.broadcast_to(np.argsort(scores, axis=-1), ordered.shape), ordered, axis=-1)
    return dealt


def _shaped_like(own: Float[Array, "S H N"], scores: Float[Array, "S H N"]) -> Float[Array, "S H N"]:
    """Scores that follow the model's own paths within each series, and the given ones from series to series.

    A model that is fitted to each series alone knows the shape of a path, but not the shocks that the series share.
    """
    by_size = np.take_along_axis(own, np.argsort(own.sum(axis=1, keepdims=True), axis=-1), axis=-1)
    # The given scores also break the ties between whole counts.
    return _dealt(by_size, scores.sum(axis=1, keepdims=True)) + 1e-6 * own.std(axis=-1, keepdims=True) * scores


def _rising(paths: Float[Array, "S H N"], values: Float[Array, "S H N"]) -> Float[Array, "S H N"]:
    """Paths that never fall. One that would trades its value for a higher one, which keeps each step's quantiles."""
    for step in range(1, paths.shape[1]):
        before = paths[:, step - 1]
        for _ in range(_ROUNDS_TO_RISE):
            paths[:, step] = _dealt(values[:, step], np.maximum(paths[:, step], before))
        # What is left to mend by now is a matter of neighbouring ranks.
        paths[:, step] = np.maximum(paths[:, step], before)
    return paths
