"""Reads a survey's counts, and checks them against each other and against the test's stated accuracy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault
from epidsl.data import Table
from epidsl.goals import columns
from epidsl.goals.base import Context, Lowered
from epidsl.goals.columns import area_names
from epidsl.goals.prevalence.assay import Assay
from epidsl.goals.prevalence.statistics import Survey
from epidsl.language.ir.printing import label
from epidsl.language.ir.survey import Prevalence

_ENOUGH_EXPECTED = 10
RESULT_COLUMNS = ("prevalence", "se", "lower", "upper", "threshold", "statistic", "p_value", "p_adjusted", "high_risk", "cleared")


@dataclass(frozen=True)
class SurveyData:
    table: Table
    area_of_row: Array
    areas: pd.DataFrame
    """A row for each area, with its keys."""
    survey: Survey
    threshold: Array
    assay: Assay
    contradicted: tuple[Array, Array]
    """The areas whose counts contradict the stated sensitivity, and the stated specificity."""


def lower(goal: Prevalence, context: Context) -> Lowered[Prevalence, SurveyData]:
    table = context.tables.table(goal.results_)
    groups, keys = table.groups(table.columns(goal.area))
    survey = _survey(goal, table, groups, keys)
    threshold = columns.one_for_each_area(table, goal.threshold, "threshold", groups, keys)
    assay = Assay.of(goal.sensitivity, goal.specificity, guarded=goal.correction == "guarded")
    contradicted = assay.contradicted(survey, goal.alpha)
    columns.require_free(keys.columns, RESULT_COLUMNS, goal.place_of("area"))
    if goal.method == "z" and len(few := np.flatnonzero(survey.effective_size() * threshold < _ENOUGH_EXPECTED)):
        message = f"fewer than {_ENOUGH_EXPECTED} positives are expected in {area_names(keys, few)}"
        hint = "remove `method = z`"
        context.log.add(Code.FIT_WARNING, f"{message}, so the U test raises too many alarms", goal.place_of("method"), hint)
    for setting, where, excess in zip(("sensitivity", "specificity"), contradicted, ("more", "fewer"), strict=True):
        complaint = f"the data contradict the {setting}: there are {excess} positives than it allows"
        if where.all():
            hint = "give the counts of its validation, as in `validated(398, of = 400)`, or a range that reaches higher"
            table.warn(complaint, goal.place_of(setting), hint)
        elif where.any():
            # Among many areas a few do so by chance.
            table.note(f"in {area_names(keys, np.flatnonzero(where))}, {complaint}", goal.place_of(setting))
    return Lowered(goal, SurveyData(table, groups, keys, survey, threshold, assay, contradicted))


def _survey(goal: Prevalence, table: Table, groups: Array, areas: pd.DataFrame) -> Survey:
    if not len(table):
        raise fault(Code.UNUSABLE_DATA, "the results have no rows", goal.place_of("results_"), "check the filters before it")
    keys, hint = table.columns((*goal.area, *goal.strata)), "add a column to `strata`, or `summarize` the results"
    columns.require_keys(table, keys, "stratum", goal.place_of("strata"), hint)
    population = columns.numbers(table, goal.population, 0, 1e12)
    tested, positive = (columns.numbers(table, count, 0, whole=True) for count in (goal.tested, goal.positive))
    for part, whole, smaller, larger in (
        (positive, tested, goal.positive, goal.tested),
        (tested, population, goal.tested, goal.population),
    ):
        columns.refuse(table, part > whole, f"`{label(smaller)}` is more than `{label(larger)}`", smaller.place)
    hint = "nothing is known of its people: merge it with another stratum, or `filter` it out to estimate for the rest"
    columns.refuse(table, (tested == 0) & (population >= 1), "a stratum has no tests", goal.tested.place, hint)
    if len(empty := np.flatnonzero(np.bincount(groups, tested) == 0)):
        raise fault(Code.UNUSABLE_DATA, f"nobody lives in {area_names(areas, empty)}", goal.population.place, "`filter` it out")
    if lone := int(((tested == 1) & (population > 1)).sum()):
        table.note(f"`se` uses the area's prevalence for {lone:,} of the strata, which have one test each", goal.tested.place)
    sampled = tested > 0
    return Survey(groups[sampled], population[sampled], tested[sampled], positive[sampled])
