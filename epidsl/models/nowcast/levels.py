"""The expected final value of each open time, from its own reports and from the times just before it.

Dividing the reports by their share explodes where that share is tiny. So each time has a gamma prior, centred on the
course of the times before it, and its own reports move it only as far as their share allows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array

_SHARE_NOISE = 0.5
"""The standard deviation of a single time's log odds of being reported."""
_DECAY = 0.7
"""The weight of each earlier day in the course, against the day after it. A longer step has its cube."""
_GROWTH_VARIANCE, _MOST_GROWTH = 0.05, 0.7
"""On a log scale: the prior variance of a week's growth, and the most that is carried on."""
_PRIOR_ALL, _PRIOR_OWN = 50, 100
"""The prior cases of the weekday effects that all series share, and of one series' own."""
_PRIOR_SCATTER = 0.3
"""The relative scatter of times around their course, before any is seen."""


def estimate_levels(
    reported: Float[Array, "S A"], share: Float[Array, "S A"], week: int
) -> tuple[Float[Array, "S A"], Float[Array, "S A"]]:
    """The mean and the relative variance of each time's expected final count. Times are by age, the newest first."""
    known = np.isfinite(reported)
    counts, share = np.where(known, np.maximum(reported, 0), 0), np.where(known, share, 0)
    weekday = _weekday_effects(counts, share, week)
    course, cases_behind = _course(counts, share * weekday, week)
    prior_mean = course * weekday
    due = prior_mean * share
    noise = _SHARE_NOISE**2 * np.maximum(1 - share, 0) ** 2
    shape = 1 / (_scatter(counts, due, noise + 1 / cases_behind) + 1 / cases_behind)
    worth = 1 / (1 + noise * due)
    return prior_mean * (shape + worth * counts) / (shape + worth * due), 1 / (shape + worth * counts)


def _weekday_effects(counts: Float[Array, "S A"], share: Float[Array, "S A"], week: int) -> Float[Array, "S A"]:
    """Each weekday's counts against the week around it. A series with few cases keeps the effects of all."""
    ages = np.arange(counts.shape[1])
    around = (np.abs(ages[:, None] - ages) <= week // 2).astype(float)
    same_day = (ages[:, None] - ages) % week == 0
    weights = same_day * np.where(ages >= week // 2, 0.5 ** (ages / (3 * week)), 0)[:, None]
    due = share * (counts @ around) / np.maximum(share @ around, 1e-9)
    seen, expected = counts @ weights, due @ weights
    common = (seen.sum(axis=0) + _PRIOR_ALL) / (expected.sum(axis=0) + _PRIOR_ALL)
    return common * (seen + _PRIOR_OWN) / (common * expected + _PRIOR_OWN)


def _course(counts: Float[Array, "S A"], exposure: Float[Array, "S A"], week: int) -> tuple[Array, Array]:
    """Each time's level as the earlier times foretell it, and the number of cases that this rests on."""
    ages, decay = np.arange(counts.shape[1]), _DECAY if week > 1 else _DECAY**3
    lag = ages[:, None] - ages
    weights = np.where(lag > 0, decay ** np.maximum(lag - 1, 0), 0)
    cases, exposed = counts @ weights + 0.5, exposure @ weights + 1e-3
    level, mean_lag = cases / exposed, exposure @ (weights * lag) / exposed
    span = max(week, 2)
    earlier = np.minimum(ages + span, ages[-1])
    noise = 1 / cases + 1 / cases[:, earlier]
    growth = np.log(level / level[:, earlier]) / span * _GROWTH_VARIANCE / (_GROWTH_VARIANCE + noise)
    # A time with nothing before it has a prior that is worth next to nothing.
    behind = np.where(exposed > 0.01, cases, 1e-3)
    return level * np.exp(np.clip(growth * mean_lag, -_MOST_GROWTH, _MOST_GROWTH)), behind


def _scatter(counts: Float[Array, "S A"], due: Float[Array, "S A"], explained: Float[Array, "S A"]) -> Float[Array, "S 1"]:
    """The relative variance of the counts around what was due, beyond chance and what is `explained`."""
    size = np.maximum((counts + due) / 2, 1e-9)
    chance = 1 / size + explained
    excess = ((counts - due) / size) ** 2 - chance
    weights = 0.5 ** (np.arange(counts.shape[1]) / 14) * (due > 0) / (1 + chance / _PRIOR_SCATTER**2) ** 2
    sums, total = (weights * excess).sum(axis=1, keepdims=True), weights.sum(axis=1, keepdims=True)
    common = max((sums.sum() + 0.5 * _PRIOR_SCATTER**2) / (total.sum() + 0.5), 0)
    return np.maximum((sums + 2 * common) / (total + 2), 0.05**2)
