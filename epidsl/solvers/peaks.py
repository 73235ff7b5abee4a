"""Climbs to the peak of a smooth log density, by Newton's method with Marquardt's damping."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float

_MOST_STEPS = 600
_SETTLED = 1e-8
"""The gain in log density that Newton's step must promise for the climb to go on."""
_POLISHING_STEPS = 2
_FLAT = 1e-10
"""The least curvature of a true peak, once each coordinate's own is scaled to 1."""
_TINY = 1e-300


@dataclass(frozen=True)
class Peak:
    point: Float[Array, " D"]
    height: float
    gradient: Float[Array, " D"]
    curvature: Float[Array, "D D"]
    """Minus the Hessian."""

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.height) and np.isfinite(self.gradient).all() and np.isfinite(self.curvature).all())

    @cached_property
    def scales(self) -> Float[Array, " D"]:
        return np.sqrt(np.maximum(np.abs(np.diag(self.curvature)), _TINY))

    @cached_property
    def axes(self) -> tuple[Float[Array, " D"], Float[Array, "D D"]]:
        """The eigenvalues, from the least, and the eigenvectors of the curvature in units of `scales`."""
        return np.linalg.eigh(np.clip(self.curvature / np.outer(self.scales, self.scales), -1e12, 1e12))

    @property
    def flat(self) -> bool:
        return bool(self.axes[0][0] < _FLAT)

    @property
    def promised_gain(self) -> float:
        values, vectors = self.axes
        return float(0.5 * ((vectors.T @ (self.gradient / self.scales)) ** 2 / np.maximum(np.abs(values), _FLAT)).sum())

    @property
    def settled(self) -> bool:
        """Whether it is within a small part of a standard deviation of the top."""
        return self.promised_gain < 1e-3

    @property
    def factor(self) -> Float[Array, "D D"]:
        """F such that F F' is the inverse of the curvature: the covariance of Laplace's approximation."""
        values, vectors = self.axes
        return vectors / np.sqrt(np.maximum(values, _FLAT)) / self.scales[:, None]

    def distance(self, point: Array) -> float:
        """In standard deviations of Laplace's approximation."""
        return float(np.sqrt(abs((point - self.point) @ self.curvature @ (point - self.point))))


@np.errstate(all="ignore")
def climb(expansion: Callable[[Array], Peak], start: Array) -> Peak | None:
    """The highest point that it reaches, or None if the start has no finite density. `expansion` describes any point.

    Each step is (|H| + damping D²)⁻¹ g, where |H| is the curvature with its eigenvalues made positive, so that a saddle repels,
    and D holds the largest scales seen so far, as in MINPACK.
    """
    best = expansion(start)
    if not best.finite:
        return None
    damping, polished, scales = 0.1, 0, np.maximum(best.scales, 1e-8)
    for _ in range(_MOST_STEPS):
        values, vectors = np.linalg.eigh(best.curvature / np.outer(scales, scales))
        step = vectors @ (vectors.T @ (best.gradient / scales) / (np.abs(values) + damping)) / scales
        trial = expansion(best.point + step)
        # At the top, heights differ by rounding alone, while the gradient still points the way.
        if trial.finite and trial.height >= best.height - 1e-13 * abs(best.height):
            best, damping, scales = trial, max(damping / 8, 1e-14), np.maximum(scales, trial.scales)
        else:
            damping = max(damping * 6, 1e-10)
        polished += best.promised_gain < _SETTLED
        if polished > _POLISHING_STEPS or damping > 1e12:
            break
    return best
