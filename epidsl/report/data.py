"""The results of a goal that fits models, cut down to what fits on a page."""

from __future__ import annotations

from functools import cached_property
from itertools import cycle

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.data import Table
from epidsl.data.cells import group_numbers
from epidsl.driver import Run
from epidsl.evaluation.scoring import best_first
from epidsl.figures.charts.scales import Axis
from epidsl.figures.content import PALETTE, names
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.printing import to_text

MOST_SERIES = 12
_GREYS = ("#6b7380", "#a39382", "#8fa3ad")


def positions(times: pd.Series) -> Array:
    """Times as they are written, as numbers along an axis."""
    if times.dtype.kind in "iuf":
        return times.to_numpy(float, na_value=np.nan)
    codes, distinct = pd.factorize(times)
    return np.append(np.array(distinct.astype(str), "datetime64[s]").astype(float), np.nan)[codes]


def time_axis(times: pd.Series) -> Axis:
    return Axis("whole" if times.dtype.kind in "iuf" else "time")


def model_colors(run: Run) -> dict[str, str]:
    """A model keeps its colour in every goal, and baselines are grey."""
    goals = [result.goal for result in run.results.values() if isinstance(result.goal, ModelGoal)]
    baselines = dict.fromkeys(entrant.name for goal in goals for entrant in goal.baseline_entrants())
    models = dict.fromkeys(entrant.name for goal in goals for entrant in goal.models)
    return dict(zip(baselines, cycle(_GREYS))) | dict(zip(models, cycle(PALETTE)))


class ReportData:
    def __init__(self, run: Run, name: str) -> None:
        self.result = result = run.results[name]
        assert isinstance(result.goal, ModelGoal)
        self.goal: ModelGoal = result.goal
        self.keys, self.predictions = list(result.keys), result.tables["predictions"]
        self.targets = [target.column.name for target in self.goal.target]
        self.colors = model_colors(run)
        self.table: Table | None = run.data.get(self.goal.table.source.name or "")
        # A plain table's models may be applied to a series, which brings a column of times.
        self.over_time = "time" in self.predictions and (self.table is None or self.table.layout is not None)
        self.main_metric = self.goal.point_metric
        self.rank_metric = result.rank_metric or self.main_metric
        present = set(self.predictions["model"].unique())
        self.models = [entrant.name for entrant in self.goal.entrants() if entrant.name in present]
        self.baselines = [entrant.name for entrant in self.goal.baseline_entrants()]
        self.yardstick = self.baselines[0]
        metrics = result.tables.get("metrics", pd.DataFrame())
        self.scores = {(row.part, row.target, row.model, row.metric): row.value for row in metrics.itertuples()}
        self.series, self._firsts = group_numbers([self.predictions[key] for key in self.keys], len(self.predictions))

    def scored(self, part: str, target: str) -> bool:
        return any(key[:2] == (part, target) for key in self.scores)

    def score(self, target: str, model: str, metric: str | None = None, part: str = "test") -> float:
        return self.scores.get((part, target, model, metric or self.main_metric), np.nan)

    def ranked(self, target: str) -> list[str]:
        """By test score. Saved models, which are not tested again, keep the order of their run."""
        if not self.scores:
            return [model for model in dict.fromkeys([*self.result.ranking, *self.models]) if model in self.models]
        return best_first({model: self.score(target, model, self.rank_metric) for model in self.models}, self.rank_metric)

    def listed(self, target: str) -> list[str]:
        """The goal's own models, the best first."""
        return [model for model in self.ranked(target) if any(entrant.name == model for entrant in self.goal.models)]

    def contenders(self, target: str) -> list[str]:
        """Those, and then the best baseline."""
        listed = self.listed(target)
        return listed + [model for model in self.ranked(target) if model not in listed][:1]

    def of_target(self, words: str, target: str, joint: str = ": ") -> str:
        return f"{words}{joint}{target}" if len(self.targets) > 1 else words

    @cached_property
    def intervals(self) -> dict[str, tuple[str, str]]:
        """The columns at the ends of each central interval, by its width: 95% or else the widest, then 50% if there is one."""
        levels = self.predictions.loc[:, "predicted":"fallback"].columns[1:-1]
        pairs = ((low, f"q{1 - float(low[1:]):.10g}") for low in sorted(levels, key=lambda name: float(name[1:])))
        found = {f"{100 - 200 * float(a[1:]):.4g}%": (a, b) for a, b in pairs if b in levels and float(a[1:]) < 0.5}
        outer = "95%" if "95%" in found else next(iter(found), "")
        return {width: found[width] for width in (outer, "50%") if width in found}

    @cached_property
    def largest(self) -> Array:
        """Every series, by the size of its values. Those that were trained on come before those that were only predicted."""
        observed, predicted = (self.predictions[name].to_numpy(float) for name in ("observed", "predicted"))
        size = np.abs(observed if np.isfinite(observed).any() else predicted)
        trained = np.bincount(self.series, (self.predictions["part"] == "train").to_numpy()) > 0
        return np.lexsort((-np.bincount(self.series, np.where(np.isfinite(size), size, 0)), ~trained))

    def called(self, frame: pd.DataFrame) -> list[str]:
        """Each row's series. The training table may lack the keys of one that the goal is applied to."""
        return names(frame[[key for key in self.keys if key in frame]])

    def names(self, series: Array) -> list[str]:
        return names(self.predictions[self.keys].take(self._firsts[series]))

    @cached_property
    def shown(self) -> list[str]:
        """A few more than usual, if that is all of them."""
        return self.names(self.largest if len(self.largest) <= MOST_SERIES + 3 else self.largest[:MOST_SERIES])

    def rows_of(self, series: Array) -> pd.DataFrame:
        """Their predictions, with a column `series` in place of the keys."""
        place = np.full(len(self._firsts), -1)
        place[series] = np.arange(len(series))
        rows = np.flatnonzero(place[self.series] >= 0)
        frame = self.predictions.drop(columns=self.keys).take(rows).reset_index(drop=True)
        frame.insert(1, "series", pd.array(self.names(series), "str").take(place[self.series[rows]]))
        return frame

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Of the series that are shown."""
        return self.rows_of(self.largest[: len(self.shown)])

    @cached_property
    def history(self) -> pd.DataFrame:
        """The shown series' targets, in order: `series`, `target`, `time`, `value`, and whether it was `filled` in."""
        if self.table is None or (layout := self.table.layout) is None:
            # A table without a name is not at hand, but the predictions hold what was observed.
            seen = self.rows[self.rows["observed"].notna()].drop_duplicates(["series", "target", "time"])
            seen = seen.take(np.argsort(positions(seen["time"]), kind="stable"))
            return seen[["series", "target", "time"]].assign(value=seen["observed"], filled=False)
        called = pd.Series(names(layout.key_frame) if layout.keys else [""], dtype="str")
        rows = np.flatnonzero(called.isin(self.shown).to_numpy()[layout.series])
        table = self.table.only(rows)
        times = (layout.calendar.format if layout.calendar.dated else layout.calendar.times)(layout.index[rows])
        parts = [
            pd.DataFrame({"series": called.array.take(layout.series[rows]), "target": column.name, "time": times}).assign(
                value=table.numbers(column) if column.name in table.frame else np.nan, filled=table.filled
            )
            for column in (target.column for target in self.goal.target)
        ]
        return pd.concat(parts, ignore_index=True)

    @property
    def known(self) -> str:
        inputs = ", ".join(f"`{to_text(column).strip('`')}`" for column in getattr(self.goal, "known", ()))
        return f"Known inputs: models were given {inputs} for the dates that they forecast." if inputs else ""

    @cached_property
    def fallbacks(self) -> list[str]:
        rows = np.flatnonzero(self.predictions["fallback"].to_numpy())
        marked = self.predictions[["model", "part"]].take(rows).assign(series=self.series[rows])
        return [
            f"Fallbacks: a baseline stands in for `{model}` in {own['series'].nunique():,} of {len(self._firsts):,} series ("
            + ", ".join(counted(count, f"{part} prediction") for part, count in own["part"].value_counts(sort=False).items())
            + ")."
            for model, own in marked.groupby("model")
        ]
