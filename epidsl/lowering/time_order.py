"""The order in time of a table's rows, whether or not the spec declares the table a series."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.data.cells import group_numbers, kind_of
from epidsl.lowering.grid import PanelGrid

_LEAST_TIMES = 5
"""A column with fewer, such as the year of two surveys, labels the rows rather than ordering them."""
_YEARS = ("year", "yr", "epiyear", "isoyear", "jahr", "année", "annee", "año", "ano", "anno", "jaar", "rok", "年", "年份")
_PARTS_OF_A_YEAR = (
    "quarter",
    "month",
    "monat",
    "mois",
    "mes",
    "月",
    "week",
    "epiweek",
    "kw",
    "woche",
    "semaine",
    "semana",
    "day",
)
_COUNTERS = ("t", "time", "date", "step", "period", *_PARTS_OF_A_YEAR)


@dataclass(frozen=True)
class TimeOrder:
    columns: tuple[str, ...]
    """Those that tell the time."""
    time: Array
    """[S, steps]: each row's place among the table's times, from 0."""
    series: Array
    """[S, steps]: which series each row continues."""

    def newest(self, rows: Array, times: int) -> Array:
        """Those of the `rows` that belong to their newest `times` times."""
        return rows & (self.time >= np.unique(self.time[rows])[-times:][0])

    def in_sequence(self, values: Array) -> Array:
        """The values that are present, one series after another and each in time order."""
        ordered = values.ravel()[np.lexsort((self.time.ravel(), self.series.ravel()))]
        return ordered[np.isfinite(ordered)]

    def previous(self, values: Array) -> Array:
        """[S, steps]: for each row, its series' value at the last earlier time that has one. Rows of one time are averaged."""
        rows = pd.DataFrame({"series": self.series.ravel(), "time": self.time.ravel(), "value": values.ravel()})
        moments = rows.groupby(["series", "time"])
        earlier = moments["value"].mean().groupby("series").ffill().groupby("series").shift()
        return earlier.to_numpy()[moments.ngroup()].reshape(values.shape)


def time_order(grid: PanelGrid, targets: tuple[str, ...]) -> TimeOrder | None:
    """None for a plain table in which no column tells the time."""
    if grid.layout:
        series, time = np.indices((len(grid.keys), grid.steps))
        return TimeOrder((grid.layout.time,), time, series)
    frame = grid.table.frame.drop(columns=list(targets), errors="ignore")
    for columns in _candidates(frame):
        # Rows without a time come last, so that no tested fit has seen them.
        time = frame.groupby(list(columns), dropna=False).ngroup().to_numpy()
        if time.max(initial=0) + 1 >= _LEAST_TIMES:
            return TimeOrder(columns, time[None], _series_of(frame, time)[None])
    return None


def _candidates(frame: pd.DataFrame) -> list[tuple[str, ...]]:
    """The likeliest first: dates, those in the file's order before a date of birth; a year with its parts; a running count."""
    dates = sorted((name for name in frame if kind_of(frame[name]) == "dates"), key=lambda name: _breaks(frame[name]))

    def named(words: tuple[str, ...]) -> list[str]:
        found = [name for word in words for name in frame if name.casefold() == word]
        return [name for name in found if kind_of(frame[name]) == "numbers" and not (frame[name] % 1 > 0).any()]

    years = [name for name in named(_YEARS) if frame[name].dropna().between(1000, 2999).all()]
    # `time` may as well be minutes of incubation, so a count must run with the rows, or start again for each series.
    counters = [name for name in named(_COUNTERS) if _breaks(frame[name]) <= len(frame) / (2 * _LEAST_TIMES)]
    calendars = [(year, *named(_PARTS_OF_A_YEAR)) for year in years]
    return [*((name,) for name in dates), *calendars, *((name,) for name in counters)]


def _breaks(values: pd.Series) -> int:
    """How often a column steps against its own direction."""
    steps = np.diff(pd.factorize(values.dropna(), sort=True)[0])
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def _series_of(frame: pd.DataFrame, time: Array) -> Array:
    """Where times repeat, a column that has each of its values once at each time names the series."""
    times = pd.Series(time)
    if times.is_unique:
        return np.zeros(len(time), int)
    most_series = 2 * int(times.value_counts().max())
    for _, values in frame.items():
        if values.nunique() <= min(most_series, len(frame) / _LEAST_TIMES):
            series = group_numbers([values], len(frame))[0]
            if not pd.DataFrame({"series": series, "time": time}).duplicated().any():
                return series
    return np.zeros(len(time), int)
