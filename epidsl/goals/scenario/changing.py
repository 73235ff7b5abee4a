"""Applies a scenario's change to a table, and to the columns that the spec derived from what it changes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog, SpecError, fault
from epidsl.data import Table
from epidsl.data.cells import kind_of
from epidsl.language.ir.expressions import Assignment, Column
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.tables import Derive, Pipeline, flattened

if TYPE_CHECKING:
    from jaxtyping import Bool


def changed_table(table: Table, change: Sequence[Assignment], rows: Bool[Array, " N"]) -> Table:
    """With the change made in `rows`. Each assignment sees those before it."""
    for assignment in change:
        values = table.values(assignment.value)
        if assignment.name in table.frame.columns:
            before = table.frame[assignment.name]
            kinds = {kind_of(values), kind_of(before)}
            if kinds == {"numbers", "flags"}:
                values, before = values.astype(float), before.astype(float)
            elif len(kinds) > 1:
                message = f"`{assignment.name}` holds {kind_of(before)}, and the change would make it {kind_of(values)}"
                raise fault(Code.COLUMN_TYPE, message, assignment.value.place, "give it values of the same kind")
            values = values.where(rows, before)
        table = table.with_columns({assignment.name: values})
    return table


def with_followers(
    node: TableNode, before: Table, after: Table, changed: set[str], fixed: Collection[str]
) -> tuple[Table, set[str]]:
    """Repeats each `derive` of the table's pipeline that reads a `changed` column, except for the `fixed` ones.

    It also gives the columns that should follow but cannot, since repeating their `derive` on the finished table does not give
    their values, as after `resample`. Those stay as they were.
    """
    moved, stuck = set(changed), set[str]()
    again, redone = before.but(record=DiagnosticLog()), after.but(record=DiagnosticLog())
    for assignment in _derived(node):
        name, reads = assignment.name, {column.name for column in assignment.walk(Column)}
        if name in changed or name in fixed or not (reads & moved):
            continue
        moved.add(name)
        stuck |= {name} if reads & stuck else set()
        try:
            again = again.with_columns({name: again.values(assignment.value)})
            redone = redone.with_columns({name: redone.values(assignment.value)})
        except SpecError:
            stuck.add(name)
    followers = {}
    for name in sorted((moved - changed - stuck) & set(before.frame.columns)):
        old, repeated = before.frame[name], again.frame[name]
        if _agrees(old, repeated):
            # A lag has no value here if a later `filter` took its source away. That row was not changed either.
            followers[name] = redone.frame[name].where(repeated.notna(), old)
        else:
            stuck.add(name)
    return after.with_columns(followers), stuck


def _derived(node: TableNode) -> Iterator[Assignment]:
    if isinstance(node, Pipeline):
        yield from _derived(node.table)
        yield from (column for step in flattened(node.steps) if isinstance(step, Derive) for column in step.columns)


def _agrees(old: pd.Series, repeated: pd.Series) -> bool:
    present = repeated.notna()
    if kind_of(old) == kind_of(repeated) == "numbers":
        return bool(np.allclose(old[present], repeated[present], 1e-9, 0))
    return bool(old[present].equals(repeated[present]))
