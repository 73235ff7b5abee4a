"""The totals of a panel: which series each one sums, and what it has been observed to be.

No model is fitted to a total. Its forecast is the sum of its parts' sample paths.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, Span, fault
from epidsl.data import Table
from epidsl.data.cells import as_text
from epidsl.language.ir.expressions import Expr
from epidsl.lowering.grid import PanelGrid, key_names

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

_CLOSE = 0.01
"""A series this near to a sum, as a share of it, counts as that sum."""


def keys_as_text(key_frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: as_text(values).fillna("") for name, values in key_frame.items()})


def part_keys(table: Table, label: str, place: Span | None) -> list[str]:
    """The series that are no total: those with the label in none of their keys."""
    assert table.layout is not None
    if not table.layout.keys:
        raise fault(
            Code.BAD_VALUE, "`total` sums the series of a panel, and this is one series", place, "add `by = [..]` to `series`"
        )
    is_total = (keys_as_text(table.layout.key_frame) == label).any(axis=1).to_numpy()
    if is_total.all():
        raise fault(
            Code.UNUSABLE_DATA, f"`{label}` is the only series, so it has no parts to sum", place, "check the table's filters"
        )
    return [name for name, total in zip(key_names(table), is_total, strict=True) if not total]


class Totals:
    """A total has the label in place of the keys that it sums over."""

    def __init__(self, parts: PanelGrid, label: str) -> None:
        from scipy.sparse import csc_array

        assert parts.layout is not None
        self._parts, self._label = parts, label
        own, in_table = keys_as_text(parts.key_frame), keys_as_text(parts.layout.key_frame)
        names = list(own.columns)
        from_the_left = [own.assign(**dict.fromkeys(names[kept:], label)) for kept in range(len(names))]
        keys = pd.concat([*from_the_left, in_table[(in_table == label).any(axis=1)]]).drop_duplicates(ignore_index=True)
        summed_over = keys == label
        self.level = np.array([", ".join(keys.columns[summed]) for summed in summed_over.to_numpy()])
        """For each total, the keys that it sums over."""
        index, totals = pd.MultiIndex.from_frame(keys), []
        for _, summed in summed_over.drop_duplicates().iterrows():
            totals.append(index.get_indexer(pd.MultiIndex.from_frame(own.assign(**dict.fromkeys(keys.columns[summed], label)))))
        total, part = np.concatenate(totals), np.tile(np.arange(len(own)), len(totals))
        self._members = csc_array((np.ones((total >= 0).sum()), (total[total >= 0], part[total >= 0])), (len(keys), len(own)))
        # A table with no rows, which gives the totals their keys and times.
        empty = parts.table.only(np.zeros(0, int))
        layout = replace(parts.layout, index=np.zeros(0, int), series=np.zeros(0, int), key_frame=keys, labels=())
        self.grid = PanelGrid(empty.but(layout=layout), start=parts.start)

    def __len__(self) -> int:
        return len(self.level)

    def summed(self, values: Array, series: Int[Array, " K"] | None = None) -> Array:
        """[totals, ..] from the [K, ..] values of these parts, or of all. A sum is NaN where one of its parts is."""
        members = self._members if series is None else self._members[:, series]
        return np.asarray(members @ values.reshape(len(values), -1)).reshape(len(self), *values.shape[1:])

    def values(self, grid: PanelGrid, column: Expr, real: bool = False) -> Float[Array, "K T"]:
        """A column of the parts' `grid` for each total: the table's own value, or else the sum of the parts that have begun.

        With `real`, a value that was filled in counts as missing.
        """
        parts, own = (_column(one, column, real) for one in (grid, PanelGrid(grid.table, self.grid.keys, grid.start)))
        return np.where(np.isnan(own), self._sum_of_begun(parts), own)

    def _sum_of_begun(self, parts: Float[Array, "S T"]) -> Float[Array, "K T"]:
        begun = np.logical_or.accumulate(np.isfinite(parts), axis=1)
        return np.where(self.summed(begun.astype(float)) > 0, self.summed(np.where(begun, parts, 0)), np.nan)

    def check(self, target: Expr, place: Span | None) -> None:
        """Warns where the data suggest that the totals are not the sums that the spec takes them for."""
        grid = self._parts
        parts, own = grid.numbers(target), PanelGrid(grid.table, self.grid.keys, grid.start).numbers(target)
        sums = self._sum_of_begun(parts)
        if (apart := _share_apart(own, sums) > _CLOSE).any():
            message = f"in the data, {self.grid.names(apart)} is more than {_CLOSE:.0%} from the sum of its parts"
            grid.table.warn(
                f"{message}, yet is forecast as that sum", place, "look for a missing part, or a target that is a rate"
            )
        if (is_sum := self._is_sum_of_the_others(parts)).any():
            message = f"{grid.names(is_sum)} looks like the sum of the other series, so `{self._label}` counts them twice"
            grid.table.warn(message, place, "give its name as `total`, or `filter` it out")

    @staticmethod
    def _is_sum_of_the_others(parts: Float[Array, "S T"]) -> Bool[Array, " S"]:
        others = np.nansum(parts, axis=0) - parts
        return (_share_apart(parts, others) <= _CLOSE) & (len(parts) > 2)


def _column(grid: PanelGrid, column: Expr, real: bool) -> Float[Array, "S T"]:
    return np.where(grid.real, grid.numbers(column), np.nan) if real else grid.numbers(column)


def _share_apart(values: Float[Array, "S T"], sums: Float[Array, "S T"]) -> Float[Array, " S"]:
    """The mean distance between two series where both are known, as a share of the first. NaN if that is nowhere, or all 0."""
    distance = np.abs(values - sums)
    size = np.abs(np.where(np.isnan(distance), 0, values)).sum(axis=1)
    return np.nansum(distance, axis=1) / np.where(size > 0, size, np.nan)
