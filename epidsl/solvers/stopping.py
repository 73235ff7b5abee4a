"""What a training loop gives back, and why it ended."""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp

from epidsl.common.arrays import Array


class Stop(IntEnum):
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


class Trained(NamedTuple):
    weights: Array
    history: Array
    """[checks + 1, 2]: the training and held-out loss, NaN after the stop."""
    stop: Array


def last_reason(reasons: dict[Stop, Array]) -> Array:
    stop = jnp.int32(Stop.RUNNING)
    for reason, holds in reasons.items():
        stop = jnp.where(holds, jnp.int32(reason), stop)
    return stop
