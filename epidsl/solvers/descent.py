"""Training by gradient steps with optax, checked at intervals so that it can stop early."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax

from epidsl.common.arrays import Array
from epidsl.solvers.stopping import Stop, Trained, last_reason

_WARM_UP = 0.05
_LONGEST_GRADIENT = 5.0


class Settings(NamedTuple):
    momentum: float | None = None
    """Adam without it, SGD with it."""
    patience: int = 10
    stop_at: float = 0.0
    most_checks: int = 50


class Budget(NamedTuple):
    """Values rather than constants, so that changing them compiles nothing."""

    rate: Array
    decay: Array
    checks: Array
    steps: Array


class _Progress(NamedTuple):
    weights: Array
    optimizer: Any
    check: Array
    stop: Array
    history: Array
    best: Array
    best_check: Array


def descend(
    loss: Callable[[Array, Array], Array],
    held_out: Callable[[Array], Array] | None,
    start: Array,
    settings: Settings,
    budget: Budget,
    share: Array | float = 1.0,
) -> Trained:
    """`loss(weights, step)` is the loss on that step's batch. The history has its mean between checks.

    It stops after `share` of the budget, while the rate follows the schedule of the whole.
    """

    def rate(step: Array) -> Array:
        done = (step + 0.5).astype(start.dtype) / budget.steps.astype(start.dtype)
        return budget.rate * jnp.minimum(done / _WARM_UP, 0.5 + 0.5 * jnp.cos(jnp.pi * done))

    direction = optax.scale_by_adam() if settings.momentum is None else optax.trace(settings.momentum)
    optimizer = optax.chain(
        optax.clip_by_global_norm(_LONGEST_GRADIENT),
        direction,
        optax.add_decayed_weights(budget.decay),
        optax.scale_by_learning_rate(rate),
    )

    def step(number: Array, carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        weights, state, total = carry
        value, gradient = jax.value_and_grad(loss)(weights, number)
        change, state = optimizer.update(gradient, state, weights)
        return optax.apply_updates(weights, change), state, total + value

    def check(now: _Progress) -> _Progress:
        number, stride, extra = now.check + 1, budget.steps // budget.checks, budget.steps % budget.checks
        first, end = (count * stride + jnp.minimum(count, extra) for count in (now.check, number))
        weights, state, total = lax.fori_loop(first, end, step, (now.weights, now.optimizer, jnp.zeros((), start.dtype)))
        losses = jnp.stack([total / (end - first), held_out(weights) if held_out else jnp.nan]).astype(start.dtype)
        better = ~(losses[1] >= now.history[now.best_check, 1])
        best_check = jnp.where(better, number, now.best_check)
        reasons = {
            Stop.EPOCHS: number >= jnp.round(share * budget.checks),
            Stop.VALIDATION: number - best_check >= settings.patience,
            Stop.TARGET: losses[0] <= settings.stop_at,
            Stop.DIVERGED: ~jnp.isfinite(losses[0]),
        }
        history, best = now.history.at[number].set(losses), jnp.where(better, weights, now.best)
        return _Progress(weights, state, number, last_reason(reasons), history, best, best_check)

    history, zero = jnp.full((settings.most_checks + 1, 2), jnp.nan, start.dtype), jnp.int32(0)
    first = _Progress(start, optimizer.init(start), zero, zero, history, start, zero)
    last = lax.while_loop(lambda now: now.stop == Stop.RUNNING, check, first)
    return Trained(last.best, last.history, last.stop)
