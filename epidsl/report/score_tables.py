"""A modelling goal's tables: the ranking, the other scores, the forecast and the onsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from epidsl.common.diagnostics import counted, listing
from epidsl.evaluation.comparison import Verdict
from epidsl.evaluation.findings import METRIC_NAMES
from epidsl.figures.content import (
    EMPTY,
    Listed,
    evenly,
    left_out,
    listed,
    names,
    numbers,
    sentences,
    stated_p,
    texts,
    whole_percent,
)
from epidsl.language.ir.goals import METRICS
from epidsl.report.data import ReportData, positions

_SHOWN = {
    "forecast": ("wis", "relative_wis", "mae", "coverage95"),
    "regress": ("mae", "rmse", "skill"),
    "classify": ("sensitivity", "specificity", "ppv", "brier", "auc"),
}
_SHARES = ("skill", "sensitivity", "specificity", "ppv", "accuracy", "coverage80", "coverage95")
_MEANINGS = {
    "mae": "MAE is the mean absolute error.",
    "brier": "The Brier score is the mean squared error of the probability.",
    "skill": "Skill is the share of {}'s error that a model removes.",
    "wis": "WIS, the weighted interval score, is like MAE but judges the intervals too.",
    "relative_wis": "Rel. WIS is a multiple of {}'s.",
    "sensitivity": "Sensitivity is the share of true rows that a model flags.",
    "specificity": "Specificity is the share of false rows that it does not.",
    "ppv": "PPV is the share of its flags that are right.",
    "coverage95": "“In 95%” is how often the 95% interval held the observation.",
}
_VERDICTS: dict[str, str] = {
    Verdict.TOO_FEW: "too few to tell",
    Verdict.UNCLEAR: "unclear",
    Verdict.ONE_CLASS: "one class only",
    Verdict.DEPENDENT: "dependent rows",
}


def _scores(digest: ReportData, target: str, models: Sequence[str], metrics: Sequence[str], part: str) -> dict[str, list[str]]:
    columns = {}
    for metric in metrics:
        values = np.array([digest.score(target, model, metric, part) for model in models])
        if metric in _SHARES:
            columns[METRIC_NAMES[metric]] = [whole_percent(value) for value in values]
        elif metric in ("mape", "smape"):
            columns[METRIC_NAMES[metric]] = [cell + "%" * (cell != EMPTY) for cell in numbers(values, 10 * values)]
        else:
            columns[METRIC_NAMES[metric]] = numbers(values, 5 if metric in ("relative_wis", "mase", "r2") else None)
    return columns


def _undefined(digest: ReportData, target: str, part: str, metrics: Sequence[str]) -> str:
    rows = digest.result.details["undefined"]
    rows = rows[(rows["target"] == target) & (rows["part"] == part) & rows["metric"].isin(metrics)]
    by_reason = {reason: [METRIC_NAMES[m] for m in own["metric"].unique()] for reason, own in rows.groupby("reason")}
    return sentences(*(f"No {' or '.join(which)}: {reason}." for reason, which in by_reason.items()))


def _verdict(verdict: str, p: float, brief: bool) -> str:
    return _VERDICTS.get(verdict, verdict) + ("" if brief or np.isnan(p) else f" ({stated_p(p)})")


def ranking(digest: ReportData, target: str, brief: bool = False) -> Listed:
    """Test scores only. `brief` leaves out the p-values and what the columns mean."""
    models, metrics, tables = digest.ranked(target), list(_SHOWN[digest.goal.task]), digest.result.tables
    if digest.rank_metric not in metrics:
        metrics.append(digest.rank_metric)
    scores = _scores(digest, target, models, metrics, "test")
    columns = {"model": models} | {name: cells for name, cells in scores.items() if set(cells) != {EMPTY}}
    seeds = {model: own["value"] for model, own in tables["seeds"][tables["seeds"]["target"] == target].groupby("model")}
    if seeds:
        ends = [seeds[model].agg(["min", "max"]) if model in seeds else None for model in models]
        typical = [digest.score(target, model) for model in models]
        columns[f"{METRIC_NAMES[digest.main_metric]} over seeds"] = [
            "" if pair is None else " to ".join(dict.fromkeys(numbers(pair, typical))) for pair in ends
        ]
    numeric = list(columns)[1:]
    compared = {row.model: row for row in tables["comparisons"].itertuples() if row.target == target}
    best = next((model for model in models if model in digest.baselines), digest.yardstick)
    verdicts = dict.fromkeys(digest.baselines, "baseline") | {
        model: _verdict(row.verdict, row.p_holm, brief) for model, row in compared.items() if row.baseline == best
    }
    failed = [model for model in models if np.isnan(digest.score(target, model))]
    columns[f"vs {best}"] = ["not fitted" if model in failed else verdicts.get(model, "") for model in models]
    sizes = tables["metrics"]
    size = int(sizes.loc[(sizes["part"] == "test") & (sizes["target"] == target), "n"].max())
    meanings = [_MEANINGS.get(metric, "").format(digest.yardstick) for metric in metrics if METRIC_NAMES[metric] in columns]
    if seeds:
        meanings.append("Over seeds is the range among single seeds.")
    note = sentences(*([] if brief else [*meanings, digest.known]), _undefined(digest, target, "test", metrics))
    title = digest.of_target(
        f"Test scores on {counted(size, 'held-out value')}, best {METRIC_NAMES[digest.rank_metric]} first", target
    )
    return Listed(title, columns, numeric, note, [digest.colors[model] for model in models])


def all_scores(digest: ReportData, target: str) -> Iterator[Listed]:
    titles = {
        "test": ("Every test score", ""),
        "validate": ("Scores on the validation rows", "These rows steered the training, so they flatter the models."),
        "train": ("Fit to the training rows", "This is not accuracy: a model can fit rows that it has seen, and predict badly."),
    }
    models = digest.ranked(target)
    for part, (title, warning) in titles.items():
        if digest.scored(part, target):
            present = {key[3] for key in digest.scores if key[:2] == (part, target)}
            metrics = [metric for metric in METRICS[digest.goal.task] if metric in present]
            columns = _scores(digest, target, models, metrics, part)
            note = sentences(warning, _undefined(digest, target, part, metrics))
            yield Listed(
                digest.of_target(title, target), {"model": models} | columns, columns, note, [digest.colors[m] for m in models]
            )


def forecast(digest: ReportData, most_models: int, most_series: int, most_rows: int) -> Iterator[Listed]:
    """The best models beside the best baseline, for the largest series."""
    target, shown = digest.targets[0], digest.shown[:most_series]
    contenders = digest.contenders(target)
    models = list(dict.fromkeys([*contenders[: most_models - 1], *contenders[-1:]]))
    future = digest.rows[(digest.rows["part"] == "future") & digest.rows["series"].isin(shown)]
    if future.empty:
        return
    steps = np.sort(future["horizon"].dropna().unique())
    future = future[future["horizon"].isin(steps[evenly(len(steps), max(most_rows // len(shown), 2))])]
    future = future.take(np.argsort(pd.Index(shown).get_indexer(future["series"]), kind="stable"))
    own = {model: future[future["model"] == model] for model in models}
    first, width = own[models[0]], next(iter(digest.intervals), "")
    labels = {", ".join(digest.keys): first["series"].mask(first["series"].duplicated(), "").tolist()} if digest.keys else {}
    columns = labels | {"time": texts(first["time"])}
    # Ten times the series' usual size leaves about three digits.
    typical = (10 * digest.history["value"].abs().groupby(digest.history["series"]).mean()).reindex(first["series"]).tolist()
    for model, rows in own.items():
        values = rows[["predicted", *digest.intervals.get(width, ())]].to_numpy()
        cells = [numbers(row, size if size > 0 else None) for row, size in zip(values, typical, strict=True)]
        columns[model if model not in columns else f"{model} (model)"] = [
            point + "*" * stood_in + (f" ({' to '.join(ends)})" if ends and EMPTY not in ends else "")
            for (point, *ends), stood_in in zip(cells, rows["fallback"], strict=True)
        ]
    bare = width and any(rows[digest.intervals[width][0]].isna().any() for rows in own.values())
    whole = len(shown) == len(digest.largest) and len(steps) == future["horizon"].nunique() and len(models) == len(digest.models)
    note = sentences(
        f"The {len(shown)} largest of {len(digest.largest):,} series." * (len(shown) < len(digest.largest)),
        "* A fallback: a baseline stands in." * any(rows["fallback"].any() for rows in own.values()),
        "Where an interval is missing, too few past errors were known to size it." * bool(bare),
        "The rest is in `predictions.csv`." * (not whole),
    )
    yield Listed(
        f"Forecast of {target}" + f", with {width} intervals" * bool(width), columns, list(columns)[-len(models) :], note
    )


def applied(digest: ReportData, most_models: int, most_rows: int) -> Iterator[Listed]:
    for target in digest.targets:
        rows = digest.predictions[(digest.predictions["part"] == "apply") & (digest.predictions["target"] == target)]
        models = digest.listed(target)[:most_models]
        if len(first := rows[rows["model"] == models[0]]):
            labels = first[[*digest.keys, *(name for name in ("time", "row") if name in first)]].head(most_rows)
            columns = {str(name): texts(values) for name, values in labels.dropna(axis=1, how="all").items()}
            values = {f"{m} predicts": numbers(rows.loc[rows["model"] == m, "predicted"].head(most_rows)) for m in models}
            title = f"{'Probability of' if digest.goal.task == 'classify' else 'Predicted'} {target} in the new rows"
            yield Listed(title, columns | values, values, left_out(first, "predictions.csv", most_rows))


def onset_rows(digest: ReportData) -> pd.DataFrame:
    """Those of the new series if there are any, else of the test, else of the training rows; the earliest first."""
    onsets = digest.result.tables["onsets"]
    part = next((part for part in ("apply", "test") if (onsets["part"] == part).any()), "train")
    rows = onsets[onsets["part"] == part]
    return rows.take(np.argsort(positions(rows["time"]), kind="stable"))


def onsets(digest: ReportData, most_models: int, most_rows: int, letters: int) -> Iterator[Listed]:
    """With any `letters` for a line, also the conditions on each day of onset."""
    rows, models = onset_rows(digest), digest.listed(digest.targets[0])[:most_models]
    if rows.empty:
        return
    own = {model: rows[rows["model"] == model] for model in models}
    first = own[models[0]]
    series = first.drop_duplicates(digest.keys) if digest.keys else first.head(1)
    called = names(series[digest.keys].head(most_rows))
    columns = {", ".join(digest.keys): called} if digest.keys else {}
    for model, found in own.items():
        events: dict[str, list[str]] = {}
        for name, time, status in zip(names(found[digest.keys]), texts(found["time"]), found["status"], strict=True):
            events.setdefault(name, []).append(time or status)
        columns[f"onsets by {model}"] = [listing(events[name], 3 if digest.keys else 8) for name in called]
    crossed = ", ".join(f"{found['time'].notna().sum():,} by {model}" for model, found in own.items())
    which = {"apply": "new rows", "test": "test rows", "train": "training rows"}[first["part"].iloc[0]]
    note = sentences(
        f"Onsets among {len(series):,} series: {crossed}." if len(series) > 1 else "",
        f"The {most_rows} series with the earliest are shown; `onsets.csv` has all." if len(series) > most_rows else "",
    )
    yield Listed(
        f"When the probability rises through {getattr(digest.goal, 'threshold', 0):g}, in the {which}", columns, (), note
    )
    day = first.loc[first["time"].notna(), [*digest.keys, "time", *first.loc[:, "status":].columns[1:]]]
    if letters and len(day):
        day = day.dropna(axis=1, how="all")
        yield listed(f"Conditions on the day of onset by {models[0]}", day, most_rows // 2, letters, "onsets.csv")
