"""Where there were training data: in each input's range, and in the combinations that the inputs took together.

A row is inside if it is about as near to some training row as the training rows are to each other. Distances are
Mahalanobis's, so that leaving a tight linear tie counts as far, and are to the nearest row, so that the gap between two
clusters and the inside of a curve do too. Among many inputs a broken tie between two would hardly show in one distance, so
it is also taken for the pairs that depend most on each other. Every limit is set by how far held-out training rows fall.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd

from epidsl.common import arrays
from epidsl.common.arrays import Array

_KEPT_ROWS = 1000
_JOINT_INPUTS = 500
"""Inputs after these are held to their ranges only."""
_MOST_PAIRS = 12
_MOST_LEVELS = 20
_FOLDS = 5
_COVERED = 0.99
"""The share of held-out training rows that a limit must take in."""
_SLACK = 1.5
"""A corner of evenly filled ranges is up to this much farther from the data than the loneliest rows are."""
_LEAST_RADIUS = 0.1
"""In standard deviations. However dense the data, a gap this small is no hole."""
_LEAST_MARGIN = 0.05
"""As a share of an input's range."""
_LEAST_VARIANCE = 1e-8
"""Of standardized inputs in any direction, so that an exact tie has a width."""
_BLOCK = 64
"""Rows that are compared with the kept ones at a time, few enough to stay in the processor's cache."""


class Neighbourhood:
    """The training rows as some of the inputs see them."""

    def __init__(self, rows: Array) -> None:
        typical = _without_wild(rows)
        self.centre, std = typical.mean(axis=0), arrays.or_one(arrays.deviation(typical, 0)[0])
        standard = (typical - self.centre) / std
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        self.whitening = axes / np.sqrt(np.maximum(variances, _LEAST_VARIANCE)) / std[:, None]
        self.points = (rows - self.centre) @ self.whitening
        self._closeness = np.vstack([self.points.T, -(self.points**2).sum(axis=1) / 2]).copy()

    def offsets(self, rows: Array) -> Array:
        """From the nearest training row to each row, along axes on which the training rows have a deviation of 1."""
        placed = (rows - self.centre) @ self.whitening
        # The nearest point p to x has the largest x·p - |p|² / 2. For so few points, that is as quick as a k-d tree.
        extended, nearest = np.c_[placed, np.ones(len(placed))], np.empty(len(placed), int)
        for first in range(0, len(placed), _BLOCK):
            nearest[first : first + _BLOCK] = (extended[first : first + _BLOCK] @ self._closeness).argmax(axis=1)
        return placed - self.points[nearest]


@dataclass(frozen=True, eq=False)
class Support:
    """All arrays of rows are [rows, inputs], with NaN where missing. A check that needs a missing value is passed."""

    low: Array
    high: Array
    """[inputs]: each one's range, with a margin."""
    levels: Array
    """[inputs, levels], filled out with NaN: the values of each input that took only a few."""
    rows: Array
    """Some of the training rows."""
    groups: Array
    """[groups, inputs]: masks of the inputs that are judged together."""
    radii: Array
    """[groups]: how far from a training row is still inside."""

    @classmethod
    def fit(cls, rows: Array, together: Iterable[Sequence[int]] = ()) -> Support:
        """`together` lists more groups of inputs to judge, besides all of them and the dependent pairs."""
        low, high = _ranges(rows)
        kept = rows[np.random.default_rng(0).permutation(len(rows))[:_KEPT_ROWS], :_JOINT_INPUTS]
        varied = np.flatnonzero(arrays.deviation(kept, 0)[0] > 0)
        pairs = varied[_dependent_pairs(kept[:, varied])]
        wanted = dict.fromkeys(tuple(np.intersect1d(list(group), varied)) for group in (varied, *together, *pairs))
        distances = {group: found for group in wanted if (found := _held_out_distances(kept[:, list(group)])) is not None}
        groups = np.array([np.isin(np.arange(kept.shape[1]), group) for group in distances], bool)
        groups = groups.reshape(len(distances), kept.shape[1])
        return cls(low, high, _levels(rows[:, :_JOINT_INPUTS], kept), kept, groups, _radii(list(distances.values())))

    def state(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Array]) -> Support:
        return cls(**state)

    def outside(self, rows: Array) -> Array:
        """[rows]: whether each lies outside the training data."""
        out_of_range = (rows < self.low) | (rows > self.high)
        return np.asarray(out_of_range.any(axis=1) | (self.distances(rows) > 1).any(axis=1))

    def distances(self, rows: Array) -> Array:
        """[rows, groups]: from the nearest training row, where 1 is the edge of the support."""
        distances = np.zeros((len(rows), len(self.groups)))
        for group, complete, offsets in self._offsets(rows):
            distances[complete, group] = np.linalg.norm(offsets, axis=1)
        return distances / self.radii

    def slopes(self, rows: Array) -> Array:
        """[rows, groups, inputs]: the gradient of `distances`."""
        slopes = np.zeros((len(rows), len(self.groups), rows.shape[1]))
        for group, complete, offsets in self._offsets(rows):
            directions = offsets / arrays.or_one(np.linalg.norm(offsets, axis=1, keepdims=True))
            cells = complete[:, None], group, np.flatnonzero(self.groups[group])
            slopes[cells] = directions @ self._neighbourhoods[group].whitening.T / self.radii[group]
        return slopes

    @cached_property
    def _neighbourhoods(self) -> list[Neighbourhood]:
        return [Neighbourhood(_complete(self.rows[:, group])) for group in self.groups]

    def _offsets(self, rows: Array) -> Iterable[tuple[int, Array, Array]]:
        rows = self._at_levels(rows[:, :_JOINT_INPUTS])
        for group, neighbourhood in enumerate(self._neighbourhoods):
            own = rows[:, self.groups[group]]
            complete = np.flatnonzero(np.isfinite(own).all(axis=1))
            yield group, complete, neighbourhood.offsets(own[complete])

    def _at_levels(self, rows: Array) -> Array:
        """A dose between two that an experiment tried counts as the nearer one, and not as a gap in the data."""
        rows = rows.copy()
        for column in np.flatnonzero(np.isfinite(self.levels[:, 0])):
            levels, values = self.levels[column][np.isfinite(self.levels[column])], rows[:, column]
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
            rows[:, column] = np.where(np.isnan(values), np.nan, nearest)
        return rows


def _complete(rows: Array) -> Array:
    return rows[np.isfinite(rows).all(axis=1)]


def _without_wild(rows: Array) -> Array:
    """One reading of 9999 would otherwise set its input's scale, and hide all that the other rows show."""
    low, high = np.quantile(rows, [0.02, 0.98], axis=0, method="nearest")
    wild = ((high > low) & (np.abs(rows - (low + high) / 2) > 5 * (high - low))).any(axis=1)
    return rows if wild.mean() > 0.1 else rows[~wild]


def _ranges(rows: Array) -> tuple[Array, Array]:
    """Each input's range, widened until nearly every row lies within the ranges of the other rows."""
    low, high = arrays.lowest(rows, 0)[0], arrays.highest(rows, 0)[0]
    beyond = np.zeros(max(len(rows), 1))
    for column in np.flatnonzero(high > low):
        for values in (rows[:, column], -rows[:, column]):
            top = np.nanargmax(values)
            second, bottom = np.nanmax(np.delete(values, top)), np.nanmin(values)
            if second > bottom:
                beyond[top] = max(beyond[top], (values[top] - second) / (second - bottom))
    margin = max(_LEAST_MARGIN, np.quantile(beyond, _COVERED, method="higher")) * (high - low)
    return low - margin, high + margin


def _levels(rows: Array, kept: Array) -> Array:
    levels = np.full((kept.shape[1], _MOST_LEVELS), np.nan)
    for column, values in enumerate(kept.T):
        most = min(_MOST_LEVELS, np.isfinite(values).sum() // 3)
        # The kept rows rule most inputs out cheaply, but may lack a rare level.
        if len(np.unique(values[np.isfinite(values)])) <= most:
            distinct = np.unique(rows[np.isfinite(rows[:, column]), column])
            if len(distinct) <= most:
                levels[column, : len(distinct)] = distinct
    return levels


def _dependent_pairs(rows: Array) -> Array:
    """[pairs, 2]: each input with the one that it depends on most, the strongest first, unless that could be chance.

    The statistic is that of a smooth test of independence: n times the summed squared correlations between the first three
    powers of two inputs' ranks, made orthonormal. It is about χ² with 9 degrees of freedom, and sees curves and rings too.
    """
    count, inputs = rows.shape
    if inputs < 3 or count < 4:
        return np.empty((0, 2), int)
    ranks = pd.DataFrame(rows).rank(pct=True).fillna(0.5).to_numpy()
    bases, sizes, _ = np.linalg.svd((powers := ranks.T[..., None] ** [1, 2, 3]) - powers.mean(axis=1, keepdims=True), False)
    # A flag has one shape, not three.
    shapes = np.where(sizes[:, None] > 1e-9, bases, 0).transpose(1, 0, 2).reshape(count, -1)
    statistic = count * ((shapes.T @ shapes) ** 2).reshape(inputs, 3, inputs, 3).sum(axis=(1, 3))
    np.fill_diagonal(statistic, 0)
    pairs = np.unique(np.sort(np.c_[np.arange(inputs), statistic.argmax(axis=1)]), axis=0)
    strength = statistic[pairs[:, 0], pairs[:, 1]]
    order = np.argsort(-strength, kind="stable")[:_MOST_PAIRS]
    # By Laurent and Massart's bound, such a χ² passes this limit with a chance below 5%, over all pairs together.
    surprise = np.log(inputs**2 / 0.1)
    return pairs[order[strength[order] > 9 + 6 * np.sqrt(surprise) + 2 * surprise]]


def _held_out_distances(rows: Array) -> Array | None:
    """Of each row from the other folds, or None if too few rows are complete to show how these inputs go together."""
    complete = np.flatnonzero(np.isfinite(rows).all(axis=1))
    if not rows.shape[1] or len(complete) < max(2 * rows.shape[1], 2 * _FOLDS):
        return None
    distances = np.zeros(len(rows))
    for held in np.array_split(complete, _FOLDS):
        distances[held] = np.linalg.norm(Neighbourhood(rows[np.setdiff1d(complete, held)]).offsets(rows[held]), axis=1)
    return distances


def _radii(distances: list[Array]) -> Array:
    """One for each group, widened together until nearly every held-out row is within all of them."""
    if not distances:
        return np.empty(0)
    held_out = np.column_stack(distances)
    radii = np.maximum(_SLACK * np.quantile(held_out, _COVERED, axis=0, method="lower"), _LEAST_RADIUS)
    return radii * max(1, np.quantile((held_out / radii).max(axis=1), _COVERED, method="higher"))
