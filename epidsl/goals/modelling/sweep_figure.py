"""The figure of a sweep: the test score against the swept value."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from epidsl.evaluation.comparison import Verdict
from epidsl.evaluation.findings import METRIC_NAMES
from epidsl.figures.chart import MUTED, PALETTE, Axis, Chart, Line, Mark, Panel, Points
from epidsl.figures.content import Figure
from epidsl.figures.formatting import cut
from epidsl.goals.base import GoalResult
from epidsl.goals.modelling.sweeps import SCORES

_COLOR = PALETTE[0]
_MOST_FIGURES, _MOST_NAMED_VALUES, _LONGEST_NAME = 12, 40, 40
_LEGEND: dict[str, Mark] = {
    "beat the baseline": Points((), (), _COLOR, size=8),
    "did not clearly beat it": Points((), (), _COLOR, size=8, hollow=True),
    "best baseline": Line((), (), MUTED, dashed=True),
}


def sweep_figures(result: GoalResult) -> Iterator[Figure]:
    """One for each swept model and target. A result without a sweep has none."""
    scores = result.details.get(SCORES)
    if scores is None or scores.empty:
        return
    groups = list(scores.groupby(["sweep", "target"], sort=False))
    for number, ((model, target), rows) in enumerate(groups[:_MOST_FIGURES], 1):
        setting, metric = rows["setting"].iloc[0], "test " + METRIC_NAMES.get(name := rows["metric"].iloc[0], name)
        caption = "A flat line means that the result does not hang on this choice."
        values = pd.to_numeric(rows["value"].str.removesuffix("%"), errors="coerce")
        if values.notna().all() and rows["value"].str.endswith("%").nunique() == 1:
            unit = " (%)" if rows["value"].iloc[0].endswith("%") else ""
            chart = Chart([_along_numbers(rows, values)], setting + unit, metric, _LEGEND, columns=1)
        else:
            chart = Chart([_by_name(rows.head(_MOST_NAMED_VALUES))], metric, setting, _LEGEND, columns=1)
            caption = "Points that line up mean that the result does not hang on this choice."
            if len(rows) > _MOST_NAMED_VALUES:
                caption += f" These are the first {_MOST_NAMED_VALUES} of {len(rows):,} values; the figure's data has all."
        data = rows[["model", "target", "setting", "value", "metric", "score", "baseline", "baseline_score", "verdict"]]
        name = "sweep" if number == 1 else f"sweep-{number}"
        yield Figure(name, f"{model} on {target}: {metric} by {setting}", caption, chart, data)


def _along_numbers(rows: pd.DataFrame, values: pd.Series) -> Panel:
    rows = rows.assign(x=values.astype(float)).sort_values("x")
    x, score, won = rows["x"].to_numpy(), rows["score"].to_numpy(float), (rows["verdict"] == Verdict.BETTER).to_numpy()
    marks: list[Mark] = [
        Line(x, rows["baseline_score"].to_numpy(float), MUTED, dashed=True),
        Line(x, score, _COLOR),
        Points(x[won], score[won], _COLOR, size=8),
        Points(x[~won], score[~won], _COLOR, size=8, hollow=True),
    ]
    if x[0] > 0 and x[-1] >= 100 * x[0]:
        return Panel(marks, x=Axis("log"))
    return Panel(marks, x=Axis("whole" if (x % 1 == 0).all() else "number"))


def _by_name(rows: pd.DataFrame) -> Panel:
    y, score, won = np.arange(len(rows)), rows["score"].to_numpy(float), (rows["verdict"] == Verdict.BETTER).to_numpy()
    marks: list[Mark] = [
        Line(rows["baseline_score"].to_numpy(float), y, MUTED, dashed=True),
        Points(score[won], y[won], _COLOR, size=8),
        Points(score[~won], y[~won], _COLOR, size=8, hollow=True),
    ]
    return Panel(marks, y=Axis(rows=[cut(value, _LONGEST_NAME) for value in rows["value"]]))
