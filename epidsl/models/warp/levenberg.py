"""Levenberg-Marquardt for thousands of small warps in step. No warp's arithmetic touches another's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from epidsl.common.arrays import Array
from epidsl.models.warp.maps import Maps
from epidsl.models.warp.points import Points, Rows
from epidsl.models.warp.shapes import Shapes

HEATS = 1
"""Steps that every start gets before only the best one goes on."""
STEPS = 25
SETTLED = 1e-3
"""A warp is done when a step changes its cost by less than this share."""
SHARPNESS = 2.0
"""A warp's weight falls with this power of its cost."""
CLOSE_ENOUGH = 1e-4
"""Errors below 1% say little about which reference is right."""
LEAST_PENALTY = 1e-7
"""Decides between warps that all fit exactly."""


@dataclass(frozen=True)
class Tries(Rows):
    """M warps, each of one series onto one reference."""

    series: Array
    references: Array
    parameters: Array
    identity: Array
    """[M, P]: the parameters without any distortion."""
    units: Array
    """[M, P]: a large change of each parameter."""


@dataclass(frozen=True)
class Penalty:
    """The cost is error + (fixed + relative * error) * distortion, for the weighted mean squared error."""

    fixed: float
    relative: float
    stiffness: Array
    """[P]: how much each parameter's squared distance from the identity adds to the distortion."""

    def distortion(self, tries: Tries) -> Array:
        return (self.stiffness * ((tries.parameters - tries.identity) / tries.units) ** 2).sum(axis=1)

    def cost(self, error: Array, distortion: Array) -> Array:
        return error + (self.fixed + LEAST_PENALTY + self.relative * error) * distortion

    def weight(self, error: Array, distortion: Array) -> Array:
        """The plain penalty whose gradient points the same way here."""
        return (self.fixed + LEAST_PENALTY + self.relative * error) / (1 + self.relative * distortion)


@dataclass(frozen=True)
class Fitter:
    shapes: Shapes
    maps: Maps
    penalty: Penalty

    def evidence(self, cost: Array) -> Array:
        """The log of a warp's weight."""
        return -SHARPNESS * np.log(cost + CLOSE_ENOUGH)

    def best(self, points: Points, tries: Tries, starts: int) -> tuple[Tries, Array]:
        """Of each run of `starts` tries, the best once fitted, and its cost."""
        if starts > 1:
            tries, cost = self._descend(points, tries, HEATS)
            tries = tries[np.arange(0, len(cost), starts) + cost.reshape(-1, starts).argmin(axis=1)]
        return self._descend(points, tries, STEPS)

    def _descend(self, points: Points, tries: Tries, steps: int) -> tuple[Tries, Array]:
        unit = np.arcsinh(1 / points.knee)[:, None]
        scaled = replace(points, values=np.arcsinh(points.values / points.knee[:, None]), weights=np.sqrt(points.weights) / unit)
        parameters = tries.parameters.copy()
        cost, curvature, gradient = self._measure(scaled, tries)
        damping, active = np.full(len(cost), 0.01), np.arange(len(cost))
        diagonal = np.arange(self.maps.size)
        for _ in range(steps):
            system = curvature[active]
            system[:, diagonal, diagonal] *= 1 + damping[active, None]
            step = np.linalg.solve(system, gradient[active, :, None])[..., 0]
            # A flat stretch of a reference suggests leaps that would overflow.
            step /= np.maximum(np.abs(step / tries.units[active]).max(axis=1, keepdims=True), 1)
            trial = replace(tries[active], parameters=(parameters[active] - step).astype(np.float32))
            found = self._measure(scaled, trial)
            gain = 1 - found[0] / np.maximum(cost[active], 1e-30)
            better = gain > 0
            for kept, new in zip((parameters, cost, curvature, gradient), (trial.parameters, *found), strict=True):
                kept[active[better]] = new[better]
            damping[active] *= np.where(better, 0.3, 10)
            active = active[np.abs(gain) > SETTLED]
            if not len(active):
                break
        return replace(tries, parameters=parameters), cost

    def _measure(self, scaled: Points, tries: Tries) -> tuple[Array, Array, Array]:
        """The cost [M], and the Gauss-Newton curvature [M, P, P] and gradient [M, P]."""
        own = scaled[tries.series]
        values, derivatives = self.maps.values(self.shapes, tries.references, tries.parameters, list(own.places.swapaxes(0, 1)))
        knee = own.knee[:, None]
        rows = np.empty((len(values), self.maps.size + 1, values.shape[1]), np.float32)
        slope = own.weights / np.sqrt(values * values + knee * knee)
        for row, derivative in enumerate(derivatives):
            np.multiply(slope, derivative, out=rows[:, row])
        np.multiply(own.weights, np.arcsinh(values / knee) - own.values, out=rows[:, -1])
        products = (rows @ rows.swapaxes(1, 2)).astype(float)
        error, distortion = products[:, -1, -1], self.penalty.distortion(tries)
        pull = self.penalty.weight(error, distortion)[:, None] * self.penalty.stiffness / tries.units**2
        curvature = products[:, :-1, :-1] + (pull + 1e-12)[:, None] * np.eye(self.maps.size)
        return self.penalty.cost(error, distortion), curvature, products[:, :-1, -1] + pull * (tries.parameters - tries.identity)
