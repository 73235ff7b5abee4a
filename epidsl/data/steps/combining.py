"""The steps that bring in another table."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog, Span, counted, fault, listing
from epidsl.data import cells
from epidsl.data.cells import key_texts, kind_of
from epidsl.data.expressions import weeks
from epidsl.data.panel import Panel
from epidsl.data.steps import spellings
from epidsl.data.steps.context import StepContext
from epidsl.data.steps.reshaping import ending_series
from epidsl.data.table import Table, require_room
from epidsl.language.ir import tables as ir
from epidsl.language.ir.expressions import Column


def join_table(table: Table, step: ir.Join, context: StepContext) -> Table:
    return join(table, context.tables.table(step.table, context.as_of, context.ahead), step)


def join(table: Table, other: Table, step: ir.Join) -> Table:
    """Every row of `table`, with the columns of its match in `other`."""
    keys = table.columns(step.on)
    table, groups, matches = _match(table, other, keys, step)
    added = other.frame.drop(columns=[key.name for key in keys])
    if shared := [name for name in added.columns if name in table.frame.columns]:
        hint = "add them to `on`, or `keep` or `rename` columns before the join"
        raise fault(Code.NAME_CLASH, f"both tables have {listing(f'`{name}`' for name in shared)}", step.place, hint)
    require_room(len(table), table.frame.shape[1] + added.shape[1], step.place)
    if len(unmatched := np.flatnonzero((matches < 0) & ~table.filled)):
        firsts = unmatched[np.sort(np.unique(groups[unmatched], return_index=True)[1])]
        shown = key_texts(table.frame[[key.name for key in keys]], firsts, 10)
        message = f"`join` found no match for {len(unmatched):,} of {counted(len(table), 'row')}: {shown}"
        table.warn(message, step.place, "their new cells are missing; keys must be spelt alike, and 01 is not 1")
    parts = {**table.date_parts, **{name: other.date_parts.get(name, frozenset()) for name in added.columns}}
    return table.with_columns({name: cells.picked(values, matches) for name, values in added.items()}).but(date_parts=parts)


def update(table: Table, step: ir.Update, context: StepContext) -> Table:
    other = context.tables.table(step.table, context.as_of)
    keys = table.columns(step.on)
    table, _, matches = _match(table, other, keys, step)
    changed, count, skipped = {}, 0, 0
    for name, values in other.frame.drop(columns=[key.name for key in keys]).items():
        old = table.column(Column(name=name, source=step.source), "the table to update")
        rows = np.flatnonzero(cells.picked(values, matches).notna())
        sources = np.arange(len(table))
        sources[rows] = len(table) + matches[rows]
        merged = cells.picked(cells.end_to_end([old, values]), sources)
        changed[name] = cells.numbers_if_exact(merged) if {kind_of(old), kind_of(values)} == {"numbers", "text"} else merged
        count, skipped = count + len(rows), skipped + int((matches >= 0).sum()) - len(rows)
    left_alone = f"; {counted(skipped, 'missing cell')} overwrote nothing" if skipped else ""
    table.note(f"`update` overwrote {counted(count, 'cell')} in {counted((matches >= 0).sum(), 'row')}{left_alone}", step.place)
    if len(unused := np.setdiff1d(np.flatnonzero(~other.filled), matches)):
        shown = key_texts(other.frame[[key.name for key in keys]], unused, 10)
        table.warn(f"`update` found no row for {counted(len(unused), 'key')}: {shown}", step.place, "to add rows, use `stack`")
    return ending_series(table.with_columns(changed), changed, step)


def _match(table: Table, other: Table, keys: Sequence[Column], step: ir.Join | ir.Update) -> tuple[Table, Array, Array]:
    """The table, each row's key as a number, and its row in the other table or -1. Empty parts of keys match each other."""
    table = table.but(told_apart=table.told_apart | other.told_apart)
    columns = []
    for key in keys:
        values = _comparable(table, other, key)
        table, usual = spellings.reconciled(table, key, values, step, values)
        columns.append(spellings.respelt(values, usual) if usual else values)
        if usual and table.frame[key.name].isin(usual).any():
            table = ending_series(table.with_columns({key.name: columns[-1].iloc[: len(table)]}), [key.name], step)
    for side in (table, other):
        weeks.require_whole_weeks(keys, side, step.place_of("on"))
    groups, firsts = cells.group_numbers(columns, len(table) + len(other))
    keyed = np.flatnonzero(np.logical_or.reduce([column.notna().to_numpy()[len(table) :] for column in columns]))
    if len(keyed) < len(other):
        table.note(f"`{step.op}` ignored {counted(len(other) - len(keyed), 'row')} of the other table without a key", step.place)
    theirs = groups[len(table) :][keyed]
    if len(repeated := np.flatnonzero(np.bincount(theirs) > 1)):
        rows = keyed[theirs == repeated[0]]
        shown = key_texts(other.frame[[key.name for key in keys]], rows[:1])
        others = f", and repeats {counted(len(repeated) - 1, 'other key')}" if len(repeated) > 1 else ""
        message = f"the other table has the key {shown} in rows {listing(other.rows[rows])}{others}"
        raise fault(Code.REPEATED_KEY, message, step.place, "add a column to `on`, or `filter` or `summarize` that table first")
    rows = np.full(len(firsts), -1)
    rows[theirs] = keyed
    return table, groups[: len(table)], rows[groups[: len(table)]]


def _comparable(table: Table, other: Table, key: Column) -> pd.Series:
    sides = [(table.column(key), table.subject(key)), (other.column(key, "the other table"), other.subject(key))]
    if any(kind_of(values) == "dates" for values, _ in sides):
        return pd.Series(np.concatenate([cells.as_dates(*side) for side in sides]))
    return cells.end_to_end([values for values, _ in sides])


def stack(table: Table, step: ir.Stack, context: StepContext) -> Table:
    return stacked([table, context.tables.table(step.table, context.as_of)], "the stacked tables", step.place)


def stacked_names(parts: Sequence[Collection[str]], what: str, record: DiagnosticLog, span: Span | None) -> list[str]:
    names = list(dict.fromkeys(name for part in parts for name in part))
    if partial := [name for name in names if any(name not in part for part in parts)]:
        message = f"not all of {what} have {listing(f'`{name}`' for name in partial)}; those cells are missing"
        record.add(Code.DATA_WARNING, message, span, "if one column has two names, `rename` it first")
    return names


def stacked(parts: Sequence[Table], what: str, span: Span | None) -> Table:
    names = stacked_names([part.frame.columns for part in parts], what, parts[0].record, span)
    require_room(length := sum(map(len, parts)), len(names), span)
    columns = {
        name: cells.end_to_end([part.frame.get(name, pd.Series(np.full(len(part), np.nan))) for part in parts]) for name in names
    }
    before = np.cumsum([0, *(part.rows.max(initial=0) for part in parts)])
    rows = [np.where(part.rows > 0, part.rows + offset, 0) for part, offset in zip(parts, before, strict=False)]
    return Table.of(columns, length, parts[0].record).but(
        rows=np.concatenate(rows),
        filled=np.concatenate([part.filled for part in parts]),
        panel=Panel.unaligned(length) if any(part.panel for part in parts) else None,
        date_parts={name: frozenset().union(*(part.date_parts.get(name, ()) for part in parts)) for name in names},
        told_apart=frozenset().union(*(part.told_apart for part in parts)),
    )
