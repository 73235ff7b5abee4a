"""The warp h(f(g(x))) of many series onto many references at once, with its derivatives.

    h(y) = exp(log height) y + offset
    g(x) = place + exp(-log stretch) (x + Σ (exp(gain) - 1) / U · width · tanh((x - centre) / width))

The sum is over the U hidden units of `monotone`, and is empty for `affine`. Each unit can take at most 1/U off the slope
of 1, so g always increases. On a surface, each coordinate has a g of its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.language.ir.warp import Affine, Monotone, Warp
from epidsl.models.warp.shapes import Shapes

if TYPE_CHECKING:
    from jaxtyping import Float, Int

HEIGHT, OFFSET = 0, 1
"""The columns of h's parameters."""
_OF_A_UNIT = 3


@dataclass(frozen=True)
class Maps:
    """What a row of P parameters means.

    First the log of h's height, and its offset if it has one. Then for each dimension: the place in the reference that the
    series' anchor maps to, the log of the stretch, and the gain, centre and log width of each of g's hidden units.
    """

    dimensions: int
    offset: bool
    units: int

    @classmethod
    def of(cls, node: Warp) -> Maps:
        units = node.g.hidden[0] if isinstance(node.g, Monotone) else 0
        return cls(dimensions=len(node.over) or 1, offset=isinstance(node.h, Affine), units=units)

    @property
    def size(self) -> int:
        return self.place(self.dimensions)

    def place(self, axis: int) -> int:
        """The column of the place that an axis' anchor maps to."""
        return 1 + self.offset + axis * (2 + _OF_A_UNIT * self.units)

    def stretch(self, axis: int) -> int:
        """The column of the log of an axis' stretch."""
        return self.place(axis) + 1

    def bend(self, axis: int) -> slice:
        """The columns of an axis' hidden units."""
        return slice(self.place(axis) + 2, self.place(axis + 1))

    def centres(self, axis: int) -> slice:
        """The columns of the centres of an axis' hidden units."""
        return slice(self.bend(axis).start + 1, self.bend(axis).stop, _OF_A_UNIT)

    def values(
        self, shapes: Shapes, references: Int[Array, " M"], parameters: Float[Array, "M P"], places: list[Float[Array, "M W"]]
    ) -> tuple[Float[Array, "M W"], list[Float[Array, "M W"]]]:
        """The values of M warps, and their derivative by each parameter.

        `places` has an entry for each dimension, measured from the series' anchor in units of its reach. JAX may trace them.
        """
        warped, by_axis = zip(*(self.warped(parameters, axis, place) for axis, place in enumerate(places)), strict=True)
        shape, slopes = shapes.at(references, list(warped))
        height = np.exp(parameters[:, HEIGHT, None])
        values = height * shape
        derivatives = [values, np.ones(values.shape, values.dtype)] if self.offset else [values]
        for slope, by_parameter in zip(slopes, by_axis, strict=True):
            by_place = height * slope
            derivatives += [by_place, *(by_place * derivative for derivative in by_parameter)]
        if self.offset:
            values = values + parameters[:, OFFSET, None]
        return values, derivatives

    def warped(
        self, parameters: Float[Array, "M P"], axis: int, place: Float[Array, "M W"]
    ) -> tuple[Float[Array, "M W"], list[Float[Array, "M W"]]]:
        """g along one axis, and its derivatives by the stretch and the bend."""
        bent, by_bend = self._bent(parameters[:, self.bend(axis)], place)
        rate = np.exp(-parameters[:, self.stretch(axis), None])
        moved = rate * bent
        return parameters[:, self.place(axis), None] + moved, [-moved, *(rate * derivative for derivative in by_bend)]

    def _bent(
        self, units: Float[Array, "M 3*U"], place: Float[Array, "M W"]
    ) -> tuple[Float[Array, "M W"], list[Float[Array, "M W"]]]:
        """x plus the layer of tanh units, and its derivatives by each unit's gain, centre and log width."""
        xp = namespace(place)
        bent, derivatives = place, []
        for unit in range(self.units):
            gain, centre, log_width = (units[:, _OF_A_UNIT * unit + part, None] for part in range(_OF_A_UNIT))
            strength, width = np.expm1(gain) / self.units, np.exp(log_width)
            distance = (place - centre) / width
            step = xp.tanh(distance)
            slope = strength * (1 - step * step)
            bent = bent + strength * width * step
            derivatives += [np.exp(gain) / self.units * width * step, -slope, width * (strength * step - slope * distance)]
        return bent, derivatives
