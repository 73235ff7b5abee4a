"""The steps that choose, add, rename and reshape the rows and columns of one table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from epidsl.calendars.dates import parse_dates
from epidsl.common.diagnostics import Code, counted, fault, listing, suggest
from epidsl.data import cells
from epidsl.data.expressions import weeks
from epidsl.data.steps import spellings
from epidsl.data.steps.context import StepContext
from epidsl.data.table import Table, require_room
from epidsl.language.ir import tables as ir
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Among, Binary, Column, Constant, Unary


def ending_series(table: Table, names: Collection[str], step: Node) -> Table:
    """The table, no longer a series if its time or one of its keys is among the `names` that a step replaces or removes."""
    if table.layout and (lost := [name for name in (table.layout.time, *table.layout.keys) if name in names]):
        table.note(f"`{step.op}` changes `{lost[0]}`, so the table is no longer a series", step.place)
        return table.but(layout=None)
    return table


def filter_rows(table: Table, step: ir.Filter, context: StepContext) -> Table:
    holds = table.flags(step.condition)
    if not (kept := holds == 1).all():
        table.note(f"`filter` kept {kept.sum():,} of {counted(len(table), 'row')}", step.place)
    if (unknown := np.isnan(holds)).any():
        message = (
            f"`filter` left out {counted(unknown.sum(), 'row')} where a cell it tests is missing: {listing(table.rows[unknown])}"
        )
        if any(isinstance(part, Unary | Binary) and part.operator in ("not", "!=") for part in step.condition.walk(Node)):
            table.warn(message, step.place, "to keep them, add `or is_missing(..)`")
        else:
            table.note(message, step.place)
    _warn_of_absent_texts(table, step)
    return table.without(~kept).but(unfiltered=table if table.unfiltered is None else table.unfiltered)


def _warn_of_absent_texts(table: Table, step: ir.Filter) -> None:
    """A misspelt name in a filter would otherwise lose its rows without a word."""
    for test in step.condition.walk(Node):
        match test:
            case Among(value=Column() as column, options=options):
                pass
            case Binary(operator="==" | "!=", left=Column() as column, right=option):
                options = (option,)
            case _:
                continue
        texts = [option.value for option in options if isinstance(option, Constant) and isinstance(option.value, str)]
        if texts and len(table) and cells.kind_of(values := table.column(column)) != "dates":
            present = set(cells.as_text(values.drop_duplicates().dropna()))
            if absent := [text for text in texts if text not in present]:
                shown = listing(f'"{text}"' for text in absent)
                table.warn(f"no cell of `{column.name}` is {shown}", test.place, suggest(absent[0], sorted(present)[:10_000]))


def derive(table: Table, step: ir.Derive, context: StepContext) -> Table:
    require_room(len(table), table.frame.shape[1] + len(step.columns), step.place)
    for column in step.columns:
        parts = {**table.date_parts, column.name: weeks.parts_of(column.value, table.date_parts)}
        table = ending_series(
            table.with_columns({column.name: table.values(column.value)}).but(date_parts=parts), [column.name], step
        )
    return table


def rename(table: Table, step: ir.Rename, context: StepContext) -> Table:
    names: dict[str, str] = {}
    for renaming in step.columns:
        table.column(renaming.value)
        if names.setdefault(renaming.value.name, renaming.name) != renaming.name:
            raise fault(
                Code.NAME_CLASH, f"`{renaming.value.name}` is renamed twice", renaming.value.place, "copy it with `derive`"
            )
    frame = table.frame.rename(columns=names)
    if len(taken := frame.columns[frame.columns.duplicated()]):
        raise fault(
            Code.NAME_CLASH, f"this table already has a column `{taken[0]}`", step.place_of(taken[0]), "rename that one too"
        )
    if layout := table.layout:
        time, *keys = (names.get(name, name) for name in (layout.time, *layout.keys))
        layout = replace(layout, time=time, keys=tuple(keys), key_frame=layout.key_frame.rename(columns=names))
    parts = {names.get(name, name): parts for name, parts in table.date_parts.items() if name in table.frame.columns}
    return table.but(frame=frame, layout=layout, date_parts=parts)


def sort(table: Table, step: ir.Sort, context: StepContext) -> Table:
    names = [column.name for column in table.columns(step.by)]
    order = table.frame[names].sort_values(names, ascending=not step.descending, kind="stable").index.to_numpy()
    if table.layout:
        table.note("`sort` takes the rows out of time order, so the table is no longer a series", step.place)
    return table.but(layout=None).only(order)


def keep(table: Table, step: ir.Keep, context: StepContext) -> Table:
    names = [column.name for column in table.columns(step.columns)]
    return ending_series(table.but(frame=table.frame[names]), set(table.frame.columns) - set(names), step)


def unpivot(table: Table, step: ir.Unpivot, context: StepContext) -> Table:
    kept = dict.fromkeys(column.name for column in table.columns(step.keep))
    stacked = [name for name in table.frame.columns if name not in kept]
    if not stacked:
        raise fault(Code.BAD_VALUE, "`keep` lists every column, so there is nothing to unpivot", step.place_of("keep"))
    for new in (step.names, step.values):
        if new.name in kept or step.names == step.values:
            raise fault(Code.NAME_CLASH, f"the result would have two columns `{new.name}`", new.place, "choose another name")
    require_room(len(table) * len(stacked), len(kept) + 2, step.place)
    rows, places = np.divmod(np.arange(len(table) * len(stacked)), len(stacked))
    columns = {name: cells.picked(table.frame[name], rows) for name in kept}
    columns[step.names.name] = cells.picked(_headings(stacked), places)
    values = cells.end_to_end([table.frame[name] for name in stacked])
    columns[step.values.name] = cells.picked(values, places * len(table) + rows)
    return table.anew(columns, len(rows)).but(filled=table.filled[rows])


def _headings(names: list[str]) -> pd.Series:
    texts = cells.text_column(names)
    parsed = parse_dates(cells.arrow_text(texts))
    return cells.numbers_if_exact(texts) if parsed.doubt or np.isnat(parsed.values).any() else pd.Series(parsed.values)


def pivot(table: Table, step: ir.Pivot, context: StepContext) -> Table:
    names, values = table.column(step.names), table.column(step.values)
    if (unnamed := names.isna().to_numpy()).any():
        message = f"`{step.names.name}` is empty, and so names no column, in rows {listing(table.rows[unnamed])}"
        raise fault(Code.BAD_VALUE, message, step.names.place, f"add `filter(not is_missing({step.names.name}))`")
    others = [Column(name=name, source=step.source) for name in table.frame if name not in (step.names.name, step.values.name)]
    table, groups, keys = spellings.grouped(table, others, step)
    table, places, headings = spellings.grouped(table, [step.names], step)
    require_room(len(keys), len(others) + len(headings), step.place, "`keep` only the columns that identify a row")
    slots = places * len(keys) + groups
    if (repeated := pd.Series(slots).duplicated(keep=False).to_numpy()).any():
        rows = np.flatnonzero(slots == slots[repeated.argmax()])
        where = cells.key_texts(table.frame.drop(columns=step.values.name), rows[:1])
        message = f"rows {listing(table.rows[rows])} would fill the same cell: {where}"
        raise fault(Code.REPEATED_KEY, message, step.place, "`summarize` them first")
    sources = np.full((len(headings), len(keys)), -1)
    sources[places, groups] = np.arange(len(table))
    columns = dict(keys.items())
    for heading, rows in zip(cells.as_text(headings[step.names.name]), sources, strict=True):
        if heading in columns:
            raise fault(Code.NAME_CLASH, f"the result would have two columns `{heading}`", step.names.place, "rename the old one")
        columns[heading] = cells.picked(values, rows)
    if empty := int((sources < 0).sum()):
        table.note(f"`pivot` had no row for {counted(empty, 'cell')}, left missing", step.place)
    filled = np.bincount(groups, ~table.filled, len(keys)) == 0
    return table.anew(columns, len(keys)).but(filled=filled)
