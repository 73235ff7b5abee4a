"""What a survey showed, in sentences."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.goals.columns import area_names, digits_apart, percent
from epidsl.language.ir.expressions import Interval
from epidsl.language.ir.survey import Accuracy, Prevalence, Validated


def findings(goal: Prevalence, keys: pd.DataFrame, results: pd.DataFrame, contradicted: Array) -> list[str]:
    """`contradicted` marks the areas where the specificity does not stand."""
    verdicts = _one_area(goal, keys, results.iloc[0]) if len(results) == 1 else _many_areas(goal, keys, results)
    return [*verdicts, *_corrections(goal, keys, contradicted)]


def described(sensitivity: Accuracy, specificity: Accuracy) -> str:
    def text(rate: Accuracy) -> str:
        if isinstance(rate, Validated):
            return f"{percent(rate.correct / rate.of)} ({rate.correct:,} of {rate.of:,})"
        return f"{percent(rate.low, 6)} to {percent(rate.high, 6)}" if isinstance(rate, Interval) else percent(rate, 6)

    return f"a sensitivity of {text(sensitivity)} and a specificity of {text(specificity)}"


def _test(goal: Prevalence) -> str:
    if goal.method == "z":
        return "one-sided U test"
    validated = isinstance(goal.sensitivity, Validated) or isinstance(goal.specificity, Validated)
    return "one-sided test" if validated else "one-sided exact test"


def _estimate(goal: Prevalence, area: pd.Series) -> tuple[str, str]:
    """The estimate with its interval, and the threshold, to enough digits that they compare as the numbers do."""
    values = [area.prevalence, area.lower, area.upper]
    digits = digits_apart(values, area.threshold)
    estimate, lower, upper, threshold = (percent(value, digits) for value in (*values, area.threshold))
    return f"{estimate} ({percent(1 - goal.alpha, 6)} interval {lower} to {upper})", threshold


def _one_area(goal: Prevalence, keys: pd.DataFrame, area: pd.Series) -> Iterator[str]:
    estimate, threshold = _estimate(goal, area)
    opening = f"Prevalence in {area_names(keys, np.array([0]))} is {estimate}"
    p = (
        "p < 0.001"
        if area.p_value < min(0.001, goal.alpha)
        else f"p = {area.p_value:.{digits_apart([area.p_value], goal.alpha)}g}"
    )
    if area.high_risk:
        yield f"{opening}: above the threshold of {threshold} ({_test(goal)}, {p})."
        if area.lower <= area.threshold:
            yield "The interval is two-sided, so it can reach below a threshold that the one-sided test finds exceeded."
    elif area.cleared:
        yield f"{opening}: cleared, since the interval does not reach above the threshold of {threshold}."
    else:
        yield f"{opening}: not shown to be above the threshold of {threshold} ({_test(goal)}, {p}), but not cleared either."


def _many_areas(goal: Prevalence, keys: pd.DataFrame, results: pd.DataFrame) -> Iterator[str]:
    highest = results.prevalence.to_numpy().argsort(kind="stable")[::-1]
    if len(high := highest[results.high_risk.to_numpy()[highest]]):
        yield f"High risk in {len(high):,} of {len(results):,} areas: {area_names(keys, high)}."
    else:
        yield f"None of the {len(results):,} areas is shown to be above its threshold."
    if (top := results.iloc[highest[0]]).prevalence > 0:
        yield f"The highest prevalence is {_estimate(goal, top)[0]}, in {area_names(keys, highest[:1])}."
    chance = "of any false alarm, by Holm's correction" if goal.multiplicity else "of a false alarm in each area, uncorrected"
    yield f"The {_test(goal)} accepts a {percent(goal.alpha)} chance {chance}."
    if len(cleared := np.flatnonzero(results.cleared)):
        yield f"The survey clears {counted(len(cleared), 'area')}: {area_names(keys, cleared)}."
    if len(undecided := np.flatnonzero(~results.high_risk & ~results.cleared)):
        which = area_names(keys, undecided)
        yield f"The survey leaves {counted(len(undecided), 'area')} with no alarm but not cleared: {which}."


def _corrections(goal: Prevalence, keys: pd.DataFrame, contradicted: Array) -> Iterator[str]:
    if goal.sensitivity == goal.specificity == 1:
        return
    corrected, guarded = (
        f"Estimates are corrected for {described(goal.sensitivity, goal.specificity)}",
        goal.correction == "guarded",
    )
    if not guarded:
        yield f"{corrected}, both taken as exact."
    elif any(isinstance(rate, Interval | Validated) for rate in (goal.sensitivity, goal.specificity)):
        yield f"{corrected}. The intervals and tests carry that doubt."
    else:
        yield f"{corrected}."
    if guarded and isinstance(goal.specificity, float) and goal.specificity < 1:
        yield (
            "Upper limits count every positive as real, in case that specificity is a cautious one. "
            "For tighter limits, give it as a range or as `validated(..)` counts."
        )
    elif contradicted.any():
        where = "" if contradicted.all() else f" in {area_names(keys, np.flatnonzero(contradicted))}"
        outcome = "upper limits count every positive as real" if guarded else "it clears no area"
        yield f"There are too few positives for that specificity{where}, so {outcome}{' there' if where else ''}."
