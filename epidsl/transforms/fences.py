"""Where a column's outliers begin, by measures that the outliers themselves cannot move."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array

_TAIL = NormalDist().cdf(-3.5)
"""The limit of Iglewicz and Hoaglin (How to Detect and Handle Outliers, 1993) for a score by the median deviation."""
_QUARTILE = NormalDist().inv_cdf(0.75)
_TIMES_THE_USUAL_VALUE = 10
_TIMES_THE_USUAL_DEPARTURE = 20


def fences(values: Array) -> tuple[Array, Array]:
    """The least and greatest values [S, 1, columns] that are no outliers, of `values` [S, rows, columns]."""
    from scipy.special import ndtri, stdtrit

    count, centre = np.isfinite(values).sum(axis=1, keepdims=True), arrays.median(values, 1)
    distances = np.abs(values - centre)
    spread = arrays.median(distances, 1) / _QUARTILE
    # Few rows give a rough spread, so the limit is Student's. The median deviation is about half as efficient as the usual one.
    rows = np.maximum(count, 3)
    limit = -stdtrit((rows - 1) / 2 + 0.5, _TAIL)

    # A long tail widens its own side, as measured short of its outermost tenth, and at least of its last two values.
    skipped = np.minimum(np.maximum(rows // 10, 2), (rows - 1) // 2)
    ordered, normal_score = np.sort(values, axis=1), arrays.or_one(-ndtri((skipped + 1) / (rows + 1)))
    ends = (np.take_along_axis(ordered, np.clip(rank, 0, values.shape[1] - 1), axis=1) for rank in (skipped, count - 1 - skipped))
    below, above = (limit * np.maximum(spread, np.abs(end - centre) / normal_score) for end in ends)

    least = np.where(count < 3, np.inf, np.where(spread > 1e-12 * np.abs(centre), 0, _reach_from_a_tie(distances, centre)))
    return centre - np.maximum(below, least), centre + np.maximum(above, least)


def _reach_from_a_tie(distances: Array, centre: Array) -> Array:
    """Most values are equal, as in a rare flag or daily rainfall, so they have no spread. Only a gross value is then far."""
    departures = np.where(distances > 1e-12 * np.abs(centre), distances, np.nan)
    by_departures = _TIMES_THE_USUAL_DEPARTURE * arrays.median(departures, 1)
    return np.fmin(by_departures, np.where(centre == 0, np.inf, _TIMES_THE_USUAL_VALUE * np.abs(centre)))
