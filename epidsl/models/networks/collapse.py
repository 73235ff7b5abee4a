"""Tells a network that has collapsed from one that is simple because its data are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.models.networks.architectures import Architecture, activated

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_CONSTANT = 0.05
"""Predictions that vary by less than this share of the target's deviation are a constant."""
_LIVE = 1e-3
"""A unit whose output has a smaller deviation than this is dead or saturated."""
_FEW_UNITS = 0.25
"""A layer with at most this share of live units is suspect."""
_MISSED = 0.1
"""The share of a constant's loss that a simple regression must take off a network's."""
_CHANCE = 12
"""Over n rows, chance alone very seldom takes off more than this many nths."""
_MOST_FEATURES = 32
_MOST_KNOTS = 10


def live_share(architecture: Architecture, weights: Float[Array, "R W"], x: Float[Array, "N D"]) -> Float[Array, " R"]:
    """The share of units that respond to the rows `x`, in the hidden layer with the least. 1 for an LSTM."""
    shares = [np.ones(len(weights))]
    if architecture.window is None:
        for matrix, bias in list(architecture.layers(weights))[:-1]:
            x = activated(architecture.activation, x @ matrix + bias)
            shares.append((x.std(axis=1) > _LIVE).mean(axis=1))
    return np.min(shares, axis=0)


def collapsed(
    x: Float[Array, "N D"],
    y: Float[Array, "N K"],
    predicted: Float[Array, "R N K"],
    live: Float[Array, " R"],
    squared: bool,
    surely: bool = False,
) -> Bool[Array, " R"]:
    """Whether each repeat is a constant, or has few live units, although the data hold a pattern that it misses.

    `live` is the `live_share`. The loss is `squared` error, or else absolute.
    `surely` asks for twice the evidence, as is fit for failing a network rather than restarting it.
    """
    verdict = np.zeros(len(predicted), bool)
    for output, rows in enumerate(np.isfinite(y).T):
        if rows.sum() > _CHANCE:
            target, own = y[rows, output], predicted[:, rows, output]
            suspect = (own.std(axis=1) < _CONSTANT * target.std()) | (live <= _FEW_UNITS)
            if suspect.any():
                verdict[suspect] |= _misses_a_pattern(x[rows], target, target - own[suspect], 2 if squared else 1, surely)
    return verdict


def _misses_a_pattern(
    x: Float[Array, "N D"], y: Float[Array, " N"], errors: Float[Array, "R N"], power: int, surely: bool
) -> Bool[Array, " R"]:
    """Whether a regression on the inputs, straight or curved, predicts the errors of rows that it has not seen."""
    least = np.min([np.mean(np.abs(_left_out(design, errors)) ** power, axis=1) for design in _designs(x)], axis=0)
    of_constant = np.mean(np.abs(y - y.mean()) ** power)
    gain = np.mean(np.abs(errors) ** power, axis=1) - least
    needed = max(_MISSED, _CHANCE / len(x))
    if surely:
        # Over few rows, twice the share would be more than the whole loss.
        needed = min(2 * needed, (1 + needed) / 2)
    return (gain > needed * of_constant) & (of_constant > 0)


def _designs(x: Float[Array, "N D"]) -> Iterator[Float[Array, "N features"]]:
    """The inputs as they are, random curves of them all, and, if they are few, a broken line in each by itself."""
    x = (x - arrays.mean(x, 0)) / arrays.or_one(arrays.deviation(x, 0))
    yield x
    random, width = np.random.default_rng(0), min(len(x) // 4, _MOST_FEATURES)
    yield np.tanh(x @ random.normal(size=(x.shape[1], width)) * 1.5 / np.sqrt(x.shape[1]) + random.normal(size=width))
    for column in x.T if x.shape[1] <= _MOST_FEATURES else ():
        knots = np.unique(np.quantile(column, np.linspace(0, 1, min(width, _MOST_KNOTS))))
        yield np.column_stack([np.interp(column, knots, at_knots) for at_knots in np.eye(len(knots))])


def _left_out(design: Float[Array, "N features"], targets: Float[Array, "R N"]) -> Float[Array, "R N"]:
    """A ridge regression's leave-one-out errors: e / (1 - h), for error e and leverage h (Allen, Technometrics 16, 1974)."""
    design = np.column_stack([np.ones(len(design)), design])
    solved = np.linalg.solve(design.T @ design + 0.1 * np.eye(design.shape[1]), design.T)
    return (targets - targets @ design @ solved) / (1 - np.einsum("nd,dn->n", design, solved))
