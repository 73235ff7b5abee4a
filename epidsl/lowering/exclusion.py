"""What `exclude` hides from the models of a goal: the target, at those times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault
from epidsl.language.ir.expressions import Binary, Column, Constant, Date, Window
from epidsl.language.ir.printing import to_text
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.time_order import time_order
from epidsl.views.base import View

if TYPE_CHECKING:
    from jaxtyping import Bool

V = TypeVar("V", bound=View)


def without_steps(view: V, excluded: Bool[Array, " T"]) -> V:
    """The view with no target at the steps of a mask, which may be longer or shorter than the view."""
    steps = np.flatnonzero(excluded[: view.steps])
    if not len(steps):
        return view
    target = view.target.copy()
    target[:, steps] = np.nan
    return view.but(target=target)


def without_times(view: V, exclude: Sequence[Window]) -> V:
    """The view of a series, and of those that it borrows, with no target in these ranges."""
    if not exclude or view.calendar is None:
        return view
    index, excluded = view.start + np.arange(view.steps), np.zeros(view.steps, bool)
    for window in exclude:
        first, last = view.calendar.locate(window.first, window.place), view.calendar.locate(window.last, window.place, end=True)
        excluded |= (first <= index) & (index <= last)
    return without_steps(view, excluded).but(others={name: without_times(other, exclude) for name, other in view.others.items()})


def excluded_rows(exclude: Sequence[Window], grid: PanelGrid, targets: tuple[str, ...]) -> Bool[Array, " T"]:
    """The rows of a plain table that lie in the ranges, by its column of times."""
    excluded = np.zeros(grid.steps, bool)
    for window in exclude:
        if (order := time_order(grid, targets)) is None:
            hint = "add `|> series(time = ..)` to the table, or `filter` the rows out"
            raise fault(Code.NOT_A_SERIES, "`exclude` takes times, and this table has no column of them", window.place, hint)
        time = Column(name=order.columns[0], source=window.source)
        first, last = (end if isinstance(end, Date) else Constant(value=end) for end in (window.first, window.last))
        begun, not_over = Binary(operator=">=", left=time, right=first), Binary(operator="<=", left=time, right=last)
        within = grid.table.flags(Binary(operator="and", left=begun, right=not_over)) == 1
        if not within.any():
            grid.table.warn(f"`exclude` leaves nothing out in {to_text(window)}", window.place, f"it is read from `{time.name}`")
        excluded |= within
    return excluded
