"""Each row's best settings so far. All rows move at once, and no row's result depends on which others are searched with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from epidsl.common.arrays import Array
from epidsl.goals.optimize.controls import ControlSettings
from epidsl.goals.optimize.region import Region
from epidsl.goals.optimize.surface import Outcome, Surface

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

OFFERED = 32
"""Candidates at a time, which bounds the memory that many rows need."""
_PROBES = 8
_SHORT_MOVE = 0.005
"""The length of a short move, as a share of a control's range."""
_NOISE = 1e-12


class Standing(NamedTuple):
    """Settings are compared by the first of these in which they differ, and less is better."""

    stray: Float[Array, "... N"]
    """How far outside the training data."""
    shortfall: Float[Array, "... N"]
    """How far from meeting the constraints."""
    cost: Array

    def beats(self, other: Standing) -> Bool[Array, "... N"]:
        """Where these settings are better than the others by more than rounding error."""
        better, level = np.zeros((), bool), np.ones((), bool)
        for ours, theirs in zip(self, other, strict=True):
            noise = _NOISE * np.abs(np.nan_to_num(theirs, posinf=0))
            better, level = better | (level & (ours < theirs - noise)), level & (ours <= theirs)
        return better


class Point(NamedTuple):
    """Some rows, at one step of the path."""

    rows: Array
    values: Array
    targets: Float[Array, "N K"]
    cost: Array
    feasible: Bool[Array, " N"]


class Walk:
    def __init__(self, surface: Surface, settings: ControlSettings, region: Region) -> None:
        self.surface, self.settings, self.region, self.steps = surface, settings, region, settings.start
        self.rows = np.arange(len(self.steps))
        both = surface.at(np.stack([settings.current, settings.values(self.steps)]))
        self.before, self.outcome = (Outcome(*(part[which] for part in both)) for which in (0, 1))
        self._measure()
        self.standing = self.standing_of(settings.values(self.steps), self.outcome)
        self.standing_before = self.standing_of(settings.current, self.before)
        met = self.meets(self.standing_before) & settings.allows(settings.current)
        self.path = [Point(self.rows, settings.current, self.before.targets, self.before.cost, met)]
        self._recorded = settings.current

    def _measure(self) -> None:
        """How far each control alone moves the cost and the shortfalls. That orders the controls and scales the constraints."""
        rows, controls = self.steps.shape
        spans = np.zeros((controls, rows, 1 + self.outcome.excesses.shape[1]))
        for control in range(controls):
            tried = self.settings.snapped(self.settings.spanning(np.linspace(0, 1, _PROBES)[:, None, None]))
            outcome = self.surface.at(self.settings.values(np.where(np.arange(controls) == control, tried, self.steps)))
            values = np.concatenate([outcome.cost[..., None], np.maximum(outcome.excesses, 0)], axis=2)
            values = np.where(np.isfinite(values), values, np.nan)
            spans[control] = np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))
        self.influence = np.argsort(-spans[..., 0], axis=0, kind="stable")
        self.weights = 1 / np.where(spans.any(axis=0), spans.max(axis=0, initial=0), 1)
        """[rows, 1 + limits]: what brings the cost and each shortfall to a common scale."""

    def standing_of(self, values: Array, outcome: Outcome) -> Standing:
        standing = self._if_inside(outcome)
        return standing._replace(stray=standing.stray + self.region.stray(values, np.isfinite(standing.stray)))

    def _if_inside(self, outcome: Outcome) -> Standing:
        """The standing of settings that lie within the data. Those that cannot be predicted come last."""
        shortfall = (np.maximum(outcome.excesses, 0) * self.weights[:, 1:]).sum(axis=-1)
        known = np.isfinite(shortfall + outcome.cost) & np.isfinite(outcome.targets).all(axis=-1)
        return Standing(*(np.where(known, part, np.inf) for part in (0, shortfall, outcome.cost)))

    def _contenders(self, values: Array, outcome: Outcome, frugal: bool) -> Standing:
        """As `standing_of`, but candidates that cannot win come last, since distances from the data are slow to find."""
        standing = self._if_inside(outcome)
        hopeful = ~self.standing.beats(standing) if frugal else standing.beats(self.standing)
        hopeful &= np.isfinite(standing.stray)
        favourite = hopeful & (np.arange(len(values))[:, None] == np.lexsort(standing[::-1], axis=0)[0])
        stray = np.where(favourite, self.region.stray(values, favourite), np.inf)
        # Once a row's favourite is found to be inside, only its equals are still of interest.
        settled = (stray == 0).any(axis=0) & (standing.cost != standing.cost[favourite.argmax(axis=0), self.rows])
        others = hopeful & ~favourite & ~settled
        return standing._replace(stray=np.where(others, self.region.stray(values, others), stray))

    def meets(self, standing: Standing) -> Bool[Array, "... N"]:
        return (standing.stray == 0) & (standing.shortfall == 0) & self.settings.reachable

    def offer(self, candidates: Float[Array, "M N C"], frugal: bool = False) -> None:
        """Moves each row to the best of M candidates, which are in whole steps, if that is better.

        With `frugal`, a row also moves to a setting that is as good and nearer to where it began.
        """
        for first in range(0, len(candidates), OFFERED):
            values = self.settings.values(some := candidates[first : first + OFFERED])
            outcome = self.surface.at(values)
            self._take_best(some, outcome, self._contenders(values, outcome, frugal), frugal)

    def ranked(self, candidates: Float[Array, "M N C"]) -> Int[Array, "M N"]:
        """Offers the candidates, and returns their order in each row, best first."""
        outcome = self.surface.at(values := self.settings.values(candidates))
        return self._take_best(candidates, outcome, self.standing_of(values, outcome), False)

    def _take_best(self, candidates: Float[Array, "M N C"], outcome: Outcome, standing: Standing, frugal: bool) -> Array:
        travel = np.abs(candidates).sum(axis=2)
        order = np.lexsort((travel, *reversed(standing)), axis=0)
        best = order[0], self.rows
        leader = Standing(*(part[best] for part in standing))
        better = leader.beats(self.standing)
        if frugal:
            better |= (np.array(leader) <= self.standing).all(axis=0) & (travel[best] < np.abs(self.steps).sum(axis=1))

        def chosen(new: Array, old: Array) -> Array:
            return np.where(better.reshape(-1, *[1] * (old.ndim - 1)), new[best], old)

        self.steps, self.outcome = chosen(candidates, self.steps), Outcome(*map(chosen, outcome, self.outcome))
        self.standing = Standing(*map(chosen, standing, self.standing))
        return order

    def sweep(self, control: Int[Array, " N"], points: int, frugal: bool = False) -> None:
        """Searches one control in each row, at so many points of its grid, and then ever more closely around the best."""
        own, moving = (self.rows, control), np.arange(self.steps.shape[1]) == control[:, None]
        low, high = self.settings.least[own], self.settings.most[own]
        while True:
            stride = np.maximum(np.ceil((high - low) / (points - 1)), 1)
            count = int(np.ceil((high - low) / stride).max()) + 1
            tried = np.minimum(low + stride * np.arange(count)[:, None], high)
            self.offer(np.where(moving, tried[..., None], self.steps), frugal)
            if (stride == 1).all():
                return
            low, high = np.maximum(low, self.steps[own] - stride + 1), np.minimum(high, self.steps[own] + stride - 1)
            points = min(points, OFFERED)

    def is_at_edge_of_data(self) -> Bool[Array, " N"]:
        """Whether a short move of some control, within its range, would leave the training data."""
        settings, edge = self.settings, np.zeros(len(self.rows), bool)
        for control in np.eye(self.steps.shape[1]):
            move = control * np.ceil(_SHORT_MOVE * (settings.most - settings.least))
            edge |= self.region.stray(settings.values(settings.snapped(self.steps + np.array([move, -move])))).any(axis=0)
        return edge

    def record(self) -> None:
        """Adds the rows that have moved to the path."""
        values, outcome = self.settings.values(self.steps), self.outcome
        rows = np.flatnonzero((values != self._recorded).any(axis=1))
        self._recorded = values
        self.path.append(Point(rows, values[rows], outcome.targets[rows], outcome.cost[rows], self.meets(self.standing)[rows]))
