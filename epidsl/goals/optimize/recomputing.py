"""Rewrites expressions so that every column derived from a control, or from a target, follows when that changes."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from epidsl.common import limits
from epidsl.common.diagnostics import Code, SpecError, fault
from epidsl.data import Tables
from epidsl.goals.base import Context
from epidsl.language.check.lineage.frames import Frame, Tracer
from epidsl.language.check.lineage.values import Cell, Copy, Either, Formula, Literal, Value, reachable
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Among, Apply, Binary, Column, Constant, Expr, Unary
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.tables import Filter, Pipeline, flattened

_Route = tuple[object, ...]
"""The joins and stacks that a value came through. The same value by another route is in other rows."""


class RecomputedRows:
    """The rows to improve, and the series that they were filtered from, which holds their past."""

    def __init__(self, node: TableNode, tables: Tables) -> None:
        self.table = tables.table(node)
        self.series, self.places = self.table, np.arange(len(self.table))
        filters: list[Filter] = []
        while self.table.layout and isinstance(node, Pipeline) and isinstance(last := [*flattened(node.steps)][-1], Filter):
            filters.append(last)
            earlier = tuple(flattened(node.steps))[:-1]
            node = Pipeline(table=node.table, steps=earlier) if earlier else node.table
        if filters:
            self.series = left = tables.table(node)
            self.places = np.arange(len(left))
            for step in reversed(filters):
                kept = np.flatnonzero(left.flags(step.condition) == 1)
                left, self.places = left.only(kept), self.places[kept]

    def held(self, expr: Expr) -> Column:
        """A new column that keeps the value which `expr` has before anything is changed."""
        values = self.series.values(expr).take(self.places).reset_index(drop=True)
        self.table = self.table.with_columns({f"`{expr.digest}": values})
        return Column(name=f"`{expr.digest}")


class Recomputer:
    """A column's definition comes from the rows' own table, or else from the table that the model was trained on."""

    def __init__(self, rows: RecomputedRows, nodes: Iterable[TableNode], variables: Collection[str], context: Context) -> None:
        def columns_of(node: TableNode) -> list[str]:
            return list(context.tables.table(node).frame.columns)

        tracer = Tracer(context.spec.goals, columns_of)
        present = {*rows.table.frame.columns, *variables}
        self._rows, self._variables = rows, set(variables)
        self._tables = [_Definitions(tracer.frame(n), [c for c in columns_of(n) if c in present], variables) for n in nodes]
        self._expanded: dict[Expr, Expr] = {}

    def variables_of(self, expr: Expr) -> set[str]:
        return self._variables & {column.name for column in expr.walk(Column)}

    def expanded(self, expr: Expr) -> Expr:
        """In terms of the variables, and of columns that do not change. No part of it looks back."""
        if expr not in self._expanded:
            self._expanded[expr] = self._expand(expr)
        return self._expanded[expr]

    def _expand(self, expr: Expr) -> Expr:
        if isinstance(expr, Column) and expr.name not in self._variables:
            definition = next(filter(None, (table.definition(expr) for table in self._tables)), None)
            return self._as_defined(definition) if definition else expr
        return self._rebuilt(expr, self.expanded)

    def _as_defined(self, expr: Expr) -> Expr:
        if expr not in self._expanded:
            self._expanded[expr] = expr if isinstance(expr, Column) else self._rebuilt(expr, self._as_defined)
        return self._expanded[expr]

    def _rebuilt(self, expr: Expr, part: Any) -> Expr:
        if not (isinstance(expr, Apply) and expr.role == "lookback"):
            return expr.mapped(part)
        before, argument = self._rows.held(expr), expr.arguments[0]
        if expr.function == "lag" or not self.variables_of(now := part(argument)):
            return before
        # Earlier rows stay as they were, so only this row's own term changes.
        change = Binary(operator="-", left=now, right=self._rows.held(argument))
        if expr.function == "rolling_mean":
            change = Binary(operator="/", left=change, right=expr.arguments[1])
        return Binary(operator="+", left=before, right=change)

    def followers(self, names: Iterable[str], changed: dict[str, Any]) -> dict[str, pd.Series]:
        """The columns among `names` that follow the variables, at their `changed` values. Those that cannot are empty."""
        formulas: dict[str, Expr] = {}
        for name in (name for name in names if name not in self._variables):
            try:
                formulas[name] = self.expanded(Column(name=name))
            except SpecError:
                formulas[name] = Constant(value=None)
        table = self._rows.table.with_columns({name: pd.Series(values) for name, values in changed.items()})
        return {name: table.values(expr) for name, expr in formulas.items() if expr != Column(name=name)}


class _Definitions:
    """One table's columns as expressions of the variables, read from their lineage."""

    def __init__(self, frame: Frame, names: list[str], variables: Collection[str]) -> None:
        self._frame, self._columns, self._variables = frame, set(names), variables
        self._names: dict[tuple[_Route, Value], str] = {}
        for name in sorted(names, key=lambda name: name in variables):
            pending: list[tuple[_Route, Value]] = [((), frame[name])]
            while pending:
                route, value = pending.pop()
                self._names[route, value] = name
                pending += ((_through(route, value), copy) for copy in value.copied if value.label != "if")
        self._moving = {value for (_, value), name in self._names.items() if name in variables}
        self._found: dict[tuple[_Route, Value], Expr | None] = {}

    def definition(self, column: Column) -> Expr | None:
        """None if the column depends on no variable."""
        return self._moved((), self._frame[column.name], column, 0) if column.name in self._columns else None

    def _moved(self, route: _Route, value: Value, column: Column, depth: int) -> Expr | None:
        if (name := self._names.get((route, value), "")) in self._variables:
            return Column(name=name, source=column.source)
        if (route, value) not in self._found:
            sources = reachable([value], lambda value: value.parts if isinstance(value, Formula | Copy | Either) else ())
            still = self._moving.isdisjoint(sources) or (isinstance(value, Formula) and value.lag > 0)
            limits.require_within(0 if still else depth, limits.NESTING, "levels in a derived input", column.place)
            self._found[route, value] = None if still else self._rewritten(route, value, column, depth + 1)
        return self._found[route, value]

    def _rewritten(self, route: _Route, value: Value, column: Column, depth: int) -> Expr | None:
        if isinstance(value, Copy):
            if value.match and any(self._moved(route, key, column, depth) for key in value.match.left):
                raise _unfollowed(column, "is looked up by a `join` on something that changes", "compute it with `derive`")
            return self._moved(_through(route, value), value.parts[0], column, depth)
        parts = [self._moved(route, part, column, depth) for part in value.parts]
        if not any(parts):
            return None
        if isinstance(value, Formula):
            return _formula(value, [new or self._fixed(route, old, column) for new, old in zip(parts, value.parts, strict=True)])
        if len(set(parts)) > 1:
            raise _unfollowed(column, "is not derived alike in all rows", f"`derive` it after the `{value.label}`")
        return parts[0]

    def _fixed(self, route: _Route, value: Value, column: Column) -> Expr:
        if isinstance(value, Literal):
            return value.written
        if name := self._names.get((route, value)):
            return Column(name=name, source=column.source)
        if isinstance(value, Formula) and value.written:
            return _formula(value, [self._fixed(route, part, column) for part in value.parts])
        if isinstance(value, Copy):
            return self._fixed(_through(route, value), value.parts[0], column)
        lost = f"`{value.label}`" if isinstance(value, Cell) else "a column"
        raise _unfollowed(column, f"also needs {lost}, which the rows do not have", "keep that column in the table")


def _through(route: _Route, value: Value) -> _Route:
    if not isinstance(value, Copy) or value.label == "if":
        return route
    return *route, (value.rows, value.match and value.match.right)


def _formula(value: Formula, parts: list[Expr]) -> Expr:
    written: Node | None = value.written
    match written:
        case Unary():
            return written.replaced(operand=parts[0])
        case Binary():
            return written.replaced(left=parts[0], right=parts[1])
        case Among():
            return written.replaced(value=parts[0], options=tuple(parts[1:]))
    return Apply(function=value.label, arguments=tuple(parts), source=written.source if written else parts[0].source)


def _unfollowed(column: Column, reason: str, hint: str) -> SpecError:
    return fault(Code.IMPOSSIBLE, f"`{column.name}` must follow the controls, but it {reason}", column.place, hint)
