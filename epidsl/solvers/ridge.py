"""The linear systems (G + cI) x = b of damped least squares, for a Gram matrix G and a ridge c, by Cholesky's method."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

if TYPE_CHECKING:
    from jaxtyping import Float


def ridge_factor(gram: Float[jax.Array, "M M"], ridge: Float[jax.Array, ""]) -> Float[jax.Array, "M M"]:
    """The lower triangle L for which LLᵀ = G + cI. It is NaN if rounding leaves that sum not positive definite."""
    return lax.linalg.cholesky(gram + ridge * jnp.eye(len(gram)), symmetrize_input=False)


def ridge_solve(
    gram: Float[jax.Array, "M M"], ridge: Float[jax.Array, ""], right: Float[jax.Array, " M"]
) -> Float[jax.Array, " M"]:
    """(G + cI)⁻¹ b, or NaN where `ridge_factor` is."""
    lower = ridge_factor(gram, ridge)
    return solve_triangular(lower, solve_triangular(lower, right, lower=True), lower=True, trans="T")
