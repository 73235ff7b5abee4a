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
from epidsl.data.expressions.arithmetic import computed
from epidsl.language.ir.expressions import Binary, Column, Expr, Unary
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
        if isinstance(expr, Column):
            return self._variables[expr.name]
        if (value := computed(expr, self.value, _calculated)) is not None:
            return value
        message = f"`{label(expr)}` changes with a control, but is not arithmetic"
        raise fault(Code.IMPOSSIBLE, message, expr.place, "use numbers and true or false, not text or dates")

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
