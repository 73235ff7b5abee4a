"""An evaluated table, and the layout that `series` gives it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from epidsl.calendars.base import Calendar, Irregular
from epidsl.common import limits
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog, Span, fault, suggest
from epidsl.common.threads import parallel_map
from epidsl.data.cells import Subject, group_numbers, key_texts, normalized, text_column
from epidsl.data.expressions.evaluation import Evaluator
from epidsl.data.expressions.weeks import DateParts
from epidsl.data.panel import Panel
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Column, ColumnRange, Expr

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

AsOf: TypeAlias = int | pd.Timestamp
"""The time of a forecast's origin, which decides the versions of revised data that it sees."""


def require_room(rows: float, columns: int, span: Span | None, hint: str | None = None) -> None:
    """Refuses a table of this size if it would be past the limit."""
    limits.require_within(float(rows) * max(columns, 1), limits.TABLE_CELLS, "cells in a table", span, hint)


class VersionSpan(NamedTuple):
    """The earliest origins that see the first and the newest version of revised data."""

    first: AsOf
    newest: AsOf


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the N rows of a series lie in time.

    They are sorted by keys, then time. A series skips steps only where a later `filter` or `resample` left rows out.
    """

    time: str
    keys: tuple[str, ...]
    calendar: Calendar
    period: int | None
    index: Int[Array, " N"]
    """Each row's step on the calendar."""
    series: Int[Array, " N"]
    """Each row's series, as a row of `key_frame`."""
    key_frame: pd.DataFrame
    labels: tuple[str, ...] = ()
    """What readers call each series, if the spec gives a `label`. No two are the same."""

    def only(self, rows: Array) -> Layout:
        """The layout of the rows at these positions, without the series that have none left."""
        left, series = np.unique(self.series[rows], return_inverse=True)
        calendar, index = self.calendar, self.index[rows]
        if isinstance(calendar, Irregular) and len(index):
            steps, index = np.unique(index, return_inverse=True)
            calendar = replace(calendar, known=calendar.positions(steps))
        key_frame = self.key_frame.iloc[left].reset_index(drop=True) if self.keys else self.key_frame
        labels = tuple(self.labels[one] for one in left) if self.labels else ()
        return replace(self, calendar=calendar, index=index, series=series, key_frame=key_frame, labels=labels)

    def time_column(self) -> pd.Series:
        return normalized(pd.Series(self.calendar.times(self.index)))

    def name(self, series: int, step: int) -> str:
        """One step of one series, for a message."""
        time = self.calendar.format([step])[0]
        return f"{time} in {key_texts(self.key_frame, np.array([series]))}" if self.keys else time


@dataclass(frozen=True, eq=False)
class Table:
    """N rows, and what is known of where they came from. Columns are float64, datetime64, nullable booleans or text."""

    frame: pd.DataFrame
    layout: Layout | None
    rows: Int[Array, " N"]
    """Each row's number as read, from 1; 0 for a row that was added."""
    filled: Bool[Array, " N"]
    """The added rows that are no observations: all but those of `gaps = zero`."""
    record: DiagnosticLog = field(default_factory=DiagnosticLog)
    panel: Panel | None = None
    """Present once the rows have been through `series`."""
    date_parts: DateParts = field(default_factory=dict)
    """The columns that hold a date's year or week number."""
    told_apart: frozenset[str] = frozenset()
    """The keys that look like others, but that an earlier step says differ."""
    unfiltered: Table | None = None
    """The table before its first `filter`, where a total still adds up."""
    versions: VersionSpan | None = None
    """Present once the rows have been through `reports`, or `series` with a `version`."""

    @classmethod
    def of(cls, columns: Mapping[str, pd.Series], length: int, record: DiagnosticLog) -> Table:
        # A copy packs like columns into one block, which makes each step on a wide table quick. A long one is not worth copying.
        packed = len(columns) > 100 and length * len(columns) <= 10**7
        frame = pd.DataFrame(dict(columns), index=pd.RangeIndex(length), copy=packed)
        return cls(frame, None, np.arange(1, length + 1), np.zeros(length, bool), record)

    def __len__(self) -> int:
        return len(self.rows)

    def but(self, **changes: Any) -> Table:
        """A copy with other values for some fields."""
        return replace(self, **changes)

    def anew(self, columns: Mapping[str, pd.Series], length: int) -> Table:
        """A table of other rows made from this one, which keeps what is known of its columns."""
        parts = {name: parts for name, parts in self.date_parts.items() if name in columns}
        panel = self.panel and Panel.unaligned(length)
        table = Table.of(columns, length, self.record)
        return table.but(panel=panel, date_parts=parts, told_apart=self.told_apart, versions=self.versions)

    def on(self, layout: Layout) -> Table:
        """The same rows, as the series that a layout describes."""
        return self.but(layout=layout, panel=Panel(layout.series, layout.index, layout.key_frame, layout.calendar))

    def only(self, rows: Array) -> Table:
        """The rows at these positions, or where a mask is true."""
        numbers = self.rows[rows]
        columns = parallel_map(
            lambda values: pd.Series(values.array[rows], copy=False), (values for _, values in self.frame.items())
        )
        frame = pd.DataFrame(dict(zip(self.frame.columns, columns, strict=True)), pd.RangeIndex(len(numbers)), copy=False)
        layout, panel = self.layout and self.layout.only(rows), self.panel and self.panel.only(rows)
        return self.but(frame=frame, layout=layout, rows=numbers, filled=self.filled[rows], panel=panel)

    def without(self, unwanted: Bool[Array, " N"]) -> Table:
        """Without the rows of a mask, left out on purpose, so that no sum misses them."""
        return self.but(panel=self.panel and self.panel.with_unwanted(unwanted)).only(~unwanted)

    def with_columns(self, columns: Mapping[str, pd.Series]) -> Table:
        """With these columns in place of those of their names, or else at the end. No other column is copied."""
        frame = self.frame.copy(deep=False)
        for name in (name for name in columns if name in frame.columns):
            frame[name] = columns[name]
        if added := {name: values for name, values in columns.items() if name not in frame.columns}:
            frame = pd.concat([frame, pd.DataFrame(added, index=frame.index, copy=False)], axis=1)
        return self.but(frame=frame)

    def note(self, message: str, span: Span | None) -> None:
        self.record.add(Code.DATA_NOTE, message, span)

    def warn(self, message: str, span: Span | None, hint: str | None = None) -> None:
        self.record.add(Code.DATA_WARNING, message, span, hint)

    def subject(self, column: Column) -> Subject:
        return Subject(column.name, self.rows, column.place)

    def numbers(self, expr: Expr) -> Float[Array, " N"]:
        """An expression's value in each row: NaN where missing, and flags as 0 and 1."""
        return Evaluator(self).numbers(expr)

    def flags(self, expr: Expr) -> Float[Array, " N"]:
        """A condition's value in each row: 1, 0, or NaN where it is unknown."""
        return Evaluator(self).flags(expr)

    def values(self, expr: Expr) -> pd.Series:
        return Evaluator(self).values(expr)

    def require_unambiguous(self, node: Node) -> None:
        if (param := node.source.param) is not None and param in self.frame.columns:
            raise fault(Code.NAME_CLASH, f"`{param}` is both a param and a column of this table", node.place, "rename the param")

    def column(self, column: Column, whose: str = "this table") -> pd.Series:
        self.require_unambiguous(column)
        if column.name not in self.frame.columns:
            hint = suggest(column.name, self.frame.columns)
            raise fault(Code.UNKNOWN_COLUMN, f"{whose} has no column `{column.name}`", column.place, hint)
        return self.frame[column.name]

    def columns(self, selectors: Iterable[Column | ColumnRange]) -> list[Column]:
        """The columns that a list names, each once, with ranges such as `a..d` written out."""
        found: dict[str, Column] = {}
        for selector in selectors:
            if isinstance(selector, Column):
                self.column(selector)
                found.setdefault(selector.name, selector)
                continue
            first, last = (self.frame.columns.get_loc(self.column(end).name) for end in (selector.first, selector.last))
            if last < first:
                message = f"`{selector.first.name}` comes after `{selector.last.name}` in this table"
                raise fault(Code.BAD_VALUE, message, selector.place, "swap the two ends")
            for name in self.frame.columns[first : last + 1]:
                found.setdefault(name, Column(name=name, source=selector.source))
        return list(found.values())

    def groups(self, columns: Sequence[Column]) -> tuple[Array, pd.DataFrame]:
        """Each row's group, and a sorted row of keys for each group. Without columns there is one group."""
        groups, firsts = group_numbers([self.column(column) for column in columns], len(self))
        keys = {column.name: self.frame[column.name].take(firsts).reset_index(drop=True) for column in columns}
        return groups, pd.DataFrame(keys, index=pd.RangeIndex(len(firsts) if columns else 1))

    def written(self) -> pd.DataFrame:
        """The frame, with a series' times as its calendar writes them: 2020-03 for a month."""
        if self.layout is None or not self.layout.calendar.dated:
            return self.frame
        return self.with_columns({self.layout.time: text_column(self.layout.calendar.format(self.layout.index))}).frame
