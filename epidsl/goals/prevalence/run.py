"""Estimates each area's prevalence, and tests it against the threshold."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.data import Table
from epidsl.data.cells import kind_of
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.prevalence.assay import Assay
from epidsl.goals.prevalence.findings import findings
from epidsl.goals.prevalence.plan import RESULT_COLUMNS, SurveyData
from epidsl.goals.prevalence.statistics import Survey, holm
from epidsl.language.ir.survey import Prevalence

_POSITIONS = (("lon", "lat"), ("long", "lat"), ("lng", "lat"), ("longitude", "latitude"), ("x", "y"))


def run(lowered: Lowered[Prevalence, SurveyData], context: Context) -> GoalResult:
    goal, data = lowered.goal, lowered.data
    results = assess(goal, data.survey, data.assay, data.threshold, data.contradicted)
    sentences = findings(goal, data.areas, results, data.contradicted[1])
    tables = {"areas": pd.concat([data.areas, results[list(RESULT_COLUMNS)]], axis=1)}
    return GoalResult(goal, tables, sentences, _positions(data.table, data.area_of_row), keys=tuple(data.areas.columns))


def assess(goal: Prevalence, survey: Survey, assay: Assay, threshold: Array, contradicted: tuple[Array, Array]) -> pd.DataFrame:
    lower, upper = assay.interval(survey, goal.alpha, contradicted)
    statistic, p_value = assay.u_test(survey, threshold)
    if goal.method != "z":
        p_value = assay.exact_test(survey, threshold, contradicted[0])
    adjusted = holm(p_value) if goal.multiplicity else p_value
    high_risk = adjusted <= goal.alpha
    # The guarded upper limit has already set a contradicted specificity aside. The published one rests on it.
    sound = np.logical_or(assay.guarded, ~contradicted[1])
    return pd.DataFrame(
        {
            "prevalence": assay.estimate(survey),
            "se": assay.standard_error(survey),
            "lower": lower,
            "upper": upper,
            "threshold": threshold,
            "statistic": statistic,
            "p_value": p_value,
            "p_adjusted": adjusted,
            "high_risk": high_risk,
            "cleared": (upper <= threshold) & sound & ~high_risk,
        }
    )


def _positions(table: Table, groups: Array) -> dict[str, pd.DataFrame]:
    """For a map: a pair of coordinate columns that is constant in each area, in the order of the areas."""
    numeric = {str(name).casefold(): values for name, values in table.frame.items() if kind_of(values) == "numbers"}
    for x, y in _POSITIONS:
        if x in numeric and y in numeric:
            by_area = pd.DataFrame({"x": numeric[x], "y": numeric[y]}).groupby(groups)
            if (by_area.nunique() <= 1).all(axis=None):
                return {"positions": by_area.first().reset_index(drop=True).assign(globe=x != "x")}
    return {}
