"""Numbers as people write them: with either decimal mark, and with separators between thousands."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.arrays import Array
from epidsl.data.cells import mask, plain_numbers
from epidsl.data.writing import FORMULA_START

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_OTHER = {".": ",", ",": "."}
_LOOKALIKES = str.maketrans("０１２３４５６７８９．，％＋－−\xa0\u202f\u2009’", "0123456789.,%+--   '")


def unguarded(texts: pa.Array) -> pa.Array:
    """Without the apostrophe that keeps a spreadsheet from running a cell."""
    return pc.replace_substring_regex(texts, f"^'({FORMULA_START})", r"\1")


def under_mark(texts: pa.Array, mark: str) -> Float[Array, " N"]:
    """The numbers that these texts are if `mark` is the decimal mark, else NaN."""
    if len(unusual := np.flatnonzero(~mask(pc.string_is_ascii(texts.fill_null(""))))):
        cells = texts.to_numpy(zero_copy_only=False)
        cells[unusual] = [cell.translate(_LOOKALIKES) for cell in cells[unusual]]
        texts = pa.array(cells, pa.string())
    other = _OTHER[mark]
    # SummaryGroups of three, or of two before the last as in India.
    grouped = (
        "|".join(rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in other + " '") + rf"|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    )
    valid = pc.match_substring_regex(texts, rf"^[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+| ?%)?$")
    bare = pc.replace_substring_regex(pc.if_else(valid, texts, None), f"[{other} ']", "")
    return plain_numbers(pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2"))


def lost_thousands(numbers: Float[Array, " N"]) -> bool:
    """Whether these look like counts whose thousands a spreadsheet took for decimals: 812, 987, 1.046, 1.25.

    The hundreds are whole and run up towards a thousand. The fractions are from 1 to 100, and many have just three decimals.
    """
    if not 500 <= np.fmax.reduce(numbers, initial=0) < 1000:
        return False
    fractions = numbers[numbers % 1 > 0]
    if not len(fractions) or not 1 <= fractions.min() < 5 or fractions.max() >= 100:
        return False
    # One large number among measurements is more likely an outlier or a code, unless they are all just past 1.
    hundreds = np.unique(numbers[(numbers >= 100) & (numbers != 999)])
    if len(hundreds) < (1 if fractions.max() < 2 else 2):
        return False
    return bool((fractions == fractions.round(3)).all() and (fractions != fractions.round(2)).mean() >= 1 / 3)


@dataclass(frozen=True)
class Numerals:
    """A column's distinct texts, read with each decimal mark."""

    texts: pa.Array
    point: Float[Array, " N"]
    comma: Float[Array, " N"]
    stored: Bool[Array, " N"]
    """Those that a workbook stores as numbers."""

    @classmethod
    def of(cls, texts: pa.Array, stored_numbers: Collection[str]) -> Numerals:
        stored = np.array(
            [text in stored_numbers for text in texts.to_pylist()] if stored_numbers else [False] * len(texts), bool
        )
        point = under_mark(texts, ".")
        return cls(texts, point, np.where(stored, point, under_mark(texts, ",")), stored)

    @property
    def numeric(self) -> Bool[Array, " N"]:
        return ~np.isnan(self.point) | ~np.isnan(self.comma)

    @property
    def doubtful(self) -> Bool[Array, " N"]:
        """Those such as 1,234, which are a different number with each mark."""
        return ~np.isnan(self.point) & ~np.isnan(self.comma) & (self.point != self.comma)

    @property
    def proven(self) -> set[str]:
        """The marks that some cell can only be read with."""
        alone = {".": self.numeric & np.isnan(self.comma), ",": self.numeric & np.isnan(self.point)}
        return {mark for mark, cells in alone.items() if cells.any()}

    @cached_property
    def mangled_by(self) -> str | None:
        """The decimal mark of a column that has `lost_thousands`, where the cells no longer show that it was a separator."""
        marks = {"."} if self.stored.any() else self.proven
        return next((mark for mark in marks if len(marks) == 1 and lost_thousands(self.read(mark))), None)

    @property
    def _separators(self) -> set[str]:
        return {mark for mark in ".," if mask(pc.match_substring(self.texts.filter(self.doubtful), mark)).any()}

    @property
    def _largest_whole(self) -> float:
        """Of the cells that are not in doubt, if all are whole and below a thousand. Otherwise 0."""
        whole = np.abs(self.point[self.numeric & ~self.doubtful])
        return float(whole.max(initial=0)) if (whole % 1 == 0).all() and (whole < 1000).all() and not self.proven else 0

    @property
    def thousands(self) -> set[str]:
        """The separator in 987, 1.046: decimals would not all have three digits or none, but counts that pass a thousand do."""
        return self._separators if self.doubtful.any() and self._largest_whole >= 100 and len(self._separators) == 1 else set()

    def mark(self, proven: set[str], thousands: set[str], delimiter: str | None) -> str | None:
        """The decimal mark, given what the file's columns show to be decimal marks and separators. None if it is in doubt."""
        if self.proven:
            return next(iter(self.proven)) if len(self.proven) == 1 else None
        marks = proven | {_OTHER[separator] for separator in thousands}
        if len(proven) == 1 and not self.thousands:
            marks = proven
        if marks:
            return next(iter(marks)) if len(marks) == 1 else None
        # Whoever writes 45 does not write 1.250 for one and a quarter, and few measurements to three decimals are whole.
        padded = mask(pc.ends_with(self.texts.filter(self.doubtful), "0")).any()
        may_count = self._largest_whole >= 10 and (padded or (self.numeric & ~self.doubtful).sum() > 1)
        return "." if self._separators == {"."} and delimiter != ";" and not may_count else None

    def read(self, mark: str) -> Float[Array, " N"]:
        """With this decimal mark, or with the other where a cell is no number with this one."""
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)
