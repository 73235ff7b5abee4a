"""What one origin knew of the newest times. Models see nothing else, so no later report can reach them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array


@dataclass(frozen=True, eq=False)
class Snapshot:
    """S series, A times by their age, where 0 is the origin's own, and D delays from 0."""

    totals: Float[Array, "S A D"]
    """The value for each time after each delay. It is NaN where the origin did not know it."""

    @classmethod
    def at(cls, totals: Float[Array, "S T D"], origin: int, ages: int) -> Snapshot:
        """From a `Triangle`'s totals."""
        series, _, delays = totals.shape
        newest = totals[:, max(origin + 1 - ages, 0) : max(origin + 1, 0)][:, ::-1]
        seen = np.full((series, ages, delays), np.nan)
        seen[:, : newest.shape[1]] = newest
        seen[:, np.arange(delays) > np.arange(ages)[:, None]] = np.nan
        return cls(seen)

    @property
    def delays(self) -> int:
        return self.totals.shape[2]

    @cached_property
    def reported(self) -> Float[Array, "S A"]:
        """Each time's newest value."""
        ages = np.arange(self.totals.shape[1])
        return self.totals[:, ages, np.minimum(ages, self.delays - 1)]

    @cached_property
    def standing(self) -> Float[Array, "S A"]:
        """As `reported`, but 0 for the newest times if no version has them yet, as where data come out a week late."""
        known = np.isfinite(self.reported)
        newest = int(known.any(axis=0).argmax())
        return np.where((np.arange(known.shape[1]) < newest) & known[:, newest, None], 0, self.reported)

    def changes(self, reports: int, revisions_only: bool) -> tuple[Float[Array, "S K D"], Float[Array, "S K D"]]:
        """The values before and after each of the newest K reports, at each delay. Both are 0 where they teach nothing.

        Unless `revisions_only`, a time that a version lacks in every series counts as 0 in it.
        """
        delays = np.arange(self.delays)
        values = self.totals[:, np.arange(reports + 1)[:, None] + delays, delays]
        before, after = np.roll(values[:, 1:], 1, axis=2), values[:, :-1]
        if not revisions_only:
            published = np.isfinite(before).any(axis=0)
            before = np.where(~published & published.any(axis=1, keepdims=True), 0, before)
        usable = np.isfinite(before + after) & (delays > 0)
        return np.where(usable, before, 0), np.where(usable, after, 0)


def window_sums(by_age: Float[Array, "... A"], window: int, count: int) -> Float[Array, "... H"]:
    """For each of the newest `count` times, the sum over it and the `window` - 1 before. Ages past the array add nothing."""
    lacking = max(count + window - 1 - by_age.shape[-1], 0)
    padded = np.concatenate([by_age, np.zeros((*by_age.shape[:-1], lacking))], axis=-1)
    return np.lib.stride_tricks.sliding_window_view(padded[..., : count + window - 1], window, axis=-1).sum(axis=-1)
