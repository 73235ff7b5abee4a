"""The leaks that a column's lineage can show, each with the step that causes it and what to write instead."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from epidsl.common.diagnostics import Code, Diagnostic, Span
from epidsl.language.check.lineage.conditions import harmless
from epidsl.language.check.lineage.dependency_paths import Calendar, Trail, trails
from epidsl.language.check.lineage.frames import ColumnsOf, Frame, Tracer
from epidsl.language.check.lineage.values import Match, Origin, Summary, Value, offset, settles
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Column, ColumnRange, Expr, Window
from epidsl.language.ir.goals import ForecastGoal, Groups, Last, ModelGoal, RowGoal
from epidsl.language.ir.kinds import Goal, TableNode
from epidsl.language.ir.printing import label, name_text
from epidsl.language.ir.tables import Resample, TableColumn
from epidsl.language.ir.transforms import Select, Within


class Seen(Enum):
    """When a model sees a column."""

    AS_TARGET = auto()
    TO_THE_ORIGIN = auto()
    WHEN_PREDICTED = auto()


@dataclass(frozen=True)
class Use:
    subject: str
    """What messages call it."""
    value: Value
    seen: Seen
    place: Span | None


def static_horizon(goal: ModelGoal, goals: Mapping[str, Goal]) -> int:
    """The furthest step that the goal predicts, as far as the spec alone shows it."""
    if not isinstance(goal, ForecastGoal):
        return 1
    series = Tracer(goals, None).frame(goal.table).series
    step = series and (1 if series.step == "year" else series.step)
    match goal.test:
        case Last(count=count):
            return max(goal.horizon, count)
        case Window(first=int() as first, last=int() as last) if isinstance(step, int):
            return max(goal.horizon, (last - first) // step + 1)
    return goal.horizon


def leaks(
    goal: ModelGoal,
    horizon: int,
    columns_of: ColumnsOf | None = None,
    goals: Mapping[str, Goal] | None = None,
    step: float | None = None,
) -> Iterator[Diagnostic]:
    """The errors of a tested goal that predicts `horizon` steps ahead (1 in `regress` and `classify`).

    `columns_of` settles which columns a range or a file holds. `goals` are the spec's, to see through their results.
    `step` is the length of the series' step, in days if its times are dates.
    """
    if isinstance(goal, ForecastGoal | RowGoal) and goal.test is not None:
        found = _Audit(goal, horizon, Tracer(goals or {}, columns_of), step).errors()
        # A range of 300 columns that all come from one leaking step is one error.
        yield from {(error.code, error.span): error for error in reversed(list(found))}.values()


class _Audit:
    def __init__(self, goal: ForecastGoal | RowGoal, horizon: int, tracer: Tracer, step: float | None) -> None:
        self.goal, self.horizon, self.tracer = goal, horizon, tracer
        self.frame = tracer.frame(goal.table)
        self.calendar = Calendar(self.frame, step)
        self.targets: dict[Value, list[tuple[str, Trail]]] = defaultdict(list)
        for target in goal.target:
            start = Trail(self.frame[target.column.name], self.frame.rows)
            for copy in trails(start, self.calendar, copies_only=True, summaries=isinstance(goal, ForecastGoal)):
                self.targets[copy.value].append((target.column.name, copy))

    def errors(self) -> Iterator[Diagnostic]:
        parts = [part for entrant in self.goal.entrants() for part in entrant.walk(Node, _NOT_ENTERED)]
        for use in self._uses(parts):
            yield from self._first_leak(use, self.frame, self.calendar)
        for part in parts:
            if isinstance(part, TableColumn):
                yield from self._other_series(part)
            elif isinstance(part, Within):
                yield from self._ranges(part)

    def _uses(self, parts: list[Node]) -> Iterator[Use]:
        goal, frame = self.goal, self.frame

        def columns(selector: Column | ColumnRange, role: str, seen: Seen) -> Iterator[Use]:
            for name in self.tracer.names([selector], lambda: goal.table):
                yield Use(f"the {role} `{name}`", frame[name], seen, selector.place)

        for target in goal.target:
            yield from columns(target.column, "target", Seen.AS_TARGET)
        for selector in goal.known if isinstance(goal, ForecastGoal) else ():
            # The checks of `known` itself refuse the target by name.
            if selector != goal.target[0].column:
                yield from columns(selector, "known input", Seen.WHEN_PREDICTED)
        known = self.tracer.names(goal.known, lambda: goal.table) if isinstance(goal, ForecastGoal) else []
        seen = Seen.TO_THE_ORIGIN if isinstance(goal, ForecastGoal) else Seen.WHEN_PREDICTED
        for part in parts:
            if isinstance(part, Column | ColumnRange):
                yield from (use for use in columns(part, "input", seen) if all(use.value != frame[name] for name in known))
            elif isinstance(part, Expr):
                yield Use(f"the input `{label(part)}`", frame.value(part), seen, part.place)
        for gate in frame.gates:
            yield Use("the choice of rows by `filter`", gate, Seen.AS_TARGET, goal.place_of("target"))

    def _first_leak(self, use: Use, frame: Frame, calendar: Calendar) -> Iterator[Diagnostic]:
        found = (self._leak(use, trail, calendar) for trail in trails(Trail(use.value, frame.rows), calendar))
        if error := next(filter(None, found), None):
            yield error

    def _leak(self, use: Use, trail: Trail, calendar: Calendar) -> Diagnostic | None:
        target, lag = self._target_reached(trail)
        if trail.through:
            return _result_error(use, trail, target) if target else None
        if isinstance(trail.value, Summary) and (join := _joined_back(trail.value, trail, calendar)):
            return _summary_error(use, trail.value, join)
        if use.seen is Seen.WHEN_PREDICTED and target and lag < self.horizon:
            return self._target_error(use, trail, target, lag)
        if use.seen is Seen.TO_THE_ORIGIN and trail.shift and trail.lag < 0 and not trail.value.parts:
            message = f"{use.subject} holds later values: the keys of this `{trail.shift.step.op}` are shifted in time"
            hint = "shift the other way to look back; if the values are truly known ahead, list the input in `known`"
            return Diagnostic(Code.TARGET_LEAK, message, trail.shift.step.place or use.place, hint)
        return None

    def _target_reached(self, trail: Trail) -> tuple[str | None, float]:
        """The target that the trail has come to, if any, and how many steps earlier."""
        copies = self.targets.get(trail.value, ())
        reached = ((name, trail.lag - c.lag) for name, c in copies if not harmless(trail.rows, c.rows, self.calendar.times))
        return min(reached, key=lambda pair: pair[1], default=(None, 0))

    def _target_error(self, use: Use, trail: Trail, target: str, lag: float) -> Diagnostic:
        lagged = f"`lag({name_text(target)}, {self.horizon})`"
        if trail.summary and not self.frame.time:
            message = f"{use.subject} comes from a summary of the target `{target}`, joined back onto the rows it summarizes"
            hint = "each held-out row's own answer is in that summary: use the grouping columns as inputs instead"
            return Diagnostic(Code.SUMMARY_LEAK, message, trail.summary.step.place or use.place, hint)
        written = trail.formula and trail.formula.written
        message = f"{use.subject} is {'computed from' if written or trail.summary else 'the same as'} the target `{target}`"
        if written and written.place and use.place and written.place.line != use.place.line:
            message += f" (by `{label(written)}` at {written.place})"
        if not isinstance(self.goal, ForecastGoal):
            hint = f"remove it from the inputs{f', or use an earlier value such as {lagged}' if self.frame.time else ''}"
        else:
            message += f", {lag:g} back, but the goal looks {self.horizon} ahead" if lag > 0 else ""
            hint = f"remove it from `known`, so that models see it only up to the origin, or compute it from {lagged}"
        return Diagnostic(Code.TARGET_LEAK, message, use.place, hint + ", taken after the summary" * trail.coarser)

    def _other_series(self, column: TableColumn) -> Iterator[Diagnostic]:
        """A `learn_from` or `reference` column. Only the goal's own table has its held-out rows hidden by more than date."""
        frame = self.tracer.frame(column.table)
        use = Use(f"`{label(column)}`", frame[column.column.name], Seen.TO_THE_ORIGIN, column.place)
        calendar = Calendar(frame)
        for entry in (use, *(Use(f"the choice of rows for {use.subject}", g, Seen.AS_TARGET, use.place) for g in frame.gates)):
            yield from self._first_leak(entry, frame, calendar)
        ours, theirs = self.frame.time, frame.time
        by_date = ours and theirs and offset(theirs).total >= offset(ours).total and not isinstance(self.goal.test, Groups)
        if column.table == self.goal.table or by_date:
            return
        reached = (self._target_reached(trail)[0] for trail in trails(Trail(use.value, frame.rows), calendar))
        if target := next(filter(None, reached), None):
            message = f"{use.subject} holds the target `{target}` of the rows that are held out for the test"
            hint = "name the column of the goal's own table, or filter the two tables so that they share no row"
            yield Diagnostic(Code.TARGET_LEAK, message, use.place, hint)

    def _ranges(self, within: Within) -> Iterator[Diagnostic]:
        frame = self.tracer.frame(within.ranges)
        for name in ("low", "high"):
            use = Use(f"the `{name}` of `within`", frame[name], Seen.AS_TARGET, within.place)
            yield from self._first_leak(use, frame, self.calendar)
            for trail in trails(Trail(use.value, frame.rows), self.calendar):
                if isinstance(trail.value, Summary) and _shared(trail.value, self.frame.filtered_origins, self.calendar):
                    message = f"{use.subject} is a summary of the goal's own rows, test rows included"
                    hint = "use `outliers(sigma = 3)`, which is fitted on training rows only"
                    yield Diagnostic(Code.SUMMARY_LEAK, message, use.place, hint)


_NOT_ENTERED = (Expr, ColumnRange, TableNode, TableColumn, Select)


def _shared(summary: Summary, origins: frozenset[Origin], calendar: Calendar) -> set[str]:
    """The sources from which the summary may have taken these rows, or later ones."""
    pairs = ((used, ours) for used in summary.of for ours in origins if used.source == ours.source)
    return {used.source for used, ours in pairs if not harmless(used.rows, ours.rows, calendar.times)}


def _joined_back(summary: Summary, trail: Trail, calendar: Calendar) -> Match | None:
    """The join that puts a summary of several times back onto its own rows."""
    for join, rows in trail.joins:
        # A filter of the main table's rows also limits the times that earlier joins have brought in, but nothing else of theirs.
        when = frozenset(condition for condition in rows if condition.subject in calendar.times)
        onto = frozenset(origin._replace(rows=origin.rows | (when if origin.joined else rows)) for origin in join.onto)
        if any(not settles(summary.by, calendar.clocks.get(source, ())) for source in _shared(summary, onto, calendar)):
            return join
    return None


def _summary_error(use: Use, summary: Summary, join: Match) -> Diagnostic:
    where = f" (`{summary.step.op}` at {summary.step.place})" if summary.step.place else ""
    message = f"this `{join.step.op}` puts a summary over time{where} back onto the rows it summarizes"
    if isinstance(summary.step, Resample):
        hint = "`lag` the resampled column before joining it, or look back with `rolling_mean(x, k)`"
    else:
        hint = "look back with `rolling_mean(x, k)`, scale inside the model with `zscore()`, or add the time column to `by`"
    return Diagnostic(Code.SUMMARY_LEAK, f"{message}, so {use.subject} sees the future", join.step.place or use.place, hint)


def _result_error(use: Use, trail: Trail, target: str) -> Diagnostic:
    assert trail.through
    table = trail.through.table
    message = f"{use.subject} comes from `{table.goal}.{table.table}`, whose models have seen the target `{target}`"
    hint = "combine models inside one goal, with `residual(base, correction)` or `ensemble([..])`"
    return Diagnostic(Code.RESULT_LEAK, message, use.place, hint)
