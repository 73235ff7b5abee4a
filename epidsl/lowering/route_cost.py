"""Estimates the cost of a route's search from its sites and its settings."""

from __future__ import annotations

from epidsl.language.ir.route import Route
from epidsl.language.ir.training import Genetic
from epidsl.lowering.cost import Cost

# Two searches run to the end, after about four more in the race between bases.
_SEARCHES_FROM_ONE_BASE, _SEARCHES_WITH_A_RACE = 2, 6


def route_cost(goal: Route, sites: int, effort: int) -> Cost:
    """`effort` is one search's generations or iterations. Raises if the search cannot fit in memory."""
    distances = Cost(seconds=3e-8 * sites**2, kept=16 * sites**2)
    if isinstance(goal.method, Genetic):
        # Breeding holds the orders of the population, and five arrays of the same shape.
        genes = goal.method.population * (sites + goal.teams)
        search = Cost(seconds=effort * (1e-4 + 1e-8 * genes), working=6 * 8 * genes)
        what, hint = f"`ga` with a population of {goal.method.population:,} on {sites:,} sites", "lower `population`"
    else:
        search = Cost(seconds=effort * 3e-4, working=32 * sites**2)
        what, hint = f"a route through {sites:,} sites", "route each region by itself"
    searches = _SEARCHES_WITH_A_RACE if goal.depot == "best" else _SEARCHES_FROM_ONE_BASE
    return (distances + search * searches).require_memory(what, goal.place_of("method"), hint)
