"""The share of a time's final value that is reported after each delay.

It is built backward from the last delay, where it is 1, through the odds of new reports against earlier ones at each
delay (the reverse-time hazard of Lagakos, Barraj and De Gruttola, Biometrika 1988). The odds start as one curve for all
series, and are then corrected for weekdays, for each series and for the newest reports. Each correction is an odds ratio
of observed to expected reports, with some prior cases on both sides, so it acts only as far as the counts bear it out.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array
    from epidsl.models.nowcast.snapshot import Snapshot

_PRIOR_CURVE = 3.0
"""The cases behind the prior curve of delays, which falls in a straight line to nothing after the last delay."""
_PRIOR_ALL, _PRIOR_OWN = 20.0, 100.0
"""The prior cases of a correction that all series share or that spans many cells, and of one series' finer ones."""
_NEAR, _FAR = 0.5, 1.0
"""How far the delays that share a correction reach, on the scale of log(1 + delay)."""
_SHORTER, _LONGER, _LASTING = 0.5, 1.25, 7.0
"""Half-lives, as multiples of the model's own: two that show where the delays are heading, and that of the lasting pattern."""
_PERSISTS, _CARRIES_ON = 0.75, 1.2
"""The powers of the newest reports' correction, and of its change."""
_ENOUGH_CLOSED = 100
"""The cases from closed times after which the prior curve soon stops limiting the shares."""


@dataclass(frozen=True)
class Memory:
    """How the past counts, in steps."""

    week: int
    """The steps in a week, or 1 if a step is no day."""
    half_life: float
    """Of the newest reports' correction. The lasting pattern has `_LASTING` times as long."""
    revisions_only: bool = False
    """Whether it learns only from changes to published values, and expects none until it has seen some."""

    @property
    def reports(self) -> int:
        """How many are read, in whole weeks."""
        return self.week * int(np.ceil(2.5 * _LASTING * self.half_life / self.week))


@dataclass(frozen=True)
class Shares:
    """S series, W weekdays by the age of the time, and D delays."""

    net: Float[Array, "S W D"]
    """The value after each delay, as a share of the final one. It passes 1 where cases are taken back."""
    moved: Float[Array, "S W D"]
    """The running sum of what is added and what is taken back, on the same scale."""
    evidence: Float[Array, " D"]
    """The cases, of all series, that were seen to arrive after each delay."""


def estimate_shares(snapshot: Snapshot, memory: Memory, unit: Float[Array, " S"]) -> Shares:
    """`unit` is how much of each series counts as one case."""
    before, after = (
        np.maximum(values, 0) / unit[:, None, None] for values in snapshot.changes(memory.reports, memory.revisions_only)
    )
    kept, delays = np.minimum(before, after), np.arange(snapshot.delays)
    prior = _PRIOR_CURVE * (snapshot.delays - delays) / (snapshot.delays - delays).sum()
    prior_kept = np.maximum(prior.cumsum() - prior, 1e-9)
    added = _odds(after - kept, kept, np.zeros_like(prior) if memory.revisions_only else prior, prior_kept, memory)
    taken = (
        _odds(before - kept, kept, np.zeros_like(prior), prior_kept, memory) if (before > kept).any() else np.zeros_like(added)
    )
    # From the weekday of the report to that of the time.
    weekday = (np.arange(memory.week)[:, None] - delays) % memory.week
    added, taken = (np.where(delays > 0, odds[:, weekday, delays], 0) for odds in (added, taken))
    growth = (np.log1p(added) - np.log1p(taken)).cumsum(axis=2)
    net = np.exp(np.clip(growth - growth[..., -1:], -30, 30))
    net = np.maximum(net, _doubt_of_long_delays(snapshot, unit) * prior.cumsum() / prior.sum())
    moved = net + 2 * (net * taken / (1 + added)).cumsum(axis=2)
    arrivals = np.abs(after - before).sum(axis=(0, 1))
    return Shares(net, moved, arrivals.sum() - arrivals.cumsum())


def _doubt_of_long_delays(snapshot: Snapshot, unit: Float[Array, " S"]) -> float:
    """From 1 while no case is from a closed time, to 0 once many are. No share falls below this part of the prior curve's.

    Open times alone cannot tell long delays from fast growth, or from a backlog cleared when an outbreak is first noticed.
    """
    cases = np.abs(np.nan_to_num(snapshot.reported) / unit[:, None]).sum(axis=0)
    closed = cases[snapshot.delays - 1 :].sum()
    return float((1 - closed / (cases.sum() + 1e-9)) ** 2 / (1 + (closed / _ENOUGH_CLOSED) ** 2))


def _odds(
    new: Float[Array, "S K D"], old: Float[Array, "S K D"], prior_new: Array, prior_old: Array, memory: Memory
) -> Float[Array, "S W D"]:
    """The odds of `new` against `old` cases, by the weekday of the report."""
    series, reports, delays = new.shape
    spread = np.log1p(np.arange(delays))

    def by_weekday(half_life: float) -> Float[Array, "2 S W D"]:
        weights = 0.5 ** (np.arange(reports)[:, None] / half_life)
        return np.stack([(cases * weights).reshape(series, -1, memory.week, delays).sum(axis=1) for cases in (new, old)])

    def correction(odds: Array, cases: Array, axes: tuple[int, ...], prior: float, reach: float = 0) -> Array:
        """One odds ratio for the cells that differ only along `axes`, and for the delays within `reach`."""
        expected_old = cases.sum(axis=0) / (1 + odds)
        sums = np.stack([cases[0], odds * expected_old, cases[1], expected_old]).sum(axis=axes, keepdims=True)
        if reach:
            sums = sums @ np.exp(-0.5 * ((spread[:, None] - spread) / reach) ** 2)
        seen_new, due_new, seen_old, due_old = sums + prior
        return (seen_new / due_new) / (seen_old / due_old)

    over_series, over_weekdays, over_delays = 1, 2, 3
    lasting, newest = by_weekday(_LASTING * memory.half_life), by_weekday(memory.half_life)
    all_new, all_old = lasting.sum(axis=(over_series, over_weekdays))
    odds = np.broadcast_to((all_new + prior_new) / (all_old + prior_old), lasting.shape[1:])
    several = np.count_nonzero(lasting.any(axis=(0, over_weekdays, over_delays))) > 1
    if memory.week > 1:
        odds = odds * correction(odds, lasting, (over_series, over_delays), _PRIOR_CURVE)
        odds = odds * correction(odds, lasting, (over_series,), _PRIOR_ALL)
    if several:
        odds = odds * correction(odds, lasting, (over_weekdays,), _PRIOR_ALL, _NEAR)
        if memory.week > 1:
            odds = odds * correction(odds, lasting, (over_delays,), _PRIOR_ALL)
        odds = odds * correction(odds, lasting, (), _PRIOR_OWN)
    # Delays drift for weeks on end, while part of any sudden change passes. So the newest reports count a little less than
    # in full, and the difference between a shorter and a longer look back is carried on.
    shared, shorter, longer = (
        correction(odds, cases, (over_series, over_weekdays), _PRIOR_ALL, _FAR)
        for cases in (newest, by_weekday(_SHORTER * memory.half_life), by_weekday(_LONGER * memory.half_life))
    )
    own = correction(odds * shared, newest, (over_weekdays,), _PRIOR_OWN, _FAR) if several else 1
    return odds * (shared * own) ** _PERSISTS * (shorter / longer) ** _CARRIES_ON
