"""Adds a forecast's totals to its results. They are scored apart, so that no case counts twice and none swamps the rest."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import DiagnosticLog
from epidsl.evaluation.findings import METRIC_NAMES, figure
from epidsl.evaluation.frames import Described
from epidsl.evaluation.metrics import Levels
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.forecast.finishing import Origin
from epidsl.goals.forecast.rows import ahead_rows
from epidsl.goals.modelling.results import goal_result
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.totals import keys_as_text
from epidsl.models.summary import Summary

_WITH_TOTALS = ("predictions", "scores", "by_series")
_METRIC_COLUMNS = ["model", "summed_over", "metric", "value", "n"]


def add_totals(result: GoalResult, data: ForecastData, origins: Sequence[Origin], levels: Levels, context: Context) -> None:
    """`origins` hold the totals' forecasts, the final one last.

    For the report, `details["totals"]` gets each total's keys, `time` and observed `value`.
    """
    totals = data.totals
    assert totals is not None
    # What there is to say about the goal's fits and scores has been said of its own series.
    quiet = replace(context, log=DiagnosticLog())
    by_level = {}
    for level in dict.fromkeys(totals.level.tolist()):
        *tests, final = (_wanting(origin, totals.level == level) for origin in origins)
        parts = [ahead_rows(data, part, some, of_totals=True) for part, some in (("test", tests), ("future", [final])) if some]
        unfitted = [Described(final.steps - 1, {name: Summary() for name in final.answers})] if tests else []
        by_level[level] = goal_result(data, parts, unfitted, levels, quiet).tables
    for name in (name for name in _WITH_TOTALS if name in result.tables):
        own = result.tables[name]
        own = own.assign(**keys_as_text(own[list(result.keys)]))
        whole = pd.concat([own, *(tables[name] for tables in by_level.values() if name in tables)], ignore_index=True)
        result.tables[name] = whole.sort_values("model", kind="stable", ignore_index=True)
    series, step = np.nonzero(np.logical_or.accumulate(np.isfinite(data.observed_totals[:, : data.end]), axis=1))
    keys = totals.grid.key_frame.take(series).reset_index(drop=True)
    result.details["totals"] = keys.assign(time=totals.grid.times(step), value=data.observed_totals[series, step])
    if "metrics" in result.tables:
        scored = [tables["metrics"].assign(summed_over=level) for level, tables in by_level.items() if "metrics" in tables]
        metrics = pd.concat(scored)[_METRIC_COLUMNS] if scored else pd.DataFrame(columns=_METRIC_COLUMNS)
        result.tables["total_metrics"] = metrics.sort_values("model", kind="stable", ignore_index=True)
        result.findings += _finding(result, data, metrics[metrics["summed_over"] == totals.level[0]])


def _wanting(origin: Origin, series: Array) -> Origin:
    narrowed = copy(origin)
    narrowed.wanted = origin.wanted & series
    return narrowed


def _finding(result: GoalResult, data: ForecastData, metrics: pd.DataFrame) -> list[str]:
    """How the best listed model did on the sum of all the series."""
    scores = metrics.dropna(subset="value").set_index(["model", "metric"])["value"]
    listed, baseline = [named.name for named in data.goal.models], data.baselines[0].name
    model, metric = next(name for name in result.ranking if name in listed), result.rank_metric
    if (model, metric) not in scores or (baseline, metric) not in scores:
        return []
    score = f"{METRIC_NAMES[metric]} {figure(scores[model, metric])}"
    said = f"Totals are scored apart. For {data.goal.total}, `{model}` has test {score}"
    if model != baseline:
        said += f", against {figure(scores[baseline, metric])} for `{baseline}`"
    if (model, "coverage95") in scores:
        said += f", and its 95% intervals held {scores[model, 'coverage95']:.0%} of the test values"
    return [f"{said}."]
