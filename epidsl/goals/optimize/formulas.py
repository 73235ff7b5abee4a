"""Expressions as functions of arrays, for NumPy to compute or JAX to trace. They mean what they do in a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common.arrays import Traceable, namespace
from epidsl.common.diagnostics import Code, fault
from epidsl.data import Table
from epidsl.data.expressions import numeric
from epidsl.language.ir.expressions import Among, Apply, Binary, Column, Constant, Expr, Unary
from epidsl.language.ir.printing import label

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "==", "and": "or", "or": "and"}
_JUST_MISSED = 1e-12
"""The excess of a strict comparison whose sides are equal."""


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _differentiable(name: str, *operands: Traceable) -> Traceable:
    return numeric.calculated(name, *operands)


@_differentiable.defjvp
def _finite_slopes(name: str, operands: Sequence[Traceable], changes: Sequence[Traceable]) -> tuple[Traceable, Traceable]:
    """A slope that does not exist counts as 0. As NaN it would spread, even from a branch of `if` that is not taken."""
    calculation = partial(numeric.calculated, name)
    change = jnp.asarray(0.0)
    for place, operand in enumerate(operands):
        slope = jax.jvp(
            lambda moved, place=place: calculation(*operands[:place], moved, *operands[place + 1 :]),
            [operand],
            [jnp.ones_like(operand)],
        )[1]
        change = change + jnp.where(jnp.isfinite(slope), slope, 0) * changes[place]
    return calculation(*operands), change


def _calculated(name: str, *operands: Traceable) -> Traceable:
    return (numeric.calculated if namespace(*operands) is np else _differentiable)(name, *operands)


def _case(*parts: Traceable) -> Traceable:
    xp, result = namespace(*parts), parts[-1]
    for test, value in zip(parts[-3::-2], parts[-2::-2], strict=True):
        result = xp.where(test == 1, value, xp.where(test == 0, result, np.nan))
    return result


class Formulas:
    """Evaluates on the rows of `table`, with `variables` in place of those columns. Rows are the last axis."""

    def __init__(self, table: Table, variables: Mapping[str, Traceable]) -> None:
        self._table, self._variables = table, variables
        self._done: dict[Expr, Traceable] = {}

    def _moves(self, expr: Expr) -> bool:
        return any(column.name in self._variables for column in expr.walk(Column))

    def value(self, expr: Expr) -> Traceable:
        if expr not in self._done:
            self._done[expr] = self._computed(expr) if self._moves(expr) else self._table.numbers(expr)
        return self._done[expr]

    def _computed(self, expr: Expr) -> Traceable:
        match expr:
            case Column(name=name):
                return self._variables[name]
            case Unary(operator="-"):
                return -self.value(expr.operand)
            case Unary():
                return 1 - self.value(expr.operand)
            case Binary(operator="and" | "or" as symbol):
                return numeric.connected(symbol, self.value(expr.left), self.value(expr.right))
            case Binary(operator=symbol) if symbol in numeric.COMPARISONS:
                return numeric.compared(symbol, self.value(expr.left), self.value(expr.right))
            case Binary(operator=symbol):
                return _calculated(symbol, self.value(expr.left), self.value(expr.right))
            case Among():
                return self._among(expr)
            case Apply(function=name) if name in numeric.CALCULATIONS:
                return _calculated(name, self.value(expr.arguments[0]))
            case Apply(function="min" | "max" as name):
                return numeric.extreme(name, *map(self.value, expr.arguments))
            case Apply(function="if" | "case"):
                return _case(*map(self.value, expr.arguments))
            case Apply(function="round", arguments=(value, *digits)):
                return numeric.rounded(self.value(value), self.value(digits[0] if digits else Constant(value=0)))
            case Apply(function="is_missing"):
                return numeric.any_missing([self.value(expr.arguments[0])]).astype(float)
            case Apply(function="number"):
                return self.value(expr.arguments[0])
        message = f"`{label(expr)}` changes with a control, but is not arithmetic"
        raise fault(Code.IMPOSSIBLE, message, expr.place, "use numbers and true or false, not text or dates")

    def _among(self, test: Among) -> Traceable:
        values = self.value(test.value)
        missing = numeric.any_missing([values])
        found: Traceable = np.zeros(len(self._table), bool)
        for option in test.options:
            found = found | (missing if option == Constant(value=None) else numeric.gap(values, self.value(option)) == 0)
        return numeric.membership(found, missing)

    def excesses(self, condition: Expr, holds: bool = True) -> list[Traceable]:
        """By how much each limit in a condition is passed, for a search to close in on. It holds where none is above 0."""
        if isinstance(condition, Unary) and condition.operator == "not":
            return self.excesses(condition.operand, not holds)
        if not (self._moves(condition) and isinstance(condition, Binary) and condition.operator in _OPPOSITE):
            value = self.value(condition)
            return [namespace(value).abs(value - holds)]
        symbol = condition.operator if holds else _OPPOSITE[condition.operator]
        if symbol == "and":
            return self.excesses(condition.left, holds) + self.excesses(condition.right, holds)
        if symbol == "or":
            sides = self.excess(condition.left, holds), self.excess(condition.right, holds)
            return [namespace(*sides).fmin(*sides)]
        gap = numeric.gap(self.value(condition.left), self.value(condition.right))
        if symbol == "==":
            return [gap, -gap]
        excess = -namespace(gap).abs(gap) if symbol == "!=" else gap if symbol in ("<", "<=") else -gap
        return [excess if symbol in ("<=", ">=") else namespace(gap).where(gap == 0, _JUST_MISSED, excess)]

    def excess(self, condition: Expr, holds: bool = True) -> Traceable:
        """The largest of `excesses`."""
        excesses = self.excesses(condition, holds)
        return reduce(namespace(*excesses).maximum, excesses)
