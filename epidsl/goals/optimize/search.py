"""The search methods. All rows move at once, and no row's result depends on which others are searched with it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from epidsl.goals.optimize.controls import Settings
from epidsl.goals.optimize.surface import Outcome, Surface
from epidsl.ir.optimize import Gradient, Stepwise
from epidsl.ir.training import Genetic
from epidsl.view import Array

_WHOLE_GRID = 256
"""A longer grid is tried at this many points, and then ever more closely around the best."""
_OFFERED = 32
_PROBES = 8
_STARTS = 4
_NOISE = 1e-12


class Point(NamedTuple):
    """Some rows, after one step of the search."""

    rows: Array
    steps: Array
    targets: Array
    cost: Array
    feasible: Array


class Walk:
    """Each row's best settings so far: first the least shortfall on the constraints, then the least cost."""

    def __init__(self, surface: Surface, settings: Settings) -> None:
        self.surface, self.settings, self.steps = surface, settings, settings.start
        self.rows = np.arange(len(self.steps))
        both = surface.at(np.stack([settings.current, settings.values(self.steps)]))
        self.before, self.outcome = (Outcome(*(part[which] for part in both)) for which in (0, 1))
        self._measure()
        self.path: list[Point] = []
        self._recorded = np.where(np.isnan(settings.current), np.nan, 0)
        self.record()

    def _measure(self) -> None:
        """How far each control alone moves the cost and the shortfalls. That orders the controls and scales the constraints."""
        rows, controls = self.steps.shape
        spans = np.zeros((controls, rows, 1 + self.outcome.shortfalls.shape[1]))
        for control in range(controls):
            tried = self.settings.snapped(self.settings.spanning(np.linspace(0, 1, _PROBES)[:, None, None]))
            outcome = self.surface.at(self.settings.values(np.where(np.arange(controls) == control, tried, self.steps)))
            values = np.concatenate([outcome.cost[..., None], outcome.shortfalls], axis=2)
            spans[control] = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
        self.influence = np.argsort(-spans[..., 0], axis=0, kind="stable")
        self.weights = 1 / np.where(spans.any(axis=0), spans.max(axis=0, initial=0), 1)
        """[rows, 1 + constraints]: what brings the cost and each shortfall to a common scale."""

    def ranks(self, outcome: Outcome) -> tuple[Array, Array]:
        shortfall = (outcome.shortfalls * self.weights[:, 1:]).sum(axis=-1)
        unknown = np.isnan(shortfall + outcome.cost) | np.isnan(outcome.targets).any(axis=-1)
        return np.where(unknown, np.inf, shortfall), np.where(unknown, np.inf, outcome.cost)

    def meets(self, outcome: Outcome) -> Array:
        return (self.ranks(outcome)[0] == 0) & self.settings.reachable

    def offer(self, candidates: Array) -> Array:
        """Moves each row to the best of [candidates, rows, controls] if that is better, and returns their order, best first."""
        outcome = self.surface.at(self.settings.values(candidates))
        shortfall, cost = self.ranks(outcome)
        order = np.lexsort((np.abs(candidates).sum(axis=2), cost, shortfall), axis=0)
        best, (old_shortfall, old_cost) = (order[0], self.rows), self.ranks(self.outcome)
        closer = shortfall[best] < old_shortfall * (1 - _NOISE)
        with np.errstate(invalid="ignore"):
            better = closer | ((shortfall[best] <= old_shortfall) & (cost[best] < old_cost - _NOISE * np.abs(old_cost)))

        def chosen(new: Array, old: Array) -> Array:
            return np.where(better.reshape(-1, *[1] * (old.ndim - 1)), new[best], old)

        self.steps, self.outcome = chosen(candidates, self.steps), Outcome(*map(chosen, outcome, self.outcome))
        return order

    def record(self) -> None:
        rows = np.flatnonzero((self.steps != self._recorded).any(axis=1))
        outcome, self._recorded = self.outcome, self.steps
        self.path.append(Point(rows, self.steps[rows], outcome.targets[rows], outcome.cost[rows], self.meets(outcome)[rows]))


def search(walk: Walk, method: Stepwise | Genetic | Gradient, seed: int) -> None:
    if isinstance(method, Genetic):
        _breed(walk, method, np.random.default_rng(seed))
    elif isinstance(method, Gradient):
        _descend(walk, method, np.random.default_rng(seed))
    for _ in range((method if isinstance(method, Stepwise) else Stepwise()).passes):
        before = walk.steps
        for control in walk.influence:
            _along(walk, control)
            walk.record()
        if (walk.steps == before).all():
            break


def _along(walk: Walk, control: Array) -> None:
    """Searches one control in each row."""
    own, moving = (walk.rows, control), np.arange(walk.steps.shape[1]) == control[:, None]
    low, high, points = walk.settings.least[own], walk.settings.most[own], _WHOLE_GRID
    while True:
        stride = np.maximum(np.ceil((high - low) / (points - 1)), 1)
        count = int(np.ceil((high - low) / stride).max()) + 1
        for first in range(0, count, _OFFERED):
            tried = np.minimum(low + stride * np.arange(first, min(first + _OFFERED, count))[:, None], high)
            walk.offer(np.where(moving, tried[..., None], walk.steps))
        if (stride == 1).all():
            return
        low, high = np.maximum(low, walk.steps[own] - stride + 1), np.minimum(high, walk.steps[own] + stride - 1)
        points = _OFFERED


def _first_shares(walk: Walk, count: int, random: np.random.Generator) -> Array:
    """The current settings, and random ones that are the same for every row."""
    shares = random.random((count, 1, walk.steps.shape[1])).repeat(len(walk.rows), axis=1)
    shares[0] = walk.settings.shares(walk.steps)
    return shares


def _breed(walk: Walk, method: Genetic, random: np.random.Generator) -> None:
    size, settings = method.population, walk.settings
    genomes, genes = _first_shares(walk, size, random), (size, 1, walk.steps.shape[1])
    for generation in range(method.generations + 1):
        ranked = genomes[walk.offer(settings.snapped(settings.spanning(genomes))), walk.rows]
        walk.record()
        # In a ranked population, the winner of a tournament of three is the one with the lowest place.
        mother, father = ranked[random.integers(size, size=(3, 2, size)).min(axis=0)]
        blend = random.uniform(-0.25, 1.25, genes) * (random.random((size, 1, 1)) < method.crossover)
        mutation = random.uniform(-0.5, 0.5, genes) * (random.random(genes) < method.mutation)
        genomes = np.clip(mother + blend * (father - mother) + mutation * (1 - generation / method.generations), 0, 1)
        genomes[0] = ranked[0]


def _descend(walk: Walk, method: Gradient, random: np.random.Generator) -> None:
    """Adam from several starts, kept in range, with a penalty on shortfalls that grows as the steps shrink."""
    settings, shares = walk.settings, _first_shares(walk, _STARTS, random)
    momentum, power, visited = np.zeros(shares.shape), np.zeros(shares.shape), []
    for step in range(1, method.steps + 1):
        done, values = (step - 1) / method.steps, settings.values(settings.spanning(shares))
        slopes = walk.surface.slopes(values, walk.weights[:, 0], walk.weights[:, 1:] * 30**done)
        slopes = np.nan_to_num(slopes * settings.reach, posinf=0, neginf=0)
        momentum, power = 0.9 * momentum + 0.1 * slopes, 0.99 * power + 0.01 * slopes**2
        direction = momentum / (1 - 0.9**step) / (np.sqrt(power / (1 - 0.99**step)) + 1e-12)
        shares = np.clip(shares - method.rate * (1 + np.cos(np.pi * done)) / 2 * direction, 0, 1)
        visited += list(settings.snapped(settings.spanning(shares)))
        if len(visited) >= _OFFERED or step == method.steps:
            walk.offer(np.array(visited))
            walk.record()
            visited = []
