"""`summarize`: a row for each group. Over a series, a sum with a part missing is missing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.calendars.dates import seconds
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, listing
from epidsl.data import cells
from epidsl.data.cells import kind_of
from epidsl.data.expressions import weeks
from epidsl.data.expressions.evaluation import Evaluator
from epidsl.data.panel import Grouping
from epidsl.data.steps import spellings
from epidsl.data.steps.context import StepContext
from epidsl.data.steps.totals import without_totals
from epidsl.data.table import Table
from epidsl.language.ir import tables as ir
from epidsl.language.ir.base import Node, Source
from epidsl.language.ir.expressions import Apply, Assignment, Column, Constant, Expr
from epidsl.language.ir.kinds import Transform
from epidsl.language.ir.printing import label, name_text
from epidsl.language.ir.transforms import Within

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

Ranges = Mapping[str, Mapping[str, tuple[float, float]]]
_CELLS_AT_ONCE = 10**6


@dataclass(frozen=True)
class SummaryGroups:
    of_rows: Int[Array, " N"]
    """Each row's group, as a row of `keys`."""
    keys: pd.DataFrame
    short: Bool[Array, " G"] | None = None
    """The groups that lack a row which they should have."""
    shares: tuple[Array, float] | None = None
    """Where rows are shared between groups, the days of each that fall in its group, and the days of a whole row."""


def summarize(table: Table, step: ir.Summarize, context: StepContext) -> Table:
    by = table.columns(step.by)
    weeks.require_whole_weeks(by, table, step.place_of("by"))
    names = [key.name for key in by]
    summaries = listed_summaries(table, step, names)
    if step.total_rows == "skip" and _sums(summaries):
        table = without_totals(table, names, summaries, step.place)
        _warn_of_totals(table, step, summaries, names)
    table, groups, keys = spellings.grouped(table, by, step)
    if step.clean:
        ranges = {link.digest: context.tables.ranges(link) for link in step.clean.chain() if isinstance(link, Within)}
        table = _cleaned(table, step.clean, summaries, groups, keys, ranges)
    if table.panel is None:
        _warn_of_late_rows(table, step, summaries, groups, keys)
        return aggregate(table, step, summaries, SummaryGroups(groups, keys))
    grouping = Grouping(table.panel, table.frame[[name for name in names if not (table.layout and name == table.layout.time)]])
    short = np.zeros(len(keys), bool)
    if _sums(summaries) and (rows := grouping.short_rows()).any():
        short[groups[rows]] = True
        _report_short(table, step, short.sum(), grouping.absent(int(np.flatnonzero(rows)[table.panel.steps[rows].argmax()])))
    result = aggregate(table, step, summaries, SummaryGroups(groups, keys, short))
    return result.but(panel=grouping.summarized(groups, len(keys)))


def _sums(summaries: list[Assignment]) -> bool:
    return any(call.function == "sum" for summary in summaries for call in summary.walk(Apply))


def _report_short(table: Table, step: ir.Summarize, count: int, example: str) -> None:
    if step.skip_missing:
        table.note(f"`sum` lacks a series in {counted(count, 'group')}: {example}", step.place)
        return
    hint = "if no row means no cases, give `series` `gaps = zero`; to add up the rows that there are, add `skip_missing = true`"
    table.warn(f"`sum` is missing in {counted(count, 'group')} that not every series reaches: {example}", step.place, hint)


def _warn_of_late_rows(
    table: Table, step: ir.Summarize, summaries: list[Assignment], groups: Int[Array, " N"], keys: pd.DataFrame
) -> None:
    """A plain table does not say which rows a date should have, but a last date with fewer than all before it is suspect."""
    if step.skip_missing or not _sums(summaries) or keys.shape[1] != 1 or kind_of(keys.iloc[:, 0]) != "dates":
        return
    sizes = np.bincount(groups, minlength=len(keys))[keys.iloc[:, 0].notna()]
    full = np.flatnonzero(sizes == sizes.max(initial=0))
    if len(full) >= max(0.8 * len(sizes), 4) and sizes[-1] < sizes.max():
        last = cells.key_texts(keys, np.array([len(sizes) - 1]))
        message = f"{last} has {counted(sizes[-1], 'row')} where most dates have {sizes.max():,}, so its sum may lack a part"
        hint = "put `series(time = .., by = [..])` first to make such a sum missing, or accept it with `skip_missing = true`"
        table.warn(message, step.place, hint)


def _warn_of_totals(table: Table, step: ir.Summarize, summaries: list[Assignment], keys: list[str]) -> None:
    """Published tables often list a total beside its parts."""
    labels = [spelling for word in cells.TOTAL_LABELS for spelling in (word, word.title(), word.upper())]
    tested = {column.name for summary in summaries for column in summary.walk(Column)}
    for name, values in table.frame.items():
        if kind_of(values) == "text" and name not in (*keys, *tested) and 0 < (totals := values.isin(labels)).sum() < len(table):
            word = values[totals].iloc[0]
            message = f'`{name}` is "{word}" in {counted(totals.sum(), "row")}, which `sum` adds to the other rows'
            table.warn(message, step.place, f'if they are totals, add `filter({name_text(name)} != "{word}")` first')


def listed_summaries(table: Table, step: ir.Summarize | ir.Resample, keys: list[str]) -> list[Assignment]:
    source = Source(step.place_of("columns"))
    listed = [
        Assignment(name=column.name, value=Apply(function=step.stat, arguments=(column,), source=source))
        for column in table.columns(step.columns)
    ]
    summaries = [*step.summaries, *listed]
    name, count = Counter([*keys, *(summary.name for summary in summaries)]).most_common(1)[0]
    if count > 1:
        raise fault(Code.NAME_CLASH, f"the result would have two columns `{name}`", step.place_of(name), "give one another name")
    return summaries


def aggregate(table: Table, step: ir.Summarize | ir.Resample, summaries: list[Assignment], groups: SummaryGroups) -> Table:
    calls: dict[str, Apply] = {}

    def reduced(node: Node) -> Node:
        """The expression with a column of group totals in place of each summary."""
        table.require_unambiguous(node)
        if not (isinstance(node, Apply) and node.role == "summary"):
            return node.mapped(reduced)
        calls.setdefault(name := label(node), node)
        return Column(name=name, source=Source(node.place))

    expressions = {summary.name: reduced(summary).settings()["value"] for summary in summaries}
    totals, skipped = _totals(table, calls, groups)
    count = len(groups.keys)
    if table.panel and not step.skip_missing:
        for name in (name for name, call in calls.items() if call.function == "sum"):
            blank = _with_blanks(table, calls[name], groups) if skipped.pop(name, 0) else np.zeros(count, bool)
            totals[name] = totals[name].mask(blank if groups.short is None else blank | groups.short)
    by_group = Table.of(totals, count, table.record)
    by_group = by_group.but(date_parts={name: weeks.parts_of(call, table.date_parts) for name, call in calls.items()})
    columns = {**dict(groups.keys.items()), **{name: by_group.values(expression) for name, expression in expressions.items()}}
    if skipped:
        shown = listing((f"{count:,} in {name}" for name, count in skipped.items()), 10)
        table.note(f"`{step.op}` skipped {counted(sum(skipped.values()), 'missing cell')}: {shown}", step.place)
    result = table.anew(columns, count)
    parts = {name: weeks.parts_of(expression, by_group.date_parts) for name, expression in expressions.items()}
    result = result.but(date_parts={**result.date_parts, **parts})
    return result.but(filled=np.bincount(groups.of_rows, ~table.filled, count) == 0) if table.filled.any() else result


def _with_blanks(table: Table, call: Apply, groups: SummaryGroups) -> Bool[Array, " G"]:
    """The groups in which a part of a sum is blank, which are reported."""
    absent = Evaluator(table).absent(call.arguments[0], table.numbers(call.arguments[0]))
    blanks = np.bincount(groups.of_rows, absent, len(groups.keys))
    if len(partial := np.flatnonzero((blanks > 0) & (blanks < np.bincount(groups.of_rows, minlength=len(blanks))))):
        where = f": {cells.key_texts(groups.keys, partial)}" if groups.keys.shape[1] else ""
        message = f"`{label(call)}` is missing in {counted(len(partial), 'group')} with a missing cell{where}"
        table.warn(message, call.place, "to add up the cells that there are, add `skip_missing = true`")
    return blanks > 0


def _totals(table: Table, calls: dict[str, Apply], groups: SummaryGroups) -> tuple[dict[str, pd.Series], dict[str, int]]:
    """Each summary of each group, and the number of missing cells in those that skipped any."""
    totals: dict[str, pd.Series] = {}
    skipped: dict[str, int] = {}
    grouping = pd.Categorical.from_codes(groups.of_rows, pd.RangeIndex(len(groups.keys)), validate=False)
    # Setting up a grouping costs more than summing a short column, so columns share one as far as memory allows.
    size = max(_CELLS_AT_ONCE // max(len(table), 1), 1)
    alike: dict[tuple[str, tuple[Expr, ...]], list[str]] = {}
    for name, call in calls.items():
        alike.setdefault((call.function, call.arguments[1:]), []).append(name)
    for (function, settings), names in alike.items():
        for first in range(0, len(names), size):
            block = pd.DataFrame({name: _operand(table, calls[name]) for name in names[first : first + size]}, copy=size > 1)
            found = _summarized(block, grouping, function, settings)
            if groups.shares and function in ("sum", "mean", "count"):
                found = _weighted(block, function, grouping, *groups.shares).combine_first(found)
            if function == "count":
                found = found.astype(float)
            else:
                skipped |= {name: count for name, count in block.isna().sum().items() if count}
            totals |= dict(found.reset_index(drop=True).items())
    return totals, {name: skipped[name] for name in calls if name in skipped}


def _summarized(block: pd.DataFrame, grouping: pd.Categorical, function: str, settings: tuple[Expr, ...]) -> pd.DataFrame:
    """One summary of each column in each group. `settings` are the function's arguments after the first."""
    grouped = block.groupby(grouping, observed=False)
    match function, settings:
        case "sum", _:
            return grouped.sum(min_count=1)
        case "sd", _:
            return grouped.std()
        case "quantile", (Constant(value=int(level) | float(level)),):
            return grouped.quantile(float(level))
    return grouped.agg(function)


def _weighted(block: pd.DataFrame, function: str, grouping: pd.Categorical, days: Array, whole: float) -> pd.DataFrame:
    """A summary of numbers in which each row counts for `days / whole` of itself. Dividing last keeps 31 days of 10 exact."""

    def total(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.mul(days, axis=0).groupby(grouping, observed=False).sum(min_count=1)

    if function == "count":
        return total(block.notna()) / whole
    numbers = block.select_dtypes("number")
    return total(numbers) / (whole if function == "sum" else total(numbers.notna()))


def _operand(table: Table, call: Apply) -> pd.Series:
    if not call.arguments:
        return pd.Series(np.zeros(len(table), bool))
    values = table.values(call.arguments[0])
    if call.function == "count" or (kind_of(values) == "dates" and call.function not in ("sum", "sd")):
        return values
    read = cells.as_times if call.function in ("min", "max") else cells.as_numbers
    return pd.Series(read(values, Evaluator(table).subject(call.arguments[0])), copy=False)


def _cleaned(
    table: Table, transform: Transform, summaries: list[Assignment], groups: Int[Array, " N"], keys: pd.DataFrame, ranges: Ranges
) -> Table:
    """Cleans the numeric columns that the summaries use, in each group by itself."""
    from epidsl.transforms.cleaning import clean, unused_ranges

    used = {column.name: column for summary in summaries for column in summary.walk(Column) if column.name not in keys}
    dirty = {name: table.numbers(column) for name, column in used.items() if cells.mostly_numbers(table.column(column))}
    for within in (link for link in transform.chain() if isinstance(link, Within)):
        if unused := unused_ranges(within, ranges[within.digest], dirty):
            message = f"`within` does not use the ranges of {listing(unused)}, which are not among the summarized columns"
            table.warn(message, within.place, "correct those names, or filter them out of the ranges")
    layout = table.layout
    times = seconds(layout.calendar.times(layout.index)).astype(float) if layout and layout.calendar.dated else None
    cleaned = {name: np.full(len(table), np.nan) for name in dirty}
    dropped: Counter[str] = Counter()
    order = np.argsort(groups, kind="stable") if times is None else np.lexsort((times, groups))
    for rows in np.split(order, np.cumsum(np.bincount(groups))[:-1]) if len(table) else ():
        kept = clean(
            transform, {name: values[rows] for name, values in dirty.items()}, None if times is None else times[rows], ranges
        )
        dropped.update(name for name in dirty if name not in kept)
        for name, values in kept.items():
            cleaned[name][rows] = values
    if dropped:
        shown = listing((f"`{name}` in {counted(count, 'group')}" for name, count in dropped.items()), 10)
        table.note(f"`clean` dropped {shown}", transform.place)
    for verb, changes in (
        ("removed", {name: (~np.isnan(old) & (old != cleaned[name])).sum() for name, old in dirty.items()}),
        ("filled", {name: (~np.isnan(cleaned[name]) & (old != cleaned[name])).sum() for name, old in dirty.items()}),
    ):
        if total := sum(changes.values()):
            shown = listing((f"{count:,} in `{name}`" for name, count in changes.items() if count), 10)
            table.note(f"`clean` {verb} {counted(total, 'cell')}: {shown}", transform.place)
    return table.with_columns({name: pd.Series(values) for name, values in cleaned.items()})
