"""The frozen f. However it was smoothed, each reference becomes a fine table, so that one quick kernel warps them all."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array, namespace, or_one

if TYPE_CHECKING:
    from jaxtyping import Float, Int


@dataclass(frozen=True)
class Shapes:
    """References on regular grids in D dimensions, straight between the nodes and flat beyond them."""

    table: Array
    """[references, nodes, .., nodes], as shares of each reference's `peak`."""
    peak: Array
    """[references]: the largest absolute value."""
    low: Array
    """[references, D]: the first node. A curve's coordinate counts steps from its first value."""
    high: Array
    """[references, D]: the last node."""

    @classmethod
    def of(cls, tables: Array, low: Array, high: Array) -> Shapes:
        peak = np.array([np.abs(table).max() or 1.0 for table in tables])
        return cls(np.array([table / top for table, top in zip(tables, peak, strict=True)], np.float32), peak, low, high)

    def at(
        self, references: Int[Array, " M"], places: list[Float[Array, "M W"]]
    ) -> tuple[Float[Array, "M W"], list[Float[Array, "M W"]]]:
        """The values at `places` by multilinear interpolation, and the slopes along each dimension.

        `places` has an entry for each dimension, which JAX may trace. They are measured from the first node, so that single
        precision is enough for any coordinates.
        """
        xp = namespace(*places)
        nodes, dimensions = self.table.shape[1], len(places)
        strides = [nodes**power for power in reversed(range(dimensions))]
        # The cell of each place: its first corner in the flat table, the share of the way across it, and the nodes per unit.
        index, shares, rates = references[:, None] * nodes**dimensions, [], []
        for axis, (place, stride) in enumerate(zip(places, strides, strict=True)):
            rate = ((nodes - 1) / (self.high - self.low)[references, axis, None]).astype(place.dtype)
            node = place * rate
            inside = xp.clip(node, 0, nodes - 1)
            below = xp.minimum(xp.floor(inside), nodes - 2)
            index = index + below.astype(int) * stride
            shares.append(inside - below)
            rates.append(xp.where(inside == node, rate, 0))
        flat = xp.asarray(self.table.ravel())
        offsets = itertools.product(*((0, stride) for stride in strides))
        # Pairs of corners merge, one axis at a time.
        # Each corner holds its value, then its slopes along the axes that are already interpolated.
        corners = [[xp.take(flat[sum(offset) :], index)] for offset in offsets]
        for share, rate in zip(reversed(shares), reversed(rates), strict=True):
            pairs, corners = zip(corners[::2], corners[1::2], strict=True), []
            for first, second in pairs:
                rises = [end - start for start, end in zip(first, second, strict=True)]
                value, *slopes = (start + share * rise for start, rise in zip(first, rises, strict=True))
                corners.append([value, rises[0] * rate, *slopes])
        return corners[0][0], corners[0][1:]

    @cached_property
    def nodes(self) -> Float[Array, "references nodes"]:
        """The places of a curve's nodes."""
        return np.linspace(0, (self.high - self.low)[:, 0], self.table.shape[1], axis=1)

    @cached_property
    def width(self) -> Float[Array, " references"]:
        """The steps that each curve would take to rise and fall at its steepest. It suits running totals too."""
        steepest = np.abs(np.diff(self.table, axis=1)).max(axis=1)
        return np.maximum(2 * np.ptp(self.table, axis=1) / or_one(steepest) * self.nodes[:, 1], 1)


def grid(low: Float[Array, " D"], high: Float[Array, " D"], nodes: int) -> Float[Array, "nodes**D D"]:
    """A table's places, in its own order."""
    axes = np.meshgrid(*np.linspace(low, high, nodes).T, indexing="ij")
    return np.stack(axes, axis=-1).reshape(-1, len(low))
