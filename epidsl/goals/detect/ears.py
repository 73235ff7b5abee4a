"""The thresholds of the Early Aberration Reporting System (Hutwagner and others, 2003).

With the mean M and standard deviation S of seven earlier counts, C1 and C2 have the threshold M + zS. C3 alarms if
e(t) + e(t − 1) + e(t − 2) > z, where e = max(0, (y − M)/S − 1).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from epidsl.goals.detect.history import Cells, History, Thresholds
from epidsl.language.ir.surveillance import Ears

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from epidsl.common.arrays import Array

BASELINE = 7
_NEAREST_LAG = {"c1": 1, "c2": 3, "c3": 3}
PUBLISHED_ALPHA = {"c1": 0.001, "c2": 0.001, "c3": 0.025}


def baseline_steps(method: Ears, history: History, cells: Cells) -> Int[Array, "C 7"]:
    """The steps of each cell's baseline, oldest first, passing over missing and excluded counts. All -1 if there are too few."""
    stride = history.seasons.stride if method.weekday else 1
    length = history.usual.shape[1]

    def position(series: Array, steps: Array) -> Array:
        """In an order by series, then weekday, then time."""
        return (series * stride + steps % stride) * length + steps

    usable = np.sort(position(*np.nonzero(np.isfinite(history.usual))))
    own = position(cells.series, cells.steps)
    start = np.searchsorted(usable, own - cells.steps)
    end = np.searchsorted(usable, own - _NEAREST_LAG[method.variant], "right")
    enough = end - start >= BASELINE
    steps = np.full((len(cells), BASELINE), -1)
    steps[enough] = usable[end[enough, None] + np.arange(-BASELINE, 0)] % length
    return steps


def thresholds(method: Ears, history: History, cells: Cells) -> Thresholds:
    """For a node whose `alpha` is settled."""
    z = -ndtri(float(method.alpha))
    mean, sample_sd, sd = _baseline(method, history, cells)
    if method.variant == "c3":
        left = z - _excess(method, history, cells, lag=1) - _excess(method, history, cells, lag=2)
        # Once the two periods before have passed z between them, any count alarms.
        threshold = np.where((left < 0) & np.isfinite(mean), -np.inf, mean + sd * (1 + np.maximum(left, 0)))
    else:
        threshold = mean + z * sd
    return Thresholds(mean, sample_sd**2, threshold, np.zeros(len(cells), bool))


def _baseline(method: Ears, history: History, cells: Cells) -> tuple[Float[Array, " C"], Float[Array, " C"], Float[Array, " C"]]:
    """Its mean, its standard deviation, and that with the floor applied."""
    values = cells.before(history.usual, cells.steps[:, None] - baseline_steps(method, history, cells))
    # Seven equal fractions must have exactly that mean, or rounding alone would raise an alarm.
    offsets = values - values[:, :1]
    mean, sd = values[:, 0] + offsets.mean(axis=1), offsets.std(axis=1, ddof=1)
    floor = np.sqrt(np.maximum(mean, 1)) if method.min_sd == "poisson" else method.min_sd
    return mean, sd, np.maximum(sd, floor)


def _excess(method: Ears, history: History, cells: Cells, lag: int) -> Float[Array, " C"]:
    """e(t − lag). It is 0 where that period has no count or no baseline, and infinite for a rise from a flat baseline."""
    earlier = Cells(cells.series, np.maximum(cells.steps - lag, 0))
    mean, _, sd = _baseline(method, history, earlier)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax((history.counts[earlier.series, earlier.steps] - mean) / sd - 1, 0)
