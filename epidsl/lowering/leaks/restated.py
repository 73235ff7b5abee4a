"""Finds an input that is the target in another unit, such as incidence beside cases.

The sign is counts on one side, and on the other those counts over a population, to the last digit that the file keeps. A good
predictor misses by more than rounding, and in no order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault
from epidsl.data.cells import kind_of
from epidsl.language.check.lineage.values import Formula, Literal, cells
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.tables import Read
from epidsl.lowering.leaks.usage import Usage, in_its_row

_FEWEST_ROWS, _FEWEST_VALUES = 8, 5
# The first rows settle it, however long the table is.
_MOST_ROWS = 5_000
# What single precision keeps.
_PRECISION = 2e-7
# The slopes of worked examples: two digits, from 0.1 to 99.
_PLAIN_FACTORS = np.concatenate([np.arange(10, 100) / scale for scale in (100, 10, 1)])
_SAME_COUNT = "to the last digit, one is a multiple of the other, as an incidence is of its cases"


@dataclass(frozen=True)
class Measure:
    """A column's values in the rows that are compared."""

    values: Array

    @cached_property
    def is_counts(self) -> bool:
        return bool((self.values >= 0).all() and (self.values % 1 == 0).all())

    @cached_property
    def rounding(self) -> Array:
        """Half a unit in the last place that each value is written to, whether decimals or significant digits are fixed."""
        size = np.abs(self.values)
        leading = 10.0 ** np.floor(np.log10(np.where(size > 0, size, size[size > 0].min())))
        halves = [_PRECISION * size]
        for scale in (np.ones(len(size)), leading):
            units = (scale / 10**digits for digits in range(9))
            halves += [
                next(
                    (unit / 2 for unit in units if np.allclose(size / unit, np.round(size / unit), 0, 1e-4)), np.zeros_like(size)
                )
            ]
        return np.maximum.reduce(halves)

    @property
    def is_designed(self) -> bool:
        """Whether the values are evenly spaced and equally often taken, as in a worked example or an experiment."""
        levels, counts = np.unique(self.values, return_counts=True)
        return bool(np.allclose(np.diff(levels), np.ptp(levels) / (len(levels) - 1), rtol=1e-2) and np.ptp(counts) == 0)


def require_no_restated_target(usage: Usage) -> None:
    for target in usage.goal.target:
        for name in (name for name in usage.inputs if name in usage.known):
            if relation := next(_relations(usage, target.column, name), None):
                forecast = usage.goal.forecasts
                message = (
                    f"the {'known ' if forecast else ''}input `{name}` gives away the target `{target.column.name}`: {relation}"
                )
                hint = (
                    "remove it from `known`, so that models see it only up to the origin"
                    if forecast
                    else "remove it from the inputs"
                )
                raise fault(Code.RESTATED_TARGET, message, usage.inputs[name].place or usage.goal.place, hint)


def _relations(usage: Usage, target: Column, name: str) -> Iterator[str]:
    grid = usage.grid
    ys, xs = grid.numbers(target, usage.goal.true_or_false), grid.input_values(usage.inputs[name])
    series, steps = (some[:_MOST_ROWS] for some in np.nonzero(np.isfinite(ys) & np.isfinite(xs)))
    y, x = Measure(ys[series, steps]), Measure(xs[series, steps])
    if len(series) < _FEWEST_ROWS or len(np.unique(x.values)) < _FEWEST_VALUES or np.ptp(y.values) == 0 or x.is_designed:
        return
    if _is_computed_from(usage, target, name) and not _is_line(y, x):
        yield "the spec computes the target from it alone"
    if len(np.unique(y.values)) < _FEWEST_VALUES or (y.values * x.values < 0).any():
        return
    factors = y.values[x.values != 0] / x.values[x.values != 0]
    if _is_line(y, x) or np.isclose(factors[:, None], _PLAIN_FACTORS, _PRECISION, 0).any(axis=1).all():
        through_zero = np.isclose(factors, factors[0], _PRECISION, 0).all() or not _is_line(y, x)
        if through_zero and _is_change_of_unit(y, x, factors[0], factors[0]):
            yield _SAME_COUNT if np.ptp(factors) > 1e-3 * factors[0] else f"in every row the target is {factors[0]:.4g} times it"
        return
    rows = grid.rows[series, steps]
    for counts, rate in ((y, x), (x, y)):
        if not counts.is_counts or (rate.values < 0).any() or (rate.values[counts.values == 0] != 0).any():
            continue
        if rate.is_counts and counts is x:
            continue
        yield from _over_population(usage, counts, rate, rows)
        for groups in _groupings(usage, series, rows):
            if _has_steady_ratio(counts, rate, groups, counts is y):
                yield _SAME_COUNT


def _is_computed_from(usage: Usage, target: Column, name: str) -> bool:
    """Whether the target is a formula of this input from a file, and of constants."""
    goal, entry = usage.frame[target.name], usage.frame.value(usage.inputs[name])
    from_file = any(usage.columns(source, cells([entry])) for source in usage.sources if isinstance(source, Read))
    parts = in_its_row(goal)
    rest = (part for part in parts - in_its_row(entry) if not isinstance(part, Literal) and in_its_row(part) == {part})
    return from_file and isinstance(goal, Formula) and entry in parts and not any(rest)


def _is_line(y: Measure, x: Measure) -> bool:
    line = np.polynomial.Polynomial.fit(x.values, y.values, 1)
    return bool(np.allclose(line(x.values), y.values, 0, 1e-9 * np.abs(y.values).max()))


def _is_change_of_unit(y: Measure, x: Measure, low: float, high: float) -> bool:
    """Whether a factor from `low` to `high` is that of a unit, and not the slope of a worked example such as y = 2.5x."""
    if y.is_counts and not x.is_counts:
        return True
    if low <= 0:
        return False
    if not (y.is_counts or x.is_counts):
        power = np.log10(low)
        return bool(abs(power) > 1.5 and np.isclose(power, round(power)))
    return not ((low * (1 - _PRECISION) <= _PLAIN_FACTORS) & (high * (1 + _PRECISION) >= _PLAIN_FACTORS)).any()


def _over_population(usage: Usage, counts: Measure, rate: Measure, rows: Array) -> Iterator[str]:
    """The rate is the counts over another column of the table, times a power of ten."""
    largest = int(counts.values.argmax())
    for name, column in usage.grid.table.frame.items():
        if kind_of(column) == "numbers" and rate.values[largest] > 0 and column.iloc[rows[largest]] >= counts.values[largest]:
            population = column.to_numpy()[rows]
            per = 10 ** np.round(np.log10(rate.values[largest] * population[largest] / counts.values[largest]))
            is_population = (population >= np.maximum(counts.values, 1)).all() and np.ptp(population) > 0
            if not is_population or (rate.is_counts and per < 100):
                continue
            if (np.abs(counts.values * per / population - rate.values) <= 1.001 * rate.rounding).all():
                yield f"one is the other per {per:,.0f} of `{name}`" if per > 1 else f"one is the other divided by `{name}`"


def _groupings(usage: Usage, series: Array, rows: Array) -> Iterator[Array]:
    """The ways to split the rows into places. A plain table has no keys, so each of its columns of labels is tried."""
    yield series
    for _, column in usage.grid.table.frame.items() if usage.grid.layout is None else ():
        if kind_of(column) == "text" or (kind_of(column) == "numbers" and (column.iloc[rows[:_FEWEST_ROWS]] % 1 == 0).all()):
            groups, labels = column.iloc[rows].factorize()
            if 1 < len(labels) <= len(rows) / _FEWEST_VALUES:
                yield groups


def _has_steady_ratio(counts: Measure, rate: Measure, groups: Array, target_counts: bool) -> bool:
    """Whether within each group rate / counts is constant, or drifts as a population does, while the counts go up and down."""
    positive = np.flatnonzero(counts.values > 0)
    order = positive[np.argsort(groups[positive], kind="stable")]
    lows = np.maximum(rate.values - 1.001 * rate.rounding, 1e-300)[order] / counts.values[order]
    highs = (rate.values + 1.001 * rate.rounding)[order] / counts.values[order]
    starts = np.flatnonzero(np.diff(groups[order], prepend=-2))
    logs = np.log(counts.values[order])
    moves = np.diff(logs)[np.diff(groups[order]) == 0]
    if np.count_nonzero(moves) < _FEWEST_VALUES or np.median(np.log(highs / lows)) > np.abs(moves).mean():
        return False
    low, high = np.maximum.reduceat(lows, starts), np.minimum.reduceat(highs, starts)
    if (low <= high).all():
        y, x = (counts, rate) if target_counts else (rate, counts)
        factors = zip(1 / high, 1 / low, strict=True) if target_counts else zip(low, high, strict=True)
        return any(_is_change_of_unit(y, x, *factor) for factor in factors)
    if rate.is_counts:
        # Whole numbers are too coarse to tell a drift from noise.
        return False
    drifts = [
        _least_moves(np.log(a), np.log(b)) for a, b in zip(np.split(lows, starts[1:]), np.split(highs, starts[1:]), strict=True)
    ]
    turns = sum(_turns(np.diff(some)) for some in np.split(logs, starts[1:]))
    slow = sum(np.abs(drift).sum() for drift in drifts) <= np.abs(moves).sum() / 4
    return bool(slow and turns >= _FEWEST_VALUES and sum(map(_turns, drifts)) <= turns // 10)


def _least_moves(lows: Array, highs: Array) -> Array:
    """The moves of the shortest path that passes between each low and its high."""
    moves, low, high = [], -np.inf, np.inf
    for floor, ceiling in zip(lows.tolist(), highs.tolist(), strict=True):
        if floor > high or ceiling < low:
            moves.append(floor - high if floor > high else ceiling - low)
            low = high = floor if floor > high else ceiling
        else:
            low, high = max(low, floor), min(high, ceiling)
    return np.array(moves)


def _turns(moves: Array) -> int:
    """How often the moves change direction."""
    return int(np.count_nonzero(np.diff(np.sign(moves[moves != 0]))))
