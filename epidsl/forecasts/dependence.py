"""How a model's errors go together over horizons and series, as a copula from which sample paths take their order.

The correlation is separable: that of two cells is the correlation of their horizons times that of their series. Both are
estimated from the normal scores of the backtest errors. No matrix of series by series is formed, so a panel may be large.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_PRIOR_ERRORS = 4
"""How many errors the guess of a random walk is worth, beside those seen at two horizons."""
_PRIOR_ORIGINS = 20
"""With this many origins, each pair of series' own correlation counts as much as the mean of their group's."""
_MOST_PATTERNS = 120


class Copula:
    """Draws `count` joint scores for each cell. Only their order within a cell matters."""

    def __init__(
        self,
        errors: Float[Array, "O S H"],
        spread: Float[Array, " S"],
        groupings: Sequence[Int[Array, " S"]],
        count: int,
        random: np.random.Generator,
    ) -> None:
        """`spread` is the width of each series' forecast. `groupings` are nested, from the whole panel to its smallest groups."""
        scores = _normal_scores(errors)
        horizon, self._random = scores.shape[2], random
        self._over_horizons = np.linalg.cholesky(horizon_correlation(scores)).astype(np.float32)
        patterns = _patterns(scores)
        origins = int(np.isfinite(scores).any(axis=(1, 2)).sum())
        pairwise = origins / (origins + _PRIOR_ORIGINS)

        # Each series loads on the past patterns of error, and on a shock of each group that it is in. Either gives a sum of
        # series the variance that it has had; the groups' shocks do so without the chance correlations of few origins.
        shared = np.maximum.accumulate([0.0, *(mean_correlation(patterns, spread, groups) for groups in groupings)])
        self._loadings = (np.sqrt(pairwise) * patterns).astype(np.float32)
        self._group_loadings = np.sqrt((1 - pairwise) * np.diff(shared)).astype(np.float32)
        own_variance = 1 - pairwise * (patterns**2).sum(axis=1) - (1 - pairwise) * shared[-1]
        self._own_loadings = np.sqrt(np.maximum(own_variance, 1e-6)).astype(np.float32)

        # The size of what is shared is itself known only from those origins, which gives it Student's tails.
        freedom = max(origins, 3)
        doubt = np.sqrt(freedom / random.chisquare(freedom, count)).astype(np.float32)
        self._groupings = groupings
        self._pattern_shocks = doubt * self._normal(patterns.shape[1], horizon, count)
        self._group_shocks = [doubt * self._normal(int(groups.max()) + 1, horizon, count) for groups in groupings]

    def _normal(self, *shape: int) -> Array:
        return self._random.standard_normal(shape, np.float32)

    def scores(self, series: Int[Array, " K"]) -> Float[Array, "K H N"]:
        """For some of the series. Those of separate calls go together as those of one call do."""
        shocks = self._own_loadings[series, None, None] * self._normal(len(series), *self._pattern_shocks.shape[1:])
        shocks += np.tensordot(self._loadings[series], self._pattern_shocks, 1)
        for loading, groups, group_shocks in zip(self._group_loadings, self._groupings, self._group_shocks, strict=True):
            shocks += loading * group_shocks[groups[series]]
        return self._over_horizons @ shocks


def _normal_scores(errors: Float[Array, "O S H"]) -> Float[Array, "O S H"]:
    """Each error as the normal quantile of its rank at its horizon (van der Waerden), so that no outlier decides."""
    from scipy.special import ndtri

    scores = np.full(errors.shape, np.nan)
    for step in range(errors.shape[2]):
        known = np.isfinite(errors[..., step])
        _, place, ties = np.unique(errors[..., step][known], return_inverse=True, return_counts=True)
        mid_ranks = np.cumsum(ties) - (ties - 1) / 2
        scores[..., step][known] = ndtri(mid_ranks / (known.sum() + 1))[place]
    return scores


def horizon_correlation(scores: Float[Array, "O S H"]) -> Float[Array, "H H"]:
    """Pooled over origins and series. Where errors are few it nears that of a random walk, sqrt(min(h, k) / max(h, k))."""
    rows = scores.reshape(-1, scores.shape[2])
    known, values = np.isfinite(rows).astype(float), np.nan_to_num(rows)
    pairs, squares = known.T @ known, (values**2).T @ known
    seen = values.T @ values / np.maximum(np.sqrt(squares * squares.T), 1e-12)
    steps = np.arange(1, rows.shape[1] + 1)
    walk = np.sqrt(np.minimum.outer(steps, steps) / np.maximum.outer(steps, steps))
    blend = (pairs * seen + _PRIOR_ERRORS * walk) / (pairs + _PRIOR_ERRORS)
    np.fill_diagonal(blend, 1)
    # Pairs of horizons are known from different origins, so the blend need not be positive definite.
    eigenvalues, eigenvectors = np.linalg.eigh(blend)
    covariance = (eigenvectors * np.maximum(eigenvalues, 1e-4)) @ eigenvectors.T
    deviations = np.sqrt(np.diag(covariance))
    return covariance / np.outer(deviations, deviations)


def _patterns(scores: Float[Array, "O S H"]) -> Float[Array, "S P"]:
    """Past errors of the whole panel, scaled so that the product of two series' rows is their correlation.

    A series with no errors has a row of zeros. Of many patterns, an even selection over origins and horizons is kept.
    """
    columns = scores.transpose(1, 2, 0).reshape(scores.shape[1], -1)
    columns = np.nan_to_num(columns[:, np.isfinite(columns).any(axis=0)])
    if columns.shape[1] > _MOST_PATTERNS:
        columns = columns[:, np.linspace(0, columns.shape[1] - 1, _MOST_PATTERNS).astype(int)]
    return columns / np.maximum(np.linalg.norm(columns, axis=1, keepdims=True), 1e-12)


def mean_correlation(patterns: Float[Array, "S P"], spread: Float[Array, " S"], groups: Int[Array, " S"]) -> float:
    """The one correlation within groups that gives their sums the variance that the patterns give them, from 0 to 1."""
    weights = np.where(patterns.any(axis=1), np.nan_to_num(spread), 0)
    sums = np.zeros((groups.max() + 1, patterns.shape[1]))
    np.add.at(sums, groups, weights[:, None] * patterns)
    if_independent, if_identical = np.sum(weights**2), np.sum(np.bincount(groups, weights) ** 2)
    if if_identical <= if_independent * (1 + 1e-9):
        return 0.0
    return float(np.clip((np.sum(sums**2) - if_independent) / (if_identical - if_independent), 0, 1))
