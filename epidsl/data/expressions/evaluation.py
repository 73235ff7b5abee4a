"""Evaluates an expression on every row of a table. A missing cell makes the result missing, unless logic settles it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from epidsl.calendars.dates import DATES, DAY, literal_bounds, seconds
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, listing, suggest
from epidsl.data import cells
from epidsl.data.cells import Subject, flag_column, kind_of
from epidsl.data.expressions import numeric
from epidsl.data.expressions.functions import ROW_FUNCTIONS
from epidsl.data.expressions.lookback import look_back
from epidsl.language.ir.equations import ColumnInBlock
from epidsl.language.ir.expressions import Among, Apply, Binary, Column, Constant, Date, Duration, Expr, Unary
from epidsl.language.ir.printing import label

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    from epidsl.data.table import Table

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def literal(value: object, length: int) -> pd.Series:
    match value:
        case bool():
            return flag_column(np.full(length, float(value)))
        case str():
            return cells.text_column(pa.repeat(pa.scalar(value, pa.large_string()), length))
        case Date(text=text):
            return pd.Series(np.full(length, np.datetime64(text), DATES))
    return pd.Series(np.full(length, np.nan if value is None else value, float), copy=False)


def _without_none(expr: Expr) -> Expr:
    if isinstance(expr, Apply) and expr.function in ("if", "case"):
        return expr.mapped(lambda part: Constant(value=0) if part == Constant(value=None) else _without_none(cast(Expr, part)))
    return expr


@dataclass(frozen=True)
class Evaluator:
    table: Table
    needed: Bool[Array, " N"] | None = None
    """In a branch of `if`, `case`, `and` or `or`, the rows that take it. No other row can cause an error or a warning."""
    floored: bool = False
    """Inside `max(.., 0)`, which shows that the spec expects negative values."""

    def where(self, rows: Array) -> Evaluator:
        return replace(self, needed=rows if self.needed is None else rows & self.needed)

    def subject(self, expr: Expr) -> Subject:
        return Subject(expr.name if isinstance(expr, Column) else label(expr), self.table.rows, expr.place)

    def operand(self, expr: Expr) -> pd.Series:
        values = self.values(expr)
        return values if self.needed is None else values.where(self.needed)

    def numbers(self, expr: Expr) -> Float[Array, " N"]:
        return cells.as_numbers(self.operand(expr), self.subject(expr))

    def flags(self, expr: Expr) -> Float[Array, " N"]:
        return cells.as_flags(self.operand(expr), self.subject(expr))

    def dates(self, expr: Expr) -> Array:
        return cells.as_dates(self.operand(expr), self.subject(expr))

    def values(self, expr: Expr) -> pd.Series:
        self.table.require_unambiguous(expr)
        match expr:
            case Column(name=name, source=ColumnInBlock(lines=lines)) if name not in self.table.frame.columns:
                message = f"`{name}` is not a line of these equations, a param, or a column of the table"
                raise fault(Code.UNKNOWN_COLUMN, message, expr.place, suggest(name, [*lines, *self.table.frame.columns]))
            case Column():
                return self.table.column(expr)
            case Constant(value=value):
                return literal(value, len(self.table))
            case Date():
                return literal(expr, len(self.table))
            case Duration():
                return literal(expr.seconds / DAY, len(self.table))
            case Unary(operator="-"):
                return pd.Series(-self.numbers(expr.operand))
            case Unary():
                return flag_column(1 - self.flags(expr.operand))
            case Binary(operator="and" | "or"):
                return self._logic(expr)
            case Binary(operator=symbol) if symbol in numeric.COMPARISONS:
                return self._compare(symbol, expr.left, expr.right)
            case Binary():
                return self._arithmetic(expr)
            case Among():
                return self._among(expr)
            case Apply(role="row"):
                return ROW_FUNCTIONS[expr.function](self, expr)
            case Apply(role="lookback"):
                return look_back(replace(self, needed=None), expr)
        raise fault(Code.WRONG_TYPE, f"`{label(expr)}` has no value for a single row", expr.place, "use it in `summarize`")

    def absent(self, expr: Expr, numbers: Float[Array, " N"]) -> Bool[Array, " N"]:
        """Where the `numbers` of an expression are unknown. A row that `if` or `case` gives `none` is left out on purpose."""
        with_zeros = _without_none(expr)
        return np.isnan(numbers if with_zeros == expr else self.numbers(with_zeros))

    def calculated(self, expr: Expr, name: str, *operands: Array) -> pd.Series:
        """Missing in place of infinite and undefined results, which are reported."""
        result = numeric.calculated(name, *operands)
        undefined = np.isnan(result) & ~numeric.any_missing(operands)
        if undefined.any():
            rows = self.table.rows[undefined]
            message = f"`{label(expr)}` has no finite value in {counted(len(rows), 'row')}, left missing: {listing(rows)}"
            self.table.warn(message, expr.place, "look for a division by zero, or the logarithm of zero")
        return pd.Series(result, copy=False)

    def _logic(self, expr: Binary) -> pd.Series:
        left = self.flags(expr.left)
        right = self.where(left != numeric.deciding(expr.operator)).flags(expr.right)
        return flag_column(numeric.connected(expr.operator, left, right))

    def _arithmetic(self, expr: Binary) -> pd.Series:
        sides = [(self.operand(side), self.subject(side)) for side in (expr.left, expr.right)]
        dated = [kind_of(values) == "dates" for values, _ in sides]
        if expr.operator == "-" and dated[1]:
            return pd.Series((cells.as_dates(*sides[0]) - cells.as_dates(*sides[1])) / np.timedelta64(1, "D"))
        if expr.operator in "+-" and any(dated):
            start, shift = sides if dated[0] else reversed(sides)
            days = cells.as_numbers(*shift) * (1 if expr.operator == "+" else -1)
            if (far := np.abs(days) > 10**6).any():
                raise shift[1].refuse(Code.BAD_TIME, f"is too many days to add to a date: {shift[1].cells(shift[0], far)}")
            return pd.Series(cells.as_dates(*start) + (days * DAY).round().astype("timedelta64[s]"))
        return self.calculated(expr, expr.operator, *(cells.as_numbers(*side) for side in sides))

    def _compare(self, symbol: str, left: Expr, right: Expr) -> pd.Series:
        if isinstance(left, Constant | Date) and not isinstance(right, Constant | Date):
            symbol, left, right = _MIRRORED[symbol], right, left
        first, second = self.operand(left), self.operand(right)
        kinds = {kind_of(first), kind_of(second)}
        test, sides = numeric.COMPARISONS[symbol], [(first, self.subject(left)), (second, self.subject(right))]
        if "dates" in kinds:
            return self._compare_dates(symbol, cells.as_dates(*sides[0]), right)
        quoted = isinstance(right, Constant) and isinstance(right.value, str)
        # Only quoted text has an order: two columns with a stray cell each must not be compared as words.
        if (quoted or kinds == {"text"}) if symbol in ("==", "!=") else (quoted and kinds == {"text"}):
            holds = test(cells.as_text(first), cells.as_text(second)).to_numpy(bool)
            return flag_column(np.where(first.isna() | second.isna(), np.nan, holds))
        a, b = (cells.as_flags(*side) if kinds == {"flags", "text"} else cells.as_numbers(*side) for side in sides)
        return flag_column(numeric.compared(symbol, a, b))

    def _compare_dates(self, symbol: str, dates: Array, other: Expr) -> pd.Series:
        """A written year, month or day stands for all of it, so `date <= 2020-03` includes the 31st."""
        match other:
            case Date(text=text):
                start, over = literal_bounds(text)
            case Constant(value=int() as year) if 1000 <= year <= 9999:
                start, over = literal_bounds(year)
            case _:
                others = self.dates(other)
                return flag_column(
                    np.where(np.isnat(dates) | np.isnat(others), np.nan, numeric.COMPARISONS[symbol](dates, others))
                )
        side = (seconds(dates) >= over).astype(int) - (seconds(dates) < start)
        return flag_column(np.where(np.isnat(dates), np.nan, numeric.COMPARISONS[symbol](side, 0)))

    def _among(self, test: Among) -> pd.Series:
        values = self.operand(test.value)
        texts, numbers = [], []
        found = np.zeros(len(values), bool)
        unknown = values.isna().to_numpy()
        for option in test.options:
            self.table.require_unambiguous(option)
            match option:
                case Constant(value=None):
                    found |= unknown
                case Constant(value=str() as text) if kind_of(values) != "dates":
                    texts.append(text)
                case Constant(value=int() | float() as number) if kind_of(values) != "dates":
                    numbers.append(float(number))
                case _:
                    found |= self._compare("==", test.value, option).to_numpy(bool, na_value=False)
        if texts:
            found |= cells.as_text(values).isin(texts).to_numpy()
        if numbers:
            found |= numeric.listed(cells.as_numbers(values.where(~found), self.subject(test.value)), numbers)
        return flag_column(numeric.membership(found, unknown))
