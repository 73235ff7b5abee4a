"""Draws a chart for print, as PDF or PNG of a stated width, with matplotlib."""

from __future__ import annotations

from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any, Literal, assert_never

import numpy as np

from epidsl.common.printable import printable
from epidsl.figures.chart import FAINT, GRID, INK, MUTED, Band, Chart, Labels, Line, Mark, Panel, Points, Rule, Segments, Shade
from epidsl.figures.lettering import placed_names
from epidsl.figures.scales import Area, y_scales

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MM_PER_INCH = 25.4
_LETTER_POINTS = 8
_POINTS_PER_PIXEL = _LETTER_POINTS / 12
"""Charts are described beside letters of 12 pixels, and keep that proportion at any width."""
_NARROWEST_PANEL_MM = 40
_WIDTHS_MM = (30, 1000)
_FONTS = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans")
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "SimHei", "WenQuanYi Zen Hei")
_DASHES = (0, (3, 2.5))


def printed(chart: Chart, file_format: Literal["pdf", "png"], width_mm: float = 170, dpi: int = 300) -> bytes:
    """The content of a file. Letters are 8 points at any width, and stay text in a PDF."""
    import matplotlib as mpl

    if not _WIDTHS_MM[0] <= width_mm <= _WIDTHS_MM[1]:
        raise ValueError(f"a figure must be from {_WIDTHS_MM[0]} to {_WIDTHS_MM[1]} mm wide")
    # Journals refuse Type 3 fonts, matplotlib's default. A `$` in a user's label is no formula.
    style: dict[Any, Any] = {"font.size": _LETTER_POINTS, "font.family": _fonts(), "pdf.fonttype": 42, "text.parse_math": False}
    content = BytesIO()
    # A user's own settings must not change the width.
    style |= {"text.usetex": False, "savefig.bbox": None}
    with mpl.rc_context(style):
        undated = {"CreationDate": None} if file_format == "pdf" else None
        _figure(chart, width_mm).savefig(content, format=file_format, dpi=dpi, metadata=undated)
    return content.getvalue()


@cache
def _fonts() -> list[str]:
    """Those that are installed. A letter that one lacks is taken from the next."""
    from matplotlib.font_manager import get_font_names

    installed = set(get_font_names())
    return [font for font in (*_FONTS, *_CJK_FONTS) if font in installed]


def _figure(chart: Chart, width_mm: float) -> Figure:
    from matplotlib.figure import Figure

    rows, columns = chart.grid(max(int(width_mm // _NARROWEST_PANEL_MM), 1))
    width_points = 72 * width_mm / _MM_PER_INCH
    panel_points = chart.panel_height(columns) * _POINTS_PER_PIXEL
    if not any(panel.y.rows for panel in chart.panels):
        panel_points = min(panel_points, 0.65 * width_points / columns)
    legend_columns = max(int(width_mm // 32), 1)
    legend_points = 12 * -(-len(chart.legend) // legend_columns)
    figure = Figure((width_points / 72, (rows * (panel_points + 38) + legend_points + 18) / 72), layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, number + 1) for number in range(len(chart.panels))]
    scales = y_scales(chart)
    for axes, panel, y in zip(all_axes, chart.panels, scales, strict=True):
        # The size is a guess, good enough for the labels that the layout has to make room for.
        _frame(
            axes, panel, Area.of(panel, y, (width_points / columns - 40) / _POINTS_PER_PIXEL, panel_points / _POINTS_PER_PIXEL)
        )
    if chart.x_label:
        figure.supxlabel(printable(chart.x_label), fontsize=_LETTER_POINTS)
    if chart.y_label:
        figure.supylabel(printable(chart.y_label), fontsize=_LETTER_POINTS)
    if chart.legend:
        samples, names = list(map(_sample, chart.legend.values())), list(map(printable, chart.legend))
        figure.legend(samples, names, loc="outside upper center", ncols=legend_columns, frameon=False, columnspacing=1)
    # A map's proportions and the places of names depend on each panel's true size, so the layout is settled first.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, panel, y in zip(all_axes, chart.panels, scales, strict=True):
        width, height = np.array(axes.bbox.size) * 72 / figure.dpi / _POINTS_PER_PIXEL
        area = Area.of(panel, y, width, height)
        _frame(axes, panel, area)
        for layer, mark in enumerate(panel.marks):
            for artist in _draw(axes, mark, area):
                artist.set_zorder(3 + layer)
    return figure


def _frame(axes: Axes, panel: Panel, area: Area) -> None:
    """The axes run over the area's pixels, so that scales and ticks are those of the page."""
    x_ticks, y_ticks = area.x_ticks(), area.y_ticks()
    axes.set_xticks(area.across([value for value, _ in x_ticks]), [name for _, name in x_ticks])
    axes.set_yticks(area.down([value for value, _ in y_ticks]), [printable(name) for _, name in y_ticks])
    axes.set(xlim=(0, area.width), ylim=(area.height, 0), axisbelow=True)
    axes.set_title(printable(panel.title), loc="left", fontsize=_LETTER_POINTS, fontweight="bold")
    axes.set_title(printable(panel.note), loc="right", fontsize=_LETTER_POINTS - 1, color=MUTED)
    axes.grid(axis="y", color=GRID, linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set(color=FAINT, linewidth=0.6)
    axes.tick_params(color=FAINT, length=2.5, width=0.6)


def _draw(axes: Axes, mark: Mark, area: Area) -> list[Artist]:
    match mark:
        case Line():
            x, y = area.pixels(mark.x, mark.y).T
            present = np.pad(np.isfinite(x + y), 1)
            lone = present[1:-1] & ~present[:-2] & ~present[2:]
            size = mark.thickness * _POINTS_PER_PIXEL
            return [*axes.plot(x, y, **_style(mark)), *axes.plot(x[lone], y[lone], "o", color=mark.color, ms=size, mew=0)]
        case Points():
            return [*axes.plot(*area.pixels(mark.x, mark.y).T, **_style(mark))]
        case Band():
            x, low, high = area.across(mark.x), area.down(mark.low), area.down(mark.high)
            if len(x) == 1:
                x, low, high = x + np.array([-4, 4]), low.repeat(2), high.repeat(2)
            return [axes.fill_between(x, low, high, color=mark.color, alpha=mark.opacity, linewidth=0)]
        case Segments():
            ends = np.broadcast_arrays(area.across(mark.x0), area.down(mark.y0), area.across(mark.x1), area.down(mark.y1))
            x0, y0, x1, y1 = map(np.ravel, ends)
            gaps = np.full(len(x0), np.nan)
            return [*axes.plot(np.column_stack([x0, x1, gaps]).ravel(), np.column_stack([y0, y1, gaps]).ravel(), **_style(mark))]
        case Rule():
            if mark.axis == "x":
                return [axes.axvline(float(area.across(mark.value)), **_style(mark))]
            return [axes.axhline(float(area.down(mark.value)), **_style(mark))]
        case Shade():
            return [axes.axvspan(*area.across([mark.start, mark.end]), color=mark.color, alpha=mark.opacity, linewidth=0)]
        case Labels():
            artists: list[Artist] = []
            for placed in placed_names(area.pixels(mark.x, mark.y), mark.names, (area.width, area.height)):
                artists.append(
                    axes.text(*placed.anchor, placed.name, color=INK, va="center", ha="right" if placed.leftward else "left")
                )
                if placed.led:
                    artists += axes.plot(*zip(placed.point, placed.anchor, strict=True), color=MUTED, linewidth=0.4)
            return artists
    assert_never(mark)


def _style(mark: Line | Points | Segments | Rule) -> dict[str, Any]:
    """The properties of a matplotlib line that looks like the mark."""
    match mark:
        case Line():
            style = {"lw": mark.thickness * _POINTS_PER_PIXEL, "ls": _DASHES if mark.dashed else "-", "alpha": mark.opacity}
        case Points():
            style = {"ls": "", "marker": "o", "ms": mark.size * _POINTS_PER_PIXEL, "alpha": mark.opacity}
            style |= {"mfc": "white", "mew": 1} if mark.hollow else {"mew": 0}
        case Segments():
            style = {"lw": mark.thickness * _POINTS_PER_PIXEL, "solid_capstyle": "butt"}
        case Rule():
            style = {"lw": _POINTS_PER_PIXEL, "ls": _DASHES}
    return {"color": mark.color} | style


def _sample(mark: Mark) -> Artist:
    """What stands for the mark in the legend."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    if isinstance(mark, Band | Shade):
        return Patch(color=mark.color, alpha=mark.opacity, linewidth=0)
    return Patch(visible=False) if isinstance(mark, Labels) else Line2D([], [], **_style(mark))
