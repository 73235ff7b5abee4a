"""What every transform does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from epidsl.common.arrays import Array, Axes
from epidsl.common.states import S, State, Stateful
from epidsl.language.ir.kinds import Transform
from epidsl.views.base import View
from epidsl.views.history import History

T = TypeVar("T", bound=Transform)


@dataclass(frozen=True)
class Block:
    """Named columns of a view: its targets, or some of its inputs."""

    values: Array
    """[S, steps, columns]."""
    names: tuple[str, ...]
    view: View
    is_target: bool = False
    numerators: Array | None = None
    """Straight after `per`, the values that it divided."""

    def holding(self, values: Array) -> Block:
        return replace(self, values=values, numerators=None)

    def keeping(self, names: list[str]) -> Block:
        positions = np.array([self.names.index(name) for name in names], int)
        return Block(self.values[..., positions], tuple(names), self.view)

    @property
    def axes(self) -> Axes:
        """What a statistic runs over: each series of a history, or all training rows."""
        return self.view.statistic_axes

    def by_fit(self, values: Array) -> Array:
        """`values` with everything that a statistic runs over along axis 1."""
        return values if self.axes == 1 else values.reshape(1, -1, values.shape[2])

    @property
    def training(self) -> Array:
        """[S, T, columns]: the only values that a transform may learn from."""
        values = self.values[:, : self.view.steps]
        if isinstance(self.view, History):
            return values
        return np.where(np.isfinite(self.view.training_target).any(axis=2, keepdims=True), values, np.nan)


class Kept(State):
    """The state of a transform that keeps some of the columns."""

    kept: list[str]


class Rule(Stateful[S], Generic[T, S]):
    """A transform's implementation. Predictions are [repeats, S, steps, columns or a forecast's values]."""

    def __init__(self, node: T) -> None:
        self.node = node

    def fit(self, block: Block, seed: int) -> S:
        return cast(S, State())

    def apply(self, state: S, block: Block) -> Block:
        raise NotImplementedError

    def invert(self, state: S, predicted: Array, before: Block, first: int) -> Array:
        """Undoes `apply(state, before)` on predictions from step `first`: 0 for fitted values, T for a forecast."""
        raise NotImplementedError

    def replaces(self, state: S, block: Block) -> Array:
        """A mask of the values that `apply` cannot take as they are, and puts others in the place of."""
        return np.zeros(block.values.shape, bool)

    def parameters(self, state: S) -> dict[str, Array]:
        """Fitted values worth a row in `parameters`, each [S or 1]."""
        return {}


R = TypeVar("R", bound=Rule[Any, Any])
RULES: dict[type[Transform], type[Rule[Any, Any]]] = {}


def implements(kind: type[Transform]) -> Callable[[type[R]], type[R]]:
    """Registers a rule as the implementation of a transform's node."""

    def register(rule: type[R]) -> type[R]:
        RULES[kind] = rule
        return rule

    return register
