"""Text to dates and back. A column is read as a whole, since one cell such as 25/03/2020 settles the order of the rest."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.arrays import Array

DAY = 86_400
DATES = np.dtype("datetime64[us]")
_BUDDHIST_ERA = 543
LAST_SHORT_YEAR = 2029
"""The latest year that two digits stand for, as in Excel. It is fixed, so that a file means the same whenever it is read."""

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
    r"\s*(?P<half>[AaPp][Mm])?\s*(?:Z|UTC|[A-Z]{2,3}T|(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_NAME = r"(?P<name>[A-Za-zÀ-ÿ]{3,10})\.?"
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d|25[4-9]\d)"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = (
    r"(?P<year>\d{4})\s?[-/.年년]\s?(?P<month>\d\d?)\s?[-/.月월]\s?(?P<day>\d\d?)\s?[日일.]?" + _CLOCK,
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
_REWRITTEN = _ANY_YEAR + r"\|(?P<month>\d\d)\|(?P<day>\d\d)" + _CLOCK
_UNUSUAL_PATTERNS = (
    "%b-%y",
    "%b %y",
    "%y-%b",
    "%m/%y",
    "%m.%Y",
    "%Y.%m",
    "%d.%m.%y",
    "%d%m%Y",
    "%m%d%Y",
    "%d %m %Y",
    "%Y %m %d",
    "%Y_%m_%d",
)
_FIELDS = ("year", "month", "day", "first", "middle", "quarter", "hour", "minute", "second", "zone", "zone_minute")


@dataclass(frozen=True)
class ParsedDates:
    values: Array
    """Local times, as written. NaT where a text is not a date."""
    zones: Array
    """How far each is ahead of UTC."""
    short: Array
    """Those whose year has two digits."""
    doubt: str | None = None
    """A text that can be read in two ways, with nothing in the column to settle it."""
    hint: str | None = None
    """What settles the doubt."""
    remarks: tuple[str, ...] = ()


def month_number(name: str) -> float:
    return _MONTHS.get(name.casefold().rstrip("."), np.nan)


def assemble(year: Array, month: Array | int, day: Array | int) -> Array:
    """Dates from their parts, and NaT wherever the three do not make one."""
    valid = (year >= 1) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    valid &= (year == np.floor(year)) & (month == np.floor(month)) & (day == np.floor(day))
    months = (np.where(valid, year - 1970, 0) * 12 + np.where(valid, month - 1, 0)).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.where(valid, day - 1, 0).astype(np.int64)
    return np.where(valid & (days.astype("datetime64[M]") == months), days, np.datetime64("NaT", "D")).astype(DATES)


def from_digits(numbers: Array) -> Array:
    """20200311 as a date."""
    year = common_era(numbers // 10**4)
    return assemble(np.where((year >= 1600) & (year < 2200), year, np.nan), numbers // 100 % 100, numbers % 100)


def from_serials(numbers: Array) -> Array:
    """Excel's day numbers, such as 43901.5, as dates."""
    return np.datetime64("1899-12-30", "us") + np.round(numbers * DAY).astype("timedelta64[s]")


def common_era(years: Array) -> Array:
    """Buddhist years, such as 2563 for 2020, as Gregorian ones. Among those, a year far from the rest is a slip and stays."""
    converted = years - _BUDDHIST_ERA
    buddhist = (converted >= 1900) & (converted < 2100)
    if buddhist.any() and len(others := years[(years >= 1600) & (years < 2200)]):
        buddhist &= (buddhist.sum() >= len(others)) | ((converted >= others.min() - 1) & (converted <= others.max() + 1))
    return np.where(buddhist, converted, years)


def full_years(years: Array) -> Array:
    """Two-digit years as 1930 to 2029. If all run on unbroken from the 2020s or before, they are a projection past 2029."""
    years = years + 2000
    distinct = np.unique(years)
    projected = distinct[0] <= LAST_SHORT_YEAR and distinct[-1] < LAST_SHORT_YEAR + 50 and bool((np.diff(distinct) == 1).all())
    return years if projected else np.where(years > LAST_SHORT_YEAR, years - 100, years)


def parse_dates(texts: pa.Array, rewritten: bool = False) -> ParsedDates:
    """A column's distinct texts as dates. `rewritten` says that some of them come from `in_order`."""
    fields = _fields(texts, (_REWRITTEN, *_FORMS) if rewritten else _FORMS)
    short, year = fields["year"] < 100, common_era(fields["year"])
    remarks = [f"Buddhist years less {_BUDDHIST_ERA}"] if (year < fields["year"]).any() else []
    if short.any():
        year[short] = full_years(year[short])
        remarks.append(f"two-digit years as {year[short].min():.0f} to {year[short].max():.0f}")
    month = np.where(np.isnan(fields["quarter"]), fields["month"], 3 * fields["quarter"] - 2)
    days = assemble(year, month, np.nan_to_num(fields["day"], nan=1))
    doubt = hint = None
    if (unordered := ~np.isnan(fields["first"])).any():
        first, middle = fields["first"], fields["middle"]
        day_first, month_first = assemble(year, middle, first), assemble(year, first, middle)
        only_day, only_month = np.isnat(month_first) & ~np.isnat(day_first), np.isnat(day_first) & ~np.isnat(month_first)
        differing = ~np.isnat(day_first) & ~np.isnat(month_first) & (first != middle)
        year_may_lead = short[unordered].all() and _year_may_lead(first[unordered], middle[unordered], fields["year"][unordered])
        if only_day.any() and only_month.any():
            doubt, other = (texts[int(which.argmax())].as_py() for which in (only_month, only_day))
            hint = f'"{other}" has the day first and "{doubt}" the month, so no pattern fits both: correct the file'
        elif year_may_lead or (differing.any() and not (only_day | only_month).any()):
            doubt = texts[int((differing if differing.any() else unordered).argmax())].as_py()
            orders = {"ymd": year_may_lead, "dmy": not only_month.any(), "mdy": not only_day.any()}
            hint = _order_hint(doubt, [order for order, fits in orders.items() if fits])
        days = np.where(unordered, month_first if only_month.any() else day_first, days)
        remarks.append("month first" if only_month.any() else "day first")
    clock, zone = _clock(fields)
    values = days + (clock * 1e6).round().astype("timedelta64[us]")
    return ParsedDates(values, zone.astype("timedelta64[s]"), short, doubt, hint, tuple(remarks))


def _order_hint(text: str, orders: list[str]) -> str:
    """The very patterns that fit a text such as 1-2-20."""
    found = re.match(r"\d+(\D)\d+\D(\d+)", text)
    assert found
    codes = {"d": "%d", "m": "%m", "y": "%Y" if len(found[2]) == 4 else "%y"}
    names = {"d": "day", "m": "month", "y": "year"}
    choices = (
        f'`dates = "{found[1].join(codes[part] for part in order)}"` if the {names[order[0]]} comes first' for order in orders
    )
    return f"add to `read` {', or '.join(choices)}"


def unread_hint(text: str) -> str:
    """What to do about a cell that is not a date."""
    if re.fullmatch(r"(?i)\d{4}\W?(k?w|s|ew|年第?)\s?\d\d?周?|\d{4}\W?(1[3-9]|[2-5]\d)", text):
        return "if these are weeks, use `isoweek(..)` or `mmwrweek(..)`"
    if pattern := next((pattern for pattern in _UNUSUAL_PATTERNS if in_order(text, pattern)), None):
        return f'give `read` their pattern, which may be `dates = "{pattern}"`'
    unknown = f'if the date is unknown, add `missing = ["{text[:60]}"]` to `read` and `filter` out those rows'
    return f"correct the file, or give `read` a strftime pattern that fits, in `dates`; {unknown}"


def in_order(text: str, pattern: str) -> str | None:
    """A text that fits a strftime pattern, rewritten for `parse_dates`, which settles its century and zone. Else None.

    One pattern also serves the cells that add a time of day, or whose years have the other number of digits.
    """
    ending = re.search(_CLOCK + "$", text[-60:])
    clock = ending[0] if ending and "%H" not in pattern and "%I" not in pattern else ""
    date = text.removesuffix(clock)
    for form in (pattern,) if text.isdigit() else (pattern, pattern.replace("%y", "%Y"), pattern.replace("%Y", "%y")):
        # A Buddhist leap year is not one by its own number.
        for era, written in (
            (0, date),
            (_BUDDHIST_ERA, re.sub(r"\b25\d\d\b", lambda year: str(int(year[0]) - _BUDDHIST_ERA), date)),
        ):
            try:
                moment = datetime.strptime(written, form)
            except (ValueError, re.error):
                continue
            # Without separators, %m and %d would also take one digit, and turn a count such as 202011 into a date.
            if text.isdigit() and (moment.strftime(form) != text or not 1600 <= moment.year < 2200):
                return None
            year = f"{moment:%y}" if "%y" in form else f"{moment.year + era:04}"
            return f"{year}|{moment:%m|%d}" + (clock or f" {moment:%H:%M:%S.%f%z}")
    return None


def _year_may_lead(first: Array, middle: Array, last: Array) -> bool:
    """20/01/22, 20/01/23, ...: valid with the day first, but far more likely to be days of 2020."""
    return not np.isnat(assemble(2000 + first, middle, last)).any() and 2 * len(np.unique(first)) < len(np.unique(last))


def _fields(texts: pa.Array, forms: tuple[str, ...]) -> dict[str, Array]:
    fields = {name: np.full(len(texts), np.nan) for name in (*_FIELDS, "half")}
    pending = np.flatnonzero(pc.match_substring_regex(texts, r"^.{0,30}\d\d").fill_null(False).to_numpy(zero_copy_only=False))
    for form in forms:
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
    """Dates in ISO form, as short as loses nothing: to the day, minute, second or finer."""
    present = dates[~np.isnat(dates)]
    exact = (unit for unit in ("D", "m", "s") if (present.astype(f"datetime64[{unit}]") == present).all())
    return np.datetime_as_string(dates.astype(f"datetime64[{next(exact, 'us')}]"))


def literal_bounds(time: int | str) -> tuple[int, int]:
    """The seconds at which a written year, month, day or minute starts, and is over."""
    start = np.datetime64(time - 1970, "Y") if isinstance(time, int) else np.datetime64(time)
    return int(seconds(start)), int(seconds(start + 1))


def seconds(dates: Array | np.datetime64) -> Array:
    """Dates as positions: the seconds since 1970."""
    return np.asarray(dates).astype("datetime64[s]").astype(np.int64)
