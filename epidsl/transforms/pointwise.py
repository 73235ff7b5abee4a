"""Transforms that map each value by itself, in order, so that quantiles invert too."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.common.states import State
from epidsl.language.ir import transforms as ir
from epidsl.language.ir.printing import label
from epidsl.transforms.base import Block, Rule, T, implements
from epidsl.transforms.offsets import automatic_offset
from epidsl.views.history import History

# exp overflows a little above this.
_LARGEST_EXPONENT = 700.0


class Affine(State):
    """A value at `centre` is mapped to `lands`, and a step of `unit` to 1."""

    centre: Array
    unit: Array
    lands: float


class Signs(State):
    nonnegative: Array | None = None
    """Whether each target cannot be negative but for corrections. None for inputs, and in the oldest saved models."""


class Offset(Signs):
    """The oldest saved models lack `least`, and those of `log` lack `offset` too."""

    offset: Array | None = None
    least: Array | None = None
    """The lowest training value that has a logarithm."""


class Exponent(Offset):
    offset: Array
    exponent: Array


class _Affine(Rule[T, Affine]):
    def apply(self, state: Affine, block: Block) -> Block:
        return block.holding((block.values - state.centre) / arrays.or_one(state.unit) + state.lands)

    def invert(self, state: Affine, predicted: Array, before: Block, first: int) -> Array:
        return (predicted - state.lands) * state.unit + state.centre


@implements(ir.MinMax)
class MinMax(_Affine[ir.MinMax]):
    def fit(self, block: Block, seed: int) -> Affine:
        low, high = arrays.lowest(block.training, block.axes), arrays.highest(block.training, block.axes)
        return Affine(centre=low, unit=(high - low) / (self.node.high - self.node.low), lands=self.node.low)


@implements(ir.ZScore)
class ZScore(_Affine[ir.ZScore]):
    def fit(self, block: Block, seed: int) -> Affine:
        values = block.training
        return Affine(centre=arrays.mean(values, block.axes), unit=arrays.deviation(values, block.axes), lands=0.0)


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


def _is_nonnegative(block: Block) -> Array:
    """Of a rate, its counts tell best."""
    counts = block if block.numerators is None else block.holding(block.numerators)
    return arrays.is_nonnegative(counts.training, block.axes)


def _is_correction(state: Signs, block: Block) -> Array:
    """A target's rare negative values. Newer data may show that it crosses zero after all."""
    if not block.is_target or state.nonnegative is None:
        return np.zeros(block.values.shape, bool)
    # An exported program, which JAX traces, keeps to what the training data showed.
    still_nonnegative = _is_nonnegative(block) if isinstance(block.values, np.ndarray) else True
    return (block.values < 0) & state.nonnegative & still_nonnegative


def _without(block: Block, corrections: Array) -> Array:
    """A correction says nothing of its own step's count. Read as 0, it would pass for a collapse."""
    if not block.is_target:
        return block.values
    if isinstance(block.view, History):
        return arrays.bridged(block.values, corrections)
    return np.where(corrections, np.nan, block.values)


Logarithmic = TypeVar("Logarithmic", ir.Log, ir.BoxCox)
WithOffset = TypeVar("WithOffset", bound=Offset)


class _Logarithm(Rule[Logarithmic, WithOffset]):
    """What `log` and `boxcox` share: an offset, and what to do with a value that is too low for it."""

    def _fitted_offset(self, block: Block) -> Offset:
        values, automatic = block.training, self.node.offset == "auto"
        nonnegative = _is_nonnegative(block)
        offset = automatic_offset(block, nonnegative) if automatic else np.full(nonnegative.shape, self.node.offset, float)
        usable = (values + offset > 0) & ~(nonnegative & (values < 0))
        least = arrays.lowest(np.where(usable, values, np.nan), block.axes)
        return Offset(offset=offset, nonnegative=nonnegative, least=least)

    def replaces(self, state: Offset, block: Block) -> Array:
        if state.least is None:
            return np.zeros(block.values.shape, bool)
        values, offset = block.values, self._offset(state)
        if self.node.offset != "auto":
            too_low = values + offset <= 0
            return too_low & _is_correction(state, block) if block.is_target else too_low
        if block.is_target:
            return _is_correction(state, block) | ((values == 0) & (offset == 0))
        return (values + offset <= 0) | ((values < 0) & (values < state.least))

    def _logs(self, state: Offset, block: Block) -> Array:
        """An input that is too low is raised to the least usable one. Made missing, it would be imputed as an ordinary one."""
        replaced = self.replaces(state, block)
        if block.is_target:
            return _log(_without(block, replaced) + self._offset(state))
        least = np.nan if state.least is None else state.least
        return _log(namespace(block.values).where(replaced, least, block.values) + self._offset(state))

    def _offset(self, state: Offset) -> Array:
        """A `log` that was saved without one had the offset that its spec states, or 1."""
        if state.offset is not None:
            return state.offset
        return np.full((1, 1, 1), 1.0 if self.node.offset == "auto" else self.node.offset)


@implements(ir.Log)
class Log(_Logarithm[ir.Log, Offset]):
    def fit(self, block: Block, seed: int) -> Offset:
        return self._fitted_offset(block)

    def apply(self, state: Offset, block: Block) -> Block:
        return block.holding(self._logs(state, block))

    def invert(self, state: Offset, predicted: Array, before: Block, first: int) -> Array:
        return _exp(predicted) - self._offset(state)

    def parameters(self, state: Offset) -> dict[str, Array]:
        return {"log_offset": self._offset(state)[:, 0, 0]} if self.node.offset == "auto" else {}


@implements(ir.Power)
class Power(Rule[ir.Power, Signs]):
    def fit(self, block: Block, seed: int) -> Signs:
        return Signs(nonnegative=_is_nonnegative(block) if block.is_target else None)

    def replaces(self, state: Signs, block: Block) -> Array:
        return _is_correction(state, block)

    def apply(self, state: Signs, block: Block) -> Block:
        return block.holding(signed_power(_without(block, self.replaces(state, block)), self.node.exponent))

    def invert(self, state: Signs, predicted: Array, before: Block, first: int) -> Array:
        return signed_power(predicted, 1 / self.node.exponent)


@implements(ir.BoxCox)
class BoxCox(_Logarithm[ir.BoxCox, Exponent]):
    def fit(self, block: Block, seed: int) -> Exponent:
        """(y^λ - 1) / λ, with λ by ternary search on the likelihood (Box and Cox, 1964)."""
        state = self._fitted_offset(block)
        offset = self._offset(state)
        logs = block.holding(self._logs(state, block)).training
        logs = logs - arrays.mean(logs, block.axes)
        # With the geometric mean at 1, the likelihood peaks where the variance is least, and that is convex.
        low, high = np.zeros(offset.shape), np.full(offset.shape, 2.0)
        for _ in range(30):
            left, right = (2 * low + high) / 3, (low + 2 * high) / 3
            falling = arrays.deviation(_box_cox(logs, right), block.axes) <= arrays.deviation(_box_cox(logs, left), block.axes)
            low, high = np.where(falling, left, low), np.where(falling, high, right)
        return Exponent(offset=offset, nonnegative=state.nonnegative, least=state.least, exponent=np.round((low + high) / 2, 4))

    def apply(self, state: Exponent, block: Block) -> Block:
        return block.holding(_box_cox(self._logs(state, block), state.exponent))

    def invert(self, state: Exponent, predicted: Array, before: Block, first: int) -> Array:
        xp, exponent = namespace(predicted), state.exponent
        logs = xp.log(xp.maximum(exponent * predicted + 1, 1e-300)) / arrays.or_one(exponent)
        return _exp(xp.where(exponent > 0, logs, predicted)) - state.offset

    def parameters(self, state: Exponent) -> dict[str, Array]:
        return {"boxcox_exponent": state.exponent[:, 0, 0], "boxcox_offset": state.offset[:, 0, 0]}


def _box_cox(logs: Array, exponent: Array) -> Array:
    xp = namespace(logs)
    return xp.where(exponent > 0, xp.expm1(exponent * logs) / arrays.or_one(exponent), logs)


@implements(ir.Per)
class Per(Rule[ir.Per, State]):
    def _base(self, block: Block, first: int, steps: int) -> Array:
        if block.view.borrowed:
            return np.ones((1, 1, 1))
        column = block.view.inputs[label(self.node.column)]
        column = (arrays.forward_fill(column) if block.view.ordered else column)[:, first : first + steps, None]
        return namespace(column).where(column > 0, column / self.node.unit, np.nan)

    def apply(self, state: State, block: Block) -> Block:
        return replace(block, values=block.values / self._base(block, 0, block.values.shape[1]), numerators=block.values)

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        return predicted * self._base(before, first, predicted.shape[2])
