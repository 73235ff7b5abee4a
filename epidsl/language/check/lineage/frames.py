"""Follows a table's steps without its data, to find where each column comes from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

from epidsl.language.check.lineage.conditions import conditions, equal
from epidsl.language.check.lineage.values import (
    Cell,
    Copy,
    Either,
    Formula,
    Literal,
    Match,
    Origin,
    Plain,
    Prediction,
    Rows,
    Summary,
    Value,
    cells,
    settles,
)
from epidsl.language.ir import expressions as e
from epidsl.language.ir import tables as t
from epidsl.language.ir.goals import ForecastGoal, ModelGoal, Save
from epidsl.language.ir.kinds import Goal, Step, TableNode
from epidsl.language.ir.optimize import Optimize
from epidsl.language.ir.survey import Sample

ColumnsOf = Callable[[TableNode], list[str]]
Summarizer = Callable[[str, tuple[Value, ...]], Value]

_PREDICTED = {"predictions": ["predicted"], "scores": ["error", "wis"], "onsets": ["time", "predicted"]}


@dataclass
class Frame:
    """One table. Without the data, only the columns that the spec names are sure to exist."""

    columns: dict[str, Value]
    guess: Callable[[str], Value]
    """What any other column would be."""
    origins: frozenset[Origin]
    rows: Rows = frozenset()
    gates: tuple[Value, ...] = ()
    """The conditions that chose its rows."""
    series: t.Series | None = None
    time: Value | None = None
    keys: tuple[Value, ...] = ()
    version: tuple[Value, ...] = ()
    matches: tuple[Match, ...] = ()
    """Its joins, each before those inside the joined table."""
    open: bool = False
    """Whether it is likely to have more columns than `columns`, apart from those that are `gone`."""
    gone: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Value:
        return self.columns.get(name) or self.guess(name)

    def copy(self) -> Frame:
        return replace(self, columns=dict(self.columns), gone=set(self.gone))

    @property
    def filtered_origins(self) -> frozenset[Origin]:
        return frozenset(o if o.joined else o._replace(rows=o.rows | self.rows) for o in self.origins)

    def value(self, expression: e.Expr, summary: Summarizer | None = None) -> Value:
        inner = partial(self.value, summary=summary)
        match expression:
            case e.Column(name=name):
                return self[name]
            case e.Unary(operator=symbol, operand=operand):
                return Formula(symbol, (inner(operand),), written=expression)
            case e.Binary(operator=symbol, left=left, right=right):
                return Formula(symbol, (inner(left), inner(right)), written=expression)
            case e.Among(value=tested, options=options):
                return Formula("in", tuple(map(inner, (tested, *options))), written=expression)
            case e.Apply(function=function, arguments=arguments):
                parts = tuple(map(inner, arguments))
                if summary and expression.role == "summary":
                    return summary(function, parts)
                if function in ("if", "case"):
                    parts = tuple(_branches(parts))
                steps = parts[-1].plain[1] if function == "lag" and isinstance(parts[-1], Literal) else 0
                return Formula(function, parts, lag=int(steps), written=expression)
        plain = _plain(expression)
        return Literal(repr(plain), plain=plain, written=expression)


def _plain(literal: e.Expr) -> Plain:
    match literal:
        case e.Date(text=text):
            return "date", text if len(text) > len("2020-03") else f"{text}-01"
        case e.Duration(seconds=seconds):
            return "duration", seconds
        case e.Constant(value=bool() as flag):
            return "flag", flag
        case e.Constant(value=int() | float() as number):
            return "number", number
        case e.Constant(value=str() as text):
            return "text", text
    return "none", ""


def _branches(parts: tuple[Value, ...]) -> Iterator[Value]:
    """The arguments of `if` or `case`, each result tied to the rows that take it."""
    otherwise: Rows = frozenset()
    for test, result in zip(parts[:-1:2], parts[1::2], strict=True):
        yield from (test, Copy("if", (result,), rows=conditions(test)))
        otherwise |= conditions(test, holds=False)
    yield Copy("if", parts[-1:], rows=otherwise)


def _opaque(source: str, names: Iterable[str] = ()) -> Frame:
    cell = partial(Cell, source=source)
    columns: dict[str, Value] = {name: cell(name) for name in names}
    return Frame(columns, cell, frozenset({Origin(source, frozenset())}), open=not columns)


class Tracer:
    def __init__(self, goals: Mapping[str, Goal], columns_of: ColumnsOf | None) -> None:
        self._goals, self._columns_of = goals, columns_of
        self._frames: dict[TableNode, Frame] = {}

    def frame(self, table: TableNode) -> Frame:
        if table not in self._frames:
            self._frames[table] = self._traced(table)
        return self._frames[table]

    def names(self, selectors: Iterable[e.Column | e.ColumnRange], table: Callable[[], TableNode]) -> list[str]:
        """Without the data, a range is its two ends."""
        names = []
        for selector in selectors:
            if isinstance(selector, e.Column):
                names.append(selector.name)
                continue
            ends = [selector.first.name, selector.last.name]
            order = self._columns_of(table()) if self._columns_of else []
            names += order[order.index(ends[0]) : order.index(ends[1]) + 1] if set(ends) <= set(order) else ends
        return names

    def _traced(self, table: TableNode) -> Frame:
        match table:
            case t.Read():
                return _opaque(repr((table.path.text, table.sheet)), self._columns_of(table) if self._columns_of else ())
            case t.InlineTable():
                return _opaque(table.digest, (column.name for column in table.columns))
            case t.GoalTable():
                return self._result(table)
        assert isinstance(table, t.Pipeline)
        frame, steps = self.frame(table.table).copy(), tuple(t.flattened(table.steps))

        def after(count: int) -> TableNode:
            return table.replaced(steps=steps[:count]) if count else table.table

        for number, step in enumerate(steps):
            names = partial(self.names, table=partial(after, number))
            frame = self._stepped(frame, step, names)
            if isinstance(step, t.Pivot) and self._columns_of:
                frame.columns = {name: frame[name] for name in self._columns_of(after(number + 1))}
        return frame

    def _result(self, table: t.GoalTable) -> Frame:
        goal, source = self._goals.get(table.goal), f"{table.goal}.{table.table}"
        if isinstance(goal, Save):
            return self.frame(goal.table)
        if isinstance(goal, Sample):
            frame = self.frame(goal.register_ if table.table == "draw" and goal.register_ else goal.frame).copy()
            frame.columns |= {"n": Cell("n", source=source)} if table.table == "plan" else {}
            return frame
        frame, fitted = _opaque(source), self._goals.get(goal.model.goal) if isinstance(goal, Optimize) else goal
        if not isinstance(fitted, ModelGoal):
            return frame
        theirs = self.frame(fitted.table)
        targets = tuple(theirs[target.column.name] for target in fitted.target)
        if isinstance(goal, Optimize):
            frame = self.frame(goal.rows).copy()
            predicted = [*(target.column.name for target in fitted.target), "objective_before", "objective_after", "objective"]
        else:
            predicted = _PREDICTED.get(table.table, ["value"])
        if table.table == "predictions":
            frame.columns["observed"] = Copy(source, (Either(source, targets),), rows=theirs.rows)
            predicted = [*predicted, *(f"q{level}" for level in (goal.quantiles if isinstance(goal, ForecastGoal) else ()))]
        frame.columns |= {name: Prediction(f"{source}.{name}", targets, table=table, rows=theirs.rows) for name in predicted}
        return frame

    def _stepped(self, frame: Frame, step: Step, names: Callable[[e.Columns], list[str]]) -> Frame:
        match step:
            case t.Filter():
                test = frame.value(step.condition)
                frame.rows, frame.gates = frame.rows | conditions(test), (*frame.gates, test)
            case t.Derive():
                for column in step.columns:
                    frame.columns[column.name] = frame.value(column.value)
            case t.Rename():
                moved = {column.name: frame[column.value.name] for column in step.columns}
                for old in (renaming.value.name for renaming in step.columns):
                    frame.columns.pop(old, None)
                    frame.gone.add(old)
                frame.columns |= moved
            case t.Keep():
                before = frame.copy()
                frame.columns = {name: before[name] for name in names(step.columns)}
                frame.guess, frame.open = before.__getitem__, False
            case t.Series():
                frame.series, frame.time = step, frame.value(step.time)
                keys = {name: frame[name] for name in names(step.by)}
                frame.keys = tuple(keys.values())
                frame.version = (frame[step.version.name],) if step.version else ()
                frame.columns |= {**keys, step.time.name if isinstance(step.time, e.Column) else "time": frame.time}
            case t.Join() | t.Update():
                return _matched(frame, self.frame(step.table), step, names(step.on))
            case t.Stack():
                return _stacked(frame, self.frame(step.table))
            case t.Unpivot():
                return _unpivoted(frame, step, names(step.keep))
            case t.Pivot():
                return _pivoted(frame, step)
            case t.Summarize():
                return _summarized(frame, step, {name: frame[name] for name in names(step.by)}, names(step.columns))
            case t.Resample():
                return _resampled(frame, step, names(step.columns))
        return frame


def _own_gates(frame: Frame, other: Frame) -> tuple[Value, ...]:
    """Dropping the rows where a column is missing says nothing of its values."""
    gates = (gate for gate in frame.gates if gate not in other.gates)
    return tuple(gate for gate in gates if not (gate.label == "not" and gate.parts and gate.parts[0].label == "is_missing"))


def _matched(left: Frame, right: Frame, step: t.Join | t.Update, on: list[str]) -> Frame:
    brings = frozenset(origin._replace(joined=True) for origin in right.filtered_origins)
    match = Match(step, left.origins, tuple(left[name] for name in on), tuple(right[name] for name in on), brings)
    deciding = (*match.left, *_own_gates(right, left))

    def brought(name: str) -> Value:
        return Copy("join", (right[name], *deciding), rows=right.rows, match=match)

    frame = left.copy()
    frame.origins, frame.matches = left.origins | brings, (*left.matches, match, *right.matches)
    for name in (name for name in right.columns if name not in on):
        frame.columns[name] = Either("update", (left[name], brought(name))) if isinstance(step, t.Update) else brought(name)
    # A column that either side may hold is taken to be the left's, until the data say otherwise.
    frame.guess = lambda name: brought(name) if right.open and (name in left.gone or not left.open) else left.guess(name)
    frame.open, frame.gone = left.open or right.open, set()
    return frame


def _stacked(upper: Frame, lower: Frame) -> Frame:
    def part(frame: Frame, other: Frame, name: str) -> Value:
        # A constant tells which table a row came from, and so which filter it passed.
        gates = () if cells([frame[name]]) else _own_gates(frame, other)
        return Copy("stack", (frame[name], *gates), rows=frame.rows)

    @cache
    def both(name: str) -> Value:
        return Either("stack", (part(upper, lower, name), part(lower, upper, name)))

    columns = {name: both(name) for name in (*upper.columns, *lower.columns)}
    origins, matches = upper.filtered_origins | lower.filtered_origins, (*upper.matches, *lower.matches)
    return Frame(columns, both, origins, gates=(*upper.gates, *lower.gates), matches=matches, open=upper.open or lower.open)


def _unpivoted(wide: Frame, step: t.Unpivot, keep: list[str]) -> Frame:
    source = repr((step.digest, sorted(origin.source for origin in wide.origins)))
    heading, unnamed = Cell(step.names.name, source=source), Cell(step.values.name, source=source)
    stacked = {name: value for name, value in wide.columns.items() if name not in keep}
    values = (Copy("unpivot", (value,), rows=equal(heading, ("text", name))) for name, value in stacked.items())
    columns = {name: wide[name] for name in keep}
    columns |= {step.names.name: heading, step.values.name: Either("unpivot", (unnamed, *values))}
    return replace(wide, columns=columns, time=None, series=None, open=False)


def _pivoted(long: Frame, step: t.Pivot) -> Frame:
    heading, values = long[step.names.name], long[step.values.name]
    columns = {name: value for name, value in long.columns.items() if name not in (step.names.name, step.values.name)}

    def column(name: str) -> Value:
        return Copy("pivot", (values,), rows=equal(heading, ("text", name)))

    return replace(long, columns=columns, guess=column, open=True)


def _summarized(frame: Frame, step: t.Summarize | t.Resample, by: dict[str, Value], columns: list[str]) -> Frame:
    groups = (*by.values(), *frame.version)
    coarser = frame.time is not None and not settles(groups, [frame.time])
    summary = partial(Summary, by=groups, of=frame.filtered_origins, coarser=coarser, step=step)

    def plainly(name: str) -> Value:
        # Without the data, this may also be asked for a column in the middle of a range.
        return summary(step.stat, (frame[name],))

    made = {name: plainly(name) for name in columns} | {s.name: frame.value(s.value, summary) for s in step.summaries}
    return replace(frame, columns=made | by, guess=plainly, time=None if coarser else frame.time, series=None, open=False)


def _resampled(frame: Frame, step: t.Resample, columns: list[str]) -> Frame:
    if frame.time is None:
        return frame
    # Months and years are spelled as a spec would derive them, so that the two are seen to agree.
    fields = {"year": ["year"], "month": ["year", "month"]}.get(step.every if isinstance(step.every, str) else "", [])
    period = (
        Formula("date", tuple(Formula(name, (frame.time,)) for name in fields))
        if fields
        else Formula(repr(step.every if isinstance(step.every, str) else step.every.seconds), (frame.time,))
    )
    by = {name: period if value == frame.time else value for name, value in frame.columns.items()}
    by = {name: value for name, value in by.items() if value == period or value in frame.keys}
    return replace(_summarized(frame, step, by, columns), time=period)
