"""Random numbers as a hash of a seed, a stream and a position.

JAX's own generator costs more than the fitness that it feeds, and takes longer to compile. This one is a few
multiplications that fuse into their consumer. It is good enough for searches, batches and dropout, but not for simulation.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

if TYPE_CHECKING:
    from jax.typing import ArrayLike
    from jaxtyping import Float32, Int32, Shaped, UInt32

Key: TypeAlias = "UInt32[jax.Array, '']"
"""The seed of one draw. The same key gives the same numbers, so each draw takes its own from `stream`."""

# Odd numbers near 2³² over the golden ratio, whose multiples spread evenly (Knuth, The Art of Computer Programming, 6.4).
_STREAM_STRIDE = np.uint32(0x9E3779B9)
_POSITION_STRIDE = np.uint32(0x9E3779B1)


def _mixed(value: UInt32[jax.Array, " *shape"]) -> UInt32[jax.Array, " *shape"]:
    """The finalizer of Appleby's MurmurHash3: each input bit flips each output bit about half of the time."""
    value = (value ^ (value >> 16)) * np.uint32(0x85EBCA6B)
    value = (value ^ (value >> 13)) * np.uint32(0xC2B2AE35)
    return value ^ (value >> 16)


def stream(seed: Key, number: ArrayLike) -> Key:
    """The key for the `number`th use of `seed`, or a key for each of several numbers."""
    return _mixed(seed + (jnp.asarray(number, np.uint32) + np.uint32(1)) * _STREAM_STRIDE)


def bits(key: Key, shape: tuple[int, ...]) -> UInt32[jax.Array, " *shape"]:
    """32 random bits in each cell."""
    position = lax.iota(np.uint32, math.prod(shape)).reshape(shape)
    return _mixed((position * _POSITION_STRIDE) ^ key)


def uniform_from_bits(drawn: UInt32[jax.Array, " *shape"], first: int, width: int) -> Float32[jax.Array, " *shape"]:
    """A number in (0, 1) from `width` of the drawn bits, so that one draw can serve several choices."""
    field = ((drawn >> first) & np.uint32(2**width - 1)).astype(np.int32)
    return (field.astype(np.float32) + np.float32(0.5)) * np.float32(2.0**-width)


def uniform(key: Key, shape: tuple[int, ...]) -> Float32[jax.Array, " *shape"]:
    """Numbers in (0, 1), from as many bits as a float32 holds."""
    return uniform_from_bits(bits(key, shape), first=9, width=23)


def below(key: Key, shape: tuple[int, ...], limit: ArrayLike) -> Int32[jax.Array, " *shape"]:
    """Whole numbers from 0 to `limit` - 1. Each cell may have a limit of its own."""
    return (bits(key, shape) % jnp.asarray(limit, np.uint32)).astype(np.int32)


def near_normal(key: Key, shape: tuple[int, ...]) -> Float32[jax.Array, " *shape"]:
    """The sum of four uniform numbers, scaled to mean 0 and variance 1. It never passes ±3.5, so it has no tails."""
    drawn = bits(key, shape)
    a, b, c, d = (uniform_from_bits(drawn, first, width=8) for first in (0, 8, 16, 24))
    return (a + b + c + d - 2) * np.float32(math.sqrt(3))


def rows(values: Shaped[jax.Array, "N ..."], positions: Int32[jax.Array, " M"]) -> Shaped[jax.Array, "M ..."]:
    """`values[positions]` for positions that were drawn in range, without the checks."""
    return values.at[positions].get(mode="promise_in_bounds", wrap_negative_indices=False)
