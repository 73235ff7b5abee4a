"""Says in plain words what a goal's test showed, and checks its `expect` claims."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from epidsl.diagnostics import Record
from epidsl.goals.base import Verdict
from epidsl.ir.base import Node
from epidsl.ir.expressions import Column
from epidsl.ir.goals import ModelGoal, Score
from epidsl.ir.printing import to_text
from epidsl.tables import Table

_METRIC_NAMES = {"mae": "MAE", "brier": "Brier score"}


def figure(value: float) -> str:
    """Four significant digits, and whole thousands in full."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def findings(goal: ModelGoal, metrics: pd.DataFrame, comparisons: pd.DataFrame, baselines: Collection[str]) -> list[str]:
    if not (metrics["part"] == "test").any():
        cause = (
            "the goal has `test = none`"
            if getattr(goal, "test", None) is None
            else "no test row has both an observation and predictions"
        )
        return [f"Not evaluated: {cause}, so nothing here shows how accurate the models are."]
    tested = metrics[metrics["part"] == "test"]
    scores = {(row.model, row.target, row.metric): row.value for row in tested.itertuples()}
    listed = [entrant.name for entrant in goal.models]
    sentences = []
    for target in (target.column.name for target in goal.target):
        rows = comparisons[(comparisons["target"] == target) & comparisons["model"].isin(listed)].sort_values(
            "difference", kind="stable"
        )
        for row in rows.itertuples():
            own, yardstick = (scores[name, target, row.metric] for name in (row.model, row.baseline))
            rivals = [
                name
                for name in baselines
                if name not in (row.model, row.baseline) and scores.get((name, target, row.metric), np.inf) <= own
            ]
            outcome = f"{row.model} {'beat' if own < yardstick else 'did not beat'} {row.baseline}"
            outcome += f", but not {' or '.join(rivals)}" if rivals and own < yardstick else ""
            outcome += f" on {target}" if len(goal.target) > 1 else ""
            sentences.append(
                f"{outcome}: test {_METRIC_NAMES[row.metric]} {figure(own)} against {figure(yardstick)}. {_chance(row)}"
            )
    return sentences or ["Only baselines were tested."]


def _chance(row: pd.Series) -> str:
    if np.isnan(row.p_value):
        return "There are too few test points to tell whether that is chance."
    p = "p < 0.001" if row.p_value < 0.001 else f"p = {row.p_value:.2g}"
    return f"That {'could be' if row.verdict == 'no clear difference' else 'is unlikely to be'} chance (Diebold-Mariano {p})."


def verdicts(goal: ModelGoal, metrics: pd.DataFrame) -> Iterator[Verdict]:
    """A claim about a score that is undefined does not hold."""
    tested = {(row.model, row.target, row.metric): row.value for row in metrics[metrics["part"] == "test"].itertuples()}

    def as_columns(node: Node) -> Node:
        return Column(name=to_text(node)) if isinstance(node, Score) else node.mapped(as_columns)

    for claim in goal.expect:
        values = {
            to_text(s): tested.get((s.model, s.target or goal.target[0].column.name, s.metric), np.nan) for s in claim.walk(Score)
        }
        table = Table.of({name: pd.Series([value], dtype=float) for name, value in values.items()}, 1, Record())
        holds = table.flags(claim.mapped(as_columns).condition)[0] == 1 and not np.isnan(list(values.values())).any()
        evidence = ", ".join(f"{name} is {'undefined' if np.isnan(value) else figure(value)}" for name, value in values.items())
        yield Verdict(to_text(claim), bool(holds), evidence)
