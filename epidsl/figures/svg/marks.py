"""Draws marks as SVG elements."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, assert_never

import numpy as np
from numpy.typing import ArrayLike

from epidsl.common.arrays import Array
from epidsl.common.printable import printable
from epidsl.figures.chart import INK, MUTED, Band, Labels, Line, Mark, Points, Rule, Segments, Shade
from epidsl.figures.lettering import placed_names
from epidsl.figures.scales import Area

if TYPE_CHECKING:
    from jaxtyping import Float

DASHES = 'stroke-dasharray="3 3.5"'
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\ufffd")


def escaped(words: str) -> str:
    return escape(printable(words).translate(_NOT_XML))


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escaped(words)}</text>'


def drawn(mark: Mark, area: Area) -> str:
    match mark:
        case Line():
            # `h0` gives a lone point its round cap.
            path = "".join(f"M{_path('%.1f,%.1f ', run)}h0" for run in _runs(area, mark.x, mark.y))
            return _stroked(path, mark.color, mark.thickness, f'opacity="{mark.opacity:g}" {DASHES if mark.dashed else ""}')
        case Band():
            return _filled("".join(map(_outline, _runs(area, mark.x, mark.low, mark.high))), mark.color, mark.opacity)
        case Points():
            path = _path("M%.1f,%.1fh0.01", area.pixels(mark.x, mark.y))
            dots = _stroked(path, mark.color, mark.size, f'opacity="{mark.opacity:g}"')
            return dots + _stroked(path, "#fff", mark.size - 3) if mark.hollow else dots
        case Segments():
            ends = np.broadcast_arrays(area.across(mark.x0), area.down(mark.y0), area.across(mark.x1), area.down(mark.y1))
            path = _path("M%.1f,%.1f %.1f,%.1f", np.column_stack(ends))
            return _stroked(path, mark.color, mark.thickness, 'stroke-linecap="butt"')
        case Rule():
            if mark.axis == "x":
                path = _path(f"M%.1f,0v{area.height:g}", area.across([[mark.value]]))
            else:
                path = _path(f"M0,%.1fh{area.width:g}", area.down([[mark.value]]))
            return _stroked(path, mark.color, 1, DASHES)
        case Shade():
            left, right = area.across([mark.start, mark.end])
            return _filled(f"M{left:.1f},0H{right:.1f}v{area.height:g}H{left:.1f}z", mark.color, mark.opacity)
        case Labels():
            return _labels(mark, area)
    assert_never(mark)


def _labels(mark: Labels, area: Area) -> str:
    """The letters have no white outline, since office programs would paint it over them."""
    leaders, names = "", ""
    for placed in placed_names(area.pixels(mark.x, mark.y), mark.names, (area.width, area.height)):
        x, y = placed.anchor
        if placed.led:
            leaders += f"M{placed.point[0]:.1f},{placed.point[1]:.1f} {x:.1f},{y:.1f}"
        names += text(x, y + 4, placed.name, 'text-anchor="end"' if placed.leftward else "")
    return f'{_stroked(leaders, MUTED, 0.7)}<g fill="{INK}">{names}</g>'


def _runs(area: Area, x: ArrayLike, *ys: ArrayLike) -> list[Float[Array, "N _"]]:
    """Each stretch without a missing value, as pixels: a column for x, and one for each y."""
    points = np.column_stack([area.across(x), *map(area.down, ys)])
    first, *after_gaps = np.split(points, np.flatnonzero(np.isnan(points).any(axis=1)))
    return [run for run in (first, *(stretch[1:] for stretch in after_gaps)) if len(run)]


def _outline(run: Float[Array, "N 3"]) -> str:
    """The path along a band's low edge and back along its high one. A band at a single x is widened, to be seen."""
    if len(run) == 1:
        run = run + np.array([[-4, 0, 0], [4, 0, 0]])
    low_edge, high_edge = run[:, [0, 1]], run[::-1, [0, 2]]
    return f"M{_path('%.1f,%.1f ', np.vstack([low_edge, high_edge]))}z"


def _path(pattern: str, points: Float[Array, "N _"]) -> str:
    """The pattern, filled in once for each complete row."""
    points = points[~np.isnan(points).any(axis=1)]
    return (pattern * len(points)) % tuple(points.ravel().tolist())


def _stroked(path: str, color: str, thickness: float, attributes: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{color}" stroke-width="{thickness:g}" {attributes}/>' if path else ""


def _filled(path: str, color: str, opacity: float) -> str:
    return f'<path d="{path}" fill="{color}" opacity="{opacity:g}"/>' if path else ""
