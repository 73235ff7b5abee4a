"""Expressions as functions of arrays, for JAX to trace. They agree with the tables' own evaluation, missing values included."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import jax.numpy as jnp
import numpy as np

from epidsl.diagnostics import Code, fault
from epidsl.ir.expressions import Among, Apply, Binary, Column, Expr, Unary
from epidsl.ir.printing import label
from epidsl.tables import Table
from epidsl.view import Array

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": jnp.divide, "^": jnp.power}
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "and": "or", "or": "and"}
_TOLERANCE = 1e-12
"""Two numbers this close, for their size, are equal: steps of 0.1 and 0.2 must meet `a + b <= 0.3`."""


def _round(value: Array, digits: Array = 0) -> Array:
    return jnp.sign(value) * jnp.floor(jnp.abs(value) * 10.0**digits * (1 + 1e-15) + 0.5) / 10.0**digits


def _case(*parts: Array) -> Array:
    result = parts[-1]
    for test, value in zip(parts[-3::-2], parts[-2::-2], strict=True):
        result = jnp.where(test == 1, value, jnp.where(test == 0, result, np.nan))
    return result


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in ("log", "exp", "sqrt", "abs")},
    "round": _round,
    "min": lambda *parts: reduce(jnp.minimum, parts),
    "max": lambda *parts: reduce(jnp.maximum, parts),
    "if": _case,
    "case": _case,
    "is_missing": lambda value: jnp.isnan(value) * 1.0,
    "number": lambda value: value,
}


def _gap(left: Array, right: Array) -> Array:
    return jnp.where(jnp.abs(left - right) <= _TOLERANCE * jnp.abs(right), 0, left - right)


def _compared(symbol: str, left: Array, right: Array) -> Array:
    return jnp.where(jnp.isnan(left + right), np.nan, _COMPARISONS[symbol](_gap(left, right), 0))


class Formulas:
    """Evaluates on the rows of `table`, with `variables` in place of those columns."""

    def __init__(self, table: Table, variables: Mapping[str, Array]) -> None:
        self._table, self._variables = table, variables
        self._done: dict[Expr, Array] = {}

    def value(self, expr: Expr) -> Array:
        if expr not in self._done:
            if not any(column.name in self._variables for column in expr.walk(Column)):
                self._done[expr] = self._table.numbers(expr)
            else:
                result = self._computed(expr)
                self._done[expr] = jnp.where(jnp.isfinite(result), result, np.nan)
        return self._done[expr]

    def _computed(self, expr: Expr) -> Array:
        match expr:
            case Column(name=name):
                return self._variables[name]
            case Unary(operator=symbol, operand=operand):
                return (0 if symbol == "-" else 1) - self.value(operand)
            case Binary(operator="and" | "or" as symbol):
                left, right, deciding = self.value(expr.left), self.value(expr.right), float(symbol == "or")
                return jnp.where((left == deciding) | (right == deciding), deciding, left * right)
            case Binary(operator=symbol) if symbol in _COMPARISONS:
                return _compared(symbol, self.value(expr.left), self.value(expr.right))
            case Binary(operator=symbol):
                left, right = self.value(expr.left), self.value(expr.right)
                return jnp.where(jnp.isnan(left + right), np.nan, _ARITHMETIC[symbol](left, right))
            case Among(value=tested, options=options):
                found: Any = sum(_compared("==", self.value(tested), self.value(option)) == 1 for option in options)
                return jnp.where(jnp.isnan(self.value(tested)), np.nan, found > 0)
            case Apply(function=function, arguments=arguments) if function in _FUNCTIONS:
                return _FUNCTIONS[function](*map(self.value, arguments))
        message = f"`{label(expr)}` changes with a control, but is not arithmetic"
        raise fault(Code.IMPOSSIBLE, message, expr.place, "use numbers and true or false, not text or dates")

    def shortfall(self, condition: Expr, holds: bool = True) -> Array:
        """0 where the condition is met, and otherwise by how much it is missed, so that a search can close in on it."""
        if isinstance(condition, Unary) and condition.operator == "not":
            return self.shortfall(condition.operand, not holds)
        moves = any(column.name in self._variables for column in condition.walk(Column))
        if moves and isinstance(condition, Binary) and condition.operator in _OPPOSITE:
            symbol = condition.operator if holds else _OPPOSITE[condition.operator]
            if symbol in ("and", "or"):
                sides = self.shortfall(condition.left, holds), self.shortfall(condition.right, holds)
                return jnp.add(*sides) if symbol == "and" else jnp.fmin(*sides)
            gap = _gap(self.value(condition.left), self.value(condition.right))
            return jnp.where(_COMPARISONS[symbol](gap, 0) & ~jnp.isnan(gap), 0, jnp.abs(gap) + _TOLERANCE)
        return jnp.abs(self.value(condition) - holds)
