"""Text to dates and back. A column is read as a whole, since one cell such as 25/03/2020 settles the order of the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.view import Array

DAY = 86_400
DATES = np.dtype("datetime64[us]")

_MONTH_NAMES = (
    "january janvier januar jänner enero janeiro 一月",
    "february février februar febrero fevereiro 二月",
    "march mars märz marzo março 三月",
    "april avril abril 四月",
    "may mai mayo maio 五月",
    "june juin juni junio junho 六月",
    "july juillet juli julio julho 七月",
    "august août agosto 八月",
    "september septembre septiembre setembro sept 九月",
    "october octobre oktober octubre outubro 十月",
    "november novembre noviembre novembro 十一月",
    "december décembre dezember diciembre dezembro 十二月",
)
_MONTHS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in (*names.split(), f"{number}", f"{number:02}", f"{number}月", f"{number:02}月")
    for spelling in (name, name[:3])
    if spelling != "jui"
}

_CLOCK = (
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s*(?P<half>[AaPp][Mm])?\s*(?:Z|UTC|GMT|(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_NAME = r"(?P<name>[A-Za-zÀ-ÿ]{3,10})\.?"
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = (
    r"(?P<year>\d{4})\s?[-/.年]\s?(?P<month>\d\d?)\s?[-/.月]\s?(?P<day>\d\d?)\s?日?" + _CLOCK,
    r"(?P<day>\d\d?)\.\s?(?P<month>\d\d?)\.\s?(?P<year>\d{4})" + _CLOCK,
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)" + _CLOCK,
    r"(?P<first>\d\d?)[-/](?P<middle>\d\d?)[-/]" + _ANY_YEAR + _CLOCK,
    _WEEKDAY + r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?" + _NAME + r",?[-/ ]?" + _ANY_YEAR + _CLOCK,
    _WEEKDAY + _NAME + r"[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ]" + _ANY_YEAR + _CLOCK,
    _YEAR + r"(?:[-/M]|\s?年\s?)(?P<month>\d\d?)\s?(?:月份?)?",
    r"(?P<month>\d\d?)[-/]" + _YEAR,
    _NAME + r",?[-/ ]" + _YEAR,
    _YEAR + r"[-/ ]" + _NAME + r"(?:[-/ ](?P<day>\d\d?))?",
    _YEAR + r"[- ]?Q(?P<quarter>[1-4])",
    _YEAR + r"\s?(?P<annual>年)",
)
_FIELDS = ("year", "month", "day", "first", "middle", "quarter", "hour", "minute", "second", "zone", "zone_minute")


@dataclass(frozen=True)
class ParsedDates:
    values: Array
    """NaT where a text is not a date."""
    doubt: str | None = None
    """A text that can be read in two ways, with nothing in the column to settle it."""
    remarks: tuple[str, ...] = ()


def month_number(name: str) -> float:
    return _MONTHS.get(name.casefold().rstrip("."), np.nan)


def assemble(year: Array, month: Array, day: Array) -> Array:
    """NaT wherever the three do not make a date."""
    valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    valid &= (year == np.floor(year)) & (month == np.floor(month)) & (day == np.floor(day))
    months = (np.where(valid, year - 1970, 0) * 12 + np.where(valid, month - 1, 0)).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.where(valid, day - 1, 0).astype(np.int64)
    return np.where(valid & (days.astype("datetime64[M]") == months), days, np.datetime64("NaT", "D")).astype(DATES)


def from_digits(numbers: Array) -> Array:
    """20200311 as a date."""
    year = numbers // 10**4
    return assemble(np.where((year >= 1600) & (year < 2200), year, np.nan), numbers // 100 % 100, numbers % 100)


def parse_dates(texts: pa.Array) -> ParsedDates:
    fields = _fields(texts)
    short = fields["year"] < 100
    year = np.where(short, fields["year"] + np.where(fields["year"] < 50, 2000, 1900), fields["year"])
    month = np.where(np.isnan(fields["quarter"]), fields["month"], 3 * fields["quarter"] - 2)
    days = assemble(year, month, np.nan_to_num(fields["day"], nan=1))
    remarks = ["two-digit years as 1950 to 2049"] if short.any() else []
    doubt = None
    if (unordered := ~np.isnan(fields["first"])).any():
        first, middle = fields["first"], fields["middle"]
        day_first, month_first = assemble(year, middle, first), assemble(year, first, middle)
        only_day, only_month = np.isnat(month_first) & ~np.isnat(day_first), np.isnat(day_first) & ~np.isnat(month_first)
        differing = ~np.isnat(day_first) & ~np.isnat(month_first) & (first != middle)
        if only_day.any() == only_month.any() and (unsettled := differing | only_month).any():
            doubt = texts[int(unsettled.argmax())].as_py()
        elif short[unordered].all() and _year_may_lead(first[unordered], middle[unordered], fields["year"][unordered]):
            doubt = texts[int(unordered.argmax())].as_py()
        days = np.where(unordered, month_first if only_month.any() else day_first, days)
        remarks.append("month first" if only_month.any() else "day first")
    clock, zone = _clock(fields)
    # Midnights stay on their own day across summer time; other times need one zone to stay evenly spaced.
    if (zone != zone[:1]).any() and np.nansum(clock):
        clock = clock - zone
        remarks.append("times of several zones as UTC")
    elif zone.any():
        remarks.append("local times, without their zone")
    return ParsedDates(days + (clock * 1e6).round().astype("timedelta64[us]"), doubt, tuple(remarks))


def _year_may_lead(first: Array, middle: Array, last: Array) -> bool:
    """20/01/22, 20/01/23, ...: valid with the day first, but far more likely to be days of 2020."""
    return not np.isnat(assemble(2000 + first, middle, last)).any() and 2 * len(np.unique(first)) < len(np.unique(last))


def _fields(texts: pa.Array) -> dict[str, Array]:
    fields = {name: np.full(len(texts), np.nan) for name in (*_FIELDS, "half")}
    pending = np.flatnonzero(pc.match_substring_regex(texts, r"^.{0,30}\d\d").fill_null(False).to_numpy(zero_copy_only=False))
    for form in _FORMS:
        if not len(pending):
            break
        found = pc.extract_regex(texts.take(pending), f"^{form}$")
        matched = found.is_valid().to_numpy(zero_copy_only=False)
        rows, found = pending[matched], found.drop_null()
        for part in found.type if len(rows) else ():
            text = found.field(part.name)
            if part.name == "name":
                fields["month"][rows] = [month_number(name) for name in text.to_pylist()]
            elif part.name == "annual":
                fields["month"][rows] = 1
            elif part.name == "half":
                fields["half"][rows] = pc.index_in(pc.utf8_lower(text), pa.array(["am", "pm"])).to_numpy(zero_copy_only=False)
            else:
                fields[part.name][rows] = pc.if_else(pc.equal(text, ""), None, text).cast("float64").to_numpy(False)
        pending = pending[~matched]
    return fields


def _clock(fields: dict[str, Array]) -> tuple[Array, Array]:
    """Seconds since midnight, and the zone's seconds ahead of UTC."""
    hour, minute, second, zone, zone_minute = (np.nan_to_num(fields[name]) for name in _FIELDS[-5:])
    hour = np.where(np.isnan(fields["half"]) | (hour > 12), hour, hour % 12 + 12 * fields["half"])
    clock = hour * 3600 + minute * 60 + second
    valid = (clock <= DAY) & (minute < 60) & (second < 61)
    return np.where(valid, clock, np.nan), zone * 3600 + np.copysign(zone_minute * 60, zone)


def iso_text(dates: Array) -> Array:
    """As short as loses nothing: days, minutes, seconds or finer."""
    present = dates[~np.isnat(dates)]
    exact = (unit for unit in ("D", "m", "s") if (present.astype(f"datetime64[{unit}]") == present).all())
    return np.datetime_as_string(dates.astype(f"datetime64[{next(exact, 'us')}]"))


def literal_bounds(time: int | str) -> tuple[int, int]:
    """The seconds at which a written year, month, day or minute starts, and is over."""
    start = np.datetime64(time - 1970, "Y") if isinstance(time, int) else np.datetime64(time)
    return int(seconds(start)), int(seconds(start + 1))


def seconds(dates: Array) -> Array:
    return dates.astype("datetime64[s]").astype(np.int64)
