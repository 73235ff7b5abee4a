"""The warp h(f(g(x))) of many series onto many references at once, with its derivatives."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.models.warp.shapes import Shapes

HEIGHT, OFFSET = 0, 1


@dataclass(frozen=True)
class Maps:
    """What a row of parameters means.

    First the log of h's height, and its offset if it has one. Then for each dimension: the place in the reference that the
    series' anchor maps to, the log of the stretch, and the gain, centre and log width of each of g's hidden units.
    """

    dimensions: int
    offset: bool
    units: int

    @property
    def size(self) -> int:
        return self.place(self.dimensions)

    def place(self, axis: int) -> int:
        """The column of an axis' place. Its stretch is the next."""
        return 1 + self.offset + axis * (2 + 3 * self.units)

    def bend(self, axis: int) -> slice:
        return slice(self.place(axis) + 2, self.place(axis + 1))

    def values(self, shapes: Shapes, references: Array, parameters: Array, places: list[Array]) -> tuple[Array, list[Array]]:
        """[M, W] for `references` [M] and `parameters` [M, size], and the derivative by each parameter.

        `places` are [M, W] for each dimension, measured from the series' anchor in units of its reach.
        """
        warped, by_axis = zip(*(self.warped(parameters, axis, place) for axis, place in enumerate(places)), strict=True)
        shape, slopes = shapes.at(references, list(warped))
        height = np.exp(parameters[:, HEIGHT, None])
        values = height * shape
        derivatives = [values, np.ones(values.shape, values.dtype)] if self.offset else [values]
        for slope, by_parameter in zip(slopes, by_axis, strict=True):
            slope = height * slope
            derivatives += [slope, *(slope * derivative for derivative in by_parameter)]
        return values + parameters[:, OFFSET, None] if self.offset else values, derivatives

    def warped(self, parameters: Array, axis: int, place: Array) -> tuple[Array, list[Array]]:
        """g along one axis, and its derivatives by the stretch and the bend."""
        bent, by_bend = self._bent(parameters[:, self.bend(axis)], place)
        rate = np.exp(-parameters[:, self.place(axis) + 1, None])
        moved = rate * bent
        return parameters[:, self.place(axis), None] + moved, [-moved, *(rate * derivative for derivative in by_bend)]

    def _bent(self, units: Array, place: Array) -> tuple[Array, list[Array]]:
        """x plus a layer of tanh units. Each can take at most its share of the slope of 1, so the sum always increases."""
        xp = namespace(place)
        bent, derivatives = place, []
        for unit in range(self.units):
            gain, centre, log_width = (units[:, 3 * unit + part, None] for part in range(3))
            strength, width = np.expm1(gain) / self.units, np.exp(log_width)
            distance = (place - centre) / width
            step = xp.tanh(distance)
            slope = strength * (1 - step * step)
            bent = bent + strength * width * step
            derivatives += [np.exp(gain) / self.units * width * step, -slope, width * (strength * step - slope * distance)]
        return bent, derivatives
