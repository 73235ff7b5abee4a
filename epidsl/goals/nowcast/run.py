"""Nowcasts from each planned origin, and scores the past ones against the final values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code
from epidsl.evaluation import frames
from epidsl.evaluation.comparison import Unit
from epidsl.evaluation.findings import checked_claims, findings
from epidsl.evaluation.metrics import COVERAGES, Levels
from epidsl.evaluation.prediction_rows import Answers, PredictionRows
from epidsl.evaluation.scoring import Scoring
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.modelling.sweeps import with_model_sweeps
from epidsl.goals.nowcast.plan import NowcastData
from epidsl.language.ir.nowcast import Nowcast
from epidsl.models.nowcast.outlook import Nowcaster
from epidsl.models.nowcast.snapshot import Snapshot, window_sums
from epidsl.models.summary import Parameter, Summary

if TYPE_CHECKING:
    from jaxtyping import Float


@dataclass(frozen=True, kw_only=True)
class NowcastRows(PredictionRows):
    reported: Float[Array, " N"]

    def points(self) -> tuple[Unit, Array, int]:
        """Origins err alike for as long as they share an open time."""
        return "origin", self.origin, max(int((self.origin - self.step).max()), 1)


def run(lowered: Lowered[Nowcast, NowcastData], context: Context) -> GoalResult:
    goal, data = lowered.goal, lowered.data
    reported = np.unique(np.array(goal.quantiles, float))
    levels = Levels(np.union1d(reported, list(COVERAGES.values())), reported, reported)
    models = {named.name: data.model(named) for named in data.all_models}
    tests = [split.steps - 1 for split in lowered.plan.splits("test")]
    parts = [
        _rows(data, part, origins, models, levels) for part, origins in (("test", tests), ("future", [data.newest])) if origins
    ]
    predictions, scores = frames.split_scores(_predictions(goal, parts, levels))
    scoring = Scoring(goal, parts, [named.name for named in data.baselines], levels)
    metrics, comparisons = scoring.metrics, scoring.comparisons()
    undefined = metrics[metrics["reason"] != ""].drop(columns=["value", "n"]).reset_index(drop=True)
    for row in undefined.drop_duplicates(["metric", "reason"]).itertuples():
        context.log.add(Code.FIT_NOTE, f"test `{row.metric}` is empty: {row.reason}", goal.place)
    summaries = {name: _summary(model, data.newest) for name, model in models.items()}
    parameters = frames.parameters(data.grid, [frames.Described(data.newest, summaries)])
    tables = {"predictions": predictions, "scores": scores, "metrics": metrics.drop(columns="reason")}
    tables |= {"parameters": parameters.drop(columns=["role", "member"]), "comparisons": comparisons}
    said = findings(goal, scoring, comparisons)
    if goal.test == "auto" and not tests:
        said = ["Not evaluated: a test needs reports that span twice `max_delay`, so nothing here shows how accurate this is."]
    result = GoalResult(
        goal,
        tables | {"seeds": scoring.seeds()},
        said,
        {"undefined": undefined, "parameters": parameters, "history": _history(data)},
        keys=data.triangle.layout.keys,
        verdicts=list(checked_claims(goal, scoring)),
        ranking=scoring.ranked(list(models), goal.target[0].column.name),
        rank_metric=scoring.rank_metric,
    )
    return with_model_sweeps(result)


def _rows(data: NowcastData, part: str, origins: Sequence[int], models: Mapping[str, Nowcaster], levels: Levels) -> NowcastRows:
    """A row for each open time that an origin has a value for."""
    window = data.goal.window
    reported = np.stack([data.reported(origin, window) for origin in origins])
    cells = place, series, age = np.nonzero(np.isfinite(reported))
    origin = np.array(origins)[place]
    answers = {}
    for name, model in models.items():
        outlooks = [model.outlook(one, sums, window) for one, sums in zip(origins, reported, strict=True)]
        mean = np.stack([outlook.mean for outlook in outlooks])
        quantiles = np.stack([outlook.quantiles(levels.computed) for outlook in outlooks])
        answers[name] = Answers(mean[cells], np.zeros(len(age), bool), quantiles[cells])
    final = window_sums(data.triangle.totals[:, ::-1, -1], window, data.newest + 1)[:, ::-1]
    step = origin - age
    return NowcastRows(
        part, data.grid, series, step, np.zeros_like(step), origin, final[series, step], answers=answers, reported=reported[cells]
    )


def _predictions(goal: Nowcast, parts: Sequence[NowcastRows], levels: Levels) -> pd.DataFrame:
    """As a forecast's, with `reported` and with horizons that count backward."""
    table = frames.predictions_table(parts, [goal.target[0].column.name], levels)
    cells = [(rows.series, rows.origin, rows.step, rows.reported) for rows in parts]
    series, origin, step, reported = map(np.concatenate, zip(*cells, strict=True))
    # The table lists each model's rows by series, origin and time.
    order = np.tile(np.lexsort((step, origin, series)), len(parts[0].answers))
    table["horizon"] = (step - origin)[order]
    table.insert(table.columns.get_loc("predicted"), "reported", reported[order])
    return table


def _summary(model: Nowcaster, origin: int) -> Summary:
    return Summary(
        [Parameter(name, values.tolist(), np.arange(len(values))) for name, values in model.parameters(origin).items()]
    )


def _history(data: NowcastData) -> pd.DataFrame:
    """The sums as they stand, for the open times and as many closed ones before them."""
    window, count = data.goal.window, max(2 * data.goal.max_delay, 14)
    sums = window_sums(Snapshot.at(data.triangle.totals, data.newest, count + window).standing, window, count)[:, ::-1]
    series, place = np.nonzero(np.isfinite(sums))
    keys = data.grid.key_frame.take(series).reset_index(drop=True)
    return keys.assign(time=data.grid.times(data.newest + 1 - count + place), reported=sums[series, place])
