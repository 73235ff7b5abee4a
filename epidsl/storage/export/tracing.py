"""What the programs of all goals share: how they are traced, and the steps of a series that they read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common.arrays import Array, Traceable
from epidsl.language.ir.kinds import ModelNode, TableNode
from epidsl.language.ir.transforms import Diff
from epidsl.storage.export.parts import NoProgram

GAP = 64
"""How many steps before its window a program looks for a value to carry over a gap."""


def in_double_precision() -> AbstractContextManager[None]:
    """Transforms and least squares are fitted in it, and counts in the millions need it."""
    return jax.enable_x64(True)


def traced(function: Callable[..., jax.Array], shapes: Sequence[str], constraints: Sequence[str] = ()) -> jax.export.Exported:
    """`shapes` are the arguments', as in "rows, 2". A name stands for any size that meets the `constraints`."""
    scope = jax.export.SymbolicScope(tuple(constraints))
    arguments = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), np.float64) for shape in shapes]
    try:
        return jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(*arguments)
    except jax.errors.JAXTypeError:
        raise NoProgram("one of its transforms or inputs is computed outside JAX") from None


def untraceable(node: ModelNode) -> NoProgram:
    return NoProgram(f"`{node.op}` predicts with code that JAX cannot trace")


def differenced_steps(node: ModelNode) -> int:
    """The most steps that its `diff`s can use up."""
    return sum(diff.lag for diff in node.walk(Diff, TableNode) if isinstance(diff.lag, int))


def as_model_array(values: Traceable) -> Array:
    """The models' code is typed for NumPy, and the parts that a program calls take JAX's arrays too."""
    return cast(Array, values)


def ending_at(values: Traceable, end: jax.Array | int, steps: int) -> Array:
    """The `steps` along axis 1 that come before `end`, with NaN for any before the first."""
    before = jnp.full((len(values), steps, *values.shape[2:]), jnp.nan)
    return as_model_array(jax.lax.dynamic_slice_in_dim(jnp.concatenate([before, values], axis=1), end, steps, axis=1))
