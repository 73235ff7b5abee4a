"""The questions that a forecast answers, and what each part of one stands for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from epidsl.common.diagnostics import Code, SpecError, fault
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import (
    Among,
    Apply,
    Assignment,
    Binary,
    Column,
    Constant,
    Date,
    Expr,
    Unary,
)

HORIZON = "horizon"
"""In a question, the name of each step's number, from 1."""
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_OF_NUMBERS = ("log", "exp", "sqrt", "abs", "round", "min", "max")
_OVER_A_PATH = "`sum`, `mean`, `min`, `max`, `peak_time` or `first_time`"

Kind = Literal["number", "flag", "time"]


class Questions(Node):
    """Questions about the whole forecast horizon, each answered on every sample path and backtested.

    As in `questions(overflow = max(cases) > 5000, burden = sum(cases), peak = peak_time(cases))`.
    """

    op = "questions"
    noun = "questions"
    open_setting = "asked"
    asked: Annotated[tuple[Assignment, ...], Field(min_length=1)]
    """Each question as `name = expression`, with `sum`, `mean`, `min`, `max`, `peak_time` or `first_time` over the horizon."""

    def faults(self, target: str) -> Iterator[SpecError]:
        for question in self.asked:
            try:
                kind_of_answer(question.value, target)
            except SpecError as error:
                yield error

    def other_columns(self, target: str) -> list[Column]:
        """The columns besides the target, each of which stands for its series' latest value."""
        return list(dict.fromkeys(column for column in self.walk(Column) if column.name not in (target, HORIZON)))


@dataclass(frozen=True)
class _Type:
    kind: Kind
    per_step: bool = False
    """Whether it has a value at each step of a path, and not one for the whole path."""


def kind_of_answer(question: Expr, target: str) -> Kind:
    """Raises the first fault of a question that has no answer."""
    found = _type_of(question, target)
    if found.per_step:
        hint = f"put it inside {_OVER_A_PATH}, as in `max({target}) > 100`"
        raise fault(
            Code.WRONG_TYPE, "this question has an answer for each step, and not one for the horizon", question.place, hint
        )
    if all(column.name != target for column in question.walk(Column)):
        raise fault(Code.NO_EFFECT, f"this question does not ask about `{target}`", question.place, f"write `sum({target})`")
    return found.kind


def is_time(expr: Expr) -> bool:
    return isinstance(expr, Apply) and expr.role == "path"


def _type_of(expr: Expr, target: str) -> _Type:
    def of_parts(kind: Kind, numbers: tuple[Expr, ...] = (), conditions: tuple[Expr, ...] = ()) -> _Type:
        types = {part: _type_of(part, target) for part in (*numbers, *conditions)}
        for part, found in types.items():
            if part in conditions and found.kind != "flag":
                raise fault(
                    Code.WRONG_TYPE, "this must be true or false", part.place, f"write a condition, such as `{target} > 100`"
                )
            if found.kind == "time":
                hint = f"ask for it by itself, or compare it with a time, as in `peak_time({target}) <= 2024-01-20`"
                raise fault(Code.WRONG_TYPE, "a time cannot be used as a number", part.place, hint)
        return _Type(kind, any(found.per_step for found in types.values()))

    match expr:
        case Column(name=name):
            return _Type("number", per_step=name in (target, HORIZON))
        case Constant(value=bool()):
            return _Type("flag")
        case Constant(value=int() | float()):
            return _Type("number")
        case Unary(operator="-", operand=operand):
            return of_parts("number", (operand,))
        case Unary(operand=operand):
            return of_parts("flag", conditions=(operand,))
        case Binary(operator="and" | "or", left=left, right=right):
            return of_parts("flag", conditions=(left, right))
        case Binary(left=left, right=right) if expr.operator in _COMPARISONS and (is_time(left) or is_time(right)):
            for side in (left, right):
                if is_time(side):
                    _type_of(side, target)
                elif not (isinstance(side, Date) or (isinstance(side, Constant) and type(side.value) is int)):
                    raise fault(Code.WRONG_TYPE, "a time can be compared only with a time", side.place, "write a date or a year")
            return _Type("flag")
        case Binary(left=left, right=right):
            return of_parts("flag" if expr.operator in _COMPARISONS else "number", (left, right))
        case Among(value=value, options=options) if options:
            return of_parts("flag", (value, *options))
        case Apply(function="sum" | "mean" | "min" | "max" | "peak_time" | "first_time" | "cumsum", arguments=(inner,)):
            over = of_parts("number", conditions=(inner,)) if expr.function == "first_time" else of_parts("number", (inner,))
            if not over.per_step:
                message = f"`{expr.function}` runs over the steps of the horizon, and this is the same at every step"
                raise fault(Code.WRONG_TYPE, message, inner.place, f"the forecast is called `{target}`")
            return _Type("time" if is_time(expr) else "number", per_step=expr.function == "cumsum")
        case Apply(function="if", arguments=(condition, *branches)):
            return of_parts("number", tuple(branches), (condition,))
        case Apply(function=function, arguments=arguments) if function in _OF_NUMBERS:
            return of_parts("number", arguments)
    hint = f"use numbers, comparisons, `if`, `cumsum`, and {_OVER_A_PATH}"
    raise fault(Code.WRONG_TYPE, "a question cannot use this", expr.place, hint)
