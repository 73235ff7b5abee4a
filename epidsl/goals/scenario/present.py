"""The section of a `scenario`: the totals, and the difference row by row."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.figures.chart import (
    MUTED,
    PALETTE,
    Axis,
    Band,
    Chart,
    Line,
    Mark,
    Panel,
    Points,
    Rule,
    Segments,
    positions,
    time_axis,
)
from epidsl.figures.content import Figure, TextTable
from epidsl.figures.formatting import evenly, left_out, names, numbers, sentences
from epidsl.goals.base import GoalResult
from epidsl.goals.presenting import Occasion, Section
from epidsl.goals.scenario.plan import MEASURES

_MOST_PANELS = 6
_MOST_POINTS = 300
_COLOR = PALETTE[1]


def present(result: GoalResult, occasion: Occasion) -> Section:
    labels = occasion.labels(result.goal, result.keys)
    totals, rows = (_named(result.tables[name], result.keys, labels) for name in ("totals", "differences"))
    table = _totals(totals, occasion)
    if occasion.brief:
        return Section(answer=[table])
    largest = totals.loc[totals["difference"].abs().nlargest(_MOST_PANELS).index, "series"]
    groups = {name: rows[rows["series"] == name] for name in largest}
    which = f"These are the {len(groups)} largest differences, of {len(totals):,} series." if len(totals) > len(groups) else ""
    if "time" not in rows:
        return Section(answer=[table, _by_baseline(groups, which)])
    return Section(answer=[table, _over_time(groups, which)], evidence=[_levels(groups, which)])


def _named(frame: pd.DataFrame, keys: tuple[str, ...], labels: dict[str, str]) -> pd.DataFrame:
    """With one column `series` in place of the keys and the target."""
    naming = [name for name in (*keys, "target") if name in frame]
    series = [labels.get(name, name) for name in names(frame[naming])] if naming else ""
    return frame.drop(columns=naming).assign(series=series)


def _totals(totals: pd.DataFrame, occasion: Occasion) -> TextTable:
    shown = totals.head(occasion.rows)
    measures = {name: numbers(shown[name], like=shown["baseline"]) for name in MEASURES[:2]}
    measures |= {name: numbers(shown[name], like=shown["difference"]) for name in MEASURES[2:] if totals[name].notna().any()}
    labels = {"series": shown["series"].tolist()} if totals["series"].any() else {}
    title = "Totals, with 95% intervals on the difference" if "lower" in measures else "Totals"
    return TextTable(title, labels | measures, measures, left_out(totals, "totals.csv", occasion.rows), file="totals.csv")


def _interval_note(rows: pd.DataFrame, mark: str) -> str:
    return f"The {mark} a 95% interval for the model's mean, and not for what is observed." if rows["lower"].notna().any() else ""


def _over_time(groups: dict[str, pd.DataFrame], which: str) -> Figure:
    panels, drawn = [], pd.concat(groups.values())
    for name, rows in groups.items():
        x = positions(rows["time"])
        marks: list[Mark] = [Rule("y", 0), Band(x, rows["lower"], rows["upper"], _COLOR), Line(x, rows["difference"], _COLOR)]
        marks += [Points(x, rows["difference"], _COLOR, 5)] if len(rows) < 20 else []
        panels.append(Panel(marks, time_axis(rows["time"]), title=name))
    caption = sentences(_interval_note(drawn, "band is"), which)
    return Figure("difference", "The difference that the change makes", caption, Chart(panels, y_label="difference"), drawn)


def _levels(groups: dict[str, pd.DataFrame], which: str) -> Figure:
    panels, legend = [], {}
    for name, rows in groups.items():
        x = positions(rows["time"])
        legend = {"baseline": Line(x, rows["baseline"], MUTED), "changed": Line(x, rows["changed"], _COLOR)}
        panels.append(Panel(list(legend.values()), time_axis(rows["time"]), title=name))
    chart = Chart(panels, y_label="predicted", legend=legend)
    return Figure("predictions", "With and without the change", which, chart, pd.concat(groups.values()))


def _by_baseline(groups: dict[str, pd.DataFrame], which: str) -> Figure:
    panels, parts = [], []
    for name, every in groups.items():
        rows = every.iloc[np.argsort(every["baseline"].to_numpy())[evenly(len(every), _MOST_POINTS)]]
        x = rows["baseline"]
        marks: list[Mark] = [Segments(x, rows["lower"], x, rows["upper"], _COLOR, 0.4), Points(x, rows["difference"], _COLOR, 4)]
        panels.append(Panel([Rule("y", 0), *marks], Axis(), title=name))
        parts.append(rows)
    drawn = pd.concat(parts)
    thinned = f"At most {_MOST_POINTS} rows are drawn." if len(drawn) < sum(map(len, groups.values())) else ""
    caption = sentences("Each point is a row.", _interval_note(drawn, "stroke is"), thinned, which)
    return Figure("difference", "The difference that the change makes", caption, Chart(panels, "baseline", "difference"), drawn)
