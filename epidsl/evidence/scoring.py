"""The tables that judge a goal's models: `metrics`, `comparisons` and `seeds`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from epidsl.evidence.comparison import compare
from epidsl.evidence.metrics import Levels, Score, class_scores, interval_scores, point_scores
from epidsl.evidence.sheet import Sheet
from epidsl.ir.goals import Classify, ModelGoal
from epidsl.view import Array


class Scoring:
    def __init__(self, goal: ModelGoal, sheets: Sequence[Sheet], baseline: str, levels: Levels | None) -> None:
        self.goal, self.baseline, self.levels = goal, baseline, levels
        self.sheets = [sheet for sheet in sheets if sheet.part != "future"]
        self.main_metric = "brier" if goal.task == "classify" else "mae"

    def _entries(self, part: str | None = None) -> Iterator[tuple[Sheet, str, str, Array]]:
        """Each sheet, model and target, with the rows that count."""
        for sheet in (sheet for sheet in self.sheets if part in (None, sheet.part)):
            for number, target in enumerate(self.goal.target):
                rows = sheet.scored(number)
                for model in sorted(sheet.answers):
                    if rows.any() and np.isfinite(sheet.answers[model].predicted[rows]).all():
                        yield sheet, model, target.column.name, rows

    def _scores(self, sheet: Sheet, model: str, rows: Array) -> Iterator[Score]:
        answers, baseline = sheet.answers[model], sheet.answers[self.baseline]
        if isinstance(self.goal, Classify):
            yield from class_scores(sheet.observed[rows], answers.predicted[rows], self.goal.threshold)
            return
        scale = None if sheet.scale is None else sheet.scale[rows]
        yield from point_scores(sheet.observed[rows], answers.predicted[rows], baseline.predicted[rows], scale)
        if self.levels and sheet.part == "test":
            yield from interval_scores(sheet, answers, baseline, self.levels)

    @np.errstate(over="ignore")
    def metrics(self) -> pd.DataFrame:
        """With a column `reason` for the undefined ones."""
        rows = [
            (model, target, sheet.part, score.metric, score.value, score.rows, score.reason)
            for sheet, model, target, scored in self._entries()
            for score in self._scores(sheet, model, scored)
        ]
        return _by_model(rows, ["model", "target", "part", "metric", "value", "n", "reason"])

    def _losses(self, predicted: Array, observed: Array) -> Array:
        return (predicted - observed) ** 2 if self.goal.task == "classify" else np.abs(predicted - observed)

    def comparisons(self) -> pd.DataFrame:
        rows = []
        for sheet, model, target, scored in self._entries("test"):
            own, yardstick = (
                self._losses(sheet.answers[name].predicted, sheet.observed)[scored] for name in (model, self.baseline)
            )
            if model != self.baseline and np.isfinite(yardstick).all():
                result = compare(sheet, scored, own - yardstick, self.goal.task == "forecast")
                rows.append((model, self.baseline, target, self.main_metric, *asdict(result).values(), result.verdict))
        columns = ["model", "baseline", "target", "metric", "unit", "n", "difference", "statistic", "p_value", "verdict"]
        return _by_model(rows, columns)

    def seeds(self) -> pd.DataFrame:
        rows = []
        for sheet, model, target, scored in self._entries("test"):
            if len(repeats := sheet.answers[model].repeats) > 1:
                losses = self._losses(repeats[:, scored], sheet.observed[scored]).mean(axis=1)
                rows += [(model, target, repeat + 1, self.main_metric, loss) for repeat, loss in enumerate(losses.tolist())]
        return _by_model(rows, ["model", "target", "repeat", "metric", "value"])


def _by_model(rows: Sequence[tuple[object, ...]], columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(sorted(rows, key=lambda row: str(row[0])), columns=columns)
