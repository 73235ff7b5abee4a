"""The way from a row's current settings to its best ones, one control at a time, for an operator to follow."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.goals.optimize.walk import Point, Standing, Walk

if TYPE_CHECKING:
    from jaxtyping import Bool

_SHARES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
"""The moves to try, as shares of a control's remaining way, the longest first."""
_LEAST_MOVE = 0.01
"""The shortest move, as a share of the range. Otherwise a way into a narrow corner would take ever shorter steps."""
_SPARE_STEPS = 24
"""After this many more steps than controls, only whole moves are made, so that a path stays short enough to follow."""


class _Way:
    """Where each row has got to."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self.goal = walk, walk.settings.values(walk.steps)
        self.steps, self.values = walk.settings.start.copy(), walk.settings.current.copy()
        self.standing = np.array(walk.standing_before)

    @property
    def left(self) -> Bool[Array, "N C"]:
        """The controls that are not yet at their best setting."""
        return self.values != self.goal

    def advance(self, rows: Bool[Array, " N"], share: float, safely: bool) -> Bool[Array, " N"]:
        """Moves one control of each of a mask of rows by `share` of its way, and returns the mask of those that moved.

        A safe move leads no farther from the training data or the constraints, and the best is the one of least cost.
        """
        walk, settings = self.walk, self.walk.settings
        steps = self.steps + np.trunc(share * (walk.steps - self.steps))
        worthwhile = np.abs(steps - self.steps) > _LEAST_MOVE * (settings.most - settings.least)
        movable = rows[:, None] & self.left & (worthwhile | (share == 1))
        if not len(controls := np.flatnonzero(movable.any(axis=0))):
            return np.zeros(len(rows), bool)
        possible = movable.T[controls]
        tried = np.where(np.arange(steps.shape[1]) == controls[:, None, None], settings.values(steps), self.values)
        outcome = walk.surface.at(tried)
        standing = walk.standing_of(tried, outcome._replace(cost=np.where(possible, outcome.cost, np.nan)))
        if safely:
            possible = possible & (standing.stray <= self.standing[0]) & (standing.shortfall <= self.standing[1])
        moved = np.flatnonzero(possible.any(axis=0))
        best = np.lexsort((*reversed(standing), ~possible), axis=0)[0, moved], moved
        cells, reached = (moved, controls[best[0]]), Standing(*(part[best] for part in standing))
        self.steps[cells], self.values[moved], self.standing[:, moved] = steps[cells], tried[best], reached
        feasible = walk.meets(standing)[best] & settings.allows(self.values)[moved]
        walk.path.append(Point(moved, self.values[moved], outcome.targets[best], outcome.cost[best], feasible))
        return possible.any(axis=0)


def stage(walk: Walk) -> None:
    """Adds the way to `walk.path`. Each step is the longest safe move, or if there is none, the least harmful whole one."""
    way, taken = _Way(walk), 0
    while (waiting := np.asarray(way.left.any(axis=1))).any():
        for share in _SHARES if taken < walk.steps.shape[1] + _SPARE_STEPS else ():
            waiting &= ~way.advance(waiting, share, safely=True)
        way.advance(waiting, 1, safely=False)
        taken += 1
