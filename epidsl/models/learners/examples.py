"""Rows to learn from, and what learns from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from epidsl.common.arrays import Array
from epidsl.models.base import State, Summary


@dataclass(frozen=True)
class Examples:
    x: Array
    """[N, D]: a window of steps × channels, oldest first, and then any other inputs."""
    y: Array
    """[N, outputs], NaN where missing."""
    window: tuple[int, int] = (0, 0)
    """The steps and channels at the start of each row of `x`."""
    binary: bool = False
    step: Array = None
    """[N]: when each row is from, if rows are in time."""
    held: Array = None
    """[N]: the goal's `validate` rows."""
    borrowed: Array = None
    """[N]: the rows from `learn_from`."""
    overlapping: bool = False
    """The outputs are successive horizons, so one value is a target in several rows."""
    refit: bool = False
    """The `held` rows choose when to stop, and are then trained on."""

    @property
    def trained(self) -> Array:
        """[N]: the rows that the finished fit has learned from."""
        return ~self.mask("held") | self.refit

    def mask(self, name: str) -> Array:
        values = getattr(self, name)
        return np.zeros(len(self.x), bool) if values is None else values

    def with_borrowed(self, others: Sequence[Examples]) -> Examples:
        parts = [self, *others]
        x, y = (np.concatenate([getattr(part, name) for part in parts]) for name in ("x", "y"))
        extra = len(x) - len(self.x)
        step = None if self.step is None else np.pad(self.step, (0, extra))
        held, borrowed = np.pad(self.mask("held"), (0, extra)), np.arange(len(x)) >= len(self.x)
        return Examples(x, y, self.window, self.binary, step, held, borrowed, refit=self.refit)


class Estimator(Protocol):
    def fit(self, examples: Examples, seeds: Array) -> State: ...

    def outputs(self, state: State, x: Array) -> Array:
        """[R, N, outputs, Q] from `x` of [N, D], or of [R, N, D] when each repeat has its own."""

    def describe(self, state: State, inputs: list[str], outputs: list[str], curves: bool) -> Summary: ...
