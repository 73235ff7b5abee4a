"""The LSTM's pass over a window, as a plain time-major scan.

At each step, one matrix takes the inputs and the last output h to the gates i, f, g and o, in that order. Then

    c ← sigmoid(f) c + sigmoid(i) tanh(g),  h ← sigmoid(o) tanh(c),

as in Gers, Schmidhuber and Cummins (Neural Computation 12, 2000).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import lax

from epidsl.common.arrays import Traceable
from epidsl.models.learners.linear import sigmoid
from epidsl.solvers import noise

if TYPE_CHECKING:
    from jaxtyping import Float


def last_output(
    layers: Sequence[tuple[Traceable, Traceable]], x: Traceable, window: tuple[int, int], dropout: float, key: noise.Key | None
) -> Float[jax.Array, "N units"]:
    """The top layer's output after the last step. Given a `key`, a share `dropout` of each layer's outputs is dropped."""
    (steps, channels), rows = window, len(x)
    sequence = jnp.swapaxes(x[:, : steps * channels].reshape(rows, steps, channels), 0, 1)
    at_every_step = x[:, steps * channels :]
    sequence = jnp.concatenate([sequence, jnp.broadcast_to(at_every_step, (steps, *at_every_step.shape))], axis=2)
    for number, (matrix, bias) in enumerate(layers):
        last, sequence = _layer(matrix, bias, sequence)
        if dropout and key is not None:
            kept = (noise.uniform(noise.stream(key, number), sequence.shape) >= dropout).astype(x.dtype) / (1 - dropout)
            last, sequence = last * kept[-1], sequence * kept
    return last


def _layer(
    matrix: Traceable, bias: Traceable, sequence: Float[jax.Array, "T N below"]
) -> tuple[Float[jax.Array, "N units"], Float[jax.Array, "T N units"]]:
    """One layer's last output, and its output at each step."""

    def step(memory: tuple[jax.Array, jax.Array], x: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        output, cell = memory
        input_gate, forget_gate, candidate, output_gate = jnp.split(
            jnp.concatenate([x, output], axis=1) @ matrix + bias, 4, axis=1
        )
        cell = sigmoid(forget_gate) * cell + sigmoid(input_gate) * jnp.tanh(candidate)
        output = sigmoid(output_gate) * jnp.tanh(cell)
        return (output, cell), output

    empty = jnp.zeros((sequence.shape[1], matrix.shape[1] // 4), sequence.dtype)
    (last, _), outputs = lax.scan(step, (empty, empty), sequence)
    return last, outputs
