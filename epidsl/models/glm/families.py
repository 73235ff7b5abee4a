"""The distributions of a `glm`, each with its usual link. `exposure` is the offset or the trials, and 1 without either."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import gammaln, xlogy

from epidsl.common.arrays import Array, namespace
from epidsl.models.learners.linear import sigmoid

_LARGEST_MEAN = 1e15
"""NumPy cannot draw a Poisson count far above this."""


class Family(ABC):
    """`spread` is the family's second parameter: 1 / theta of a negative binomial, or else the dispersion."""

    spread_name = ""
    """What `parameters` calls it. Empty where there is none."""
    estimates_dispersion = False
    gives_ratios = True
    needs = ""
    """Ends the sentence "it needs .."."""

    def allows(self, y: Array, exposure: Array) -> Array:
        return np.ones(y.shape, bool)

    def lagged(self, y: Array) -> Array:
        """An earlier value as an input. A negative correction counts as 0."""
        return np.log1p(np.maximum(y, 0))

    @abstractmethod
    def start(self, y: Array, exposure: Array) -> Array:
        """A linear predictor that is close to each value, and finite."""

    @abstractmethod
    def mean(self, linear: Array, exposure: Array) -> Array: ...

    @abstractmethod
    def slope(self, mean: Array, exposure: Array) -> Array:
        """The derivative of the mean by the linear predictor."""

    def variance(self, mean: Array, exposure: Array, spread: Array) -> Array:
        """Before any dispersion. Under a canonical link it equals the slope."""
        return self.slope(mean, exposure)

    def curvature(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        """Minus the second derivative of `kernel` by the linear predictor. Under a canonical link it equals the slope."""
        return self.slope(mean, exposure)

    @abstractmethod
    def kernel(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        """The part of each row's log-likelihood that depends on its mean."""

    @abstractmethod
    def log_likelihood(self, y: Array, mean: Array, exposure: Array, spread: float) -> float:
        """Of one fit's rows."""

    @abstractmethod
    def draw(self, random: np.random.Generator, mean: Array, exposure: Array, spread: float) -> Array: ...


class Normal(Family):
    spread_name, estimates_dispersion, gives_ratios = "variance", True, False

    def lagged(self, y: Array) -> Array:
        """As it is, since the link is no logarithm."""
        return y

    def start(self, y: Array, exposure: Array) -> Array:
        return y

    def mean(self, linear: Array, exposure: Array) -> Array:
        return linear

    def slope(self, mean: Array, exposure: Array) -> Array:
        return np.ones_like(mean)

    def kernel(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        return -((y - mean) ** 2) / 2

    def log_likelihood(self, y: Array, mean: Array, exposure: Array, spread: float) -> float:
        return float(-len(y) / 2 * (np.log(2 * np.pi * np.mean((y - mean) ** 2)) + 1))

    def draw(self, random: np.random.Generator, mean: Array, exposure: Array, spread: float) -> Array:
        return random.normal(mean, np.sqrt(spread))


class Poisson(Family):
    needs = "a target that is not negative (`family = normal` takes any number)"

    def allows(self, y: Array, exposure: Array) -> Array:
        return y >= 0

    def start(self, y: Array, exposure: Array) -> Array:
        return np.log((y + 0.5) / exposure)

    def mean(self, linear: Array, exposure: Array) -> Array:
        xp = namespace(linear)
        mean: Array = exposure * xp.exp(xp.clip(linear, -300, 300))
        return mean

    def slope(self, mean: Array, exposure: Array) -> Array:
        return mean

    def kernel(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        return y * np.log(mean) - mean

    def log_likelihood(self, y: Array, mean: Array, exposure: Array, spread: float) -> float:
        return float(np.sum(xlogy(y, mean) - mean - gammaln(y + 1)))

    def draw(self, random: np.random.Generator, mean: Array, exposure: Array, spread: float) -> Array:
        return random.poisson(np.minimum(mean, _LARGEST_MEAN))


class QuasiPoisson(Poisson):
    spread_name, estimates_dispersion = "dispersion", True

    def log_likelihood(self, y: Array, mean: Array, exposure: Array, spread: float) -> float:
        return np.nan

    def draw(self, random: np.random.Generator, mean: Array, exposure: Array, spread: float) -> Array:
        """The negative binomial whose variance is dispersion × mean. A dispersion under 1 is drawn as Poisson."""
        return super().draw(random, random.gamma(mean / (spread - 1), spread - 1) if spread > 1 else mean, exposure, spread)


class NegativeBinomial(Poisson):
    spread_name = "theta"

    def variance(self, mean: Array, exposure: Array, spread: Array) -> Array:
        return mean * (1 + spread * mean)

    def curvature(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        return mean * (1 + spread * y) / (1 + spread * mean) ** 2

    def kernel(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        return y * np.log(mean) - (y + 1 / spread) * np.log1p(spread * mean)

    def log_likelihood(self, y: Array, mean: Array, exposure: Array, spread: float) -> float:
        constant = gammaln(y + 1 / spread) - gammaln(1 / spread) - gammaln(y + 1) + y * np.log(spread)
        return float(np.sum(constant + self.kernel(y, mean, exposure, np.array(spread))))

    def draw(self, random: np.random.Generator, mean: Array, exposure: Array, spread: float) -> Array:
        return super().draw(random, mean * random.gamma(1 / spread, spread, mean.shape), exposure, spread)


class Binomial(Family):
    needs = "a target of 0 or 1, or with `trials` a count from 0 to that number"

    def allows(self, y: Array, exposure: Array) -> Array:
        return (y >= 0) & (y <= exposure) & (y % 1 == 0)

    def start(self, y: Array, exposure: Array) -> Array:
        return np.log((y + 0.5) / (exposure - y + 0.5))

    def mean(self, linear: Array, exposure: Array) -> Array:
        # Further out, the chance would round to 0 or 1.
        return exposure * sigmoid(namespace(linear).clip(linear, -30, 30))

    def slope(self, mean: Array, exposure: Array) -> Array:
        return mean * (1 - mean / exposure)

    def kernel(self, y: Array, mean: Array, exposure: Array, spread: Array) -> Array:
        return y * np.log(mean / exposure) + (exposure - y) * np.log1p(-mean / exposure)

    def log_likelihood(self, y: Array, mean: Array, exposure: Array, spread: float) -> float:
        ways = gammaln(exposure + 1) - gammaln(y + 1) - gammaln(exposure - y + 1)
        return float(np.sum(ways + self.kernel(y, mean, exposure, np.array(spread))))

    def draw(self, random: np.random.Generator, mean: Array, exposure: Array, spread: float) -> Array:
        return random.binomial(np.rint(exposure).astype(int), mean / np.where(exposure > 0, exposure, 1))


FAMILIES: dict[str, Family] = {
    "negbin": NegativeBinomial(),
    "poisson": Poisson(),
    "quasipoisson": QuasiPoisson(),
    "binomial": Binomial(),
    "normal": Normal(),
}
