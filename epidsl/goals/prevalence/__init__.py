"""The `prevalence` goal: estimates each area's prevalence, and tests it against a threshold."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, counted, fault
from epidsl.goals import columns
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.columns import area_names, percent
from epidsl.goals.prevalence.statistics import Survey, holm
from epidsl.ir.printing import label
from epidsl.ir.survey import Prevalence
from epidsl.tables import Table
from epidsl.tables.cells import kind_of
from epidsl.view import Array

_POSITIONS = (("lon", "lat"), ("long", "lat"), ("lng", "lat"), ("longitude", "latitude"), ("x", "y"))
_ENOUGH_EXPECTED = 10


def check(goal: Prevalence, context: Context) -> int:
    run(goal, context)
    return 0


def run(goal: Prevalence, context: Context) -> GoalResult:
    table = context.tables.table(goal.results_)
    groups, keys = table.groups(table.columns(goal.area))
    survey = _survey(goal, table, groups, keys)
    threshold = _thresholds(goal, table, groups, keys)
    results = assess(goal, survey, threshold)
    columns.require_free(keys.columns, results.columns, goal.place_of("area"))
    if goal.method == "z" and len(few := np.flatnonzero(survey.effective_size() * threshold < _ENOUGH_EXPECTED)):
        message = f"fewer than {_ENOUGH_EXPECTED} positives are expected in {area_names(keys, few)}"
        hint = "remove `method = z`"
        context.record.add(Code.FIT_WARNING, f"{message}, so the U test raises too many alarms", goal.place_of("method"), hint)
    areas = pd.concat([keys, results], axis=1)
    details = _positions(table, groups)
    return GoalResult(goal, {"areas": areas}, _findings(goal, keys, results), details, keys=tuple(keys.columns))


def assess(goal: Prevalence, survey: Survey, threshold: Array) -> pd.DataFrame:
    false_positive, youden = 1 - goal.specificity, goal.sensitivity + goal.specificity - 1

    def corrected(positive: Array) -> Array:
        """Rogan and Gladen's."""
        return np.clip((positive - false_positive) / youden, 0, 1)

    null = np.minimum(false_positive + youden * threshold, 1)
    statistic, p_value = survey.u_test(null)
    if goal.method != "z":
        p_value = survey.exact_test(null)
    lower, upper = map(corrected, survey.interval(goal.alpha))
    if youden == 1:
        # Those who were tested are certain, which settles an area where nearly everyone was.
        people, found = survey.total(survey.population), survey.total(survey.positive)
        least, most = found / people, (found + people - survey.total(survey.tested)) / people
        lower, upper = np.maximum(lower, least), np.minimum(upper, most)
        p_value = p_value if goal.method == "z" else np.where(least > threshold, 0, p_value)
    adjusted = holm(p_value) if goal.multiplicity else p_value
    return pd.DataFrame(
        {
            "prevalence": corrected(survey.estimate),
            "se": survey.standard_error() / youden,
            "lower": lower,
            "upper": upper,
            "threshold": threshold,
            "statistic": statistic,
            "p_value": p_value,
            "p_adjusted": adjusted,
            "high_risk": adjusted <= goal.alpha,
        }
    )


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


def _thresholds(goal: Prevalence, table: Table, groups: Array, areas: pd.DataFrame) -> Array:
    values = pd.Series(columns.numbers(table, goal.threshold, 0, 1)).groupby(groups)
    if len(varying := np.flatnonzero(~np.isclose(values.min(), values.max(), rtol=1e-9, atol=0))):
        message = f"the threshold differs between the strata of {area_names(areas, varying)}"
        raise fault(Code.UNUSABLE_DATA, message, goal.threshold.place, "compute it for each area with `summarize`, and `join` it")
    return values.first().to_numpy()


def _positions(table: Table, groups: Array) -> dict[str, pd.DataFrame]:
    """For a map: a pair of coordinate columns that is constant in each area, in the order of the areas."""
    numeric = {str(name).casefold(): values for name, values in table.frame.items() if kind_of(values) == "numbers"}
    for x, y in _POSITIONS:
        if x in numeric and y in numeric:
            by_area = pd.DataFrame({"x": numeric[x], "y": numeric[y]}).groupby(groups)
            if (by_area.nunique() <= 1).all(axis=None):
                return {"positions": by_area.first().reset_index(drop=True).assign(globe=x != "x")}
    return {}


def _findings(goal: Prevalence, keys: pd.DataFrame, results: pd.DataFrame) -> list[str]:
    highest = results.prevalence.to_numpy().argsort(kind="stable")[::-1]
    top, high = results.iloc[highest[0]], highest[results.high_risk.to_numpy()[highest]]
    estimate = f"{percent(top.prevalence)} ({percent(1 - goal.alpha)} interval {percent(top.lower)} to {percent(top.upper)})"
    test = "U test" if goal.method == "z" else "exact test"
    if len(results) == 1:
        verdict = "above" if top.high_risk else "not shown to be above"
        findings = [
            f"Prevalence in {area_names(keys, highest)} is {estimate}: {verdict} the threshold of {percent(top.threshold)} "
            f"(one-sided {test}, p = {top.p_value:.3g})."
        ]
    else:
        which = f"High risk in {len(high):,} of {len(results):,} areas: {area_names(keys, high)}."
        chance = "of any false alarm, by Holm's correction" if goal.multiplicity else "of a false alarm in each area, uncorrected"
        findings = [
            which if len(high) else f"None of the {len(results):,} areas is shown to be above its threshold.",
            f"The highest prevalence is {estimate}, in {area_names(keys, highest[:1])}.",
            f"The one-sided {test} accepts a {percent(goal.alpha)} chance {chance}.",
        ]
        if len(open_areas := np.flatnonzero(~results.high_risk & (results.upper > results.threshold))):
            findings.append(
                f"The survey does not clear {counted(len(open_areas), 'area')} without an alarm, where the interval reaches "
                f"above the threshold: {area_names(keys, open_areas)}."
            )
    if goal.sensitivity + goal.specificity < 2:
        rates = f"{percent(goal.sensitivity)} and a specificity of {percent(goal.specificity)}"
        findings.append(f"Estimates are corrected for a sensitivity of {rates}, both taken as exact.")
    return findings
