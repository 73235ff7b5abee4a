"""Params, and the constants that are worked out from literals and params."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from datetime import date, timedelta

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Span, SpecError, fault
from epidsl.language.check.expectation import Mismatch
from epidsl.language.check.scope import Scope
from epidsl.language.ir.base import Source
from epidsl.language.ir.expressions import Date, Duration
from epidsl.language.syntax import tree

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow,
}  # fmt: skip
_SECONDS = {"min": 60, "h": 3600, "d": 86400, "w": 604800}


class Params:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._extents: dict[str, tuple[int, int] | SpecError] = {}
        self._open: list[str] = []
        self.used: set[str] = set()
        """The names that the declaration being resolved has used so far."""

    def named_by(self, expression: tree.Expression) -> str | None:
        if not isinstance(expression, tree.Name):
            return None
        declaration = self._scope.declarations.get(expression.text)
        return expression.text if declaration and declaration.kind == "param" else None

    def expand(self, expression: tree.Expression) -> tree.Expression:
        """The expression without its brackets, or the value of the param that it names."""
        while True:
            if isinstance(expression, tree.Group):
                expression = expression.inner
            elif name := self.named_by(expression):
                self.verify(name)
                self.used.add(name)
                expression = self._scope.declarations[name].value
            else:
                return expression

    def verify(self, name: str) -> tuple[int, int]:
        """Its depth and size when written out. Params that repeat each other can otherwise grow without bound."""
        declaration = self._scope.declarations[name]
        if name in self._open:
            raise fault(
                Code.CYCLE, f"param `{name}` is defined by itself", declaration.name.span, "a param cannot share a column's name"
            )
        limits.require_within(len(self._open), limits.NESTING, "levels of nesting", declaration.name.span)
        if name not in self._extents:
            self._open.append(name)
            try:
                depth, size = self._extents[name] = self._extent(declaration.value)
                limits.require_within(depth - 1, limits.NESTING, "levels of nesting", declaration.name.span)
                limits.require_within(size, limits.RANGE_ITEMS, "items in a param", declaration.name.span)
            except SpecError as error:
                self._extents[name] = error
            self._open.pop()
        extent = self._extents[name]
        if isinstance(extent, SpecError):
            raise SpecError(*extent.diagnostics)
        return extent

    def _extent(self, expression: tree.Expression) -> tuple[int, int]:
        if name := self.named_by(expression):
            return self.verify(name)
        if isinstance(expression, tree.Call) or (isinstance(expression, tree.Binary) and expression.operator == "|>"):
            hint = "declare this with `data`, `steps`, `transform` or `model`"
            raise fault(Code.WRONG_TYPE, "a param holds a literal, a list or columns", expression.span, hint)
        below = [self._extent(part) for part in tree.parts(expression)]
        return 1 + max((depth for depth, _ in below), default=0), 1 + sum(size for _, size in below)

    def number(self, expression: tree.Expression) -> int | float:
        """Whole numbers come back as int, however they were typed."""
        try:
            match expression := self.expand(expression):
                case tree.Constant(kind="number", text=text) if text.isdigit() and len(text) < 20:
                    return int(text)
                case tree.Constant(kind="number", text=text):
                    value = float(text)
                case tree.Constant(kind="percent", text=text):
                    value = float(text[:-1] + "e-2")
                case tree.Unary(operator="-", operand=operand):
                    return -self.number(operand)
                case tree.Binary(operator=symbol) if symbol in _ARITHMETIC:
                    links = tree.links(expression)
                    value = float(self.number(links[0].left))
                    for link in links:
                        value = _ARITHMETIC[link.operator](value, float(self.number(link.right)))
                case _:
                    raise Mismatch
        except (ArithmeticError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            raise fault(
                Code.BAD_VALUE, "this is not a finite number", expression.span, "check for a division by zero or a huge power"
            )
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    def whole(self, expression: tree.Expression) -> int:
        if isinstance(value := self.number(expression), int):
            return value
        raise Mismatch

    def time(self, expression: tree.Expression) -> int | Date:
        match expression := self.expand(expression):
            case tree.Constant(kind="date", text=text):
                return Date(text=text, source=Source(expression.span))
        return self.whole(expression)

    def listed_range(self, first: tree.Expression, last: tree.Expression, span: Span) -> list[int] | list[Date]:
        """Every whole number, day or month from one end to the other."""
        start, end = self.time(first), self.time(last)
        if isinstance(start, int) and isinstance(end, int):
            return list(_counted(start, end, span))
        if isinstance(start, int) or isinstance(end, int) or {len(start.text), len(end.text)} not in ({7}, {10}):
            raise fault(
                Code.BAD_VALUE, "a listed range needs two whole numbers, two days or two months", span, "write both ends alike"
            )
        if len(start.text) == len("2020-03"):
            first_month, last_month = (int(text[:4]) * 12 + int(text[5:]) - 1 for text in (start.text, end.text))
            months = _counted(first_month, last_month, span)
            return [Date(text=f"{month // 12:04}-{month % 12 + 1:02}") for month in months]
        day = date.fromisoformat(start.text)
        return [Date(text=str(day + timedelta(days))) for days in _counted(0, (date.fromisoformat(end.text) - day).days, span)]


def duration(constant: tree.Constant) -> Duration:
    amount, unit = re.split(r"(?<=\d)(?=[a-z])", constant.text)
    seconds = float(amount) * _SECONDS[unit]
    if not 0 < seconds < 10**12:
        raise fault(Code.BAD_VALUE, f"`{constant.text}` is not a usable duration", constant.span, "write 30min, 2h, 7d or 2w")
    return Duration(seconds=seconds, source=Source(constant.span))


def backwards(span: Span) -> SpecError:
    return fault(Code.BAD_VALUE, "this range runs backwards", span, "put the smaller end first")


def _counted(first: int, last: int, span: Span) -> range:
    if last < first:
        raise backwards(span)
    limits.require_within(last - first + 1, limits.RANGE_ITEMS, "items in a listed range", span)
    return range(first, last + 1)
