"""What a training loop gives back, and why it ended."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int


class Stop(IntEnum):
    """Why training ended. Saved models hold these numbers, so none may change."""

    RUNNING = 0
    EPOCHS = 1
    TARGET = 2
    GRADIENT = 3
    DAMPING = 4
    VALIDATION = 5
    DIVERGED = 6
    SETTLED = 7


REASONS = {
    Stop.EPOCHS: "reached the last epoch",
    Stop.TARGET: "reached the target error",
    Stop.GRADIENT: "the gradient vanished",
    Stop.DAMPING: "no step lowered the error",
    Stop.VALIDATION: "the held-out error stopped falling",
    Stop.SETTLED: "the error settled",
    Stop.DIVERGED: "the error grew without bound",
}

TRAINING, HELD_OUT = 0, 1
"""The two columns of a history of losses."""


class Solution(NamedTuple):
    weights: Float[jax.Array, " W"]
    """Those with the least held-out loss, or the last ones if no rows were held out."""
    history: Float[jax.Array, "checks 2"]
    """The `TRAINING` and `HELD_OUT` loss at the start and at each check. NaN where it was not measured."""
    stop: Int[jax.Array, ""]


def last_reason(reasons: dict[Stop, Bool[jax.Array, ""] | bool]) -> Int[jax.Array, ""]:
    """The last of the reasons that holds, or `RUNNING` if none does."""
    stop = jnp.int32(Stop.RUNNING)
    for reason, holds in reasons.items():
        stop = jnp.where(holds, jnp.int32(reason), stop)
    return stop
