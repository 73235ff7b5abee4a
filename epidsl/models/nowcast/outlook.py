"""A nowcast as a distribution, and what every nowcasting model must do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    from epidsl.common.arrays import Array

_FREEDOM = 4
"""Of the Student's t for revisions in both directions, which are mostly small and now and then large."""


@dataclass(frozen=True)
class Outlook:
    """The final values of S series at H times, the newest first."""

    reported: Float[Array, "S H"]
    change: Float[Array, "S H"]
    """The mean of what is still to be added."""
    variance: Float[Array, "S H"]
    only_rises: Bool[Array, " S"]
    """The series of counts that are hardly ever taken back. Their change is negative binomial, and the others' Student's t."""
    whole: Bool[Array, " S"]
    correlation: float = 0.0
    """Between the errors of neighbouring times."""

    @property
    def mean(self) -> Float[Array, "S H"]:
        return self.reported + self.change

    def quantiles(self, levels: Float[Array, "... Q"]) -> Float[Array, "S H Q"]:
        """`levels` are the same for all, or each time's own."""
        from scipy import special, stats

        levels, change, variance = np.broadcast_arrays(levels, self.change[..., None], self.variance[..., None])
        rises = np.broadcast_to(self.only_rises[:, None, None], levels.shape)
        added, counted, either_way = np.zeros(levels.shape), rises & (change > 1e-9), ~rises
        mean = change[counted]
        success = np.minimum(mean / variance[counted], 1 - 1e-6)
        added[counted] = stats.nbinom.ppf(levels[counted], mean * success / (1 - success), success)
        scale = np.sqrt(variance[either_way] * (_FREEDOM - 2) / _FREEDOM)
        added[either_way] = change[either_way] + scale * special.stdtrit(_FREEDOM, levels[either_way])
        values = np.maximum(self.reported[..., None] + added, np.minimum(self.reported, 0)[..., None])
        return np.where(self.whole[:, None, None], values.round(), values)

    def paths(self, count: int, random: np.random.Generator) -> Float[Array, "S H N"]:
        """Draws with these margins, joined over time by a Gaussian AR(1) copula."""
        from scipy.special import ndtr

        scores = random.standard_normal((*self.change.shape, count))
        for age in range(1, scores.shape[1]):
            scores[:, age] = self.correlation * scores[:, age - 1] + np.sqrt(1 - self.correlation**2) * scores[:, age]
        return self.quantiles(ndtr(scores))


@runtime_checkable
class Nowcaster(Protocol):
    """It is built as `Class(node, totals, week)`, from its node, a `Triangle`'s totals and the steps in a week."""

    def outlook(self, origin: int, reported: Float[Array, "S H"], window: int) -> Outlook:
        """For the sums over `window` times that stood at `reported`. It must use nothing from after the origin."""

    def parameters(self, origin: int) -> dict[str, Float[Array, " S"]]:
        """What the fit at an origin found, by name."""


def delay_parameters(share: Float[Array, "S D"]) -> dict[str, Float[Array, " S"]]:
    """From the share of the final value that is reported after each delay."""
    reached = {"median_delay": 0.5, "delay_90": 0.9}
    return {"share_at_once": share[:, 0]} | {name: (share >= level).argmax(axis=1) for name, level in reached.items()}
