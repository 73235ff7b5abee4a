"""The `sample` goal: sizes a survey, shares it among strata, and draws it from a register."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault
from epidsl.data import Table
from epidsl.goals import columns
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.columns import area_names, digits_apart, percent
from epidsl.goals.prevalence.findings import described
from epidsl.goals.sample.allocation import LEAST
from epidsl.goals.sample.register import drawn
from epidsl.goals.sample.sizing import Design
from epidsl.language.ir.survey import Neyman, Sample

_MOST_PEOPLE = 1e12


def check(goal: Sample, context: Context) -> int:
    run(goal, context)
    return 0


def run(goal: Sample, context: Context) -> GoalResult:
    table = context.tables.table(goal.frame)
    keys = table.columns((*goal.area, *goal.strata))
    columns.require_free(table.frame.columns, ["n"], goal.place_of("frame"))
    columns.require_keys(table, keys, "stratum", goal.place_of("strata"), "add a column to `strata`, or `summarize` the frame")
    if not len(table):
        raise fault(Code.UNUSABLE_DATA, "the frame has no rows", goal.place_of("frame"), "check the filters before it")
    population = columns.numbers(table, goal.population, 0, _MOST_PEOPLE)
    groups, areas = table.groups(table.columns(goal.area))
    inhabited = population >= 1
    if len(empty := np.flatnonzero(np.bincount(groups, inhabited) == 0)):
        raise fault(Code.IMPOSSIBLE, f"{area_names(areas, empty)} has nobody to sample", goal.population.place, "`filter` it out")
    design, costs = _design(goal, table.only(inhabited), groups[inhabited], areas, population[inhabited])
    planned = design.allocate(_stated_totals(design, areas) if goal.size else _needed_totals(design, areas))
    sizes = np.zeros(len(table), np.int64)
    sizes[inhabited] = planned
    tables = {"plan": table.with_columns({"n": pd.Series(sizes)}).written()}
    findings = list(_findings(design, planned, costs))
    if not goal.size and len(short := np.flatnonzero(~(design.meets_margin(planned) & design.has_power(planned)))):
        message = f"even testing everyone falls short of the aim in {area_names(areas, short)}"
        table.warn(message, goal.place_of("margin" if goal.margin else "detect"), "merge small areas, or ask for less")
    if goal.register_:
        register = context.tables.table(goal.register_)
        tables["draw"] = register.written().take(drawn(goal, register, table, keys, population, sizes)).reset_index(drop=True)
        findings.append(f"The sample is drawn from a register of {len(register):,}, with seed {goal.seed}.")
    return GoalResult(goal, tables, findings, keys=tuple(areas.columns))


def _design(goal: Sample, table: Table, groups: Array, areas: pd.DataFrame, population: Array) -> tuple[Design, Array | None]:
    """With the cost of a test in each stratum, if it is given."""
    weights, floor, expected, costs, detect, threshold = population, 0.0, None, None, None, None
    if isinstance(neyman := goal.allocation, Neyman):
        expected, floor = columns.numbers(table, neyman.expected, 0, 1), neyman.floor
        weights = population * np.sqrt(expected * (1 - expected))
        if neyman.cost:
            costs = columns.numbers(table, neyman.cost, 0)
            columns.refuse(table, costs == 0, "a test must cost something, but is free", neyman.cost.place)
            weights = weights / np.sqrt(costs)
    elif goal.allocation == "equal":
        weights = np.ones(len(table))
    if goal.expected:
        expected = columns.numbers(table, goal.expected, 0, 1)
    if goal.detect and goal.threshold:
        detect = columns.numbers(table, goal.detect, 0, 1)
        threshold = columns.one_for_each_area(table, goal.threshold, "threshold", groups, areas)
        overall = np.bincount(groups, population * detect) / np.bincount(groups, population)
        if len(low := np.flatnonzero(overall <= threshold * (1 + 1e-9))):
            message = f"`detect` must be above the threshold, but is not in {area_names(areas, low)}"
            raise fault(Code.IMPOSSIBLE, message, goal.place_of("detect"), "give a prevalence that should raise an alarm")
    return Design(goal, groups, population, weights, floor, expected, detect, threshold), costs


def _stated_totals(design: Design, areas: pd.DataFrame) -> Array:
    size, place = design.goal.size, design.goal.place_of("size")
    for area in np.flatnonzero((size > design.most) | (size < design.least))[:1]:
        name, least, most = area_names(areas, np.array([area])), design.least[area], design.most[area]
        if size > most:
            message = f"a sample of {size:,} is more than the {most:,} people of {name}"
            raise fault(Code.IMPOSSIBLE, message, place, "lower `size`, or give `margin`")
        message = f"a sample of {size:,} cannot give {LEAST} to each of the {len(design.rows[area]):,} strata of {name}"
        raise fault(Code.IMPOSSIBLE, message, place, f"raise `size` to at least {least:,}, or merge strata")
    return np.full(len(areas), size)


def _needed_totals(design: Design, areas: pd.DataFrame) -> Array:
    goal = design.goal
    if goal.method == "cochran" and design.expected is not None:
        flat = np.flatnonzero(np.bincount(design.area, design.expected * (1 - design.expected)) == 0)
        if len(flat):
            message = f"every expected prevalence in {area_names(areas, flat)} is 0 or 100%, so any sample would seem to do"
            raise fault(Code.IMPOSSIBLE, message, goal.place_of("margin"), "remove `method = cochran`")
    if not goal.sensitivity == goal.specificity == 1:
        endless = design.endless()
        hint = "or pin the test down with a narrower range or larger `validated(..)` counts"
        if isinstance(goal.specificity, float) and goal.specificity < 1 and goal.margin:
            hint = 'or give the specificity as a range or as `validated(..)` counts: a plain number means "at least"'
        if len(wide := np.flatnonzero(~design.meets_margin(endless))):
            least = percent(design.margins(endless)[wide].max())
            message = f"no sample meets this margin in {area_names(areas, wide)}: doubt about the test alone leaves ±{least}"
            raise fault(Code.IMPOSSIBLE, message, goal.place_of("margin"), f"widen `margin`, {hint}")
        if len(weak := np.flatnonzero(~design.has_power(endless))):
            message = f"no sample has this power in {area_names(areas, weak)}: the test's errors could explain such a prevalence"
            raise fault(Code.IMPOSSIBLE, message, goal.place_of("detect"), f"raise `detect`, {hint}")
    return design.needed()


def _findings(design: Design, sizes: Array, costs: Array | None) -> Iterator[str]:
    goal, several = design.goal, len(design.rows) > 1
    method = goal.allocation if not isinstance(goal.allocation, Neyman) else "Neyman" if costs is None else "cost-optimal"
    where = "1 stratum" if len(sizes) == 1 else f"{len(sizes):,} strata"
    if goal.area:
        where += f" of {counted(len(design.rows), 'area')}"
    yield f"Sample {sizes.sum():,} of {design.population.sum():,.0f} people in {where}, by {method} allocation."
    if design.detect is not None:
        yield _power_finding(design, sizes)
    if goal.margin or design.detect is None or design.expected is not None:
        yield _margin_finding(design, sizes, " in each area" if several else "")
    if not goal.sensitivity == goal.specificity == 1:
        yield f"This allows for {described(goal.sensitivity, goal.specificity)}; give `prevalence` the same."
    if costs is not None:
        yield f"The tests cost {sizes @ costs:,.2f} in all."
    if whole := int((sizes == np.floor(design.population)).sum()):
        yield f"Everyone is sampled in {whole:,} of the strata."


def _margin_finding(design: Design, sizes: Array, where: str) -> str:
    goal, reported = design.goal, design.reported_margins(sizes).max()
    # A margin that was missed must not round to the one that was asked for.
    digits = digits_apart([reported], goal.margin) if goal.margin and reported > goal.margin else 3
    margin = f"at most ±{percent(reported, digits)}{where}"
    if design.expected is None:
        promise = f"{margin}, whatever the prevalence"
    else:
        promise = f"{margin} in about {percent(goal.assurance)} of surveys, if the prevalence is as expected"
    level = percent(goal.confidence, 6)
    if goal.method == "cochran":
        cochran = percent(design.margins(sizes).max())
        return f"Cochran's {level} margin of error is ±{cochran}, but that of `prevalence` will be {promise}."
    return f"The {level} margin of error will be {promise}."


def _power_finding(design: Design, sizes: Array) -> str:
    def shown(shares: Array) -> str:
        return percent(shares[0], 6) if np.ptp(shares) == 0 else f"{percent(shares.min())} to {percent(shares.max())}"

    # Rounded down, but not below a power that the search has already found to hold.
    powers = np.maximum(design.powers(sizes), np.where(design.has_power(sizes), design.goal.power, 0))
    chance = percent(math.floor(100 * powers.min() + 1e-9) / 100)
    alarm = f"a prevalence of {shown(design.detect)} raises an alarm against a threshold of {shown(design.threshold)}"
    if len(design.rows) == 1:
        return f"With a chance of at least {chance}, {alarm}."
    correction = f"after Holm's correction for {len(design.rows):,} areas" if design.goal.multiplicity else "uncorrected"
    return f"In each area, {alarm} with a chance of at least {chance}, {correction}."
