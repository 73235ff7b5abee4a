"""Transforms that depend on a value's place in time."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.common.assigning import assigned
from epidsl.common.diagnostics import Code, fault
from epidsl.common.states import State
from epidsl.language.ir import transforms as ir
from epidsl.transforms.base import Block, Rule, implements
from epidsl.views.history import History


class Beginning(State):
    first: Array | None = None
    """In `forecast`, the step from which each column is summed."""


class Pattern(State):
    pattern: Array
    """[S or 1, period, columns]: what each position in the cycle adds."""


def _running_sum(values: Array) -> Array:
    """A gap counts as the value before it, so that the sum keeps its slope."""
    xp = namespace(values)
    return xp.cumsum(xp.nan_to_num(arrays.forward_fill(values)), axis=1)


def _first_values(block: Block) -> Array:
    """[S, 1, columns]: the calendar's step at which each column begins, or NaN."""
    steps = block.view.start + np.arange(block.view.steps)[:, None]
    return arrays.lowest(arrays.nan_where_missing(steps, block.training), 1)


@implements(ir.Ago)
class Ago(Rule[ir.Ago, Beginning]):
    def fit(self, block: Block, seed: int) -> Beginning:
        return Beginning(first=_first_values(block) if isinstance(block.view, History) else None)

    def apply(self, state: Beginning, block: Block) -> Block:
        if state.first is not None and (np.abs(state.first - _first_values(block)) > 0).any():
            message = "`ago` sums from a series' first value, and the new data starts elsewhere than the training data"
            raise fault(Code.UNUSABLE_DATA, message, self.node.place, "give the whole series, or run the spec again")
        return block.holding(arrays.nan_where_missing(_running_sum(block.values), block.values))

    def invert(self, state: Beginning, predicted: Array, before: Block, first: int) -> Array:
        total = _running_sum(before.values)
        if first == 0:
            return predicted - np.nan_to_num(arrays.shifted(total, 1))
        xp = namespace(predicted, total)
        return xp.diff(predicted, axis=2, prepend=xp.broadcast_to(total[:, -1:], predicted[:, :, :1].shape))


@implements(ir.Diff)
class Diff(Rule[ir.Diff, State]):
    def apply(self, state: State, block: Block) -> Block:
        return block.holding(block.values - self._earlier(block.values)[:, : block.values.shape[1]])

    def _earlier(self, values: Array) -> Array:
        return arrays.shifted(arrays.forward_fill(values), self.node.lag)

    def invert(self, state: State, predicted: Array, before: Block, first: int) -> Array:
        lag, steps = self.node.lag, predicted.shape[2]
        earlier = self._earlier(arrays.extended(before.values, steps if first else 0))[:, first:]
        levels = predicted + earlier
        for step in range(lag, steps if first else 0):
            levels = assigned(levels, np.s_[:, :, step], predicted[:, :, step] + levels[:, :, step - lag])
        return levels


@implements(ir.Deseason)
class Deseason(Rule[ir.Deseason, Pattern]):
    def fit(self, block: Block, seed: int) -> Pattern:
        period = block.view.period if self.node.period == "auto" else self.node.period
        assert period is not None
        values = block.training
        around = values - _centred_mean(values, period)
        position = self._position(block, period, 0, values.shape[1])
        pattern = np.concatenate([arrays.mean(around[:, position == place], block.axes) for place in range(period)], axis=1)
        pattern = np.nan_to_num(pattern - arrays.mean(pattern, 1))
        enough = np.isfinite(values).sum(block.axes, keepdims=True) >= 2 * period
        return Pattern(pattern=np.where(enough, pattern, np.nan))

    def _position(self, block: Block, period: int, first: int, steps: int) -> Array:
        view = block.view
        if period == view.period and view.phase is not None:
            # By the calendar, so that a year of 53 weeks does not shift the pattern.
            return (view.phase[first : first + steps] * period + 1e-6).astype(int) % period
        return (view.start + first + np.arange(steps)) % period

    def _pattern(self, state: Pattern, block: Block, first: int, steps: int) -> Array:
        position = self._position(block, state.pattern.shape[1], first, steps)
        return namespace(position).take(state.pattern, position, axis=1)

    def apply(self, state: Pattern, block: Block) -> Block:
        return block.holding(block.values - self._pattern(state, block, 0, block.values.shape[1]))

    def invert(self, state: Pattern, predicted: Array, before: Block, first: int) -> Array:
        return predicted + self._pattern(state, before, first, predicted.shape[2])


def _centred_mean(values: Array, period: int) -> Array:
    """The moving average over one cycle; an even cycle takes half of each end."""
    total, half = _running_sum(values), period // 2
    total = np.concatenate([np.zeros_like(total[:, :1]), total], axis=1)
    trailing = ((total - arrays.shifted(total, period)) / period)[:, 1:]
    centred = arrays.shifted(trailing if period % 2 else (trailing + arrays.shifted(trailing, 1)) / 2, -half)
    has_begun = np.isfinite(arrays.shifted(arrays.forward_fill(values), half))
    goes_on = np.isfinite(arrays.shifted(values, -half))
    return np.where(has_begun & goes_on, centred, np.nan)
