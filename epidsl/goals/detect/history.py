"""What a detector is given and what it returns. Shapes are S series, T steps and C judged cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.calendars.base import WEEK, Calendar, Irregular
from epidsl.calendars.dates import seconds

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

    from epidsl.common.arrays import Array

WEEKS_IN_YEAR = 52


@dataclass(frozen=True)
class Seasons:
    """How a series' steps fall in weeks and years.

    Steps shorter than a week are compared only with those a whole number of weeks before, which allows for the weekday.
    Such a week, or else one step, is a stride.
    """

    stride: int = 1
    """In steps."""
    strides_in_year: float | None = WEEKS_IN_YEAR
    """None where there are no seasons to compare, as in yearly or irregular data."""
    dates: Array | None = None
    """Of each step."""

    @classmethod
    def of(cls, calendar: Calendar, period: int | None, index: Int[Array, " T"]) -> Seasons:
        """Whole numbers are taken as weeks, unless they are years or have a `period`. A period of 7 makes them days."""
        if isinstance(calendar, Irregular) or calendar.years:
            return cls(strides_in_year=None)
        if not calendar.dated:
            return cls(stride=7) if period == 7 else cls(strides_in_year=period or WEEKS_IN_YEAR)
        steps_in_week = WEEK / calendar.length
        stride = round(steps_in_week) if np.isclose(steps_in_week, round(steps_in_week)) and steps_in_week > 1 else 1
        strides_in_year = 365.25 / 7 * steps_in_week / stride
        return cls(stride, strides_in_year if strides_in_year > 3 else None, calendar.times(index))

    def strides_in(self, weeks: int) -> int:
        assert self.strides_in_year is not None
        return round(weeks * self.strides_in_year / (365.25 / 7))

    def anchors(self, steps: Int[Array, " C"], years: int) -> Int[Array, "C years"]:
        """How many strides before each step lies the one nearest to the same date, 1 to `years` years earlier."""
        assert self.strides_in_year is not None
        back = np.arange(1, years + 1)
        if self.dates is None:
            return np.tile(back * round(self.strides_in_year), (len(steps), 1))
        dates = self.dates[steps, None]
        months = dates.astype("datetime64[M]")
        # 29 February becomes 1 March.
        earlier = (months - 12 * back) + (dates - months)
        elapsed_years = (seconds(dates) - seconds(earlier)) / (365.25 / 7 * WEEK)
        return np.rint(elapsed_years * self.strides_in_year).astype(int)


@dataclass(frozen=True)
class History:
    counts: Float[Array, "S T"]
    """NaN where nothing was observed."""
    usual: Float[Array, "S T"]
    """The counts that others may be compared with: NaN also at excluded times."""
    seasons: Seasons


@dataclass(frozen=True)
class Cells:
    """The counts to judge."""

    series: Int[Array, " C"]
    steps: Int[Array, " C"]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, which: Array | slice) -> Cells:
        return Cells(self.series[which], self.steps[which])

    def before(self, values: Float[Array, "S T"], lags: Array) -> Float[Array, "C N"]:
        """Each cell's values `lags` steps earlier, and NaN before the start. The lags are shared, or a row for each cell."""
        steps = self.steps[:, None] - lags
        return np.where(steps >= 0, values[self.series[:, None], np.maximum(steps, 0)], np.nan)


@dataclass(frozen=True)
class Thresholds:
    """NaN where a cell could not be judged."""

    expected: Float[Array, " C"]
    variance: Float[Array, " C"]
    """Of a count around `expected`."""
    threshold: Float[Array, " C"]
    too_few: Bool[Array, " C"]
    """Where there are too few recent cases for an alarm."""

    def alarms(self, observed: Float[Array, " C"]) -> Bool[Array, " C"]:
        return (observed > self.threshold) & ~self.too_few
