"""Levenberg-Marquardt, with or without Bayesian regularization.

With errors e, their Jacobian J and weights w, it minimizes e·e + λ w·w. A step d solves

    (JᵀJ + cI) d = -(Jᵀe + λw),  c = λ + μ,

and μ falls tenfold after a step that lowers the objective, else rises tenfold for another try. With fewer errors than
weights, the same step comes from the smaller system

    d = -(λ/c) w - Jᵀ (JJᵀ + cI)⁻¹ (e - (λ/c) Jw).

Plain LM has λ = 0. Bayesian regularization sets λ = α/β after each step, from MacKay's α = γ / 2w·w and
β = (N - γ) / 2e·e, where γ = Σ s / (s + λ) over the eigenvalues s of JᵀJ counts the weights that the N errors determine.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

from epidsl.common.arrays import Array
from epidsl.solvers.stopping import Stop, Trained, last_reason

MOST_DAMPING = 1e10
LEAST_DAMPING = 1e-20
LEAST_GRADIENT = 1e-7
FIRST_PENALTY = 0.1
_EPOCHS_TO_SETTLE = 5


class Problem(NamedTuple):
    errors: Callable[[Array], Array]
    """Zero for rows that are padding."""
    jacobian: Callable[[Array], Array]
    size: Array | int
    """The number of errors that are not padding."""
    held_out: Callable[[Array], Array] | None = None


class Settings(NamedTuple):
    epochs: int = 100
    stop_at: float = 0.0
    damping: float = 0.001
    patience: int = 6
    bayesian: bool = False
    least_gradient: float = LEAST_GRADIENT
    settled: float = 0.002
    """Bayesian training ends when a few epochs change the error by less than this share."""


class _Progress(NamedTuple):
    weights: Array
    errors: Array
    damping: Array
    penalty: Array
    epoch: Array
    stop: Array
    history: Array
    best: Array
    best_epoch: Array


def levenberg(problem: Problem, start: Array, settings: Settings, share: Array | float = 1.0) -> Trained:
    """Takes at most `share` of the epochs. It is a value rather than a setting, so that changing it compiles nothing."""
    # Tenfold changes fail every other try, which plain LM keeps because it was published so.
    factor = 3.0 if settings.bayesian else 10.0

    def losses(weights: Array, errors: Array) -> Array:
        return jnp.stack([errors @ errors / problem.size, problem.held_out(weights) if problem.held_out else jnp.nan])

    def epoch(now: _Progress) -> _Progress:
        jacobian = problem.jacobian(now.weights)
        dual = jacobian.shape[0] < jacobian.shape[1]
        gram = jacobian @ jacobian.T if dual else jacobian.T @ jacobian
        penalty = _evidence_penalty(gram, now, problem.size) if settings.bayesian else 0.0
        gradient = now.errors @ jacobian + penalty * now.weights

        def objective(weights: Array, errors: Array) -> Array:
            return errors @ errors + penalty * (weights @ weights) if settings.bayesian else errors @ errors

        def attempt(trial: tuple[Array, ...]) -> tuple[Array, ...]:
            ridge = trial[0] + penalty
            if not dual:
                weights = now.weights - _solve(gram, ridge, gradient)
            elif settings.bayesian:
                shrink = penalty / ridge * now.weights
                weights = now.weights - shrink - _solve(gram, ridge, now.errors - jacobian @ shrink) @ jacobian
            else:
                weights = now.weights - _solve(gram, ridge, now.errors) @ jacobian
            errors = problem.errors(weights)
            lower = objective(weights, errors) < before
            return jnp.maximum(trial[0] * jnp.where(lower, 1 / factor, factor), LEAST_DAMPING), weights, errors, lower

        before = objective(now.weights, now.errors)
        damping, weights, errors, lower = lax.while_loop(
            lambda trial: ~trial[3] & (trial[0] <= MOST_DAMPING), attempt, (now.damping, now.weights, now.errors, False)
        )
        weights, errors = jnp.where(lower, weights, now.weights), jnp.where(lower, errors, now.errors)
        number, loss = now.epoch + 1, losses(weights, errors)
        better = loss[1] < now.history[now.best_epoch, 1] if problem.held_out else True
        best_epoch = jnp.where(better, number, now.best_epoch)
        earlier = now.history[jnp.maximum(number - _EPOCHS_TO_SETTLE, 0), 0] + jnp.where(number < _EPOCHS_TO_SETTLE, jnp.inf, 0)
        reasons = {
            Stop.EPOCHS: number >= jnp.round(share * settings.epochs),
            Stop.VALIDATION: number - best_epoch >= settings.patience,
            Stop.SETTLED: settings.bayesian and jnp.abs(earlier - loss[0]) < settings.settled * loss[0],
            Stop.DAMPING: ~lower,
            Stop.GRADIENT: 2 * jnp.sqrt(gradient @ gradient) / problem.size < settings.least_gradient,
            Stop.TARGET: loss[0] <= settings.stop_at,
        }
        history, best = now.history.at[number].set(loss), jnp.where(better, weights, now.best)
        return _Progress(weights, errors, damping, jnp.asarray(penalty), number, last_reason(reasons), history, best, best_epoch)

    errors = problem.errors(start)
    history = jnp.full((settings.epochs + 1, 2), jnp.nan).at[0].set(losses(start, errors))
    damping, penalty, zero = jnp.asarray(settings.damping, float), jnp.asarray(FIRST_PENALTY, float), jnp.int32(0)
    first = _Progress(start, errors, damping, penalty, zero, zero, history, start, zero)
    last = lax.while_loop(lambda now: now.stop == Stop.RUNNING, epoch, first)
    return Trained(last.best, last.history, last.stop)


def _factor(gram: Array, ridge: Array) -> Array:
    """NaN if the matrix is not positive definite, which fails the step and so raises the damping."""
    return lax.linalg.cholesky(gram + ridge * jnp.eye(len(gram)), symmetrize_input=False)


def _solve(gram: Array, ridge: Array, right: Array) -> Array:
    lower = _factor(gram, ridge)
    return solve_triangular(lower, solve_triangular(lower, right, lower=True), lower=True, trans="T")


def _evidence_penalty(gram: Array, now: _Progress, count: Array | int) -> Array:
    inverse = solve_triangular(_factor(gram, now.penalty), jnp.eye(len(gram)), lower=True)
    determined = len(gram) - now.penalty * jnp.sum(inverse**2)
    penalty = determined * (now.errors @ now.errors) / (jnp.maximum(count - determined, 1e-3) * (now.weights @ now.weights))
    # The formula holds near a minimum. Far from one it overshoots and zeroes the weights, so it may only double a step.
    limited = jnp.clip(penalty, jnp.maximum(now.penalty / 2, 1e-9), now.penalty * 2)
    return jnp.where(jnp.isfinite(limited), limited, now.penalty)
