"""Which cells of a goal's sources a tested fit must not see: those dated after its origin, and its held-out answers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.data import Table, cells
from epidsl.language.check.lineage.values import Value
from epidsl.language.check.lineage.values import cells as cells_behind
from epidsl.language.ir.kinds import TableNode
from epidsl.lowering.leaks import dating
from epidsl.lowering.leaks.landing import Landing, Route, merged, routes
from epidsl.lowering.leaks.rebuilding import ROW
from epidsl.lowering.leaks.usage import Usage

Chosen = dict[str, Array]
"""For some columns of a source, a mask of its rows."""

# A copy may have been corrected here and there.
_SAME_ROWS = 0.9


@dataclass(frozen=True)
class Source:
    node: TableNode
    table: Table
    steps: Landing
    """The step of the goal's table at which each cell is dated, or NaN."""
    measured: list[str]
    """The columns to disturb after an origin: those in use that are no keys, and that change over time."""
    outcomes: Mapping[str, Array] = field(default_factory=dict)
    """For the columns that the target is made of, where their cells land as the target."""
    answers: Sequence[str] = ()
    """Those of them that no input of the predicted row may depend on."""
    versions: Array | None = None
    """When each row was published, as a position on the goal's calendar."""


class Sources:
    def __init__(self, usage: Usage) -> None:
        self.usage, self.grid = usage, usage.grid
        self._tables = {node: usage.tables.table(node) for node in usage.sources}

    @cached_property
    def all(self) -> list[Source]:
        landed = self._landed()
        found = {node: self._own(node, *landings) for node, landings in landed.items()}
        for node in self._tables:
            # The tables that give only rows may still hold a copy of the target.
            if node not in found or not found[node].outcomes:
                copies = (self._copy(node, own, *landings) for own, landings in landed.items() if own != node)
                if source := next(filter(None, copies), None) or found.get(node) or self._beside(node, list(found.values())):
                    found[node] = source
        return list(found.values())

    def holds_target(self, node: TableNode, main: TableNode) -> bool:
        """Whether the target is made of a source, or the source is a copy of the `main` one."""
        return bool(self.usage.columns(node, self.usage.outcomes) or self._same_rows(node, main))

    def is_dated(self, node: TableNode, main: TableNode) -> bool:
        return bool(self._clock_beside(node, main))

    def _landed(self) -> dict[TableNode, tuple[Landing, Landing]]:
        """For each source behind the goal's rows, where its rows land, and where they land as the target."""
        grid, usage = self.grid, self.usage
        start = Landing((grid.step * len(grid.keys) + grid.series).astype(float))
        found: dict[TableNode, list[Route]] = defaultdict(list)
        for route in routes(usage.tables, Route(usage.goal.table, start, frozenset(t.column.name for t in usage.goal.target))):
            if route.table in self._tables:
                found[route.table].append(route)
        landed = {}
        for node, ways in found.items():
            # A cell that is stacked in twice is held out if either is. One that a label looks ahead to counts with the label.
            direct, joined = ([way for way in ways if way.joined == flag] for flag in (False, True))
            rows = merged((way.landing for way in direct or joined), np.fmax)
            as_target = [[way.landing for way in some if way.wanted] for some in (direct, joined)]
            answers = [merged(some, np.fmax) for some in as_target if some] or [rows.mapped(lambda places: places * np.nan)]
            landed[node] = rows, merged(answers, np.fmin)
        return landed

    def _own(
        self, node: TableNode, rows: Landing, answers: Landing, like: tuple[TableNode, Mapping[str, str]] | None = None
    ) -> Source:
        """A source whose rows land in the goal's table. For a copy of one, `like` is that one and the copy's column names."""
        usage, table, count = self.usage, self._tables[node], len(self.grid.keys)
        original, names = like or (node, {name: name for name in table.frame.columns})

        def columns(values: Iterable[Value]) -> list[str]:
            return [names[name] for name in usage.columns(original, values) if name in names]

        clock, made_of = columns(usage.clock), columns(usage.outcomes)
        if len(made_of) > 1 and not rows.columns:
            made_of = [name for name in made_of if not self._is_static(node, name, rows)] or made_of
        made_of += [ROW] if usage.counts_rows else []
        outcomes = {name: answers.of(name) for name in made_of if np.isfinite(answers.of(name)).any()}
        secret = [name for name in outcomes if name in (ROW, *columns(usage.answers))]
        if self.grid.layout is None:
            return Source(node, table, rows, [], outcomes, secret)
        steps = dating.completed(rows.mapped(lambda places: places // count), table, clock)
        others = (name for name in self._measured(node) if name not in (*outcomes, *clock))
        measured = [name for name in others if name in rows.columns or not self._is_static(node, name, rows)]
        measured += [name for name in outcomes if name != ROW]
        versions = dating.versions(table, columns(cells_behind(usage.frame.version)), self.grid)
        return Source(node, table, steps, measured, outcomes, secret, versions)

    def _measured(self, node: TableNode) -> list[str]:
        frame = self._tables[node].frame
        used = self.usage.columns(node, self.usage.used - self.usage.keys)
        return [name for name in used if cells.kind_of(frame[name]) == "flags" or cells.mostly_numbers(frame[name])]

    def _units(self, node: TableNode, clock: list[str]) -> Array:
        """Each row's place, or whatever else its keys name apart from time."""
        usage, table = self.usage, self._tables[node]
        keys = [name for name in usage.columns(node, usage.keys - usage.time_keys - usage.clock) if name not in clock]
        return cells.group_numbers([table.frame[name] for name in keys], len(table))[0]

    def _is_static(self, node: TableNode, name: str, rows: Landing) -> bool:
        """Whether a column is the same at all times, as a population may be. Then no date's value tells more than another's."""
        values = self._tables[node].frame[name]
        if self.grid.layout is None:
            return False
        if values.groupby(rows.rows % len(self.grid.keys)).nunique().max() <= 1:
            return True
        units = self._units(node, [])
        return bool(2 * (units.max() + 1) <= len(units) and values.groupby(units).nunique().max() <= 1)

    def _copy(self, node: TableNode, original: TableNode, rows: Landing, answers: Landing) -> Source | None:
        if not (found := self._same_rows(node, original)):
            return None
        names, same = found

        def copied(landing: Landing) -> Landing:
            picked = landing.mapped(lambda places: np.append(places, np.nan)[same])
            return Landing(picked.rows, {names[name]: places for name, places in picked.columns.items() if name in names})

        return self._own(node, copied(rows), copied(answers), (original, names))

    def _same_rows(self, node: TableNode, original: TableNode) -> tuple[dict[str, str], Array] | None:
        """If a source holds the original's target: its name for each column that they share, and each row's twin or -1."""
        usage, ours, theirs = self.usage, self._tables[original].frame, self._tables[node].frame
        answers, keys = usage.columns(original, usage.outcomes), usage.columns(original, usage.keys)
        names = {name: name for name in ours.columns if name in theirs.columns}
        if len(ours) == len(theirs):
            for name in (name for name in (*answers, *keys) if name not in names):
                if equal := [other for other in theirs.columns if theirs[other].equals(ours[name])]:
                    names[name] = equal[0]
        held = [name for name in answers if name in names]
        # Rows that are counted have no value to compare, so all their columns must agree.
        compared = [name for name in names if name in (*keys, *held)] if held else list(ours.columns)
        if not (set(compared) <= set(names) and len(ours) and len(theirs)):
            return None
        same = _twins(ours[compared], theirs[[names[name] for name in compared]])
        # Two sparse diseases share their zeros.
        telling = [_telling(ours[held]), _telling(theirs[[names[name] for name in held]])]
        shared = (telling[1] & (same >= 0)).sum()
        return (names, same) if shared >= max(_SAME_ROWS * min(some.sum() for some in telling), 2) else None

    def _clock_beside(self, node: TableNode, main: TableNode) -> list[str]:
        """The columns that date another file: those that it is joined by, or else those that look like a time."""
        usage, frame = self.usage, self._tables[node].frame
        if self.grid.layout is None or (keys := usage.columns(node, usage.time_keys)):
            return keys if self.grid.layout else []
        dates = [name for name in frame.columns if cells.kind_of(frame[name]) == "dates"]
        return dates or [name for name in frame.columns if name in usage.columns(main, usage.clock) or name.lower() == "year"]

    def _beside(self, node: TableNode, own: list[Source]) -> Source | None:
        """Another file, such as the weather, dated by its own columns."""
        if not own or not (clock := self._clock_beside(node, own[0].node)):
            return None
        usage, table, main = self.usage, self._tables[node], own[0]
        by_calendar = dating.on_calendar(table, clock, self.grid)
        by_main = dating.like(table, clock, main.table, usage.columns(main.node, usage.clock), main.steps.rows)
        if not (datings := [steps for steps in (by_calendar, by_main) if steps is not None]):
            return None
        steps, units = np.minimum.reduce(datings), self._units(node, clock)
        # A census that is not lined up step by step stands for all the years about it.
        in_step = usage.columns(node, usage.time_keys) and not dating.is_coarser(steps)
        drift = 0.0 if in_step else dating.slow_drift(steps, self.grid)
        measured = _varying(table.frame[[name for name in self._measured(node) if name not in clock]], units, drift)
        return Source(node, table, Landing(steps), measured) if measured else None


def _twins(ours: pd.DataFrame, theirs: pd.DataFrame) -> Array:
    """For each of their rows, one of ours that equals it, or -1. Equal rows are paired in order."""

    def identities(frame: pd.DataFrame) -> pd.Index:
        hashes = pd.util.hash_pandas_object(frame, index=False)
        return pd.Index(hashes.to_numpy() + hashes.groupby(hashes).cumcount().to_numpy(np.uint64))

    return identities(ours).get_indexer(identities(theirs))


def _telling(values: pd.DataFrame) -> Array:
    if values.columns.empty:
        return np.ones(len(values), bool)
    return (values.notna() & ~values.isin([0])).any(axis=1).to_numpy()


def _varying(frame: pd.DataFrame, units: Array, drift: float) -> list[str]:
    """The columns that change within a unit, by more than this share of their size."""
    numbers = frame.select_dtypes(float)
    by_unit = pd.DataFrame(numbers.to_numpy(), columns=numbers.columns).groupby(units)
    low, high = by_unit.min(), by_unit.max()
    others = (name for name in frame.columns.difference(numbers.columns) if frame[name].groupby(units).nunique().max() > 1)
    return [*numbers.columns[(high - low > drift * low.abs()).any()], *others]
