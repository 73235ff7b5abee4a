"""Which references are worth fitting to each series, and where each fit starts.

Both are settled by trying many shifts and stretches with the height solved in closed form.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from epidsl.common.arrays import Array, or_one
from epidsl.models.warp.levenberg import Fitter, Tries
from epidsl.models.warp.maps import HEIGHT, OFFSET
from epidsl.models.warp.points import REACH, WINDOW, Frame, Points, window

WIDEST = 0.8
"""The log of the stretch, either way, within which fits start."""
FREE_OFFSET = 0.9
"""The share of the means that an offset may explain while screening. With all of it, any noise would fit."""


class _Starts:
    middle = 0.0
    """Where most of a series' points are, from its anchor. A bend's units start around it."""

    def __init__(self, fitter: Fitter, count: int, keep: int) -> None:
        self.fitter, self.shapes, self.maps = fitter, fitter.shapes, fitter.maps
        self.count, self.keep = count, min(keep, len(fitter.shapes.table))

    def _undistorted(self, frame: Frame, references: Array, places: Array, reaches: Array, spans: Array) -> Tries:
        """For `references` [S, C]: the warps that take each anchor to `places`, and each reach to `reaches` [S * C, D]."""
        series, references = np.indices(references.shape)[0].ravel(), references.ravel()
        identity, units = np.zeros((len(series), self.maps.size)), np.ones((len(series), self.maps.size))
        # Sizes differ too much for a height of 1 to mean anything, so the identity matches the two peaks.
        identity[:, HEIGHT] = np.log(or_one(frame.peak) / or_one(frame.level))[series]
        for axis in range(self.maps.dimensions):
            place = self.maps.place(axis)
            identity[:, place], units[:, place] = places[:, axis], spans[:, axis]
            identity[:, place + 1] = -np.log(reaches[:, axis])
            centres = identity[:, self.maps.bend(axis)][:, 1::3]
            centres[:] = 2 * (np.arange(self.maps.units) + 0.5) / max(self.maps.units, 1) - 1 + self.middle
        return Tries(series, references, *(part.astype(np.float32) for part in (identity, identity, units)))

    def _with_heights(self, points: Points, tries: Tries) -> tuple[Tries, Array]:
        """With the best h for each try's g, and the squared error that it leaves."""
        own, parameters = points[tries.series], tries.parameters.copy()
        parameters[:, : self.maps.place(0)] = 0
        shape = self.maps.values(self.shapes, tries.references, parameters, list(own.places.swapaxes(0, 1)))[0]

        def mean(values: Array) -> Array:
            return (own.weights * values).sum(axis=1, keepdims=True)

        varying = shape - self.maps.offset * 0.999 * mean(shape)
        height = np.clip(mean(varying * own.values) / (mean(varying * shape) + 1e-12), 1e-3, 1e6)
        offset = self.maps.offset * mean(own.values - height * shape)
        parameters[:, HEIGHT] = np.log(height[:, 0])
        if self.maps.offset:
            parameters[:, OFFSET] = offset[:, 0]
        return replace(tries, parameters=parameters), mean((height * shape + offset - own.values) ** 2)[:, 0]

    def _shortlist(self, errors: Array, prior: Array) -> Array:
        return np.argsort(-self.fitter.evidence(errors) - prior, axis=1, kind="stable")[:, : self.keep]


class CurveStarts(_Starts):
    """One start at each of `count` stretches. All curves have the same places, so one bank of warped references serves."""

    middle = -0.7

    def __init__(self, fitter: Fitter, count: int, keep: int, pace: int) -> None:
        super().__init__(fitter, count, keep)
        self.log_stretches = WIDEST * (2 * np.arange(count) + 1 - count) / count
        shapes = self.shapes
        mass = np.cumsum(np.sqrt(np.abs(shapes.table)) + 1e-3, axis=1)
        shifts = int(np.clip(np.median(shapes.high - shapes.low) / (6 * pace), 32, 512))
        shares = (np.arange(shifts) + 0.5) / shifts
        self.ends = np.array([np.interp(shares * row[-1], row, nodes) for row, nodes in zip(mass, shapes.nodes, strict=True)])
        """[R, shifts]: where a series' last step may start, closer together where the reference is high."""
        places = self.ends[:, :, None, None] + np.exp(-self.log_stretches)[:, None] * window(pace) * REACH * pace
        values = shapes.at(np.arange(len(places)), [places.reshape(len(places), -1).astype(np.float32)])[0]
        self.bank = self._root(values).reshape(places.shape).transpose(3, 1, 0, 2).reshape(WINDOW, -1).copy()
        """[W, shifts * R * count]."""
        self.squares = self.bank**2

    def _root(self, values: Array) -> Array:
        """A square root evens out the noise of counts, and still leaves a height as a plain factor."""
        return values if self.maps.offset else np.sign(values) * np.sqrt(np.abs(values))

    def tries(self, points: Points, frame: Frame, prior: Array) -> Tries:
        explained, total = self._explained(points)
        penalty = self.fitter.penalty
        distortion = penalty.stiffness[self.maps.place(0) + 1] * self.log_stretches**2
        errors = penalty.cost(np.maximum(total[..., None] - explained.max(axis=1), 0), distortion).min(axis=2)
        references = self._shortlist(errors, prior)
        series = np.indices(references.shape)[0]
        ends = self.ends[references[..., None], explained[series, :, references].argmax(axis=2)]
        own, references = frame[series.ravel().repeat(self.count)], references.repeat(self.count, axis=1)
        same_age, widths = own.anchor - self.shapes.low[references.ravel()], self.shapes.width[references.reshape(-1, 1)]
        tries = self._undistorted(frame, references, same_age, own.reach, np.maximum(widths, own.anchor))
        place = self.maps.place(0)
        tries.parameters[:, place] = ends.ravel()
        tries.parameters[:, place + 1] += np.resize(self.log_stretches, ends.size)
        return self._with_heights(points, tries)[0]

    def _explained(self, points: Points) -> tuple[Array, Array]:
        """The sum of squares that each entry of the bank explains, [S, shifts, R, count], and each series' total [S, 1]."""

        def products(rows: Array, bank: Array) -> Array:
            # Row by row, since one large product would round differently with other rows beside it.
            return (rows[:, None] @ bank)[:, 0]

        values = self._root(points.values)
        centred = values - self.maps.offset * FREE_OFFSET * (points.weights * values).sum(axis=1, keepdims=True)
        patterns, pattern = np.unique(points.weights, axis=0, return_inverse=True)
        squares = products(patterns, self.squares) + 1e-12
        if self.maps.offset:
            squares -= FREE_OFFSET * products(patterns, self.bank) ** 2
        explained = np.maximum(products(points.weights * centred, self.bank), 0) ** 2 / squares[pattern]
        total = (points.weights * centred * values).sum(axis=1, keepdims=True)
        return explained.reshape(len(values), *self.ends.shape[::-1], self.count), total


class SurfaceStarts(_Starts):
    """For one series at a time: the best `count` of many shifts and stretches, spread evenly around the identity."""

    TRIED = 16

    def tries(self, points: Points, frame: Frame, prior: Array) -> Tries:
        from scipy.stats import qmc

        errors = self._with_heights(points, self._identities(frame, np.arange(prior.shape[1])[None]))[1]
        moves = 2 * qmc.Halton(2 * self.maps.dimensions, scramble=False).random(self.TRIED * self.count).astype(np.float32) - 1
        moves[0] = 0
        places = np.array([self.maps.place(axis) for axis in range(self.maps.dimensions)])
        found = []
        for reference in self._shortlist(errors[None], prior)[0]:
            tries = self._identities(frame, np.full((1, len(moves)), reference))
            tries.parameters[:, places] += moves[:, ::2] * tries.units[:, places]
            tries.parameters[:, places + 1] += moves[:, 1::2] * WIDEST
            tries, errors = self._with_heights(points, tries)
            found.append(tries[np.argsort(errors, kind="stable")[: self.count]])
        return Tries.joined(found)

    def _identities(self, frame: Frame, references: Array) -> Tries:
        """Coordinates keep their meaning where the two ranges are alike. Otherwise one range is laid over the other."""
        low, high = self.shapes.low[references[0]], self.shapes.high[references[0]]
        middle, half = (low + high) / 2, (high - low) / 2
        alike = (np.abs(frame.anchor - middle) < half) & (frame.reach < 3 * half) & (half < 10 * frame.reach)
        places, reaches = np.where(alike, frame.anchor, middle), np.where(alike, frame.reach, half)
        return self._undistorted(frame, references, places - low, reaches, half * 0.7)
