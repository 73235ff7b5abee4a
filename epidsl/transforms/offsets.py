"""The `auto` offset of a logarithm. It is in the values' own unit, so that a change of unit changes no result."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.transforms.base import Block

_MOST_COUNTED = 1e7
"""Past this many of the least step, any values would pass for whole multiples of it."""


def automatic_offset(block: Block, nonnegative: Array) -> Array:
    """One count, if the values are counts in any unit. Otherwise the least positive value if there is a zero, else 0.

    An input that really crosses zero is raised until its lowest value lies one standard deviation above zero.
    """
    values, axes = block.training, block.axes
    least = arrays.lowest(np.where(values > 0, values, np.nan), axes)
    has_zero = (values == 0).any(axes, keepdims=True)
    offset = np.where(arrays.is_whole(values, axes), 1.0, np.nan)
    if block.numerators is not None:
        counts = block.holding(block.numerators).training
        one_count = arrays.median(values / np.where(counts > 0, counts, np.nan), axes)
        offset = np.where(arrays.is_whole(counts, axes) & (one_count > 0), one_count, offset)
    if np.isnan(offset).any():
        step = _common_step(block.by_fit(values))
        # A step as large as the least value, as in a series that doubles, is no sign of counting.
        rescaled_counts = np.isfinite(step) & (has_zero | (step < 0.75 * least))
        offset = np.select([np.isfinite(offset), rescaled_counts, has_zero], [offset, step, np.nan_to_num(least, nan=1.0)], 0.0)
    if block.is_target:
        return offset
    return np.where(nonnegative, offset, arrays.or_one(arrays.deviation(values, axes)) - arrays.lowest(values, axes))


def _common_step(values: Array) -> Array:
    """The least gap between values along axis 1 if all are whole multiples of it, else NaN."""
    gaps = np.diff(np.sort(values, axis=1), axis=1)
    step = arrays.lowest(np.where(gaps > arrays.highest(np.abs(values), 1) / _MOST_COUNTED, gaps, np.nan), 1)
    multiples = values / step
    return np.where((np.abs(multiples - np.round(multiples)) > 0.01).any(axis=1, keepdims=True), np.nan, step)
