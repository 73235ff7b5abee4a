"""Losses of a forecast, for NumPy and JAX alike."""

from __future__ import annotations

from typing import TypeVar, cast

from epidsl.common.arrays import Array, Traceable

A = TypeVar("A", bound=Traceable)


def pinball(errors: A, levels: Array | float) -> A:
    """The quantile loss of each error, observed less predicted: τ e for e > 0, else (τ - 1) e (Koenker and Bassett, 1978).

    Twice its mean over the hubs' levels is the weighted interval score, and at τ = 0.5 twice it is the absolute error.
    """
    return cast(A, errors * (levels - (errors <= 0)))
