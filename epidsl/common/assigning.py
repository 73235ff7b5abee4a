"""Assignment to part of an array, for code that runs in NumPy and that JAX also traces."""

from __future__ import annotations

import numpy as np

from epidsl.common.arrays import Array, Traceable


def assigned(values: Traceable, where: tuple[object, ...], new: Traceable) -> Array:
    """`values` after `values[where] = new`. NumPy's are changed in place, and JAX's, which cannot be, are copied."""
    if not isinstance(values, np.ndarray):
        return values.at[where].set(new)  # type: ignore[return-value]
    values[where] = new  # type: ignore[index]
    return values
