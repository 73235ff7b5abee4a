"""Figures of how the final fits came about: searches, training, selection, tuning and warps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from epidsl.figures.charts.layout import Chart, Panel
from epidsl.figures.charts.marks import FAINT, INK, MUTED, Line, Mark, Points, Segments
from epidsl.figures.charts.scales import Axis
from epidsl.figures.content import Figure, evenly
from epidsl.report.data import MOST_SERIES, ReportData, positions, time_axis

_MOST_PANELS = 9
_MOST_POINTS = 200
_MOST_BARS = 20
_STEPS, _ERROR = Axis("whole"), Axis("log", within=(1e-12, np.inf))


def _line(rows: pd.DataFrame, x: str, y: str, color: str, thickness: float = 1.8, dashed: bool = False) -> Line:
    kept = evenly(len(rows), _MOST_POINTS)
    return Line(rows[x].to_numpy()[kept], rows[y].to_numpy()[kept], color, thickness, dashed)


def _ga(rows: pd.DataFrame, color: str) -> Panel:
    return Panel([_line(rows, "generation", "mean", color, 1.1, True), _line(rows, "generation", "best", color)], _STEPS, _ERROR)


def _mea(rows: pd.DataFrame, color: str) -> Panel:
    groups = reversed(list(rows.groupby(["group", "kind"])))
    lines = [
        _line(own, "round", "error", *((color, 1.5) if kind == "superior" else (FAINT, 1.2, True))) for (_, kind), own in groups
    ]
    return Panel(lines, _STEPS, _ERROR)


def _training(rows: pd.DataFrame, color: str) -> Panel:
    repeats = [own for _, own in rows[["epoch", "loss", "held_out"]].groupby(rows["repeat"])]
    lines = [_line(own, "epoch", "held_out", FAINT, 1.1, True) for own in repeats if own["held_out"].notna().any()]
    lines += [replace(_line(own, "epoch", "loss", color, 1.1), opacity=0.7) for own in repeats]
    return Panel(lines, Axis("whole" if rows["epoch"].max() >= 3 else "number"), _ERROR)


def _bars(labels: list[str], values: pd.Series, chosen: pd.Series, color: str) -> Panel:
    row = np.arange(len(labels))
    bars = [Segments(0, row, values.where(which), row, paint, 12) for which, paint in ((chosen, color), (~chosen, FAINT))]
    return Panel(bars, y=Axis(rows=labels))


def _selection(rows: pd.DataFrame, color: str) -> Panel:
    best = rows.head(_MOST_BARS)
    labels = [
        f"{row.input} (r = {row.correlation:z.2f})" if np.isfinite(row.correlation) else row.input for row in best.itertuples()
    ]
    by = rows["by"].iloc[0]
    note = (
        f"by {by}"
        + " (like dynamics, not relevance)" * (by == "ar_distance")
        + f", first {len(best)} of {len(rows):,}" * (len(best) < len(rows))
    )
    return replace(_bars(labels, best["score"], best["selected"], color), note=note)


def _tuning(rows: pd.DataFrame, color: str) -> Panel:
    best = rows.sort_values("loss", kind="stable").head(_MOST_BARS)
    note = f"best {len(best)} of {len(rows):,}" * (len(best) < len(rows))
    return replace(_bars(best["candidate"].tolist(), best["loss"], best["chosen"], color), note=note)


@dataclass(frozen=True)
class _Kind:
    panel: Callable[[pd.DataFrame, str], Panel]
    title: str
    caption: str
    x_label: str
    y_label: str = ""
    legend: Mapping[str, Mark] = field(default_factory=dict)
    tall: bool = False
    """Each model then has a figure of its own, which fits a printed page."""


_SOLID, _DASHED = Line((), (), MUTED), Line((), (), FAINT, 1.2, dashed=True)
_KINDS = {
    "selection": _Kind(
        _selection,
        "Selection of inputs",
        "The coloured inputs were chosen, and r is each one's correlation with the target. "
        "Where scores are close, other data would choose differently.",
        x_label="score",
        tall=True,
    ),
    "tuning": _Kind(
        _tuning,
        "Tuning",
        "The coloured one did best on rows held out of the training data. If the bars are alike, the choice matters little.",
        x_label="held-out error",
        tall=True,
    ),
    "ga": _Kind(
        _ga,
        "Search for starting weights by the genetic algorithm",
        "A best error that is still falling at the right edge means that more generations would find a better start.",
        x_label="generation",
        y_label="error (log scale)",
        legend={"best": _SOLID, "mean of the population": replace(_DASHED, color=MUTED)},
    ),
    "mea": _Kind(
        _mea,
        "Search for starting weights by mind evolution",
        "Each line is one group's best error. A temporary group that beats a superior one takes its place.",
        x_label="round",
        y_label="error (log scale)",
        legend={"superior groups": _SOLID, "temporary groups": _DASHED},
    ),
    "training": _Kind(
        _training,
        "Training",
        "Each line is one seed. This is the loss on scaled training rows, not accuracy: a network that nears zero has memorized "
        "them, and a regularized one may let it rise.",
        x_label="epoch",
        y_label="loss (log scale)",
        legend={"training rows": _SOLID, "held-out rows": _DASHED},
    ),
}


def _own(digest: ReportData, kind: str) -> pd.DataFrame:
    """Without the members of an ensemble that are also among the goal's models, which would be drawn twice."""
    rows = digest.result.details[kind]
    return rows[~rows["member"].isin(digest.models)]


def _title(model: str, member: str, series: str) -> str:
    return model + f": {member}" * bool(member) + f" in {series}" * bool(series)


def histories(digest: ReportData) -> Iterator[Figure]:
    """Of a model that is fitted to each series, the first series."""
    for name, kind in ((name, kind) for name, kind in _KINDS.items() if name in digest.result.details):
        firsts: dict[tuple[str, str], tuple[str, pd.DataFrame]] = {}
        for (model, member, series), rows in _own(digest, name).groupby(["model", "member", "series"], sort=False):
            firsts.setdefault((model, member), (series, rows))
        shown = [(model, member, series, rows) for (model, member), (series, rows) in firsts.items()][:_MOST_PANELS]
        if kind.tall:
            yield from (_history(digest, _name(name, *one[:2]), kind, [one]) for one in shown)
        elif shown:
            yield _history(digest, name, kind, shown)


def _name(kind: str, model: str, member: str) -> str:
    return "-".join(filter(None, (kind, model, member)))


def _history(digest: ReportData, name: str, kind: _Kind, shown: list[tuple[str, str, str, pd.DataFrame]]) -> Figure:
    panels = [
        replace(kind.panel(rows, digest.colors[model]), title=_title(model, member, series * (len(digest.shown) > 1)))
        for model, member, series, rows in shown
    ]
    data = pd.concat([rows for *_, rows in shown])
    legend = {} if "held_out" in data and data["held_out"].isna().all() else kind.legend
    chart = Chart(panels, kind.x_label, kind.y_label, legend, height=0 if kind.tall else 140)
    return Figure(name, kind.title, kind.caption, chart, data)


def warps(digest: ReportData) -> Iterator[Figure]:
    if "warp" not in digest.result.details:
        return
    parameters = digest.result.details["parameters"]
    for (model, member), rows in _own(digest, "warp").groupby(["model", "member"], sort=False):
        prefix, color, panels = f"{member}." * bool(member), digest.colors[model], []
        references, peaked = (
            dict(zip(digest.called(found), found["value"], strict=True))
            for name in ("reference", "peaked")
            for found in [parameters[(parameters["model"] == model) & (parameters["name"] == prefix + name)]]
        )
        for series, own in list(rows.groupby("series", sort=False))[:MOST_SERIES]:
            at, height = positions(own["time"]), own["warped"].max() / (own["reference"].max() or 1)
            marks = [Line(at, own["reference"] * height, FAINT, 1.5, True), Line(at, own["warped"], color, 2)]
            title = f"{series} like {references.get(series)}".lstrip()
            note = "not peaked" * (peaked.get(series) == 0)
            panels.append(Panel([*marks, Points(at, own["observed"], INK, 3)], time_axis(own["time"]), title=title, note=note))
        legend: dict[str, Mark] = {
            "observed": Points((), (), INK, 3),
            "warped": Line((), (), color, 2),
            "best reference": _DASHED,
        }
        caption = (
            "The reference keeps its own timing from its first day, and is drawn to the height of the warp. Values are those "
            "that the warp saw, after any transform. Before a series has peaked, its height and timing cannot be told apart."
        )
        title = f"{_title(model, member, '')}: each warp beside its reference"
        yield Figure(_name("warp", model, member), title, caption, Chart(panels, legend=legend), rows)
