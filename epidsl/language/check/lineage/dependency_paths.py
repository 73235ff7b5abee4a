"""Walks from a column back to everything that it is computed from."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from epidsl.language.check.lineage.conditions import possible
from epidsl.language.check.lineage.frames import Frame
from epidsl.language.check.lineage.values import (
    Aggregate,
    Copy,
    Formula,
    Match,
    Offset,
    Prediction,
    RowFacts,
    Value,
    cells,
    implied,
    offset,
    reachable,
    recurring,
    years_added,
)

_MINUTES_A_DAY = 1440
_DAYS_A_YEAR = 365.25


class TimeColumns:
    """What tells the time in a table, and in each source that is joined to it by time."""

    def __init__(self, frame: Frame, step: float | None = None) -> None:
        """`step` is the length of the series' step, if the data has shown it."""
        self._step = step
        self._time = set(reachable([offset(frame.time).base] if frame.time else [], lambda value: value.copied))
        self._recurring = recurring(frame.time) if frame.time else set()
        clock = (frame.time, *frame.version) if frame.time else ()
        self.clocks = {origin.source: clock for origin in frame.sources if clock and not origin.joined}
        """For each source, the values that date its rows."""
        self._cells = cells(clock)
        for match in frame.matches:
            if keys := tuple(right for left, right in zip(match.left, match.right, strict=True) if self.tells_time(left)):
                self.clocks = {origin.source: keys for origin in match.brings} | self.clocks
                self._cells |= cells(keys)
        self.times = implied([*self._cells, *(value for clock in self.clocks.values() for value in clock)])
        self.times |= {Formula("year", (time,)) for time in self.times}

    def tells_time(self, value: Value) -> bool:
        return not self._cells.isdisjoint(cells([value]))

    def lag_of(self, match: Match) -> float:
        """How many steps back a join on a shifted time reaches."""
        pairs = [(offset(left), offset(right)) for left, right in zip(match.left, match.right, strict=True)]
        if timed := [(left, right) for left, right in pairs if self.tells_time(left.base)]:
            if all(left.base in self._recurring for left, _ in timed):
                return 0  # The month before, of every year, is not the past.
            return sum(self._steps(*pair) for pair in timed)
        # Any shifted key may be a time, such as a file's own column of years, but that is no proof of a look ahead.
        lag = sum(self._steps(*pair) for pair in pairs)
        return max(lag, 0) if self.clocks else lag

    def _steps(self, left: Offset, right: Offset) -> float:
        """The steps from one key to the other.

        Less than a step only lines up two calendars, such as weeks dated by Monday and by Saturday.
        """
        number, days = right.number - left.number, right.days - left.days
        # Years that are taken off may only convert another era's, so the test on the data judges those.
        days += _DAYS_A_YEAR * max(years_added(right.base) - years_added(left.base), 0)
        if self._step is None:
            # The shortest step raises no false alarm, and the data will settle it.
            return number + (0 if -7 < days < 0 else days * _MINUTES_A_DAY)
        if left.base in self._time:
            number, days = 0, number + days
        return number + math.trunc(round(days / self._step, 6))


@dataclass(frozen=True)
class DependencyPath:
    """One way in which a column depends on `value`."""

    value: Value
    rows: RowFacts
    """The rows of `value` that it uses."""
    lag: float = field(default=0, compare=False)
    """How many steps back it reaches."""
    joins: tuple[tuple[Match, RowFacts], ...] = ()
    """The joins crossed since the last lag, each with the rows that it is joined onto."""
    coarser: bool = False
    """Whether a summary on the way merged steps."""
    through: Prediction | None = None
    """Another goal's result that it passes through."""
    summary: Aggregate | None = field(default=None, compare=False)
    """A summary that came through one of `joins`."""
    shift: Match | None = field(default=None, compare=False)
    """A join that brings later rows."""
    formula: Formula | None = field(default=None, compare=False)
    """The last formula on the way, which is the one that uses `value`."""


def dependency_paths(
    start: DependencyPath, time_columns: TimeColumns, copies_only: bool = False, summaries: bool = False
) -> Iterator[DependencyPath]:
    """Every way in which a column depends on another value, each at its least lag.

    With `copies_only`, it follows only what the column repeats unchanged, and with `summaries` also what it summarizes.
    """
    least: dict[DependencyPath, float] = {}
    pending = [start]
    while pending:
        path = pending.pop()
        if path in least and least[path] <= path.lag:
            continue
        least[path] = path.lag
        yield path
        value = path.value
        if summaries and isinstance(value, Aggregate) and value.label != "count":
            followed = value.parts
        else:
            followed = value.copied if copies_only else value.parts
        pending += (step for step in _onward(path, followed, time_columns) if step.rows == path.rows or possible(step.rows))


def _onward(path: DependencyPath, parts: tuple[Value, ...], time_columns: TimeColumns) -> Iterator[DependencyPath]:
    """The path one step longer, to each of these parts of its value."""
    value = path.value
    for position, part in enumerate(parts):
        step = replace(path, value=part)
        match value:
            case Formula(lag=lag):
                step = replace(step, formula=value if value.written else path.formula)
                if lag and not path.coarser:
                    step = replace(step, lag=path.lag + lag, joins=())
            case Aggregate():
                step = replace(step, coarser=path.coarser or value.coarser, summary=value if path.joins else path.summary)
            case Prediction():
                step = DependencyPath(part, value.rows, through=path.through or value)
            case Copy(label="unpivot") if possible(path.rows | value.rows):
                # Which column a cell came from says nothing about the rows of the wide table.
                headings = {condition.subject for condition in value.rows}
                step = replace(step, rows=frozenset(c for c in path.rows if c.subject not in headings))
            case Copy(match=None):
                step = replace(step, rows=path.rows | value.rows)
            case Copy(match=Match() as joined) if position == 0 or part not in joined.left:
                # As with `lag`, steps back that are taken before `resample` are shorter ones.
                shifted = min(time_columns.lag_of(joined), 0 if path.coarser else math.inf)
                joins = () if shifted > 0 else (*path.joins, (joined, path.rows))
                shift = joined if shifted < 0 else path.shift
                step = replace(step, rows=value.rows, lag=path.lag + shifted, joins=joins, shift=shift)
        yield step
