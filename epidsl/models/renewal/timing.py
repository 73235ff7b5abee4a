"""Generation times and reporting delays as daily shares, and the growth rate that goes with a reproduction number."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.calendars.base import Calendar, Even
from epidsl.language.ir.transmission import Gamma, Renewal

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array

WEEK = 7
LONGEST_PERIOD = 14
"""In days. Coarser counts say too little about single generations."""
_LONGEST_TAIL = 200
_TAIL = 1e-3


def gamma_shares(mean: float, sd: float, days: int) -> Float[Array, " D"]:
    """A gamma's share of days 0 to `days` − 1, with each value split linearly between the two days around it.

    Day k gets G(k+1) − 2 G(k) + G(k−1), where G is the integral of the CDF (Cori and others, 2013). That keeps the mean.
    """
    from scipy.special import gammainc

    shape, scale = (mean / sd) ** 2, sd**2 / mean
    x = np.maximum(np.arange(-1, days + 1), 0)
    integral = x * gammainc(shape, x / scale) - mean * gammainc(shape + 1, x / scale)
    return np.maximum(np.diff(integral, 2), 0)


def generation_shares(generation: Gamma | tuple[float, ...], days: int = _LONGEST_TAIL) -> Float[Array, " D"]:
    """From day 0, which has none. A gamma is cut off after `days`, and is not scaled up for that."""
    if isinstance(generation, Gamma):
        return np.append(0, gamma_shares(generation.mean - 1, generation.sd, days))
    return np.array(generation)


def delay_shares(delay: Gamma | int | tuple[float, ...] | None) -> Float[Array, " D"]:
    if isinstance(delay, Gamma):
        return gamma_shares(delay.mean, delay.sd, _LONGEST_TAIL)
    return np.array(delay) if isinstance(delay, tuple) else np.append(np.zeros(delay or 0), 1)


def without_tail(shares: Float[Array, " D"]) -> Float[Array, " D"]:
    """Without the last thousandth, which would cost much time and change little, and scaled to add up to 1."""
    kept = shares[: np.searchsorted(shares.cumsum(), (1 - _TAIL) * shares.sum()) + 1]
    return kept / kept.sum()


def mean_days(shares: Float[Array, " D"]) -> float:
    return float(np.average(np.arange(len(shares)), weights=shares))


def days_in_period(calendar: Calendar | None) -> int | None:
    """None unless every period is the same whole number of days, up to `LONGEST_PERIOD`. Undated times count as days."""
    if not isinstance(calendar, Even) or calendar.years or calendar.stride % 1 or calendar.stride > LONGEST_PERIOD:
        return None
    return int(calendar.stride)


def has_weekdays(node: Renewal, days: int, period: int | None) -> bool:
    return days == 1 and (period == WEEK if node.weekday == "auto" else node.weekday)


def growth_rate(r: Float[Array, " T"], generation: Float[Array, " D"]) -> Float[Array, " T"]:
    """The daily rate g that solves 1 = R Σ w(s) exp(−g s) (Wallinga and Lipsitch, 2007), by Newton's method on its log."""
    from scipy.special import logsumexp, softmax

    days = np.flatnonzero(generation)
    log_r, growth = np.log(np.maximum(r, 1e-300)), np.zeros(len(r))
    for _ in range(12):
        terms = np.log(generation[days]) - growth[:, None] * days
        growth = growth + (log_r + logsumexp(terms, axis=1)) / (softmax(terms, axis=1) @ days)
    return growth


@dataclass(frozen=True)
class Timing:
    """How infections lead to one another, and to the counts."""

    generation: Float[Array, " G"]
    """From day 0, adding up to 1, as is `delay`."""
    delay: Float[Array, " D"]
    days: int
    """In a period."""
    weekdays: bool

    @classmethod
    def of(
        cls, generation: Gamma | tuple[float, ...], delay: Gamma | int | tuple[float, ...] | None, days: int, weekdays: bool
    ) -> Timing:
        return cls(without_tail(generation_shares(generation)), without_tail(delay_shares(delay)), days, weekdays)
