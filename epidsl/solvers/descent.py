"""Training by gradient steps with optax, checked at intervals so that it can stop early.

Each step clips the gradient to a length of 5, and turns it into a direction d: by Adam (Kingma and Ba, ICLR 2015), or by
momentum. The weights then become

    w - rate(t) (d + decay w),  rate(t) = peak min(t / 0.05, (1 + cos πt) / 2),

where t is the share of the steps that are done. The decay apart from the gradient, and the cosine, follow Loshchilov and
Hutter (ICLR 2019 and 2017).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from epidsl.solvers.stopping import HELD_OUT, TRAINING, Solution, Stop, last_reason

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Float, Int

_WARM_UP = 0.05
_LONGEST_GRADIENT = 5.0


class DescentSettings(NamedTuple):
    momentum: float | None = None
    """Adam without it, SGD with it."""
    patience: int = 10
    """The checks to wait for a lower held-out loss."""
    stop_at: float = 0.0
    """A training loss that is good enough."""
    most_checks: int = 50


class Budget(NamedTuple):
    """Values rather than constants, so that changing them compiles nothing."""

    rate: jax.Array | np.float32
    """The peak of the learning rate."""
    decay: jax.Array | np.float32
    checks: jax.Array | np.int32
    steps: jax.Array | np.int32

    def steps_before(self, check: Int[jax.Array, ""]) -> Int[jax.Array, ""]:
        """Checks are evenly spaced, and the first ones each take one of the steps that are left over."""
        return check * (self.steps // self.checks) + jnp.minimum(check, self.steps % self.checks)


class _Progress(NamedTuple):
    weights: Float[jax.Array, " W"]
    optimizer: optax.OptState
    check: Int[jax.Array, ""]
    stop: Int[jax.Array, ""]
    history: Float[jax.Array, "checks 2"]
    best: Float[jax.Array, " W"]
    best_check: Int[jax.Array, ""]


class _Stepping(NamedTuple):
    weights: Float[jax.Array, " W"]
    optimizer: optax.OptState
    total_loss: Float[jax.Array, ""]


def descend(
    loss: Callable[[Float[jax.Array, " W"], Int[jax.Array, ""]], Float[jax.Array, ""]],
    held_out: Callable[[Float[jax.Array, " W"]], Float[jax.Array, ""]] | None,
    start: Float[jax.Array, " W"],
    settings: DescentSettings,
    budget: Budget,
    share: jax.Array | float = 1.0,
) -> Solution:
    """`loss(weights, step)` is the loss on that step's batch. The history has its mean between checks.

    It stops after `share` of the budget, while the rate follows the schedule of the whole.
    """
    dtype = start.dtype

    def rate(step: jax.Array) -> jax.Array:
        done = (step + 0.5).astype(dtype) / budget.steps.astype(dtype)
        return budget.rate * jnp.minimum(done / _WARM_UP, 0.5 + 0.5 * jnp.cos(jnp.pi * done))

    optimizer = optax.chain(
        optax.clip_by_global_norm(_LONGEST_GRADIENT),
        optax.scale_by_adam() if settings.momentum is None else optax.trace(settings.momentum),
        optax.add_decayed_weights(budget.decay),
        optax.scale_by_learning_rate(rate),
    )

    def step(number: jax.Array, now: _Stepping) -> _Stepping:
        value, gradient = jax.value_and_grad(loss)(now.weights, number)
        change, state = optimizer.update(gradient, now.optimizer, now.weights)
        return _Stepping(optax.apply_updates(now.weights, change), state, now.total_loss + value)

    def until_next_check(now: _Progress) -> _Progress:
        number = now.check + 1
        first, end = budget.steps_before(now.check), budget.steps_before(number)
        weights, state, total_loss = lax.fori_loop(first, end, step, _Stepping(now.weights, now.optimizer, jnp.zeros((), dtype)))
        losses = jnp.stack([total_loss / (end - first), held_out(weights) if held_out else jnp.nan]).astype(dtype)
        # "No better" is false for NaN, so the first check is the best so far, and so is every check without held-out rows.
        is_best = ~(losses[HELD_OUT] >= now.history[now.best_check, HELD_OUT])
        best, best_check = jnp.where(is_best, weights, now.best), jnp.where(is_best, number, now.best_check)
        stop = last_reason(
            {
                Stop.EPOCHS: number >= jnp.round(share * budget.checks),
                Stop.VALIDATION: number - best_check >= settings.patience,
                Stop.TARGET: losses[TRAINING] <= settings.stop_at,
                Stop.DIVERGED: ~jnp.isfinite(losses[TRAINING]),
            }
        )
        return _Progress(weights, state, number, stop, now.history.at[number].set(losses), best, best_check)

    first = _Progress(
        weights=start,
        optimizer=optimizer.init(start),
        check=jnp.int32(0),
        stop=jnp.int32(Stop.RUNNING),
        history=jnp.full((settings.most_checks + 1, 2), jnp.nan, dtype),
        best=start,
        best_check=jnp.int32(0),
    )
    last = lax.while_loop(lambda now: now.stop == Stop.RUNNING, until_next_check, first)
    return Solution(last.best, last.history, last.stop)
