"""`renewal` in `forecast`: draws today's infections and R from the posterior, and lets the epidemic run on."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.states import State
from epidsl.forecasts.forms import Paths, Point
from epidsl.language.ir.transmission import Renewal
from epidsl.models.base import FailedFit, Forecaster, Seeds
from epidsl.models.renewal.density import Density, Noise, weekday_shares
from epidsl.models.renewal.posterior import Mode, allot, explore, find_mode, weights
from epidsl.models.renewal.timing import LONGEST_PERIOD, WEEK, Timing, days_in_period, has_weekdays
from epidsl.models.summary import Summary, facts
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array

_POINTS_DRAWN, _PATHS_A_POINT = 10, 100
"""Each point of the grid that paths come from takes a fit, so they are sampled by weight."""
_DAYS_KEPT, _PERIODS_KEPT = 120, 52
"""A fit reads the longer of these two. Older counts say little of today's R."""
_PERIODS_REPLAYED = 28
_LEAST_COUNTS = 3
_LARGEST_COUNT = 1e12


class RenewalState(State):
    """The grid points that carry weight, the best first. Infections and R are found again from each history."""

    drifts: np.ndarray
    dispersions: np.ndarray
    shares: np.ndarray
    seed: int


class RenewalModel(Forecaster[Renewal, RenewalState]):
    def _recent(self, history: History) -> tuple[Density, Float[Array, " T"]]:
        assert self.node.generation is not None
        if (days := days_in_period(history.calendar)) is None:
            raise FailedFit(f"it needs evenly spaced counts, each of 1 to {LONGEST_PERIOD} days")
        counts = history.y[0, -max(_DAYS_KEPT // days, _PERIODS_KEPT) :]
        if ((counts < 0) | (counts > _LARGEST_COUNT)).any():
            raise FailedFit("it needs counts of cases, from 0 to a trillion")
        if np.isfinite(counts).sum() < _LEAST_COUNTS or not (counts > 0).any():
            raise FailedFit(f"it needs {_LEAST_COUNTS} recent counts, and a case among them")
        timing = Timing.of(self.node.generation, None, days, has_weekdays(self.node, days, history.period))
        return Density(counts, np.zeros(len(counts)), timing), counts

    def fit(self, history: History, seeds: Seeds) -> RenewalState:
        modes = explore(*self._recent(history))
        drifts, dispersions = np.array([mode.noise for mode in modes]).T
        # The paths' seed depends on the series and the origin alone, so one cached fit serves every seed of a goal.
        return RenewalState(drifts=drifts, dispersions=dispersions, shares=weights(modes), seed=Seeds().first(history))

    def forecast(self, state: RenewalState, history: History) -> Paths:
        return Paths(self._paths(state, history, allot(state.shares, _POINTS_DRAWN) * _PATHS_A_POINT)[:, None])

    def _paths(self, state: RenewalState, history: History, sizes: Array) -> Float[Array, "N H"]:
        """`sizes` is the number of paths from each of the state's first points."""
        density, counts = self._recent(history)
        random, start, paths = np.random.default_rng(state.seed), density.start(), []
        for point in np.flatnonzero(sizes):
            mode = find_mode(density, counts, Noise(state.drifts[point], state.dispersions[point]), start)
            paths.append(_run_on(density, mode, sizes[point], len(counts) + np.arange(history.horizon), random))
            start = mode.unknowns
        return random.permutation(np.vstack(paths))

    def fitted(self, state: RenewalState, history: History) -> Point:
        """Only for the newest periods, and at the best grid point, since each takes a fit."""
        values = np.full(history.y.shape, np.nan)
        for steps in range(max(history.steps - _PERIODS_REPLAYED, 1), history.steps):
            with suppress(FailedFit):
                values[0, steps] = np.median(self._paths(state, history.until(steps, 1), np.array([5 * _PATHS_A_POINT])))
        return Point(values)

    def summary(self, state: RenewalState, history: History, curves: bool) -> Summary:
        density, counts = self._recent(history)
        mode = find_mode(density, counts, Noise(state.drifts[0], state.dispersions[0]), density.start())
        newest_r = float(np.exp(density.split(mode.unknowns)[1][-1]))
        drift, dispersion = float(state.shares @ state.drifts), float(state.shares @ state.dispersions)
        return Summary(facts(R=newest_r, drift=drift, dispersion=dispersion))


def _run_on(density: Density, mode: Mode, count: int, periods: Array, random: np.random.Generator) -> Float[Array, "N H"]:
    """Simulates the counts of the `periods` after the data, a day at a time."""
    timing, noise = density.timing, mode.noise
    log_infections, past_log_r, effects = density.split(mode.draws(count, random))
    oldest_first = timing.generation[:0:-1]
    likeliest = density.split(mode.unknowns)[0][-len(oldest_first) :]
    # A count's mean is nearly Gaussian in its cube root. In its log, a day without cases would get a huge upper tail.
    infectors = np.exp(likeliest) * np.maximum(1 + (log_infections[:, -len(oldest_first) :] - likeliest) / 3, 0) ** 3
    log_r, means = past_log_r[:, -1], np.zeros((count, len(periods)))
    for day in range(len(periods) * timing.days):
        log_r = noise.persistence * log_r + random.normal(0, noise.drift, count)
        infected = random.poisson(np.minimum(np.exp(log_r) * (infectors @ oldest_first), _LARGEST_COUNT))
        infectors = np.column_stack([infectors[:, 1:], infected])
        means[:, day // timing.days] += infected
    if timing.weekdays:
        means *= WEEK * weekday_shares(effects)[:, periods % WEEK]
    size = noise.dispersion**-2
    return random.negative_binomial(size, size / (size + means)).astype(float)
