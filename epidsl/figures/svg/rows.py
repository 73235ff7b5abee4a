"""Draws a small chart for each row of a table. All rows are scaled at once, so thousands take a fraction of a second."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.figures.chart import GRID, MUTED, Band, Line, Points, RowCharts
from epidsl.figures.svg.marks import DASHES, escaped

if TYPE_CHECKING:
    from jaxtyping import Float

_WIDTH, _HEIGHT = 400, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 392, 22, 150


def row_svgs(charts: RowCharts) -> list[str]:
    """An SVG element for each row, to stand in an HTML page."""
    x_ends = _ends([np.asarray(mark.x, float) for mark in charts.marks])
    y_ends = _ends([edge for mark in charts.marks for edge in _edges(mark)])
    y_ends[:, 0] = np.minimum(y_ends[:, 0], 0)
    layers = [_layer(mark, x_ends, y_ends) for mark in charts.marks]
    if charts.x.kind == "time":
        x_labels = np.datetime_as_string(x_ends.astype("datetime64[s]"), "D").tolist()
    else:
        x_labels = [[f"{start:.10g}", f"{end:.10g}"] for start, end in x_ends.tolist()]
    label, middle = escaped(charts.y_label), (_TOP + _BOTTOM) // 2
    opening = (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}" fill="{MUTED}">'
        f'<path d="M{_LEFT} {_TOP}H{_RIGHT}M{_LEFT} {middle}H{_RIGHT}M{_LEFT} {_BOTTOM}H{_RIGHT}" stroke="{GRID}"/>'
    )
    return [
        f'{opening}{"".join(paths)}<text x="{_LEFT}" y="12">{label}<tspan x="{_LEFT}" y="{_HEIGHT - 4}">{start}</tspan></text>'
        f'<text x="{_RIGHT}" y="{_HEIGHT - 4}" text-anchor="end">{end}{_tick(high, _TOP)}{_tick((low + high) / 2, middle)}'
        f"{_tick(low, _BOTTOM)}</text></svg>"
        for (start, end), (low, high), *paths in zip(x_labels, y_ends.tolist(), *layers, strict=True)
    ]


def _tick(value: float, y: int) -> str:
    written = f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
    return f'<tspan x="{_LEFT - 6}" y="{y + 4}">{written}</tspan>'


def _edges(mark: Line | Band | Points) -> list[Float[Array, "S T"]]:
    return [np.asarray(edge, float) for edge in ((mark.low, mark.high) if isinstance(mark, Band) else (mark.y,))]


def _ends(arrays: list[Float[Array, "S _"]]) -> Float[Array, "S 2"]:
    """Each row's lowest and highest finite value, or zeros if it has none."""
    values = np.hstack(arrays)
    finite = np.isfinite(values)
    ends = np.column_stack([values.min(axis=1, where=finite, initial=np.inf), values.max(axis=1, where=finite, initial=-np.inf)])
    return np.where(np.isfinite(ends), ends, 0)


@np.errstate(over="ignore", invalid="ignore")
def _pixels(values: Float[Array, "S T"], ends: Float[Array, "S 2"], start: int, end: int) -> Float[Array, "S T"]:
    low, high = ends[:, :1], ends[:, 1:]
    return np.round(start + (end - start) * (values - low) / np.where(high > low, high - low, 1))


def _layer(mark: Line | Band | Points, x_ends: Float[Array, "S 2"], y_ends: Float[Array, "S 2"]) -> list[str]:
    """One mark's path element in each row."""
    x = _pixels(np.asarray(mark.x, float), x_ends, _LEFT, _RIGHT)
    edges = [_pixels(edge, y_ends, _BOTTOM, _TOP) for edge in _edges(mark)]
    present = np.isfinite(x + edges[0] + edges[-1])
    paint = f'stroke="{mark.color}" opacity="{mark.opacity:g}"'
    if isinstance(mark, Band):
        # Out along the low edge and back along the high one. The stroke shows a band that has a single x.
        x, y, present = (np.hstack([out, back[:, ::-1]]) for out, back in ((x, x), edges, (present, present)))
        starts = np.cumsum(present, axis=1) == 1
        style = f'{paint} fill="{mark.color}" stroke-width="3"'
    elif isinstance(mark, Line):
        y = edges[0]
        starts = ~np.pad(present, ((0, 0), (1, 0)))[:, :-1]
        style = f'{paint} fill="none" stroke-width="{mark.thickness:g}" {DASHES if mark.dashed else ""}'
    else:
        y, starts = edges[0], present
        style = f'{paint} stroke-width="{mark.size:g}"'
    # Pixels are few, so their texts are looked up rather than formatted. `h0` gives a lone point its round cap.
    columns, rows = (np.where(present, pixels, 0).astype(int) for pixels in (x, y))
    x_texts = np.array([[f"{verb}{pixel} " for pixel in range(_WIDTH)] for verb in "LM"], object)
    y_texts = np.array([[f"{pixel}{cap}" for pixel in range(_HEIGHT)] for cap in ("", "h0")], object)
    steps = np.where(present, x_texts[starts.astype(int), columns] + y_texts[starts.astype(int), rows], "")
    paths = ("".join(row) for row in steps.tolist())
    return [f'<path d="{path}" {style}/>' if path else "" for path in paths]
