"""The inputs that can be set, and the settings that each may take in each row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from epidsl.diagnostics import Code, fault, listing, suggest
from epidsl.goals import columns
from epidsl.ir.expressions import Column
from epidsl.ir.inputs import Transformed
from epidsl.ir.kinds import Table as TableNode
from epidsl.ir.optimize import Optimize
from epidsl.ir.transforms import Chain, DropSparse, Impute, Outliers, Select, Within
from epidsl.tables import Table, Tables
from epidsl.tables.cells import as_text
from epidsl.transforms.cleaning import clean
from epidsl.view import Array

if TYPE_CHECKING:
    from epidsl.goals.fitted import Fitted

_DEFAULT_STEPS = 100
_MOST_STEPS = 1e15
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Control:
    """What a table of controls leaves empty is NaN."""

    column: Column
    low: float
    high: float
    step: float

    @property
    def name(self) -> str:
        return self.column.name


def stated_controls(goal: Optimize, rows: Table, tables: Tables) -> list[Control]:
    if isinstance(goal.controls, TableNode):
        controls = _from_table(tables.table(goal.controls), goal, rows)
    else:
        controls = [Control(vary.column, vary.range.low, vary.range.high, vary.step or np.nan) for vary in goal.controls]
    seen = set()
    for control in controls:
        rows.numbers(control.column)
        if control.name in seen:
            raise fault(Code.REPEATED_NAME, f"`{control.name}` is a control twice", control.column.place, "remove one")
        seen.add(control.name)
    return controls


def _from_table(table: Table, goal: Optimize, rows: Table) -> list[Control]:
    place = goal.place_of("controls")
    source = replace(goal.source, span=place, name=None, given={})
    name, low, high, step = (Column(name=name, source=source) for name in ("name", "low", "high", "step"))
    names, lows, highs = as_text(table.column(name, "the table of controls")), table.numbers(low), table.numbers(high)
    steps = table.numbers(step) if "step" in table.frame.columns else np.full(len(table), np.nan)
    columns.refuse(table, names.isna().to_numpy(), "a control has no name", place)
    columns.refuse(table, lows > highs, "a control's `low` is above its `high`", place)
    columns.refuse(table, steps <= 0, "a control's `step` is not positive", place, "leave it empty for hundredths of the range")
    present = names.isin(rows.frame.columns)
    if not present.all() or not len(table):
        absent = names[~present].tolist()
        message = f"the rows have no column {listing(f'`{name}`' for name in absent)}" if absent else "there are no controls"
        hint = suggest(absent[0], rows.frame.columns) if absent else "check the filters before the table"
        if not present.any():
            raise fault(Code.UNKNOWN_COLUMN, message, place, hint)
        table.warn(f"{message}, so those controls are ignored", place, hint)
    return [Control(Column(name=names[row], source=source), lows[row], highs[row], steps[row]) for row in np.flatnonzero(present)]


def seen_in_training(control: Control, fitted: Fitted, training: Table) -> Array:
    """Its values in the rows that the model learned from, without those that the model's own cleaning discards."""
    if control.name not in training.frame.columns:
        return np.empty(0)
    targets = np.column_stack([training.numbers(Column(name=name)) for name in fitted.view.targets])
    values = training.numbers(control.column)[np.isfinite(targets).any(axis=1) & ~training.filled]
    for piped in fitted.node.walk(Transformed, TableNode):
        links = tuple(link for link in piped.transform.chain() if not isinstance(link, Impute | DropSparse | Select))
        last = max((place for place, link in enumerate(links, 1) if isinstance(link, Outliers | Within)), default=0)
        if control.column in piped.inputs and last and all(link.op != "per" and link.pointwise for link in links[:last]):
            cleaned = clean(Chain(transforms=links[:last]), {control.name: values}, None, fitted.view.ranges)
            values = np.where(np.isfinite(cleaned[control.name]), values, np.nan)
    return values[np.isfinite(values)]


def bounded(control: Control, seen: Array, extrapolate: bool) -> Control:
    """With its empty settings filled in, and cut to the range of training unless it may leave that."""
    least, most = (seen.min(), seen.max()) if len(seen) else (np.nan, np.nan)
    low, high = (float(fallback if np.isnan(end) else end) for end, fallback in ((control.low, least), (control.high, most)))
    place = control.column.place
    if not (len(seen) or extrapolate) or np.isnan(low + high):
        hint = "keep that column in the table that the model is trained on, or give its range and `extrapolate = true`"
        raise fault(Code.IMPOSSIBLE, f"`{control.name}` has no range in training", place, hint)
    step = ((high - low) / _DEFAULT_STEPS or 1.0) if np.isnan(control.step) else control.step
    if not extrapolate:
        low, high = max(low, float(least)), min(high, float(most))
    if low > high:
        message = f"the range of `{control.name}` lies outside the {least:g} to {most:g} seen in training"
        raise fault(Code.IMPOSSIBLE, message, place, "change the range, or accept the risk with `extrapolate = true`")
    if not max(abs(low), abs(high)) / step <= _MOST_STEPS:
        raise fault(Code.BAD_VALUE, f"the step of `{control.name}` is too small to change its value", place, "use a larger step")
    return Control(control.column, low, high, step)


class Settings:
    """Each row's grid, as whole numbers of steps from its current values. Arrays are [rows, controls]."""

    def __init__(self, controls: list[Control], current: Array, usual: Array) -> None:
        self.current = current
        self._low, self._high, self._step = (np.array([getattr(c, name) for c in controls]) for name in ("low", "high", "step"))
        # A missing value gives nothing to step from, so its grid starts at the low end.
        self._origin = np.where(np.isnan(current), self._low, current)
        least = np.ceil((self._low - self._origin) / self._step - _ROUNDING)
        most = np.floor((self._high - self._origin) / self._step + _ROUNDING)
        self._stuck = least > most
        self.least, self.most = np.where(self._stuck, 0, least), np.where(self._stuck, 0, most)
        self.start = self.snapped(np.where(np.isnan(current), (usual - self._origin) / self._step, 0))

    @property
    def reachable(self) -> Array:
        """[rows]: whether whole steps can bring every control into its range."""
        return ~self._stuck.any(axis=1)

    @property
    def reach(self) -> Array:
        return (self.most - self.least) * self._step

    def snapped(self, steps: Array) -> Array:
        return np.clip(np.rint(steps), self.least, self.most)

    def spanning(self, shares: Array) -> Array:
        """The steps, not yet whole, at these shares of the way from the lowest setting to the highest."""
        return self.least + shares * (self.most - self.least)

    def shares(self, steps: Array) -> Array:
        return (steps - self.least) / np.maximum(self.most - self.least, 1)

    def values(self, steps: Array) -> Array:
        return self._origin + steps * self._step

    def written(self, steps: Array, rows: Array) -> Array:
        """Of some rows, without the noise of binary fractions, so that 0.1 + 2 × 0.1 is 0.3."""
        origin = self._origin[rows]
        values = origin + steps * self._step
        size = np.maximum(np.maximum(np.abs(origin), np.abs(values)), self._step)
        unit = 10.0 ** np.clip(14 - np.ceil(np.log10(size)), 0, 22)
        return np.where(steps == 0, origin, np.clip(np.rint(values * unit) / unit, self._low, self._high))
