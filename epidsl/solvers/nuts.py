"""Chains of BlackJAX's No-U-Turn sampler.

Warm-up and sampling are runs of one compiled program, in coordinates that the chains' covariance so far makes round. So a new
data set, or a longer chain, costs no compilation.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common.arrays import Array
from epidsl.solvers.runtime import repeated

if TYPE_CHECKING:
    from jaxtyping import Float

RUN_LENGTH = 100
_RUNS_THAT_LEARN_THE_COVARIANCE = 3


class Density(Protocol):
    """It must be hashable: equal ones share a compiled program."""

    def value_and_gradient(self, z: Any, data: Any) -> tuple[Any, Any]: ...


def _run(density: Density, shared: Any, own: Any) -> Any:
    from blackjax.adaptation.step_size import dual_averaging_adaptation
    from blackjax.mcmc import nuts

    (data, centre, factor, acceptance, adapting), (seed, position, step_size) = shared, own

    @jax.custom_vjp
    def log_density(u: Any) -> Any:
        return with_gradient(u)[0]

    def with_gradient(u: Any) -> tuple[Any, Any]:
        value, gradient = density.value_and_gradient(centre + factor @ u, data)
        return jnp.where(jnp.isnan(value), -jnp.inf, value), gradient @ factor

    # The density knows the quickest way to its own gradient.
    log_density.defvjp(with_gradient, lambda gradient, weight: (weight * gradient,))
    kernel, (begin, update, settled) = nuts.build_kernel(), dual_averaging_adaptation(acceptance)

    def draw(before: Any, key: Any) -> Any:
        state, tuning = before
        size = jnp.where(adapting, jnp.exp(tuning.log_step_size), step_size)
        state, facts = kernel(key, state, log_density, size, jnp.ones(len(centre)))
        return (state, update(tuning, facts.acceptance_rate)), (state.position, facts.is_divergent)

    first = nuts.init(position, log_density), begin(step_size)
    (_, tuning), (positions, diverged) = jax.lax.scan(draw, first, jax.random.split(jax.random.key(seed), RUN_LENGTH))
    return centre + positions @ factor.T, diverged, jnp.where(adapting, settled(tuning), step_size)


_run_each = repeated(_run, tiny=True)


class Chains:
    def __init__(
        self, density: Density, data: Any, starts: Float[Array, "C D"], factor: Float[Array, "D D"], random: np.random.Generator
    ) -> None:
        """`factor` times its transpose is a first guess at the covariance."""
        self._density, self._data, self._random = density, data, random
        self._points, self._centre, self._factor = starts, starts.mean(axis=0), factor
        self._step_sizes = np.full(len(starts), 0.5)

    def _run(self, acceptance: float | None) -> tuple[Array, Array]:
        """It tunes the step size, if given the share of proposals that should be accepted."""
        shared = (self._data, self._centre, self._factor, np.float64(acceptance or 0.8), np.bool_(acceptance is not None))
        positions = np.linalg.solve(self._factor, (self._points - self._centre).T).T
        seeds = self._random.integers(2**32, size=len(positions), dtype=np.uint32)
        draws, diverged, self._step_sizes = _run_each(self._density, shared, (seeds, positions, self._step_sizes))
        self._points = draws[:, -1]
        return draws, diverged

    def warm_up(self, acceptance: float) -> None:
        for _ in range(_RUNS_THAT_LEARN_THE_COVARIANCE):
            draws = self._run(acceptance)[0]
            deviations = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, draws.shape[2])
            # The last estimate counts as a few more draws, which keeps the new one positive definite.
            weight = 5 + len(self._centre)
            rows = np.vstack([deviations, np.sqrt(weight) * self._factor.T]) / np.sqrt(len(deviations) + weight)
            self._centre, self._factor = draws.mean(axis=(0, 1)), np.linalg.qr(rows).R.T
        self._run(acceptance)

    def sample(self, count: int) -> tuple[Float[Array, "C N D"], Array]:
        """At least `count` more draws of each chain, and whether each ended in a divergence."""
        draws, diverged = zip(*(self._run(None) for _ in range(-(-count // RUN_LENGTH))), strict=True)
        return np.concatenate(draws, axis=1), np.concatenate(diverged, axis=1)
