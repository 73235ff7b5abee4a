"""The default search, which moves all controls together, and so can follow a constraint that links them."""

from __future__ import annotations

import copy
import itertools
import math

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.goals.optimize import sqp
from epidsl.goals.optimize.walk import OFFERED, Walk
from epidsl.language.ir.optimize import Joint

_WHOLE_GRID = 2048
"""Up to this many settings, all are tried."""
_SAMPLED = 16
"""Each start is the best of this many settings."""
_SCOUTING, _FINISHING, _RETREATING = 8, 30, 4
"""Iterations from every start, then from the best few, and then away from the limits."""
_FINALISTS = 2
_PENALTY = 30.0
"""Between starts, the worth of an excess against the cost, each in its own standard deviations."""
_COARSE = 100
"""A control with fewer steps than this loses too much by mere rounding."""
_ROUNDS = 6
_CUBE, _SCATTERED = 750, 200
"""The most moves to try around a setting: all short ones, or some of them."""
_SWEPT = 16
_NUDGE = 1e-6


class _Relaxed:
    """The rows as `sqp.Problems`: each control is any share of its range, and the training data are one more constraint."""

    def __init__(self, walk: Walk, sample: Array) -> None:
        self._walk, self._scale, self._room = walk, np.ones(1), np.zeros(1)
        found = self._scaled(sample, np.ones(sample.shape[:2], bool))
        self._scale = arrays.or_one(arrays.deviation(found, 0)[0])

    def _settings(self, shares: Array) -> Array:
        return self._walk.settings.between(self._walk.settings.spanning(shares))

    def _scaled(self, shares: Array, wanted: Array) -> Array:
        """The cost and the constraints' excesses. The model is asked about all rows, so only whole starts are spared."""
        needed = wanted.any(axis=1)
        outcome = self._walk.surface.at(self._settings(shares[needed]))
        found = np.full((*wanted.shape, 1 + outcome.excesses.shape[2]), np.nan)
        found[needed] = np.concatenate([outcome.cost[..., None], outcome.excesses], axis=2) / self._scale
        return found

    def values(self, points: Array, wanted: Array) -> Array:
        of_data = self._walk.region.excesses(self._settings(points), wanted)
        return np.concatenate([self._scaled(points, wanted), of_data], axis=2) + self._room

    def with_room_to_round(self, points: Array, free: Array) -> _Relaxed:
        """With each limit tightened by as much as half a step of every `free` control can move it near these points."""
        settings, everywhere = self._walk.settings, np.ones(points.shape[:2], bool)
        slopes = np.nan_to_num(self.slopes(points, self.values(points, everywhere), everywhere, free), posinf=0, neginf=0)
        tightened = copy.copy(self)
        tightened._room = (np.abs(slopes) / np.maximum(settings.most - settings.least, 1)[:, None, free]).sum(axis=3) / 2
        return tightened

    def slopes(self, points: Array, values: Array, wanted: Array, free: Array) -> Array:
        """The model's are finite differences, which need no second compilation."""
        nudges = np.where(points < 0.5, _NUDGE, -_NUDGE) * np.eye(len(free))[free, None, None]
        nudged = self._scaled(np.concatenate(points + nudges), np.tile(wanted, (len(nudges), 1)))
        changes = nudged.reshape(len(nudges), *wanted.shape, -1) - (values - self._room)[..., : nudged.shape[2]]
        of_model = np.moveaxis(changes / nudges.sum(axis=3, keepdims=True), 0, 3)
        of_data = self._walk.region.slopes(self._settings(points), wanted) * self._walk.settings.reach[:, None]
        return np.concatenate([of_model, of_data[..., free]], axis=2)


def search_jointly(walk: Walk, method: Joint, random: np.random.Generator) -> None:
    settings = walk.settings
    if math.prod(settings.sizes) <= _WHOLE_GRID:
        grid = np.array(list(itertools.product(*map(range, settings.sizes))))
        for part in np.array_split(grid, len(grid) // OFFERED + 1):
            walk.offer(settings.snapped(settings.least + part[:, None]), frugal=True)
        return
    sample = _sample(walk, method.starts, random)
    relaxed = _Relaxed(walk, settings.shares(sample))
    starts = settings.shares(np.array([group[walk.ranked(group)[0], walk.rows] for group in np.split(sample, method.starts)]))
    starts[0] = settings.shares(settings.start)
    sizes, everyone = np.array(settings.sizes), np.ones(len(walk.rows), bool)
    # Half way between off and on, `if(switch, ..)` has no value, so a switch stays as it is in each start.
    scouts, values = sqp.solved(relaxed, starts, everyone, sizes > 2, _SCOUTING)
    leaders = np.argsort(sqp.merit(values, _PENALTY), axis=0, kind="stable")[:_FINALISTS]
    optima = sqp.solved(relaxed, scouts[leaders, walk.rows], everyone, sizes > 2, _FINISHING)[0]
    shifts = random.uniform(-1, 1, (OFFERED, 1, len(sizes))) * np.linspace(0, 2, OFFERED)[:, None, None]
    _round(walk, relaxed, optima, everyone, sizes > 2, shifts)
    if (coarse := sizes < _COARSE).any() and not coarse.all():
        _refit_around_coarse(walk, relaxed, optima, coarse, shifts)
    _climb(walk, settings.snapped(settings.spanning(optima[0])), _neighbours(len(sizes), random))
    for control in [*walk.influence] * 2:
        walk.sweep(control, _SWEPT, frugal=True)


def _sample(walk: Walk, starts: int, random: np.random.Generator) -> Array:
    """Random settings. Where the data fill little of the ranges few of those are inside, so half are training rows'."""
    settings = walk.settings
    steps = settings.spanning(random.random((starts * _SAMPLED, 1, len(settings.sizes))))
    steps[::2] = settings.steps_to(walk.region.with_known_settings(settings.between(steps[::2])))
    return settings.snapped(steps)


def _round(walk: Walk, relaxed: _Relaxed, optima: Array, rows: Array, free: Array, shifts: Array) -> None:
    """Offers a mask of rows the settings around each optimum, and around one far enough inside the limits to be rounded."""
    inner = sqp.solved(relaxed.with_room_to_round(optima, free), optima, rows, free, _RETREATING)[0] if free.any() else optima
    for steps in walk.settings.spanning(np.concatenate([optima, inner])):
        walk.offer(np.where(rows[:, None], walk.settings.snapped(steps + shifts * free), walk.steps))


def _refit_around_coarse(walk: Walk, relaxed: _Relaxed, optima: Array, coarse: Array, shifts: Array) -> None:
    """Puts the coarse controls on their grids and solves for the fine ones, then does so with each coarse one a step away."""
    settings, moves = walk.settings, np.eye(len(coarse))[coarse, None]
    steps, moving = settings.spanning(optima), np.ones(len(walk.rows), bool)
    for turn in range(_ROUNDS):
        before = walk.steps
        solutions, values = sqp.solved(relaxed, settings.shares(settings.snapped(steps)), moving, ~coarse, 2 * _SCOUTING)
        best = solutions[sqp.merit(values, _PENALTY).argmin(axis=0), walk.rows]
        _round(walk, relaxed, best[None], moving, ~coarse, shifts)
        if turn and not (moving := moving & (walk.steps != before)[:, coarse].any(axis=1)).any():
            break
        steps = walk.steps + np.concatenate([moves, -moves])


def _neighbours(controls: int, random: np.random.Generator) -> Array:
    """[moves, controls]: every short move if the controls are few, and otherwise moves of two or three at a time."""
    if reach := int((_CUBE ** (1 / controls) - 1) / 2):
        return np.array(list(itertools.product(range(-reach, reach + 1), repeat=controls)))
    moving = random.random((_SCATTERED, controls)).argsort(axis=1) < random.integers(2, 4, (_SCATTERED, 1))
    return np.unique(moving * random.choice([-2, -1, -1, 1, 1, 2], moving.shape), axis=0)


def _climb(walk: Walk, centre: Array, moves: Array) -> None:
    """Tries the moves from `centre`, and then from the best setting so far, for as long as that changes."""
    for _ in range(_ROUNDS):
        for part in np.array_split(moves, len(moves) // OFFERED + 1):
            walk.offer(walk.settings.snapped(centre + part[:, None]))
        if (walk.steps == centre).all():
            break
        centre = walk.steps
