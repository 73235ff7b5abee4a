"""A genetic algorithm on a permutation with cuts: in each group of eight, the winner breeds the other seven."""

from __future__ import annotations

import numpy as np

from epidsl.common.arrays import Array
from epidsl.goals.route.problem import RoutingProblem, Tours

GROUP = 8
# A child keeps its parent's order, or reverses, swaps the ends of, or rotates a span; the second four also get new cuts.
_MOVES = np.arange(GROUP) % 4
_RECUT = np.arange(GROUP) >= 4


def evolve(problem: RoutingProblem, depot: int, tours: Tours, generations: int, seed: int, population: int) -> Tours:
    """`tours` is one genome of the first generation, and the others are random."""
    random, groups = np.random.default_rng(seed), population // GROUP
    orders = np.tile(np.concatenate(tours), (population, 1))
    orders[1:] = random.permuted(orders[1:], axis=1)
    stops = orders.shape[1]
    cuts = _random_cuts(problem, random, population)
    cuts[0] = np.cumsum([len(tour) for tour in tours[:-1]])
    moves, recut, places = np.tile(_MOVES, groups)[:, None], np.tile(_RECUT, groups), np.arange(stops)
    for _ in range(generations):
        all_models = random.permutation(population).reshape(groups, GROUP)
        parents = all_models[np.arange(groups), _costs(problem, depot, orders, cuts)[all_models].argmin(axis=1)].repeat(GROUP)
        low, high = np.sort(random.integers(stops, size=(2, population, 1)), axis=0)
        inside = (places >= low) & (places <= high)
        mirrored = inside & ((moves == 1) | ((moves == 2) & ((places == low) | (places == high))))
        rotated = np.where(places == high, low, places + 1)
        sources = np.where(mirrored, low + high - places, np.where(inside & (moves == 3), rotated, places))
        orders, cuts = orders[parents[:, None], sources], cuts[parents]
        cuts[recut] = _random_cuts(problem, random, population // 2)
    best = _costs(problem, depot, orders, cuts).argmin()
    return [tour.tolist() for tour in np.split(orders[best], cuts[best])]


def _random_cuts(problem: RoutingProblem, random: np.random.Generator, count: int) -> Array:
    spare = problem.sites - 1 - problem.teams * problem.min_stops
    shares = np.sort(random.integers(spare + 1, size=(count, problem.teams - 1)), axis=1)
    return shares + problem.min_stops * np.arange(1, problem.teams)


def _costs(problem: RoutingProblem, depot: int, orders: Array, cuts: Array) -> Array:
    rows, (count, stops) = np.arange(len(orders))[:, None], orders.shape
    travelled = np.zeros(orders.shape)
    np.cumsum(problem.distances[orders[:, :-1], orders[:, 1:]], axis=1, out=travelled[:, 1:])
    firsts, lasts = np.c_[np.zeros(count, int), cuts], np.c_[cuts, np.full(count, stops)] - 1
    from_depot = problem.distances[depot]
    lengths = travelled[rows, lasts] - travelled[rows, firsts] + from_depot[orders[rows, firsts]]
    lengths += problem.round_trip * from_depot[orders[rows, lasts]]
    return lengths.max(axis=1) if problem.longest else lengths.sum(axis=1)
