"""The LSTM's pass over a window, as a plain time-major scan. Gates are in the order input, forget, candidate, output."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from epidsl.common.arrays import Array
from epidsl.models.learners.linear import sigmoid
from epidsl.solvers import noise


def last_output(layers: list[tuple[Array, Array]], x: Array, window: tuple[int, int], dropout: float, seed: Array) -> Array:
    """[N, units] of the top layer after the last step."""
    (steps, channels), rows = window, len(x)
    sequence = jnp.swapaxes(x[:, : steps * channels].reshape(rows, steps, channels), 0, 1)
    rest = x[:, steps * channels :]
    sequence = jnp.concatenate([sequence, jnp.broadcast_to(rest, (steps, *rest.shape))], axis=2)
    for number, (matrix, bias) in enumerate(layers):
        last, sequence = _layer(matrix, bias, sequence)
        if dropout:
            kept = (noise.uniform(noise.stream(seed, number), sequence.shape) >= dropout).astype(x.dtype) / (1 - dropout)
            last, sequence = last * kept[-1], sequence * kept
    return last


def _layer(matrix: Array, bias: Array, sequence: Array) -> tuple[Array, Array]:
    def step(memory: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        output, cell = memory
        admit, keep, candidate, show = jnp.split(jnp.concatenate([x, output], axis=1) @ matrix + bias, 4, axis=1)
        cell = sigmoid(keep) * cell + sigmoid(admit) * jnp.tanh(candidate)
        output = sigmoid(show) * jnp.tanh(cell)
        return (output, cell), output

    empty = jnp.zeros((sequence.shape[1], matrix.shape[1] // 4), sequence.dtype)
    (last, _), outputs = lax.scan(step, (empty, empty), sequence)
    return last, outputs
