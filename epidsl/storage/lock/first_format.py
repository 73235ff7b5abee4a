"""The facts of a lock of format 1, worked out from today's results.

That format hashed whole tables, so each is first cut to the models and columns that the lock can have seen.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

import pandas as pd

from epidsl.goals.base import GoalResult
from epidsl.language.ir.goals import ForecastGoal, ModelGoal, Save
from epidsl.storage.lock.facts import Fact, Facts, as_numbers, fingerprint, other_tables, outline, quantile_columns, scores

_PREDICTION_COLUMNS = ("model", "target", "part", "origin", "time", "row", "horizon", "observed", "predicted", "fallback")
_MOST_NEW_LABELS = 2


def first_facts(result: GoalResult, locked: Mapping[str, Fact]) -> Facts:
    """`locked` holds this goal's facts."""
    tables = other_tables(result)
    if isinstance(result.goal, ModelGoal):
        yield from scores(result)
        yield from _predictions(result, locked)
        # It saw only each series' first onset.
        series = ["model", "part", *result.keys]
        tables = {name: _recorded_rows(table, locked).drop_duplicates(series) for name, table in tables.items()}
    for name, table in tables.items():
        numbers = table.select_dtypes("number")
        measured = [column for column in numbers if f"{name} {column}" in locked]
        table = table.drop(columns=numbers.columns.difference(measured))
        is_own = isinstance(result.goal, Save)
        yield (
            f"{name} rows",
            outline(table, measured) if is_own else _outline_as_locked(table, measured, locked.get(f"{name} rows")),
        )
        yield from ((f"{name} {column}", fingerprint(as_numbers(table[column]))) for column in measured)


def _recorded_rows(table: pd.DataFrame, locked: Mapping[str, Fact]) -> pd.DataFrame:
    return table[(table["model"].astype(str) + " " + table["part"].astype(str) + " predictions").isin(locked.keys())]


def _predictions(result: GoalResult, locked: Mapping[str, Fact]) -> Facts:
    table = _recorded_rows(result.tables["predictions"], locked)
    # When that format was written, only a forecast had quantiles.
    levels = result.goal.quantiles if isinstance(result.goal, ForecastGoal) else ()
    quantiles = [name for name in quantile_columns(result) if float(name[1:]) in levels]
    table = table[[name for name in table if name in (*_PREDICTION_COLUMNS, *result.keys, *quantiles)]]
    yield "predictions rows", outline(table, ["predicted", *quantiles])
    for (model, part), rows in table.groupby(["model", "part"], observed=True):
        yield f"{model} {part} predictions", fingerprint(as_numbers(rows.predicted))
        if rows[quantiles].notna().any(axis=None):
            yield f"{model} {part} intervals", fingerprint(as_numbers(rows[quantiles]))


def _outline_as_locked(table: pd.DataFrame, measured: list[str], locked: Fact) -> str:
    """The lock does not name its columns of labels. If it matches without some of today's, those are the new ones."""
    labels = table.columns.drop(measured)
    for count in range(1, _MOST_NEW_LABELS + 1) if (whole := outline(table, measured)) != locked else ():
        for new in combinations(labels, count):
            if (without := outline(table.drop(columns=list(new)), measured)) == locked:
                return without
    return whole
