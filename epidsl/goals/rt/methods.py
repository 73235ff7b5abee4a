"""The two estimates of R for one series. Each takes one row of counts, or several draws of a nowcast."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.goals.rt.plan import DRAWS
from epidsl.language.ir.transmission import Cori, Gamma
from epidsl.models.renewal.timing import Timing, generation_shares, mean_days

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """R in consecutive periods."""

    first: int
    """The first of them, counted from the series' first count."""
    mean: Float[Array, " T"]
    quantiles: Float[Array, "T Q"]
    above_1: Float[Array, " T"]
    converged: bool = True

    @classmethod
    def of_draws(cls, first: int, draws: Float[Array, "N T"], levels: Float[Array, " Q"], converged: bool = True) -> Estimate:
        return cls(first, draws.mean(axis=0), np.quantile(draws, levels, axis=0).T, (draws > 1).mean(axis=0), converged)


def trailing_sums(values: Float[Array, "... T"], window: int) -> Float[Array, "... T"]:
    """Over the `window` periods up to each, or as many of them as there are."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(window - 1, 0)])
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, window, axis=-1).sum(axis=-1))


def cori(
    node: Cori,
    generation: Gamma | tuple[float, ...],
    delay: int,
    counts: Float[Array, "P T"],
    imported: Float[Array, " T"],
    levels: Float[Array, " Q"],
    random: np.random.Generator,
) -> Estimate:
    """Cori and others (2013), with imported cases as in Thompson and others (2019). Estimates move back by `delay` days.

    With the pressure L(t) = Σ w(s) (I + imported)(t − s), R in a window is gamma, with the prior's shape plus Σ I, and its rate
    plus Σ L. No window holds the first day, or ends within the mean generation time.
    """
    from scipy.special import gammaincc, gammaincinv

    days = counts.shape[1]
    shares = generation_shares(generation, days)
    pressure = np.array([np.convolve(row + imported, shares)[:days] for row in counts])
    # A mean of whole days must not fall short by rounding.
    first = max(node.window, int(mean_days(generation_shares(generation)) + 1e-6), delay)
    shape = (node.prior_mean / node.prior_sd) ** 2 + trailing_sums(counts, node.window)[:, first:]
    rate = node.prior_mean / node.prior_sd**2 + trailing_sums(pressure, node.window)[:, first:]
    if len(counts) > 1:
        path = np.arange(DRAWS) % len(counts)
        return Estimate.of_draws(first - delay, random.gamma(shape[path]) / rate[path], levels)
    shape, rate = shape[0], rate[0]
    return Estimate(first - delay, shape / rate, gammaincinv(shape[:, None], levels) / rate[:, None], gammaincc(shape, rate))


def renewal(
    timing: Timing,
    counts: Float[Array, "P T"],
    imported: Float[Array, " T"],
    levels: Float[Array, " Q"],
    random: np.random.Generator,
) -> Estimate:
    """A period's R is the mean over its days. The draws of a nowcast are fitted one by one, and their posteriors pooled."""
    from epidsl.models.renewal.density import Density
    from epidsl.models.renewal.posterior import allot, explore, find_mode, weights

    expected = counts.mean(axis=0)
    density = Density(expected, imported, timing)
    modes = explore(density, expected)
    shares = weights(modes)
    if len(counts) > 1:
        starts = np.repeat(np.arange(len(modes)), allot(shares, len(counts)))
        pairs = zip(counts, starts, strict=True)
        modes = [find_mode(density, path, modes[start].noise, modes[start].unknowns) for path, start in pairs]
        shares = np.full(len(modes), 1 / len(modes))
    used = [(mode, size) for mode, size in zip(modes, allot(shares, DRAWS), strict=True) if size]
    log_r = np.vstack([density.split(mode.draws(size, random))[1][:, density.lead :] for mode, size in used])
    by_period = np.exp(log_r).reshape(DRAWS, -1, timing.days).mean(axis=2)
    return Estimate.of_draws(density.first, by_period, levels, all(mode.converged for mode, _ in used))
