"""The functions that work row by row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from epidsl.calendars.dates import DATES, assemble, common_era, from_digits, from_serials, month_number
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, listing, more
from epidsl.data import cells
from epidsl.data.cells import Subject, kind_of
from epidsl.data.expressions import numeric, weeks
from epidsl.language.ir.expressions import Apply, Constant

if TYPE_CHECKING:
    from epidsl.data.expressions.evaluation import Evaluator


def _elementwise(evaluator: Evaluator, call: Apply) -> pd.Series:
    return evaluator.calculated(call, call.function, evaluator.numbers(call.arguments[0]))


def _round(evaluator: Evaluator, call: Apply) -> pd.Series:
    numbers = evaluator.numbers(call.arguments[0])
    digits = evaluator.numbers(call.arguments[1]) if len(call.arguments) > 1 else np.zeros(len(numbers))
    if ((digits % 1 > 0) | (np.abs(digits) > 300)).any():
        raise fault(Code.BAD_VALUE, "`round` needs a whole number of decimals, up to 300", call.arguments[1].place)
    return pd.Series(numeric.rounded(numbers, digits))


def _extreme(evaluator: Evaluator, call: Apply) -> pd.Series:
    evaluator = replace(evaluator, floored=call.function == "max" and Constant(value=0) in call.arguments)
    sides = [(evaluator.operand(argument), evaluator.subject(argument)) for argument in call.arguments]
    read = cells.as_dates if any(kind_of(values) == "dates" for values, _ in sides) else cells.as_numbers
    return pd.Series(numeric.extreme(call.function, *(read(*side) for side in sides)))


def _case(evaluator: Evaluator, call: Apply) -> pd.Series:
    """A condition that is missing gives a missing result, since nobody knows whether it holds."""
    undecided = np.ones(len(evaluator.table), bool)
    branches = []
    for condition, value in zip(call.arguments[:-1:2], call.arguments[1::2], strict=True):
        holds = evaluator.where(undecided).flags(condition)
        branches.append((holds == 1, value))
        undecided = holds == 0
    branches.append((undecided, call.arguments[-1]))
    parts = [evaluator.where(rows).values(value)[rows] for rows, value in branches]
    places = np.full(len(undecided), -1)
    order = np.concatenate([np.flatnonzero(rows) for rows, _ in branches])
    places[order] = np.arange(len(order))
    chosen = cells.picked(cells.end_to_end(parts), places)
    return (
        cells.numbers_if_exact(chosen)
        if kind_of(chosen) == "text" and any(kind_of(part) == "numbers" for part in parts)
        else chosen
    )


def _is_missing(evaluator: Evaluator, call: Apply) -> pd.Series:
    return evaluator.values(call.arguments[0]).isna().astype("boolean")


def _extract(evaluator: Evaluator, call: Apply) -> pd.Series:
    import re2  # It matches in linear time, so no pattern can hang a run.

    written = call.arguments[1]
    assert isinstance(written, Constant)
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(written.value, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        hint = "patterns follow RE2, which has no look-around and no back-references"
        raise fault(Code.BAD_VALUE, f"this is not a usable pattern: {reason}", written.place, hint) from None
    values = cells.as_text(evaluator.operand(call.arguments[0]))
    codes, texts = cells.distinct(values)
    matches = (pattern.search(text) for text in texts.to_pylist())
    found = cells.picked(cells.text_column([match and (match[min(pattern.groups, 1)] or None) for match in matches]), codes)
    _note_lost(evaluator, call, values, found.isna().to_numpy(), "found nothing in")
    return found


def _number(evaluator: Evaluator, call: Apply) -> pd.Series:
    values = evaluator.operand(call.arguments[0])
    if kind_of(values) != "text":
        return pd.Series(cells.as_numbers(values, evaluator.subject(call.arguments[0])))
    codes, texts = cells.distinct(values)
    numbers = cells.for_each_cell(cells.plain_numbers(pc.utf8_trim_whitespace(texts)), codes)
    _note_lost(evaluator, call, values, np.isnan(numbers), "found no number in")
    return pd.Series(numbers)


def _note_lost(evaluator: Evaluator, call: Apply, values: pd.Series, empty: Array, what: str) -> None:
    if (lost := empty & values.notna().to_numpy()).any():
        shown = evaluator.subject(call.arguments[0]).cells(values, lost)
        evaluator.table.note(f"`{call.function}` {what} {counted(lost.sum(), 'cell')}, left missing: {shown}", call.place)


def _date(evaluator: Evaluator, call: Apply) -> pd.Series:
    first = evaluator.operand(call.arguments[0]), evaluator.subject(call.arguments[0])
    if len(call.arguments) == 1:
        return _whole_date(evaluator, call, *first)
    month = evaluator.operand(call.arguments[1])
    if kind_of(month) == "text":
        codes, names = cells.distinct(month)
        named = cells.for_each_cell(np.array([month_number(name) for name in names.to_pylist()], float), codes)
        others = cells.as_numbers(month.where(np.isnan(named)), evaluator.subject(call.arguments[1]))
        month = pd.Series(np.fmin(named, others))
    parts = [cells.as_numbers(*first), cells.as_numbers(month, evaluator.subject(call.arguments[1]))]
    parts += [evaluator.numbers(day) for day in call.arguments[2:]]
    return _valid(
        evaluator, call, assemble(_years(evaluator, call, parts[0]), parts[1], parts[2] if len(parts) == 3 else 1), parts
    )


def _whole_date(evaluator: Evaluator, call: Apply, values: pd.Series, subject: Subject) -> pd.Series:
    """Each cell by itself, since a spreadsheet may have turned only some of a column's dates into its day numbers."""
    if kind_of(values) == "text":
        codes, texts = cells.distinct(values)
        numbers = cells.for_each_cell(cells.plain_numbers(texts), codes)
    else:
        numbers = np.full(len(values), np.nan) if kind_of(values) == "dates" else cells.as_numbers(values, subject)
    written = cells.as_dates(values.where(np.isnan(numbers)), subject).astype("datetime64[D]").astype(DATES)
    if np.isnan(numbers).all():
        return pd.Series(written)
    if not np.isnat(written).all() and (small := numbers < 10**4).any():
        hint = "if they mean an unknown date, list them in `missing = [..]` of `read`"
        raise subject.refuse(Code.BAD_TIME, f"has numbers among its dates that are no days: {subject.cells(values, small)}", hint)
    serial = from_serials(np.clip(np.floor(numbers), 0, 10**5))
    readings = [assemble(_years(evaluator, call, numbers), 1, 1), serial, from_digits(np.clip(numbers, 0, 10**6) * 100 + 1)]
    numbered = np.select([numbers < 10**4, numbers < 10**5, numbers < 10**6], readings, from_digits(numbers))
    return _valid(evaluator, call, np.where(np.isnan(numbers), written, numbered), [numbers])


def _years(evaluator: Evaluator, call: Apply, written: Array) -> Array:
    years = common_era(written)
    if (changed := years < written).any():
        evaluator.table.note(
            f"`{call.function}` takes Buddhist years: {written[changed][0]:.0f} is {years[changed][0]:.0f}", call.place
        )
    return years


def _valid(evaluator: Evaluator, call: Apply, dates: Array, parts: list[Array], hint: str | None = None) -> pd.Series:
    wrong = np.flatnonzero(np.isnat(dates) & ~np.isnan(sum(parts)))
    if len(wrong):
        shown = (
            f"{call.function}({', '.join(f'{part[row]:.10g}' for part in parts)}) in row {evaluator.table.rows[row]}"
            for row in wrong[:3]
        )
        raise fault(Code.BAD_TIME, f"there is no {listing(shown)}{more(len(wrong) - 3)}", call.place, hint)
    return pd.Series(dates)


def _week_date(evaluator: Evaluator, call: Apply) -> pd.Series:
    from epiweeks import Week

    weeks.require_one_system(call, evaluator.table.date_parts)
    if len(call.arguments) == 2:
        year, week = map(evaluator.numbers, call.arguments)
    else:
        year, week = weeks.decoded(evaluator.operand(call.arguments[0]), evaluator.subject(call.arguments[0]), call.function)
    year = _years(evaluator, call, year)
    weeks.require_own_years(evaluator.table, call, year, week)
    iso = call.function == "isoweek"
    possible = (year >= 1000) & (year < 9999) & (week >= 1) & (week <= 53) & (year % 1 == 0) & (week % 1 == 0)
    codes, distinct = pd.factorize(np.where(possible, year * 100 + week, np.nan))
    days = np.full(len(distinct), "NaT", DATES)
    for place, code in enumerate(distinct):
        try:
            found = Week(*divmod(int(code), 100), "iso" if iso else "cdc")
        except ValueError:
            continue
        days[place] = found.startdate() if iso else found.enddate()
    hint = f"ISO and MMWR calendars have a week 53 in different years: is this `{'mmwrweek' if iso else 'isoweek'}`?"
    return _valid(evaluator, call, cells.for_each_cell(days, codes, "NaT"), [year, week], hint)


def _date_part(evaluator: Evaluator, call: Apply) -> pd.Series:
    dates = pd.Series(evaluator.dates(call.arguments[0])).dt
    return pd.Series(getattr(dates, call.function).to_numpy(float, na_value=np.nan))


def _weekday(evaluator: Evaluator, call: Apply) -> pd.Series:
    from_monday = pd.Series(evaluator.dates(call.arguments[0])).dt.day_of_week
    return pd.Series(from_monday.to_numpy(float, na_value=np.nan) + 1)


def _week_part(evaluator: Evaluator, call: Apply) -> pd.Series:
    return pd.Series(weeks.numbered(evaluator.dates(call.arguments[0]), call.function))


ROW_FUNCTIONS: dict[str, Callable[[Evaluator, Apply], pd.Series]] = {
    **dict.fromkeys(("log", "exp", "sqrt", "abs"), _elementwise),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(("if", "case"), _case),
    **dict.fromkeys(("isoweek", "mmwrweek"), _week_date),
    **dict.fromkeys(("year", "month"), _date_part),
    **dict.fromkeys(("isoyear", "week", "mmwryear", "epiweek"), _week_part),
    "weekday": _weekday,
    "round": _round,
    "is_missing": _is_missing,
    "extract": _extract,
    "number": _number,
    "date": _date,
}
