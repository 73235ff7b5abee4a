"""A fitted warp in the terms of its equation, y = height * f((t - shift) / stretch) + offset."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from epidsl.common.arrays import Array
from epidsl.language.ir.warp import Warp
from epidsl.models.summary import Curve, Parameter, Summary
from epidsl.models.warp.combine import Warps, evaluated, maps_of, pace_of
from epidsl.models.warp.library import FINISHED, remaining
from epidsl.models.warp.maps import HEIGHT, OFFSET
from epidsl.models.warp.points import BACKLOG, as_fitted
from epidsl.models.warp.shapes import Shapes
from epidsl.views.base import View, shown_key

State = Any
PEAKED = 0.9
"""A series has peaked once it is below this share of its highest level."""
NAMED_REFERENCES = 3
SERIES_WITH_CURVES = 12
HEADLINES = ("reference", "weight", "shift", "stretch", "height", "peaked")


def described(node: Warp, state: State, view: View, curves: bool) -> Summary:
    """Of a random `f`, the first repeat."""
    position = {key: series for series, key in enumerate(view.keys)}
    summary = Summary(failures={position[key]: reason for key, reason in state["failures"].items()})
    if not state["keys"]:
        return summary
    series = np.array([position[key] for key in state["keys"]])
    shapes, warps = Shapes(**state["repeats"][0]["shapes"]), Warps(**state["repeats"][0]["warps"])
    values = {"references": (warps.weights > 0).sum(axis=1), **_best_warp(node, shapes, warps)}
    if state["available"] > len(state["references"]):
        kept = f"{len(state['references'])} of the {state['available']:,} references are used, evenly spaced by size"
        summary.warnings.append(f"{kept}: filter the library to choose them yourself")
    if not node.over:
        values["peaked"] = np.array([int(remaining(view.y[one]) < PEAKED) for one in series])
        summary.before_peak = set(series[values["peaked"] == 0].tolist())
        values["finished"] = state["finished"][warps.references[:, 0]].astype(int)
        summary.warnings += _warnings(values["peaked"], values["finished"], view)
        y = view.y[series]
        read = as_fitted(y, pace_of(shapes))
        for name, changed, what in (
            ("capped", read < y, f"a recent report over {BACKLOG} times every other was cut to that, as a backlog"),
            ("negative", read > y, "negative counts were read as 0"),
        ):
            if (rows := changed.any(axis=1)).any():
                summary.parameters.append(Parameter(name, changed.sum(axis=1)[rows], series[rows]))
                summary.warnings.append(what + (f", in {rows.sum():,} series" if view.series > 1 else ""))
        if curves:
            summary.curves = [_curve(node, state, view, shapes, warps, row, one) for row, one in _shown(view, series)]
    names = np.array([shown_key(key) or node.reference.column.name for key in state["references"]], object)
    for rank in range(min(NAMED_REFERENCES, warps.weights.shape[1])):
        used, suffix = warps.weights[:, rank] > 0, str(rank + 1) if rank else ""
        for name, column in (("reference", names[warps.references[:, rank]]), ("weight", warps.weights[:, rank])):
            summary.parameters += [Parameter(name + suffix, column[used].tolist(), series[used])] if used.any() else []
    summary.parameters += [Parameter(name, column, series) for name, column in values.items()]
    summary.parameters = [replace(one, role="headline") if one.name in HEADLINES else one for one in summary.parameters]
    return summary


def _best_warp(node: Warp, shapes: Shapes, warps: Warps) -> dict[str, Array]:
    maps, parameters, best = maps_of(node), warps.parameters[:, 0].astype(float), warps.references[:, 0]
    values = {}
    for axis, suffix in enumerate([f"[{column.name}]" for column in node.over] or [""]):
        # A bent g is summed up by its chord over the reach before the anchor.
        before, at = maps.warped(parameters, axis, np.array([[-1.0, 0.0]]))[0].T
        stretch = warps.reach[:, axis] / (at - before)
        values[f"shift{suffix}"] = warps.anchor[:, axis] - (shapes.low[best, axis] + at) * stretch
        values[f"stretch{suffix}"] = stretch
    values["height"] = np.exp(parameters[:, HEIGHT]) * warps.level / shapes.peak[best]
    return values | ({"offset": parameters[:, OFFSET] * warps.level} if maps.offset else {})


def _warnings(peaked: Array, finished: Array, view: View) -> list[str]:
    def subject(flags: Array) -> str:
        return "the series" if view.series == 1 else f"{len(flags) - flags.sum():,} of {len(flags):,} series"

    warnings = []
    if not peaked.all():
        warnings.append(
            f"{subject(peaked)} had not peaked: before a peak, its height and its timing cannot be told apart, "
            "so the forecast rests on the references' shapes"
        )
    if not finished.all():
        warnings.append(
            f"no reference had fallen below {FINISHED:.0%} of its peak for {subject(finished)}, so unfinished ones were used"
        )
    return warnings


def _shown(view: View, series: Array) -> list[tuple[int, int]]:
    """The rows and positions of the largest series."""
    largest = np.argsort(-np.nansum(np.abs(view.y[series]), axis=1), kind="stable")[:SERIES_WITH_CURVES]
    return [(int(row), int(series[row])) for row in np.sort(largest)]


def _curve(node: Warp, state: State, view: View, shapes: Shapes, warps: Warps, row: int, series: int) -> Curve:
    first = state["first"][row] - view.start
    steps = np.arange(first, view.input_steps)
    ages, best = 1.0 * (steps - first)[None], warps.references[row, :1]
    columns = {
        "step": steps,
        "observed": np.append(view.y[series, first:], np.full(view.input_steps - view.steps, np.nan)),
        "warped": evaluated(maps_of(node), shapes, warps[[row]], [ages])[0],
        "reference": shapes.at(best, [ages - shapes.low[best]])[0][0] * shapes.peak[best],
    }
    return Curve("warp", columns, series)
