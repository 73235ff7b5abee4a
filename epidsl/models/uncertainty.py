"""How sure a regression's coefficients are: their covariance, the rows of `estimates`, and draws for `scenario`.

A linear or generalized linear fit solves sum(x[i] r[i]) = 0, for weighted rows x and Pearson residuals r. Its covariance is
B V B, where B is the inverse of X'X and V is the variance of that sum. Independent rows give V = dispersion X'X.

For rows in time, the residuals are first whitened as an AR(1): if r[t] = rho r[t-1] + u[t], the sum equals sum(z[t] u[t]) with
z[t] = x[t] + rho z[t+1]. V is then the largest, direction by direction, of three estimates that each fail in another place:

    that of a model of the residuals as an AR(1) plus noise, which is the steadiest on short and persistent series;
    the equal-weighted cosine estimate from each time's total of z u (Lazarus, Lewis, Stock and Watson 2018), which allows for
        other autocorrelation, unequal variances and shocks that series share;
    on a pooled panel, the estimate clustered by series, which allows for lasting differences between them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.models.summary import Estimates
from epidsl.views.base import View

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_MOST_COSINES = 60
_LEAST_CLUSTERS = 5
_MOST_RHO = 0.995
_LAGS = 4
_RANK_TOLERANCE = 1e-12
"""An eigenvalue of X'X under this share of the largest is rounding."""


class Uncertainty(State):
    root: Array
    """[P, P]. The covariance of the coefficients is root @ root.T. A coefficient that the data do not determine has NaN."""
    freedom: float
    """Of Student's t. Infinite for the normal distribution."""

    @property
    def se(self) -> Float[Array, " P"]:
        return np.sqrt((self.root**2).sum(axis=1))

    def mapped(self, matrix: Float[Array, "P Q"]) -> Uncertainty:
        """Of `matrix @ coefficients`, such as those of unscaled inputs."""
        return self.but(root=matrix @ self.root)

    def deviations(self, count: int, seed: int | np.random.Generator) -> Float[Array, "R P"]:
        """Zeros for the fit itself, then `count` draws of how far off it may be. Mirrored pairs keep them centred."""
        random, half = np.random.default_rng(seed), (count + 1) // 2
        draws = random.standard_normal((half, self.root.shape[1])) @ self.root.T
        if np.isfinite(self.freedom):
            draws /= np.sqrt(random.chisquare(self.freedom, (half, 1)) / self.freedom)
        return np.concatenate([np.zeros((1, len(self.root))), draws, -draws])[: 1 + count]

    def estimates(self, terms: Sequence[str], values: Float[Array, " P"], ratios: bool = False) -> Estimates:
        """Wald intervals and tests. `ratios` adds exp(estimate)."""
        from scipy.special import stdtr, stdtrit

        se = self.se
        with np.errstate(all="ignore"):
            reach, p_value = stdtrit(self.freedom, 0.975) * se, 2 * stdtr(self.freedom, -np.abs(values) / se)
            ratio = np.exp(values) if ratios else None
        return Estimates([_term(name) for name in terms], values, se, values - reach, values + reach, p_value, ratio)


def _term(name: str) -> str:
    """`lag(temp, 2)` is `temp[2]`."""
    lagged = re.fullmatch(r"lag\((.+), (\d+)\)", name)
    return f"{lagged[1]}[{lagged[2]}]" if lagged and _is_balanced(lagged[1]) else name


def _is_balanced(text: str) -> bool:
    """False for the inside of `lag(a, 1) * lag(b, 2)`, which is no lag."""
    return bool(np.cumsum([(letter == "(") - (letter == ")") for letter in text]).min() >= 0)


def seed_of(view: View, series: int = 0) -> int:
    """For one series' `deviations`. It is the same for a scenario as for its baseline."""
    return int.from_bytes(view.keys[series].encode())


def regression_uncertainty(
    design: Float[Array, "N P"], residuals: Float[Array, " N"], moments: Int[Array, "N 2"] | None, dispersion: float | None = None
) -> Uncertainty:
    """`moments` holds each row's series and time, or is None for independent rows.

    `dispersion` is 1 for a family that fixes it. Otherwise it is estimated, and tests use Student's t.
    """
    sizes, axes = np.linalg.eigh(design.T @ design)
    determined = sizes > _RANK_TOLERANCE * sizes[-1]
    whitening = axes[:, determined] / np.sqrt(sizes[determined])
    spare = len(design) - int(determined.sum())
    if spare < 1 and (dispersion is None or moments is not None):
        return Uncertainty(root=np.full((len(sizes), 1), np.nan), freedom=np.inf)
    if moments is not None:
        variance, freedom = _variance_in_time(design @ whitening, residuals, moments, spare)
        root = whitening @ _root(variance)
    elif dispersion is None:
        root, freedom = whitening * np.sqrt(residuals @ residuals / spare), spare
    else:
        root, freedom = whitening * np.sqrt(dispersion), np.inf
    return Uncertainty(root=root, freedom=freedom)


def undetermined(design: Float[Array, "N P"]) -> Array:
    """[P]: the columns that take part in an exact linear tie."""
    sizes, axes = np.linalg.eigh(design.T @ design)
    return np.asarray((axes[:, sizes <= _RANK_TOLERANCE * sizes[-1]] ** 2).sum(axis=1) > 1e-6)


def _variance_in_time(x: Array, residuals: Array, moments: Array, spare: int) -> tuple[Array, float]:
    """V for orthonormal columns `x`, and its degrees of freedom."""
    series, time = moments.T
    span = int(time.max()) + 1
    cells, cell = np.unique(series * span + time, return_inverse=True)
    # Rows of one series and time count as their mean. What is left of each is independent of other times.
    counts = np.bincount(cell)
    mean, total = np.bincount(cell, residuals) / counts, _sums(cell, x)
    within = _sums(cell, x * (residuals - mean[cell])[:, None]) if len(cells) < len(cell) else np.zeros((1, 1))
    follows = np.append(False, np.diff(cells // span) == 0)
    rho, share = _persistence(mean, total, cells // span)
    shocks, z = mean - rho * follows * np.roll(mean, 1), _discounted_sums(total, follows, rho)
    inflation = len(x) / spare

    # The sum over all pairs of times of x[s] x[t] rho^|s - t| is X'Z + Z'X - X'X.
    pairs = total.T @ (z - total)
    # Persistent errors vary more than the residuals show, since the intercept has taken their level.
    level = min((1 + share * 2 * rho / (1 - rho)) / len(mean), 0.75)
    variance = (total.T @ total + share * (pairs + pairs.T)) * (np.mean(mean**2) * inflation / (1 - level))
    by_time = _sums(np.unique(cells % span, return_inverse=True)[1], z * shocks[:, None] + within)
    freedom = max(1, min(round(len(by_time) ** (2 / 3)), _MOST_COSINES, len(by_time) - 1, spare))
    waves = _cosines(len(by_time), freedom) @ by_time
    variance = _larger(variance, waves.T @ waves * (inflation / freedom))
    if (clusters := int((~follows).sum())) >= _LEAST_CLUSTERS:
        by_series = _sums(series, x * residuals[:, None])
        variance = _larger(variance, by_series.T @ by_series * (inflation * clusters / (clusters - 1)))
        freedom = min(freedom, clusters - 1)
    return variance, freedom


def _sums(group: Array, values: Array) -> Array:
    """[groups, P]."""
    return np.stack([np.bincount(group, column) for column in values.T], axis=1)


def _persistence(residuals: Array, x: Array, series: Array) -> tuple[float, float]:
    """The rho of an AR(1) that is seen through noise, and its share of the variance. Lag k then correlates by share × rho^k.

    A column of `x` with autocorrelation `a` takes some of the errors' persistence into the fit, so rho is raised by its
    first-order bias: (2 rho + the sum over columns of a (1 - rho²) / (1 - a rho)) / n.
    """

    def at_lag(values: Array, lag: int) -> Array:
        pairs = series[lag:] == series[:-lag]
        products = np.einsum("np,np->p", values[lag:] * pairs[:, None], values[:-lag]) / max(pairs.sum(), 1)
        return np.clip(products / ((values**2).mean(axis=0) + 1e-300), -_MOST_RHO, _MOST_RHO)

    def unbiased(rho: float) -> float:
        bias = (2 * rho + np.sum(own * (1 - rho**2) / (1 - own * rho))) / len(residuals)
        return float(np.clip(rho + bias, -_MOST_RHO, _MOST_RHO))

    own, lags = at_lag(x, 1), [float(at_lag(residuals[:, None], lag)[0]) for lag in range(1, _LAGS + 1)]
    first = unbiased(lags[0])
    # How slowly the correlations decay can be told only where they stand out from chance.
    if lags[0] <= 0 or sum(lags[:-1]) < 2 * np.sqrt((_LAGS - 1) / len(residuals)):
        return first, 1.0
    decay = unbiased(float(np.clip(sum(lags[1:]) / sum(lags[:-1]), -_MOST_RHO, _MOST_RHO)))
    return (decay, first / decay) if decay > max(first, 0) else (first, 1.0)


def _discounted_sums(x: Array, follows: Array, rho: float) -> Array:
    """z[t] = x[t] + rho z[t+1] within each series. Each pass doubles the steps that are summed."""
    z, weight, reach = x.copy(), rho * np.append(follows[1:], False), 1
    while reach < len(z) and np.abs(weight).max() > 1e-9:
        z[:-reach] += weight[:-reach, None] * z[reach:]
        weight[:-reach] = weight[:-reach] * weight[reach:]
        reach *= 2
    return z


@lru_cache(4)
def _cosines(times: int, count: int) -> Array:
    return np.sqrt(2) * np.cos(np.pi * np.arange(1, count + 1)[:, None] * (np.arange(times) + 0.5) / times)


def _root(variance: Array) -> Array:
    """The symmetric square root of a matrix's positive part."""
    sizes, axes = np.linalg.eigh(variance)
    return (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T


def _larger(first: Array, second: Array) -> Array:
    """A covariance that is at least each of the two, in every direction."""
    excess = _root(second - first)
    return first + excess @ excess
