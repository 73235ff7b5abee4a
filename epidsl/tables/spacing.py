"""Finds the calendar that a column of times lies on."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, fault
from epidsl.ir import tables as ir
from epidsl.ir.expressions import Duration
from epidsl.tables.calendars import MONTHS, SECONDS, WEEK, Calendar, Even, Irregular, Monthly, months_of
from epidsl.tables.cells import Subject, as_times
from epidsl.tables.dates import DATES, DAY, from_digits, seconds
from epidsl.view import Array


def whole_seconds(duration: Duration) -> int:
    if duration.seconds < 1 or abs(duration.seconds - round(duration.seconds)) > 1e-6:
        raise fault(Code.BAD_VALUE, "a step must be a whole number of seconds", duration.place)
    return round(duration.seconds)


def time_positions(values: pd.Series, subject: Subject, digits_are_dates: bool = True) -> tuple[Array, bool]:
    """Whole numbers or seconds, and whether they are dates."""
    times = as_times(values, subject)
    if (empty := pd.isna(times)).any():
        rows = subject.rows[empty]
        message = f"is missing in {'row' if len(rows) == 1 else f'{len(rows):,} rows, first in row'} {rows[0]}"
        raise subject.refuse(Code.BAD_TIME, message, "fill in the file, or `filter(not is_missing(..))` first")
    if times.dtype != DATES and digits_are_dates and times.min() > 10**7 and not np.isnat(dates := from_digits(times)).any():
        times = dates
    if times.dtype == DATES:
        return seconds(times), True
    if (broken := (times % 1 != 0) | (np.abs(times) > 2**53)).any():
        message = f"must hold dates or whole numbers, not {subject.cells(values, broken)}"
        raise subject.refuse(Code.BAD_TIME, message, "build a date with `date(year, month)`")
    return times.astype(np.int64), False


def place_on_calendar(positions: Array, dated: bool, step: ir.Series, subject: Subject) -> tuple[Calendar, Array]:
    """The calendar, and each row's step on it."""
    places, known = pd.factorize(positions, sort=True)
    years = not dated and known[0] >= 1500 and known[-1] <= 2200
    calendar: Calendar
    if step.step is None:
        return Irregular(known, dated, years), places
    if not dated:
        calendar = _numbered(known, years or step.step == "year", step, subject)
    elif isinstance(step.step, int):
        raise fault(Code.BAD_TIME, "a series of dates needs a step with a unit", step.place_of("step"), "write `week` or `14d`")
    elif isinstance(step.step, str) and step.step in MONTHS:
        calendar = _monthly(known, MONTHS[step.step])
        return calendar, ((months_of(known) - calendar.offset) // calendar.size)[places]
    elif step.step != "auto":
        calendar = _even(known, SECONDS[step.step] if isinstance(step.step, str) else whole_seconds(step.step), dated=True)
    elif len(known) > 1 and _day_of_month(known):
        calendar = _monthly(known, _stride(months_of(known), step, (12, 1)))
    else:
        calendar = _even(known, _stride(known, step, (WEEK, DAY, 3600, 60, 1)) if len(known) > 1 else DAY, dated=True)
        _require_regular(known, calendar, subject)
    index = calendar.floor(known)
    if (off := calendar.positions(index) != known).any():
        times = pd.Series(positions.astype("datetime64[s]") if dated else positions)
        message = f"has times that are not a whole {calendar.unit} from the others: {subject.cells(times, off[places])}"
        raise subject.refuse(Code.BAD_TIME, message, "correct them, or take the rows as consecutive with `step = none`")
    return calendar, index[places]


def _numbered(known: Array, years: bool, step: ir.Series, subject: Subject) -> Even:
    if step.step != "auto":
        if not (isinstance(step.step, int) or step.step == "year"):
            hint = "build dates with `date(year, month)`, `isoweek(..)` or `mmwrweek(..)`, or leave `step` out"
            raise subject.refuse(Code.BAD_TIME, "holds whole numbers, but `step` is for dates", hint)
        return _even(known, step.step if isinstance(step.step, int) else 1, dated=False, years=years)
    if known[0] > 180_000 and known[-1] < 220_000 and ((known % 100 >= 1) & (known % 100 <= 53)).all():
        name = subject.name
        hint = f"write `isoweek({name})` or `mmwrweek({name})` for weeks, `date({name})` for months, or `step = 1` for a count"
        raise subject.refuse(Code.AMBIGUOUS_DATA, f"has numbers such as {known[0]}, which may be weeks or months", hint)
    if known[0] > 25_000 and known[-1] < 60_000:
        hint = f"write `date({subject.name})` if they are, or `step = 1` for a count"
        raise subject.refuse(Code.AMBIGUOUS_DATA, f"has numbers such as {known[0]}, which may be Excel's dates", hint)
    return _even(known, _stride(known, step, (1,)), dated=False, years=years)


def _stride(known: Array, step: ir.Series, units: tuple[int, ...]) -> int:
    stride = int(np.gcd.reduce(gaps := np.diff(known))) or 1
    # Where gaps are expected, a common divisor may be chance: 2001 and 2003 are more likely a gap than a two-year step.
    if step.gaps != "error" and (gaps == stride).sum() < max(len(gaps) / 2, 3):
        return next(unit for unit in units if stride % unit == 0)
    return stride


def _commonest(values: Array) -> tuple[int, float]:
    """The most frequent value, and its share."""
    levels, counts = np.unique(values, return_counts=True)
    return int(levels[counts.argmax()]), counts.max() / len(values)


def _even(known: Array, size: int, dated: bool, years: bool = False) -> Even:
    return Even(size, _commonest(known % size)[0], dated, bool(years))


def _day_of_month(known: Array) -> int | None:
    """The day that every date falls on, where 31 is the last of any month."""
    months = months_of(known)
    days = (31, int((known - Monthly(1).positions(months)).max() // DAY) + 1)
    fitting = (day for day in days if (Monthly(1, 0, day).positions(months) == known - known[0] % DAY).all())
    return next(fitting, None)


def _monthly(known: Array, size: int) -> Monthly:
    offsets, day = months_of(known) % size, _day_of_month(known)
    return Monthly(size, int(offsets[0]), day) if day and not np.ptp(offsets) else Monthly(size)


def _require_regular(known: Array, calendar: Calendar, subject: Subject) -> None:
    """One misdated week must not turn a weekly series into a daily one, of which `gaps` would fill six parts in seven."""
    if len(known) < 5:
        return
    gaps = np.diff(known)
    usual, share = _commonest(gaps)
    monthly = ((gaps >= 26 * DAY) & (gaps <= 35 * DAY)).mean() >= 0.9 and calendar.length < WEEK
    if monthly or (share >= 0.6 and (gaps % usual).any()):
        odd = int((gaps % usual != 0).argmax())
        before, after = calendar.format(calendar.floor(known[odd : odd + 2]))
        unit = "month" if monthly else Even(usual, 0, dated=True).unit
        hint = "write `step = none` to take the rows as consecutive, or name the step, as in `step = month` or `step = day`"
        raise subject.refuse(Code.BAD_TIME, f"mostly moves by one {unit}, but not evenly: {before} is followed by {after}", hint)
