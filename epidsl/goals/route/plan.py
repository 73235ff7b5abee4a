"""Reads and checks the sites of a route, and estimates the cost of its search."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from epidsl.common import limits
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, suggest
from epidsl.data.cells import as_text
from epidsl.goals import columns
from epidsl.goals.base import Context, Lowered
from epidsl.goals.route.coordinates import coordinates
from epidsl.goals.route.search import effort_of
from epidsl.language.ir.route import Route
from epidsl.lowering.plan import Plan
from epidsl.lowering.route_cost import route_cost

if TYPE_CHECKING:
    from jaxtyping import Float


@dataclass(frozen=True)
class Sites:
    names: pd.Series
    x: Float[Array, " N"]
    y: Float[Array, " N"]
    depot: int | None


def lower(goal: Route, context: Context) -> Lowered[Route, Sites]:
    sites = _sites(goal, context)
    count = len(sites.names)
    return Lowered(goal, sites, Plan(cost=route_cost(goal, count, effort_of(goal.method, count))))


def _sites(goal: Route, context: Context) -> Sites:
    table = context.tables.table(goal.sites)
    limits.require_within(
        len(table), limits.ROUTE_SITES, "sites in a route", goal.place_of("sites"), "route each region by itself"
    )
    names = table.column(goal.name)
    columns.require_keys(table, [goal.name], "site", goal.name.place, "give each site a name of its own")
    x, y = coordinates(table, goal.position)
    if not len(table):
        return Sites(names, x, y, None)
    if (needed := goal.teams * goal.min_stops) > len(table) - 1:
        message = (
            f"{counted(goal.teams, 'team')} with at least {counted(goal.min_stops, 'stop')} each would need "
            f"{counted(needed, 'site')} besides the base, but there {'is' if len(table) == 2 else 'are'} {len(table) - 1:,}"
        )
        raise fault(Code.IMPOSSIBLE, message, goal.place_of("teams"), "lower `teams` or `min_stops`, or add sites")
    if goal.depot == "best":
        return Sites(names, x, y, None)
    texts = as_text(names).tolist()
    if (name := str(goal.depot)) not in texts:
        raise fault(Code.UNKNOWN_NAME, f'no site is called "{name}"', goal.place_of("depot"), suggest(name, texts))
    return Sites(names, x, y, texts.index(name))
