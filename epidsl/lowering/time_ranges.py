"""Ranges of times, as a spec writes them, on the steps of a grid. Every goal's `exclude` is read here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from epidsl.language.ir.expressions import Window
from epidsl.language.ir.printing import Printer
from epidsl.lowering.grid import PanelGrid

if TYPE_CHECKING:
    from jaxtyping import Bool

    from epidsl.common.arrays import Array


def steps_within(window: Window, grid: PanelGrid) -> range:
    """The steps of a series' grid whose times lie in the window, both ends included."""
    assert grid.layout is not None
    first = grid.layout.calendar.locate(window.first, window.place) - grid.start
    last = grid.layout.calendar.locate(window.last, window.place, end=True) - grid.start
    return range(max(first, 0), min(last + 1, grid.steps))


def excluded_steps(exclude: Iterable[Window], grid: PanelGrid) -> Bool[Array, " T"]:
    """Marks the steps in any of the ranges. A range that holds none may be mistyped, so it gets a warning."""
    excluded = np.zeros(grid.steps, bool)
    for window in exclude:
        if steps := steps_within(window, grid):
            excluded[steps.start : steps.stop] = True
        else:
            message = f"`exclude` leaves nothing out in {Printer().value(window)}"
            grid.table.warn(message, window.place, f"the data run from {grid.time(0)} to {grid.time(grid.steps - 1)}")
    return excluded
