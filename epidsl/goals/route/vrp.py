"""Simulated annealing over PyVRP's perturbation and local search.

PyVRP minimizes a total under upper limits, so the rest is put to it in its own terms:

- The longest route: a `max_distance` just below the best so far, with a penalty on the excess, while each candidate is
  judged by its true longest route.
- Every team goes out, with `min_stops`: a leg between two stops takes one unit of time, and the end depot opens at
  `min_stops - 1`. The teams' time then sums to stops - teams exactly when both rules hold, and is priced above any detour.
"""

from __future__ import annotations

import numpy as np
import pyvrp
from pyvrp import search

from epidsl.goals.route.problem import RoutingProblem, Tours

_UNITS = 10**7
"""The greatest distance, in PyVRP's whole numbers."""
_ROUNDS = 10
_LEAST_ROUND = 50
_PENALTIES = (1.0, 3.0, 10.0, 100.0)
_TIGHTER = 0.98
_HEAT = (2.0, 0.05)
"""The first and last temperature, in average legs."""
_TOTAL_WEIGHT = 0.5
_NEIGHBOURS = 20


def improve(problem: RoutingProblem, depot: int, tours: Tours, iterations: int, seed: int) -> Tours:
    model, random = _Model(problem, depot), np.random.default_rng(seed)
    solver_random = pyvrp.RandomNumberGenerator(seed=int(random.integers(2**32)))
    evaluators = [pyvrp.CostEvaluator([], 0, penalty) for penalty in _PENALTIES]
    best = tours = [problem.uncrossed(depot, tour) for tour in tours]
    for cooled in np.array_split(np.linspace(0, 1, iterations), min(_ROUNDS, 1 + iterations // _LEAST_ROUND)):
        data = model.data(problem.rank(depot, best)[0] * _TIGHTER)
        # The default manager is one object with state, which searches on other threads would share.
        local = search.LocalSearch(data, solver_random, model.neighbours, search.PerturbationManager())
        for operator in search.OPERATORS:
            if operator.supports(data):
                local.add_operator(operator(data))
        current = leader = model.solution(data, tours)
        least, energy = model.scores(current)
        temperatures = current.distance() / problem.sites * _HEAT[0] * (_HEAT[1] / _HEAT[0]) ** cooled
        for step, allowance in enumerate((temperatures * random.exponential(size=len(cooled))).tolist()):
            candidate = local(current, evaluators[step % len(evaluators)], exhaustive=step == 0)
            objective, new_energy = model.scores(candidate)
            if objective < least:
                leader, least = candidate, objective
            if new_energy <= energy + allowance:
                current, energy = candidate, new_energy
        tours = model.tours(current)
        best = min(best, model.tours(leader), tours, key=lambda found: problem.rank(depot, found))
    return best


class _Model:
    def __init__(self, problem: RoutingProblem, depot: int) -> None:
        self._problem, self._depot = problem, depot
        self._stops = [site for site in range(problem.sites) if site != depot]
        self._balanced = problem.longest and problem.teams > 1
        # An idle team can take part of the longest route afterwards, unless that leaves too few stops.
        self._timed = problem.teams > 1 and (not problem.longest or problem.min_stops > 1)
        self._scale = _UNITS / (problem.distances.max() or 1)
        distances = np.rint(problem.distances * self._scale).astype(np.int64)
        distances[:, depot] *= problem.round_trip
        durations = np.zeros_like(distances)
        vehicles = pyvrp.VehicleType(problem.teams)
        locations = [pyvrp.Location(0, 0)] * problem.sites
        clients = [pyvrp.Client(site) for site in self._stops]
        self._data = pyvrp.ProblemData(locations, clients, [pyvrp.Depot(depot)], [vehicles], [distances], [durations])
        self.neighbours = search.compute_neighbours(self._data, search.NeighbourhoodParams(num_neighbours=_NEIGHBOURS))
        if self._timed:
            durations += 1
            durations[depot] = durations[:, depot] = 0
            np.fill_diagonal(durations, 0)
            price = int(4 * _UNITS * (1 + max(_PENALTIES)))
            self._data = self._data.replace(
                depots=[pyvrp.Depot(depot), pyvrp.Depot(depot, tw_early=problem.min_stops - 1)],
                vehicle_types=[vehicles.replace(end_depot=1, start_late=0, unit_duration_cost=price)],
                duration_matrices=[durations],
            )

    def data(self, longest: float) -> pyvrp.ProblemData:
        if not self._balanced:
            return self._data
        return self._data.replace(vehicle_types=[self._data.vehicle_type(0).replace(max_distance=int(longest * self._scale))])

    def solution(self, data: pyvrp.ProblemData, tours: Tours) -> pyvrp.Solution:
        return pyvrp.Solution(data, [[site - (site > self._depot) for site in tour] for tour in tours])

    def tours(self, solution: pyvrp.Solution) -> Tours:
        tours = [[self._stops[stop.idx] for stop in route if stop.is_client()] for route in solution.routes()]
        return [self._problem.uncrossed(self._depot, tour) for tour in self._problem.with_every_team(self._depot, tours)]

    def scores(self, solution: pyvrp.Solution) -> tuple[tuple[float, float], float]:
        """The objective with its tie-break, and what the annealing follows: that also rewards slack in the other routes."""
        teams, total = self._problem.teams, solution.distance()
        if self._timed and solution.duration() > len(self._stops) - teams:
            return (np.inf, np.inf), np.inf
        if not self._balanced:
            return (total, 0), total
        longest = max(route.distance() for route in solution.routes())
        return (longest, total), (1 - _TOTAL_WEIGHT) * teams * longest + _TOTAL_WEIGHT * total
