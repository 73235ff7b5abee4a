"""The networks as functions of one flat vector of weights, which is what searches and trainers work on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from epidsl.common.arrays import namespace
from epidsl.models.learners.linear import sigmoid

if TYPE_CHECKING:
    import jax
    from jaxtyping import Float

    from epidsl.solvers.noise import Key

A = TypeVar("A", np.ndarray, "jax.Array")
"""A network predicts in NumPy, and is trained in JAX."""
GATES = 4
"""Of each LSTM unit: input, forget, candidate and output."""
_TINY = 150
"""Up to this many weights, a search is quicker with `forward_tiny`."""


def activated(name: str, values: A) -> A:
    xp = namespace(values)
    match name:
        case "tansig":
            return xp.tanh(values)
        case "logsig":
            return sigmoid(values)
        case "relu":
            return xp.where(values > 0, values, 0)
    return values


@dataclass(frozen=True)
class Architecture:
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "tansig"
    output: str = "linear"
    window: tuple[int, int] | None = None
    """For an LSTM, the steps and channels at the start of each row. The rest of the row is seen at every step."""
    dropout: float = 0.0

    @property
    def widths(self) -> tuple[int, ...]:
        """The inputs seen at once, and the units of each hidden layer."""
        steps, channels = self.window or (1, 0)
        return (self.inputs - (steps - 1) * channels, *self.hidden)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's inputs and outputs. An LSTM layer reads its own last output too, and has four gates a unit."""
        layers = [(below + units, GATES * units) if self.window else (below, units) for below, units in pairwise(self.widths)]
        return [*layers, (self.widths[-1], self.outputs)]

    @property
    def size(self) -> int:
        return sum((rows + 1) * columns for rows, columns in self.shapes)

    def layers(self, weights: A) -> Iterator[tuple[A, A]]:
        """Each layer's matrix [.., in, out] and bias [.., 1, out], from weights [.., size]."""
        first = 0
        for rows, columns in self.shapes:
            layer = weights[..., first : first + (rows + 1) * columns].reshape(*weights.shape[:-1], rows + 1, columns)
            first += (rows + 1) * columns
            yield layer[..., :-1, :], layer[..., -1:, :]

    def forward(self, weights: A, x: A, dropout_key: Key | None = None) -> A:
        """[.., N, outputs] from weights [.., size] and rows [.., N, inputs]. Without a key there is no dropout."""
        return self.through(list(self.layers(weights)), x, dropout_key)

    def through(self, layers: list[tuple[A, A]], x: A, dropout_key: Key | None = None) -> A:
        """`forward` for weights that are already split into layers."""
        *hidden, (matrix, bias) = layers
        if self.window is not None:
            from epidsl.models.networks.recurrent import last_output

            top: Any = last_output(hidden, x, self.window, self.dropout, dropout_key)
            return activated(self.output, top @ matrix + bias)
        for hidden_matrix, hidden_bias in hidden:
            x = activated(self.activation, x @ hidden_matrix + hidden_bias)
        return activated(self.output, x @ matrix + bias)

    @property
    def is_tiny(self) -> bool:
        return self.window is None and len(self.hidden) == 1 and self.outputs == 1 and self.size <= _TINY

    def forward_tiny(self, population: Float[jax.Array, "P W"], x: Float[jax.Array, "N D"]) -> Float[jax.Array, "P N 1"]:
        """`forward` for many tiny networks. With the products written out, all of it compiles to one loop over the rows."""
        (units,), columns = self.hidden, x.T
        *slopes, bias = (population[:, row * units : (row + 1) * units, None] for row in range(self.inputs + 1))
        hidden = activated(self.activation, sum((slope * column for slope, column in zip(slopes, columns, strict=True)), bias))
        output_slopes, output_bias = population[:, -units - 1 : -1], population[:, -1:]
        total = sum((hidden[:, unit] * output_slopes[:, unit, None] for unit in range(units)), output_bias)
        return activated(self.output, total)[..., None]
