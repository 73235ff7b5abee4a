"""The renewal model of one series, as a log density and its Gauss-Newton derivatives.

For each day t, with generation shares w, delay shares d and imported cases M:

    log I[t] = log R[t] + log Σ w[s] (I[t−s] + M[t−s]) + Normal(0, 1 / cases a day)
    log R[t] = ρ log R[t−1] + Normal(0, drift²), with ρ such that log R has the deviation PRIOR_SD
    count    ~ NegBin(mean = weekday × Σ over the period's days of Σ d[s] I[t−s], size = 1 / dispersion²)

The noise in I is the chance in who infects whom. The unknowns are log I and log R of each day in turn, and then the weekday
effects. Each term joins only nearby days, so the Hessian is banded.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import gammaln

from epidsl.models.renewal.timing import WEEK, Timing, mean_days

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from epidsl.common.arrays import Array

PRIOR_SD = 0.7
"""Of log R on any one day: before the data, R is between 0.25 and 4 with a chance of 95%."""
_WEEKDAY_SD = 0.75
_FIRST_DAY_SD = 10.0
_RUN_IN_SD = 0.1
_LEAST_LEVEL = 0.02
"""In cases a day. It is small so that weeks without a case say next to nothing of R."""


class Noise(NamedTuple):
    drift: float
    """The deviation of a day's change in log R."""
    dispersion: float
    """The counts' coefficient of variation, beyond that of a Poisson."""

    @property
    def persistence(self) -> float:
        return float(np.sqrt(1 - (self.drift / PRIOR_SD) ** 2))


@dataclass(frozen=True)
class _Terms:
    """Terms of the negative log density, each of which depends on K unknowns through one quantity."""

    cost: float
    columns: Int[Array, "N K"]
    slopes: Float[Array, "N K"]
    """The quantity's derivatives, times the root of the cost's curvature in it."""
    residuals: Float[Array, " N"]
    """The cost's slope in the quantity, over the root of its curvature."""


def _normal(errors: Array, sd: Array | float, columns: Array, slopes: Array | list[float]) -> _Terms:
    residuals = errors / sd
    scaled = np.broadcast_to(slopes / np.reshape(sd, (-1, 1)), columns.shape)
    return _Terms(residuals @ residuals / 2, columns, scaled, residuals)


def weekday_shares(effects: Float[Array, "... 7"]) -> Float[Array, "... 7"]:
    raised = np.exp(effects)
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


class Density:
    """Days are numbered from `lead` days before period `first`, since earlier infections bear on its counts."""

    def __init__(self, counts: Float[Array, " T"], imported: Float[Array, " T"], timing: Timing) -> None:
        """`counts` has NaN in gaps, and at least one case."""
        self.timing = timing
        self.first = int(np.argmax((counts > 0) | (imported > 0)))
        """The first period with a case. Before it, R has no meaning."""
        self.periods = np.flatnonzero(np.isfinite(counts))
        self.periods = self.periods[self.periods >= self.first]
        """Those with a count."""
        run_in = len(timing.generation) - 1
        self.lead = run_in + len(timing.delay) - 1
        self.days = self.lead + (len(counts) - self.first) * timing.days
        self.border = WEEK if timing.weekdays else 0

        usual = pd.Series(counts).rolling(max(WEEK // timing.days, 1), center=True, min_periods=1).mean().to_numpy()
        self._level = self._by_day(usual)
        self._imported = self._by_day(imported)
        self._infectors = np.arange(run_in, self.days)[:, None] - np.arange(1, run_in + 1)
        self._reporting = np.convolve(timing.delay, np.ones(timing.days))
        last_days = self.lead + (self.periods - self.first + 1) * timing.days - 1
        self._reported = last_days[:, None] - np.arange(len(self._reporting))

    def _by_day(self, counts: Float[Array, " T"]) -> Float[Array, " N"]:
        """Roughly the infections a day behind some counts: spread over their periods, and moved back by the mean delay."""
        known, days = np.flatnonzero(np.isfinite(counts)), self.timing.days
        middles = self.lead + (known - self.first) * days + (days - 1) / 2 - mean_days(self.timing.delay)
        return np.asarray(np.interp(np.arange(self.days), middles, counts[known] / days))

    def start(self) -> Float[Array, " U"]:
        daily = np.column_stack([np.log(self._level + 0.1), np.zeros(self.days)])
        return np.append(daily, np.zeros(self.border))

    def split(self, unknowns: Float[Array, "... U"]) -> tuple[Array, Array, Array]:
        """Log infections and log R by day, and the weekday effects, if any, by a period's number modulo 7."""
        end = 2 * self.days
        return unknowns[..., 0:end:2], unknowns[..., 1:end:2], unknowns[..., end:]

    def at(self, unknowns: Float[Array, " U"], counts: Float[Array, " T"], noise: Noise) -> tuple[float, csr_array, Array]:
        """The negative log density, a matrix J such that JᵀJ approximates its Hessian, and its gradient."""
        log_infections, log_r, effects = self.split(unknowns)
        parts = [
            *self._run_in(log_infections, log_r),
            self._transmission(log_infections, log_r),
            *self._drift(log_r, noise),
            self._counts(log_infections, effects, counts[self.periods], noise),
            _normal(effects, _WEEKDAY_SD, 2 * self.days + np.arange(self.border)[:, None], [1.0]),
        ]
        row_ends = np.concatenate([[0], *(np.full(*part.columns.shape) for part in parts)]).cumsum()
        slopes = np.concatenate([part.slopes.ravel() for part in parts])
        columns = np.concatenate([part.columns.ravel() for part in parts])
        residuals = np.concatenate([part.residuals for part in parts])
        jacobian = csr_array((slopes, columns, row_ends), shape=(len(residuals), len(unknowns)))
        cost = sum(part.cost for part in parts) + (self.days - 1) * np.log(noise.drift)
        return float(cost), jacobian, jacobian.T @ residuals

    def _run_in(self, log_infections: Array, log_r: Array) -> list[_Terms]:
        """The first generation has no earlier one to come from. It starts anywhere, and grows about as its R implies."""
        day, pace = np.arange(1, len(self.timing.generation) - 1), 1 / mean_days(self.timing.generation)
        errors = log_infections[day] - log_infections[day - 1] - pace * log_r[day]
        return [
            _normal(log_infections[:1] - np.log1p(self._level[0]), _FIRST_DAY_SD, np.array([[0]]), [1.0]),
            _normal(errors, _RUN_IN_SD, 2 * day[:, None] + [0, -2, 1], [1.0, -1.0, -pace]),
        ]

    def _transmission(self, log_infections: Array, log_r: Array) -> _Terms:
        shares, day = self.timing.generation[1:], self._infectors[:, 0] + 1
        local = np.exp(log_infections)[self._infectors] * shares
        pressure = local.sum(axis=1) + self._imported[self._infectors] @ shares
        errors = log_infections[day] - log_r[day] - np.log(pressure)
        columns = np.column_stack([2 * day, 2 * day + 1, 2 * self._infectors])
        slopes = np.column_stack([np.ones(len(day)), -np.ones(len(day)), -local / pressure[:, None]])
        return _normal(errors, 1 / np.sqrt(self._level[day] + _LEAST_LEVEL), columns, slopes)

    def _drift(self, log_r: Array, noise: Noise) -> list[_Terms]:
        day, kept = np.arange(1, self.days), noise.persistence
        return [
            _normal(log_r[:1], PRIOR_SD, np.array([[1]]), [1.0]),
            _normal(log_r[1:] - kept * log_r[:-1], noise.drift, 2 * day[:, None] + [1, -1], [1.0, -kept]),
        ]

    def _counts(self, log_infections: Array, effects: Array, observed: Array, noise: Noise) -> _Terms:
        sources = np.exp(log_infections)[self._reported] * self._reporting
        mean = sources.sum(axis=1)
        columns, slopes = 2 * self._reported, sources / mean[:, None]
        if self.border:
            shares, weekday = weekday_shares(effects), self.periods % WEEK
            mean = mean * WEEK * shares[weekday]
            columns = np.hstack([columns, np.tile(2 * self.days + np.arange(WEEK), (len(mean), 1))])
            slopes = np.hstack([slopes, np.eye(WEEK)[weekday] - shares])
        size = noise.dispersion**-2
        log_likelihood = (
            gammaln(observed + size) - gammaln(size) - gammaln(observed + 1)
            - size * np.log1p(mean / size) - observed * np.log1p(size / mean)
        )  # fmt: skip
        root_curvature = np.sqrt((observed + size) * mean * size) / (mean + size)
        slope = (mean - observed) * size / (mean + size)
        return _Terms(-log_likelihood.sum(), columns, slopes * root_curvature[:, None], slope / root_curvature)
