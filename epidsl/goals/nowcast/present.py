"""The section of a `nowcast` goal: what has been reported, and what that is expected to become."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.figures.chart import FAINT, Axis, Band, Chart, Line, Mark, Panel, Points, Segments, positions, time_axis
from epidsl.figures.content import Figure, Piece, TextTable
from epidsl.figures.formatting import numbers_by_size, sentences, texts, whole_percent
from epidsl.goals.base import GoalResult
from epidsl.goals.modelling.present import errors, score_tables
from epidsl.goals.modelling.present.data import ReportData
from epidsl.goals.presenting import Occasion, Section
from epidsl.language.ir.nowcast import Nowcast

_MOST_PANELS = 6
_BRIEF_ROWS = 7
_POOR_COVERAGE = 0.85


def present(result: GoalResult, occasion: Occasion) -> Section:
    data = ReportData(result, occasion)
    newest = _Newest(data)
    rankings = score_tables.rankings(data, ("wis", "relative_wis", "mae", "coverage95"))
    if occasion.brief:
        return Section(newest.headline(), newest.attention(), [newest.table(), *rankings])
    evidence: list[Piece] = [*rankings]
    if data.scored("test", newest.target):
        evidence += [_by_horizon(data, newest.target), *errors.by_series(data, newest.target)]
        evidence += score_tables.all_scores(data, newest.target)
    return Section(newest.headline(), newest.attention(), [newest.figure(), newest.table()], evidence)


class _Newest:
    """The best listed model's nowcast from the newest origin."""

    def __init__(self, data: ReportData) -> None:
        assert isinstance(data.goal, Nowcast)
        self.data, self.target = data, data.targets[0]
        self.model = data.listed(self.target)[0]
        self.what = f"{self.target} over {data.goal.window} periods" if data.goal.window > 1 else self.target
        rows = data.predictions.drop(columns=data.keys).assign(series=data.series)
        self.rows = rows[(rows["part"] == "future") & (rows["model"] == self.model)]
        self.sizes = self.rows.groupby("series")["predicted"].mean().sort_values(ascending=False, kind="stable")
        self.interval = list(data.intervals.get(data.level, ()))

    def _written(self, rows: pd.DataFrame, column: str) -> list[str]:
        values = rows[column].to_numpy(float)
        if (values % 1 == 0).all():
            return [f"{value:,.0f}" for value in values]
        return numbers_by_size(values, self.sizes[rows["series"]].to_numpy())

    def headline(self) -> list[str]:
        row = self.rows[self.rows["series"] == self.sizes.index[0]].tail(1)
        reported, predicted, *ends = (self._written(row, name)[0] for name in ("reported", "predicted", *self.interval))
        name = self.data.names[self.sizes.index[0]]
        where = f" in {name}" if name else ""
        if len(self.sizes) > 1:
            where += f", the largest of {len(self.sizes):,} series,"
        interval = f" ({self.data.level} interval {ends[0]} to {ends[1]})" if ends else ""
        return [
            f"For {texts(row['time'])[0]}, {self.what}{where} stands at {reported} so far, "
            f"and is expected to end at {predicted}{interval}. The model is `{self.model}`."
        ]

    def attention(self) -> list[str]:
        coverage = self.data.score(self.target, self.model, "coverage95")
        if not coverage < _POOR_COVERAGE:
            return []
        return [f"The 95% intervals of `{self.model}` held only {whole_percent(coverage)} of the test values."]

    def table(self) -> TextTable:
        """The newest times first, and within each the largest series."""
        data = self.data
        ordered = self.rows.assign(size=self.sizes[self.rows["series"]].to_numpy())
        ordered = ordered.sort_values(["horizon", "size"], ascending=False, kind="stable")
        rows = ordered.head(_BRIEF_ROWS if data.occasion.brief else data.occasion.rows)
        labels = {data.key_heading: data.names[rows["series"]].tolist()} if data.keys else {}
        values = {"reported": self._written(rows, "reported"), "nowcast": self._written(rows, "predicted")}
        if self.interval:
            ends = zip(*(self._written(rows, end) for end in self.interval), strict=True)
            values[f"{data.level} interval"] = [f"{low} to {high}" for low, high in ends]
        note = "The rest is in `predictions.csv`." if len(rows) < len(ordered) else ""
        columns = {**labels, "time": texts(rows["time"]), **values}
        return TextTable(f"Nowcast of {self.what} by {self.model}", columns, values, note, file="predictions.csv")

    def figure(self) -> Figure:
        data, color, shown = self.data, self.data.colors[self.model], self.sizes.index[:_MOST_PANELS]
        history = data.result.details["history"]
        called = np.array(data.called(history), object)
        columns, panels, plotted = 1 if len(shown) <= 2 else 2, [], []
        for series in shown:
            seen, own = history[called == data.names[series]], self.rows[self.rows["series"] == series]
            at, x = positions(seen["time"]), positions(own["time"])
            bar = float(np.clip(420 / columns / len(seen), 0.8, 14))
            marks: list[Mark] = [Segments(at, np.zeros(len(at)), at, seen["reported"], FAINT, bar)]
            marks += [Band(x, own[low], own[high], color) for low, high in data.intervals.values()]
            marks += [Line(x, own["predicted"], color), Points(x[-1:], own["predicted"].tail(1), color)]
            panels.append(Panel(marks, time_axis(seen["time"]), Axis(include=[0]), data.names[series]))
            plotted.append(seen.merge(own[["time", "predicted", *self.interval]], how="left", on="time"))
        legend: dict[str, Mark] = {"reported so far": Segments((), (), (), (), FAINT, 8), self.model: Line((), (), color)}
        if data.intervals:
            legend[f"{' and '.join(data.intervals)} intervals"] = Band((), (), (), color)
        caption = sentences(
            "The line is where the bars are expected to end once the late reports are in.",
            f"These are the {len(shown)} largest of {len(self.sizes):,} series." if len(self.sizes) > len(shown) else "",
        )
        chart = Chart(panels, y_label=self.what, legend=legend, columns=columns)
        return Figure("nowcast", "Reported so far, and the nowcast", caption, chart, pd.concat(plotted, ignore_index=True))


def _by_horizon(data: ReportData, target: str) -> Figure:
    scores, models = data.result.tables["scores"], data.ranked(target)
    means = scores.assign(mae=scores["error"].abs()).groupby(["model", "horizon"], as_index=False)["mae"].mean()
    lines = {
        model: Line(own["horizon"], own["mae"], data.colors[model], dashed=model == data.first_baseline)
        for model in models
        if len(own := means[means["model"] == model])
    }
    chart = Chart([Panel(list(lines.values()), Axis("whole"), Axis(include=[0]))], "periods from the origin", "test MAE", lines)
    caption = f"A nowcast helps where its line is below {data.first_baseline}'s. The newest time, at 0, is the least complete."
    return Figure("error_by_horizon", "Error by horizon", caption, chart, means)
