"""Which series and time each row belongs to, so that a sum can tell whether it has all its parts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.calendars.base import Calendar, Irregular
from epidsl.common.arrays import Array
from epidsl.data.cells import group_numbers, key_texts

if TYPE_CHECKING:
    from jaxtyping import Bool, Int


@dataclass(frozen=True, eq=False)
class Panel:
    """The series and step of each row.

    It outlasts a table's layout: rows that have lost their key, or were summed by region, are still parts of a whole.
    """

    series: Int[Array, " N"]
    """Each row's series, as a row of `keys`."""
    steps: Int[Array, " N"]
    """Each row's step on the calendar."""
    keys: pd.DataFrame
    calendar: Calendar | None = None
    """None where the rows came from series, but no longer line up in time."""
    unwanted: Int[Array, "2 U"] = field(default_factory=lambda: np.zeros((2, 0), np.int64))
    """The series and steps of the rows that a `filter` left out. The spec chose that, so no sum misses them."""

    @classmethod
    def unaligned(cls, length: int) -> Panel:
        """For rows that came from series, but whose times are no longer known."""
        return cls(np.zeros(length, np.int64), np.zeros(length, np.int64), pd.DataFrame(index=pd.RangeIndex(1)))

    def only(self, rows: Array) -> Panel:
        return replace(self, series=self.series[rows], steps=self.steps[rows])

    def with_unwanted(self, rows: Array) -> Panel:
        """The panel once a `filter` has chosen to leave out the rows of this mask."""
        return replace(self, unwanted=np.hstack([self.unwanted, [self.series[rows], self.steps[rows]]]))

    def is_constant(self, values: pd.Series) -> bool:
        """Whether a column has one value in each series, as a place's name or region does."""
        codes = pd.factorize(values)[0]
        own = np.zeros(len(self.keys), np.int64)
        own[self.series] = codes
        return bool((own[self.series] == codes).all())


class Grouping:
    """A panel's rows in the groups of a summary.

    The columns that are constant in each series put the series into teams, such as the districts of a region.
    At each time, a sum needs a row from every member of its team.
    """

    def __init__(self, panel: Panel, by: pd.DataFrame) -> None:
        self._panel = panel
        self._constant = by[[name for name, values in by.items() if panel.is_constant(values)]]
        self._teams, self._firsts = group_numbers([values for _, values in self._constant.items()], len(by))
        self._team_of = np.full(len(panel.keys), -1)
        self._team_of[panel.series] = self._teams

    def short_rows(self) -> Bool[Array, " N"]:
        """The rows at whose time some series of their team has no row."""
        panel = self._panel
        sizes = np.bincount(self._team_of[self._team_of >= 0])
        if not self._lines_up() or sizes.max(initial=0) < 2:
            return np.zeros(len(panel.series), bool)
        series, steps = np.hstack([[panel.series, panel.steps], panel.unwanted])
        slots, _ = group_numbers([pd.Series(self._team_of[series]), pd.Series(steps)], len(series))
        present = np.bincount(slots)[slots[: len(panel.series)]]
        return present < sizes[self._teams]

    def _lines_up(self) -> bool:
        """Whether every series is expected to have a row at the same times."""
        panel = self._panel
        if isinstance(panel.calendar, Irregular):
            # Readings that each series takes at times of its own are not expected of the others.
            return 2 * (len(panel.series) + panel.unwanted.shape[1]) > len(panel.keys) * len(panel.calendar.known)
        return panel.calendar is not None

    def absent(self, row: int) -> str:
        """For a message, the series that have no row beside this one."""
        panel, step = self._panel, self._panel.steps[row]
        assert panel.calendar
        present = np.append(panel.series[panel.steps == step], panel.unwanted[0, panel.unwanted[1] == step])
        absent = np.setdiff1d(np.flatnonzero(self._team_of == self._teams[row]), present)
        return f"{panel.calendar.format([step])[0]} has no row for {key_texts(panel.keys, absent)}"

    def summarized(self, groups: Int[Array, " N"], count: int) -> Panel:
        """The panel of the groups, in which each team is a series, if each group is one team at one time."""
        teams, steps = np.zeros((2, count), np.int64)
        teams[groups], steps[groups] = self._teams, self._panel.steps
        one_each = count == len(group_numbers([pd.Series(teams), pd.Series(steps)], count)[1])
        if not (len(groups) and one_each and (steps[groups] == self._panel.steps).all()):
            return Panel.unaligned(count)
        return Panel(teams, steps, self._constant.take(self._firsts), self._panel.calendar, self._wholly_unwanted())

    def _wholly_unwanted(self) -> Array:
        """The teams and steps of which a `filter` left out every row."""
        series, steps = self._panel.unwanted
        declined = pd.MultiIndex.from_arrays([self._team_of[series], steps]).unique()
        if len(declined):
            declined = declined.difference(pd.MultiIndex.from_arrays([self._teams, self._panel.steps]))
        pairs = declined.to_frame().to_numpy(np.int64).T
        return pairs[:, pairs[0] >= 0]
