"""`summarize` and `resample`: a row for each group, or for each period of a coarser calendar."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, counted, fault, listing, more
from epidsl.ir import tables as ir
from epidsl.ir.base import Node, Source
from epidsl.ir.expressions import Apply, Assignment, Column
from epidsl.ir.kinds import Transform
from epidsl.ir.printing import label, name_text
from epidsl.tables import cells
from epidsl.tables.calendars import MONDAY, MONTHS, SATURDAY, SECONDS, WEEK, Calendar, Even, Irregular, Monthly
from epidsl.tables.cells import kind_of
from epidsl.tables.dates import DAY, seconds
from epidsl.tables.evaluation import Evaluator
from epidsl.tables.spacing import whole_seconds
from epidsl.tables.table import Layout, Table
from epidsl.view import Array

Ranges = Mapping[str, Mapping[str, tuple[float, float]]]
_CELLS_AT_ONCE = 10**6


def summarize(table: Table, step: ir.Summarize, ranges: Ranges) -> Table:
    groups, keys = table.groups(table.columns(step.by))
    summaries = _summaries(table, step, list(keys.columns))
    _warn_of_totals(table, step, summaries, list(keys.columns))
    if step.clean:
        table = _cleaned(table, step.clean, summaries, groups, keys, ranges)
    return _aggregate(table, step, summaries, groups, keys)


def _warn_of_totals(table: Table, step: ir.Summarize, summaries: list[Assignment], keys: list[str]) -> None:
    """Published tables often list a total beside its parts."""
    if not any(call.function == "sum" for summary in summaries for call in summary.walk(Apply)):
        return
    spellings = [spelling for word in cells.TOTAL_LABELS for spelling in (word, word.title(), word.upper())]
    tested = {column.name for summary in summaries for column in summary.walk(Column)}
    for name, values in table.frame.items():
        if (
            kind_of(values) == "text"
            and name not in (*keys, *tested)
            and 0 < (totals := values.isin(spellings)).sum() < len(table)
        ):
            word = values[totals].iloc[0]
            message = f'`{name}` is "{word}" in {counted(totals.sum(), "row")}, which `sum` adds to the other rows'
            table.warn(message, step.place, f'if they are totals, add `filter({name_text(name)} != "{word}")` first')


def _summaries(table: Table, step: ir.Summarize | ir.Resample, keys: list[str]) -> list[Assignment]:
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


def _aggregate(table: Table, step: Node, summaries: list[Assignment], groups: Array, keys: pd.DataFrame) -> Table:
    calls: dict[str, Apply] = {}

    def reduced(node: Node) -> Node:
        """The expression with a column of group totals in place of each summary."""
        table.require_unambiguous(node)
        if not (isinstance(node, Apply) and node.role == "summary"):
            return node.mapped(reduced)
        calls.setdefault(name := label(node), node)
        return Column(name=name, source=Source(node.place))

    expressions = {summary.name: reduced(summary).settings()["value"] for summary in summaries}
    totals, skipped = _totals(table, calls, pd.Categorical.from_codes(groups, pd.RangeIndex(len(keys)), validate=False))
    by_group = Table.of(totals, len(keys), table.record)
    columns = {**dict(keys.items()), **{name: by_group.values(expression) for name, expression in expressions.items()}}
    if skipped:
        shown = listing((f"{count:,} in {name}" for name, count in skipped.items()), 10)
        table.note(f"`{step.op}` skipped {counted(sum(skipped.values()), 'missing cell')}: {shown}", step.place)
    result = Table.of(columns, len(keys), table.record)
    return result.but(filled=np.bincount(groups, ~table.filled, len(keys)) == 0) if table.filled.any() else result


def _totals(table: Table, calls: dict[str, Apply], grouping: pd.Categorical) -> tuple[dict[str, pd.Series], dict[str, int]]:
    """Each summary of each group, and the number of missing cells in those that skipped any."""
    totals: dict[str, pd.Series] = {}
    skipped: dict[str, int] = {}
    # Setting up a grouping costs more than summing a short column, so columns share one as far as memory allows.
    size = max(_CELLS_AT_ONCE // max(len(table), 1), 1)
    for function in dict.fromkeys(call.function for call in calls.values()):
        names = [name for name, call in calls.items() if call.function == function]
        for first in range(0, len(names), size):
            block = pd.DataFrame({name: _operand(table, calls[name]) for name in names[first : first + size]}, copy=size > 1)
            grouped = block.groupby(grouping, observed=False)
            found = (grouped.sum(min_count=1) if function == "sum" else grouped.agg(function)).reset_index(drop=True)
            if function == "count":
                found = found.astype(float)
            else:
                skipped |= {name: count for name, count in block.isna().sum().items() if count}
            totals |= dict(found.items())
    return totals, {name: skipped[name] for name in calls if name in skipped}


def _operand(table: Table, call: Apply) -> pd.Series:
    if not call.arguments:
        return pd.Series(np.zeros(len(table), bool))
    values = table.values(call.arguments[0])
    if call.function == "count" or (kind_of(values) == "dates" and call.function != "sum"):
        return values
    read = cells.as_times if call.function in ("min", "max") else cells.as_numbers
    return pd.Series(read(values, Evaluator(table).subject(call.arguments[0])), copy=False)


def _cleaned(
    table: Table, transform: Transform, summaries: list[Assignment], groups: Array, keys: pd.DataFrame, ranges: Ranges
) -> Table:
    """Cleans the numeric columns that the summaries use, in each group by itself."""
    from epidsl.transforms.cleaning import clean

    used = {column.name: column for summary in summaries for column in summary.walk(Column) if column.name not in keys}
    dirty = {name: table.numbers(column) for name, column in used.items() if cells.mostly_numbers(table.column(column))}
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


def resample(table: Table, step: ir.Resample) -> Table:
    layout = table.layout
    if layout is None or not layout.calendar.dated:
        raise fault(Code.NOT_A_SERIES, "`resample` needs a series of dates", step.place, "put it after `series(time = ..)`")
    calendar, lead = _coarser(layout.calendar, step)
    summaries = _summaries(table, step, [*layout.keys, layout.time])
    # A row that `gaps = missing` added holds nothing, so it cannot complete a period.
    table = table.only(np.flatnonzero(~table.filled | table.frame.drop(columns=[*layout.keys, layout.time]).notna().any(axis=1)))
    layout = table.layout
    assert layout
    index = calendar.floor(layout.calendar.positions(layout.index) + lead)
    groups, firsts = cells.group_numbers([pd.Series(layout.series), pd.Series(index)], len(table))
    coarse = Layout(layout.time, layout.keys, calendar, calendar.period, index[firsts], layout.series[firsts], layout.key_frame)
    keys = layout.key_frame.take(coarse.series).reset_index(drop=True).assign(**{layout.time: calendar.times(coarse.index)})
    complete = _complete(layout, coarse, lead, firsts)
    if len(partial := np.flatnonzero(~complete)):
        shown = ", ".join(coarse.name(coarse.series[row], coarse.index[row]) for row in partial[:10]) + more(len(partial) - 10)
        # That a series starts in the middle of a period is ordinary. Losing a later one may matter.
        report = table.note if np.diff(coarse.series, prepend=-1)[partial].all() and complete.any() else table.warn
        report(f"`resample` left out {counted(len(partial), f'incomplete {calendar.unit}')}: {shown}", step.place)
    if isinstance(layout.calendar, Even) and layout.calendar.size > DAY and isinstance(calendar, Monthly):
        table.note(f"each {layout.calendar.unit} counts wholly in the {calendar.unit} of its date", step.place)
    return _aggregate(table, step, summaries, groups, keys).but(layout=coarse).only(np.flatnonzero(complete))


def _coarser(fine: Calendar, step: ir.Resample) -> tuple[Calendar, int]:
    """The new calendar, and how long before its date each period starts."""
    calendar: Calendar
    lead = 6 * DAY if step.week_ends == "saturday" else 0
    if isinstance(step.every, str) and step.every in MONTHS:
        calendar = Monthly(MONTHS[step.every])
    else:
        size = SECONDS[step.every] if isinstance(step.every, str) else whole_seconds(step.every)
        calendar = Even(size, 0 if size % WEEK else SATURDAY if lead else MONDAY, dated=True)
    if calendar.length < fine.length:
        message = f"a {calendar.unit} is shorter than this series' {fine.unit}"
        raise fault(Code.BAD_VALUE, message, step.place_of("every"), "`resample` goes only to a coarser step")
    return calendar, lead


def _complete(fine: Layout, coarse: Layout, lead: int, firsts: Array) -> Array:
    starts, ends = (coarse.calendar.positions(coarse.index + shift) - lead for shift in (0, 1))
    counts = np.diff(firsts, append=len(fine.index))
    if not isinstance(fine.calendar, Irregular):
        return counts == fine.calendar.floor(ends - 1) - fine.calendar.floor(starts - 1)
    # Irregular rows promise no count, so only a series' first and last periods can be seen to fall short.
    positions, gap = fine.calendar.positions(fine.index), fine.calendar.length
    late = (np.diff(coarse.series, prepend=-1) != 0) & (positions[firsts] - gap >= starts)
    early = (np.diff(coarse.series, append=-1) != 0) & (positions[firsts + counts - 1] + gap < ends)
    return ~(late | early)
