"""Reads a column as dates, in the light of the spec and of the file's other dates."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.calendars.dates import ParsedDates, from_serials, in_order, parse_dates
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code
from epidsl.data.cells import mask, plain_numbers
from epidsl.data.reading.grid import DataFile

_GLANCE = 20
_BIRTH = r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geburt|naissance|nacimiento|nascimento|出生"
_YEAR = np.timedelta64(366, "D")


def dates_in(texts: pa.Array, name: str, file: DataFile) -> ParsedDates | None:
    """A column's distinct texts as dates. Some are NaT only if the stated pattern fits the others."""
    if name in file.mentions.weeks and mask(pc.match_substring_regex(texts, r"^(\d{4}\D{0,4}\d\d?\D?|\d\d?\D\d{4})$")).any():
        return None
    if (parsed := _by_pattern(texts, name, file)) is None:
        ends = pa.concat_arrays([texts[:1], texts[-1:]])
        if np.isnat(parse_dates(ends).values).all() and not _serials(ends).all():
            return None
        parsed = _with_serials(parse_dates(texts), texts)
        if np.isnat(parsed.values).any() or _are_seasons(texts, parsed.values):
            return None
    return _with_zones(parsed, name in file.mentions.times)


def fits_pattern(text: str, file: DataFile) -> bool:
    return file.settings.dates is not None and in_order(text, file.settings.dates) is not None


def _by_pattern(texts: pa.Array, name: str, file: DataFile) -> ParsedDates | None:
    if (pattern := file.settings.dates) is None:
        return None
    # Dates that start with their year, and day numbers, say what they are, so they may stand beside any pattern.
    year_first = mask(pc.match_substring_regex(texts, r"^\d{4}\D\d\d?\D\d"))
    glance = [*texts[:_GLANCE].to_pylist(), *texts.filter(~year_first & ~_serials(texts))[:_GLANCE].to_pylist()]
    if sum(fits_pattern(text, file) for text in glance) * 4 < len(glance) and not fits_pattern(glance[-1], file):
        return None
    rewritten = pa.array([in_order(text, pattern) for text in texts.to_pylist()], pa.string())
    parsed = _with_serials(parse_dates(pc.if_else(pa.array(year_first), pc.coalesce(rewritten, texts), rewritten), True), texts)
    unread = np.isnat(parsed.values)
    if unread.mean() > (0.1 if glance[0].isdigit() else 0.5):
        return None
    # Left as they are, cells in the other order would later be read by a rule that the user has ruled out.
    if unread.any() and (rival := unread & ~np.isnat(parse_dates(texts).values)).any():
        message = f'"{texts[int(rival.argmax())]}" in `{name}` does not fit the pattern of the other dates'
        raise file.refuse(message, "correct the cell or the pattern", "dates", Code.BAD_TIME)
    return parsed


def _serials(texts: pa.Array) -> Array:
    return mask(pc.match_substring_regex(texts, r"^[1-6]\d{4}([.,]\d+)?$"))


def _with_serials(parsed: ParsedDates, texts: pa.Array) -> ParsedDates:
    """Where a spreadsheet has lost some cells' format, they show its day numbers. They count if they reach the real dates."""
    unread = np.isnat(parsed.values)
    if unread.all() or not unread.any() or not (serial := unread & _serials(texts)).any():
        return parsed
    days, known = from_serials(plain_numbers(pc.replace_substring(texts.filter(serial), ",", "."))), parsed.values[~unread]
    if days.min() > known.max() + _YEAR or days.max() < known.min() - _YEAR:
        return parsed
    values = parsed.values.copy()
    values[serial] = days
    return replace(parsed, values=values, remarks=(*parsed.remarks, "Excel's day numbers"))


def _with_zones(parsed: ParsedDates, is_time: bool) -> ParsedDates:
    """Times stay local, and so on their day. Only a series of hours needs one clock, or summer time would break its step."""
    known = ~np.isnat(parsed.values)
    if not (zones := parsed.zones[known]).any():
        return parsed
    standard = parsed.values - (parsed.zones - zones.min())
    steps = np.diff(np.unique(standard[known]))
    changing = (zones != zones[0]).any() and len(steps)
    hourly = changing and np.median(steps) <= np.timedelta64(12, "h") and not (steps % steps.min()).any()
    # Places that each report once a day, at their own midnight, are not a series of hours.
    if is_time and hourly and len(np.unique(parsed.values[known] - parsed.values[known].astype("datetime64[D]"))) > 1:
        remark = f"all times in one zone, UTC{zones.min() / np.timedelta64(1, 'h'):+g}"
        return replace(parsed, values=standard, remarks=(*parsed.remarks, remark))
    return replace(parsed, remarks=(*parsed.remarks, "local times, without their zone"))


def _are_seasons(texts: pa.Array, dates: Array) -> bool:
    """2009-10, 2010-11, ...: each is a winter, not a month."""
    years, months = np.divmod(dates.astype("datetime64[M]").astype(np.int64), 12)
    return len(texts) > 1 and bool(
        (months == (years + 1970) % 100).all() and pc.all(pc.match_substring_regex(texts, r"^\d{4}[-/]\d\d$")).as_py()
    )


def are_births(name: str, dates: pd.Series) -> bool:
    """Whether a column's name says so, or its dates span a lifetime."""
    return bool(re.search(_BIRTH, name) or dates.max() - dates.min() > 60 * _YEAR)


def born_before(births: pd.Series, latest: pd.Timestamp) -> pd.Series:
    """Dates of birth with two-digit years, a century earlier where they would come after a file's latest event."""
    return births.mask(births > latest, births - pd.DateOffset(years=100))
