"""Answers a question on sample paths, and on the path that was observed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from epidsl.calendars.base import Calendar
from epidsl.common.arrays import Array
from epidsl.data.expressions import numeric
from epidsl.language.ir.expressions import Among, Apply, Binary, Column, Constant, Date, Expr, Unary
from epidsl.language.ir.questions import HORIZON, is_time

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_SUMMARIES: dict[str, Callable[..., Array]] = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}


@dataclass(frozen=True)
class Asker:
    """Values are arrays that broadcast to [S, H, N]. True is 1, a time is its steps after the origin, and never is infinite."""

    target: str
    paths: Float[Array, "S H N"]
    latest: Mapping[str, Float[Array, " S"]]
    """The value at the origin of each other column."""
    calendar: Calendar
    origin: Int[Array, " S"]
    """Each series' origin, as a step of the calendar."""

    def answers(self, question: Expr) -> Float[Array, "S N"]:
        """NaN on a path that has a gap."""
        return np.where(np.isnan(self.paths).any(axis=1), np.nan, self._value(question)[:, 0])

    def _value(self, expr: Expr) -> Array:
        match expr:
            case Column(name=self.target):
                return self.paths
            case Column(name=name) if name == HORIZON:
                return np.arange(1.0, self.paths.shape[1] + 1)[None, :, None]
            case Column(name=name):
                return self.latest[name][:, None, None]
            case Constant(value=value):
                return np.full((1, 1, 1), value, float)
            case Unary(operator=symbol, operand=operand):
                return -self._value(operand) if symbol == "-" else 1 - self._value(operand)
            case Binary(operator="and" | "or"):
                return numeric.connected(expr.operator, self._value(expr.left), self._value(expr.right))
            case Binary(operator=symbol, left=left, right=right) if is_time(left) or is_time(right):
                return self._compared_in_time(symbol, left, right)
            case Binary(operator=symbol, left=left, right=right):
                operation = numeric.compared if symbol in numeric.COMPARISONS else numeric.calculated
                return operation(symbol, self._value(left), self._value(right))
            case Among(value=tested, options=options):
                return reduce(np.maximum, (numeric.compared("==", self._value(tested), self._value(one)) for one in options))
        assert isinstance(expr, Apply)
        return _applied(expr.function, [self._value(argument) for argument in expr.arguments])

    def _compared_in_time(self, symbol: str, left: Expr, right: Expr) -> Array:
        """A written year or month stands for all of its steps, as it does in a table's expressions."""
        (left_first, left_last), (right_first, right_last) = self._steps(left), self._steps(right)
        side = (left_first > right_last).astype(float) - (left_last < right_first)
        return numeric.compared(symbol, np.where(numeric.any_missing([left_first, right_first]), np.nan, side), np.zeros(1))

    def _steps(self, time: Expr) -> tuple[Array, Array]:
        if is_time(time):
            steps = self._value(time)
            return steps, steps
        written = time.value if isinstance(time, Constant) else time
        assert isinstance(written, int | Date)
        first, last = (self.calendar.locate(written, time.place, end=end) - self.origin for end in (False, True))
        return first[:, None, None], last[:, None, None]


def _applied(function: str, arguments: list[Array]) -> Array:
    match function, arguments:
        case "peak_time" | "first_time", [values]:
            steps = 1.0 + values.argmax(axis=1, keepdims=True)
            if function == "first_time":
                steps[values.max(axis=1, keepdims=True) == 0] = np.inf
            return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, steps)
        case "sum" | "mean" | "min" | "max", [values]:
            return _SUMMARIES[function](values, axis=1, keepdims=True)
        case "min" | "max", _:
            return numeric.extreme(function, *arguments)
        case "cumsum", [values]:
            return np.cumsum(values, axis=1)
        case "if", [condition, if_true, if_false]:
            return np.where(np.isnan(condition), np.nan, np.where(condition == 1, if_true, if_false))
        case "round", [values, *digits]:
            return numeric.rounded(values, digits[0] if digits else np.zeros(1))
    return numeric.calculated(function, *arguments)
