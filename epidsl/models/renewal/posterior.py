"""The renewal model's posterior: Laplace's approximation at each point of a grid of the drift and the dispersion.

The points are weighted by their marginal likelihood, as in INLA (Rue, Martino and Chopin, 2009).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.models.renewal.banded import Precision
from epidsl.models.renewal.density import Density, Noise

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from epidsl.common.arrays import Array

_DRIFTS = np.geomspace(0.004, 0.44, 11)
_DISPERSIONS = np.geomspace(0.015, 1.65, 11)
_USUAL = Noise(drift=0.03, dispersion=0.15)
"""The medians of their lognormal priors."""
_PRIOR_LOG_SD = 1.0
_NEGLIGIBLE = 2.5
"""The search stops at points whose log weight is this far below the best."""
_MOST_STEPS, _MOST_HALVINGS = 100, 20
_CONVERGED = 0.01
"""The squared length of a Newton step, in posterior deviations."""


@dataclass(frozen=True)
class Mode:
    """The most likely unknowns at one value of the noise, and the Gaussian around them."""

    noise: Noise
    unknowns: Float[Array, " U"]
    precision: Precision
    log_weight: float
    converged: bool

    def draws(self, count: int, random: np.random.Generator) -> Float[Array, "N U"]:
        """In mirrored pairs, which takes the noise out of their mean."""
        half = self.precision.correlate(random.standard_normal(((count + 1) // 2, self.precision.size)).T).T
        return np.asarray(self.unknowns + np.vstack([half, -half])[:count])


def find_mode(density: Density, counts: Float[Array, " T"], noise: Noise, start: Float[Array, " U"]) -> Mode:
    """By Gauss-Newton steps, each halved until it gains."""
    unknowns, converged = start, False
    cost, jacobian, gradient = density.at(unknowns, counts, noise)
    for _ in range(_MOST_STEPS):
        precision = Precision(jacobian, density.border)
        step = -precision.solve(gradient)
        if converged := bool(-step @ gradient < _CONVERGED):
            unknowns = unknowns + step
            break
        for _ in range(_MOST_HALVINGS):
            # A step that overflows has no finite cost, and is halved like any other that fails.
            with np.errstate(all="ignore"):
                trial = density.at(unknowns + step, counts, noise)
            if trial[0] < cost and np.isfinite(trial[2]).all():
                unknowns, (cost, jacobian, gradient) = unknowns + step, trial
                break
            step /= 2
        else:
            break
    log_prior = -np.sum((np.log(np.divide(noise, _USUAL)) / _PRIOR_LOG_SD) ** 2) / 2
    return Mode(noise, unknowns, precision, float(log_prior - cost - precision.log_determinant / 2), converged)


def explore(density: Density, counts: Float[Array, " T"]) -> list[Mode]:
    """The points of the grid that carry weight, the best first. The search spreads out from the best so far."""
    # A supple curve is easy to fit from afar, and each later point starts from its neighbour's mode.
    first = (6, 5)
    modes = {first: find_mode(density, counts, Noise(_DRIFTS[first[0]], _DISPERSIONS[first[1]]), density.start())}
    seen, waiting = {first}, [first]
    while waiting := [point for point in waiting if point in modes]:
        waiting.sort(key=lambda point: modes[point].log_weight)
        row, column = waiting.pop()
        start = modes[row, column].unknowns
        for point in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if point not in seen and 0 <= point[0] < len(_DRIFTS) and 0 <= point[1] < len(_DISPERSIONS):
                modes[point] = find_mode(density, counts, Noise(_DRIFTS[point[0]], _DISPERSIONS[point[1]]), start)
                seen.add(point)
                waiting.append(point)
        best = max(mode.log_weight for mode in modes.values())
        waiting = [point for point in waiting if modes[point].log_weight > best - _NEGLIGIBLE]
        modes = {point: mode for point, mode in modes.items() if mode.log_weight > best - 2 * _NEGLIGIBLE}
    return sorted(modes.values(), key=lambda mode: -mode.log_weight)


def weights(modes: Sequence[Mode]) -> Float[Array, " M"]:
    raised = np.exp([mode.log_weight - modes[0].log_weight for mode in modes])
    return np.asarray(raised / raised.sum())


def allot(shares: Float[Array, " M"], count: int) -> Int[Array, " M"]:
    """Whole numbers in proportion to the shares, which add up to `count`."""
    return np.diff(np.round(shares.cumsum() * count), prepend=0).astype(int)
