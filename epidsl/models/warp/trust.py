"""How far a warp's references have earned its trust, by a backtest inside the fit's own data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.forecasts.base import Forecast
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float

_SHARES = np.linspace(1, 0, 21)
"""From the most, which wins a tie."""
_MOST_SERIES = 100


def part_way(history: History, warped: Float[Array, "*R S H"], share: Array | float) -> Array:
    """That share of the way from each series' last value to its warp."""
    last = arrays.forward_fill(history.y)[:, -1:]
    return last + share * (warped - last)


def earned_trust(history: History, forecast_from: Callable[[History], Forecast]) -> float:
    """The share with the least mean absolute error, in forecasts from a third, two thirds and the whole of a horizon ago.

    Only the series are cut back. The references stay as they are at the fit's origin, since those are the ones to be judged.
    It is one number for the panel, since a series alone has too few errors to go by. With nothing to test on, it is 1.
    """
    wanted = np.flatnonzero(history.is_wanted & (history.last >= 0))
    by_size = wanted[np.argsort(np.nansum(history.y[wanted], axis=1), kind="stable")]
    sample = history.only(by_size[:: -math.ceil(len(by_size) / _MOST_SERIES)].tolist())
    third, errors = max(history.horizon / 3, 1), np.zeros(len(_SHARES))
    for back in (round(third * count) for count in (1, 2, 3)):
        if back < history.steps:
            earlier = sample.until(history.steps - back, min(back, history.horizon)).but(others=history.others)
            forecasts = part_way(earlier, forecast_from(earlier).median(), _SHARES[:, None, None])
            errors += (
                np.nansum(np.abs(forecasts - sample.y[:, earlier.steps : earlier.input_steps]), axis=(1, 2)) / earlier.horizon
            )
    return round(float(_SHARES[errors.argmin()]), 2)
