"""The settings that each row may take without leaving the training data, given its inputs that cannot be set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.models.support import Support

if TYPE_CHECKING:
    from jaxtyping import Bool, Float


class Region:
    """Settings are arrays of N rows by C controls, and L counts the limits that the data set.

    Until it has learned something, every setting is inside.
    """

    def __init__(self, fixed: Array, controls: Sequence[int] = ()) -> None:
        """`fixed` is [rows, inputs that cannot be set], and `controls` are the places of those that the model uses."""
        self._fixed, self._controls = fixed.copy(), np.array(controls, int)
        self._parts: list[tuple[Array, Support]] = []
        self.unfamiliar = np.zeros(len(fixed), bool)
        """The rows whose fixed inputs are themselves outside the training data."""

    def learn(self, rows: Bool[Array, " N"], controls: Array, fixed: Array) -> None:
        """Holds a mask of rows to the training rows that have these values of the model's controls and fixed inputs."""
        self.unfamiliar[rows] = Support.fit(fixed).outside(self._fixed[rows])
        # No setting could bring such a row inside, so its controls are judged by themselves.
        self._fixed[self.unfamiliar] = np.nan
        self._parts.append((rows, Support.fit(np.c_[controls, fixed], together=[range(len(self._controls))])))

    @property
    def limits(self) -> int:
        return max((len(support.radii) for _, support in self._parts), default=0)

    def excesses(self, values: Float[Array, "... N C"], wanted: Array | bool = True) -> Float[Array, "... N L"]:
        """By how much each limit is passed: above 0 outside the data. Only the settings in the mask `wanted` are looked at."""
        excesses = np.full((*values.shape[:-1], self.limits), -1.0)
        for cells, rows, support in self._split(values, wanted):
            excesses[cells, : len(support.radii)] = support.distances(rows) - 1
        return excesses

    def stray(self, values: Float[Array, "... N C"], wanted: Array | bool = True) -> Float[Array, "... N"]:
        """How far outside the data each row's settings are, or 0 inside."""
        return np.maximum(self.excesses(values, wanted), 0).sum(axis=-1)

    def slopes(self, values: Float[Array, "... N C"], wanted: Array | bool = True) -> Float[Array, "... N L C"]:
        """The gradient of `excesses`."""
        slopes = np.zeros((*values.shape[:-1], self.limits, values.shape[-1]))
        for cells, rows, support in self._split(values, wanted):
            own = np.zeros((len(rows), *slopes.shape[-2:]))
            own[:, : len(support.radii), self._controls] = support.slopes(rows)[..., : len(self._controls)]
            slopes[cells] = own
        return slopes

    def with_known_settings(self, values: Float[Array, "... N C"]) -> Float[Array, "... N C"]:
        """The same settings, with the model's controls set as in training rows, where those have them."""
        values = values.copy()
        for rows, support in self._parts:
            known = support.rows[: len(values), None, : len(self._controls)]
            cells = np.ix_(np.arange(len(known)), np.flatnonzero(rows), self._controls[: known.shape[2]])
            values[cells] = np.where(np.isnan(known), values[cells], known)
        return values

    def _split(self, values: Float[Array, "... N C"], wanted: Array | bool) -> Iterator[tuple[Array, Array, Support]]:
        for rows, support in self._parts:
            cells = np.broadcast_to(rows & wanted, values.shape[:-1])
            yield cells, np.c_[values[cells][:, self._controls], self._fixed[np.nonzero(cells)[-1]]], support
