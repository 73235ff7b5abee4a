"""Describes each series at each origin without units, so that one model can learn from any place, disease or simulation.

Values are taken to the fourth root, which steadies the variance of counts. What is predicted is the change from a smoothed
level, in units of the series' typical change. Apart from the choice of `Scale`, a step is described by its own past alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_WEEK = 7
_OFFSET = 0.5
_TYPICAL_COUNT = 300
"""A series that is not of counts is scaled to this mean, at which the noise of counting is slight."""
_CYCLES, _CYCLE_DECAY = 10, 0.85
"""The earlier cycles that are read, and the weight of each against the next."""
_SEASONAL_TERMS = 6
_FURTHEST = 30
"""Horizons past this are described as this one."""


def smoothed(values: Float[Array, "S T"], rate: float, stride: int = 1) -> Float[Array, "S T"]:
    """The mean of the values up to each step, every `stride` steps back, with weights (1 - rate)^age. Gaps are skipped."""
    seen = np.isfinite(values)
    sums = np.stack([np.where(seen, values, 0), seen])
    # Each pass doubles the span that the sums cover.
    span, decay = stride, 1 - rate
    while span < values.shape[1]:
        sums[..., span:] += decay * sums[..., :-span]
        span, decay = 2 * span, decay**2
    return arrays.forward_fill(sums[0] / np.where(sums[1] > 1e-200, sums[1], np.nan))


def squashed(values: Array, limit: float = 4) -> Array:
    """Much the same near zero, and never beyond the limit. What is missing becomes 0."""
    return limit * np.tanh(np.nan_to_num(values) / limit)


@dataclass(frozen=True)
class Scale:
    """Makes each series look like counts, which are left as they are, and takes the fourth root."""

    floor: Float[Array, "S 1"]
    unit: Float[Array, "S 1"]

    @classmethod
    def of(cls, y: Float[Array, "S T"]) -> Scale:
        low, high = arrays.lowest(y, 1), arrays.highest(y, 1)
        # A series that crosses zero is lifted so far above it that the root is nearly a straight line.
        floor = np.where(arrays.is_nonnegative(y, 1), 0, low - 10 * arrays.or_one(high - low))
        # A few counts may be fractions, where they were imputed or corrected for revisions.
        counts = (floor == 0) & (2 * (y % 1 > 0).sum(axis=1, keepdims=True) <= (y > 0).sum(axis=1, keepdims=True))
        return cls(floor, np.where(counts, 1, arrays.or_one(arrays.mean(y - floor, 1)) / _TYPICAL_COUNT))

    def roots(self, y: Float[Array, "S T"]) -> Float[Array, "S T"]:
        return (np.maximum(y - self.floor, 0) / self.unit + _OFFSET) ** 0.25

    def restored(self, roots: Float[Array, "S O H Q"]) -> Float[Array, "S O H Q"]:
        counts = np.maximum(np.maximum(roots, 0) ** 4 - _OFFSET, 0)
        return counts * self.unit[..., None, None] + self.floor[..., None, None]


def _weekday_factors(roots: Float[Array, "S T"]) -> Float[Array, "S T 7"]:
    """At each origin, the factors of the next seven days: half the series' own and half the panel's, shrunk towards 1."""
    excess = roots / np.mean([arrays.shifted(arrays.forward_fill(roots), lag) for lag in range(_WEEK)], axis=0) - 1
    weeks = np.minimum(np.isfinite(excess).cumsum(axis=1) / _WEEK, 6)
    excess = smoothed(excess, 0.15, _WEEK) * weeks / (weeks + 1)
    excess = np.nan_to_num(excess + arrays.mean(excess, 0)) / 2
    following = np.nan_to_num(np.stack([arrays.shifted(excess, _WEEK - 1 - day) for day in range(_WEEK)], axis=2))
    # A trend lifts every day above its trailing mean, and centring takes that out.
    return np.maximum(1 + following - following.mean(axis=2, keepdims=True), 0.1)


def at(values: Float[Array, "S T"], steps: Int[Array, "O H"]) -> Float[Array, "S O H"]:
    """NaN for a step outside the data."""
    inside = (steps >= 0) & (steps < values.shape[1])
    return np.where(inside, values[:, np.where(inside, steps, 0)], np.nan)


class Situations:
    """A panel at O origins, each with H horizons. `cycle` is the steps in a seasonal cycle, and need not be whole."""

    def __init__(
        self, y: Float[Array, "S T"], cycle: float | None, origins: Int[Array, " O"], horizons: Int[Array, " H"]
    ) -> None:
        self.scale, self.origins, self.horizons = Scale.of(y), origins, horizons
        self.reported = self.roots = self.scale.roots(y)
        self.cycle, self.weekday = cycle, np.ones((1, 1, 1))
        if cycle == _WEEK:
            # Reporting by weekday is taken out, since it would hide the growth of the last few days.
            factors = _weekday_factors(self.roots)
            self.roots = self.roots / np.nan_to_num(arrays.shifted(factors[..., 0], 1), nan=1)
            self.cycle, self.weekday = None, factors[:, origins][..., (horizons - 1) % _WEEK]
        self.newest = arrays.forward_fill(self.roots)
        self.changes = np.abs(self.roots - arrays.shifted(self.newest, 1))
        self.level, self.unit = smoothed(self.roots, 0.5), self._typical_change()
        self.seen = np.isfinite(y).cumsum(axis=1)
        # A series that has stopped reporting is forecast from further back.
        steps = np.arange(y.shape[1])
        silence = steps - np.maximum.accumulate(np.where(np.isfinite(y), steps, 0), axis=1)
        self.ahead = horizons + silence[:, origins, None]

    def _now(self, values: Float[Array, "S T"]) -> Float[Array, "S O 1"]:
        return values[:, self.origins, None]

    def _typical_change(self) -> Float[Array, "S T"]:
        """Mostly the long-run mean absolute change. It rises at once in an outbreak, and is never below the noise of counting."""
        long_run, recent, newest = (np.nan_to_num(smoothed(self.changes, rate)) for rate in (0.01, 0.1, 0.3))
        typical, level = np.maximum(0.7 * long_run + 0.3 * recent, 0.6 * newest), smoothed(self.roots, 0.3)
        typical = 0.85 * typical + 0.15 * arrays.mean(np.where(np.isfinite(level), typical, np.nan), 0)
        return np.hypot(typical, 0.4 * ((level**4 + np.sqrt(level**4 + 1)) ** 0.25 - level))

    @property
    def _spread(self) -> Float[Array, "S O H"]:
        return self._now(self.unit) * np.sqrt((1 + np.minimum(self.ahead, 4 * _FURTHEST)) / 2)

    @property
    def outcomes(self) -> Float[Array, "S O H"]:
        """What followed, as it is predicted. NaN where it is unknown, or where the series had under 3 values to go by."""
        change = at(self.reported, self.origins[:, None] + self.horizons) / self.weekday - self._now(self.level)
        return np.where(self._now(self.seen) >= 3, np.clip(change / self._spread, -10, 10), np.nan)

    @property
    def weights(self) -> Float[Array, "S O H"]:
        """Rows count a little more where a typical change is many cases, since errors there matter most."""
        return np.broadcast_to(self._now(self.unit * self.level**3) ** 0.15, self.ahead.shape)

    def restored(self, predicted: Float[Array, "S O H Q"]) -> Float[Array, "S O H Q"]:
        """Predicted `outcomes` on the scale of the data."""
        roots = self._now(self.level)[..., None] + self._spread[..., None] * predicted
        return self.scale.restored(roots * self.weekday[..., None])

    def features(self) -> Float[Array, "S O H D"]:
        """The series' recent course and its season, the panel's means of the same, and how noisy and how large the series is."""
        own = [*self._course(), *self._season()]
        active = self._now(np.isfinite(self.roots))
        panel = [arrays.mean(np.where(active, column, np.nan), 0) for column in own]
        columns = [squashed(column).astype(np.float32) for column in (*own, *panel, *self._setting())]
        return np.stack([np.broadcast_to(column, self.ahead.shape) for column in columns], axis=-1)

    def _course(self) -> list[Array]:
        """The newest values against the level, and each slower average against the one before."""
        averages = [self.level, *(smoothed(self.roots, rate) for rate in (0.3, 0.15, 0.07, 0.02))]
        differences = [arrays.shifted(self.newest, lag) - self.level for lag in range(4)] + list(np.diff(averages, axis=0))
        return [np.clip(self._now(difference / self.unit), -8, 8) for difference in differences]

    def _season(self) -> list[Array]:
        """What happened from this point of earlier cycles. Each term is a mean over them, shrunk towards 0."""
        if self.cycle is None:
            return [np.zeros((len(self.roots), len(self.origins), 1))] * _SEASONAL_TERMS
        kernel = [1, 2, 1] if self.cycle < 20 else [1, 2, 3, 2, 1]
        reach = len(kernel) // 2 if self.cycle > 4 else 0
        around = np.average([arrays.shifted(self.newest, lag) for lag in range(-reach, reach + 1)], 0, kernel if reach else None)
        slower = smoothed(self.roots, 0.15)
        total, weight = np.zeros((2, _SEASONAL_TERMS - 1, *self.ahead.shape))
        # The newest cycle that is read must be over, with its smoothing, by the origin.
        first = np.ceil((self.horizons + reach) / self.cycle)
        for back in range(min(_CYCLES, int(self.roots.shape[1] / self.cycle) + 1)):
            then = self.origins[:, None] - np.rint((first + back) * self.cycle).astype(int)
            level, later = at(self.level, then), at(around, then + self.horizons)
            change, spike, usual = later - level, at(self.roots, then + self.horizons) - later, later - self._now(self.level)
            terms = np.stack([change, spike, usual, at(self.roots, then) - level, at(slower, then) - level])
            total += _CYCLE_DECAY**back * np.nan_to_num(terms)
            weight += _CYCLE_DECAY**back * np.isfinite(terms)
        return [*np.clip(total / (weight + 1) / self._spread, -8, 8), weight[0] / 3]

    def _setting(self) -> list[Array]:
        level, unit, floor = self.level, self.unit, _OFFSET**0.25
        over_four = smoothed(np.abs(self.roots - arrays.shifted(self.newest, 4)), 0.03)
        persistence = np.log((over_four + unit / 10) / (smoothed(self.changes, 0.03) + unit / 10))
        volatility = np.log(smoothed(self.changes, 0.4) / unit + 0.2)
        panel = [arrays.mean(values, 0) for values in (persistence, volatility)]
        columns = [
            2 * persistence,
            2 * volatility,
            2 * np.log(smoothed(self.changes, 0.1) / unit + 0.1),
            *(2 * values for values in panel),
            np.log(level / unit) - 2,
            np.minimum(2 * np.log(level) - 2, 3),
            3 * smoothed(np.where(np.isfinite(self.roots), self.reported <= floor, np.nan), 0.15),
            2 * (np.log(unit) - arrays.mean(np.log(unit), 0)),
            2 * np.log(np.fmax.accumulate(level, axis=1) / level),
            2 * np.log(level / np.fmin.accumulate(level, axis=1)),
            np.log(np.clip(self.seen, 1, 100)) - 3.5,
            np.log(np.clip(np.isfinite(self.roots).sum(axis=0, keepdims=True), 1, 10)) - 1.5,
        ]
        return [*map(self._now, columns), 1.5 * np.log(np.minimum(self.ahead, _FURTHEST)) - 2]
