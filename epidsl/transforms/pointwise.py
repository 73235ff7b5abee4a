"""Transforms that map each value by itself, in order, so that quantiles invert too."""

from __future__ import annotations

import numpy as np

from epidsl import arrays
from epidsl.arrays import Array, namespace
from epidsl.ir import transforms as ir
from epidsl.ir.printing import label
from epidsl.transforms.base import Block, Rule, State, T, implements

# exp overflows a little above this.
_LARGEST_EXPONENT = 700.0


class _Affine(Rule[T]):
    def apply(self, state: State, block: Block) -> Block:
        return block.holding((block.values - state["centre"]) / arrays.or_one(state["unit"]) + state["lands"])

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        return (predicted - state["lands"]) * state["unit"] + state["centre"]


@implements(ir.MinMax)
class MinMax(_Affine[ir.MinMax]):
    def fit(self, block: Block, seed: int) -> State:
        low, high = arrays.lowest(block.training, block.axes), arrays.highest(block.training, block.axes)
        return {"centre": low, "unit": (high - low) / (self.node.high - self.node.low), "lands": self.node.low}


@implements(ir.ZScore)
class ZScore(_Affine[ir.ZScore]):
    def fit(self, block: Block, seed: int) -> State:
        values = block.training
        return {"centre": arrays.mean(values, block.axes), "unit": arrays.deviation(values, block.axes), "lands": 0.0}


def _log(values: Array) -> Array:
    """Missing where there is no logarithm."""
    xp = namespace(values)
    return xp.where(values > 0, xp.log(xp.where(values > 0, values, 1.0)), np.nan)


def _exp(values: Array) -> Array:
    xp = namespace(values)
    return xp.exp(xp.minimum(values, _LARGEST_EXPONENT))


def signed_power(values: Array, exponent: Array | float) -> Array:
    xp = namespace(values)
    return xp.sign(values) * xp.abs(xp.where(values == 0, 1.0, values)) ** exponent


@implements(ir.Log)
class Log(Rule[ir.Log]):
    def apply(self, state: State, block: Block) -> Block:
        return block.holding(_log(block.values + self.node.offset))

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        return _exp(predicted) - self.node.offset


@implements(ir.Power)
class Power(Rule[ir.Power]):
    def apply(self, state: State, block: Block) -> Block:
        return block.holding(signed_power(block.values, self.node.exponent))

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        return signed_power(predicted, 1 / self.node.exponent)


@implements(ir.BoxCox)
class BoxCox(Rule[ir.BoxCox]):
    def fit(self, block: Block, seed: int) -> State:
        # A count may be zero later, though it never has been.
        zeros = (block.training == 0).any(block.axes, keepdims=True) | ~(block.training % 1 > 0).any(block.axes, keepdims=True)
        offset = zeros * 1.0 if self.node.offset == "auto" else np.full(zeros.shape, self.node.offset)
        logs = _log(block.training + offset)
        logs = logs - arrays.mean(logs, block.axes)
        # With the geometric mean at 1, the likelihood peaks where the variance is least, and that is convex.
        low, high = np.zeros(offset.shape), np.full(offset.shape, 2.0)
        for _ in range(30):
            left, right = (2 * low + high) / 3, (low + 2 * high) / 3
            falling = arrays.deviation(_box_cox(logs, right), block.axes) <= arrays.deviation(_box_cox(logs, left), block.axes)
            low, high = np.where(falling, left, low), np.where(falling, high, right)
        return {"offset": offset, "exponent": np.round((low + high) / 2, 4)}

    def apply(self, state: State, block: Block) -> Block:
        return block.holding(_box_cox(_log(block.values + state["offset"]), state["exponent"]))

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        xp, exponent = namespace(predicted), state["exponent"]
        logs = xp.log(xp.maximum(exponent * predicted + 1, 1e-300)) / arrays.or_one(exponent)
        return _exp(xp.where(exponent > 0, logs, predicted)) - state["offset"]

    def describe(self, state: State) -> dict[str, Array]:
        return {"boxcox_exponent": state["exponent"][:, 0, 0]}


def _box_cox(logs: Array, exponent: Array) -> Array:
    xp = namespace(logs)
    return xp.where(exponent > 0, xp.expm1(exponent * logs) / arrays.or_one(exponent), logs)


@implements(ir.Per)
class Per(Rule[ir.Per]):
    def _base(self, block: Block, first: int, steps: int) -> Array:
        if block.view.borrowed:
            return np.ones((1, 1, 1))
        column = block.view.inputs[label(self.node.column)]
        column = (arrays.carried(column) if block.view.ordered else column)[:, first : first + steps, None]
        return namespace(column).where(column > 0, column / self.node.unit, np.nan)

    def apply(self, state: State, block: Block) -> Block:
        return block.holding(block.values / self._base(block, 0, block.values.shape[1]))

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        return predicted * self._base(before, first, predicted.shape[2])
