"""Sizes a survey and draws it. Only that shows whether its aims can be met, so it is done when the goal is checked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault
from epidsl.data import Table
from epidsl.goals import columns
from epidsl.goals.base import Context, Lowered
from epidsl.goals.columns import area_names, percent
from epidsl.goals.sample.allocation import LEAST
from epidsl.goals.sample.register import drawn
from epidsl.goals.sample.sizing import Design
from epidsl.language.ir.survey import Neyman, Sample

_MOST_PEOPLE = 1e12


@dataclass(frozen=True)
class SizedSample:
    design: Design
    sizes: Array
    """How many to test in each stratum of the design, which leaves out the empty ones."""
    costs: Array | None
    """The cost of a test in each of those strata."""
    area_keys: tuple[str, ...]
    frame: Table
    """The strata, with their sizes in the column `n`."""
    drawn: Array | None
    """The chosen rows of the register."""


def lower(goal: Sample, context: Context) -> Lowered[Sample, SizedSample]:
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
    if not goal.size and len(short := np.flatnonzero(~(design.meets_margin(planned) & design.has_power(planned)))):
        message = f"even testing everyone falls short of the aim in {area_names(areas, short)}"
        table.warn(message, goal.place_of("margin" if goal.margin else "detect"), "merge small areas, or ask for less")
    chosen = drawn(goal, context.tables.table(goal.register_), table, keys, population, sizes) if goal.register_ else None
    frame = table.with_columns({"n": pd.Series(sizes)})
    return Lowered(goal, SizedSample(design, planned, costs, tuple(areas.columns), frame, chosen))


def _design(goal: Sample, table: Table, groups: Array, areas: pd.DataFrame, population: Array) -> tuple[Design, Array | None]:
    """The design, and the cost of a test in each stratum, if it is given."""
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
