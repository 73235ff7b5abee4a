"""Computes each group's rates, and says what they show."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from epidsl.common.diagnostics import counted
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.columns import percent
from epidsl.goals.rates.intervals import crude_rate, standardized_rate
from epidsl.goals.rates.plan import COLUMNS, Strata
from epidsl.language.ir.surveillance import Rates

# A rate from fewer has a relative standard error above 22%.
_FEW_CASES = 20


def run(lowered: Lowered[Rates, Strata], context: Context) -> GoalResult:
    goal, strata = lowered.goal, lowered.data
    cases, population = strata.cases.sum(axis=1), strata.population.sum(axis=1)
    crude = np.array(crude_rate(cases, population, goal.alpha))
    standardized, details = np.full_like(crude, np.nan), {}
    if strata.standard is not None:
        standardized = np.array(standardized_rate(strata.cases, strata.population, strata.standard, goal.alpha))
        details["by_age"] = _by_age(goal, strata)
    results = pd.DataFrame(dict(zip(COLUMNS, (cases, population, *goal.per * crude, *goal.per * standardized), strict=True)))
    rates = pd.concat([strata.keys, results], axis=1)
    return GoalResult(goal, {"rates": rates}, list(_findings(goal, strata, results)), details, keys=tuple(strata.keys))


def _by_age(goal: Rates, strata: Strata) -> pd.DataFrame:
    """The age-specific rates. `group` is a row of `rates`, and `band` counts from the youngest."""
    group, band = (index.ravel() for index in np.indices(strata.cases.shape))
    rate = goal.per * strata.cases / np.where(strata.population > 0, strata.population, np.nan)
    return pd.DataFrame({"group": group, "band": band, "age": np.array(strata.ages)[band], "rate": rate.ravel()})


def _findings(goal: Rates, strata: Strata, results: pd.DataFrame) -> Iterator[str]:
    per, level = f"per {goal.per:,.12g}", percent(1 - goal.alpha, 6)
    standardized = bool(results["standardized"].notna().any())
    crude_columns = ["crude", "crude_lower", "crude_upper"]
    kind, main = ("standardized", ["standardized", "lower", "upper"]) if standardized else ("crude", crude_columns)

    def stated(group: int, names: list[str]) -> str:
        estimate, lower, upper = map(_rate, results.loc[group, names])
        return f"{estimate} {per} ({level} interval {lower} to {upper})"

    values = results[kind].to_numpy()
    if len(results) == 1:
        yield f"The {kind} rate is {stated(0, main)}."
        if standardized:
            yield f"The crude rate is {stated(0, crude_columns)}."
    else:
        highest, lowest = int(np.nanargmax(values)), int(np.nanargmin(values))
        if highest == lowest:
            yield f"No group's {kind} rate is above that of {strata.names(np.array([highest]))}: {stated(highest, main)}."
        else:
            of = f"Of {counted(len(results), 'group')}"
            yield f"{of}, the {kind} rate is highest in {strata.names(np.array([highest]))}: {stated(highest, main)}."
            yield f"It is lowest in {strata.names(np.array([lowest]))}: {stated(lowest, main)}."
        if standardized and results["crude"][highest] < results["crude"].max():
            top = strata.names(np.array([results["crude"].argmax()]))
            yield f"The crude rate is highest in {top} instead, since the groups differ in age."
    if standardized:
        yield f"Rates are standardized directly to {strata.title}, over {counted(len(strata.ages), 'age band')}."
    elif strata.standard is None and len(results) > 1:
        yield "Crude rates do not allow for differences in age. Give `age` to standardize them."
    if len(few := np.flatnonzero(results["cases"] < _FEW_CASES)):
        yield f"There are fewer than {_FEW_CASES} cases in {strata.names(few)}: read the interval, not the rate alone."


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.3g}"
