"""Random numbers as a hash of a seed, a stream and a position.

JAX's own generator costs more than the fitness that it feeds, and takes longer to compile. This one is a few
multiplications that fuse into their consumer.
"""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from epidsl.common.arrays import Array


def _mixed(value: Array) -> Array:
    """MurmurHash3's finalizer: each input bit flips each output bit about half of the time."""
    value = (value ^ (value >> 16)) * np.uint32(0x85EBCA6B)
    value = (value ^ (value >> 13)) * np.uint32(0xC2B2AE35)
    return value ^ (value >> 16)


def stream(seed: Array, number: Array | int) -> Array:
    """A seed for the `number`th use of `seed`."""
    return _mixed(seed + (jnp.asarray(number, np.uint32) + np.uint32(1)) * np.uint32(0x9E3779B9))


def bits(seed: Array, shape: tuple[int, ...]) -> Array:
    position = lax.iota(np.uint32, math.prod(shape)).reshape(shape)
    return _mixed((position * np.uint32(0x9E3779B1)) ^ seed)


def part(drawn: Array, first: int, width: int) -> Array:
    """A uniform float32 in (0, 1) from `width` of the drawn bits, so that one draw can serve several choices."""
    field = ((drawn >> first) & np.uint32(2**width - 1)).astype(np.int32)
    return (field.astype(np.float32) + np.float32(0.5)) * np.float32(2.0**-width)


def uniform(seed: Array, shape: tuple[int, ...]) -> Array:
    return part(bits(seed, shape), 9, 23)


def below(seed: Array, shape: tuple[int, ...], limit: Array | int) -> Array:
    """Whole numbers from 0 to `limit` - 1."""
    return (bits(seed, shape) % jnp.asarray(limit, np.uint32)).astype(np.int32)


def normal(seed: Array, shape: tuple[int, ...]) -> Array:
    """The sum of four uniform bytes, which is near enough to Gaussian for a search."""
    drawn = bits(seed, shape)
    return (sum(part(drawn, first, 8) for first in (0, 8, 16, 24)) - 2) * np.float32(math.sqrt(3))


def rows(values: Array, positions: Array) -> Array:
    """`values[positions]` for positions that were drawn in range, without the checks."""
    return values.at[positions].get(mode="promise_in_bounds", wrap_negative_indices=False)
