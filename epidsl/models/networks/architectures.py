"""The networks as functions of one flat vector of weights, which is what searches and trainers work on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.models.learners.linear import sigmoid

_TINY = 150


def activated(name: str, values: Array) -> Array:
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
        layers = [(below + units, 4 * units) if self.window else (below, units) for below, units in pairwise(self.widths)]
        return [*layers, (self.widths[-1], self.outputs)]

    @property
    def size(self) -> int:
        return sum((rows + 1) * columns for rows, columns in self.shapes)

    def layers(self, weights: Array) -> Iterator[tuple[Array, Array]]:
        """Each layer's matrix [.., in, out] and bias [.., 1, out], from weights [.., size]."""
        first = 0
        for rows, columns in self.shapes:
            layer = weights[..., first : first + (rows + 1) * columns].reshape(*weights.shape[:-1], rows + 1, columns)
            first += (rows + 1) * columns
            yield layer[..., :-1, :], layer[..., -1:, :]

    def forward(self, weights: Array, x: Array, seed: Array = None) -> Array:
        """[.., N, outputs]. A `seed` turns dropout on."""
        return self.through(list(self.layers(weights)), x, seed)

    def through(self, layers: list[tuple[Array, Array]], x: Array, seed: Array = None) -> Array:
        *hidden, (matrix, bias) = layers
        if self.window is not None:
            from epidsl.models.networks.recurrent import last_output

            x = last_output(hidden, x, self.window, self.dropout if seed is not None else 0.0, seed)
        else:
            for layer in hidden:
                x = activated(self.activation, x @ layer[0] + layer[1])
        return activated(self.output, x @ matrix + bias)

    @property
    def is_tiny(self) -> bool:
        return self.window is None and len(self.hidden) == 1 and self.outputs == 1 and self.size <= _TINY

    def forward_tiny(self, population: Array, x: Array) -> Array:
        """[P, N, 1] for weights [P, size]. With the products written out, all of it compiles to one loop over the rows."""
        (units,), columns = self.hidden, x.T
        *slopes, bias = (population[:, row * units : (row + 1) * units, None] for row in range(self.inputs + 1))
        hidden = activated(self.activation, sum((slope * column for slope, column in zip(slopes, columns, strict=True)), bias))
        total = sum((hidden[:, unit] * population[:, unit - units - 1, None] for unit in range(units)), population[:, -1:])
        return activated(self.output, total)[..., None]


_ACTIVE_RANGE = {"tansig": 2.0, "logsig": 4.0}


def glorot(architecture: Architecture, seed: int) -> Array:
    random, weights = np.random.default_rng(seed), np.zeros(architecture.size)
    for number, (matrix, bias) in enumerate(architecture.layers(weights)):
        gates = architecture.window is not None and number < len(architecture.hidden)
        rows, columns = matrix.shape
        matrix[:] = random.uniform(-1, 1, matrix.shape) * np.sqrt(6 / (rows + (columns / 4 if gates else columns)))
        if gates:
            # Forget gates start open, so that early steps reach the output.
            bias[:, columns // 4 : columns // 2] = 1
    return weights


def nguyen_widrow(architecture: Architecture, seed: int) -> Array:
    random, weights = np.random.default_rng(seed), np.zeros(architecture.size)
    names = [*[architecture.activation] * len(architecture.hidden), architecture.output]
    for name, (matrix, bias) in zip(names, architecture.layers(weights), strict=True):
        inputs, units = matrix.shape
        matrix[:] = random.uniform(-1, 1, matrix.shape)
        if name == "linear":
            bias[:] = random.uniform(-1, 1, units)
            continue
        length = 0.7 * units ** (1 / inputs) * _ACTIVE_RANGE.get(name, 1.0)
        matrix *= length / np.linalg.norm(matrix, axis=0)
        bias[:] = length * np.linspace(-1, 1, units) * np.sign(matrix[0]) if units > 1 else 0
    return weights
