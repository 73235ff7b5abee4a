"""An ensemble's forecast that remembers its members', so that each can be calibrated by its own errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from epidsl.common.arrays import Array
from epidsl.forecasts.base import Forecast, Mapper, Tabulated

if TYPE_CHECKING:
    from jaxtyping import Float, Int


@dataclass(frozen=True)
class Member:
    forecast: Forecast
    weight: Float[Array, " S"]
    recalibrated: bool
    """Whether a spread of its own is corrected by its past errors."""


@dataclass(frozen=True)
class Blend(Forecast):
    """It acts as `combined`, which is all that is left of it once it is tabulated, as inside a hybrid."""

    combined: Forecast
    members: Sequence[Member]

    @property
    def shape(self) -> tuple[int, int]:
        return self.combined.shape

    def mean(self) -> Float[Array, "S H"]:
        return self.combined.mean()

    def quantiles(self, levels: Float[Array, " Q"]) -> Float[Array, "S H Q"]:
        return self.combined.quantiles(levels)

    def paths(self, count: int, seed: int) -> Float[Array, "N S H"]:
        return self.combined.paths(count, seed)

    def median_of_each_repeat(self) -> Float[Array, "R S H"]:
        return self.combined.median_of_each_repeat()

    def tabulated(self) -> Tabulated:
        return self.combined.tabulated()

    def each(self, change: Callable[[Forecast], Forecast]) -> Self:
        """With the same change made to the combined forecast and to every member's."""
        members = [replace(member, forecast=change(member.forecast)) for member in self.members]
        return replace(self, combined=change(self.combined), members=members)

    def reduced(self) -> Self:
        return self.each(lambda forecast: forecast.reduced())

    def select(self, series: Int[Array, " N"], steps: Int[Array, "N H"]) -> Self:
        selected = self.each(lambda forecast: forecast.select(series, steps))
        return replace(selected, members=[replace(member, weight=member.weight[series]) for member in selected.members])

    def map(self, increasing: Mapper) -> Self:
        return self.each(lambda forecast: forecast.map(increasing))

    def map_paths(self, function: Mapper) -> Self:
        return self.each(lambda forecast: forecast.map_paths(function))

    def finite(self) -> Self:
        return self.each(lambda forecast: forecast.finite())
