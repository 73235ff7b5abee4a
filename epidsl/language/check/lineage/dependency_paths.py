"""Walks from a column back to everything that it is computed from."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from epidsl.language.check.lineage.conditions import possible
from epidsl.language.check.lineage.frames import Frame
from epidsl.language.check.lineage.values import (
    Copy,
    Formula,
    Match,
    Offset,
    Prediction,
    Rows,
    Summary,
    Value,
    cells,
    implied,
    offset,
    reachable,
    recurring,
)

_MINUTES_A_DAY = 1440


class Calendar:
    """What tells the time in a table, and in each source that is joined to it by time."""

    def __init__(self, frame: Frame, step: float | None = None) -> None:
        self._step = step
        self._time = set(reachable([offset(frame.time).base] if frame.time else [], lambda value: value.copied))
        self._recurring = recurring(frame.time) if frame.time else set()
        clock = (frame.time, *frame.version) if frame.time else ()
        self.clocks = {origin.source: clock for origin in frame.origins if clock and not origin.joined}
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
            # The month before, of every year, is not the past.
            return 0 if all(left.base in self._recurring for left, _ in timed) else sum(self._steps(*pair) for pair in timed)
        # Any shifted key may be a time, such as a file's own column of years, but that is no proof of a look ahead.
        lag = sum(self._steps(*pair) for pair in pairs)
        return max(lag, 0) if self.clocks else lag

    def _steps(self, left: Offset, right: Offset) -> float:
        """Less than a step only lines up two calendars, such as weeks dated by Monday and by Saturday."""
        number, days = right.number - left.number, right.days - left.days
        if self._step is None:
            # The shortest step raises no false alarm, and the data will settle it.
            return number + (0 if -7 < days < 0 else days * _MINUTES_A_DAY)
        if left.base in self._time:
            number, days = 0, number + days
        return number + math.trunc(round(days / self._step, 6))


@dataclass(frozen=True)
class Trail:
    """One way in which a column depends on `value`."""

    value: Value
    rows: Rows
    """The rows of `value` that it uses."""
    lag: float = field(default=0, compare=False)
    joins: tuple[tuple[Match, Rows], ...] = ()
    """The joins crossed since the last lag, each with the rows that it is joined onto."""
    coarser: bool = False
    through: Prediction | None = None
    summary: Summary | None = field(default=None, compare=False)
    """A summary that came through one of `joins`."""
    shift: Match | None = field(default=None, compare=False)
    """A join that brings later rows."""
    formula: Formula | None = field(default=None, compare=False)
    """The last formula on the way, which is the one that uses `value`."""


def trails(start: Trail, calendar: Calendar, copies_only: bool = False, summaries: bool = False) -> Iterator[Trail]:
    """Each way, at its least lag. With `copies_only`, just to what the column repeats, or with `summaries` summarizes."""
    least: dict[Trail, float] = {}
    pending = [start]
    while pending:
        trail = pending.pop()
        if trail in least and least[trail] <= trail.lag:
            continue
        least[trail] = trail.lag
        yield trail
        value = trail.value
        if summaries and isinstance(value, Summary) and value.label != "count":
            followed = value.parts
        else:
            followed = value.copied if copies_only else value.parts
        pending += (step for step in _onward(trail, followed, calendar) if step.rows == trail.rows or possible(step.rows))


def _onward(trail: Trail, parts: tuple[Value, ...], calendar: Calendar) -> Iterator[Trail]:
    value = trail.value
    for position, part in enumerate(parts):
        step = replace(trail, value=part)
        match value:
            case Formula(lag=lag):
                step = replace(step, formula=value if value.written else trail.formula)
                if lag and not trail.coarser:
                    step = replace(step, lag=trail.lag + lag, joins=())
            case Summary():
                step = replace(step, coarser=trail.coarser or value.coarser, summary=value if trail.joins else trail.summary)
            case Prediction():
                step = Trail(part, value.rows, through=trail.through or value)
            case Copy(label="unpivot") if possible(trail.rows | value.rows):
                # Which column a cell came from says nothing about the rows of the wide table.
                headings = {condition.subject for condition in value.rows}
                step = replace(step, rows=frozenset(c for c in trail.rows if c.subject not in headings))
            case Copy(match=None):
                step = replace(step, rows=trail.rows | value.rows)
            case Copy(match=Match() as joined) if position == 0 or part not in joined.left:
                # As with `lag`, steps back that are taken before `resample` are shorter ones.
                shifted = min(calendar.lag_of(joined), 0 if trail.coarser else math.inf)
                joins = () if shifted > 0 else (*trail.joins, (joined, trail.rows))
                shift = joined if shifted < 0 else trail.shift
                step = replace(step, rows=value.rows, lag=trail.lag + shifted, joins=joins, shift=shift)
        yield step
