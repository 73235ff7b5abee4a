"""A nowcast's joint draws of the whole series, for the goals that take a nowcast as their target."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.goals.nowcast.plan import NowcastData
from epidsl.language.ir.nowcast import Nowcast

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array
    from epidsl.data import Tables
    from epidsl.goals.base import GoalResult
    from epidsl.lowering.grid import PanelGrid


@dataclass(frozen=True)
class CompletedPaths:
    """Single periods, whatever the goal's `window`. A closed time has its newest value in every path."""

    grid: PanelGrid
    model: str
    mean: Float[Array, "S T"]
    values: Float[Array, "N S T"]


def completed_paths(result: GoalResult, tables: Tables, count: int, seed: int) -> CompletedPaths:
    """From the newest origin, by the listed model that did best in the test."""
    goal = result.goal
    assert isinstance(goal, Nowcast)
    data, listed = NowcastData.of(goal, tables), {named.name: named for named in goal.models}
    best = next(listed[name] for name in result.ranking if name in listed)
    outlook = data.outlook(data.model(best), data.newest, window=1)
    steps = data.newest - np.arange(goal.max_delay + 1)
    series, age = np.nonzero(np.isfinite(outlook.reported) & (steps < data.grid.steps) & (steps > steps[-1]))
    mean = data.grid.numbers(goal.target[0].column).copy()
    values = np.repeat(mean[None], count, axis=0)
    mean[series, steps[age]] = outlook.mean[series, age]
    values[:, series, steps[age]] = outlook.paths(count, np.random.default_rng(seed))[series, age].T
    return CompletedPaths(data.grid, best.name, mean, values)
