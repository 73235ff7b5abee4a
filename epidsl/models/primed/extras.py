"""The features that simulations know nothing of: the time of year, and the user's inputs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.models.primed.situations import Situations, at, smoothed, squashed
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float

_WEEKS_A_YEAR = 52.18
_HARMONICS = (1, 2, 3)


def cycle_of(history: History) -> float | None:
    """The steps in a seasonal cycle. A year of dated weeks is a little over 52, which adds up over the years."""
    if history.period == 52 and history.phase is not None and len(history.phase) > 52:
        return 52 if np.allclose(history.phase[52:], history.phase[:-52]) else _WEEKS_A_YEAR
    return history.period


class Extras(State):
    seasonal: bool = False
    """Whether the place in the cycle is a feature. One cycle cannot tell a season from a single wave."""
    inputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, history: History) -> Extras:
        period = history.period
        alike = [panel for panel in (history, *history.others.values()) if period and panel.period == period]
        seasonal = any(np.isfinite(panel.y).any(axis=0).sum() > 3 * (period or 0) for panel in alike)
        return cls(seasonal=seasonal and period != 7, inputs=tuple(history.inputs))

    def added(self, situations: Situations, history: History) -> Float[Array, "S O H D"]:
        """The situations' own features, and then these."""
        features, columns = situations.features(), []
        if self.seasonal:
            columns += _place_in_cycle(situations, history)
        for name in self.inputs:
            columns += _course_of_input(history.inputs[name], name in history.known, situations, history.steps)
        extra = [np.broadcast_to(squashed(column).astype(np.float32), features.shape[:3])[..., None] for column in columns]
        return np.concatenate([features, *extra], axis=3)


def _place_in_cycle(situations: Situations, history: History) -> list[Array]:
    """Of the step that is predicted. A borrowed series with no cycle gets zeros."""
    if history.phase is None or situations.cycle is None:
        return [np.zeros(1)] * (2 * len(_HARMONICS))
    turn = 2 * np.pi * (history.phase[situations.origins, None] + situations.horizons / situations.cycle)
    return [wave(harmonic * turn) for harmonic in _HARMONICS for wave in (np.sin, np.cos)]


def _course_of_input(values: Float[Array, "S steps"], known: bool, situations: Situations, steps: int) -> list[Array]:
    """In the input's standard deviations: its level, and against that its values at and before the predicted step.

    A value after the origin counts only if it is known ahead.
    """
    past = values[:, :steps]
    values = arrays.forward_fill((values - arrays.mean(past, 1)) / arrays.or_one(arrays.deviation(past, 1)))
    origins = situations.origins[:, None]
    level, predicted = at(smoothed(values, 0.5), origins), origins + situations.horizons
    # The horizon changes which lag bears on the predicted step, so each lag counts back from that step.
    lagged = [np.where(known | (predicted - lag <= origins), at(values, predicted - lag) - level, 0) for lag in range(5)]
    return [level, at(values, origins) - level, level - at(smoothed(values, 0.2), origins), *(2 * column for column in lagged)]
