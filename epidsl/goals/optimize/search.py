"""Runs a search method, and holds those other than the default: `stepwise`, `ga` and `gradient`."""

from __future__ import annotations

import numpy as np

from epidsl.common.arrays import Array
from epidsl.goals.optimize.joint import search_jointly
from epidsl.goals.optimize.staging import stage
from epidsl.goals.optimize.walk import OFFERED, Walk
from epidsl.language.ir.optimize import Gradient, Joint, Search, Stepwise
from epidsl.language.ir.training import Genetic

_WHOLE_GRID = 256
"""A longer grid is tried at this many points, and then ever more closely around the best."""
_STARTS = 4


def search(walk: Walk, method: Search | Genetic, seed: int) -> None:
    """Leaves the best settings in `walk`, with the path to them."""
    random = np.random.default_rng(seed)
    if isinstance(method, Joint):
        search_jointly(walk, method, random)
        stage(walk)
        return
    walk.record()
    if isinstance(method, Genetic):
        _breed(walk, method, random)
    elif isinstance(method, Gradient):
        _descend(walk, method, random)
    for _ in range((method if isinstance(method, Stepwise) else Stepwise()).passes):
        before = walk.steps
        for control in walk.influence:
            walk.sweep(control, _WHOLE_GRID)
            walk.record()
        if (walk.steps == before).all():
            break


def _first_shares(walk: Walk, count: int, random: np.random.Generator) -> Array:
    """The current settings, and random ones that are the same for every row."""
    shares = random.random((count, 1, walk.steps.shape[1])).repeat(len(walk.rows), axis=1)
    shares[0] = walk.settings.shares(walk.steps)
    return shares


def _breed(walk: Walk, method: Genetic, random: np.random.Generator) -> None:
    size, settings = method.population, walk.settings
    genomes, genes = _first_shares(walk, size, random), (size, 1, walk.steps.shape[1])
    for generation in range(method.generations + 1):
        ranked = genomes[walk.ranked(settings.snapped(settings.spanning(genomes))), walk.rows]
        walk.record()
        # In a ranked population, the winner of a tournament of three is the one with the lowest place.
        mother, father = ranked[random.integers(size, size=(3, 2, size)).min(axis=0)]
        blend = random.uniform(-0.25, 1.25, genes) * (random.random((size, 1, 1)) < method.crossover)
        mutation = random.uniform(-0.5, 0.5, genes) * (random.random(genes) < method.mutation)
        genomes = np.clip(mother + blend * (father - mother) + mutation * (1 - generation / method.generations), 0, 1)
        genomes[0] = ranked[0]


def _descend(walk: Walk, method: Gradient, random: np.random.Generator) -> None:
    """Adam from several starts, kept in range, with a penalty on shortfalls and straying that grows as the steps shrink."""
    # Kingma and Ba (2015), with decays of 0.9 and 0.99, and a rate that falls along half a cosine.
    settings, shares = walk.settings, _first_shares(walk, _STARTS, random)
    momentum, power, visited = np.zeros(shares.shape), np.zeros(shares.shape), []
    for step in range(1, method.steps + 1):
        done, values = (step - 1) / method.steps, settings.between(settings.spanning(shares))
        slopes = walk.surface.slopes(values, walk.weights[:, 0], walk.weights[:, 1:] * 30**done)
        strayed = walk.region.excesses(values) > 0
        slopes = slopes + 30**done * (strayed[..., None] * walk.region.slopes(values, np.asarray(strayed.any(axis=2)))).sum(
            axis=2
        )
        slopes = np.nan_to_num(slopes * settings.reach, posinf=0, neginf=0)
        momentum, power = 0.9 * momentum + 0.1 * slopes, 0.99 * power + 0.01 * slopes**2
        direction = momentum / (1 - 0.9**step) / (np.sqrt(power / (1 - 0.99**step)) + 1e-12)
        shares = np.clip(shares - method.rate * (1 + np.cos(np.pi * done)) / 2 * direction, 0, 1)
        visited += list(settings.snapped(settings.spanning(shares)))
        if len(visited) >= OFFERED or step == method.steps:
            walk.offer(np.array(visited))
            walk.record()
            visited = []
