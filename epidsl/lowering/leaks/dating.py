"""Gives a step of the goal's table to source rows that land in none. Where a date is in doubt, it takes the earlier step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from epidsl.calendars.dates import DAY, seconds
from epidsl.common.arrays import Array
from epidsl.data import Table, cells
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.leaks.landing import Landing

_YEAR = 365.25 * DAY
# Few populations grow or shrink faster.
_YEARLY_DRIFT = 0.05


def completed(steps: Landing, table: Table, clock: Sequence[str]) -> Landing:
    """With steps also for the cells that a filter left out, such as other places or later years."""
    if clock:
        if np.isfinite(steps.rows).all():
            return Landing(steps.rows)
        return Landing(np.where(np.isnan(steps.rows), _by_clock(table.frame[list(clock)], steps.rows), steps.rows))
    # In a wide file the headings tell the time. One without a digit, such as `population`, is no time.
    headings = [name for name in table.frame.columns if name in steps.columns]
    first = pd.Series([np.fmin.reduce(steps.columns[name], initial=np.nan) for name in headings], headings, dtype=float)
    if first.dropna().is_monotonic_increasing:
        first = first.fillna(first.ffill().where(first.index.astype(str).str.contains(r"\d")))
    columns = {name: np.full(len(table), step) for name, step in first.items()}
    return Landing(np.full(len(table), np.nan), columns) if columns else steps


def _by_clock(clock: pd.DataFrame, steps: Array) -> Array:
    """Each row's step, as the earliest of the rows with the same `clock`, or else that of the time before it."""
    # A year is larger than a month or a week, and is sorted first.
    size = {name: values.max() if cells.kind_of(values) == "numbers" else 0 for name, values in clock.items()}
    largest, *rest = sorted(size, key=size.__getitem__, reverse=True)
    for order in (rest, rest[::-1])[: max(len(rest), 1)]:
        times = cells.group_numbers([clock[name] for name in (largest, *order)], len(clock))[0]
        first = pd.Series(steps).groupby(times).min()
        if first.dropna().is_monotonic_increasing:
            first = first.ffill().fillna(-1)
            break
    return np.where(clock.notna().all(axis=1), first.to_numpy()[times], np.nan)


def like(table: Table, clock: Sequence[str], main: Table, main_clock: Sequence[str], main_steps: Array) -> Array | None:
    """The steps that the main source gives to the same times, or None if the two write time differently."""
    kinds = [[cells.kind_of(t.frame[name]) for name in sorted(names)] for t, names in ((table, clock), (main, main_clock))]
    if kinds[0] != kinds[1] or (set(clock) != set(main_clock) and kinds[0] != ["dates"]):
        return None
    ours, theirs = main.frame[sorted(main_clock)], table.frame[sorted(clock)].set_axis(sorted(main_clock), axis=1)
    both = pd.concat([ours, theirs], ignore_index=True)
    return _by_clock(both, np.append(main_steps, np.full(len(theirs), np.nan)))[len(ours) :]


def on_calendar(table: Table, clock: Sequence[str], grid: PanelGrid) -> Array | None:
    """Each row's step by its own date, or None if that cannot be compared with the goal's time."""
    assert grid.layout
    calendar, dates = grid.layout.calendar, _dates(table.frame[list(clock)])
    if dates is None or dates.isna().all() or not (calendar.dated or calendar.years):
        return None
    positions = seconds(dates.fillna(dates.min()).to_numpy())
    spacing = np.median(np.diff(distinct)) if len(distinct := np.unique(positions)) > 1 else 0

    def step_of(moments: Array) -> Array:
        moments = moments.astype(np.int64)
        years = moments.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64) + 1970
        return calendar.floor(moments if calendar.dated else years) - grid.start

    steps, length = step_of(positions), calendar.length * (1 if calendar.dated else _YEAR)
    if spacing < 0.9 * length:
        # A shift of less than a step only lines up two calendars, as when a season's year starts in July.
        steps = np.minimum(steps, step_of(positions + 1.1 * spacing) - 1)
    elif spacing > 1.5 * length:
        # A season may be named after the year in which it ends.
        steps = step_of(positions - 0.51 * spacing)
    return np.where(dates.isna(), np.nan, steps)


def _dates(clock: pd.DataFrame) -> pd.Series | None:
    """The earliest date in each row, or else the start of its year and month."""
    if dated := [name for name, values in clock.items() if cells.kind_of(values) == "dates"]:
        return clock[dated].min(axis=1)
    numbers = [values for _, values in clock.items() if cells.kind_of(values) == "numbers"]
    years = [values for values in numbers if 1000 <= values.min() <= values.max() <= 3000]
    months = [values for values in numbers if 1 <= values.min() <= values.max() <= 12]
    if len(years) != 1:
        return None
    return pd.to_datetime(pd.DataFrame({"year": years[0], "month": months[0] if months else 1, "day": 1}), errors="coerce")


def versions(table: Table, columns: Sequence[str], grid: PanelGrid) -> Array | None:
    """When each row was published, as a position on the goal's calendar, or None. Every fit may see the first version."""
    assert grid.layout
    if len(columns) != 1:
        return None
    values = table.frame[columns[0]]
    if cells.kind_of(values) != ("dates" if grid.layout.calendar.dated else "numbers"):
        return None
    positions = seconds(values.to_numpy()) if grid.layout.calendar.dated else values.to_numpy()
    return np.where(values > values.min(), positions, -np.inf)


def is_coarser(steps: Array) -> bool:
    """Whether rows with these steps are mostly several steps apart."""
    gaps = np.diff(np.unique(steps[np.isfinite(steps)]))
    return not len(gaps) or bool(np.median(gaps) > 1)


def slow_drift(steps: Array, grid: PanelGrid) -> float:
    """The share by which a population may change over these steps."""
    assert grid.layout
    calendar = grid.layout.calendar
    years_a_step = calendar.length / _YEAR if calendar.dated else calendar.length if calendar.years else 0
    years = np.ptp(np.nan_to_num(steps)) * years_a_step
    return float(np.expm1(_YEARLY_DRIFT * np.clip(years, 1, 100)))
