"""The plan of a `regress` or `classify` goal: which rows each fit trains on, and which it is tested on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from epidsl.diagnostics import Code, fault
from epidsl.ir.base import Node
from epidsl.ir.expressions import Window
from epidsl.ir.goals import Folds, Groups, Last, Random, Rolling, RowGoal
from epidsl.plan.grid import Grid
from epidsl.plan.origins import backtest
from epidsl.plan.study import Study, as_of, with_ranges_expanded
from epidsl.tables import Table, Tables
from epidsl.view import Array, View


@dataclass(frozen=True)
class Split:
    steps: int
    """How many steps the fit sees."""
    hidden: Array = None
    """[S, steps]: rows among those that it does not see."""
    until: int = 0
    """On a series, the end of the steps that it is tested on."""
    label: str = ""


class RowPlan:
    def __init__(self, goal: RowGoal, tables: Tables, targets_needed: bool = True) -> None:
        table = tables.table(goal.table)
        self.goal = goal = with_ranges_expanded(goal, table)
        self.study, self.grid = Study(goal, tables, table), Grid(table)
        self.entrants, self.baselines = goal.entrants(), goal.baseline_entrants()
        for column in self.study.targets if targets_needed else ():
            table.column(column)
        self.whole = self.view_of(self.grid)
        self.labelled = np.isfinite(self.whole.target).any(axis=2)
        self.end = int(self.whole.last.max()) + 1 if self.grid.layout else self.grid.steps
        self.final = Split(self.end)

    def view_of(self, grid: Grid, steps: int | None = None) -> View:
        return grid.view(self.goal.task, self.study.targets, self.study.inputs, steps).but(ranges=self.study.ranges)

    def applied(self) -> Grid | None:
        """The rows of `apply`, if there are any."""
        if self.goal.apply is None or not len(table := self.study.tables.table(self.goal.apply)):
            return None
        return self.lined_up(table)

    def lined_up(self, table: Table) -> Grid:
        """New rows, as a plain table if the model was trained on one."""
        return Grid(table if self.grid.layout else table.but(layout=None))

    def tests(self) -> list[Split]:
        test = self.goal.test
        if test == "auto":
            test = (
                Last(count=max(self.end // 5, 1)) if self.grid.layout else Folds(count=max(2, min(5, int(self.labelled.sum()))))
            )
        return self._splits(test, "test", self.labelled, self.end) if isinstance(test, Node) else []

    def tested(self, split: Split) -> Array:
        """[S, steps of the table]."""
        if split.hidden is not None:
            return np.pad(split.hidden, ((0, 0), (0, self.grid.steps - split.steps))) & self.labelled
        steps = np.arange(self.grid.steps)
        return self.labelled & (steps >= split.steps) & (steps < split.until)

    def view(self, split: Split) -> View:
        """All that this split's fit may see."""
        grid = self.grid
        if split.steps < self.end and self.study.tables.is_versioned(self.goal.table):
            grid = Grid(self.study.tables.table(self.goal.table, as_of(grid, split.steps)), grid.keys, grid.start)
        view = self.view_of(grid, split.steps)
        view = view if split.hidden is None else view.hiding(split.hidden)
        view = view.but(others=self.study.others(self.grid, split.steps, split.hidden))
        if self.goal.validate_ is None:
            return view
        rows = np.isfinite(view.target).any(axis=2)
        part = self._splits(self.goal.validate_, "validate", rows, split.steps)[0]
        steps = np.arange(split.steps)
        held = rows & ((steps >= part.steps) & (steps < part.until) if part.hidden is None else part.hidden)
        return view.but(validation=held, others=view.hiding(held).others)

    def _splits(self, part: Node, setting: str, rows: Array, end: int) -> list[Split]:
        place, rows = self.goal.place_of(setting), rows[:, :end]
        random = np.random.default_rng([self.goal.seed, setting == "validate"])
        if self.grid.layout and isinstance(part, Random | Folds):
            message = f"`{part.op}` would train on rows that come after the held-out ones"
            raise fault(Code.SHUFFLED_TIME, message, place, "on a series, use `last(n)`, `rolling(n)`, a window or `groups(..)`")
        if not self.grid.layout and isinstance(part, Window | Rolling | Groups):
            raise fault(
                Code.NOT_A_SERIES,
                f"this `{setting}` needs a series",
                place,
                "on a plain table, use `random(..)`, `folds(n)` or `last(n)`",
            )
        if self.grid.layout and not isinstance(part, Groups):
            chosen = backtest(part, self.grid, end, part.step if isinstance(part, Rolling) else 1, place, setting)
            return [Split(origin, until=origin + chosen.horizon) for origin in chosen.origins]
        # Rows are dealt out whether or not they have a target, so that a held-out target cannot move a split.
        units = np.flatnonzero(rows.any(axis=1) if isinstance(part, Groups) else rows[0] | (setting == "test"))
        if isinstance(part, Folds):
            held = np.array_split(random.permutation(units), min(part.count, len(units) + 1))
        elif isinstance(part, Last):
            held = [np.flatnonzero(rows[0])[-part.count :]]
        else:
            assert isinstance(part, Random | Groups)
            held = [random.permutation(units)[: max(1, round(part.share * len(units)))]]
        if not all(0 < len(some) < len(units) for some in held):
            noun = "series" if isinstance(part, Groups) else "rows"
            raise fault(
                Code.BAD_TEST,
                f"`{setting}` cannot be taken from {len(units)} {noun}",
                place,
                "hold out less, or use `test = none`",
            )
        axis = np.arange(len(rows))[:, None] if isinstance(part, Groups) else np.arange(end)
        return [
            Split(end, np.broadcast_to(np.isin(axis, some), rows.shape), label=f"split {n + 1}") for n, some in enumerate(held)
        ]
