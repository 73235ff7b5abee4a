"""Bayesian regularization: the penalty λ on w·w that the data themselves suggest.

For N errors e and weights w, the evidence is greatest at the precisions α = γ / 2w·w and β = (N - γ) / 2e·e, so

    λ = α / β = γ e·e / ((N - γ) w·w).

γ = Σ s / (s + λ), over the eigenvalues s of JᵀJ, counts the weights that the errors determine. See MacKay (Neural
Computation 4, 1992), and Foresee and Hagan (International Conference on Neural Networks, 1997) for its use in training.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from epidsl.solvers.ridge import ridge_factor

if TYPE_CHECKING:
    from jaxtyping import Float

FIRST_PENALTY = 0.1
_LEAST_PENALTY = 1e-9
_LEAST_FREEDOM = 1e-3


def next_penalty(
    penalty: Float[jax.Array, ""],
    gram: Float[jax.Array, "M M"],
    errors: Float[jax.Array, " N"],
    weights: Float[jax.Array, " W"],
    count: jax.Array | int,
) -> Float[jax.Array, ""]:
    """One update of λ, for `count` errors that are not padding. `gram` is JᵀJ or JJᵀ, which give the same γ."""
    # γ = M - λ trace((G + λI)⁻¹), and that trace is the sum of the squares in L⁻¹.
    inverse = solve_triangular(ridge_factor(gram, penalty), jnp.eye(len(gram)), lower=True)
    determined = len(gram) - penalty * jnp.sum(inverse**2)
    freedom = jnp.maximum(count - determined, _LEAST_FREEDOM)
    suggested = determined * (errors @ errors) / (freedom * (weights @ weights))
    # The formula holds near a minimum. Far from one it overshoots and zeroes the weights, so λ may only halve or double.
    limited = jnp.clip(suggested, jnp.maximum(penalty / 2, _LEAST_PENALTY), penalty * 2)
    return jnp.where(jnp.isfinite(limited), limited, penalty)
