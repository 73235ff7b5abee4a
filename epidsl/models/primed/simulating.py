"""Simulated surveillance data: waves, seasons, trends and noise of many sizes. None of it is fitted to real data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.models.primed.network import Examples
from epidsl.models.primed.situations import Situations, smoothed

if TYPE_CHECKING:
    from jaxtyping import Float

_ORIGINS, _HORIZONS = 30, 3


class SimulatedPanel:
    """Series whose rates are a product of parts, each of which they partly share."""

    def __init__(self, random: np.random.Generator, cycle: float | None) -> None:
        self.random, self.cycle = random, cycle
        self.annual = cycle if cycle != 7 else None
        self.series = int(random.choice([1, 4, 10]))
        self.steps = np.arange(int(min(max(self._between(35, 130), (self.annual or 0) * self._between(1.3, 14)), 600)))
        self.shared = random.uniform(0.2, 0.95)

    def _between(self, low: float, high: float) -> float:
        """Uniform on a log scale."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def _each(self) -> Float[Array, "S 1"]:
        return self.random.normal(size=(self.series, 1))

    def _wandering(self, memory: float) -> Float[Array, "S T"]:
        """AR(1) with variance 1."""
        run_in = 100
        shocks = self.random.normal(size=(self.series + 1, run_in + len(self.steps)))
        paths = smoothed(shocks, 1 - memory)[:, run_in:] * np.sqrt((1 + memory) / (1 - memory))
        return np.sqrt(self.shared) * paths[:1] + np.sqrt(1 - self.shared) * paths[1:]

    def _endemic(self) -> Float[Array, "S T"]:
        """The logarithm of a rate that wanders, and may have spells of growth and a trend."""
        random = self.random
        rate = self._wandering(random.uniform(0.4, 0.95)) * self._between(0.02, 0.5)
        rate += self._wandering(0.98) * self._between(0.03, 0.8)
        if random.random() < 0.45:
            rate += smoothed(self._wandering(random.uniform(0.7, 0.93)), 0.06) * self._between(0.4, 2.8)
        if random.random() < 0.3:
            rate += (random.normal() + 0.4 * self._each()) * self._between(0.5, 3) * np.linspace(-0.5, 0.5, len(self.steps))
        return rate

    def _season(self) -> Float[Array, "S T"]:
        """The logarithm of a seasonal factor: up to three harmonics, and an effect for each step of the cycle, as of holidays."""
        assert self.cycle
        random, cycle = self.random, self.cycle
        effects = random.standard_t(4, int(cycle) + 1)[(self.steps % cycle).astype(int)]
        if not self.annual:
            return effects * self._between(0.02, 0.3) * (1 + 0.3 * self._each())
        turn, apart = 2 * np.pi * self.steps / cycle, self._between(0.1, 1)
        sizes = (1, self._between(0.1, 1.5), self._between(0.03, 0.5))
        waves = sum(size * np.cos(k * turn + random.uniform(0, 7) + apart * self._each()) for k, size in enumerate(sizes, 1))
        return waves * self._between(0.05, 1.2) + effects * self._between(0.01, 0.12)

    def _waves(self) -> Float[Array, "S T"]:
        """Epidemics that rise and fall exponentially, as an SIR model's do, each year or at no fixed time."""
        random, length = self.random, len(self.steps)
        yearly = self.annual if random.random() < 0.7 else None
        width = yearly * self._between(0.04, 0.12) if yearly else self._between(2, 12)
        gap = yearly or width * self._between(6, 20)
        total = np.full((self.series, length), self._between(0.0005, 0.3))
        for usual in np.arange(random.uniform(-0.3, 0.8) * min(gap, length), length + gap / 2, gap):
            peak = usual + gap * (0.07 if yearly else 0.15) * random.normal() + 1.5 * width * (1 - self.shared) * self._each()
            time = (self.steps - peak) / (width * self._between(0.7, 1.4))
            height = 0.7 * random.normal() + 0.4 * self._each()
            total += 2 * np.exp(height - np.logaddexp(-1.5 * time, random.uniform(0.5, 1.3) * time))
        return total

    def reports(self) -> Float[Array, "S T"]:
        """Mostly negative binomial counts, with a rare backlog or lapse. Some panels are of measurements instead."""
        random, rate = self.random, self._endemic()
        if self.cycle and random.random() < 0.7:
            rate = rate + self._season()
        mean = np.exp(rate / 2) * self._waves() if random.random() < 0.55 else np.exp(rate)
        mean = mean * self._between(0.5, 4000) * np.exp(self._each())
        mean = mean * np.exp((random.random(mean.shape) < self._between(0.001, 0.03)) * random.normal(size=mean.shape))
        size = self._between(4, 1000)
        mean = mean * random.gamma(size, 1 / size, mean.shape)
        return mean ** self._between(0.2, 1) if random.random() < 0.08 else random.poisson(np.minimum(mean, 1e12)).astype(float)


def simulated_examples(panels: int, cycles: tuple[float | None, ...], horizon: int, seed: int) -> Examples:
    """From panels that take the `cycles` in turn, at random origins and at horizons up to `horizon`, mostly near ones."""
    random, parts = np.random.default_rng(seed), []
    for number in range(panels):
        cycle = cycles[number % len(cycles)]
        y = SimulatedPanel(random, cycle).reports()
        horizons = ((horizon + 1) ** random.random(_HORIZONS)).astype(int)
        situations = Situations(y, cycle, random.choice(y.shape[1], _ORIGINS, replace=False), horizons)
        parts.append(Examples.of(situations.features(), situations.outcomes, situations.weights))
    return Examples.joined(parts)
