"""Figures over time: the data, what the models fitted and predicted, and probabilities with their onsets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.figures.charts.layout import Chart, Panel
from epidsl.figures.charts.marks import INK, MUTED, Band, Line, Mark, Points, Rule, Shade
from epidsl.figures.charts.scales import Axis
from epidsl.figures.content import Figure, evenly, names, sentences
from epidsl.report.data import MOST_SERIES, ReportData, positions, time_axis
from epidsl.report.score_tables import onset_rows

_MOST_STEPS = 800
_LEAST_PAST = 30
_MOST_MODELS = 12

Columns = dict[str, Array]


def _columns(rows: pd.DataFrame) -> Columns:
    """As arrays, since a dozen panels would spend their time in pandas."""
    return {str(name): values.to_numpy() for name, values in rows.items()} | {"at": positions(rows["time"])}


def _where(columns: Columns, rows: Array) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _outline(values: Array) -> Array:
    """The rows that keep a long line's shape: the lowest and highest of each stretch."""
    if len(values) <= _MOST_STEPS:
        return np.arange(len(values))
    stretches = np.array_split(np.arange(len(values)), _MOST_STEPS // 2)
    return np.unique([rows[np.argmin(np.nan_to_num(sign * values[rows], nan=np.inf))] for rows in stretches for sign in (1, -1)])


def _largest(digest: ReportData, shown: int) -> str:
    return f"These are the {shown} largest of {len(digest.largest):,} series." * (shown < len(digest.largest))


def _y_axis(observed: Array, predicted: Array) -> Axis:
    """A wild forecast or interval may leave the panel, rather than flatten everything else."""
    if not len(observed := observed[np.isfinite(observed)]):
        return Axis()
    low, high = float(observed.min()), float(observed.max())
    room = (high - low) or abs(high) or 1
    reach = np.clip(np.append(predicted[np.isfinite(predicted)], [low, high]), low - 4 * room, high + 4 * room)
    return Axis(include=[0] if 0 < low < room else [], within=(reach.min() - 0.6 * room, reach.max() + 0.6 * room))


def _observations(seen: Columns, small: bool) -> list[Mark]:
    at, values = seen["at"], np.where(seen["filled"], np.nan, seen["value"])
    marks: list[Mark] = [Line(at, values, INK, 1.1 if small else 1.3)]
    marks += [Points(at, values, INK, 3.2 if small else 4.5)] * (len(at) <= (45 if small else 110))
    return [*marks, Points(at[seen["filled"]], seen["value"][seen["filled"]], MUTED, 5.5, hollow=True)]


def data(digest: ReportData, target: str) -> Iterator[Figure]:
    """Only when the other figures cannot show all of it."""
    history = digest.history[digest.history["target"] == target]
    columns, own = _columns(history), _columns(digest.rows[digest.rows["target"] == target])
    rows = [np.flatnonzero(columns["series"] == name) for name in digest.shown]
    starts = (_start(columns["at"][r], _where(own, own["series"] == name)) for r, name in zip(rows, digest.shown, strict=True))
    if not any((columns["at"][r] < start).any() for r, start in zip(rows, starts, strict=True)):
        return
    rows = [r[_outline(columns["value"][r])] for r in rows]
    panels = [
        Panel(_observations(seen, len(rows) > 1), time_axis(history["time"]), _y_axis(seen["value"], seen["value"]), name)
        for seen, name in zip((_where(columns, r) for r in rows), digest.shown, strict=True)
        if len(seen["at"])
    ]
    drawn = history.take(np.concatenate(rows))
    legend: dict[str, Mark] = {
        "observed": Line((), (), INK, 2),
        "filled in, and never scored": Points((), (), MUTED, 5.5, hollow=True),
    }
    chart = Chart(panels, y_label=target, legend=legend if drawn["filled"].any() else {}, height=160 if len(panels) == 1 else 95)
    caption = sentences(
        "Look for breaks, gaps and changes in reporting, which no model here knows of.", _largest(digest, len(rows))
    )
    yield Figure(digest.of_target("data", target, "-"), f"The whole record of {target}", caption, chart, drawn)


def _start(times: Array, own: Columns) -> float:
    """Where a panel begins, so that a long past leaves room for the predictions."""
    ahead = np.unique(own["at"][(own["part"] != "train") & np.isfinite(own["at"])])
    past = times[times < ahead[0]] if len(ahead) else times
    kept = max(_LEAST_PAST, len(ahead)) if len(ahead) else _MOST_STEPS
    steps = np.union1d(past[-kept:], ahead)
    return float(steps[-_MOST_STEPS:][0]) if len(steps) else -np.inf


def _paths(digest: ReportData, own: Columns) -> list[Columns]:
    """The rows of each line. A test has one for each origin, if they do not overlap, or else one line through all."""
    test, future = _where(own, own["part"] == "test"), _where(own, np.isin(own["part"], ["future", "apply"]))
    # The last origins of a test may reach past the data, where the final forecast takes over.
    test = _where(test, test["at"] < own["at"][own["part"] == "future"].min(initial=np.inf))
    if digest.goal.task != "forecast" or not (test["horizon"] > 1).any():
        return [_where(test, np.argsort(test["at"], kind="stable")), future]
    paths: list[Array] = []
    for rows in reversed(np.split(np.arange(len(test["at"])), np.flatnonzero(test["origin"][1:] != test["origin"][:-1]) + 1)):
        if not paths or test["at"][rows[-1]] < test["at"][paths[-1][0]]:
            paths.append(rows)
    return [*(_where(test, rows) for rows in paths), future]


def _marks(digest: ReportData, seen: Columns, own: Columns, model: str, small: bool) -> list[Mark]:
    color, bands = digest.colors[model], list(digest.intervals.values())
    train, test = _where(own, np.isin(own["part"], ["train", "validate"])), _where(own, own["part"] == "test")
    under: list[Mark] = []
    if len(tested := test["at"][np.isfinite(test["observed"])]):
        half = np.diff(np.unique(own["at"])).min(initial=np.inf) / 2 if np.ptp(own["at"]) else 0
        under.append(Shade(tested.min() - half, tested.max() + half))
    train = _where(train, np.argsort(train["at"], kind="stable"))
    train = _where(train, train["at"] < test["at"].min(initial=np.inf))
    paths = _paths(digest, own)
    under += [Band(path["at"], path[low], path[high], color) for path in paths for low, high in bands]
    under.append(Line(train["at"], train["predicted"], color, 1.2, dashed=True))
    stand_ins = Points(own["at"][own["fallback"]], own["predicted"][own["fallback"]], color, 6, hollow=True)
    return [*under, *_observations(seen, small), *_strokes(paths, color, 2), stand_ins]


def _strokes(paths: list[Columns], color: str, thickness: float) -> list[Mark]:
    return [Line(path["at"], path["predicted"], color, thickness if len(path["at"]) > 1 else 2.5 * thickness) for path in paths]


def _drawn(digest: ReportData, target: str, pairs: Sequence[tuple[str, str]], rival: str = "") -> tuple[Chart, pd.DataFrame]:
    """A panel for each model and series, and the rows behind them. A `rival` adds its predictions to each."""
    by_model = len({model for model, _ in pairs}) > 1
    rows = digest.rows[(digest.rows["target"] == target) & digest.rows["time"].notna()]
    columns, history = _columns(rows), _columns(digest.history[digest.history["target"] == target])
    panels, used = [], np.zeros(len(rows), bool)
    for model, series in pairs:
        seen, of_series = _where(history, history["series"] == series), columns["series"] == series
        start = _start(seen["at"], _where(columns, of_series))
        seen, in_view = _where(seen, seen["at"] >= start), of_series & (columns["at"] >= start)
        own, ahead = in_view & (columns["model"] == model), in_view & (columns["part"] != "train")
        used |= own | (other := ahead & (columns["model"] == rival))
        marks = _marks(digest, seen, _where(columns, own), model, small=len(pairs) > 1)
        marks += _strokes(_paths(digest, _where(columns, other)), digest.colors[rival], 1.3) if rival else []
        y = _y_axis(seen["value"], columns["predicted"][ahead if by_model else ahead & (own | other)])
        title = model if by_model else series * (len(pairs) > 1)
        panels.append(Panel(marks, time_axis(rows["time"]), y, title, "fallback" * bool(columns["fallback"][own].any())))
    key, parts = MUTED if by_model else digest.colors[pairs[0][0]], set(columns["part"][used])
    legend: dict[str, Mark] = {"observed": Line((), (), INK, 2)}
    legend |= {"fitted": Line((), (), key, 1.2, dashed=True)} if "train" in parts else {}
    if parts - {"train"}:
        legend["predicted" if by_model else pairs[0][0]] = Line((), (), key, 2)
        legend |= {rival: Line((), (), digest.colors[rival], 1.3)} if rival else {}
    legend |= {f"{width} interval": Band((), (), (), key, 0.17 + 0.15 * i) for i, width in enumerate(digest.intervals)}
    legend |= {"test period": Shade(0, 0)} if "test" in parts else {}
    legend |= {"fallback": Points((), (), key, hollow=True)} if columns["fallback"][used].any() else {}
    legend |= {"filled in": Points((), (), MUTED, 5.5, hollow=True)} if history["filled"].any() else {}
    chart = Chart(panels, y_label=target, legend=legend, columns=2 if len(pairs) in (2, 4) else 3, share_y=by_model)
    return chart, rows[used]


def _cut(chart: Chart) -> str:
    beyond = ((panel.values(1) < panel.y.within[0]) | (panel.values(1) > panel.y.within[1]) for panel in chart.panels)
    return "What lies far from the data is cut off at the edge." * any(values.any() for values in beyond)


def predictions(digest: ReportData, target: str) -> Iterator[Figure]:
    forecast, tested = digest.goal.task == "forecast", digest.scored("test", target)
    models, first = digest.ranked(target)[:_MOST_MODELS], digest.shown[0]
    name, noun = ("forecast", "Forecasts") if forecast else ("predictions", "Predictions")
    rolling = forecast and digest.rows.loc[digest.rows["part"] == "test", "origin"].nunique() > 1
    caption = sentences(
        "In the shaded period the model predicts values that it had not seen: judge it there." * tested,
        "Each stroke there is the forecast from one origin, and those that would overlap are left out."
        * (rolling and bool((digest.rows["horizon"] > 1).any())),
        "The dashed line is its final fit to values that it was trained on." * digest.scored("train", target),
        digest.known,
    )
    best, *others = digest.contenders(target)
    subject = f"{noun} of {target}" + f" in {first}" * bool(first)
    chart, rows = _drawn(digest, target, [(best, first)], others[-1] if others and others[-1] in digest.baselines else "")
    which = ", the best of the goal's models on the test" * (tested and len(digest.listed(target)) > 1)
    yield Figure(digest.of_target(name, target, "-"), f"{subject} by {best}{which}", sentences(caption, _cut(chart)), chart, rows)
    if len(digest.listed(target)) > 1:
        chart, rows = _drawn(digest, target, [(model, first) for model in models])
        caption = sentences("All are on one scale.", _cut(chart))
        title = f"{subject}, by model" + ", best first" * tested
        yield Figure(digest.of_target(f"{name}_by_model", target, "-"), title, caption, chart, rows)
    if len(digest.shown) > 1:
        chart, rows = _drawn(digest, target, [(best, series) for series in digest.shown])
        caption = sentences("Each series has its own scale.", _cut(chart), _largest(digest, len(digest.shown)))
        yield Figure(digest.of_target(f"{name}_by_series", target, "-"), f"{noun} of {target} by {best}", caption, chart, rows)


def probabilities(digest: ReportData) -> Iterator[Figure]:
    """The first training series, and a range of the others from the earliest onset to the latest."""
    models, threshold = digest.listed(digest.targets[0])[:4], getattr(digest.goal, "threshold", 0.5)
    onsets = onset_rows(digest)
    marked = set(zip(onsets["model"], names(onsets[digest.keys]), positions(onsets["time"]), strict=True))
    onsets = onsets[onsets["model"] == models[0]]
    onsets = onsets.drop_duplicates(digest.keys) if digest.keys else onsets.head(1)
    others = names(onsets[digest.keys])
    # Among many, one series without an onset stands for all such.
    choice = len(others) if len(others) < MOST_SERIES else min(onsets["time"].notna().sum() + 1, len(others))
    wanted = list(dict.fromkeys([digest.shown[0], *(others[row] for row in evenly(choice, MOST_SERIES - 1))]))
    rows = digest.rows_of(np.flatnonzero(pd.Index(digest.names(np.arange(len(digest.largest)))).isin(wanted)))
    rows = rows[rows["model"].isin(models) & rows["time"].notna()]
    # A row that was tested is shown as it was predicted then, not as the final fit saw it.
    rows = rows.take(np.argsort((rows["part"] == "train").to_numpy(), kind="stable")).drop_duplicates(["model", "series", "time"])
    columns, panels, used = _columns(rows), [], []
    x = replace(time_axis(rows["time"]), include=(columns["at"].min(), columns["at"].max()))
    for series in (series for series in wanted if (columns["series"] == series).any()):
        marks: list[Mark] = [Rule("y", threshold)]
        for model in reversed(models):
            own = np.flatnonzero((columns["series"] == series) & (columns["model"] == model))
            own = own[np.argsort(columns["at"][own], kind="stable")]
            onset = own[[(model, series, time) in marked for time in columns["at"][own]]]
            used.append(own := own[_outline(columns["predicted"][own])])
            marks.append(Line(columns["at"][own], columns["predicted"][own], digest.colors[model], 1.6))
            marks.append(Points(columns["at"][onset], columns["predicted"][onset], digest.colors[model], 8))
        marks.insert(0, Band(columns["at"][own], 0 * own, np.where(columns["observed"][own] == 1, 1, np.nan), INK, 0.07))
        note = "trained on" * bool((columns["part"][own] == "train").any())
        panels.append(Panel(marks, x, Axis("percent", (0, 1)), series, note))
    legend: dict[str, Mark] = {model: Line((), (), digest.colors[model]) for model in models}
    legend |= {"onset": Points((), (), MUTED, 8), "threshold": Rule("y", 0), "labelled true": Shade(0, 0)}
    caption = sentences(
        "An onset is a time at which a probability rises through the threshold. One that falls back soon after is a weak signal.",
        f"The series range from the earliest onset to the latest, among {len(others):,}." * (len(others) >= MOST_SERIES),
    )
    chart = Chart(panels, y_label="probability", legend=legend, height=110 * (len(panels) > 2), share_y=True)
    yield Figure(
        "probabilities", f"Probability of {digest.targets[0]} over time", caption, chart, rows.take(np.concatenate(used))
    )
