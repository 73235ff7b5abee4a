"""Lowers a block of equations to a function of its unknowns that takes the data as arguments.

The unknowns are one vector `z` without bounds: a coordinate for each prior, and then the standard normal moves of each walk.
The same code runs on JAX's arrays, for one `z` with its derivatives, and on NumPy's, with a last axis of many draws.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.data.expressions import numeric
from epidsl.data.expressions.arithmetic import computed
from epidsl.language.ir.equations import TIME, Equation, Equations, Variable
from epidsl.language.ir.expressions import Constant, Expr
from epidsl.models.equations.distributions import LIKELIHOODS, PRIORS, Values, placed
from epidsl.models.equations_data import period

_MOST_BY_FORWARD_MODE = 12
"""Forward differentiation costs a little for each unknown, but can loop over just the rows that a fit has."""


class Data(NamedTuple):
    """One series. Only the first `count` rows are real, so that series of many lengths share one compiled program."""

    t: Values
    inputs: Values
    """[inputs, rows]. With states, a row's value holds for the whole step that ends at its `t`."""
    y: Values
    seen: Values
    count: Values


class Scope:
    """The value of each name and input, at one time or at many."""

    def __init__(self, block: Equations, xp: Any, names: Mapping[str, Values], inputs: Sequence[Values] | Array) -> None:
        self.xp, self.names = xp, dict(names)
        self._inputs: dict[object, Values] = dict(zip(block.inputs, inputs, strict=True))

    def number(self, value: float) -> Values:
        # Arithmetic on a NumPy array without axes would give a scalar, which is no array.
        return np.full(1, value, float) if self.xp is np else jnp.asarray(value, float)

    def value(self, expr: Expr) -> Values:
        match expr:
            case Variable(name=name):
                return self.names[name]
            case Constant(value=int() | float() as number):
                return self.number(number)
            case _ if expr in self._inputs:
                return self._inputs[expr]
        return computed(expr, self.value, self._calculated)

    def _calculated(self, name: str, *operands: Values) -> Values:
        return getattr(self.xp, numeric.CALCULATIONS[name])(*operands)

    def arguments(self, line: Equation) -> list[Values]:
        return [self.value(line.form[name]) for name in line.signature.required]

    def bounds(self, line: Equation) -> tuple[Values | None, Values | None]:
        """The narrower of a prior's own bounds and the stated ones."""
        prior, found = PRIORS[line.form.family], []
        for own, stated, narrower in ((prior.low, "low", self.xp.maximum), (prior.high, "high", self.xp.minimum)):
            bound = None if own is None else self.number(own)
            if given := line.form.get(stated):
                bound = self.value(given) if bound is None else narrower(bound, self.value(given))
            found.append(bound)
        return found[0], found[1]


class Start(NamedTuple):
    """What follows from the unknowns before any time has passed."""

    scope: Scope
    walks: dict[str, Values]
    """Each walk's value in each of its periods."""
    log_prior: Values
    log_slope: Values
    """The log of the Jacobian determinant, from `z` to the values that have priors."""


@dataclass(frozen=True)
class System:
    """All that a compiled program depends on."""

    block: Equations
    moves: tuple[int, ...]
    """How many moves of each walk are among the unknowns."""
    substeps: int
    """The Runge-Kutta steps in each step of the series."""

    def _sorted(self, role: Any) -> list[Equation]:
        return sorted(self.block.having(role), key=lambda line: line.name)

    @cached_property
    def unknowns(self) -> list[Equation]:
        return self._sorted("unknown")

    @cached_property
    def walks(self) -> list[Equation]:
        return self._sorted("walk")

    @cached_property
    def flows(self) -> list[Equation]:
        return self._sorted("flow")

    @cached_property
    def coordinates(self) -> list[str]:
        """The line that each coordinate of `z` belongs to."""
        of_walks = [walk.name for walk, count in zip(self.walks, self.moves, strict=True) for _ in range(count)]
        return [*(line.name for line in self.unknowns), *of_walks]

    @property
    def forward_mode(self) -> bool:
        return len(self.coordinates) <= _MOST_BY_FORWARD_MODE

    def start(self, z: Values, inputs: Sequence[Values] | Array) -> Start:
        """`inputs` are those of the first row."""
        xp = namespace(z)
        scope, walks = Scope(self.block, xp, {}, inputs), {}
        log_prior = log_slope = zero = scope.number(0)
        scope.names |= dict.fromkeys([TIME, *(flow.name for flow in self.flows)], zero)
        for line in self.block.in_order:
            if line.role == "unknown":
                prior, arguments = PRIORS[line.form.family], scope.arguments(line)
                value, slope = placed(z[self.coordinates.index(line.name)], *prior.bulk(*arguments), *scope.bounds(line))
                log_prior, log_slope = log_prior + prior.log_density(value, *arguments), log_slope + slope
                scope.names[line.name] = value
            elif line.role == "walk":
                moves = z[np.flatnonzero([name == line.name for name in self.coordinates])]
                walks[line.name] = _walked(line, moves, scope)
                log_prior, scope.names[line.name] = log_prior - 0.5 * (moves**2).sum(axis=0), walks[line.name][0]
            elif line.role == "state":
                scope.names[line.name] = scope.value(line.form["initial"])
            elif line.role == "formula":
                scope.names[line.name] = scope.value(_formula(line))
        return Start(scope, walks, log_prior, log_slope)

    def drifted(self, start: Start, t: Values) -> dict[str, Values]:
        """Each walk in the steps that end at `t`."""
        xp = start.scope.xp
        periods = {walk.name: xp.clip((t - 1) // period(walk), 0, len(start.walks[walk.name]) - 1) for walk in self.walks}
        return {name: start.walks[name][index.astype(int)] for name, index in periods.items()}

    def scope_at(self, xp: Any, names: Mapping[str, Values], inputs: Sequence[Values] | Array) -> Scope:
        """Works out the formulas from the other names."""
        scope = Scope(self.block, xp, names, inputs)
        for line in self.block.in_order:
            if line.role == "formula":
                scope.names[line.name] = scope.value(_formula(line))
        return scope

    def advanced(self, names: Mapping[str, Values], inputs: Values, t: Values, substeps: Values) -> dict[str, Values]:
        """The states and flows at `t`, from the `names` one step before, by the classical Runge-Kutta method of order 4.

        It integrates what each flow has moved, and the states follow from that, so nothing is lost between compartments.
        """
        shape, h = jnp.shape(names[self.block.states[0]]), 1 / substeps

        def states(moved: Values) -> dict[str, Values]:
            found = {name: names[name] for name in self.block.states}
            for flow, amount in zip(self.flows, moved, strict=True):
                for end, change in zip(flow.ends, (-amount, amount), strict=True):
                    if end:
                        found[end] = found[end] + change
            return found

        def rates(moved: Values, time: Values) -> Values:
            scope = self.scope_at(jnp, {**names, **states(moved), TIME: time}, inputs)
            return jnp.stack([jnp.broadcast_to(scope.value(flow.form["rate"]), shape) for flow in self.flows])

        def substep(number: Values, moved: Values) -> Values:
            time = t - 1 + number * h
            k1 = rates(moved, time)
            k2 = rates(moved + h / 2 * k1, time + h / 2)
            k3 = rates(moved + h / 2 * k2, time + h / 2)
            k4 = rates(moved + h * k3, time + h)
            return moved + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

        moved = jax.lax.fori_loop(0, substeps, substep, jnp.zeros((len(self.flows), *shape))) if self.flows else ()
        return states(moved) | {flow.name: amount for flow, amount in zip(self.flows, moved, strict=True)}

    @property
    def carried(self) -> list[str]:
        """What one step hands to the next."""
        return [*self.block.states, *(flow.name for flow in self.flows)]

    def log_likelihood(self, scope: Scope, y: Values) -> Values:
        """Of each value of `y`."""
        observed = self.block.having("likelihood")[0]
        return LIKELIHOODS[observed.form.family].log_density(y, *scope.arguments(observed))

    def _stepped(self, start: Start, carried: dict[str, Values], t: Values, inputs: Values) -> tuple[dict[str, Values], Scope]:
        """What the step that ends at `t` hands on, and every line there."""
        names = start.scope.names | carried | self.drifted(start, t)
        after = self.advanced(names, inputs, t, self.substeps)
        return after, self.scope_at(jnp, names | after | {TIME: t}, inputs)

    def _all_rows(self, start: Start, data: Data) -> Scope:
        """Without states, no row depends on another."""
        return self.scope_at(jnp, start.scope.names | self.drifted(start, data.t) | {TIME: data.t}, data.inputs)

    def predicted(self, z: Values, data: Data) -> list[Values]:
        """The likelihood's arguments in each row."""
        start, observed = self.start(z, data.inputs[:, 0]), self.block.having("likelihood")[0]
        if not self.block.states:
            return self._all_rows(start, data).arguments(observed)

        def row(carried: dict[str, Values], given: Values) -> tuple[dict[str, Values], list[Values]]:
            after, scope = self._stepped(start, carried, *given)
            return after, scope.arguments(observed)

        return jax.lax.scan(row, {name: start.scope.names[name] for name in self.carried}, (data.t, data.inputs.T))[1]

    def log_density(self, z: Values, data: Data, slope_weight: Values = 1.0) -> Values:
        """The log posterior of `z`, up to a constant. With a `slope_weight` of 0 it is that of the unknowns' own values."""
        start = self.start(z, data.inputs[:, 0])
        prior = start.log_prior + slope_weight * start.log_slope
        if not self.block.states:
            return prior + jnp.where(data.seen, self.log_likelihood(self._all_rows(start, data), data.y), 0).sum()

        def row(index: Values, before: tuple[dict[str, Values], Values]) -> tuple[dict[str, Values], Values]:
            carried, total = before
            after, scope = self._stepped(start, carried, data.t[index], data.inputs[:, index])
            if not self.forward_mode:
                # The states stand still in the rows of padding, where they might otherwise overflow.
                after = {name: jnp.where(index < data.count, after[name], carried[name]) for name in after}
            return after, total + jnp.where(data.seen[index], self.log_likelihood(scope, data.y[index]), 0)

        rows = data.count if self.forward_mode else len(data.t)
        return jax.lax.fori_loop(0, rows, row, ({name: start.scope.names[name] for name in self.carried}, prior))[1]

    def value_and_gradient(self, z: Values, data: Data, slope_weight: Values = 1.0) -> tuple[Values, Values]:
        def density(point: Values) -> Values:
            return self.log_density(point, data, slope_weight)

        if not self.forward_mode:
            return jax.value_and_grad(density)(z)
        return jax.vmap(lambda way: jax.jvp(density, (z,), (way,)), out_axes=(None, 0))(jnp.eye(len(z)))


def _formula(line: Equation) -> Expr:
    assert isinstance(line.value, Expr)
    return line.value


def _walked(walk: Equation, moves: Values, scope: Scope) -> Values:
    xp, (first, sd) = scope.xp, scope.arguments(walk)
    drift = sd * xp.concatenate([xp.zeros((1, *moves.shape[1:])), xp.cumsum(moves, axis=0)])
    if (bound := walk.form.get("low")) is None:
        return first + drift
    low = scope.value(bound)
    return low + (first - low) * xp.exp(drift)
