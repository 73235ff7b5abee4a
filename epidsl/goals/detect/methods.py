"""The methods of detection behind one interface, and the choice among them by the history at hand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.goals.detect import ears, farrington
from epidsl.goals.detect.history import Cells, History, Seasons, Thresholds
from epidsl.language.ir.surveillance import Detector, Ears, Farrington

if TYPE_CHECKING:
    from jaxtyping import Int

    from epidsl.common.arrays import Array

Method = Farrington | Ears
_WINDOW_WEEKS = 3


@dataclass(frozen=True)
class Assignment:
    """A method with every setting settled, and the cells that it judges."""

    method: Method
    rows: Int[Array, " C"]
    """As positions among all the goal's cells."""
    cells: Cells

    @property
    def name(self) -> str:
        """As in the `method` column."""
        if isinstance(self.method, Farrington):
            return f"farrington_{self.method.years}y"
        return f"ears_{self.method.variant}_weekday" if self.method.weekday else f"ears_{self.method.variant}"


def candidates(method: Detector | str, seasons: Seasons) -> list[Method]:
    """The methods to try, the best first. Only the years of a `Farrington` are left to be settled, cell by cell."""
    if isinstance(method, Farrington):
        return [method.replaced(window=seasons.strides_in(_WINDOW_WEEKS)) if method.window == "auto" else method]
    if isinstance(method, Ears):
        return [method.replaced(alpha=ears.PUBLISHED_ALPHA[method.variant]) if method.alpha == "auto" else method]
    # Seven counts often scatter less than chance allows, and without a floor that alone raises alarms.
    short_history = Ears(min_sd="poisson")
    ladder: list[Detector] = [Farrington()] if seasons.strides_in_year else []
    if seasons.stride > 1:
        ladder.append(short_history.replaced(weekday=True))
    return [settled for option in (*ladder, short_history) for settled in candidates(option, seasons)]


def assign(methods: list[Method], history: History, cells: Cells) -> Iterator[Assignment]:
    """Gives each cell to the first method that the counts before it allow, so that later data never change the choice."""
    pending = np.flatnonzero(np.isfinite(history.counts[cells.series, cells.steps]))
    for method in methods:
        if not len(pending):
            return
        if isinstance(method, Farrington):
            years = farrington.years_to_use(method, history, cells[pending])
            taken = years > 0
            shares = [(method.replaced(years=int(count)), pending[years == count]) for count in np.unique(years[taken])[::-1]]
            yield from (Assignment(settled, rows, cells[rows]) for settled, rows in shares)
        else:
            taken = ears.baseline_steps(method, history, cells[pending])[:, 0] >= 0
            if taken.any():
                yield Assignment(method, pending[taken], cells[pending[taken]])
        pending = pending[~taken]


def thresholds(method: Method, history: History, cells: Cells) -> Thresholds:
    return (
        farrington.thresholds(method, history, cells)
        if isinstance(method, Farrington)
        else ears.thresholds(method, history, cells)
    )


def reach(method: Method, history: History, cells: Cells) -> tuple[Int[Array, " C"], Int[Array, " C"]]:
    """The first and last step of each cell's baseline."""
    if isinstance(method, Farrington):
        first, last = farrington.reach(method, history.seasons, cells.steps)
        return np.maximum(first, 0), last
    steps = ears.baseline_steps(method, history, cells)
    return steps[:, 0], steps[:, -1]
