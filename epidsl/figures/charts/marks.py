"""What is drawn inside a panel. A missing value breaks a line, and is otherwise left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import product
from string import ascii_uppercase
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from epidsl.common.arrays import Array
from epidsl.common.printable import printable, width
from epidsl.figures.charts.scales import Scale

INK, MUTED, FAINT = "#1c2128", "#5b6470", "#aab1ba"
_WIDTHS = {ascii_uppercase: 8.6, "mwMW%@=+<>−…": 11, "ijl.,:;' |I": 3.8, "frt()[]-": 4.7}
_LETTERS = {letter: pixels for letters, pixels in _WIDTHS.items() for letter in letters}
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\ufffd")


def escaped(words: str) -> str:
    return escape(printable(words).translate(_NOT_XML))


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escaped(words)}</text>'


def length(words: str) -> float:
    """In pixels, in the widest of the usual fonts, since the reader's is not known."""
    return sum(_LETTERS.get(letter) or (7.6 if letter.isascii() else (0, 7.6, 12)[width(letter)]) for letter in words)


def shortened(words: str, room: float) -> str:
    words = printable(words[:500])
    if length(words) <= room:
        return words
    return words[: np.searchsorted(np.cumsum([length(letter) for letter in words]), room - length("…"), "right")] + "…"


@dataclass(frozen=True)
class Area:
    """A panel's plotting area, in pixels from its top left corner."""

    x: Scale
    y: Scale
    width: float
    height: float

    def across(self, values: ArrayLike) -> Array:
        return self.x.shares(values) * self.width

    def down(self, values: ArrayLike) -> Array:
        return (1 - self.y.shares(values)) * self.height

    def runs(self, x: ArrayLike, *ys: ArrayLike) -> list[Array]:
        """Each unbroken stretch, as rows of x and the ys."""
        points = np.column_stack([self.across(x), *map(self.down, ys)])
        stretches = np.split(points, np.flatnonzero(np.isnan(points).any(axis=1)))
        return [run for run in (stretches[0], *(stretch[1:] for stretch in stretches[1:])) if len(run)]


def _path(pattern: str, points: Array) -> str:
    points = points[~np.isnan(points).any(axis=1)]
    return (pattern * len(points)) % tuple(points.ravel().tolist())


def _stroked(path: str, color: str, thickness: float, attributes: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{color}" stroke-width="{thickness:g}" {attributes}/>' if path else ""


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    color: str
    thickness: float = 1.8
    dashed: bool = False
    opacity: float = 1

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, self.y

    def svg(self, area: Area) -> str:
        # `h0` gives a lone point its round cap.
        path = "".join(f"M{_path('%.1f,%.1f ', run)}h0" for run in area.runs(self.x, self.y))
        return _stroked(
            path, self.color, self.thickness, f'opacity="{self.opacity:g}"' + ' stroke-dasharray="3 3.5"' * self.dashed
        )


@dataclass(frozen=True)
class Band:
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    color: str
    opacity: float = 0.17

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, np.append(self.low, self.high)

    def svg(self, area: Area) -> str:
        path = ""
        for run in area.runs(self.x, self.low, self.high):
            wide = run if len(run) > 1 else run + np.array([[-4, 0, 0], [4, 0, 0]])
            path += f"M{_path('%.1f,%.1f ', np.vstack([wide[:, :2], wide[::-1, ::2]]))}z"
        return f'<path d="{path}" fill="{self.color}" opacity="{self.opacity:g}"/>' if path else ""


@dataclass(frozen=True)
class Points:
    x: ArrayLike
    y: ArrayLike
    color: str
    size: float = 6
    hollow: bool = False
    opacity: float = 1

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, self.y

    def svg(self, area: Area) -> str:
        path = _path("M%.1f,%.1fh0", np.column_stack([area.across(self.x), area.down(self.y)]))
        return _stroked(path, self.color, self.size, f'opacity="{self.opacity:g}"') + _stroked(
            path * self.hollow, "#fff", self.size - 3
        )


@dataclass(frozen=True)
class Segments:
    """Straight strokes. Thick ones are bars."""

    x0: ArrayLike
    y0: ArrayLike
    x1: ArrayLike
    y1: ArrayLike
    color: str
    thickness: float = 1.8

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return np.append(self.x0, self.x1), np.append(self.y0, self.y1)

    def svg(self, area: Area) -> str:
        ends = np.broadcast_arrays(area.across(self.x0), area.down(self.y0), area.across(self.x1), area.down(self.y1))
        return _stroked(_path("M%.1f,%.1f %.1f,%.1f", np.column_stack(ends)), self.color, self.thickness, 'stroke-linecap="butt"')


@dataclass(frozen=True)
class Rule:
    """A dashed line across the panel, where x or y has some value."""

    axis: Literal["x", "y"]
    value: float
    color: str = MUTED

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return (self.value, ()) if self.axis == "x" else ((), self.value)

    def svg(self, area: Area) -> str:
        at, pattern = (area.across, f"M%.1f,0v{area.height:g}") if self.axis == "x" else (area.down, f"M0,%.1fh{area.width:g}")
        return _stroked(_path(pattern, at([[self.value]])), self.color, 1, 'stroke-dasharray="3 3.5"')


@dataclass(frozen=True)
class Shade:
    """A stretch of the x axis, as a background."""

    start: float
    end: float

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return (self.start, self.end), ()

    def svg(self, area: Area) -> str:
        left, right = area.across([self.start, self.end])
        return f'<path d="M{left:.1f},0H{right:.1f}v{area.height:g}H{left:.1f}z" fill="{INK}" opacity="0.055"/>'


@dataclass(frozen=True)
class Labels:
    """Names beside points, each on a side where it covers no point and no earlier name, or else left out."""

    x: ArrayLike
    y: ArrayLike
    names: Sequence[str]

    def extent(self) -> tuple[ArrayLike, ArrayLike]:
        return self.x, self.y

    def svg(self, area: Area) -> str:
        points, drawn = np.column_stack([area.across(self.x), area.down(self.y)]), ""
        taken = [(x - 3, x + 3, y + 4) for x, y in points]
        for (x, y), whole in zip(points, self.names, strict=True):
            name = shortened(whole, 160)
            long = length(name)
            for left, row in product((x + 9, x - 9 - long), (y - 5, y + 13)):
                inside = 0 < left < area.width - long and 10 < row < area.height
                if inside and all(abs(row - at) > 13 or left > end or left + long < start for start, end, at in taken):
                    taken.append((left, left + long, row))
                    drawn += text(left, row, name) if left > x else text(x - 9, row, name, 'text-anchor="end"')
                    break
        return f'<g fill="{INK}" stroke="#fff" stroke-width="3" paint-order="stroke">{drawn}</g>'


Mark = Line | Band | Points | Segments | Rule | Shade | Labels
