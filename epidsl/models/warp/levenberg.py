"""Levenberg-Marquardt for thousands of small warps in step. No warp's arithmetic touches another's.

Each step d solves (H + μ diag H) d = -g, for the Gauss-Newton curvature H and the gradient g of the cost (Marquardt, SIAM
Journal on Applied Mathematics 11, 1963). It is in NumPy, where warps that have settled can drop out of the batch.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from epidsl.common.arrays import Array
from epidsl.models.warp.maps import Maps
from epidsl.models.warp.points import FitPoints
from epidsl.models.warp.shapes import Shapes
from epidsl.models.warp.stacked import Stacked

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_STEPS_FOR_EVERY_START = 1
_MOST_STEPS = 25
_FIRST_DAMPING = 0.01
_SETTLED = 1e-3
"""A warp is done when a step changes its cost by less than this share."""
_SHARPNESS = 2.0
"""A warp's weight falls with this power of its cost."""
_CLOSE_ENOUGH = 1e-4
"""Errors below 1% say little about which reference is right."""
_LEAST_PENALTY = 1e-7
"""Decides between warps that all fit exactly."""


@dataclass(frozen=True)
class TrialWarps(Stacked):
    """M warps, each of one series onto one reference."""

    series: Int[Array, " M"]
    references: Int[Array, " M"]
    parameters: Float[Array, "M P"]
    identity: Float[Array, "M P"]
    """The parameters without any distortion."""
    scales: Float[Array, "M P"]
    """A large change of each parameter."""


@dataclass(frozen=True)
class DistortionPenalty:
    """The cost is error + (fixed + relative * error) * distortion, for the weighted mean squared error."""

    fixed: float
    relative: float
    stiffness: Float[Array, " P"]
    """How much each parameter's squared distance from the identity adds to the distortion."""

    def distortion(self, trials: TrialWarps) -> Float[Array, " M"]:
        return (self.stiffness * ((trials.parameters - trials.identity) / trials.scales) ** 2).sum(axis=1)

    def cost(self, error: Float[Array, " *M"], distortion: Float[Array, " *M"]) -> Float[Array, " *M"]:
        return error + (self.fixed + _LEAST_PENALTY + self.relative * error) * distortion

    def local_weight(self, error: Float[Array, " M"], distortion: Float[Array, " M"]) -> Float[Array, " M"]:
        """The λ for which error + λ * distortion has its gradient in the same direction as the cost has here."""
        return (self.fixed + _LEAST_PENALTY + self.relative * error) / (1 + self.relative * distortion)


def log_weight(cost: Float[Array, " *M"]) -> Float[Array, " *M"]:
    """The log of a warp's weight, which is 1 / cost² unless the cost is tiny."""
    return -_SHARPNESS * np.log(cost + _CLOSE_ENOUGH)


class _Quadratic(NamedTuple):
    """The Gauss-Newton model of each warp's cost."""

    cost: Float[Array, " M"]
    curvature: Float[Array, "M P P"]
    gradient: Float[Array, "M P"]


@dataclass(frozen=True)
class WarpFitter:
    shapes: Shapes
    maps: Maps
    penalty: DistortionPenalty

    def best(self, points: FitPoints, trials: TrialWarps, starts: int) -> tuple[TrialWarps, Float[Array, " M"]]:
        """Of each run of `starts` trials, the best once fitted, and its cost."""
        if starts > 1:
            trials, cost = self._descend(points, trials, _STEPS_FOR_EVERY_START)
            trials = trials[np.arange(0, len(cost), starts) + cost.reshape(-1, starts).argmin(axis=1)]
        return self._descend(points, trials, _MOST_STEPS)

    def _descend(self, points: FitPoints, trials: TrialWarps, steps: int) -> tuple[TrialWarps, Float[Array, " M"]]:
        scaled, parameters = _on_error_scale(points), trials.parameters.copy()
        now = self._measure(scaled, trials)
        damping, active = np.full(len(parameters), _FIRST_DAMPING), np.arange(len(parameters))
        diagonal = np.arange(self.maps.size)
        for _ in range(steps):
            system = now.curvature[active]
            system[:, diagonal, diagonal] *= 1 + damping[active, None]
            step = np.linalg.solve(system, now.gradient[active, :, None])[..., 0]
            # A flat stretch of a reference suggests leaps that would overflow.
            step /= np.maximum(np.abs(step / trials.scales[active]).max(axis=1, keepdims=True), 1)
            moved = replace(trials[active], parameters=(parameters[active] - step).astype(np.float32))
            found = self._measure(scaled, moved)
            gain = 1 - found.cost / np.maximum(now.cost[active], 1e-30)
            better = gain > 0
            for kept, new in zip((parameters, *now), (moved.parameters, *found), strict=True):
                kept[active[better]] = new[better]
            damping[active] *= np.where(better, 0.3, 10)
            active = active[np.abs(gain) > _SETTLED]
            if not len(active):
                break
        return replace(trials, parameters=parameters), now.cost

    def _measure(self, scaled: FitPoints, trials: TrialWarps) -> _Quadratic:
        own = scaled[trials.series]
        values, derivatives = self.maps.values(self.shapes, trials.references, trials.parameters, own.places_by_axis)
        knee = own.knee[:, None]
        # With the errors e as a last row under Jᵀ, one product gives JᵀJ, Jᵀe and e·e.
        rows = np.empty((len(values), self.maps.size + 1, values.shape[1]), np.float32)
        slope_of_asinh = own.weights / np.sqrt(values * values + knee * knee)
        for row, derivative in enumerate(derivatives):
            np.multiply(slope_of_asinh, derivative, out=rows[:, row])
        np.multiply(own.weights, np.arcsinh(values / knee) - own.values, out=rows[:, -1])
        products = (rows @ rows.swapaxes(1, 2)).astype(float)

        error, distortion = products[:, -1, -1], self.penalty.distortion(trials)
        pull = self.penalty.local_weight(error, distortion)[:, None] * self.penalty.stiffness / trials.scales**2
        return _Quadratic(
            cost=self.penalty.cost(error, distortion),
            curvature=products[:, :-1, :-1] + (pull + 1e-12)[:, None] * np.eye(self.maps.size),
            gradient=products[:, :-1, -1] + pull * (trials.parameters - trials.identity),
        )


def _on_error_scale(points: FitPoints) -> FitPoints:
    """Values as asinh(value / knee), and weights as factors on their errors, such that an error of a whole level counts as 1."""
    one_level = np.arcsinh(1 / points.knee)[:, None]
    return replace(points, values=np.arcsinh(points.values / points.knee[:, None]), weights=np.sqrt(points.weights) / one_level)
