"""Says in plain words what a goal's test showed, and checks its `expect` claims."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from epidsl.common.diagnostics import DiagnosticLog
from epidsl.data import Table
from epidsl.evaluation.comparison import Verdict
from epidsl.evaluation.scoring import Scoring
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.goals import ModelGoal, Score
from epidsl.language.ir.printing import to_text

METRIC_NAMES = {
    **{metric: metric.upper() for metric in ("mae", "rmse", "mape", "mase", "wis", "auc", "ppv")},
    **{metric: metric for metric in ("skill", "sensitivity", "specificity", "accuracy")},
    "smape": "sMAPE",
    "r2": "R²",
    "relative_wis": "rel. WIS",
    "log_wis": "log WIS",
    "wis_spread": "WIS spread",
    "wis_over": "WIS over",
    "wis_under": "WIS under",
    "coverage50": "in 50%",
    "coverage80": "in 80%",
    "coverage95": "in 95%",
    "brier": "Brier",
    "log_loss": "log loss",
}
_WHY_NO_TEST = {
    Verdict.TOO_FEW: "There are too few independent test points to tell whether that is chance.",
    Verdict.ONE_CLASS: "The test rows are all of one class, so they cannot show which tells the classes apart.",
    Verdict.DEPENDENT: "Neighbouring rows are alike, so a shuffled test is no evidence: use `test = last(n)`.",
    Verdict.PRETRAINED: "The test is not known to be dated after the pretrained model's release, so it may have been trained "
    "on these values.",
}


@dataclass(frozen=True)
class CheckedClaim:
    """One of a goal's `expect` claims."""

    claim: str
    holds: bool
    evidence: str


def figure(value: float) -> str:
    """Four significant digits, and whole thousands in full."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def findings(goal: ModelGoal, scoring: Scoring, comparisons: pd.DataFrame) -> list[str]:
    """A sentence for each listed model and target, the best model first. Its words follow the verdict."""
    if not scoring.test_scores:
        cause = "no test row has both an observation and predictions" if goal.tested else "the goal has `test = none`"
        return [f"Not evaluated: {cause}, so nothing here shows how accurate the models are."]
    compared = {(row.model, row.target): row for row in comparisons.itertuples()}
    listed, sentences = [named.name for named in goal.models], []
    for target in (target.column.name for target in goal.target):
        rows = [compared[model, target] for model in scoring.ranked(listed, target) if (model, target) in compared]
        sentences += [f"{_outcome(row, goal, scoring)} {_chance(row)}" for row in rows]
        if goal.true_or_false and rows:
            sentences[:0] = _cases_found(rows[0].model, target, goal.decision_threshold, scoring.metrics)
    return sentences or ["Only baselines were tested."]


def _outcome(row: Any, goal: ModelGoal, scoring: Scoring) -> str:
    unproven = "is not clearly ahead of" if row.difference < 0 else "did not beat"
    verb = {Verdict.BETTER: "beat", Verdict.WORSE: "did worse than"}.get(row.verdict, unproven)
    among = ", the best baseline" if len(set(scoring.baselines) - {row.model}) > 1 else ""
    of_target = f" for {row.target}" if len(goal.target) > 1 else ""
    own, other = (figure(scoring.test_scores[name, row.target, row.metric]) for name in (row.model, row.baseline))
    return f"{row.model} {verb} {row.baseline}{among}: test {METRIC_NAMES[row.metric]}{of_target} {own} against {other}."


def _chance(row: Any) -> str:
    if row.verdict in _WHY_NO_TEST:
        return _WHY_NO_TEST[row.verdict]
    p = "p < 0.001" if row.p_holm < 0.001 else f"p = {row.p_holm:.2g}"
    allowance = ", allowing for the number of tests" if row.p_holm > max(row.p_value, 0.001) else ""
    return f"That {'could be' if row.verdict == Verdict.UNCLEAR else 'is unlikely to be'} chance ({p}{allowance})."


def _cases_found(model: str, target: str, threshold: float, metrics: pd.DataFrame) -> list[str]:
    """In counts, since a rare outcome is mostly predicted right by never predicting it."""
    rows = metrics[(metrics["part"] == "test") & (metrics["model"] == model) & (metrics["target"] == target)].set_index("metric")
    true, false, flagged = (int(rows.loc[metric, "n"]) for metric in ("sensitivity", "specificity", "ppv"))
    found = round(true * rows.loc["sensitivity", "value"]) if true else 0
    return [
        f"At a threshold of {threshold:g}, {model} found {found:,} of the {true:,} true rows in the test, "
        f"and wrongly flagged {flagged - found:,} of the {false:,} false ones."
    ]


def checked_claims(goal: ModelGoal, scoring: Scoring) -> Iterator[CheckedClaim]:
    """A claim about a score that is undefined does not hold."""
    tested = scoring.test_scores

    def as_columns(node: Node) -> Node:
        return Column(name=to_text(node)) if isinstance(node, Score) else node.mapped(as_columns)

    for claim in goal.expect:
        values = {
            to_text(s): tested.get((s.model, s.target or goal.target[0].column.name, s.metric), np.nan) for s in claim.walk(Score)
        }
        table = Table.of({name: pd.Series([value], dtype=float) for name, value in values.items()}, 1, DiagnosticLog())
        holds = table.flags(claim.mapped(as_columns).condition)[0] == 1 and not np.isnan(list(values.values())).any()
        evidence = ", ".join(f"{name} is {'undefined' if np.isnan(value) else figure(value)}" for name, value in values.items())
        yield CheckedClaim(to_text(claim), bool(holds), evidence)
