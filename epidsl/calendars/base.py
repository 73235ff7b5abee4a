"""Calendars number the steps of time. A position is a whole number, or for dates the seconds since 1970."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from epidsl.calendars.dates import DAY, iso_text, literal_bounds, seconds
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, Span, fault
from epidsl.language.ir.expressions import Date

if TYPE_CHECKING:
    from jaxtyping import Float, Int

WEEK = 7 * DAY
MONDAY, SATURDAY = 4 * DAY, 2 * DAY
"""Offsets within a week, since 1970 began on a Thursday."""
SECONDS = {"week": WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
MONTHS = {"year": 12, "quarter": 3, "month": 1}


class Calendar(ABC):
    """Maps the numbers of steps, an `index`, to positions in time and back."""

    dated: bool
    years: bool = False
    """Whether its whole numbers are years."""

    @property
    @abstractmethod
    def unit(self) -> str:
        """One step, for prose."""

    @property
    @abstractmethod
    def length(self) -> float:
        """The usual distance between positions."""

    @abstractmethod
    def positions(self, index: Int[Array, ...]) -> Int[Array, ...]:
        """The position by which each step is dated."""

    @abstractmethod
    def floor(self, positions: Int[Array, ...]) -> Int[Array, ...]:
        """The last step at or before each position."""

    @abstractmethod
    def _ends(self, index: int) -> tuple[int, int]:
        """The earliest and latest position by which a step may be over: a date may name a week's start or its end."""

    def position_of(self, step: int) -> int:
        return int(self.positions(np.asarray(step, np.int64)))

    def step_at(self, position: int) -> int:
        """The last step at or before one position."""
        return int(self.floor(np.asarray(position, np.int64)))

    def end_of(self, step: int) -> int:
        """The earliest position by which a step may be over."""
        return self._ends(step)[0]

    def holding(self, positions: Int[Array, ...]) -> Int[Array, ...]:
        """The step that each position falls in, such as the week of a day. Where that is in doubt, the later step."""
        places, steps = np.unique(positions, return_inverse=True)
        floors = self.floor(places)
        ends = np.array([self.end_of(step) for step in floors.tolist()], np.int64)
        return (floors + (places >= ends))[steps]

    @property
    def stride(self) -> float:
        """What a spec adds to a time to move it one step: days, if it is a date."""
        return self.length / DAY if self.dated else self.length

    @property
    def period(self) -> int | None:
        """The steps in the natural cycle: a day of hours, a week of days, or a year."""
        if not self.dated:
            return None
        if self.length <= DAY:
            cycle = WEEK if self.length == DAY else DAY
            return int(cycle // self.length) if cycle % self.length == 0 else None
        steps = 365.25 * DAY / self.length
        return round(steps) if steps > 1.5 and self.length >= WEEK and abs(steps - round(steps)) < 0.25 else None

    def times(self, index: Int[Array, ...] | Sequence[int]) -> Array:
        positions = self.positions(np.asarray(index, np.int64))
        return positions.astype("datetime64[s]").astype("datetime64[us]") if self.dated else positions

    def format(self, index: Int[Array, ...] | Sequence[int]) -> Array:
        """Each step as it is written: 2020-03 for a month."""
        steps, places = np.unique(np.asarray(index, np.int64), return_inverse=True)
        return np.asarray(self._texts(self.times(steps)).astype(object)[places], object)

    def _texts(self, times: Array) -> Array:
        return iso_text(times) if self.dated else times.astype(str)

    def locate(self, time: int | Date, span: Span | None, end: bool = False) -> int:
        """The first step at or after a time; with `end`, the last one at or before its end."""
        if isinstance(time, Date):
            if not self.dated:
                raise fault(Code.BAD_TIME, f"{time.text} is a date, but this table's times are whole numbers", span)
            start, over = literal_bounds(time.text)
        elif not self.dated:
            start, over = time, time + 1
        elif 1000 <= time <= 9999:
            start, over = literal_bounds(time)
        else:
            raise fault(Code.BAD_TIME, f"this table's times are dates, but {time} is not a year", span, "write 2020 or 2020-03")
        if abs(start) > 2**53:
            raise fault(Code.BAD_TIME, f"{time} is too large to be a time", span)
        return self.step_at(over - 1) if end else self.step_at(start - 1) + 1

    def phase(self, index: Int[Array, ...], period: int) -> Float[Array, ...]:
        """Each step's position in the seasonal cycle, from 0 up to 1."""
        # A year is no whole number of weeks or days, so counting steps would drift through the seasons.
        if self.dated and self.length < 28 * DAY and 364 * DAY <= period * self.length <= 371 * DAY:
            times = self.times(index)
            year = times.astype("datetime64[Y]")
            return (seconds(times) - seconds(year)) / (seconds(year + 1) - seconds(year))
        return np.asarray(index) % period / period

    def last_visible(self, other: Calendar, origin: int) -> int:
        """The last step of this calendar that is wholly over by the end of step `origin` of `other`."""
        if self == other:
            return origin
        over = other._ends(origin)[0]
        if self.dated != other.dated:
            if not (self.years or other.years):
                raise ValueError("one table's times are dates, and the other's are whole numbers")
            year = np.datetime64(over, "s").astype("datetime64[Y]").astype(np.int64) + 1970
            over = literal_bounds(over)[0] if self.dated else int(year)
        step = self.step_at(over)
        while self._ends(step)[1] > over:
            step -= 1
        return step


@dataclass(frozen=True)
class Even(Calendar):
    """Steps of one length: whole numbers, or anything from seconds to weeks."""

    size: int
    offset: int
    dated: bool
    years: bool = False

    @property
    def unit(self) -> str:
        if not self.dated:
            return "year" if self.years and self.size == 1 else "step"
        name = next(name for name, size in SECONDS.items() if self.size % size == 0)
        return name if self.size == SECONDS[name] else f"{self.size // SECONDS[name]}-{name} step"

    @property
    def length(self) -> float:
        return self.size

    def positions(self, index: Int[Array, ...]) -> Int[Array, ...]:
        return index * self.size + self.offset

    def floor(self, positions: Int[Array, ...]) -> Int[Array, ...]:
        return (positions - self.offset) // self.size

    def _texts(self, times: Array) -> Array:
        # The same step must be written alike, whichever others are written with it.
        if self.dated and (self.size % DAY or self.offset % DAY):
            return np.datetime_as_string(times, "s" if self.size % 60 or self.offset % 60 else "m")
        return super()._texts(times)

    def _ends(self, index: int) -> tuple[int, int]:
        start = self.position_of(index)
        early, late = start + min(self.size, DAY if self.dated else 1), start + self.size
        if self.dated and self.size == WEEK:
            return {MONDAY: (late, late), SATURDAY: (early, early)}.get(self.offset, (early, late))
        return early, late


@dataclass(frozen=True)
class Monthly(Calendar):
    """Months, quarters or years, dated by one day of a month. Day 31 is the last, and dates the end of the step."""

    size: int
    offset: int = 0
    day: int = 1
    dated = True

    @property
    def unit(self) -> str:
        return next((name for name, size in MONTHS.items() if size == self.size), f"{self.size}-month step")

    @property
    def length(self) -> float:
        return self.size * 365.25 * DAY / 12

    def _month(self, index: Int[Array, ...] | int) -> Array:
        return np.asarray(index * self.size + self.offset).astype("datetime64[M]")

    def positions(self, index: Int[Array, ...]) -> Int[Array, ...]:
        month = self._month(index)
        return np.minimum(seconds(month) + (self.day - 1) * DAY, seconds(month + 1) - DAY)

    def floor(self, positions: Int[Array, ...]) -> Int[Array, ...]:
        index = (months_of(positions) - self.offset) // self.size
        return index - (self.positions(index) > positions)

    def _texts(self, times: Array) -> Array:
        whole_years = self.size % 12 == 0 and self.offset % 12 == (11 if self.day == 31 else 0)
        return np.datetime_as_string(times, "Y" if whole_years else "M")

    def _ends(self, index: int) -> tuple[int, int]:
        early = int(seconds(self._month(index) + 1))
        late = early if self.day == 31 else int(seconds(self._month(index + 1)))
        return (late, late) if self.offset == 0 and self.day == 1 else (early, late)


@dataclass(frozen=True)
class Workdays(Calendar):
    """The same days of every week, so that Monday follows Friday."""

    weekdays: tuple[int, ...] = (0, 1, 2, 3, 4)
    """In order, from 0 for Monday."""
    dated = True

    @classmethod
    def of(cls, positions: Int[Array, ...]) -> Workdays | None:
        """The calendar of distinct, sorted days, if they keep to some days of the week too well for chance."""
        weekdays, counts = np.unique((positions - MONDAY) % WEEK // DAY, return_counts=True)
        if (positions % DAY).any() or not 2 <= len(weekdays) <= 6 or counts.min() < 2:
            return None
        calendar = cls(tuple(weekdays.tolist()))
        steps = int(np.ptp(calendar.floor(positions))) + 1
        days_off = int(np.ptp(positions)) // DAY + 1 - steps
        # One row that is out of place must not make its weekday a working day.
        regular = len(positions) >= 0.8 * steps and 2 * counts.min() >= counts.max()
        return calendar if regular and days_off >= 4 and len(positions) >= 10 else None

    @property
    def unit(self) -> str:
        return "workday"

    @property
    def length(self) -> float:
        return WEEK / len(self.weekdays)

    @property
    def period(self) -> int:
        return len(self.weekdays)

    def positions(self, index: Int[Array, ...]) -> Int[Array, ...]:
        weeks, places = np.divmod(index, len(self.weekdays))
        return MONDAY + weeks * WEEK + np.array(self.weekdays)[places] * DAY

    def floor(self, positions: Int[Array, ...]) -> Int[Array, ...]:
        weeks, within = np.divmod(positions - MONDAY, WEEK)
        return weeks * len(self.weekdays) + np.searchsorted(self.weekdays, within // DAY, "right") - 1

    def _ends(self, index: int) -> tuple[int, int]:
        end = self.position_of(index) + DAY
        return end, end


@dataclass(frozen=True, eq=False)
class Irregular(Calendar):
    """A table's own times, taken as consecutive. Beyond them it goes on by their median gap, or on their days of the week."""

    known: Int[Array, " T"]
    dated: bool
    years: bool = False
    workdays: Workdays | None = None

    @property
    def unit(self) -> str:
        return "step"

    @cached_property
    def _grain(self) -> int:
        return next(size for size in (DAY, 60, 1) if not (self.known % size).any()) if self.dated else 1

    @cached_property
    def length(self) -> int:
        gaps = np.sort(np.diff(self.known))
        return int(gaps[(len(gaps) - 1) // 2]) if len(gaps) else self._grain

    def positions(self, index: Int[Array, ...]) -> Int[Array, ...]:
        inside = np.clip(index, 0, len(self.known) - 1)
        if days := self.workdays:
            return days.positions(days.floor(self.known[inside]) + index - inside)
        return self.known[inside] + (index - inside) * self.length

    def floor(self, positions: Int[Array, ...]) -> Int[Array, ...]:
        inside = np.clip(positions, self.known[0], self.known[-1])
        days = self.workdays
        beyond = days.floor(positions) - days.floor(inside) if days else (positions - inside) // self.length
        return np.searchsorted(self.known, inside, "right") - 1 + beyond

    def _texts(self, times: Array) -> Array:
        return Even(self._grain, 0, self.dated)._texts(times)

    def _ends(self, index: int) -> tuple[int, int]:
        end = self.position_of(index) + self._grain
        return end, end


def months_of(positions: Int[Array, ...]) -> Array:
    """Months since January 1970."""
    return np.asarray(positions).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
