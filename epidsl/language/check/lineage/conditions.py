"""What a filter says about its rows: enough to prove that two sets of rows have none in common."""

from __future__ import annotations

import operator
from collections.abc import Container, Iterable

from epidsl.language.check.lineage.values import Condition, Formula, Literal, RowFacts, TypedLiteral, Value

_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in", "not in": "in"}
_TESTS = {"==": "in", "!=": "not in", "in": "in", **{symbol: symbol for symbol in _ORDER}}
# Conditions that are nested deeper say nothing, which keeps a long chain of derived flags quick.
_DEPTH = 8


def conditions(test: Value, holds: bool = True, depth: int = _DEPTH) -> RowFacts:
    """What is true of every row in which `test` holds, or fails."""
    if isinstance(test, Formula) and depth:
        if test.label == "not":
            return conditions(test.parts[0], not holds, depth - 1)
        if test.label in ("and", "or"):
            left, right = (conditions(part, holds, depth - 1) for part in test.parts)
            return left | right if (test.label == "and") == holds else _common(left, right)
        if test.label in _TESTS and (found := _comparison(test, holds)):
            return found
    return equal(test, ("flag", holds))


def equal(subject: Value, literal: TypedLiteral) -> RowFacts:
    return frozenset({Condition(subject, "in", frozenset({literal}))})


def _comparison(test: Formula, holds: bool) -> RowFacts:
    """What a comparison with literals says, such as `year < 2010` or `2010 > year`. Any other says nothing."""
    symbol, (subject, *others) = _TESTS[test.label], test.parts
    if isinstance(subject, Literal) and len(others) == 1:
        symbol, subject, others = _MIRRORED.get(symbol, symbol), others[0], [subject]
    literals = frozenset(other.plain for other in others if isinstance(other, Literal))
    if not all(isinstance(other, Literal) for other in others):
        return frozenset()
    condition = Condition(subject, symbol if holds else _OPPOSITE[symbol], literals)
    return frozenset({condition, *_as_dates(condition)})


def _as_dates(condition: Condition) -> list[Condition]:
    """A bound on `year(day)` is also one on `day`."""
    subject, symbol, literals = condition
    years = [int(number) for kind, number in literals if kind == "number" and number == int(number)]
    if not (isinstance(subject, Formula) and subject.label == "year" and years and len(years) == len(literals)):
        return []
    low, high = (">=", min(years)), ("<", max(years) + 1)
    bounds = {"in": [low, high], ">=": [low], "<=": [high], ">": [(">=", years[0] + 1)], "<": [("<", years[0])]}
    return [Condition(subject.parts[0], s, frozenset({("date", f"{year:04}-01-01")})) for s, year in bounds.get(symbol, [])]


def _common(left: RowFacts, right: RowFacts) -> RowFacts:
    """What holds of a row that is in either set: the shared conditions, and `x in` both lists together."""
    pairs = ((a, b) for a in left for b in right if a.subject == b.subject and a.operator == b.operator == "in")
    return (left & right) | {a._replace(literals=a.literals | b.literals) for a, b in pairs}


def possible(rows: RowFacts) -> bool:
    """False only if no row could meet all the conditions."""
    return all(_satisfiable(_about(subject, rows)) for subject in {condition.subject for condition in rows})


def rows_disjoint(used: RowFacts, tested: RowFacts, times: Container[Value]) -> bool:
    """Whether the `used` rows are provably not the `tested` ones. If only their time differs, they must be earlier."""
    for subject in {condition.subject for condition in used}:
        ours, theirs = _about(subject, used), _about(subject, tested)
        if not _satisfiable(ours + theirs) and (subject not in times or _before(ours, theirs)):
            return True
    return False


def _about(subject: Value, rows: RowFacts) -> list[Condition]:
    return [condition for condition in rows if condition.subject == subject]


def _satisfiable(about: list[Condition]) -> bool:
    """Whether one value could meet all these conditions on it."""
    if listed := next((condition for condition in about if condition.operator == "in"), None):
        return any(all(_admits(condition, literal) for condition in about) for literal in listed.literals)
    lows = [condition for condition in about if condition.operator in (">", ">=")]
    highs = [condition for condition in about if condition.operator in ("<", "<=")]
    return all(_admits(low, max(high.literals)) and _admits(high, max(low.literals)) for low in lows for high in highs)


def _admits(condition: Condition, literal: TypedLiteral) -> bool:
    """Whether a value could meet the condition. One of another kind cannot be compared, and so is not ruled out."""
    if any(kind != literal[0] for kind, _ in condition.literals):
        return True
    if condition.operator in _ORDER:
        return _ORDER[condition.operator](literal, max(condition.literals))
    return (literal in condition.literals) == (condition.operator == "in")


def _before(first: Iterable[Condition], second: Iterable[Condition]) -> bool:
    """Whether the first conditions put a time at or before the earliest that the second allow."""
    ends = [max(c.literals) for c in first if c.literals and c.operator in ("in", "<", "<=")]
    starts = [min(c.literals) for c in second if c.literals and c.operator in ("in", ">", ">=")]
    return any(end <= start for end in ends for start in starts if end[0] == start[0])
