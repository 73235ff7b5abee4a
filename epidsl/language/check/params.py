"""Params, and the constants that are worked out from literals and params."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Span, SpecError, fault
from epidsl.language.check.expectation import Mismatch
from epidsl.language.check.scope import Scope
from epidsl.language.ir.base import Node, Source, operations
from epidsl.language.ir.expressions import FUNCTIONS, Date, Duration
from epidsl.language.syntax import tree

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow,
}  # fmt: skip
_SECONDS = {"min": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass
class Usage:
    """The names that one declaration uses."""

    mentions: set[tuple[str, Span | None]] = field(default_factory=set)
    """Each qualified name, with the innermost setting that it stands in."""
    setting: Span | None = None
    """The setting that is being resolved."""

    def add(self, name: str) -> None:
        self.mentions.add((name, self.setting))

    @property
    def names(self) -> set[str]:
        return {name for name, _ in self.mentions}


class Params:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._extents: dict[str, tuple[int, int] | SpecError] = {}
        self._open: list[str] = []
        self.usage = Usage()
        """Of the declaration that is being resolved."""

    def named_by(self, expression: tree.Expression) -> str | None:
        """The param that the expression names, as it is written there."""
        name = self._param(expression)
        return name.text if name else None

    def _param(self, expression: tree.Expression) -> tree.Name | None:
        name = self.joined(expression)
        return name if isinstance(name, tree.Name) and self._scope.kind_of(name) == "param" else None

    def joined(self, expression: tree.Expression) -> tree.Expression:
        return self._scope.joined(expression)

    def expand(self, expression: tree.Expression) -> tree.Expression:
        """The expression without its brackets, or the value of the param that it names."""
        while True:
            if isinstance(expression, tree.Group):
                expression = expression.inner
            elif name := self._param(expression):
                self.verify(name.qualified)
                self.usage.add(name.qualified)
                expression = self._scope.declarations[name.qualified].value
            else:
                return self.joined(expression)

    def options(self, call: tree.Call) -> list[tree.Expression]:
        """The values that a `tune(..)` or an `each(..)` lists."""
        word = call.name.text
        if len(call.arguments) != 1 or call.arguments[0].name:
            message = f"`{word}` takes one list or range, as a model's setting"
            raise fault(Code.BAD_VALUE, message, call.span, f"write `lags = {word}(1..6)`")
        options: Sequence[int | Date | tree.Expression] = ()
        match listed := self.expand(call.arguments[0].value):
            case tree.Binary(operator=".."):
                options = self.listed_range(listed.left, listed.right, listed.span)
            case tree.Items(items=items):
                options = items
        if not options:
            raise needs_plain_values(call)
        if word == "each":
            limits.require_within(len(options), limits.SWEEP_VALUES, "values in `each`", call.span, "sweep fewer values")
        limits.require_within(len(options), limits.TUNE_COMBINATIONS, "`tune` combinations", call.span)
        return [_as_written(option, listed.span) for option in options]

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
        if name := self._param(expression):
            return self.verify(name.qualified)
        parts = list(tree.parts(expression))
        # A call of a param is a copy of what it holds. An operation of the same name comes first.
        if isinstance(expression, tree.Call) and expression.name.text not in operations(Node) | FUNCTIONS:
            parts.append(expression.name)
        below = [self._extent(part) for part in parts]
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


def _as_written(option: int | Date | tree.Expression, span: Span) -> tree.Expression:
    if isinstance(option, int):
        return tree.Constant(span, "number", str(option))
    return tree.Constant(span, "date", option.text) if isinstance(option, Date) else option


def needs_plain_values(call: tree.Call) -> SpecError:
    word = call.name.text
    hint = f"write `{word}(1..6)` or `{word}([[4], [8]])`"
    return fault(Code.BAD_VALUE, f"`{word}` needs a list or a range of plain values", call.span, hint)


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
