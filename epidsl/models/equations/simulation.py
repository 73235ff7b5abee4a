"""Runs a system under many draws of its unknowns at once. Only the differential equations need JAX here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from epidsl.common.arrays import Array
from epidsl.language.ir.equations import TIME
from epidsl.models.equations.distributions import Values
from epidsl.models.equations.system import Data, Scope, System
from epidsl.solvers.runtime import jit_to_numpy

if TYPE_CHECKING:
    from jaxtyping import Float

DRAWS = 1000
_STEPS_IN_A_CALL = 8
_ROWS_AT_ONCE = 256


def _steps(system: System, fixed: Values, carried: Values, rows: Values, substeps: Values) -> Values:
    def step(before: Values, row: Values) -> tuple[Values, Values]:
        t, inputs, walks = row
        after = system.advanced(fixed | before | walks, inputs, t, substeps)
        return after, after

    return jax.lax.scan(step, carried, rows)[1]


_compiled_steps = jit_to_numpy(_steps, static=["system"])


def scopes(
    system: System, z: Float[Array, "D N"], t: Array, inputs: Float[Array, "J T"], at_start: Float[Array, "J 1"]
) -> Iterator[tuple[slice, Scope]]:
    """Some rows at a time, with every line's value there as an array that broadcasts to [rows, N].

    `at_start` holds the inputs that priors and initial values read. With states, `t` must count from 1 without a gap.
    """
    start = system.start(z, at_start)
    fixed = start.scope.names
    carried = {name: np.broadcast_to(fixed[name], z.shape[1:]) for name in system.carried}
    size = _STEPS_IN_A_CALL if carried else _ROWS_AT_ONCE
    for first in range(0, len(t), size):
        rows = slice(first, min(first + size, len(t)))
        names = fixed | system.drifted(start, t[rows]) | {TIME: t[rows, None]}
        if carried:
            # Every call has the same shape, so the last row is repeated to fill it.
            filled = np.minimum(np.arange(first, first + size), len(t) - 1)
            given = (t[filled], inputs[:, filled].T, system.drifted(start, t[filled]))
            solved = _compiled_steps(replace(system, moves=(), substeps=0), fixed, carried, given, system.substeps)
            names |= {name: values[: rows.stop - first] for name, values in solved.items()}
            carried = {name: values[-1] for name, values in solved.items()}
        yield rows, system.scope_at(np, names, inputs[:, rows, None])


@np.errstate(all="ignore")
def log_densities(system: System, z: Float[Array, "D N"], data: Data) -> Float[Array, " N"]:
    """`System.log_density` of each draw, or -inf where it has none."""
    start = system.start(z, data.inputs[:, :1])
    total = np.zeros(z.shape[1]) + start.log_prior + start.log_slope
    for rows, scope in scopes(system, z, data.t[: data.count], data.inputs, data.inputs[:, :1]):
        total += np.where(data.seen[rows, None], system.log_likelihood(scope, data.y[rows, None]), 0).sum(axis=0)
    return np.where(np.isfinite(total), total, -np.inf)


@np.errstate(all="ignore")
def solver_error(system: System, z: Float[Array, "D N"], data: Data) -> Float[Array, " N"]:
    """For each draw, the most that a state or flow changes when the solver's step is halved, as a share of its peak."""

    def solution(substeps: int) -> Array:
        parts = scopes(replace(system, substeps=substeps), z, data.t[: data.count], data.inputs, data.inputs[:, :1])
        return np.concatenate([[scope.names[name] for name in system.carried] for _, scope in parts], axis=1)

    coarse, fine = solution(system.substeps), solution(2 * system.substeps)
    error = (np.abs(coarse - fine).max(axis=1) / np.maximum(np.abs(fine).max(axis=1), 1e-12)).max(axis=0)
    return np.where(np.isfinite(error), error, np.inf)
