"""Random starting weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.models.networks.architectures import GATES, Architecture

if TYPE_CHECKING:
    from jaxtyping import Float

_ACTIVE_RANGE = {"tansig": 2.0, "logsig": 4.0}
"""How far from zero each activation still responds."""


def glorot(architecture: Architecture, seed: int) -> Float[Array, " W"]:
    """Uniform within ±√(6 / (inputs + units)) in each layer, with no bias (Glorot and Bengio, AISTATS 2010)."""
    random, weights = np.random.default_rng(seed), np.zeros(architecture.size)
    for number, (matrix, bias) in enumerate(architecture.layers(weights)):
        gates = architecture.window is not None and number < len(architecture.hidden)
        inputs, columns = matrix.shape
        units = columns // GATES if gates else columns
        matrix[:] = random.uniform(-1, 1, matrix.shape) * np.sqrt(6 / (inputs + units))
        if gates:
            # Forget gates start open, so that early steps reach the output.
            bias[:, units : 2 * units] = 1
    return weights


def nguyen_widrow(architecture: Architecture, seed: int) -> Float[Array, " W"]:
    """Each unit gets a random direction of length 0.7 units^(1/inputs), in active ranges, and biases are evenly spread over
    as much either way (Nguyen and Widrow, International Joint Conference on Neural Networks, 1990).
    """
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
