"""Smoothing splines for curves and surfaces, with their smoothing chosen by cross-validation.

Both minimize Σ (y - f)² + λ ∫ curvature². Generalized cross-validation takes the λ with the least |y - f|² / (1 - df/n)²,
for n values and df effective degrees of freedom (Craven and Wahba, Numerische Mathematik 31, 1979).
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.linalg import solveh_banded

from epidsl.common.arrays import Array
from epidsl.models.base import FailedFit

if TYPE_CHECKING:
    from jaxtyping import Float

_CURVE_SMOOTHINGS = 10.0 ** np.arange(-3, 7.1, 0.5)
_SURFACE_SMOOTHINGS = 10.0 ** np.arange(-7, 2.1, 0.5)
_CAUTION = 4.0
"""Cross-validation pays up to this much extra for the degrees of freedom it uses, since reporting errors are not independent."""
_SURFACE_POINTS = 400


def smoothed(values: Float[Array, " T"], smoothing: float | Literal["auto"]) -> Float[Array, " T"]:
    """A cubic smoothing spline at its knots, one step apart.

    It is y - λ Q (R + λ QᵀQ)⁻¹ Qᵀy, where Qᵀ takes second differences, and R has 2/3 on its diagonal and 1/6 beside it
    (Reinsch, Numerische Mathematik 10, 1967).
    """
    curvature = np.diff(values, 2)

    def removed(weight: float) -> Array:
        bands = np.array([2 / 3 + 6 * weight, 1 / 6 - 4 * weight, weight])[: len(curvature), None].repeat(len(curvature), 1)
        return weight * np.convolve(solveh_banded(bands, curvature, lower=True, check_finite=False), [1, -2, 1])

    if smoothing != "auto":
        return values - removed(smoothing)
    used = _degrees_of_freedom(len(values)) / len(values)
    # A short curve needs most of its freedom for its shape.
    caution = min(_CAUTION, len(values) / 20)
    residuals = np.array([removed(weight) for weight in _CURVE_SMOOTHINGS])
    scores = (residuals**2).sum(axis=1) / (1 - used) ** 2 * np.exp(caution * used)
    return values - residuals[np.argmin(scores)]


@lru_cache(maxsize=1024)
def _degrees_of_freedom(steps: int) -> Float[Array, " smoothings"]:
    """2 + Σ 1 / (1 + λk) over the penalty's eigenvalues k. Taking its eigenvectors for waves is right to a fraction of one."""
    cosines = np.cos(np.pi * (np.arange(steps - 2) + 1.5) / steps)
    return 2 + (1 / (1 + _CURVE_SMOOTHINGS[:, None] * 12 * (1 - cosines) ** 2 / (2 + cosines))).sum(axis=1)


def thin_plate(places: Float[Array, "N D"], values: Float[Array, " N"], smoothing: float | Literal["auto"]) -> RBFInterpolator:
    """A plane plus a sum of r² log r around the places, which lie in the unit cube (Wahba, Spline Models, 1990, chapter 2)."""
    places, values = _cell_means(places, values)
    plane = np.column_stack([np.ones(len(places)), places])
    if np.linalg.matrix_rank(plane) < plane.shape[1] or len(places) <= plane.shape[1]:
        raise FailedFit("a reference's points are too few, or all in one line, to make a surface")
    if smoothing == "auto":
        # Apart from the plane, the spline takes λ / (k + λ) off each eigenvector of the kernel, for its eigenvalue k.
        basis = np.linalg.qr(plane, mode="complete")[0][:, plane.shape[1] :]
        distances = np.linalg.norm(places[:, None] - places, axis=2)
        eigenvalues, modes = np.linalg.eigh(basis.T @ (distances**2 * np.log(np.maximum(distances, 1e-30))) @ basis)
        removed = _SURFACE_SMOOTHINGS[:, None] / (eigenvalues + _SURFACE_SMOOTHINGS[:, None])
        scores = removed**2 @ (values @ basis @ modes) ** 2 / removed.sum(axis=1) ** 2
        smoothing = float(_SURFACE_SMOOTHINGS[np.argmin(scores)])
    return RBFInterpolator(places, values, smoothing=smoothing)


def _cell_means(places: Float[Array, "N D"], values: Float[Array, " N"]) -> tuple[Float[Array, "M D"], Float[Array, " M"]]:
    """The means over the finest cells that leave at most `_SURFACE_POINTS`, since the spline's cost is their cube."""
    cells = 1024.0
    while (cell := np.unique(np.round(places * cells), axis=0, return_inverse=True)[1]).max() >= _SURFACE_POINTS:
        cells = cells // 1.2
    means = [np.bincount(cell, column) / np.bincount(cell) for column in (*places.T, values)]
    return np.column_stack(means[:-1]), means[-1]
