"""What every forecast can do, whatever its form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from epidsl.common.arrays import Array, Traceable, namespace

if TYPE_CHECKING:
    from jaxtyping import Float, Int

LEVELS = np.array([0.01, 0.025, *(np.arange(5, 100, 5) / 100), 0.975, 0.99])
"""The quantiles of the forecast hubs, which are also those that a model learns under `loss = quantile`."""
MEDIAN = len(LEVELS) // 2

Mapper = Callable[[Array], Array]
"""From an array [repeats, S, H, values] to another of that shape. The values are one point, or quantiles, or draws."""


def median_over_seeds(predicted: Traceable) -> Array:
    """The median over the first axis, of repeats. It is the rule by which repeats of a point or a quantile become one."""
    median: Array = predicted[0] if len(predicted) == 1 else namespace(predicted).median(predicted, axis=0)  # type: ignore[assignment]
    return median


class Forecast(ABC):
    """A distribution for each of S series at each of H horizons, with NaN where there is none.

    A random model's repeats stay apart as a forecast is transformed and combined. `reduced` makes one of them, and `mean`,
    `median`, `quantiles` and `paths` are those of the reduced forecast.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """S and H."""

    @abstractmethod
    def mean(self) -> Float[Array, "S H"]: ...

    @abstractmethod
    def quantiles(self, levels: Float[Array, " Q"]) -> Float[Array, "S H Q"]: ...

    def median(self) -> Float[Array, "S H"]:
        return self.quantiles(np.array([0.5]))[..., 0]

    @abstractmethod
    def paths(self, count: int, seed: int) -> Float[Array, "N S H"]:
        """Draws of the future. Only `Paths` knows how horizons and series go together; the other forms draw each by itself."""

    def median_of_each_repeat(self) -> Float[Array, "R S H"]:
        return self.median()[None]

    def reduced(self) -> Self:
        """With its repeats made one."""
        return self

    @abstractmethod
    def tabulated(self) -> Tabulated:
        """As an array of values, which is how forecasts are transformed and combined."""

    @abstractmethod
    def select(self, series: Int[Array, " N"], steps: Int[Array, "N H"]) -> Self:
        """Some of the series, each at its own steps."""

    def map(self, increasing: Mapper) -> Forecast:
        """The forecast of an increasing function of each value, such as the inverse of a logarithm."""
        table = self.tabulated()
        return table.holding(increasing(table.values))

    def map_paths(self, function: Mapper) -> Forecast:
        """The forecast of any function of the whole path, such as a running sum. Quantiles alone do not determine it."""
        raise TypeError(f"{type(self).__name__} does not say how its horizons go together")

    def finite(self) -> Forecast:
        """With NaN for any infinite value."""
        return self


class Tabulated(Forecast):
    """A forecast that is an array. Its class, and never its shape, says what the last axis holds."""

    values: Float[Array, "R S H V"]

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[2]

    def holding(self, values: Float[Array, "R S H V"]) -> Self:
        """The same form with other values."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), values=values)
        return other

    def tabulated(self) -> Self:
        return self

    def reduced(self) -> Self:
        """The median over repeats, value by value."""
        return self if len(self.values) == 1 else self.holding(median_over_seeds(self.values)[None])

    def select(self, series: Int[Array, " N"], steps: Int[Array, "N H"]) -> Self:
        return self.holding(self.values[:, series[:, None], steps])

    def finite(self) -> Self:
        return self.holding(np.where(np.isfinite(self.values), self.values, np.nan))
