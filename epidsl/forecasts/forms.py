"""The four forms of a forecast. A model returns whichever is natural to it."""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from epidsl.common.arrays import Array
from epidsl.forecasts.base import LEVELS, Forecast, Mapper, Tabulated

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_SLICES_FOR_A_MEAN = 1000


def _with_axes(values: Array, axes: str, form: str) -> Array:
    array = np.asarray(values, float)
    if array.ndim != len(axes.split(", ")):
        raise ValueError(f"{form} takes an array of [{axes}], and was given one of shape {array.shape}")
    return array


class Point(Tabulated):
    """One value, taken as the median. It has no spread until it is calibrated."""

    def __init__(self, values: Float[Array, "S H"]) -> None:
        self.values = _with_axes(values, "series, horizon", "Point")[None, :, :, None]

    @classmethod
    def of_repeats(cls, values: Float[Array, "R S H"]) -> Self:
        return cls(values[0]).holding(values[..., None])

    @classmethod
    def missing(cls, series: int, horizon: int) -> Self:
        return cls(np.full((series, horizon), np.nan))

    def median(self) -> Float[Array, "S H"]:
        return self.reduced().values[0, :, :, 0]

    def mean(self) -> Float[Array, "S H"]:
        return self.median()

    def quantiles(self, levels: Float[Array, " Q"]) -> Float[Array, "S H Q"]:
        return np.repeat(self.median()[..., None], len(levels), axis=-1)

    def paths(self, count: int, seed: int) -> Float[Array, "N S H"]:
        return np.repeat(self.median()[None], count, axis=0)

    def median_of_each_repeat(self) -> Float[Array, "R S H"]:
        return self.values[..., 0]

    def map(self, increasing: Mapper) -> Self:
        return self.holding(increasing(self.values))

    def map_paths(self, function: Mapper) -> Self:
        return self.holding(function(self.values))


class Quantiles(Tabulated):
    """Values at two or more increasing levels.

    Between and beyond those, it follows straight lines against the normal quantiles, which is exact for a normal distribution.
    """

    def __init__(self, values: Float[Array, "S H Q"], levels: Float[Array, " Q"] = LEVELS) -> None:
        self.values, self.levels = _with_axes(values, "series, horizon, levels", "Quantiles")[None], np.asarray(levels, float)
        if self.values.shape[-1] != len(self.levels) or not (np.diff(self.levels) > 0).all():
            raise ValueError("Quantiles takes increasing levels, and a value for each")

    @classmethod
    def of_repeats(cls, values: Float[Array, "R S H Q"], levels: Float[Array, " Q"] = LEVELS) -> Self:
        return cls(values[0], levels).holding(values)

    def at_levels(self, levels: Float[Array, " Q"]) -> Float[Array, "R S H Q"]:
        """Each repeat's quantiles."""
        if np.isin(levels, self.levels).all():
            return self.values[..., np.searchsorted(self.levels, levels)]
        left, share = self._between(_normal_scores(levels))
        return self.values[..., left] * (1 - share) + self.values[..., left + 1] * share

    def _between(self, scores: Array) -> tuple[Array, Array]:
        """For each normal score, the level on its left, and how far it lies from there towards the next."""
        given = _normal_scores(self.levels)
        left = np.clip(np.searchsorted(given, scores, "right") - 1, 0, len(given) - 2)
        return left, (scores - given[left]) / (given[left + 1] - given[left])

    def quantiles(self, levels: Float[Array, " Q"]) -> Float[Array, "S H Q"]:
        return self.reduced().at_levels(np.asarray(levels))[0]

    def at_scores(self, scores: Float[Array, "S H N"]) -> Float[Array, "S H N"]:
        """The quantiles at levels that differ from cell to cell, given by their standard normal quantiles."""
        (left, share), values = self._between(scores), self.reduced().values[0]
        low, high = (np.take_along_axis(values, place, axis=-1) for place in (left, left + 1))
        return low + share * (high - low)

    def mean(self) -> Float[Array, "S H"]:
        """The integral of the quantile function. That is linear in the values, so it is a weighted sum of them."""
        scores = np.linspace(-5, 5, _SLICES_FOR_A_MEAN + 1)
        (left, share), density, size = self._between(scores), np.exp(-(scores**2) / 2), len(self.levels)
        weights = np.bincount(left, density * (1 - share), size) + np.bincount(left + 1, density * share, size)
        values = self.reduced().values[0]
        # Taken about one of the values, so that a forecast without spread has exactly that mean.
        return values[..., 0] + (values - values[..., :1]) @ (weights / density.sum())

    def paths(self, count: int, seed: int) -> Float[Array, "N S H"]:
        return np.moveaxis(self.at_scores(np.random.default_rng(seed).standard_normal((*self.shape, count))), -1, 0)

    def median_of_each_repeat(self) -> Float[Array, "R S H"]:
        return self.at_levels(np.array([0.5]))[..., 0]


def _normal_scores(levels: Array) -> Array:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


class Paths(Tabulated):
    """Equally likely draws of the whole future."""

    def __init__(self, draws: Float[Array, "N S H"]) -> None:
        self.values = np.moveaxis(_with_axes(draws, "draws, series, horizon", "Paths"), 0, -1)[None]

    @classmethod
    def of_repeats(cls, draws: Float[Array, "R N S H"]) -> Self:
        return cls(draws[0]).holding(np.moveaxis(draws, 1, -1))

    def reduced(self) -> Self:
        """The repeats' draws together, since a median of draws would have too little spread."""
        return self if len(self.values) == 1 else self.holding(np.concatenate(list(self.values), axis=-1)[None])

    def mean(self) -> Float[Array, "S H"]:
        return self.values.mean(axis=(0, 3))

    def quantiles(self, levels: Float[Array, " Q"]) -> Float[Array, "S H Q"]:
        return np.moveaxis(np.quantile(self.reduced().values[0], levels, axis=-1), 0, -1)

    def paths(self, count: int, seed: int) -> Float[Array, "N S H"]:
        """Its own draws in a random order, each as nearly equally often as `count` allows."""
        draws = np.moveaxis(self.reduced().values[0], -1, 0)
        return draws[np.resize(np.random.default_rng(seed).permutation(len(draws)), count)]

    def median_of_each_repeat(self) -> Float[Array, "R S H"]:
        return np.median(self.values, axis=-1)

    def map_paths(self, function: Mapper) -> Self:
        return self.holding(function(self.values))


class Parametric(Forecast):
    """A distribution of `scipy.stats`, by its name and parameters, as in `Parametric("norm", loc=means, scale=deviations)`.

    Once it is transformed or combined with another, it becomes its quantiles at `LEVELS`.
    """

    def __init__(self, family: str, **parameters: Float[Array, "S H"] | float) -> None:
        spread_out = np.broadcast_arrays(*parameters.values())
        self.family = family
        self.parameters = {
            name: _with_axes(values, "series, horizon", "Parametric") for name, values in zip(parameters, spread_out, strict=True)
        }

    @property
    def shape(self) -> tuple[int, int]:
        series, horizon = next(iter(self.parameters.values())).shape
        return series, horizon

    @property
    def _distribution(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family)

    def _at(self, levels: Array) -> Array:
        """The quantiles at `levels`, whose last two axes run over series and horizons."""
        return np.asarray(self._distribution.ppf(levels, **self.parameters), float)

    def mean(self) -> Float[Array, "S H"]:
        return np.asarray(self._distribution.mean(**self.parameters), float)

    def quantiles(self, levels: Float[Array, " Q"]) -> Float[Array, "S H Q"]:
        return np.moveaxis(self._at(np.asarray(levels)[:, None, None]), 0, -1)

    def paths(self, count: int, seed: int) -> Float[Array, "N S H"]:
        return self._at(np.random.default_rng(seed).random((count, *self.shape)))

    def tabulated(self) -> Quantiles:
        return Quantiles(self.quantiles(LEVELS))

    def select(self, series: Int[Array, " N"], steps: Int[Array, "N H"]) -> Self:
        return type(self)(self.family, **{name: values[series[:, None], steps] for name, values in self.parameters.items()})
