"""The functions that look back along each series. They count steps of the calendar, so a skipped step is missing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.calendars.base import Irregular
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, more
from epidsl.data.cells import picked
from epidsl.language.ir.expressions import Apply, Constant

if TYPE_CHECKING:
    from epidsl.data.expressions.evaluation import Evaluator
    from epidsl.data.table import Layout


def look_back(evaluator: Evaluator, call: Apply) -> pd.Series:
    if (layout := evaluator.table.layout) is None:
        raise fault(
            Code.NOT_A_SERIES, f"`{call.function}` needs rows in time order", call.place, "put it after `series(time = ..)`"
        )
    if call.function == "cumsum":
        return _running_total(evaluator, layout, call)
    argument, steps = call.arguments
    assert isinstance(steps, Constant) and isinstance(steps.value, int)
    if call.function == "lag":
        return picked(evaluator.values(argument), _earlier(layout, steps.value))
    numbers = evaluator.numbers(argument)
    if call.function == "diff":
        change = numbers - np.append(numbers, np.nan)[_earlier(layout, steps.value)]
        _report_falls(evaluator, layout, call, numbers, change)
        return pd.Series(change)
    whole = _earlier(layout, steps.value - 1) == np.arange(len(numbers)) - (steps.value - 1)
    totals = np.where(whole, _window_sums(numbers, steps.value), np.nan)
    return pd.Series(totals / steps.value if call.function == "rolling_mean" else totals)


def _running_total(evaluator: Evaluator, layout: Layout, call: Apply) -> pd.Series:
    """It starts at a series' first value. After a step without one, the total is no longer known."""
    numbers = pd.Series(evaluator.numbers(call.arguments[0]))
    absent = pd.Series(evaluator.absent(call.arguments[0], numbers.to_numpy()))
    begun = numbers.notna().groupby(layout.series).cummax()
    breaks = absent & begun
    if evaluator.table.panel and not evaluator.table.panel.unwanted.size:
        breaks |= (_earlier(layout, 1) < 0) & begun.groupby(layout.series).shift(fill_value=False)
    unknown = breaks.groupby(layout.series).cummax()
    if (lost := unknown & numbers.notna()).any():
        first, name = breaks.argmax(), evaluator.subject(call.arguments[0]).written
        message = (
            f"`cumsum` is missing in {counted(lost.sum(), 'row')} that follow a missing step, "
            f"first at {layout.name(layout.series[first], layout.index[first])}"
        )
        evaluator.table.warn(
            message, call.place, f"to count such a step as nothing, write `cumsum(if(is_missing({name}), 0, {name}))`"
        )
    return numbers.groupby(layout.series).cumsum().mask(unknown)


def _earlier(layout: Layout, steps: int) -> Array:
    """The row that many steps back in the same series, or -1."""
    index = np.arange(len(layout.index)) if isinstance(layout.calendar, Irregular) else layout.index
    # Closing up long gaps keeps the numbers small, and putting one between series keeps them apart.
    gaps = np.where(np.diff(layout.series, prepend=-1) > 0, steps + 1, np.minimum(np.diff(index, prepend=0), steps + 1))
    clock = np.cumsum(gaps)
    rows = np.searchsorted(clock, clock - steps)
    return np.where(clock[rows] == clock - steps, rows, -1)


def _window_sums(numbers: Array, width: int) -> Array:
    """Built by doubling. Unlike differences of a running total, no rounding from outside a window reaches its sum."""

    def shifted(values: Array, rows: int) -> Array:
        return np.concatenate([np.full(min(rows, len(values)), np.nan), values[: max(len(values) - rows, 0)]])

    totals, block, covered = np.zeros(len(numbers)), numbers, 0
    for bit in range(width.bit_length()):
        if width >> bit & 1:
            totals, covered = totals + shifted(block, covered), covered + (1 << bit)
        block = block + shifted(block, 1 << bit)
    return totals


def _report_falls(evaluator: Evaluator, layout: Layout, call: Apply, numbers: Array, change: Array) -> None:
    falls = np.flatnonzero(change < 0)
    if not len(falls) or (numbers < 0).any() or (numbers % 1 > 0).any():
        return
    places = (
        f"{change[row]:.0f} at {layout.name(layout.series[row], layout.index[row])} (row {evaluator.table.rows[row]})"
        for row in falls[:10]
    )
    name = evaluator.subject(call.arguments[0]).name
    message = f"`{name}` falls in {counted(len(falls), 'row')}, so `diff` is negative: {', '.join(places)}{more(len(falls) - 10)}"
    if not evaluator.floored and 2 * len(falls) <= (change > 0).sum():
        evaluator.table.warn(
            message, call.place, f"if a running total was revised down, `max(diff({name}), 0)` keeps counts from going negative"
        )
    else:
        evaluator.table.note(message, call.place)
