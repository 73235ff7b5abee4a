"""One set of frozen references, fitted to every series and combined into predictions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.common.threads import parallel_map
from epidsl.language.ir.warp import Affine, Monotone, Warp
from epidsl.models.warp.levenberg import Fitter, Penalty
from epidsl.models.warp.maps import HEIGHT, OFFSET, Maps
from epidsl.models.warp.points import WINDOW, Frame, Points, of_curves, of_surface
from epidsl.models.warp.shapes import Shapes
from epidsl.models.warp.starts import CurveStarts, SurfaceStarts

AVERAGED = 30
"""The references that are fitted in full for each series."""
MIDDLE = 0.2
"""The share of the weight, around the median, that is averaged. Unlike a bare median, it does not jump between warps."""
CURVE_PENALTY, SURFACE_PENALTY = 1.0, 0.02
"""Relative to the error. A surface has many more points to go by, and is not extrapolated."""
STIFFNESS = {"height": 0.1, "offset": 1.0, "shift": 0.1, "stretch": 0.2, "bend": 0.3}
WIDE = 50
"""References that are wider than this many steps are matched on blocks of steps, so that the window spans a wave."""
BATCH = 2**17
"""Values in one batch of warps: enough to pay for NumPy's calls, few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Warps(Frame):
    """Each of S series' K best warps, the best first."""

    references: Array
    """[S, K]."""
    parameters: Array
    """[S, K, P]."""
    weights: Array
    """[S, K], summing to 1."""


def maps_of(node: Warp) -> Maps:
    return Maps(len(node.over) or 1, isinstance(node.h, Affine), node.g.hidden[0] if isinstance(node.g, Monotone) else 0)


def _fitter(node: Warp, shapes: Shapes) -> Fitter:
    maps = maps_of(node)
    stiffness = np.full(maps.size, STIFFNESS["bend"])
    stiffness[[HEIGHT, OFFSET]] = STIFFNESS["height"], STIFFNESS["offset"]
    for axis in range(maps.dimensions):
        stiffness[maps.place(axis) + np.arange(2)] = STIFFNESS["shift"], STIFFNESS["stretch"]
    if node.penalty != "auto":
        return Fitter(shapes, maps, Penalty(node.penalty, 0.0, stiffness))
    return Fitter(shapes, maps, Penalty(0.0, SURFACE_PENALTY if node.over else CURVE_PENALTY, stiffness))


def pace_of(shapes: Shapes) -> int:
    """The steps that make one point of a curve."""
    return max(1, round(float(np.median(shapes.width)) / WIDE))


def fit_curves(node: Warp, shapes: Shapes, y: Array, prior: Array) -> Warps:
    pace = pace_of(shapes)
    starts = CurveStarts(_fitter(node, shapes), node.starts, AVERAGED, pace)
    points, frame = of_curves(y, pace)
    size = max(1, BATCH // max(starts.keep * node.starts * WINDOW, starts.bank.shape[1] // 16))
    batches = [slice(first, first + size) for first in range(0, len(y), size)]
    return Warps.joined(parallel_map(lambda rows: _best(node, starts, points[rows], frame[rows], prior[rows]), batches))


def fit_surfaces(node: Warp, shapes: Shapes, surfaces: list[tuple[Array, Array]], prior: Array) -> Warps:
    starts = SurfaceStarts(_fitter(node, shapes), node.starts, AVERAGED)
    return Warps.joined(
        parallel_map(lambda row: _best(node, starts, *of_surface(*surfaces[row]), prior[[row]]), range(len(surfaces)))
    )


def _best(node: Warp, starts: CurveStarts | SurfaceStarts, points: Points, frame: Frame, prior: Array) -> Warps:
    fitted, cost = starts.fitter.best(points, starts.tries(points, frame, prior), node.starts)
    scores = (starts.fitter.evidence(cost) + prior[fitted.series, fitted.references]).reshape(len(prior), -1)
    order = np.argsort(-scores, axis=1, kind="stable")[:, : 1 if node.choose == "best_fit" else None]
    scores = np.take_along_axis(scores, order, axis=1)
    weights = np.exp(scores - scores[:, :1])
    best = fitted[order + starts.keep * np.arange(len(order))[:, None]]
    return Warps(**vars(frame), references=best.references, parameters=best.parameters, weights=weights / weights.sum(1)[:, None])


def evaluated(maps: Maps, shapes: Shapes, warps: Warps, places: list[Array]) -> Array:
    """[S, T] at `places`, [S, T] for each dimension: the weighted median of each series' warps."""
    xp, (series, count) = namespace(*places), warps.references.shape
    relative = [(place - warps.anchor[:, axis, None]) / warps.reach[:, axis, None] for axis, place in enumerate(places)]
    parameters = warps.parameters.reshape(series * count, -1).astype(float)
    values = maps.values(shapes, warps.references.ravel(), parameters, [xp.repeat(place, count, axis=0) for place in relative])[0]
    values, weights = values.reshape(series, count, -1), warps.weights[..., None]
    if count > 1:
        order = xp.argsort(values, axis=1)
        values, weights = xp.take_along_axis(values, order, axis=1), xp.take_along_axis(xp.asarray(weights), order, axis=1)
        weights = xp.diff(xp.clip((xp.cumsum(weights, axis=1) - 0.5) / MIDDLE, -0.5, 0.5), axis=1, prepend=-0.5)
    return (weights * values).sum(axis=1) * warps.level[:, None]
