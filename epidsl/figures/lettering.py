"""How much room words take in a chart, and where names go among points. Lengths are in pixels, for letters of 12 pixels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.printable import printable, width

if TYPE_CHECKING:
    from jaxtyping import Float

_WIDTHS = {ascii_uppercase: 8.6, "mwMW%@=+<>−…": 11, "ijl.,:;' |I": 3.8, "frt()[]-": 4.7}
_LETTERS = {letter: pixels for letters, pixels in _WIDTHS.items() for letter in letters}
_CELL_WIDTHS = (0, 7.6, 12)
"""The width of any other letter, by the cells that it fills on a terminal."""
_HALF_LINE = 6.5
_BESIDE = 9
_REACHES = (_BESIDE, 22, 38, 58, 84, 116)
_ANGLES = np.radians([0, 180, -35, 35, -145, 145, -90, 90, -65, 65, -115, 115])


def length(words: str) -> float:
    """The length in the widest of the usual fonts, since the reader's is not known."""
    return sum(_LETTERS.get(letter) or _CELL_WIDTHS[width(letter)] for letter in words)


def shortened(words: str, room: float) -> str:
    words = printable(words[:500])
    if length(words) <= room:
        return words
    ends = np.cumsum([length(letter) for letter in words])
    return words[: np.searchsorted(ends, room - length("…"), "right")] + "…"


@dataclass(frozen=True)
class PlacedName:
    name: str
    point: tuple[float, float]
    anchor: tuple[float, float]
    """The middle of the end of the name that is nearer to its point."""
    leftward: bool
    """Whether the name runs to the left from its anchor."""
    led: bool
    """Whether it needs a line to its point, being far from it or close to another."""


def placed_names(points: Float[Array, "N 2"], names: Sequence[str], size: tuple[float, float]) -> Iterator[PlacedName]:
    """Each name at the nearest place that covers no point and no earlier name. Points are pixels from the top left.

    A name is left out only if no such place is within reach.
    """
    # Boxes are left, top, right and bottom.
    point_boxes = np.hstack([points - 4, points + 4])
    taken = point_boxes
    for number, ((x, y), whole) in enumerate(zip(points[: len(names)].tolist(), names, strict=True)):
        name = shortened(whole, 160)
        name_length = length(name)
        for reach, angle in ((reach, angle) for reach in _REACHES for angle in _ANGLES):
            across, down = math.cos(angle), math.sin(angle)
            anchor = x + reach * across, y + (reach + 3) * down
            left = anchor[0] - name_length if across < 0 else anchor[0]
            box = np.array([left, anchor[1] - _HALF_LINE, left + name_length, anchor[1] + _HALF_LINE])
            if (box[:2] > 0).all() and (box[2:] < size).all() and not _touching(box, taken, 0).any():
                ambiguous = np.delete(_touching(box, point_boxes, _BESIDE), number).any()
                if ambiguous and reach == _BESIDE:
                    # So close, a line would be too short to see.
                    continue
                taken = np.vstack([taken, box])
                yield PlacedName(name, (x, y), anchor, across < 0, reach > _BESIDE)
                break


def _touching(box: Float[Array, " 4"], boxes: Float[Array, "N 4"], margin: float) -> Array:
    return (box[:2] - margin < boxes[:, 2:]).all(axis=1) & (box[2:] + margin > boxes[:, :2]).all(axis=1)
