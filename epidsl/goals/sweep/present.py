"""The section of a `sweep` goal: the score at each swept value. Each repeat has a section of its own."""

from __future__ import annotations

from epidsl.evaluation.findings import METRIC_NAMES
from epidsl.figures.content import TextTable, preview
from epidsl.figures.formatting import left_out, number
from epidsl.goals.base import GoalResult
from epidsl.goals.modelling.sweep_figure import sweep_figures
from epidsl.goals.modelling.sweeps import SCORES
from epidsl.goals.presenting import PREVIEW_ROWS, Occasion, Section


def present(result: GoalResult, occasion: Occasion) -> Section:
    scores = result.details.get(SCORES)
    if scores is None or scores.empty:
        name, frame = next(iter(result.tables.items()), ("", None))
        rows = min(occasion.rows, PREVIEW_ROWS)
        return Section(answer=[] if frame is None else [preview("", frame, rows, occasion.letters, f"{name}.csv")])
    shown = scores.head(occasion.rows)
    columns = {"value": list(shown["value"]), "model": list(shown["model"])}
    if scores["target"].nunique() > 1:
        columns["target"] = list(shown["target"])
    columns |= {
        "metric": [METRIC_NAMES.get(metric, metric) for metric in shown["metric"]],
        "score": [number(score) for score in shown["score"].astype(float)],
        "baseline's": [number(score) for score in shown["baseline_score"].astype(float)],
        "verdict": list(shown["verdict"]),
    }
    title, note = f"Test scores by {scores['setting'].iloc[0]}", left_out(scores, "comparisons.csv", len(shown))
    table = TextTable(title, columns, ("score", "baseline's"), note, file="comparisons.csv")
    return Section(answer=[table] if occasion.brief else [*sweep_figures(result), table])
