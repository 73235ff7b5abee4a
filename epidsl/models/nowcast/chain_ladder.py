"""`chain_ladder`: the baseline method of the German nowcast hub (Wolffram and others, PLOS Computational Biology 2023).

Each series is fitted by itself. What is still to come is negative binomial, with a size for each horizon that is fitted to
the method's own past nowcasts.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from epidsl.models.nowcast.outlook import Outlook, delay_parameters
from epidsl.models.nowcast.snapshot import Snapshot, window_sums

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array
    from epidsl.language.ir.nowcast import ChainLadder

_SIZES = 0.1, 1000.0
_HALVINGS = 16


class ChainLadderModel:
    def __init__(self, node: ChainLadder, totals: Float[Array, "S T D"], week: int) -> None:
        self._totals, self._delays = totals, totals.shape[2]
        self._history = node.history_for(self._delays - 1)
        self._fit = lru_cache(2 * self._history)(self._fitted)

    def _fitted(self, origin: int) -> tuple[Float[Array, "S D"], Float[Array, "S D"]]:
        """The share reported after each delay, and each open time's total so far."""
        totals = _without_retractions(Snapshot.at(self._totals, origin, self._history))
        return _shares(totals), np.nan_to_num(Snapshot(totals).reported[:, : self._delays])

    def _to_come(self, origin: int, steps: int) -> Float[Array, "S D"]:
        """Filling each cell with p[d] (x + 1 - P[d-1]) / P[d-1] gives a recursion in (x + 1) / P, which is summed here."""
        share, reported = self._fit(origin)
        until = np.minimum(np.arange(self._delays) + steps, self._delays - 1)
        lost = (np.diff(share, prepend=0) / share).cumsum(axis=1)
        return np.maximum(share[:, until] * ((reported + 1) / share - (lost[:, until] - lost)) - 1 - reported, 0)

    def outlook(self, origin: int, reported: Float[Array, "S H"], window: int) -> Outlook:
        count, delays = min(self._history, origin), self._delays
        now = Snapshot.at(self._totals, origin, count + delays).reported
        past = np.zeros((2, count, len(now), delays))
        for back in range(count, 0, -1):
            then = Snapshot.at(self._totals, origin - back, delays).standing
            came = now[:, back : back + delays] - then
            past[:, back - 1] = np.where(np.isfinite(came), [self._to_come(origin - back, back), np.maximum(came, 0)], 0)
        change = window_sums(self._to_come(origin, delays), window, delays)
        variance = change + change**2 / _likeliest_size(*window_sums(past, window, delays))
        whole = (np.nan_to_num(now) % 1 == 0).all(axis=1)
        return Outlook(reported, change, variance, only_rises=np.ones(len(now), bool), whole=whole)

    def parameters(self, origin: int) -> dict[str, Float[Array, " S"]]:
        return delay_parameters(self._fit(origin)[0])


def _without_retractions(snapshot: Snapshot) -> Float[Array, "S A D"]:
    """Cases that are taken back are removed from the shorter delays of their time."""
    least_later = np.fmin.accumulate(snapshot.totals[..., ::-1], axis=2)[..., ::-1]
    return np.where(np.isfinite(snapshot.totals), np.maximum(least_later, 0), np.nan)


def _shares(totals: Float[Array, "S A D"]) -> Float[Array, "S D"]:
    """From the development factors: what each delay added, over the total before it, in the times that have both."""
    added = np.diff(totals, axis=2)
    before = np.where(np.isfinite(added), totals[..., :-1], 0).sum(axis=1)
    factors = np.nansum(added, axis=1) / np.maximum(before, 1)
    growth = np.pad(np.log1p(factors).cumsum(axis=1), ((0, 0), (1, 0)))
    return np.exp(growth - growth[:, -1:])


def _likeliest_size(mean: Float[Array, "K S D"], came: Float[Array, "K S D"]) -> Float[Array, "S D"]:
    """By bisection on the negative binomial's score. Without past nowcasts it is the least, and the interval the widest."""
    from scipy.special import digamma

    low, high = (np.full(mean.shape[1:], bound) for bound in _SIZES)
    for _ in range(_HALVINGS):
        size = np.sqrt(low * high)
        score = digamma(came + size) - digamma(size) - np.log1p(mean / size) + (mean - came) / (mean + size)
        rising = score.sum(axis=0, where=mean > 0) > 0
        low, high = np.where(rising, size, low), np.where(rising, high, size)
    return np.sqrt(low * high)
