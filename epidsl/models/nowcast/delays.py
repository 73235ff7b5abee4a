"""`delays()`: what is still to come is a time's expected level times the share not yet reported.

Its variance is that of counting, of the level and of the shares, plus whatever more the model's own past errors show.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from epidsl.models.nowcast.levels import estimate_levels
from epidsl.models.nowcast.outlook import Outlook, delay_parameters
from epidsl.models.nowcast.shares import Memory, Shares, estimate_shares
from epidsl.models.nowcast.snapshot import Snapshot, window_sums

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    from epidsl.common.arrays import Array
    from epidsl.language.ir.nowcast import Delays

_PAST_ORIGINS = 120
_PRIOR_ERROR, _PRIOR_WEIGHT = 0.25, 1.0
"""The relative error of what is still to come before any is seen, and how many errors that is worth."""
_RARELY = 0.02
"""Counts are taken to only rise if less than this share of their changes were downward."""
_CASES_IN_A_MEASURE = 1000
"""A series of fractions is read as counts of this mean size."""
_ERROR_LIFE = 4.0
"""The half-life of a past error, as a multiple of the model's own."""
_UNSEEN_DRIFT = 1.25
"""The newest errors are known only in part, and so show less drift than they will. Their variance is raised by this much."""
_POOLED_WEIGHT = 10.0
"""How many of a series' own errors those of all series are worth."""
_LEAST_ERROR, _MOST_ERROR = 0.03, 0.7
"""Bounds on the relative error. With much more, a negative binomial would put most of its weight on no further report."""


@dataclass(frozen=True)
class Fit:
    """One origin's estimates for its D newest times."""

    reported: Float[Array, "S D"]
    shares: Shares
    level: Float[Array, "S D"]
    level_variance: Float[Array, "S D"]
    """Relative to the level's square."""
    unit: Float[Array, " S"]
    whole: Bool[Array, " S"]

    def to_come(self, steps: int, gross: bool = False) -> Float[Array, "S D"]:
        """The expected change of each time within so many steps. If `gross`, what is taken back counts as added."""
        share = self.shares.moved if gross else self.shares.net
        ages = np.arange(share.shape[2])
        weekday = ages % share.shape[1]
        return self.level * (share[:, weekday, np.minimum(ages + steps, ages[-1])] - share[:, weekday, ages])

    def chance_variance(self, gross: Float[Array, "S D"], window: int) -> Float[Array, "S D"]:
        """Of the window sums of such changes: from counting, from each time's level, and from the shares that all have."""
        count = gross.shape[1]
        own = window_sums(self.unit[:, None] * gross + gross**2 * self.level_variance, window, count)
        return own + window_sums(gross / np.sqrt(self.shares.evidence + 1), window, count) ** 2


def fitted(totals: Float[Array, "S T D"], origin: int, memory: Memory) -> Fit:
    delays = totals.shape[2]
    snapshot = Snapshot.at(totals, origin, delays + memory.reports)
    reported = np.nan_to_num(snapshot.reported)
    whole = (reported % 1 == 0).all(axis=1)
    size = np.abs(reported).sum(axis=1) / np.maximum(np.count_nonzero(reported, axis=1), 1)
    unit = np.where(whole, 1, size / _CASES_IN_A_MEASURE)
    shares, ages = estimate_shares(snapshot, memory, unit), np.arange(reported.shape[1])
    share = shares.net[:, ages % memory.week, np.minimum(ages, delays - 1)]
    level, variance = estimate_levels(snapshot.reported / unit[:, None], share, memory.week)
    level = np.where(np.isfinite(snapshot.standing), level * unit[:, None], 0)
    return Fit(reported[:, :delays], shares, level[:, :delays], variance[:, :delays], unit, whole)


class DelayModel:
    def __init__(self, node: Delays, totals: Float[Array, "S T D"], week: int, revisions_only: bool = False) -> None:
        self._totals, self._memory = totals, Memory(week, node.half_life_in(week), revisions_only)
        self._past_origins = _PAST_ORIGINS if week > 1 else _PAST_ORIGINS // 3
        self._fit = lru_cache(2 * self._past_origins)(lambda origin: fitted(totals, origin, self._memory))

    def outlook(self, origin: int, reported: Float[Array, "S H"], window: int) -> Outlook:
        fit, delays = self._fit(origin), self._totals.shape[2]
        net, gross = fit.to_come(delays), fit.to_come(delays, gross=True)
        errors = self._past_errors(origin, window)
        size = window_sums(gross, window, delays)
        variance = fit.chance_variance(gross, window) + _UNSEEN_DRIFT * errors.excess * size**2
        only_rises = fit.whole & ((gross - net).sum(axis=1) / 2 <= _RARELY * gross.sum(axis=1))
        change = window_sums(np.where(only_rises[:, None], np.maximum(net, 0), net), window, delays)
        return Outlook(reported, change, variance, only_rises, fit.whole, errors.correlation())

    def expected_change(self, origin: int) -> Float[Array, "S D"]:
        """Of each open time, the newest first. It needs none of the past nowcasts that an outlook does."""
        return self._fit(origin).to_come(self._totals.shape[2])

    def parameters(self, origin: int) -> dict[str, Float[Array, " S"]]:
        return delay_parameters(self._fit(origin).shares.net.mean(axis=1))

    def _past_errors(self, origin: int, window: int) -> _Errors:
        """Of the nowcasts from earlier origins, each judged on the reports that have come in since."""
        series, _, delays = self._totals.shape
        count = min(self._past_origins, origin)
        now = Snapshot.at(self._totals, origin, count + delays).reported
        parts = np.zeros((4, count, series, delays))
        for back in range(count, 0, -1):
            fit = self._fit(origin - back)
            gross, judged = fit.to_come(back, gross=True), (fit.level > 0) & np.isfinite(now[:, back : back + delays])
            error = now[:, back : back + delays] - fit.reported - fit.to_come(back)
            parts[:3, back - 1] = np.where(judged, [error, gross, fit.to_come(delays, gross=True)], 0)
            parts[3, back - 1] = fit.chance_variance(parts[1, back - 1], window)
        error, size, whole_size = window_sums(parts[:3], window, delays)
        recency = 0.5 ** (np.arange(count) / (_ERROR_LIFE * self._memory.half_life))
        return _Errors(error, size, parts[3], recency[:, None, None] * (size / np.maximum(whole_size, 1e-300)) ** 2)


@dataclass(frozen=True)
class _Errors:
    """From K earlier origins."""

    error: Float[Array, "K S D"]
    size: Float[Array, "K S D"]
    """The gross change that was expected."""
    chance: Float[Array, "K S D"]
    """The variance that the model itself accounts for."""
    weight: Float[Array, "K S D"]
    """Less for an old error, and for one of which little is known yet."""

    @cached_property
    def excess(self) -> Float[Array, "S D"]:
        """The relative variance beyond chance, by moments. A series with few cases keeps that of all."""
        # Against the larger of what was expected and what came, so that one surprise cannot take over.
        squared = np.maximum(self.size * np.maximum(self.size, self.size + self.error), 1e-100)
        chance = self.chance / squared
        weight = self.weight / (1 + chance / _PRIOR_ERROR**2) ** 2
        # Neighbouring horizons err alike, and more so the older they are.
        spread = np.log(3 + np.arange(self.error.shape[2]))
        neighbours = np.exp(-0.5 * ((spread[:, None] - spread) / 0.2) ** 2)
        neighbours /= neighbours.sum(axis=0)
        sums, total = ((weight * values).sum(axis=0) @ neighbours for values in (self.error**2 / squared - chance, 1))
        common = (sums.sum(axis=0) + _PRIOR_WEIGHT * _PRIOR_ERROR**2) / (total.sum(axis=0) + _PRIOR_WEIGHT)
        return np.clip((sums + _POOLED_WEIGHT * common) / (total + _POOLED_WEIGHT), _LEAST_ERROR**2, _MOST_ERROR**2)

    def correlation(self) -> float:
        """Between the standardized errors of neighbouring times, with a prior of 0.5 that is worth ten errors."""
        scores = np.sqrt(self.weight) * self.error / np.sqrt(self.chance + self.excess * self.size**2 + 1e-100)
        scores = np.clip(scores, -3, 3)
        together, alone = (scores[..., 1:] * scores[..., :-1]).sum(), (scores**2).sum()
        return float(np.clip((together + 5) / (alone + 10), 0, 0.95))
