"""The tables that judge a goal's models: `metrics`, `comparisons` and `seeds`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.evaluation.comparison import Comparison, Verdict, compare, holm
from epidsl.evaluation.dependence import rows_are_dependent
from epidsl.evaluation.losses import HIGHER_IS_BETTER, row_losses
from epidsl.evaluation.metrics import Levels, Score, class_scores, interval_scores, point_scores
from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.evaluation.pretraining import may_have_seen
from epidsl.language.ir.goals import ModelGoal

if TYPE_CHECKING:
    from jaxtyping import Bool

_COMPARISON_COLUMNS = ["model", "baseline", "target", "metric", "unit", "n", "difference", "statistic", "p_value"]


class Scoring:
    def __init__(self, goal: ModelGoal, parts: Sequence[PredictionRows], baselines: Sequence[str], levels: Levels | None) -> None:
        self.goal, self.baselines, self.levels = goal, baselines, levels
        self.parts = [predictions for predictions in parts if predictions.part != "future"]
        self._threshold = goal.decision_threshold

    def _entries(self, part: str | None = None) -> Iterator[tuple[PredictionRows, str, str, Array]]:
        """Each part, model and target, with the rows that count."""
        for predictions in (predictions for predictions in self.parts if part in (None, predictions.part)):
            for number, target in enumerate(self.goal.target):
                rows = predictions.scored(number)
                for model in sorted(predictions.answers):
                    if rows.any() and np.isfinite(predictions.answers[model].predicted[rows]).all():
                        yield predictions, model, target.column.name, rows

    def _scores(self, predictions: PredictionRows, model: str, rows: Bool[Array, " N"]) -> Iterator[Score]:
        answers, baseline = predictions.answers[model], predictions.answers[self.baselines[0]]
        if self.goal.true_or_false:
            yield from class_scores(
                predictions.observed[rows], answers.predicted[rows], self._threshold, predictions.folds()[rows]
            )
            return
        scale = None if predictions.scale is None else predictions.scale[rows]
        yield from point_scores(predictions.observed[rows], answers.predicted[rows], baseline.predicted[rows], scale)
        if self.levels and predictions.part == "test":
            yield from interval_scores(predictions, answers, baseline, self.levels, int(predictions.target[rows][0]))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The table `metrics`, with a column `reason` that says why a score is undefined."""
        with np.errstate(over="ignore"):
            rows = [
                (model, target, predictions.part, score.metric, score.value, score.rows, score.reason)
                for predictions, model, target, scored in self._entries()
                for score in self._scores(predictions, model, scored)
            ]
        return _by_model(rows, ["model", "target", "part", "metric", "value", "n", "reason"])

    @cached_property
    def test_scores(self) -> dict[tuple[str, str, str], float]:
        """The value of each test score, by model, target and metric."""
        tested = self.metrics[self.metrics["part"] == "test"]
        return {(row.model, row.target, row.metric): row.value for row in tested.itertuples()}

    @cached_property
    def rank_metric(self) -> str:
        """The goal's `rank`, unless some tested model lacks it, as when a series is too short for intervals."""
        scores = [value for (_, _, metric), value in self.test_scores.items() if metric == self.goal.rank]
        return self.goal.point_metric if np.isnan(scores).any() else self.goal.rank

    def ranked(self, models: Sequence[str], target: str) -> list[str]:
        scores = {model: self.test_scores.get((model, target, self.rank_metric), np.nan) for model in models}
        return best_first(scores, self.rank_metric)

    def comparisons(self) -> pd.DataFrame:
        """Each model but the first baseline, against the best baseline that is not itself."""
        rows, found = [], []
        for predictions, model, target, scored in self._entries("test"):
            rivals = [name for name in self.baselines if name != model and (name, target, self.rank_metric) in self.test_scores]
            if model != self.baselines[0] and rivals:
                baseline = self.ranked(rivals, target)[0]
                found.append(result := self._compared(predictions, model, baseline, target, scored))
                test = (result.unit, result.n, result.difference, result.statistic, result.p_value)
                rows.append((model, baseline, target, self.rank_metric, *test))
        table = pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)
        # An automatic baseline is not one of the analyst's tries, so its test is a family of its own.
        tried = table["model"].isin([named.name for named in self.goal.models])
        table["p_holm"] = table["p_value"].groupby(tried).transform(lambda family: holm(family.to_numpy(float)))
        table["verdict"] = [str(result.verdict(p)) for result, p in zip(found, table["p_holm"], strict=True)]
        return table.sort_values("model", kind="stable", ignore_index=True)

    @np.errstate(over="ignore", invalid="ignore")
    def _compared(
        self, predictions: PredictionRows, model: str, baseline: str, target: str, rows: Bool[Array, " N"]
    ) -> Comparison:
        own, other = (
            row_losses(self.rank_metric, predictions, name, rows, self.levels, self._threshold) for name in (model, baseline)
        )
        counted = ~(np.isnan(own) | np.isnan(other))
        unit, labels, horizon = predictions.points()
        result = compare(own[counted], other[counted], unit, labels[rows][counted], horizon)
        if self.goal.true_or_false and not np.ptp(predictions.observed[rows]):
            return result.withheld(Verdict.ONE_CLASS)
        # A shuffle lets a model learn from each test row's neighbours, which can only flatter it.
        if predictions.shuffled and result.difference < 0 and rows_are_dependent(predictions, model, rows, target):
            return result.withheld(Verdict.DEPENDENT)
        nodes = {named.name: named.model for named in self.goal.all_models()}
        if result.difference < 0 and model in nodes and may_have_seen(nodes[model], predictions):
            return result.withheld(Verdict.PRETRAINED)
        return result

    def seeds(self) -> pd.DataFrame:
        """Single repeats have no intervals, so they are scored as points."""
        rows, metric = [], self.goal.point_metric
        for predictions, model, target, scored in self._entries("test"):
            if (repeats := predictions.answers[model].repeats) is not None and len(repeats) > 1:
                errors = np.abs(repeats[:, scored] - predictions.observed[scored])
                losses = (errors**2 if metric == "brier" else errors).mean(axis=1)
                rows += [(model, target, repeat + 1, metric, loss) for repeat, loss in enumerate(losses.tolist())]
        return _by_model(rows, ["model", "target", "repeat", "metric", "value"])


def best_first(scores: Mapping[str, float], metric: str) -> list[str]:
    """Ties stay in their order, and models without a score come last."""
    sign = -1 if metric in HIGHER_IS_BETTER else 1
    return sorted(scores, key=lambda model: np.inf if np.isnan(scores[model]) else sign * scores[model])


def _by_model(rows: Sequence[tuple[object, ...]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(sorted(rows, key=lambda row: str(row[0])), columns=columns)
