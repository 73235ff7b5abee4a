"""Runs a search method from several starts, and races the candidates for the base."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from epidsl.common.threads import parallel_map
from epidsl.goals.route.genetic import evolve
from epidsl.goals.route.problem import RoutingProblem, Tours
from epidsl.language.ir.route import Vrp
from epidsl.language.ir.training import Genetic

Plan = tuple[int, Tours]
Improver = Callable[[RoutingProblem, int, Tours, int, int], Tours]

_CHAINS = 2
_SHARED_SITES = 2000
"""Above this, each search's own copy of the distances is so large that they run one at a time."""


def auto_iterations(sites: int) -> int:
    return min(100 * sites, 6000 + 5 * sites)


def effort_of(method: Vrp | Genetic, sites: int) -> int:
    """One search's generations or iterations."""
    if isinstance(method, Genetic):
        return method.generations
    return auto_iterations(sites) if method.iterations == "auto" else method.iterations


def _candidates(sites: int) -> int:
    """Among many sites, neighbours make nearly equal bases and each trial costs more."""
    return min(max(4000 // sites, _CHAINS), 32)


def solve(problem: RoutingProblem, depot: int | None, method: Vrp | Genetic, seed: int) -> Plan:
    improve: Improver
    if isinstance(method, Genetic):
        improve = partial(evolve, population=method.population)
    else:
        from epidsl.goals.route import vrp

        improve = vrp.improve
    effort, searches = effort_of(method, problem.sites), 0

    def improved(plans: list[Plan], length: int) -> list[Plan]:
        """Best first."""
        nonlocal searches

        def search(numbered: tuple[int, Plan]) -> Plan:
            number, (base, tours) = numbered
            return base, improve(problem, base, tours, max(length, 1), seed * 100 + number)

        numbered = list(enumerate(plans, searches))
        searches += len(plans)
        found = parallel_map(search, numbered) if problem.sites <= _SHARED_SITES else list(map(search, numbered))
        return sorted(found, key=lambda plan: problem.rank(*plan))

    if depot is not None:
        bases = [depot]
    else:
        # One team's round trip is the same from every site.
        bases = problem.likely_depots(1 if problem.teams == 1 and problem.round_trip else _candidates(problem.sites))
    plans = [(base, problem.first_tours(base)) for base in bases]
    while len(plans) > _CHAINS:
        plans = improved(plans, effort // len(plans))[: (len(plans) + 1) // 2]
    return improved((plans * _CHAINS)[:_CHAINS], effort)[0]
