"""What a sweep shows: the test score at each swept value, and whether the verdict is the same for all of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from epidsl.common.diagnostics import listing
from epidsl.evaluation.comparison import ALPHA, Verdict, holm
from epidsl.goals.base import GoalResult
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.sweeps import SweptSource

SCORES = "sweep"
"""The entry of a result's `details` with a row for each swept value: `sweep` (the model), `setting` and `value` (as typed,
with commas if several are swept), the columns of `comparisons`, `score` and `baseline_score`."""


def with_model_sweeps(result: GoalResult) -> GoalResult:
    """The result of a goal that fits models, led by what each of its `each(..)` models shows."""
    assert isinstance(result.goal, ModelGoal)
    swept = {model.name: model.source for model in result.goal.models if isinstance(model.source, SweptSource)}
    if not swept:
        return result
    compared = _listed_scores(result)
    parts = [
        compared[compared["model"] == name].assign(sweep=source.whole.name, **_swept_columns(source.values))
        for name, source in swept.items()
        if source.whole
    ]
    scores = pd.concat(parts, ignore_index=True)
    sentences = []
    for rows in _by_sweep(scores):
        sentences.append(_conclusion(rows, rows["verdict"] == Verdict.BETTER, name_target=len(result.goal.target) > 1))
        if len(rows) > 1:
            sentences.append(_about_the_best(rows, len(result.goal.models)))
    return replace(result, findings=[*dict.fromkeys(sentences), *result.findings], details=result.details | {SCORES: scores})


def study_sweep(repeats: Sequence[GoalResult], values: Sequence[Mapping[str, str]]) -> tuple[pd.DataFrame, list[str]]:
    """The scores and sentences for one goal of a repeated study. `values` has each repeat's swept params."""
    parts = [
        _listed_scores(repeat).assign(**_swept_columns(list(own.items()))) for repeat, own in zip(repeats, values, strict=True)
    ]
    if not (parts := [part for part in parts if len(part)]):
        return pd.DataFrame(), []
    scores = pd.concat(parts, ignore_index=True)
    # Where the model itself is swept, it has another name in each repeat.
    in_one_repeat = scores.groupby(["model", "target"])["value"].transform("size") == 1
    is_swept = len(parts) > 1 and not scores[in_one_repeat].duplicated(["value", "target"]).any()
    scores["sweep"] = scores["model"].mask(in_one_repeat & is_swept, "the swept model")
    better = scores["verdict"] == Verdict.BETTER
    clear_among_all = better & (holm(scores["p_value"].to_numpy(float)) < ALPHA)
    sentences = []
    for rows in _by_sweep(scores):
        # A claim about every value needs no allowance, since it fails if any one test does. Picking out some of them does.
        wins = better if better[rows.index].all() else clear_among_all
        sentence = _conclusion(rows, wins[rows.index], name_target=scores["target"].nunique() > 1)
        if (wins != better)[rows.index].any():
            sentence += f" That allows for all {len(scores):,} tests in the sweep, so it is stricter than each repeat's verdict."
        sentences.append(sentence)
    sentences.append(
        "A value that is picked by these scores is picked on the test. To let each fit choose a setting, use `tune`."
    )
    return scores, sentences


def _listed_scores(result: GoalResult) -> pd.DataFrame:
    """The listed models' rows of `comparisons`, each with its own and its baseline's test score."""
    assert isinstance(result.goal, ModelGoal)
    comparisons, metrics = result.tables["comparisons"], result.tables["metrics"]
    rows = comparisons[comparisons["model"].isin([model.name for model in result.goal.models])]
    tested = metrics[metrics["part"] == "test"].set_index(["model", "target", "metric"])["value"].to_dict()

    def scores_of(column: str) -> list[float | None]:
        return [tested.get(key) for key in zip(rows[column], rows["target"], rows["metric"], strict=True)]

    return rows.assign(score=scores_of("model"), baseline_score=scores_of("baseline"))


def _swept_columns(values: Sequence[tuple[str, str]]) -> dict[str, str]:
    return {"setting": ", ".join(name for name, _ in values), "value": ", ".join(value for _, value in values)}


def _by_sweep(scores: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (rows for _, rows in scores.groupby(["sweep", "target"], sort=False))


def _conclusion(rows: pd.DataFrame, wins: pd.Series, name_target: bool) -> str:
    first = rows.iloc[0]
    model = f"{first['sweep']} for {first['target']}" if name_target else first["sweep"]
    baseline = first["baseline"] if rows["baseline"].nunique() == 1 else "the best baseline"
    values = f"all {len(rows):,} values of `{first['setting']}`" if len(rows) > 1 else f"the one value of `{first['setting']}`"
    untested = ~rows["verdict"].isin([Verdict.BETTER, Verdict.WORSE, Verdict.UNCLEAR])
    if wins.all():
        return f"The conclusion holds for {values}: {model} beat {baseline} with each."
    if (rows["verdict"] == Verdict.WORSE).all():
        return f"The conclusion is the same for {values}: {model} did worse than {baseline} with each."
    if untested.all():
        return f"For {values}, the test cannot tell {model} from {baseline}: {first['verdict']}."
    if not wins.any():
        return f"The conclusion is the same for {values}: {model} did not clearly beat {baseline} with any."
    shown = rows["value"] if ", " not in first["setting"] else "(" + rows["value"] + ")"
    won, others = listing(shown[wins]), listing(shown[~wins])
    otherwise = "did worse" if (rows["verdict"][~wins] == Verdict.WORSE).all() else "not clearly"
    return f"The conclusion depends on `{first['setting']}`: {model} beat {baseline} with {won}, but {otherwise} with {others}."


def _about_the_best(rows: pd.DataFrame, tried: int) -> str:
    first = rows.iloc[0]
    allowance = f", and its p-value allows for the {tried:,} models tried" if rows["p_value"].notna().any() else ""
    return (
        f"The best value for {first['sweep']} is picked on the test, so its score flatters it{allowance}. "
        "To let each fit choose on its own training rows, write `tune` in place of `each`."
    )
