"""Where a column's values come from, as a graph. Two values are equal when they are computed alike, whatever their names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Expr
from epidsl.language.ir.tables import GoalTable

Plain = tuple[str, bool | float | str]
"""A literal beside its kind, since only literals of one kind can be compared."""

# Their arguments can be read back from their result.
_CALENDAR = ("date", "isoweek", "mmwrweek")


@dataclass(frozen=True, eq=False, repr=False)
class Value:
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
    subject: Value
    operator: str
    """`in`, `not in`, `<`, `<=`, `>` or `>=`."""
    literals: frozenset[Plain]


Rows = frozenset[Condition]
"""What is known to hold in a set of rows."""


class Origin(NamedTuple):
    """A source that some of a table's rows come from."""

    source: str
    rows: Rows
    joined: bool = False


@dataclass(frozen=True, eq=False)
class Match:
    """A `join` or an `update`."""

    step: Node
    onto: frozenset[Origin]
    left: tuple[Value, ...]
    right: tuple[Value, ...]
    brings: frozenset[Origin]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cell(Value):
    """The column `label` of a file, or of another table whose making cannot be seen."""

    source: str

    def _detail(self) -> object:
        return self.source


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Literal(Value):
    plain: Plain
    written: Expr


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Formula(Value):
    """The operator or function `label`."""

    lag: int = 0
    written: Node | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Copy(Value):
    """Its first part, in some rows only. The other parts decide which rows."""

    rows: Rows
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
class Summary(Value):
    by: tuple[Value, ...]
    of: frozenset[Origin]
    coarser: bool
    """Whether it merges the steps of a series, so that a lag taken before it counts shorter steps."""
    step: Node

    def _detail(self) -> object:
        return frozenset(self.by), self.of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Prediction(Value):
    """A result of another goal, whose targets are its parts."""

    table: GoalTable
    rows: Rows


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
    return set(reachable(values, lambda v: v.parts if isinstance(v, Formula) and v.label in _CALENDAR else v.copied))


def settles(by: Iterable[Value], wanted: Iterable[Value]) -> bool:
    """Whether rows that agree in `by` must agree in all of `wanted`."""
    given = implied(by)
    open_values = set(reachable(wanted, lambda value: () if value in given else (v for way in _ways(value) for v in way)))
    settled = open_values & given
    while more := {value for value in open_values - settled if any(settled.issuperset(way) for way in _ways(value))}:
        settled |= more
    return settled.issuperset(wanted)


def _ways(value: Value) -> list[tuple[Value, ...]]:
    """The sets of values that each settle this one."""
    match value:
        case Literal() | Formula():
            return [value.parts]
        case Summary():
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
    """`t + 1 - 7d` as `t`, 1 and -7."""
    added = {"number": 0.0, "duration": 0.0}
    while isinstance(value, Formula) and value.label in ("+", "-") and len(value.parts) == 2:
        base, amount = value.parts[:: -1 if value.label == "+" and isinstance(value.parts[0], Literal) else 1]
        if not isinstance(amount, Literal) or amount.plain[0] not in added:
            break
        added[amount.plain[0]] += float(amount.plain[1]) * (1 if value.label == "+" else -1)
        value = base
    return Offset(value, added["number"], added["duration"] / timedelta(days=1).total_seconds())


def recurring(time: Value) -> set[Value]:
    """The parts of a time that come round again each year, such as its month."""
    whole = implied([time])
    stated = (part for value in whole if isinstance(value, Formula) and value.label in _CALENDAR for part in value.parts[1:])
    return {*stated, *(Formula(name, (value,)) for value in whole for name in ("month", "week"))}
