"""Week numbers and their years. 30 December 2024 is in ISO week 1 of 2025, so a week must be paired with its own year."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, Span, fault
from epidsl.data import cells
from epidsl.data.cells import Subject, kind_of
from epidsl.language.ir.expressions import Apply, Binary, Column, Constant, Expr
from epidsl.language.ir.printing import label

if TYPE_CHECKING:
    from epidsl.data.table import Table

SYSTEMS = {"isoweek": ("isoyear", "week"), "mmwrweek": ("mmwryear", "epiweek")}
"""For each function that dates a week, those that give its year and its number."""
_YEAR_OF = {week: year for year, week in SYSTEMS.values()}
_YEARS = ("year", *_YEAR_OF.values())

_WORD = r"(?:[KCEU]?W|WK|S|SE|SEM|U|V|WEEK|WOCHE|SEMAINE|SEMANA|SETTIMANA)\.?"
_MARK = r"[-_/., ]{0,3}"
_CODES = (
    re.compile(rf"(?P<year>\d{{4}})\s?(?:{_MARK}(?:{_WORD}{_MARK})?|年第?)(?P<week>\d\d?)[周週]?", re.IGNORECASE),
    re.compile(rf"(?:{_WORD}{_MARK})?(?P<week>\d\d?)(?:[-_/., ]{{1,3}})(?P<year>\d{{4}})", re.IGNORECASE),
)


class DatePart(NamedTuple):
    function: str
    date: str
    """The date that it was taken from, as written."""

    def __str__(self) -> str:
        return f"`{self.function}({self.date})`"


DateParts = Mapping[str, frozenset[DatePart]]


def numbered(dates: Array, function: str) -> Array:
    """`isoyear`, `week`, `mmwryear` or `epiweek` of each date.

    A week belongs to the year of its fourth day: the Thursday of an ISO week, or the Wednesday of an MMWR week.
    """
    days = dates.astype("datetime64[D]")
    first_day = np.datetime64("1970-01-05" if function in SYSTEMS["isoweek"] else "1970-01-04")
    fourth = days - (days - first_day) % np.timedelta64(7, "D") + np.timedelta64(3, "D")
    year = fourth.astype("datetime64[Y]")
    number = (fourth - year).astype(np.int64) // 7 + 1 if function in _YEAR_OF else year.astype(np.int64) + 1970
    return np.where(np.isnat(dates), np.nan, number)


def decoded(values: pd.Series, subject: Subject, function: str) -> tuple[Array, Array]:
    """The years and weeks of codes such as 202053, 2020-W53, 2020-KW53 or KW 53/2020."""
    if kind_of(values) == "dates":
        # Up to week 12, codes such as 2021-05 have the form of months.
        dates = values.dropna().dt
        if not ((dates.day == 1).all() and dates.year.nunique() == 1):
            arguments = ", ".join(f"{part}({subject.name})" for part in SYSTEMS[function])
            hint = f"for the week that a date is in, write `{function}({arguments})`"
            raise subject.refuse(Code.COLUMN_TYPE, 'holds dates, not weeks such as 202053 or "2020-W53"', hint)
        return values.dt.year.to_numpy(float, na_value=np.nan), values.dt.month.to_numpy(float, na_value=np.nan)
    codes, texts = cells.distinct(cells.as_text(values))
    written = texts.to_pylist()
    if kind_of(values) == "numbers" and any("." in text for text in written):
        raise subject.refuse(Code.BAD_TIME, "holds fractions, not weeks", 'write them as "2020-W53" or 202053')
    parts = np.array([_year_and_week(text) for text in written], float).reshape(-1, 2)
    year, week = (cells.for_each_cell(part, codes) for part in parts.T)
    if (stray := np.isnan(year) & (codes >= 0) & ~values.isin(cells.MISSING_TEXTS).to_numpy()).any():
        hint = f'write them as "2020-W53", or give the year and the week apart: `{function}(year, week)`'
        raise subject.refuse(Code.BAD_TIME, f"has cells that are not weeks: {subject.cells(values, stray)}", hint)
    return year, week


def _year_and_week(text: str) -> tuple[float, float]:
    found = next(filter(None, (code.fullmatch(text) for code in _CODES)), None)
    return (int(found["year"]), int(found["week"])) if found else (np.nan, np.nan)


def parts_of(expr: Expr, columns: DateParts) -> frozenset[DatePart]:
    """The years and week numbers that an expression passes on. A choice with `if` is taken as the spec's own correction."""
    match expr:
        case Column(name=name):
            return columns.get(name, frozenset())
        case Apply(function=function, arguments=(date,)) if function in (*_YEARS, *_YEAR_OF):
            return frozenset([DatePart(function, label(date))])
        case Apply(function="min" | "max" | "mean" | "median" | "number" | "round", arguments=(value,)):
            return parts_of(value, columns)
        case Binary(operator="*" | "/" | "+" | "-", left=value, right=Constant()):
            return parts_of(value, columns)
        case Binary(operator="*" | "+", left=Constant(), right=value):
            return parts_of(value, columns)
        case Binary(operator="+", left=left, right=right):
            first, second = parts_of(left, columns), parts_of(right, columns)
            return first | second if first and second else frozenset()
    return frozenset()


def require_one_system(call: Apply, columns: DateParts) -> None:
    """Refuses `isoweek(year(day), week(day))`, and every other year or week that is not the function's own."""
    year, week = SYSTEMS[call.function]
    parts = sorted({part for argument in call.arguments for part in parts_of(argument, columns)})
    has_week = any(part.function in _YEAR_OF for part in parts)
    for part in parts:
        # Beside a week that is not taken from a date, as in `isoweek(year(day), 40)`, the calendar's year may be meant.
        if part.function not in (year, week) and (has_week or part.function != "year"):
            message = f"`{call.function}` would misdate some weeks, since it is given {part}"
            raise fault(Code.BAD_TIME, message, call.place, f"use `{year}({part.date})` with `{week}({part.date})`")


def require_own_years(table: Table, call: Apply, years: Array, weeks: Array) -> None:
    """The same fault made before the file was saved: beside a date are its week's number and its calendar year."""
    year, week = SYSTEMS[call.function]
    turning = np.flatnonzero((weeks == 1) | (weeks >= 52))
    for name, values in table.frame.items():
        if kind_of(values) == "dates" and len(turning):
            dates = values.iloc[turning]
            own = numbered(dates.to_numpy(), year)
            copied = (dates.dt.year == years[turning]).all() and (numbered(dates.to_numpy(), week) == weeks[turning]).all()
            if copied and len(wrong := turning[own != years[turning]]):
                day, number = cells.as_text(values.iloc[wrong[:1]])[0], weeks[wrong[0]]
                message = f"`{name}` is {day} in row {table.rows[wrong[0]]}, which is not in week {number:.0f} of {day[:4]}"
                date = label(Column(name=name))
                raise fault(Code.BAD_TIME, message, call.place, f"write `{call.function}({year}({date}), {week}({date}))`")


def require_whole_weeks(keys: Iterable[Column], table: Table, span: Span | None) -> None:
    """Refuses groups of a week's number and another system's year, which would join late December to early January."""
    keys = list(keys)
    parts = sorted({part for key in keys for part in parts_of(key, table.date_parts)})
    if any(kind_of(table.frame[key.name]) == "dates" for key in keys):
        return
    for week in (part for part in parts if part.function in _YEAR_OF):
        years = [part for part in parts if part.function in _YEARS and part.date == week.date]
        if years and (own := DatePart(_YEAR_OF[week.function], week.date)) not in years:
            message = f"around New Year, {years[0]} is not the year of {week}, so these keys would split and merge weeks"
            raise fault(Code.BAD_TIME, message, span, f"use {own}")
