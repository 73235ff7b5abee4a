"""What each series is fitted to: the newest steps of a curve, or the rows of a surface."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array

WINDOW = 32
FADING = 0.85
"""The weight of each point of a curve, against the next newer one."""
REACH = 10
"""The points of a curve that make one unit of place, which sets the width of a bend."""
KNEE = 0.3
LINEAR = 1e3
"""A knee so high that all errors are absolute."""
BACKLOG = 4
"""A value this many times any other in the newer half of the window is taken for old cases reported at once."""
SURFACE_ROWS = 1000


@dataclass(frozen=True)
class Rows:
    """Arrays that share their first axis."""

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


@dataclass(frozen=True)
class Points(Rows):
    places: Array
    """[S, D, W], from the anchor, in units of the reach."""
    values: Array
    """[S, W], in units of the level."""
    weights: Array
    """[S, W], summing to 1."""
    knee: Array
    """[S]: errors are relative above this value, as on a log scale, and absolute below it."""


@dataclass(frozen=True)
class Frame(Rows):
    """How each series' own coordinates and values become its `Points`."""

    anchor: Array
    """[S, D]."""
    reach: Array
    """[S, D]."""
    level: Array
    """[S]: the typical size of a value."""
    peak: Array
    """[S]: the largest size so far."""


def is_signed(values: Array) -> Array:
    """Whether negative values are part of the signal along the last axis, and not the odd correction to a count."""
    return ~arrays.is_nonnegative(values, -1)[..., 0]


def levels(values: Array) -> Array:
    """Running means over up to a week of steps, so that no single report makes a peak."""
    seen = values[np.isfinite(values)]
    steps = min(max(len(seen) // 8, 1), 7)
    return np.convolve(seen, np.full(steps, 1 / steps), "valid")


def window(pace: int) -> Array:
    """[W]: a curve's places, newest first. Each is the middle of a block of `pace` steps."""
    return -(np.arange(WINDOW) + (pace - 1) / (2 * pace)) / REACH


def of_curves(y: Array, pace: int) -> tuple[Points, Frame]:
    """Each row of `y` is anchored at its last value, and counts steps from its first."""
    signed, first, last = is_signed(y), np.isfinite(y).argmax(axis=1), _last(y)
    y = as_fitted(y, pace)
    steps = last[:, None] - np.arange(WINDOW * pace)
    values = np.where(steps >= 0, np.take_along_axis(y, np.maximum(steps, 0), axis=1), np.nan)
    values = arrays.mean(values.reshape(len(y), WINDOW, pace), 2)[..., 0]
    peak = np.array([np.abs(levels(row)).max() for row in y])
    places = np.broadcast_to(window(pace), (len(y), 1, WINDOW))
    points, level = _weighted(places, values, FADING ** np.arange(WINDOW), np.where(signed, LINEAR, KNEE))
    return points, Frame(1.0 * (last - first)[:, None], np.full((len(y), 1), 1.0 * REACH * pace), level, peak)


def _last(y: Array) -> Array:
    return y.shape[1] - 1 - np.isfinite(y)[:, ::-1].argmax(axis=1)


def as_fitted(y: Array, pace: int) -> Array:
    """Counts without corrections or a backlog. Left whole, one such report on the last day would be read as a new wave."""
    counts, recent = np.maximum(y, 0), np.arange(y.shape[1]) > _last(y)[:, None] - WINDOW // 2 * pace
    second = np.partition(np.nan_to_num(counts) * recent, -2, axis=1)[:, -2, None]
    return np.where(is_signed(y)[:, None], y, np.where(recent & (second > 0), np.minimum(counts, BACKLOG * second), counts))


def of_surface(places: Array, y: Array) -> tuple[Points, Frame]:
    """One series' `places` [N, D] and values [N], anchored at the middle of their range."""
    low, high = places.min(axis=0), places.max(axis=0)
    anchor, reach = (low + high) / 2, arrays.or_one((high - low) / 2)
    # Rows are often sorted by a coordinate, so even intervals could fall into step with another.
    rows = np.argsort(np.arange(len(y)) * 0.618034 % 1)[:SURFACE_ROWS]
    points, level = _weighted(((places[rows] - anchor) / reach).T[None], y[None, rows], np.ones(len(rows)), np.array([LINEAR]))
    return points, Frame(anchor[None], reach[None], level, np.abs(y).max(keepdims=True))


def _weighted(places: Array, values: Array, weights: Array, knee: Array) -> tuple[Points, Array]:
    weights = np.isfinite(values) * weights
    weights /= weights.sum(axis=1, keepdims=True)
    level = np.nansum(weights * np.abs(values), axis=1)
    parts = places, np.nan_to_num(values) / arrays.or_one(level)[:, None], weights, knee
    return Points(*(part.astype(np.float32) for part in parts)), level
