"""Tables and figures for `sample`, `prevalence` and `route`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.figures.charts.layout import Chart, Panel
from epidsl.figures.charts.marks import INK, MUTED, Labels, Mark, Points, Segments
from epidsl.figures.charts.scales import Axis
from epidsl.figures.content import (
    PALETTE,
    Figure,
    Listed,
    cut,
    evenly,
    left_out,
    listed,
    names,
    numbers,
    p_value,
    sentences,
    texts,
)
from epidsl.goals.base import GoalResult
from epidsl.goals.columns import digits_apart, percent
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.route import LatLon, Route
from epidsl.language.ir.survey import Prevalence, Sample

_MOST_AREAS = 50
_MOST_LABELS = 60
_ALARM, _OPEN = PALETTE[1], PALETTE[0]
_VERDICTS = {"high risk": _ALARM, "not cleared": _OPEN, "cleared": MUTED}


def sample_plan(result: GoalResult, rows: int, letters: int) -> Listed:
    """The draw is never shown: it names people, and reports are passed on."""
    goal, plan = result.goal, result.tables["plan"]
    assert isinstance(goal, Sample)
    keys = list(dict.fromkeys(column.name for column in (*goal.area, *goal.strata) if isinstance(column, Column)))
    if len(plan) <= rows or len(keys) < 2:
        return listed("People to sample in each stratum", plan[[*keys, "n"]], rows, letters, "plan.csv")
    totals = plan.groupby(keys[0], sort=False)["n"].agg(["size", "sum"]).head(rows)
    cells, title = {"strata": numbers(totals["size"])}, f"People to sample, by {keys[0]}"
    if crossed := len(keys) == 2 and plan[keys[1]].nunique() <= letters // 10:
        across = plan.pivot_table("n", keys[0], keys[1], "sum", sort=False).reindex(totals.index)
        cells = dict(zip(texts(across.columns.to_series()), (numbers(values) for _, values in across.items()), strict=True))
        title += f" and {keys[1]}"
    cells["in all"] = numbers(totals["sum"])
    note = "`plan.csv` has every stratum." * (not crossed or len(totals) < plan[keys[0]].nunique())
    return Listed(title, {keys[0]: texts(totals.index.to_series())} | cells, cells, note)


def _areas(result: GoalResult) -> pd.DataFrame:
    """Those at high risk first, then by prevalence. The index is still the row in `areas`."""
    areas = result.tables["areas"]
    verdict = np.select([areas["high_risk"], ~areas["cleared"]], list(_VERDICTS)[:2], "cleared")
    called = names(areas[list(result.keys)]) if result.keys else "all"
    rows = areas.drop(columns=list(result.keys)).assign(verdict=verdict)
    rows.insert(0, "area", called)
    return rows.sort_values(["high_risk", "prevalence"], ascending=False, kind="stable")


def _level(result: GoalResult) -> str:
    assert isinstance(result.goal, Prevalence)
    return percent(1 - result.goal.alpha, 6)


def _against_threshold(shown: pd.DataFrame) -> Iterator[list[str]]:
    """Each area's estimate, limits and threshold. They line up, but for a row that rounding would make read wrongly."""
    compared = shown[["prevalence", "lower", "upper"]].to_numpy()
    aligned = zip(*(numbers(100 * values, 1000 * shown["upper"].max()) for values in compared.T), strict=True)
    for values, threshold, cells in zip(compared, shown["threshold"], aligned, strict=True):
        row = [*(f"{cell}%" for cell in cells), percent(threshold)]
        read = np.array([float(cell.rstrip("%")) for cell in row])
        if (np.sign(read[:3] - read[3]) != np.sign(values - threshold)).any():
            row = [percent(value, digits_apart(values, threshold)) for value in (*values, threshold)]
        yield row


def _against_alpha(p: float, alpha: float) -> str:
    text = p_value(p)
    misleads = alpha < 0.001 if p < 0.001 else (float(text) <= alpha) != (p <= alpha)
    return f"{p:.{digits_apart([p], alpha)}g}" if misleads else text


def prevalence_table(result: GoalResult, rows: int) -> Listed:
    goal, areas = result.goal, _areas(result)
    assert isinstance(goal, Prevalence)
    shown = areas.head(rows)
    figures = list(_against_threshold(shown))
    columns = {
        "estimate": [estimate for estimate, *_ in figures],
        f"{_level(result)} interval": [f"{low.rstrip('%')} to {high}" for _, low, high, _ in figures],
        "threshold": [threshold for *_, threshold in figures],
        "Holm p" if goal.multiplicity and len(areas) > 1 else "p": [_against_alpha(p, goal.alpha) for p in shown["p_adjusted"]],
    }
    cells = {"area": shown["area"].tolist()} | columns | {"verdict": shown["verdict"].tolist()}
    return Listed("Prevalence by area", cells, columns, left_out(areas, "areas.csv", rows))


def prevalence_figures(result: GoalResult) -> Iterator[Figure]:
    areas = _areas(result)
    shown = areas.head(_MOST_AREAS)
    row, marks = np.arange(len(shown)), list[Mark]()
    for verdict, color in _VERDICTS.items():
        own = np.where(shown["verdict"] == verdict, row, np.nan)
        marks += [Segments(shown["lower"], own, shown["upper"], own, color), Points(shown["prevalence"], own, color, 8)]
    marks.append(Segments(shown["threshold"], row - 0.35, shown["threshold"], row + 0.35, INK, 1.5))
    legend: dict[str, Mark] = {
        name: Points((), (), color, 8) for name, color in _VERDICTS.items() if name in set(areas["verdict"])
    }
    caption = sentences(
        "The black tick is the area's threshold. An area is cleared only if its whole interval is below that.",
        f"These are the first {len(shown)} of {len(areas):,} areas." * (len(shown) < len(areas)),
    )
    chart = Chart([Panel(marks, Axis("percent", [0]), Axis(rows=shown["area"].tolist()))], "prevalence", legend=legend)
    yield Figure("prevalence", f"Prevalence with {_level(result)} intervals", caption, chart, shown)
    if "positions" in result.details and len(placed := areas.join(result.details["positions"]).dropna(subset=["x", "y"])):
        sizes = (5 + 13 * np.sqrt(placed["prevalence"] / (placed["prevalence"].max() or 1))).round()
        groups = placed.groupby([placed["verdict"], sizes.rename("size")])
        marks = [Points(own["x"], own["y"], _VERDICTS[verdict], size, opacity=0.8) for (verdict, size), own in groups]
        named = placed.head(_MOST_LABELS if len(placed) <= _MOST_LABELS else 12)
        marks.append(Labels(named["x"], named["y"], named["area"].tolist()))
        caption = sentences(
            f"A larger dot is a higher prevalence, up to {percent(placed['prevalence'].max())}.",
            f"Left out: {len(areas) - len(placed):,} without a position." * (len(placed) < len(areas)),
        )
        chart = _map(marks, placed["y"].to_numpy(), bool(placed["globe"].all()), legend)
        yield Figure("map", "Where the areas are", caption, chart, placed.drop(columns="globe"))


def _map(marks: list[Mark], y: Array, globe: bool, legend: dict[str, Mark]) -> Chart:
    """On the globe, a degree of longitude is drawn as short as it is at the middle latitude."""
    aspect = max(math.cos(math.radians((y.min() + y.max()) / 2)), 0.2) if globe else 1
    x_label, y_label = ("longitude", "latitude") if globe else ("x", "y")
    return Chart([Panel(marks, aspect=aspect)], x_label, y_label, legend, height=400)


def _team_colors(result: GoalResult) -> dict[int, str]:
    return dict(zip(result.tables["teams"]["team"], cycle(PALETTE)))


def route_table(result: GoalResult, rows: int, letters: int) -> Iterator[Listed]:
    goal, teams, stops = result.goal, result.tables["teams"], result.tables["stops"]
    assert isinstance(goal, Route)
    if len(shown := teams.head(rows)):
        visits = [texts(stops.loc[stops["team"] == team, "site"]) for team in shown["team"]]
        routes = [" > ".join(sites + sites[: goal.round_trip]) for sites in visits]
        length = "km" if isinstance(goal.position, LatLon) else "length"
        columns = {"team": texts(shown["team"]), "stops": texts(shown["stops"]), length: numbers(shown["length"])}
        whole = len(shown) == len(teams) and max(map(len, routes)) <= letters
        table = Listed("Routes", columns | {"route": [cut(route, letters) for route in routes]}, ("stops", length))
        yield replace(table, note="`stops.csv` has every stop." * (not whole), colors=list(_team_colors(result).values()))


def route_map(result: GoalResult) -> Iterator[Figure]:
    sites, legs, colors = result.details["sites"], result.details["legs"], _team_colors(result)
    if legs.empty:
        return
    marks: list[Mark] = [
        Segments(own["x0"], own["y0"], own["x1"], own["y1"], color) for color, own in legs.groupby(legs["team"].map(colors))
    ]
    base = sites[sites["depot"]]
    named = pd.concat([base, sites[~sites["depot"]]]).take(evenly(len(sites), _MOST_LABELS if len(sites) <= _MOST_LABELS else 1))
    marks += [
        Points(sites["x"], sites["y"], INK, 5 if len(sites) < 200 else 3),
        Points(base["x"], base["y"], INK, 12, hollow=True),
    ]
    marks.append(Labels(named["x"], named["y"], texts(named["site"])))
    legend: dict[str, Mark] = {"base": Points((), (), INK, 11, hollow=True)}
    legend |= {f"team {team}": Segments(0, 0, 0, 0, color) for team, color in colors.items() if len(colors) <= len(PALETTE)}
    chart = _map(marks, sites["y"].to_numpy(), isinstance(getattr(result.goal, "position", None), LatLon), legend)
    yield Figure("routes", "The teams' routes", "Legs are straight lines, so check them against the roads.", chart, legs)
