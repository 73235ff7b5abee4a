"""Marks the rows of a plain table with their dates, so that a regression's errors can allow for autocorrelation."""

from __future__ import annotations

import numpy as np

from epidsl.data.cells import kind_of
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.time_order import TimeOrder
from epidsl.views.rows import Rows

_YEARS = (1000, 2999)


def with_dates(view: Rows, grid: PanelGrid, order: TimeOrder | None) -> Rows:
    """Only dates and years count. A bare running number such as `t` leaves the errors classical."""
    if order is None or grid.layout:
        return view
    times = grid.table.frame[order.columns[0]].dropna()
    if kind_of(times) != "dates" and not times.between(*_YEARS).all():
        return view
    return view.but(dates=np.stack([order.series, order.time], axis=2)[:, : view.steps])
