"""The priors and likelihoods of `equations`, for NumPy and JAX arrays alike. Arguments are in the order of their signatures."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.scipy.special
import numpy as np
import scipy.special

from epidsl.common.arrays import Array, namespace

Values = Any
"""An array of NumPy or of JAX. The formulas below use only what the two have in common."""

_LEAST_MEAN = 1e-10
"""A state that has emptied may be a little below 0, by the solver's error."""
_LARGEST_SIZE = 1e8
"""Beyond it a negative binomial is a Poisson, and its log gammas would cancel to rounding error."""
_LARGEST_RATE = 1e18
"""NumPy draws no Poisson count with a larger mean."""
_WIDEST_SCALE = 2.0


def _special(*values: Values) -> Any:
    return scipy.special if namespace(*values) is np else jax.scipy.special


def _log(x: Values) -> Values:
    return namespace(x).log(x)


def _normal(x: Values, mean: Values, sd: Values) -> Values:
    return -0.5 * ((x - mean) / sd) ** 2 - _log(sd) - 0.5 * math.log(2 * math.pi)


def _lognormal(x: Values, meanlog: Values, sdlog: Values) -> Values:
    return _normal(_log(x), meanlog, sdlog) - _log(x)


def _gamma(x: Values, shape: Values, rate: Values) -> Values:
    return shape * _log(rate) - _special(shape).gammaln(shape) + (shape - 1) * _log(x) - rate * x


def _beta(x: Values, a: Values, b: Values) -> Values:
    gammaln = _special(a, b).gammaln
    return gammaln(a + b) - gammaln(a) - gammaln(b) + (a - 1) * _log(x) + (b - 1) * namespace(x).log1p(-x)


def _flat(x: Values, *_: Values) -> Values:
    return namespace(x).zeros_like(x)


@dataclass(frozen=True)
class Prior:
    log_density: Callable[..., Values]
    """Of the value and the arguments. What `low` and `high` cut off is a constant, and is left out."""
    bulk: Callable[..., tuple[Values, Values]]
    """Roughly its centre and its spread, which set the scale on which the unknown is searched for."""
    low: float | None = None
    high: float | None = None


PRIORS = {
    "normal": Prior(_normal, lambda mean, sd: (mean, sd)),
    "lognormal": Prior(_lognormal, lambda meanlog, sdlog: (math.e**meanlog, math.e**meanlog * sdlog), low=0),
    "gamma": Prior(_gamma, lambda shape, rate: (shape / rate, shape**0.5 / rate), low=0),
    "beta": Prior(_beta, lambda a, b: (a / (a + b), (a * b / (a + b + 1)) ** 0.5 / (a + b)), low=0, high=1),
    "exponential": Prior(lambda x, rate: _log(rate) - rate * x, lambda rate: (1 / rate, 1 / rate), low=0),
    "uniform": Prior(_flat, lambda low, high: ((low + high) / 2, (high - low) / 3)),
    "free": Prior(_flat, lambda start: (start, namespace(start).where(start == 0, 1.0, abs(start)))),
}


def placed(z: Values, centre: Values, spread: Values, low: Values | None, high: Values | None) -> tuple[Values, Values]:
    """An unknown's value at the coordinate `z`, and log |d value / dz|.

    Any z gives a value within the bounds, and z from -1 to 1 covers about one `spread` on each side of `centre`.
    """
    xp = namespace(z)
    if low is None and high is None:
        return centre + spread * z, xp.log(spread)
    if low is None or high is None:
        bound, side = (high, -1) if low is None else (low, 1)
        distance = xp.maximum(side * (centre - bound), spread / (2 * _WIDEST_SCALE))
        scale = xp.minimum(spread / distance, _WIDEST_SCALE)
        return bound + side * distance * xp.exp(scale * z), xp.log(distance * scale) + scale * z
    width = high - low
    margin = xp.minimum(spread / width / (2 * _WIDEST_SCALE), 0.5)
    share = xp.clip((centre - low) / width, margin, 1 - margin)
    scale = xp.minimum(spread / width / (share * (1 - share)), _WIDEST_SCALE)
    logit = xp.log(share / (1 - share)) + scale * z
    log_slope = xp.log(width * scale) - xp.logaddexp(0, logit) - xp.logaddexp(0, -logit)
    return low + width * _special(z).expit(logit), log_slope


def _positive(mean: Values) -> Values:
    return namespace(mean).maximum(mean, _LEAST_MEAN)


def _chance(p: Values) -> Values:
    return namespace(p).clip(p, _LEAST_MEAN, 1 - _LEAST_MEAN)


def _poisson(y: Values, mean: Values) -> Values:
    return y * _log(_positive(mean)) - _positive(mean) - _special(y).gammaln(y + 1)


def _negbin(y: Values, mean: Values, size: Values) -> Values:
    xp, gammaln = namespace(y, mean, size), _special(y, size).gammaln
    mean, size = _positive(mean), xp.minimum(size, _LARGEST_SIZE)
    ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return ways + y * (xp.log(mean) - xp.log(size)) - (y + size) * xp.log1p(mean / size)


def _binomial(y: Values, n: Values, p: Values) -> Values:
    xp, gammaln = namespace(y, n, p), _special(y, n).gammaln
    ways = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
    return xp.where(y <= n, ways + y * xp.log(_chance(p)) + (n - y) * xp.log1p(-_chance(p)), -np.inf)


def _draw_poisson(random: np.random.Generator, mean: Array) -> Array:
    return np.asarray(random.poisson(np.clip(mean, 0, _LARGEST_RATE)), float)


def _draw_negbin(random: np.random.Generator, mean: Array, size: Array) -> Array:
    """A Poisson count whose mean is gamma distributed."""
    size = np.clip(size, 1 / _LARGEST_SIZE, _LARGEST_SIZE)
    return _draw_poisson(random, random.gamma(size, _positive(mean) / size))


def _draw_binomial(random: np.random.Generator, n: Array, p: Array) -> Array:
    return np.asarray(random.binomial(np.clip(np.rint(n), 0, _LARGEST_RATE).astype(np.int64), _chance(p)), float)


@dataclass(frozen=True)
class Likelihood:
    log_density: Callable[..., Values]
    mean: Callable[..., Array]
    draw: Callable[..., Array]
    """From a generator, and finite arguments of one shape."""
    counts: bool = False


LIKELIHOODS = {
    "normal": Likelihood(_normal, lambda mean, sd: mean, lambda random, mean, sd: random.normal(mean, abs(sd))),
    "lognormal": Likelihood(
        _lognormal,
        lambda meanlog, sdlog: np.exp(meanlog + sdlog**2 / 2),
        lambda random, meanlog, sdlog: random.lognormal(meanlog, abs(sdlog)),
    ),
    "poisson": Likelihood(_poisson, _positive, _draw_poisson, counts=True),
    "negbin": Likelihood(_negbin, lambda mean, size: _positive(mean), _draw_negbin, counts=True),
    "binomial": Likelihood(_binomial, lambda n, p: n * _chance(p), _draw_binomial, counts=True),
}
