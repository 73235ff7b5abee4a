"""Where a column's values come from, as a graph. Two values are equal when they are computed alike, whatever their names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Expr
from epidsl.language.ir.tables import GoalTable

TypedLiteral = tuple[str, bool | float | str]
"""A literal beside its kind, since only literals of one kind can be compared."""

# Their arguments can be read back from their result.
_CALENDAR = ("date", "isoweek", "mmwrweek")


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """A column, or a step on the way to one. `label` says how it is made from its `parts`."""

    label: str
    parts: tuple[Value, ...] = ()
    key: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", hash((type(self), self.label, self.parts, self._detail())))

    def _detail(self) -> object:
        return None

    @property
    def copied(self) -> tuple[Value, ...]:
        """The values that this one repeats unchanged."""
        return ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self.key == other.key

    def __hash__(self) -> int:
        return self.key


class Condition(NamedTuple):
    """A fact about every row of a set, such as `year < 2010`."""

    subject: Value
    operator: str
    """`in`, `not in`, `<`, `<=`, `>` or `>=`."""
    literals: frozenset[TypedLiteral]


RowFacts = frozenset[Condition]
"""What is known to hold in a set of rows."""


class RowSource(NamedTuple):
    """A source that some of a table's rows come from."""

    source: str
    rows: RowFacts
    joined: bool = False
    """Whether a join brought them in, so that a later filter says nothing about them."""


@dataclass(frozen=True, eq=False)
class Match:
    """A `join` or an `update`."""

    step: Node
    onto: frozenset[RowSource]
    """The rows that are joined onto."""
    left: tuple[Value, ...]
    """Their keys."""
    right: tuple[Value, ...]
    """The joined table's keys."""
    brings: frozenset[RowSource]
    """The joined table's rows."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cell(Value):
    """The column `label` of a file, or of another table whose making cannot be seen."""

    source: str

    def _detail(self) -> object:
        return self.source


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Literal(Value):
    """A value that is written in the spec."""

    plain: TypedLiteral
    written: Expr


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Formula(Value):
    """The operator or function `label`."""

    lag: int = 0
    written: Node | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Copy(Value):
    """Its first part, in some rows only. The other parts decide which rows."""

    rows: RowFacts
    match: Match | None = None

    def _detail(self) -> object:
        return self.rows, self.match and self.match.right

    @property
    def copied(self) -> tuple[Value, ...]:
        return self.parts[:1]


@dataclass(frozen=True, eq=False, repr=False)
class Either(Value):
    """One of its parts, depending on the row."""

    @property
    def copied(self) -> tuple[Value, ...]:
        return self.parts


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Aggregate(Value):
    """A statistic of several rows, from `summarize` or `resample`."""

    by: tuple[Value, ...]
    """What its groups agree in."""
    of: frozenset[RowSource]
    """The rows that it is taken over."""
    coarser: bool
    """Whether it merges the steps of a series, so that a lag taken before it counts shorter steps."""
    step: Node

    def _detail(self) -> object:
        return frozenset(self.by), self.of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Value):
    """A result of another goal, whose targets are its parts."""

    table: GoalTable
    rows: RowFacts


def reachable(values: Iterable[Value], onward: Callable[[Value], Iterable[Value]]) -> Iterator[Value]:
    pending, seen = list(values), set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            yield value
            pending += onward(value)


def cells(values: Iterable[Value]) -> set[Cell]:
    """The source columns that the values are computed from."""
    return {value for value in reachable(values, lambda value: value.copied or value.parts) if isinstance(value, Cell)}


def implied(values: Iterable[Value]) -> set[Value]:
    """The values, and all that can be read back from them."""

    def readable_from(value: Value) -> tuple[Value, ...]:
        return value.parts if isinstance(value, Formula) and value.label in _CALENDAR else value.copied

    return set(reachable(values, readable_from))


def settles(by: Iterable[Value], wanted: Iterable[Value]) -> bool:
    """Whether rows that agree in `by` must agree in all of `wanted`."""
    given = implied(by)

    def ingredients(value: Value) -> list[Value]:
        return [] if value in given else [part for way in _ways(value) for part in way]

    involved = set(reachable(wanted, ingredients))
    settled = involved & given
    # Work upwards from what is given, until nothing more follows.
    while more := {value for value in involved - settled if any(settled.issuperset(way) for way in _ways(value))}:
        settled |= more
    return settled.issuperset(wanted)


def _ways(value: Value) -> list[tuple[Value, ...]]:
    """The sets of values that each settle this one."""
    match value:
        case Literal() | Formula():
            return [value.parts]
        case Aggregate():
            return [value.by]
        case Copy(match=Match() as joined):
            return [value.copied, joined.left]
    return [(option,) for option in value.copied]


class Offset(NamedTuple):
    base: Value
    number: float
    days: float

    @property
    def total(self) -> float:
        """A number that is added to a date counts days."""
        return self.number + self.days


def offset(value: Value) -> Offset:
    """Splits a shifted value into its base and its shift: `t + 1 - 7d` into `t`, the number 1, and -7 days."""
    added = {"number": 0.0, "duration": 0.0}
    while isinstance(value, Formula) and value.label in ("+", "-") and len(value.parts) == 2:
        base, amount = value.parts
        if value.label == "+" and isinstance(base, Literal):
            base, amount = amount, base
        if not isinstance(amount, Literal) or amount.plain[0] not in added:
            break
        kind, size = amount.plain
        added[kind] += float(size) if value.label == "+" else -float(size)
        value = base
    return Offset(value, added["number"], added["duration"] / timedelta(days=1).total_seconds())


def years_added(time: Value) -> float:
    """The `k` of a time that is written `date(year(t) + k, ..)`, and 0 for any other."""
    if not (isinstance(time, Formula) and time.label == "date" and time.parts):
        return 0
    year = offset(time.parts[0])
    return year.number if isinstance(year.base, Formula) and year.base.label == "year" else 0


def recurring(time: Value) -> set[Value]:
    """The parts of a time that come round again each year, such as its month."""
    whole = implied([time])
    stated = (part for value in whole if isinstance(value, Formula) and value.label in _CALENDAR for part in value.parts[1:])
    return {*stated, *(Formula(name, (value,)) for value in whole for name in ("month", "week"))}
