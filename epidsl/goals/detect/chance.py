"""How many alarms chance alone would give, by running the same method on simulated series that have no outbreak.

`alpha` times the number of counts would mislead: thresholds are estimated, counts are whole, and `min_cases` holds alarms back.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.goals.detect import farrington, methods
from epidsl.goals.detect.history import Cells, History, Thresholds
from epidsl.goals.detect.methods import Assignment
from epidsl.language.ir.surveillance import Farrington

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array

# A rate of 1% is then found to within about a tenth of itself.
_FARRINGTON_TRIALS, _EARS_TRIALS = 8_000, 40_000
_EARS_RUN_IN = 11
_MOST_SIMULATED_COUNTS = 3_000_000


def false_alarm_rate(assignment: Assignment, history: History, found: Thresholds) -> float:
    """The chance of an alarm for one of the assignment's counts, were each series steady at its own level and variance."""
    method, cells = assignment.method, assignment.cells
    moments = pd.DataFrame({"mean": found.expected, "variance": found.variance}).groupby(cells.series).transform("mean").dropna()
    if moments.empty:
        return 0.0
    seasons = replace(history.seasons, dates=None)
    if isinstance(method, Farrington):
        trials, judged = _FARRINGTON_TRIALS, 4 * seasons.stride
        run_in = -int(farrington.reach(method, seasons, np.zeros(1, int))[0][0])
    else:
        trials, judged, run_in = _EARS_TRIALS, 20, _EARS_RUN_IN * seasons.stride
    length = run_in + judged
    series = max(min(trials // judged, _MOST_SIMULATED_COUNTS // length), 1)

    sample = moments.iloc[np.linspace(0, len(moments) - 1, series).round().astype(int)]
    counts = _steady_series(sample["mean"].to_numpy(), sample["variance"].to_numpy(), length, whole=_holds_counts(history))
    trial = Cells(np.repeat(np.arange(series), judged), np.tile(np.arange(run_in, length), series))
    simulated = methods.thresholds(method, History(counts, counts, seasons), trial)
    return float(simulated.alarms(counts[trial.series, trial.steps]).mean())


def _holds_counts(history: History) -> bool:
    return not ((history.counts < 0) | (history.counts % 1 > 0)).any()


def _steady_series(mean: Float[Array, " S"], variance: Float[Array, " S"], length: int, whole: bool) -> Float[Array, "S T"]:
    """Negative binomial counts, which vary at least as Poisson ones do, or for other data a gamma or normal variable."""
    random, shape = np.random.default_rng(0), (len(mean), length)
    if not whole and (mean <= 0).any():
        return random.normal(mean[:, None], np.sqrt(variance)[:, None], shape)
    mean = np.maximum(mean, 1e-9)[:, None]
    scale = np.maximum(variance[:, None] / mean - (1 if whole else 0), 1e-9)
    levels = random.gamma(mean / scale, scale, shape)
    return random.poisson(levels).astype(float) if whole else levels
