"""Reads a hub's rows, or an earlier run's `predictions`, as each team's forecasts on a goal's calendar."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, SpecError, counted, fault, listing, suggest
from epidsl.data import Table, Tables, cells
from epidsl.data.table import Layout
from epidsl.data.times import time_positions
from epidsl.forecasts.forms import Quantiles
from epidsl.language.ir import tables as ir
from epidsl.language.ir.submitted import Submitted
from epidsl.views.base import KEY_SEPARATOR, shown_key
from epidsl.views.submissions import Submissions

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_MADE_ON = ("reference_date", "origin_date", "forecast_date")
_MADE_FOR = ("target_end_date", "target_date")
_TEAM = ("model_id", "model")
_OUTPUT = ("output_type", "output_type_id", "value")
_HUB_FILE = re.compile(r"\d{4}-\d{2}-\d{2}-(.+?)(\.\w+)?\.parquet|\d{4}-\d{2}-\d{2}-(.+)\.\w+")
_QUANTILE_COLUMN = re.compile(r"q0\.\d+")
_KEEP_ROW_NUMBERS = (ir.Filter, ir.Derive, ir.Rename, ir.Keep, ir.Sort, ir.Join, ir.Update)
_POINT = -1.0
"""In place of a quantile's level, for a run's `predicted`."""


@dataclass(frozen=True)
class _Cells:
    """One number of one forecast in each entry."""

    row: Int[Array, " N"]
    """A position among the rows that were taken."""
    level: Float[Array, " N"]
    value: Float[Array, " N"]


class SubmittedRows:
    """The rows of one target, from every team in a table. The node's `model` plays no part, so that teams share the work."""

    def __init__(self, node: Submitted, tables: Tables, layout: Layout) -> None:
        self._node, self._layout = node, layout
        self._table: Table = tables.table(node.table)
        self._frame = self._table.frame
        self._from_a_hub = all(name in self._frame for name in _OUTPUT)
        if not self._from_a_hub and not all(name in self._frame for name in ("origin", "time", "predicted")):
            hint = f"a hub's rows have {listing(_OUTPUT)}, and `predictions` has origin, time, predicted"
            raise self._refusal(f"this table holds no forecasts: its columns are {listing(self._frame.columns, 10)}", hint)
        self._rows = self._wanted_rows()
        self._team, self.teams = self._teams(tables)
        self._series, self.keys = self._keys()
        self._origin, self._ahead = self._hub_timing() if self._from_a_hub else self._run_timing()
        self._cells = self._hub_cells() if self._from_a_hub else self._run_cells()
        self._team_of_cell = self._team[self._cells.row]

    def of_team(self, team: str) -> Submissions:
        own = np.flatnonzero(self._team_of_cell == self.teams.index(team))
        row, level, value = self._cells.row[own], self._cells.level[own], self._cells.value[own]
        task, first = cells.group_numbers([pd.Series(part[row]) for part in (self._origin, self._series, self._ahead)], len(row))
        levels, column = np.unique(np.append(level, _POINT), return_inverse=True)
        place = task * len(levels) + column[:-1]
        given = np.full((len(first), len(levels)), np.nan)
        given.flat[place] = value
        if (differs := given.flat[place] != value).any():
            raise self._repeated(team, row[place == place[differs.argmax()]])
        if crossing := int((given[:, 1:] < np.fmax.accumulate(given[:, 1:], axis=1)).any(axis=1).sum()):
            message = f"{_called(team)} has quantiles out of order in {counted(crossing, 'task')}, and they were sorted"
            self._table.warn(message, self._node.place, "a higher level cannot have a lower value")
        values = _completed(given[:, 0], given[:, 1:], levels[1:])
        usable = np.isfinite(values[:, 0])
        tasks = row[first[usable]]
        return Submissions(self.keys, levels[1:], self._origin[tasks], self._series[tasks], self._ahead[tasks], values[usable])

    def _column(self, name: str) -> tuple[pd.Series, cells.Subject]:
        values = pd.Series(self._frame[name].array.take(self._rows), copy=False)
        return values, cells.Subject(name, self._table.rows[self._rows], self._node.place_of("table"))

    def _first_of(self, names: Sequence[str]) -> str | None:
        return next((name for name in names if name in self._frame), None)

    def _refusal(self, message: str, hint: str | None, setting: str = "table") -> SpecError:
        return fault(Code.UNUSABLE_DATA, message, self._node.place_of(setting), hint)

    def _wanted_rows(self) -> Int[Array, " N"]:
        """Quantiles, or predictions past an origin, of the one target."""
        frame, target = self._frame, self._node.target
        if self._from_a_hub:
            wanted = cells.as_text(frame["output_type"]) == "quantile"
        else:
            wanted = cells.as_text(frame["part"]).isin(["test", "future"]) if "part" in frame else frame["origin"].notna()
        if not wanted.any():
            lacking = "row with the output type `quantile`" if self._from_a_hub else "`test` or `future` row"
            raise self._refusal(f"this table has no {lacking}", "check its files and filters")
        if "target" in frame:
            names = cells.as_text(frame["target"])
            targets = sorted(names[wanted].dropna().unique())
            if target is None and len(targets) > 1:
                raise self._refusal(f"this table has several targets: {listing(targets)}", f'add `target = "{targets[0]}"`')
            if target is not None and target not in targets:
                raise self._refusal(f"this table has no forecasts of `{target}`", suggest(target, targets), "target")
            wanted = wanted if target is None else wanted & (names == target)
        if left := int((~wanted).sum()):
            what = "other targets and output types" if self._from_a_hub else "other targets and parts"
            self._table.note(f"`submitted` leaves out {counted(left, 'row')} of {what}", self._node.place)
        return np.flatnonzero(wanted)

    def _teams(self, tables: Tables) -> tuple[Int[Array, " N"], list[str]]:
        """Each row's team, from a column or else from its file's name. A table that names none is one team, called ""."""
        if column := self._first_of(_TEAM):
            codes, names = pd.factorize(cells.as_text(self._column(column)[0]).fillna(""), sort=True)
            return codes, list(names)
        source = self._node.table
        while isinstance(source, ir.Pipeline) and all(isinstance(step, _KEEP_ROW_NUMBERS) for step in ir.flattened(source.steps)):
            source = source.table
        if not (files := tables.rows_by_file(source)):
            return np.zeros(len(self._rows), int), [""]
        names, of_file = np.unique([_team_of_file(name) for name in files], return_inverse=True)
        of_row = of_file[np.searchsorted(np.cumsum(list(files.values())), self._table.rows[self._rows])]
        present = np.bincount(of_row, minlength=len(names)) > 0
        return (np.cumsum(present) - 1)[of_row], names[present].tolist()

    def _keys(self) -> tuple[Int[Array, " N"], tuple[str, ...]]:
        """Each row's series, among keys that are written as a view's are."""
        names = list(self._layout.keys)
        if len(names) == 1 and names[0] not in self._frame and "location" in self._frame:
            names = ["location"]
        if lacking := [name for name in names if name not in self._frame]:
            hint = "`rename` its columns to the keys of the goal's series"
            raise self._refusal(f"the forecasts have no column {listing(f'`{name}`' for name in lacking)}", hint)
        columns = [self._column(name)[0] for name in names]
        series, first = cells.group_numbers(columns, len(self._rows))
        texts = [cells.as_text(column.take(first)).fillna("").tolist() for column in columns]
        return series, tuple(KEY_SEPARATOR.join(parts) for parts in zip(*texts, strict=True)) or ("",)

    def _positions(self, name: str) -> Int[Array, " N"]:
        positions, dated = time_positions(*self._column(name))
        if dated != self._layout.calendar.dated:
            kinds = ("dates", "whole numbers") if dated else ("whole numbers", "dates")
            raise self._refusal(f"`{name}` holds {kinds[0]}, but the goal's times are {kinds[1]}", "give both the same kind")
        return positions

    def _steps(self, name: str) -> Int[Array, " N"]:
        """The calendar's step for each time, which must be one of its own."""
        calendar, (codes, positions) = self._layout.calendar, pd.factorize(self._positions(name))
        steps = calendar.floor(positions)
        if (between := calendar.positions(steps) != positions).any():
            values, subject = self._column(name)
            message = f"`{name}` has times that are not steps of the goal's series: {subject.cells(values, between[codes])}"
            nearest = calendar.format(steps[between][:1])[0]
            raise self._refusal(message, f"the series has {nearest}; date both by the same day of the period")
        return steps[codes]

    def _run_timing(self) -> tuple[Int[Array, " N"], Int[Array, " N"]]:
        if self._node.first_horizon is not None:
            hint = "remove it: `predictions` states each origin"
            raise fault(Code.NO_EFFECT, "`first_horizon` is for a hub's rows", self._node.place_of("first_horizon"), hint)
        origin = self._steps("origin") + 1
        return origin, self._steps("time") - origin

    def _hub_timing(self) -> tuple[Int[Array, " N"], Int[Array, " N"]]:
        """The first step that each row's team had not seen, and how far after that its forecast lies."""
        calendar, made_on, made_for = self._layout.calendar, self._first_of(_MADE_ON), self._first_of(_MADE_FOR)
        if made_on is None:
            message = "nothing says when these forecasts were made"
            raise self._refusal(message, f"`rename` that column to one of {listing(_MADE_ON)}")
        if made_for is None and "horizon" not in self._frame:
            message = "nothing says what date these forecasts are for"
            raise self._refusal(message, f"`rename` that column to `horizon`, or to one of {listing(_MADE_FOR)}")
        made = self._positions(made_on)
        reference = calendar.floor(made)
        if made_for:
            horizon = self._steps(made_for) - reference
        else:
            horizon, _ = time_positions(*self._column("horizon"), digits_are_dates=False)
        if (first := self._node.first_horizon) is None:
            # A step that is dated before the reference date may have been seen, whatever else a team forecasts.
            is_on_a_step = calendar.positions(reference) == made
            first = 0 if is_on_a_step.all() and horizon.min() <= 0 else 1
            taken = f"before their `{made_on}`" if first == 0 else f"up to their `{made_on}`"
            self._table.note(f"`first_horizon` is {first}: the teams are taken to have seen the data {taken}", self._node.place)
        if past := int((horizon < first).sum()):
            self._table.note(f"`submitted` leaves out {counted(past, 'row')} with a horizon under {first}", self._node.place)
        return reference + first, horizon - first

    def _hub_cells(self) -> _Cells:
        levels, subject = self._column("output_type_id")
        # A level may have been stored in single precision, or computed as 0.1 + 0.05.
        level = np.round(cells.as_numbers(levels, subject), 6)
        if (wrong := ~((level > 0) & (level < 1))).any():
            message = f"a quantile's `output_type_id` must lie between 0 and 1, unlike {subject.cells(levels, wrong)}"
            raise self._refusal(message, "correct those rows, or `filter` them out")
        return self._usable(np.arange(len(level)), level, cells.as_numbers(*self._column("value")))

    def _run_cells(self) -> _Cells:
        levels = {"predicted": _POINT} | {name: float(name[1:]) for name in self._frame if _QUANTILE_COLUMN.fullmatch(name)}
        values, rows = np.concatenate([cells.as_numbers(*self._column(name)) for name in levels]), len(self._rows)
        return self._usable(np.tile(np.arange(rows), len(levels)), np.repeat(list(levels.values()), rows), values)

    def _usable(self, row: Int[Array, " N"], level: Float[Array, " N"], value: Float[Array, " N"]) -> _Cells:
        if self._from_a_hub and (empty := int((~np.isfinite(value)).sum())):
            self._table.note(f"`submitted` leaves out {counted(empty, 'row')} without a `value`", self._node.place)
        usable = np.isfinite(value) & (self._ahead[row] >= 0)
        return _Cells(row[usable], level[usable], value[usable])

    def _repeated(self, team: str, rows: Int[Array, " N"]) -> SpecError:
        """`rows` give different values for one quantile of one task."""
        clashing, origin = self._frame.take(self._rows[rows]), self._origin[rows[0]]
        outputs = [name for name in clashing if name in ("value", "predicted", "mean") or _QUANTILE_COLUMN.fullmatch(name)]
        differing = [f"`{name}`" for name, values in clashing.drop(columns=outputs).items() if values.nunique() > 1]
        seen, time = self._layout.calendar.format([origin - 1, origin + self._ahead[rows[0]]])
        series = f" in {shown_key(self.keys[self._series[rows[0]]])}" if self._layout.keys else ""
        message = f"{_called(team)} has several forecasts of {time}{series} from the origin {seen}"
        if differing:
            hint = f"they differ in {listing(differing)}: `filter` to one value, or make it a key of the goal's series"
        else:
            hint = "remove one, or if they are from different teams, name each row's in a column `model_id`"
        return fault(Code.REPEATED_KEY, message, self._node.place, hint)


def _called(team: str) -> str:
    return f"`{team}`" if team else "this table"


def _team_of_file(name: str) -> str:
    """A hub keeps `team-model/2024-01-06-team-model.csv`. A file that is named otherwise belongs to its folder."""
    path = PurePosixPath(name)
    if found := _HUB_FILE.fullmatch(path.name):
        return found[1] or found[3]
    return path.parent.name


def _completed(point: Float[Array, " N"], quantiles: Float[Array, "N Q"], levels: Float[Array, " Q"]) -> Float[Array, "N 1+Q"]:
    """Each task's point and its quantiles at every level. The median stands in for a point that is not given."""
    whole = np.full(quantiles.shape, np.nan)
    median = quantiles[:, levels == 0.5][:, 0].copy() if 0.5 in levels else np.full(len(point), np.nan)
    present = np.isfinite(quantiles)
    pattern, first = cells.group_numbers([pd.Series(column) for column in present.T], len(point))
    for number, given in enumerate(present[first]):
        if given.sum() > 1:
            tasks = pattern == number
            values = at_levels(np.sort(quantiles[tasks][:, given], axis=1), levels[given], np.append(levels, 0.5))
            whole[tasks], median[tasks] = values[:, :-1], values[:, -1]
    return np.column_stack([np.where(np.isnan(point), median, point), whole])


def at_levels(quantiles: Float[Array, "N Q"], given: Float[Array, " Q"], wanted: Float[Array, " L"]) -> Float[Array, "N L"]:
    """Given quantiles exactly, and others interpolated. A forecast with no negative quantile gets none."""
    values = Quantiles(quantiles[None], given).quantiles(wanted)[0]
    values = np.where(quantiles[:, :1] >= 0, np.maximum(values, 0), values)
    stated, position = np.nonzero(np.isclose(wanted[:, None], given, rtol=0, atol=1e-6))
    values[:, stated] = quantiles[:, position]
    return values
