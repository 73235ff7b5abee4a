"""Small array routines that skip missing values. Steps run along axis 1."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

Array = Any
"""A NumPy array, or a JAX one while `optimize` traces a model's `predict`."""
Axes = int | tuple[int, ...]


def namespace(*arrays: Array) -> Any:
    """NumPy, unless one of the arrays is JAX's."""
    return np if all(isinstance(array, np.ndarray) for array in arrays) else sys.modules["jax.numpy"]


def mean(values: Array, axes: Axes) -> Array:
    """NaN where all are missing. Like the other summaries here, it keeps the axes."""
    seen = np.isfinite(values)
    count = seen.sum(axes, keepdims=True)
    return np.where(seen, values, 0).sum(axes, keepdims=True) / np.where(count, count, np.nan)


def deviation(values: Array, axes: Axes, lost: int = 0) -> Array:
    """The standard deviation, with `lost` degrees of freedom. Rounding error in a constant counts as 0."""
    centre, count = mean(values, axes), np.isfinite(values).sum(axes, keepdims=True)
    spread = np.sqrt(mean((values - centre) ** 2, axes) * count / np.where(count > lost, count - lost, np.nan))
    return np.where(spread <= 1e-12 * np.abs(centre), 0.0, spread)


def lowest(values: Array, axes: Axes) -> Array:
    return np.fmin.reduce(values, axes, keepdims=True, initial=np.nan)


def highest(values: Array, axes: Axes) -> Array:
    return np.fmax.reduce(values, axes, keepdims=True, initial=np.nan)


def median(values: Array, axes: Axes) -> Array:
    empty = ~np.isfinite(values).any(axes, keepdims=True)
    return np.where(empty, np.nan, np.nanmedian(np.where(empty, 0, values), axes, keepdims=True))


def or_one(scale: Array) -> Array:
    """A scale that is safe to divide by."""
    return np.where(scale > 0, scale, 1.0)


def last_true(mask: Array) -> Array:
    """[S]: each series' last step that is true, or -1."""
    return np.where(mask, np.arange(mask.shape[1]), -1).max(axis=1, initial=-1)


def carried(values: Array) -> Array:
    """Each missing value replaced by the last one before it."""
    xp = namespace(values)
    if xp is np and np.isfinite(values).all():
        return values
    steps = np.arange(values.shape[1]).reshape(-1, *[1] * (values.ndim - 2))
    return xp.take_along_axis(values, xp.maximum.accumulate(xp.where(xp.isfinite(values), steps, 0), axis=1), axis=1)


def filled(values: Array) -> Array:
    """Carried, and before the first value, that value."""
    return carried(carried(values)[:, ::-1])[:, ::-1]


def shifted(values: Array, lag: int) -> Array:
    """Each step's value as it was `lag` steps earlier; a negative lag looks ahead."""
    xp, steps = namespace(values), values.shape[1]
    gap = np.full((len(values), min(abs(lag), steps), *values.shape[2:]), np.nan)
    return xp.concatenate([gap, values[:, : max(steps - lag, 0)]] if lag >= 0 else [values[:, -lag:], gap], axis=1)


def extended(values: Array, steps: int) -> Array:
    """With `steps` missing steps added at the end."""
    return np.concatenate([values, np.full((len(values), steps, *values.shape[2:]), np.nan)], axis=1)
