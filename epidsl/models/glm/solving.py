"""Maximum likelihood for G generalized linear models at once, each of N rows and P coefficients.

Each step is one of Newton's method (iteratively reweighted least squares), halved until the likelihood does not fall. For a
negative binomial, a Newton step for log(theta) follows it. A fit stops by its own rule, whatever else is in the batch.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import digamma

from epidsl.common.arrays import Array
from epidsl.models.glm.families import Family, NegativeBinomial

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_STEPS = 60
_HALVINGS = 20
_SETTLED = 1e-6
"""The largest move of any row's linear predictor, or of log(theta), at which a fit is done."""
_LEAST_SPREAD, _MOST_SPREAD = 1e-8, 1e4
"""Of 1 / theta. At the least, the counts are Poisson."""
_RIDGE = 1e-13


@dataclass(frozen=True)
class Batch:
    x: Float[Array, "G N P"]
    """Standardized, and zero in a row that is not `used` and in a column that is left out."""
    y: Float[Array, "G N"]
    exposure: Float[Array, "G N"]
    used: Bool[Array, "G N"]

    def only(self, fits: Array) -> Batch:
        return Batch(*(getattr(self, field.name)[fits] for field in fields(self)))

    def linear(self, coefficients: Float[Array, "G P"]) -> Float[Array, "G N"]:
        return (self.x @ coefficients[..., None])[..., 0]


@dataclass(frozen=True)
class Solution:
    coefficients: Float[Array, "G P"]
    spread: Float[Array, " G"]
    last_step: Float[Array, "G P"]
    """Zero for a fit that settled. Otherwise it points where the coefficients were still heading."""


@np.errstate(all="ignore")
def solve(family: Family, batch: Batch) -> Solution:
    count = len(batch.y)
    spread, last_step = np.full(count, _LEAST_SPREAD), np.zeros((count, batch.x.shape[2]))
    start = family.start(batch.y, batch.exposure)
    # The first step gives no count more weight than a moderate one, or a few large ones would throw the rest far off.
    coefficients = _newton_step(family, batch, start, np.full(count, 0.1), start)
    if estimates_theta := isinstance(family, NegativeBinomial):
        spread = _moment_spread(batch, family.mean(batch.linear(coefficients), batch.exposure))
    active = np.arange(count)
    for _ in range(_STEPS):
        linear = batch.linear(coefficients[active])
        step = _newton_step(family, batch, linear, spread[active], 0)
        moved = np.abs(batch.linear(step)).max(axis=1) / np.maximum(np.abs(linear).max(axis=1), 1)
        coefficients[active] += step * _step_length(family, batch, linear, batch.linear(step), spread[active])[:, None]
        if estimates_theta:
            better = _next_spread(batch, family.mean(batch.linear(coefficients[active]), batch.exposure), spread[active])
            # Once theta is far above the counts, its size no longer shows in the fit.
            matters = np.minimum(better * batch.y.max(axis=1), 1) ** 2
            moved, spread[active] = np.maximum(moved, 1e-2 * matters * np.abs(np.log(better / spread[active]))), better
        going = ~(moved < _SETTLED)
        last_step[active] = step * going[:, None]
        if not going.any():
            break
        if not going.all():
            active, batch = active[going], batch.only(going)
    return Solution(coefficients, spread, last_step)


def _newton_step(family: Family, batch: Batch, linear: Array, spread: Array, base: Array | float) -> Float[Array, "G P"]:
    """The weighted least-squares fit to `base` plus the working residuals."""
    mean = family.mean(linear, batch.exposure)
    score = (batch.y - mean) * family.slope(mean, batch.exposure) / family.variance(mean, batch.exposure, spread[:, None])
    weights, columns = family.curvature(batch.y, mean, batch.exposure, spread[:, None]), batch.x.transpose(0, 2, 1)
    information = (columns * weights[:, None]) @ batch.x
    diagonal = np.einsum("gpp->gp", information)
    diagonal += _RIDGE * diagonal + (diagonal == 0)
    return np.linalg.solve(information, columns @ (weights * base + score)[..., None])[..., 0]


def _step_length(family: Family, batch: Batch, linear: Array, change: Array, spread: Array) -> Float[Array, " G"]:
    def likelihood(linear: Array) -> Array:
        return family.kernel(batch.y, family.mean(linear, batch.exposure), batch.exposure, spread[:, None]) * batch.used

    before, length = likelihood(linear), np.ones(len(linear))
    rounding = 1e-12 * np.abs(before).sum(axis=1)
    for _ in range(_HALVINGS):
        worse = ~((likelihood(linear + length[:, None] * change) - before).sum(axis=1) >= -rounding)
        if not worse.any():
            break
        length[worse] /= 2
    return length


def _moment_spread(batch: Batch, mean: Array) -> Array:
    excess = (((batch.y - mean) ** 2 - mean) * batch.used).sum(axis=1) / (mean**2 * batch.used).sum(axis=1)
    return np.clip(np.nan_to_num(excess), 1e-3, 10)


def _next_spread(batch: Batch, mean: Array, spread: Array) -> Array:
    """A Newton step for log(theta), of at most 2, and uphill also where the likelihood is not concave."""
    y, theta = batch.y, 1 / spread[:, None]
    score = digamma(y + theta) - digamma(theta) - np.log1p(mean / theta) + (mean - y) / (theta + mean)
    curvature = _trigamma(y + theta) - _trigamma(theta) + mean / (theta * (theta + mean)) - (mean - y) / (theta + mean) ** 2
    first = (theta * score * batch.used).sum(axis=1)
    second = (theta**2 * curvature * batch.used).sum(axis=1) + first
    step = np.where(second < 0, -first / second, 2 * np.sign(first))
    # Counts that vary no more than Poisson's have no finite theta, and near that end the score is lost in rounding.
    poisson = (((y - mean) ** 2 - y) * batch.used).sum(axis=1) <= 0
    poisson &= spread * (mean * batch.used).max(axis=1) < 0.01
    return np.where(poisson, _LEAST_SPREAD, np.clip(spread * np.exp(-np.clip(step, -2, 2)), _LEAST_SPREAD, _MOST_SPREAD))


def _trigamma(x: Array) -> Array:
    """Two steps of its recurrence, then its asymptotic series. It is good to 1e-4, and much faster than SciPy's."""
    inverse = 1 / (x + 2)
    square = inverse * inverse
    return 1 / x**2 + 1 / (x + 1) ** 2 + inverse + square * (0.5 + inverse * (1 / 6 - square * (1 / 30 - square / 42)))
