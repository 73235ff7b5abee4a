"""The tables `answers`, `answer_metrics` and `paths`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.quantiles import quantile_column
from epidsl.evaluation.metrics import COVERAGES, Levels, weighted_interval_score
from epidsl.goals.forecast.joint import Drawn
from epidsl.language.ir.questions import kind_of_answer
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.totals import keys_as_text

_METRIC_COLUMNS = ["model", "question", "summed_over", "metric", "value", "n"]


def _keys(data: ForecastData, drawn: Drawn, series: Array) -> dict[str, Array]:
    """Beside a total's label, keys that are numbers become text."""
    keys = keys_as_text(drawn.grid.key_frame) if data.totals else drawn.grid.key_frame
    return {str(name): values.array.take(series) for name, values in keys.items()}


def paths_table(data: ForecastData, final: Sequence[Drawn], count: int) -> pd.DataFrame:
    """A series has no rows for the times at which it has no distribution."""
    frames = []
    for model in sorted(final[0].paths):
        for drawn in final:
            values = drawn.paths[model][..., :count].swapaxes(1, 2)
            series, path, ahead = np.nonzero(np.isfinite(values) & drawn.origin.wanted[:, None, None])
            times = drawn.grid.times(drawn.origin.own_origin[series] + 1 + ahead)
            columns = {"path": path + 1, "time": times, "value": values[series, path, ahead]}
            frames.append(pd.DataFrame({"model": model, **_keys(data, drawn, series), **columns}))
    return pd.concat(frames, ignore_index=True)


class AnswerRows:
    """Every model's answers on the same rows: one for each series and origin at which the questions were asked."""

    def __init__(self, data: ForecastData, drawn: Sequence[Drawn], levels: Levels) -> None:
        assert data.goal.ask is not None
        self.data, self.levels = data, levels
        self.kinds = {one.name: kind_of_answer(one.value, data.study.targets[0].name) for one in data.goal.ask.asked}
        asked = [(one, np.flatnonzero(one.origin.wanted), one.observed) for one in drawn if one.observed is not None]
        self.models = sorted(asked[0][0].replies)
        rows = pd.concat([self._labels(one, series) for one, series, _ in asked], ignore_index=True)
        order = np.lexsort((rows["step"], rows["series"]))
        self.rows = rows.take(order).reset_index(drop=True)
        self.observed = np.concatenate([observed[series] for _, series, observed in asked])[order]
        self.predicted, self.quantiles, self.never = (
            {
                model: np.concatenate([getattr(one.replies[model], name)[series] for one, series, _ in asked])[order]
                for model in self.models
            }
            for name in ("predicted", "quantiles", "never")
        )

    def _labels(self, drawn: Drawn, series: Array) -> pd.DataFrame:
        totals = None if drawn.grid is self.data.grid else self.data.totals
        labels = {
            "series": series + (len(self.data.grid.keys) if totals else 0),
            "summed_over": totals.level[series] if totals else "",
            "part": "test" if drawn.origin.role == "test" else "future",
            "step": drawn.origin.own_origin[series],
        }
        # Numbered, since a key may have any name.
        return pd.DataFrame(labels | dict(enumerate(_keys(self.data, drawn, series).values())))

    def table(self, times_as_written: bool) -> pd.DataFrame:
        """A time is as `predictions` writes it and empty for never, or else its steps after the origin and infinite for never."""
        data, reported = self.data, self.levels.reported
        row, question = np.divmod(np.arange(self.observed.size), len(self.kinds))
        rows, is_time = self.rows.take(row), np.array([kind == "time" for kind in self.kinds.values()])[question]
        origin = rows["step"].to_numpy()

        def written(values: Array) -> pd.Series:
            return self._with_times(values, is_time, origin) if times_as_written and is_time.any() else pd.Series(values)

        labels = {name: rows[number].array for number, name in enumerate(data.grid.key_frame)}
        labels |= {"part": rows["part"].array, "origin": data.grid.times(origin)}
        labels |= {"question": pd.array(list(self.kinds), "str").take(question), "observed": written(self.observed.ravel())}
        frames = []
        for model in self.models:
            quantiles = self.levels.pick(self.quantiles[model], reported).reshape(len(row), len(reported))
            columns = {"predicted": written(self.predicted[model].ravel())}
            columns |= {quantile_column(level): written(values) for level, values in zip(reported, quantiles.T, strict=True)}
            if is_time.any():
                columns["never"] = pd.Series(np.where(is_time, self.never[model].ravel(), np.nan))
            frames.append(pd.DataFrame({"model": model, **labels, **columns}))
        whole = pd.concat(frames, ignore_index=True)
        return whole if times_as_written else whole.assign(summed_over=np.tile(rows["summed_over"], len(frames)))

    def _with_times(self, values: Array, is_time: Array, origin: Array) -> pd.Series:
        """A column that holds dates is text."""
        column = pd.Series(np.where(np.isfinite(values), values, np.nan))
        dated = is_time & np.isfinite(values)
        times = self.data.grid.times(origin[dated] + values[dated].astype(int))
        if self.data.calendar.dated:
            column = column.map("{:.12g}".format, na_action="ignore").astype("str")
        column[dated] = times.to_numpy()
        return column

    def metrics(self) -> pd.DataFrame:
        """Each level of totals is scored by itself, on the test rows that all models answer."""
        found = []
        for level in dict.fromkeys(self.rows["summed_over"]):
            tested = ((self.rows["summed_over"] == level) & (self.rows["part"] == "test")).to_numpy()
            for number, question in enumerate(self.kinds):
                answered = {model: tested & ~np.isnan(self.predicted[model][:, number]) for model in self.models}
                answered = {model: rows for model, rows in answered.items() if rows.any()}
                rows = np.all([~np.isnan(self.observed[:, number]), *answered.values()], axis=0)
                for model in answered if rows.any() else ():
                    found += [(model, question, level, *score, int(rows.sum())) for score in self._scores(model, number, rows)]
        return pd.DataFrame(sorted(found, key=lambda row: row[0]), columns=_METRIC_COLUMNS)

    def _scores(self, model: str, number: int, rows: Array) -> Iterator[tuple[str, float]]:
        observed, quantiles = self.observed[rows, number], self.quantiles[model][rows, number]
        if list(self.kinds.values())[number] == "flag":
            yield "brier", float(np.mean((self.predicted[model][rows, number] - observed) ** 2))
            return
        # A time that never comes counts as one step past the horizon.
        observed, quantiles = (np.where(np.isinf(values), self.data.goal.horizon + 1, values) for values in (observed, quantiles))
        scored = self.levels.scored
        yield "wis", float(weighted_interval_score(observed, self.levels.pick(quantiles, scored), scored).mean())
        for metric, ends in COVERAGES.items():
            low, high = self.levels.pick(quantiles, np.array(ends)).T
            yield metric, float(np.mean((low <= observed) & (observed <= high)))
