"""A small quantile network. It trains in a fraction of a second, less than JAX would take to compile it, so it is in NumPy.

Two hidden layers, and a linear path beside them, give a centre m, a log scale s, a skew a and a tail weight b. The quantile
whose normal score is z is m + exp(s) (shape(z) + a z² / 4 + b z³ / 12). Training minimizes the pinball loss over the levels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.forecasts.base import LEVELS

if TYPE_CHECKING:
    from jaxtyping import Float

Weights = dict[str, Array]
WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
_LEVELS = LEVELS.astype(np.float32)
_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)
_BENDS = np.stack([_SCORES**2 / 4, _SCORES**3 / 12])
_LOG_SCALE_LIMIT = 3


@dataclass(frozen=True)
class Examples:
    x: Float[Array, "N D"]
    y: Float[Array, " N"]
    weight: Float[Array, " N"]

    @classmethod
    def of(cls, x: Float[Array, "S O H D"], y: Float[Array, "S O H"], weight: Float[Array, "S O H"]) -> Examples:
        """The rows that have an outcome, with weights that average 1."""
        known = np.isfinite(y)
        weight = weight[known] / weight[known].mean() if known.any() else weight[known]
        return cls(x[known].astype(np.float32), y[known].astype(np.float32), weight.astype(np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        """Columns that a part lacks, at its end, are 0."""
        width = max(part.x.shape[1] for part in parts)
        x = np.zeros((sum(len(part.y) for part in parts), width), np.float32)
        for part, end in zip(parts, np.cumsum([len(part.y) for part in parts]), strict=True):
            x[end - len(part.y) : end, : part.x.shape[1]] = part.x
        return cls(x, np.concatenate([part.y for part in parts]), np.concatenate([part.weight for part in parts]))

    def drawn(self, count: int, random: np.random.Generator) -> Examples:
        rows = random.integers(len(self.y), size=count)
        return Examples(self.x[rows], self.y[rows], self.weight[rows])


@cache
def primed_weights() -> Weights:
    with np.load(WEIGHTS_FILE, allow_pickle=False) as stored:
        return dict(stored)


def starting_weights(inputs: int, hidden: int, seed: int) -> Weights:
    random = np.random.default_rng(seed)
    weights = {
        "first": random.normal(size=(inputs, hidden)) / np.sqrt(inputs),
        "first_bias": np.zeros(hidden),
        "second": random.normal(size=(hidden, hidden)) / np.sqrt(hidden),
        "second_bias": np.zeros(hidden),
        "last": np.zeros((hidden, 4)),
        "last_bias": np.zeros(4),
        "linear": np.zeros((inputs, 4)),
        "shape": _SCORES,
    }
    return {name: values.astype(np.float32) for name, values in weights.items()}


def widened(weights: Weights, inputs: int) -> Weights:
    """With room for more inputs, which as yet have no effect."""
    more = ((0, inputs - len(weights["first"])), (0, 0))
    return weights | {name: np.pad(weights[name], more) for name in ("first", "linear")}


class _Pass:
    """The network's values on some rows, kept for the gradient."""

    def __init__(self, weights: Weights, x: Float[Array, "N D"], kept: Float[Array, "N units"] | float = 1) -> None:
        """`kept` multiplies the first layer's units, for dropout."""
        self.weights, self.x, self.kept = weights, x, kept
        self.first = np.maximum(x @ weights["first"] + weights["first_bias"], 0) * kept
        self.second = np.maximum(self.first @ weights["second"] + weights["second_bias"], 0)
        head = self.second @ weights["last"] + weights["last_bias"] + x @ weights["linear"]
        self.bounded = np.tanh(head[:, 1:2] / _LOG_SCALE_LIMIT)
        self.scale, self.shape = np.exp(_LOG_SCALE_LIMIT * self.bounded), weights["shape"] + head[:, 2:] @ _BENDS
        self.quantiles = head[:, :1] + self.scale * self.shape

    def gradient(self, y: Float[Array, " N"], weight: Float[Array, " N"]) -> Weights:
        """Of the weighted pinball loss, summed over the levels and averaged over the rows."""
        slope = ((y[:, None] < self.quantiles) - _LEVELS) * weight[:, None] / len(y)
        of_shape = slope * self.scale
        of_scale = (of_shape * self.shape).sum(axis=1, keepdims=True) * (1 - self.bounded**2)
        head = np.column_stack([slope.sum(axis=1), of_scale, of_shape @ _BENDS.T])
        second = head @ self.weights["last"].T * (self.second > 0)
        first = second @ self.weights["second"].T * (self.first > 0) * self.kept
        return {
            "first": self.x.T @ first,
            "first_bias": first.sum(axis=0),
            "second": self.first.T @ second,
            "second_bias": second.sum(axis=0),
            "last": self.second.T @ head,
            "last_bias": head.sum(axis=0),
            "linear": self.x.T @ head,
            "shape": of_shape.sum(axis=0),
        }


def quantiles(weights: Weights, x: Float[Array, "*rows D"]) -> Float[Array, "*rows Q"]:
    """At `LEVELS`. Sorting mends any that cross."""
    values = _Pass(weights, x.reshape(-1, x.shape[-1])).quantiles
    return np.sort(values, axis=1).reshape(*x.shape[:-1], len(LEVELS)).astype(float)


def trained(
    start: Weights, sources: Sequence[tuple[Examples, int]], steps: int, rate: float, seed: int, dropout: float = 0
) -> Weights:
    """By Adam with weight decay (Loshchilov and Hutter, 2019). Each batch draws the stated number of rows from each source."""
    random, weights = np.random.default_rng(seed), {name: values.copy() for name, values in start.items()}
    means, squares = ({name: np.zeros_like(values) for name, values in start.items()} for _ in range(2))
    for step in range(1, steps + 1):
        batch = Examples.joined([examples.drawn(count, random) for examples, count in sources if count])
        x = np.pad(batch.x, ((0, 0), (0, len(weights["first"]) - batch.x.shape[1])))
        # The rate falls to nearly nothing over the second half.
        size = rate * min(1, step / 10, 2 * (1 - step / steps) + 0.02)
        kept = (
            (random.random((len(x), len(weights["second"])), np.float32) >= dropout) / np.float32(1 - dropout) if dropout else 1
        )
        for name, slope in _Pass(weights, x, kept).gradient(batch.y, batch.weight).items():
            means[name] += 0.1 * (slope - means[name])
            squares[name] += 0.01 * (slope**2 + 1e-16 - squares[name])
            direction = means[name] / (1 - 0.9**step) / np.sqrt(squares[name] / (1 - 0.99**step))
            weights[name] -= size * (direction + 0.05 * weights[name] if slope.ndim == 2 else direction)
    return weights
