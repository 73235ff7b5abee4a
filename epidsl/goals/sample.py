"""The `sample` goal: shares a sample among strata, and draws it from a register."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, counted, fault
from epidsl.goals import columns
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.columns import area_names, percent
from epidsl.ir.expressions import Column
from epidsl.ir.survey import Neyman, Sample
from epidsl.tables import Table
from epidsl.tables.cells import end_to_end, group_numbers, key_texts
from epidsl.view import Array

_LEAST = 2
"""A stratum's variance cannot be estimated from fewer."""
_MOST_PEOPLE = 1e12


@dataclass(frozen=True)
class Strata:
    """Those of one area."""

    population: Array
    weights: Array
    expected: Array

    @property
    def most(self) -> Array:
        return np.floor(self.population).astype(np.int64)

    @property
    def least(self) -> Array:
        return np.minimum(self.most, _LEAST)

    def allocate(self, total: int) -> Array:
        """In proportion to the weights as far as the bounds allow, rounded by largest remainder."""
        least, most, weights = self.least, self.most, self.weights
        filled: Array = np.where(weights > 0, most, least)
        if total >= filled.sum():
            least, weights = filled, self.population
        used = weights > 0
        # The total is linear in the common factor, between the factors at which some stratum meets a bound.
        factors = np.sort(np.r_[0, least[used] / weights[used], most[used] / weights[used]])
        place = bisect_left(factors, total, 1, len(factors) - 1, key=lambda factor: np.clip(factor * weights, least, most).sum())
        below, above = (np.clip(factor * weights, least, most) for factor in factors[[place - 1, place % len(factors)]])
        shares = below + (above - below) * (total - below.sum()) / ((above - below).sum() or 1)
        sizes = np.floor(shares + 1e-9).astype(np.int64)
        remainders = np.where(sizes < most, np.round(shares - sizes, 9), -1)
        sizes[np.argsort(-remainders, kind="stable")[: total - sizes.sum()]] += 1
        return sizes

    def margin(self, sizes: Array, confidence: float) -> float:
        some = sizes > 0
        people, n, p = self.most[some], sizes[some], self.expected[some]
        variances = p * (1 - p) / n * (people - n) / np.maximum(people - 1, 1)
        shares = self.population[some] / self.population.sum()
        return NormalDist().inv_cdf((1 + confidence) / 2) * float(np.sqrt(shares**2 @ variances))

    def size_for(self, margin: float, confidence: float) -> int:
        totals = range(self.least.sum(), self.most.sum() + 1)
        return totals[bisect_left(totals, True, key=lambda total: self.margin(self.allocate(total), confidence) <= margin)]


def check(goal: Sample, context: Context) -> int:
    run(goal, context)
    return 0


def run(goal: Sample, context: Context) -> GoalResult:
    table = context.tables.table(goal.frame)
    keys, area = table.columns((*goal.area, *goal.strata)), table.columns(goal.area)
    columns.require_free(table.frame.columns, ["n"], goal.place_of("frame"))
    columns.require_keys(table, keys, "stratum", goal.place_of("strata"), "add a column to `strata`, or `summarize` the frame")
    if not len(table):
        raise fault(Code.UNUSABLE_DATA, "the frame has no rows", goal.place_of("frame"), "check the filters before it")
    population = columns.numbers(table, goal.population, 0, _MOST_PEOPLE)
    weights, expected, costs = _weights(goal, table, population)
    groups, areas = table.groups(area)
    sizes, margins = np.zeros(len(table), np.int64), np.zeros(len(areas))
    for number, rows in pd.Series(groups).groupby(groups).indices.items():
        strata = Strata(population[rows], weights[rows], expected[rows])
        sizes[rows] = strata.allocate(_total(goal, strata, areas, number))
        margins[number] = strata.margin(sizes[rows], goal.confidence)
    tables = {"plan": table.with_columns({"n": pd.Series(sizes)}).written()}
    findings = _findings(goal, sizes, population, margins, costs)
    if goal.register_:
        register = context.tables.table(goal.register_)
        tables["draw"] = register.written().take(_drawn(goal, register, table, keys, sizes)).reset_index(drop=True)
        findings.append(f"They are drawn from a register of {len(register):,}, with seed {goal.seed}.")
    return GoalResult(goal, tables, findings, keys=tuple(areas.columns))


def _weights(goal: Sample, table: Table, population: Array) -> tuple[Array, Array, Array]:
    """Each stratum's claim on the sample, the prevalence that margins assume, and the cost of a test if it is given."""
    weights, expected, costs = population, np.full(len(table), 0.5), None
    if isinstance(neyman := goal.allocation, Neyman):
        expected = columns.numbers(table, neyman.expected, 0, 1)
        weights = population * np.sqrt(expected * (1 - expected))
        if neyman.cost:
            costs = columns.numbers(table, neyman.cost, 0)
            columns.refuse(table, costs == 0, "a test must cost something, but is free", neyman.cost.place)
            weights = weights / np.sqrt(costs)
    elif goal.allocation == "equal":
        weights = np.ones(len(table))
    return weights, columns.numbers(table, goal.expected, 0, 1) if goal.expected else expected, costs


def _total(goal: Sample, strata: Strata, areas: pd.DataFrame, area: int) -> int:
    least, most = strata.least.sum(), strata.most.sum()
    if goal.size and least <= goal.size <= most:
        return goal.size
    if goal.margin and (strata.expected * (1 - strata.expected) * strata.most).any():
        return strata.size_for(goal.margin, goal.confidence)
    name = area_names(areas, np.array([area]))
    if not most:
        raise fault(Code.IMPOSSIBLE, f"{name} has nobody to sample", goal.population.place, "`filter` it out")
    if not goal.size:
        message = f"every expected prevalence in {name} is 0 or 100%, so any sample would seem to meet the margin"
        raise fault(Code.IMPOSSIBLE, message, goal.place_of("margin"), "expect a small prevalence, or give `size`")
    if goal.size > most:
        message, hint = f"a sample of {goal.size:,} is more than the {most:,} people of {name}", "lower `size`, or give `margin`"
    else:
        message = f"a sample of {goal.size:,} cannot give {_LEAST} to each of the {len(strata.most):,} strata of {name}"
        hint = f"raise `size` to at least {least:,}, or merge strata"
    raise fault(Code.IMPOSSIBLE, message, goal.place_of("size"), hint)


def _drawn(goal: Sample, register: Table, frame: Table, keys: list[Column], sizes: Array) -> Array:
    """The register's rows in a simple random sample of each stratum, in the register's order."""
    both = [end_to_end([frame.column(key), register.column(key, "the register")]) for key in keys]
    groups, firsts = group_numbers(both, len(frame) + len(register))
    planned, listed = groups[: len(frame)], groups[len(frame) :]
    place = goal.place_of("register_")
    if len(short := np.flatnonzero(np.bincount(listed, minlength=len(firsts))[planned] < sizes)):
        names = key_texts(frame.frame[[key.name for key in keys]], short)
        hint = "count the frame from the register, with `summarize(by = [..], people = count())`"
        raise fault(Code.IMPOSSIBLE, f"the register has fewer people than the plan needs in {names}", place, hint)
    if len(outside := np.flatnonzero(~np.isin(listed, planned))):
        names = key_texts(register.frame[[key.name for key in keys]], outside[np.unique(listed[outside], return_index=True)[1]])
        register.warn(f"{counted(len(outside), 'row')} of the register cannot be drawn, being in no stratum: {names}", place)
    wanted = np.zeros(len(firsts), np.int64)
    wanted[planned] = sizes
    shuffled = np.random.default_rng(goal.seed).permutation(len(register))
    turns = pd.Series(listed[shuffled]).groupby(listed[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[turns < wanted[listed[shuffled]]])


def _findings(goal: Sample, sizes: Array, population: Array, margins: Array, costs: Array) -> list[str]:
    by_neyman = isinstance(goal.allocation, Neyman)
    method = goal.allocation if not by_neyman else "Neyman" if costs is None else "cost-optimal"
    where = f"{len(sizes):,} strat{'um' if len(sizes) == 1 else 'a'}" + f" of {counted(len(margins), 'area')}" * bool(goal.area)
    assumed = "at the expected prevalence" if by_neyman or goal.expected else "at the worst case, a prevalence of 50%"
    findings = [
        f"Sample {sizes.sum():,} of {population.sum():,.0f} people in {where}, by {method} allocation.",
        f"The {percent(goal.confidence)} margin of error is {'at most ' * (len(margins) > 1)}±{percent(margins.max())}"
        f"{' in each area' * (len(margins) > 1)}, {assumed}.",
    ]
    if costs is not None:
        findings.append(f"The tests cost {sizes @ costs:,.2f} in all.")
    if whole := int(((sizes > 0) & (sizes == np.floor(population))).sum()):
        findings.append(f"Everyone is sampled in {whole:,} of the strata.")
    return findings
