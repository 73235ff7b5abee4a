"""Lays panels out in a grid, with their axes and a legend, as one SVG document."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from epidsl.common.arrays import Array
from epidsl.figures.charts.marks import (
    FAINT,
    INK,
    MUTED,
    Area,
    Band,
    Line,
    Mark,
    Points,
    Rule,
    Segments,
    Shade,
    escaped,
    length,
    shortened,
    text,
)
from epidsl.figures.charts.scales import Axis, Scale

WIDTH = 840
FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
_ROW = 21
_GAP = 16


@dataclass(frozen=True)
class Panel:
    marks: Sequence[Mark]
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    title: str = ""
    note: str = ""
    aspect: float | None = None
    """For a map: the length of a unit of x, in units of y."""

    def values(self, axis: int) -> Array:
        return np.concatenate([[], *(np.ravel(np.asarray(mark.extent()[axis], float)) for mark in self.marks)])


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    x_label: str = ""
    y_label: str = ""
    legend: Mapping[str, Mark] = field(default_factory=dict)
    """A mark in the style that each name stands for. Its values are not used."""
    columns: int = 3
    """At most."""
    height: int = 0
    """Of a panel. By default it follows from the panel's width, or from its named rows."""
    share_y: bool = False

    def svg(self, title: str) -> str:
        rows = math.ceil(len(self.panels) / self.columns)
        columns, left = math.ceil(len(self.panels) / rows), 20 * bool(self.y_label)
        height = self.height or _ROW * max(len(panel.y.rows) for panel in self.panels) or {1: 250, 2: 180}.get(columns, 135)
        shared = np.concatenate([panel.values(1) for panel in self.panels]) if self.share_y else None
        ys = [Scale.over(panel.y, panel.values(1) if shared is None else shared) for panel in self.panels]
        room = min(WIDTH / columns * 0.45, 300)
        longest = max((length(shortened(name, room)) for y in ys for _, name in y.ticks(_y_ticks(height))), default=0)
        margin = 10 + max(longest, 16)
        # Panels that share a scale need its labels only once in a row.
        between = _GAP + (14 if self.share_y else margin)
        across = (WIDTH - left - margin - 6 - between * (columns - 1)) / columns
        above = 24 if any(panel.title for panel in self.panels) else 6
        below = 44 if any(panel.x.kind == "time" for panel in self.panels) else 30
        legend, top = _legend(self.legend, left + margin)
        parts = [legend]
        for number, (panel, y) in enumerate(zip(self.panels, ys, strict=True)):
            area, (row, column) = _area(panel, y, across, height), divmod(number, columns)
            corner = f"{left + margin + column * (across + between):.1f} {top + above + row * (above + height + below)}"
            axes = _axes(area, 0 if self.share_y and column else room)
            parts.append(f'<g transform="translate({corner})">{_heading(panel, area)}{axes}{_marks(panel, area)}</g>')
        bottom = top + rows * (above + height + below)
        if self.x_label:
            parts.append(text((left + margin + WIDTH) / 2, bottom + 6, shortened(self.x_label, 600), 'text-anchor="middle"'))
        if self.y_label:
            middle, label = (top + above + bottom - below) / 2, shortened(self.y_label, bottom - top)
            parts.append(text(-middle, 12, label, 'text-anchor="middle" transform="rotate(-90)"'))
        total = bottom + 12 * bool(self.x_label)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{total}" viewBox="0 0 {WIDTH} {total}" role="img" '
            f'aria-label="{escaped(title)}" font-family="{FONTS}" font-size="12" fill="{MUTED}" stroke-linecap="round" '
            f'stroke-linejoin="round"><path d="M0,0H{WIDTH}V{total}H0z" fill="#fff"/>{"".join(parts)}</svg>'
        )


def _y_ticks(height: float) -> int:
    return max(int(height / 30), 4)


def _area(panel: Panel, y: Scale, across: float, height: float) -> Area:
    x = Scale.over(panel.x, panel.values(0))
    if panel.aspect:
        pixel = 1.06 * max((x.high - x.low) * panel.aspect / across, (y.high - y.low) / height)
        x, y = x.spanning(pixel * across / panel.aspect), y.spanning(pixel * height)
    return Area(x, y, round(across, 1), height)


def _heading(panel: Panel, area: Area) -> str:
    note = shortened(panel.note, area.width * 0.65)
    title = shortened(panel.title, (area.width - 0.92 * length(note) - 8) / 1.1)
    return (text(0, -8, title, f'fill="{INK}" font-weight="600"') if title else "") + (
        text(area.width, -8, note, 'text-anchor="end" font-size="11"') if note else ""
    )


def _axes(area: Area, room: float) -> str:
    """`room` is for the y axis's labels, and may be none."""
    grid, ticks, y_labels, x_labels = "", f"M0,{area.height:g}h{area.width:g}", "", ""
    for value, name in area.y.ticks(_y_ticks(area.height)):
        y = float(area.down(value))
        grid += f"M0,{y:.1f}h{area.width:g}"
        y_labels += text(-7, y + 4, shortened(name, room)) if room else ""
    spacing = 70 if area.width > 400 else 38 if area.x.axis.kind == "whole" else 52
    for value, name in area.x.ticks(max(int(area.width / spacing), 3)):
        x = float(area.across(value))
        ticks += f"M{x:.1f},{area.height:g}v4"
        inside = min(x, area.width + 6 - max(map(length, name.split("\n"))) / 2)
        x_labels += "".join(text(inside, area.height + 17 + 13 * row, line) for row, line in enumerate(name.split("\n")))
    names = f' fill="{INK}"' * bool(area.y.axis.rows)
    return (
        f'<path d="{grid}" stroke="#e8ebee"/><path d="{ticks}" stroke="{FAINT}"/>'
        f'<g text-anchor="end"{names}>{y_labels}</g><g text-anchor="middle">{x_labels}</g>'
    )


def _marks(panel: Panel, area: Area) -> str:
    """An inner `<svg>` cuts marks off at its edge, and unlike a clip path needs no id that is unique in the page."""
    return f'<svg width="{area.width:g}" height="{area.height:g}">{"".join(mark.svg(area) for mark in panel.marks)}</svg>'


def _legend(entries: Mapping[str, Mark], left: float) -> tuple[str, int]:
    """And its height."""
    unit = Scale(Axis(), 0, 1)
    swatch, x, row, drawn = Area(unit, unit, 20, 12), left, 0, ""
    for whole, mark in entries.items():
        name = shortened(whole, 260)
        long = 42 + length(name)
        if x + long > WIDTH:
            x, row = left, row + 1
        drawn += f'<g transform="translate({x:.1f} {3 + 19 * row})">{_sample(mark).svg(swatch)}{text(26, 10, name)}</g>'
        x += long
    return drawn, 19 * row + 26 if entries else 0


def _sample(mark: Mark) -> Mark:
    match mark:
        case Line():
            return replace(mark, x=(0, 1), y=(0.5, 0.5))
        case Points():
            return replace(mark, x=(0.6,), y=(0.5,))
        case Band():
            return replace(mark, x=(0, 1), low=(0, 0), high=(1, 1))
        case Segments():
            return replace(mark, x0=0, y0=0.5, x1=1, y1=0.5)
        case Rule():
            return replace(mark, value=0.5)
    return Shade(0, 1)
