"""Figures that judge the models: their errors over seeds, horizons and series, and what is left in their residuals."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from epidsl.evaluation.findings import METRIC_NAMES
from epidsl.figures.charts.layout import Chart, Panel
from epidsl.figures.charts.marks import FAINT, MUTED, Band, Line, Mark, Points, Rule, Segments
from epidsl.figures.charts.scales import Axis
from epidsl.figures.content import Figure, evenly, sentences, stated_p
from epidsl.report.data import ReportData

_MOST_MODELS = 9
_MOST_NAMED_SERIES = 30
_MOST_POINTS = 1500


def _lines(digest: ReportData, models: list[str]) -> dict[str, Mark]:
    return {model: Line((), (), digest.colors[model], dashed=model == digest.yardstick) for model in models}


def seeds(digest: ReportData, target: str) -> Iterator[Figure]:
    repeats = digest.result.tables["seeds"]
    if (repeats := repeats[repeats["target"] == target]).empty:
        return
    models, metric = digest.ranked(target), METRIC_NAMES[digest.main_metric]
    scores = [digest.score(target, model) for model in models]
    marks: list[Mark] = [Rule("x", digest.score(target, digest.yardstick))]
    for row, (model, score) in enumerate(zip(models, scores, strict=True)):
        own = repeats.loc[repeats["model"] == model, "value"].to_numpy()
        marks.append(Points(own, row + 0.2 * np.sin(2.4 * np.arange(len(own))), digest.colors[model], 5, opacity=0.55))
        marks.append(Segments(score, row - 0.36, score, row + 0.36, digest.colors[model], 3))
    chart = Chart([Panel(marks, Axis(include=[0]), Axis(rows=models))], f"test {metric}", height=26 * len(models))
    caption = (
        "A dot is one seed, and a bar is the model's score, from the median of its seeds' predictions. "
        "Where two models' dots overlap, one seed of each could rank them either way."
    )
    data = pd.concat([repeats, pd.DataFrame({"model": models, "target": target, "metric": digest.main_metric, "value": scores})])
    yield Figure(digest.of_target("seeds", target, "-"), digest.of_target("Spread over seeds", target), caption, chart, data)


def _test_errors(digest: ReportData, target: str) -> pd.DataFrame:
    """`model`, `series`, `horizon` and the size of the `error`, on the rows that the scores count: those that all predict."""
    predictions = digest.predictions
    tested = np.flatnonzero(((predictions["part"] == "test") & (predictions["target"] == target)).to_numpy())
    rows = predictions[["model", "horizon", "observed", "predicted"]].take(tested)
    # Every model has the same test rows, in the same order.
    errors = (rows["predicted"] - rows["observed"]).abs().to_numpy().reshape(rows["model"].nunique(), -1)
    shared = np.tile(np.isfinite(errors[np.isfinite(errors).any(axis=1)]).all(axis=0), len(errors))
    return rows[["model", "horizon"]].assign(series=digest.series[tested], error=errors.ravel())[shared].dropna(subset="error")


def breakdowns(digest: ReportData, target: str) -> Iterator[Figure]:
    errors, models = _test_errors(digest, target), digest.ranked(target)[:_MOST_MODELS]
    if digest.goal.task == "forecast" and errors["horizon"].nunique() > 1:
        yield _by_horizon(digest, errors, models)
    if errors["series"].nunique() > 1:
        yield from _by_series(digest, target, errors, [model for model in models if model != digest.yardstick])


def _by_horizon(digest: ReportData, errors: pd.DataFrame, models: list[str]) -> Figure:
    means = errors.groupby(["model", "horizon"], as_index=False)["error"].agg(mae="mean", n="size")
    marks: list[Mark] = []
    for model in reversed(models):
        own, color = means[means["model"] == model], digest.colors[model]
        marks.append(Line(own["horizon"], own["mae"], color, dashed=model == digest.yardstick))
        marks += [Points(own["horizon"], own["mae"], color, 5)] * (len(own) <= 30)
    caption = sentences(
        f"A model is useful as far ahead as its line stays below {digest.yardstick}'s.",
        "Each point is a single error, so the lines are rough." * bool(means["n"].max() == 1),
    )
    chart = Chart([Panel(marks, Axis("whole"), Axis(include=[0]))], "steps ahead", "test MAE", _lines(digest, models), height=190)
    return Figure("error_by_horizon", "Error by horizon", caption, chart, means)


def _by_series(digest: ReportData, target: str, errors: pd.DataFrame, models: list[str]) -> Iterator[Figure]:
    means = errors.groupby(["series", "model"])["error"].mean().unstack()
    models = [model for model in models if model in means]
    if digest.yardstick not in means or not models or not (usable := means[digest.yardstick] > 0).any():
        return
    ratios = means.loc[usable, models].div(means.loc[usable, digest.yardstick], axis=0).sort_values(models[0], kind="stable")
    label, ratio = f"test MAE, as a multiple of {digest.yardstick}'s", Axis("log", within=(0.01, 100))
    drawn = ratios.clip(*ratio.within)
    marks: list[Mark] = [Rule("x", 1)]
    if len(ratios) <= _MOST_NAMED_SERIES:
        marks += [
            Points(drawn[model], np.arange(len(drawn)), digest.colors[model], 8, opacity=0.85) for model in reversed(models)
        ]
        legend: dict[str, Mark] = {model: Points((), (), digest.colors[model], 8) for model in models}
        chart = Chart([Panel(marks, ratio, Axis(rows=digest.names(ratios.index)))], label, legend=legend)
        reading = f"Left of the dashed line, a model beat {digest.yardstick} in that series."
    else:
        ranks = evenly(len(ratios), 300)
        marks += [Line(np.sort(drawn[m])[ranks], (ranks + 1) / len(ratios), digest.colors[m]) for m in reversed(models)]
        chart = Chart(
            [Panel(marks, ratio, Axis("percent", (0, 1)))], label, "series at or below", _lines(digest, models), height=190
        )
        reading = f"Where a curve crosses the dashed line is the share of series in which that model beat {digest.yardstick}."
    caption = sentences(
        reading,
        f"{models[0]} did in {(ratios[models[0]] < 1).sum():,} of {len(ratios):,}.",
        f"Left out: {(~usable).sum():,} where {digest.yardstick} has no error." * (not usable.all()),
    )
    data = means.add_prefix("mae_").reset_index(drop=True)
    data.insert(0, "series", digest.names(means.index))
    yield Figure(
        digest.of_target("error_by_series", target, "-"), digest.of_target("Error by series", target), caption, chart, data
    )


def agreement(digest: ReportData, target: str) -> Iterator[Figure]:
    """Predicted against observed: a scatter, or for probabilities, their calibration."""
    part, predictions = "test" if digest.scored("test", target) else "train", digest.predictions
    rows = predictions.loc[(predictions["part"] == part) & (predictions["target"] == target), ["model", "observed", "predicted"]]
    by_model = dict(list(rows.dropna().groupby("model")))
    if not (models := [model for model in digest.contenders(target)[:_MOST_MODELS] if model in by_model]):
        return
    where = "on the test rows" if part == "test" else "on the training rows, which is not accuracy"
    if digest.goal.task == "classify":
        if part == "test":
            yield _calibration(digest, pd.concat([by_model[model] for model in models]), models)
        return
    shown = [by_model[model].take(evenly(len(by_model[model]), _MOST_POINTS)) for model in models]
    ends = [rows["observed"].min(), rows["observed"].max()]
    panels = [
        Panel(
            [Line(ends, ends, FAINT, 1), Points(own["observed"], own["predicted"], digest.colors[m], 4.5, opacity=0.7)], title=m
        )
        for m, own in zip(models, shown, strict=True)
    ]
    caption = sentences(
        "Perfect predictions would lie on the diagonal. A cloud flatter than it misses the extremes.",
        f"{_MOST_POINTS:,} evenly spaced rows are shown." * (len(by_model[models[0]]) > _MOST_POINTS),
    )
    chart = Chart(panels, f"observed {target}", "predicted", columns=4 if len(panels) == 4 else 3, height=180, share_y=True)
    title = f"Predicted against observed {target}, {where}"
    yield Figure(digest.of_target("agreement", target, "-"), title, caption, chart, pd.concat(shown))


def _calibration(digest: ReportData, rows: pd.DataFrame, models: list[str]) -> Figure:
    bins = rows.groupby([rows["model"].to_numpy(), np.minimum(rows["predicted"].to_numpy() // 0.2, 4)])
    means = bins.agg(
        model=("model", "first"), predicted=("predicted", "mean"), observed=("observed", "mean"), n=("model", "size")
    )
    marks: list[Mark] = [Line((0, 1), (0, 1), FAINT, 1)]
    for model in reversed(models):
        own = means[means["model"] == model]
        marks += [mark(own["predicted"], own["observed"], digest.colors[model]) for mark in (Line, Points)]
    legend: dict[str, Mark] = {model: Points((), (), digest.colors[model]) for model in models}
    chart = Chart(
        [Panel(marks, Axis("percent"), Axis("percent"))], "predicted probability", "share that were true", legend, height=200
    )
    caption = "Rows are grouped into five bands of probability. On the diagonal, a probability means what it says."
    return Figure("calibration", "Calibration on the test rows", caption, chart, means)


def residuals(digest: ReportData, target: str) -> Iterator[Figure]:
    """Of the final fit to the largest series."""
    if (tests := digest.result.tables.get("residuals")) is None:
        return
    series, details = digest.shown[0], digest.result.details["autocorrelations"]
    own = pd.Index(digest.called(tests)) == series
    if len(digest.targets) > 1 and len(tests):
        own &= (tests["target"] == target).to_numpy()
    row_of = {tests["model"].iloc[row]: row for row in np.flatnonzero(own)}
    models = digest.contenders(target)[:_MOST_MODELS]
    panels, frames = [], []
    for model in (model for model in models if model in row_of):
        test, (count, values) = tests.iloc[row_of[model]], details.iloc[row_of[model]]
        lags, chance = np.arange(1, len(values) + 1), 1.96 / np.sqrt(count)
        bars = Segments(lags, 0, lags, values, digest.colors[model], min(90 / len(lags), 7))
        marks: list[Mark] = [Band((0.5, len(lags) + 0.5), [-chance] * 2, [chance] * 2, MUTED, 0.13), bars]
        panels.append(Panel(marks, Axis("whole"), Axis(include=(-0.5, 0.5)), model, f"Ljung-Box {stated_p(test['p_value'])}"))
        summary = {"n": count, "ljung_box": test["statistic"], "df": test["df"], "p_value": test["p_value"]}
        frames.append(pd.DataFrame({"model": model, "lag": lags, "autocorrelation": values} | summary))
    if panels:
        untested = ", ".join(model for model in models if model not in row_of)
        caption = sentences(
            "Of the final fit's own innovations, on the scale that it was fitted on. Bars outside the grey band, or a small p, "
            "point to a pattern that the model missed. The test covers the lags shown, and allows for fitted parameters.",
            f"Left out, because the residuals are too few or do not vary: {untested}." if untested else "",
        )
        title = digest.of_target(f"Residual autocorrelation in {series}" if series else "Residual autocorrelation", target)
        chart = Chart(panels, "lag", height=100, share_y=True)
        yield Figure(digest.of_target("autocorrelation", target, "-"), title, caption, chart, pd.concat(frames))
