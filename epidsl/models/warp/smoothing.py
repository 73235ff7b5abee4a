"""Turns references into smooth functions, by a spline or a network, and tabulates them."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline, RBFInterpolator
from scipy.linalg import solveh_banded

from epidsl.common.arrays import Array
from epidsl.common.threads import parallel_map
from epidsl.language.ir.models import Bp
from epidsl.language.ir.warp import Spline
from epidsl.models.base import FailedFit
from epidsl.models.warp.points import LINEAR, is_signed
from epidsl.models.warp.shapes import Shapes, grid

Smooth = Callable[[Array], Array]
"""From places [N, D] to values [repeats, N]."""

SMOOTHINGS = 10.0 ** np.arange(-3, 7.1, 0.5)
CAUTION = 4.0
"""Cross-validation pays up to this much extra for the degrees of freedom it uses, since reporting errors are not independent."""
KNEE = 0.1
"""The share of a reference's peak above which it is smoothed on a log scale."""
SURFACE_NODES = {1: 1024, 2: 65, 3: 25}
SURFACE_POINTS = 400


def curves(references: list[Array], f: Spline | Bp, seeds: Array) -> list[Shapes]:
    """A set for each seed, or one for a spline. A reference runs from its first value to its last, with NaN in gaps."""
    lengths = np.array([len(values) for values in references])
    nodes = max(768, 3 * int(lengths.max()))
    tails = np.maximum(lengths, 40)
    low, high = -tails, lengths - 1 + tails

    def tabulated(row: int) -> Array:
        return _curve(references[row], f, seeds, np.linspace(low[row], high[row], nodes))

    tables = np.stack(parallel_map(tabulated, range(len(references))), axis=1)
    return [Shapes.of(repeat, 1.0 * low[:, None], 1.0 * high[:, None]) for repeat in tables]


def _curve(values: Array, f: Spline | Bp, seeds: Array, places: Array) -> Array:
    signed = is_signed(values)
    knee = np.nanmax(np.abs(values)) * (LINEAR if signed else KNEE)
    steps = np.flatnonzero(np.isfinite(values) & (signed | (values >= 0)))
    levels, last = np.arcsinh(values[steps] / knee), len(values) - 1
    inside = np.clip(places, 0, last)
    if isinstance(f, Spline):
        every = np.arange(len(values))
        smooth = CubicSpline(every, smoothed(np.interp(every, steps, levels), f.smoothing), bc_type="natural")(inside[None])
    else:
        smooth = _network(steps[:, None], levels, f, seeds)(inside[:, None])
    heights = knee * np.sinh(smooth)
    return heights if signed else np.array([_with_tails(np.maximum(curve, 0), places, inside) for curve in heights])


def _with_tails(curve: Array, places: Array, inside: Array) -> Array:
    summit, top = inside[curve.argmax()], curve.max()
    for end, level in ((inside[0], curve[0]), (inside[-1], curve[-1])):
        if 0 < level < top:
            # Beyond its ends a curve keeps falling, at the rate at which it fell from its summit to that end.
            rate = np.log(top / level) / abs(summit - end)
            curve *= np.exp(-rate * np.abs(places - inside) * (inside == end))
    return curve


def smoothed(values: Array, smoothing: float | str) -> Array:
    """A cubic smoothing spline at its knots, one step apart, by Reinsch's banded system. `auto` cross-validates it."""
    curvature = np.diff(values, 2)

    def removed(weight: float) -> Array:
        bands = np.array([2 / 3 + 6 * weight, 1 / 6 - 4 * weight, weight])[: len(curvature), None].repeat(len(curvature), 1)
        return weight * np.convolve(solveh_banded(bands, curvature, lower=True, check_finite=False), [1, -2, 1])

    if not isinstance(smoothing, str):
        return values - removed(smoothing)
    used = _degrees_of_freedom(len(values)) / len(values)
    # A short curve needs most of its freedom for its shape.
    caution = min(CAUTION, len(values) / 20)
    options = np.array([removed(weight) for weight in SMOOTHINGS])
    return values - options[np.argmin((options**2).sum(axis=1) / (1 - used) ** 2 * np.exp(caution * used))]


@lru_cache(maxsize=1024)
def _degrees_of_freedom(steps: int) -> Array:
    """For each of `SMOOTHINGS`. Treating the penalty's eigenvectors as waves is accurate to a fraction of one."""
    cosines = np.cos(np.pi * (np.arange(steps - 2) + 1.5) / steps)
    return 2 + (1 / (1 + SMOOTHINGS[:, None] * 12 * (1 - cosines) ** 2 / (2 + cosines))).sum(axis=1)


def surfaces(references: list[tuple[Array, Array]], f: Spline | Bp, seeds: Array) -> list[Shapes]:
    """Each reference is its places [N, D] and its values [N]."""
    dimensions = references[0][0].shape[1]
    nodes = SURFACE_NODES[dimensions]
    low, high = (np.array([edge(places, axis=0) for places, _ in references]) for edge in (np.min, np.max))

    def tabulated(row: int) -> Array:
        places, values = references[row]
        places = (places - low[row]) / (high[row] - low[row])
        smooth = _thin_plate(places, values, f.smoothing) if isinstance(f, Spline) else _network(places, values, f, seeds)
        return smooth(grid(np.zeros(dimensions), np.ones(dimensions), nodes)).reshape(-1, *[nodes] * dimensions)

    return [Shapes.of(repeat, low, high) for repeat in np.stack(parallel_map(tabulated, range(len(references))), axis=1)]


def _thin_plate(places: Array, values: Array, smoothing: float | str) -> Smooth:
    places, values = _merged(places, values)
    plane = np.column_stack([np.ones(len(places)), places])
    if np.linalg.matrix_rank(plane) < plane.shape[1] or len(places) <= plane.shape[1]:
        raise FailedFit("a reference's points are too few, or all in one line, to make a surface")
    if isinstance(smoothing, str):
        basis = np.linalg.qr(plane, mode="complete")[0][:, plane.shape[1] :]
        distances = np.linalg.norm(places[:, None] - places, axis=2)
        roughness, modes = np.linalg.eigh(basis.T @ (distances**2 * np.log(np.maximum(distances, 1e-30))) @ basis)
        weights = 10.0 ** np.arange(-7, 2.1, 0.5)
        removed = weights[:, None] / (roughness + weights[:, None])
        smoothing = float(weights[np.argmin(removed**2 @ (values @ basis @ modes) ** 2 / removed.sum(axis=1) ** 2)])
    spline = RBFInterpolator(places, values, smoothing=smoothing)
    return lambda at: spline(at)[None]


def _merged(places: Array, values: Array) -> tuple[Array, Array]:
    """The means over the finest cells that leave at most `SURFACE_POINTS`, since the spline's cost is their cube."""
    cells = 1024.0
    while (cell := np.unique(np.round(places * cells), axis=0, return_inverse=True)[1]).max() >= SURFACE_POINTS:
        cells = cells // 1.2
    means = [np.bincount(cell, column) / np.bincount(cell) for column in (*places.T, values)]
    return np.column_stack(means[:-1]), means[-1]


def _network(places: Array, values: Array, f: Bp, seeds: Array) -> Smooth:
    from epidsl.models.learners.examples import Examples
    from epidsl.models.networks.estimator import Network

    # Unlike a forecast, a frozen curve is only asked for values between its points, so it can take many more units.
    network = Network(f.replaced(hidden=(8 * places.shape[1],)) if f.hidden == "auto" else f)
    state = network.fit(Examples(1.0 * places, values[:, None]), seeds)
    return lambda at: network.outputs(state, at)[:, :, 0, 0]
