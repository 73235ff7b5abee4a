"""Forecasts that were made elsewhere, by the origin that each was made from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float, Int


@dataclass(frozen=True, eq=False)
class Submissions:
    """One team's N tasks, in order of origin. A task is one series at one horizon from one origin."""

    keys: tuple[str, ...]
    levels: Float[Array, " Q"]
    origin: Int[Array, " N"]
    """As `History.origin`: the calendar's first step that the team had not seen."""
    series: Int[Array, " N"]
    """A position in `keys`."""
    ahead: Int[Array, " N"]
    """0 for the first step that the team had not seen."""
    values: Float[Array, "N 1+Q"]
    """The point forecast, and then the quantiles. Those are all NaN in a task that has no interval."""

    def until(self, origin: int) -> Self:
        """Without the forecasts that were made later."""
        made = slice(np.searchsorted(self.origin, origin, "right"))
        return replace(self, origin=self.origin[made], series=self.series[made], ahead=self.ahead[made], values=self.values[made])

    def made_at(self, origin: int, keys: Sequence[str], horizon: int) -> Float[Array, "S H 1+Q"]:
        """The `values` from exactly this origin, with NaN for a task that the team skipped."""
        tasks = np.arange(*np.searchsorted(self.origin, [origin, origin + 1]))
        places = {key: place for place, key in enumerate(keys)}
        series = np.array([places.get(key, -1) for key in self.keys], int)[self.series[tasks]]
        wanted = (series >= 0) & (self.ahead[tasks] < horizon)
        found = np.full((len(keys), horizon, self.values.shape[1]), np.nan)
        found[series[wanted], self.ahead[tasks[wanted]]] = self.values[tasks[wanted]]
        return found
