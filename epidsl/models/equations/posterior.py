"""What a fit of `equations` keeps, and the values of its lines on any later view."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.language.ir.equations import Equations
from epidsl.models.equations.simulation import scopes
from epidsl.models.equations.system import Scope, System
from epidsl.models.equations_data import inputs_of, period
from epidsl.views.base import View
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class Estimate(State):
    term: str
    estimate: float
    se: float
    lower: float
    upper: float
    r_hat: float = np.nan
    ess: float = np.nan


class EquationsState(State):
    method: str
    draws: np.ndarray
    """[coordinates, draws] of the unknowns, on the scale of `System`."""
    best: np.ndarray | None
    """The peak, after `maximum()`."""
    moves: list[int]
    substeps: int
    start: int
    """The calendar's step at which `t` is 1."""
    inputs: np.ndarray
    """[inputs, steps] of the training rows, from which the states are run again. Without states, the first row is enough."""
    constants: np.ndarray
    seed: int
    estimates: list[Estimate]
    warnings: list[str]

    def system(self, block: Equations) -> System:
        return System(block.replaced(infer="auto"), tuple(self.moves), self.substeps)

    def at_best(self) -> Self:
        """With the peak as its only draw, if the fit was to find that."""
        return self if self.best is None else self.but(draws=self.best[:, None])


def _reaching(block: Equations, state: EquationsState, last: int) -> tuple[System, Float[Array, "D N"]]:
    """The system and its draws, with new moves for each walk that must go on to t = `last`. From a lone peak it stays level."""
    system, count = state.system(block), state.draws.shape[1]
    scalars, *of_walks = np.split(state.draws, np.cumsum([len(system.unknowns), *system.moves])[:-1])
    for number, walk in enumerate(system.walks):
        shape = (max((last - 1) // period(walk) - len(of_walks[number]), 0), count)
        further = np.random.default_rng([state.seed, number, 1]).standard_normal(shape) if count > 1 else np.zeros(shape)
        of_walks[number] = np.vstack([of_walks[number], further])
    return System(system.block, tuple(map(len, of_walks)), system.substeps), np.vstack([scalars, *of_walks])


def lines_over(
    block: Equations, state: EquationsState, view: View, wanted: Callable[[Scope], Sequence[Array]], first: int = 0
) -> Iterator[tuple[Int[Array, " T"], Float[Array, "V T N"]]]:
    """Some of the view's steps at a time, from `first` on, with the `wanted` values there under each draw."""
    inputs, offset = inputs_of(block, view), view.start - state.start
    steps = np.arange(view.input_steps)
    if block.states:
        # The states run from the fit's own start, through steps that a newer table may no longer hold.
        own, steps = inputs, np.arange(-offset, view.input_steps)
        inputs = np.full((len(own), len(steps)), np.nan)
        inputs[:, : state.inputs.shape[1]] = state.inputs[:, : len(steps)]
        shown = own[:, steps[steps >= 0]]
        inputs[:, steps >= 0] = np.where(np.isnan(shown), inputs[:, steps >= 0], shown)
    if block.states or isinstance(view, History):
        inputs = np.where(np.isnan(inputs), state.constants[:, None], inputs)
    if not len(steps):
        return
    system, z = _reaching(block, state, view.input_steps + offset)
    at_start = inputs[:, :1] if block.states else state.inputs
    with np.errstate(all="ignore"):
        for rows, scope in scopes(system, z, steps + offset + 1.0, inputs, at_start):
            if (kept := steps[rows] >= first).any():
                values = np.array([np.broadcast_to(value, (len(kept), z.shape[1])) for value in wanted(scope)])
                yield steps[rows][kept], values[:, kept]
