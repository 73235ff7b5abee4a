"""Which references are worth fitting to each series, and where each fit starts.

Both are settled by trying many shifts and stretches. For a warped shape s, values y and weights w, the best height has
the closed form Σ w s y / Σ w s², and explains (Σ w s y)² / Σ w s² of the weighted sum of squares.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array, or_one
from epidsl.models.warp.levenberg import TrialWarps, WarpFitter, log_weight
from epidsl.models.warp.maps import HEIGHT, OFFSET
from epidsl.models.warp.points import REACH, WINDOW, FitPoints, SeriesUnits, window_places

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_WIDEST = 0.8
"""The log of the stretch, either way, within which fits start."""
_FREE_OFFSET = 0.9
"""The share of the means that an offset may explain while screening. With all of it, any noise would fit."""
_TRIED_FOR_A_START = 16
"""The shifts and stretches of a surface that are tried for each start that is kept."""


class _Starts:
    middle = 0.0
    """Where most of a series' points are, from its anchor. A bend's units start around it."""

    def __init__(self, fitter: WarpFitter, count: int, keep: int) -> None:
        """Each series keeps `keep` references, with `count` starts for each."""
        self.fitter, self.shapes, self.maps = fitter, fitter.shapes, fitter.maps
        self.count, self.keep = count, min(keep, len(fitter.shapes.table))

    def _undistorted(
        self,
        units: SeriesUnits,
        references: Int[Array, "S C"],
        places: Float[Array, "S*C D"],
        reaches: Float[Array, "S*C D"],
        large_shifts: Float[Array, "S*C D"],
    ) -> TrialWarps:
        """The warps that take each series' anchor to `places` in its references, and its reach to `reaches`."""
        series, references = np.indices(references.shape)[0].ravel(), references.ravel()
        identity, scales = np.zeros((len(series), self.maps.size)), np.ones((len(series), self.maps.size))
        # Sizes differ too much for a height of 1 to mean anything, so the identity matches the two peaks.
        identity[:, HEIGHT] = np.log(or_one(units.peak) / or_one(units.level))[series]
        evenly_spread = 2 * (np.arange(self.maps.units) + 0.5) / max(self.maps.units, 1) - 1
        for axis in range(self.maps.dimensions):
            identity[:, self.maps.place(axis)] = places[:, axis]
            identity[:, self.maps.stretch(axis)] = -np.log(reaches[:, axis])
            identity[:, self.maps.centres(axis)] = evenly_spread + self.middle
            scales[:, self.maps.place(axis)] = large_shifts[:, axis]
        return TrialWarps(series, references, *(part.astype(np.float32) for part in (identity, identity, scales)))

    def _with_heights(self, points: FitPoints, trials: TrialWarps) -> tuple[TrialWarps, Float[Array, " M"]]:
        """The trials with the best h for each one's g, and the mean squared error that it leaves."""
        own, parameters = points[trials.series], trials.parameters.copy()
        parameters[:, : self.maps.place(0)] = 0
        shape, _ = self.maps.values(self.shapes, trials.references, parameters, own.places_by_axis)

        def mean(values: Array) -> Array:
            return (own.weights * values).sum(axis=1, keepdims=True)

        # An offset takes up the shape's mean, but for a little, which keeps the height of a flat shape finite.
        varying = shape - 0.999 * mean(shape) if self.maps.offset else shape
        height = np.clip(mean(varying * own.values) / (mean(varying * shape) + 1e-12), 1e-3, 1e6)
        parameters[:, HEIGHT], fitted = np.log(height[:, 0]), height * shape
        if self.maps.offset:
            offset = mean(own.values - fitted)
            parameters[:, OFFSET], fitted = offset[:, 0], fitted + offset
        return replace(trials, parameters=parameters), mean((fitted - own.values) ** 2)[:, 0]

    def _shortlist(self, costs: Float[Array, "S references"], log_prior: Float[Array, "S references"]) -> Int[Array, "S keep"]:
        return np.argsort(-log_weight(costs) - log_prior, axis=1, kind="stable")[:, : self.keep]


class CurveStarts(_Starts):
    """One start at each of `count` stretches. All curves have the same places, so one bank of warped references serves."""

    middle = -0.7

    def __init__(self, fitter: WarpFitter, count: int, keep: int, pace: int) -> None:
        super().__init__(fitter, count, keep)
        self.log_stretches = _WIDEST * (2 * np.arange(count) + 1 - count) / count
        self.ends = self._ends(pace)
        places = self.ends[:, :, None, None] + np.exp(-self.log_stretches)[:, None] * window_places(pace) * REACH * pace
        values, _ = self.shapes.at(np.arange(len(places)), [places.reshape(len(places), -1).astype(np.float32)])
        self.bank = self._root(values).reshape(places.shape).transpose(3, 1, 0, 2).reshape(WINDOW, -1).copy()
        """[W, shifts * references * count]: a column for each reference at each shift and stretch."""
        self.squares = self.bank**2

    def _ends(self, pace: int) -> Float[Array, "references shifts"]:
        """Where a series' last step may start in each reference, closer together where the reference is high."""
        shapes = self.shapes
        mass = np.cumsum(np.sqrt(np.abs(shapes.table)) + 1e-3, axis=1)
        shifts = int(np.clip(np.median(shapes.high - shapes.low) / (6 * pace), 32, 512))
        shares = (np.arange(shifts) + 0.5) / shifts
        return np.array([np.interp(shares * row[-1], row, nodes) for row, nodes in zip(mass, shapes.nodes, strict=True)])

    def _root(self, values: Array) -> Array:
        """A square root evens out the noise of counts, and leaves a height as a plain factor, but would distort an offset."""
        return values if self.maps.offset else np.sign(values) * np.sqrt(np.abs(values))

    def trials(self, points: FitPoints, units: SeriesUnits, log_prior: Float[Array, "S references"]) -> TrialWarps:
        """For each series, each reference of its shortlist and each stretch: the best shift and height."""
        place, stretch, penalty = self.maps.place(0), self.maps.stretch(0), self.fitter.penalty
        explained, total = self._explained(points)
        errors = np.maximum(total[..., None] - explained.max(axis=1), 0)
        costs = penalty.cost(errors, penalty.stiffness[stretch] * self.log_stretches**2).min(axis=2)
        references = self._shortlist(costs, log_prior)
        series = np.indices(references.shape)[0]
        ends = self.ends[references[..., None], explained[series, :, references].argmax(axis=2)]

        own, references = units[series.ravel().repeat(self.count)], references.repeat(self.count, axis=1)
        same_age, widths = own.anchor - self.shapes.low[references.ravel()], self.shapes.width[references.reshape(-1, 1)]
        trials = self._undistorted(units, references, same_age, own.reach, large_shifts=np.maximum(widths, own.anchor))
        trials.parameters[:, place] = ends.ravel()
        trials.parameters[:, stretch] += np.resize(self.log_stretches, ends.size)
        return self._with_heights(points, trials)[0]

    def _explained(self, points: FitPoints) -> tuple[Float[Array, "S shifts references count"], Float[Array, "S 1"]]:
        """The sum of squares that each column of the bank explains, and each series' total."""

        def products(rows: Array, bank: Array) -> Array:
            # Row by row, since one large product would round differently with other rows beside it.
            return (rows[:, None] @ bank)[:, 0]

        values = centred = self._root(points.values)
        # Series without gaps all have the same weights.
        patterns, pattern = np.unique(points.weights, axis=0, return_inverse=True)
        squares = products(patterns, self.squares) + 1e-12
        if self.maps.offset:
            centred = values - _FREE_OFFSET * (points.weights * values).sum(axis=1, keepdims=True)
            squares -= _FREE_OFFSET * products(patterns, self.bank) ** 2
        explained = np.maximum(products(points.weights * centred, self.bank), 0) ** 2 / squares[pattern]
        total = (points.weights * centred * values).sum(axis=1, keepdims=True)
        return explained.reshape(len(values), *self.ends.shape[::-1], self.count), total


class SurfaceStarts(_Starts):
    """For one series at a time: the best `count` of many shifts and stretches, spread evenly around the identity."""

    def trials(self, points: FitPoints, units: SeriesUnits, log_prior: Float[Array, "1 references"]) -> TrialWarps:
        from scipy.stats import qmc

        _, errors = self._with_heights(points, self._identities(units, np.arange(log_prior.shape[1])[None]))
        sequence = qmc.Halton(2 * self.maps.dimensions, scramble=False)
        moves = 2 * sequence.random(_TRIED_FOR_A_START * self.count).astype(np.float32) - 1
        moves[0] = 0
        axes = range(self.maps.dimensions)
        places, stretches = [self.maps.place(axis) for axis in axes], [self.maps.stretch(axis) for axis in axes]
        found = []
        for reference in self._shortlist(errors[None], log_prior)[0]:
            trials = self._identities(units, np.full((1, len(moves)), reference))
            trials.parameters[:, places] += moves[:, ::2] * trials.scales[:, places]
            trials.parameters[:, stretches] += moves[:, 1::2] * _WIDEST
            trials, errors = self._with_heights(points, trials)
            found.append(trials[np.argsort(errors, kind="stable")[: self.count]])
        return TrialWarps.joined(found)

    def _identities(self, units: SeriesUnits, references: Int[Array, "1 C"]) -> TrialWarps:
        """Coordinates keep their meaning where the two ranges are alike. Otherwise one range is laid over the other."""
        low, high = self.shapes.low[references[0]], self.shapes.high[references[0]]
        middle, half = (low + high) / 2, (high - low) / 2
        alike = (np.abs(units.anchor - middle) < half) & (units.reach < 3 * half) & (half < 10 * units.reach)
        places, reaches = np.where(alike, units.anchor, middle), np.where(alike, units.reach, half)
        return self._undistorted(units, references, places - low, reaches, large_shifts=half * 0.7)
