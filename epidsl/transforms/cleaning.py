"""Transforms that drop, blank or fill values, on a model's inputs or inside `summarize(clean = ..)`."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.common.diagnostics import Code, fault, listing
from epidsl.common.states import State
from epidsl.language.ir import transforms as ir
from epidsl.language.ir.expressions import Duration
from epidsl.language.ir.kinds import Transform
from epidsl.transforms.base import RULES, Block, Kept, Rule, implements
from epidsl.transforms.fences import fences
from epidsl.views.rows import Rows


class Fill(State):
    fill: Array | None = None
    """Each column's mean or median. `carry` needs none."""


class Limits(State):
    low: Array
    high: Array


class Dropped(Kept):
    dropped: list[str]


def _blanked(block: Block, low: Array, high: Array) -> Block:
    outside = (block.values < low) | (block.values > high)
    return block.holding(namespace(block.values).where(outside, np.nan, block.values))


@implements(ir.Impute)
class Impute(Rule[ir.Impute, Fill]):
    def fit(self, block: Block, seed: int) -> Fill:
        if self.node.by == "carry":
            return Fill()
        average = arrays.median if self.node.by == "median" else arrays.mean
        return Fill(fill=average(block.training, block.axes))

    def apply(self, state: Fill, block: Block) -> Block:
        values, xp = block.values, namespace(block.values)
        if self.node.by == "carry":
            return block.holding(arrays.forward_fill(values))
        return block.holding(xp.where(xp.isnan(values), state.fill, values))


@implements(ir.Outliers)
class Outliers(Rule[ir.Outliers, Limits]):
    def fit(self, block: Block, seed: int) -> Limits:
        if self.node.sigma == "auto":
            low, high = fences(block.by_fit(block.training))
            return Limits(low=low, high=high)
        centre, std = arrays.mean(block.training, block.axes), arrays.deviation(block.training, block.axes, lost=1)
        reach = self.node.sigma * np.where(std > 0, std, np.inf)
        return Limits(low=centre - reach, high=centre + reach)

    def apply(self, state: Limits, block: Block) -> Block:
        return _blanked(block, state.low, state.high)


@implements(ir.Within)
class Within(Rule[ir.Within, Limits]):
    def fit(self, block: Block, seed: int) -> Limits:
        ranges = block.view.ranges[self.node.digest]
        low, high = np.array([ranges.get(name, (-np.inf, np.inf)) for name in block.names], float).reshape(-1, 2).T
        return Limits(low=low, high=high)

    def apply(self, state: Limits, block: Block) -> Block:
        return _blanked(block, state.low, state.high)


def unused_ranges(node: ir.Within, ranges: Collection[str], columns: Collection[str]) -> list[str]:
    """The ranges that name none of the columns that `within` is given, which one table for several uses may well have.

    Raises if none is used, or if one looks like a misspelling of a column that has no range.
    """
    unused = [name for name in ranges if name not in columns]
    unbounded = {name.strip().casefold(): name for name in columns if name not in ranges}
    for name in unused:
        # Numbered sensors differ by one digit, and are not misspellings of each other.
        alike = [other for other in unbounded if re.findall(r"\d+", other) == re.findall(r"\d+", name)]
        if close := get_close_matches(name.strip().casefold(), alike, 1, 0.75):
            message = f"`within` has a range for `{name}`, which is not among its inputs, and none for `{unbounded[close[0]]}`"
            raise fault(
                Code.UNKNOWN_COLUMN, message, node.place, "correct the name in the table of ranges, or filter that row out"
            )
    if unused and len(unused) == len(ranges):
        message = f"`within` has ranges for {listing(unused)}, and none for its inputs"
        raise fault(Code.UNKNOWN_COLUMN, message, node.place, f"its inputs are {listing(columns)}")
    return unused


@implements(ir.DropSparse)
class DropSparse(Rule[ir.DropSparse, Dropped]):
    def fit(self, block: Block, seed: int) -> Dropped:
        rows = block.training[np.isfinite(block.view.training_target).any(axis=2)]
        sparse = np.isnan(rows).sum(axis=0) > self.node.share * len(rows)
        dropped = [name for name, goes in zip(block.names, sparse, strict=True) if goes]
        return Dropped(kept=[name for name in block.names if name not in dropped], dropped=dropped)

    def apply(self, state: Dropped, block: Block) -> Block:
        return block.keeping(state.kept)


def clean(
    transform: Transform, columns: dict[str, Array], times: Array | None, ranges: Mapping[str, Mapping[str, tuple[float, float]]]
) -> dict[str, Array]:
    """One group's columns, cleaned by what that group alone shows. `times` are seconds, if the rows have dates."""
    if not columns:
        return {}
    values = np.stack(list(columns.values()), axis=-1)[None]
    every_row = Rows(targets=("",), target=np.zeros((1, values.shape[1], 1)), keys=("",), ranges=ranges)
    block = Block(values, tuple(columns), every_row)
    for link in transform.chain():
        if isinstance(link, ir.Impute) and isinstance(link.by, ir.Neighbors):
            block = block.holding(_from_neighbors(block.values[0], times, link.by)[None])
        else:
            rule = RULES[type(link)](link)
            block = rule.apply(rule.fit(block, 0), block)
    return dict(zip(block.names, block.values[0].T, strict=True))


def _from_neighbors(values: Array, times: Array | None, node: ir.Neighbors) -> Array:
    if not isinstance(node.within, Duration):
        times, reach = np.arange(len(values)), float(node.within)
    elif times is None:
        hint = "put `series(time = ..)` with dates before it, or give a number of rows"
        raise fault(Code.NOT_A_SERIES, "`neighbors` with a duration needs dated rows", node.place, hint)
    else:
        reach = node.within.seconds
    order = np.argsort(times, kind="stable")
    first, end = np.searchsorted(times[order], times - reach, "left"), np.searchsorted(times[order], times + reach, "right")
    seen = np.isfinite(values)
    total, count = (np.pad(np.cumsum(part[order], axis=0), ((1, 0), (0, 0))) for part in (np.where(seen, values, 0), seen))
    near = count[end] - count[first]
    return np.where(seen, values, (total[end] - total[first]) / np.where(near, near, np.nan))
