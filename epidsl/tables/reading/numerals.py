"""Numbers as people write them: with either decimal mark, and with separators between thousands."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.tables.cells import mask, plain_numbers
from epidsl.tables.writing import FORMULA_START
from epidsl.view import Array

_LOOKALIKES = str.maketrans("０１２３４５６７８９．，％＋－−\xa0\u202f\u2009’", "0123456789.,%+--   '")


def unguarded(texts: pa.Array) -> pa.Array:
    """Without the apostrophe that keeps a spreadsheet from running a cell."""
    return pc.replace_substring_regex(texts, f"^'({FORMULA_START})", r"\1")


def under_mark(texts: pa.Array, mark: str) -> Array:
    """The numbers that these texts are if `mark` is the decimal mark, else NaN."""
    if len(unusual := np.flatnonzero(~mask(pc.string_is_ascii(texts.fill_null(""))))):
        cells = texts.to_numpy(zero_copy_only=False)
        cells[unusual] = [cell.translate(_LOOKALIKES) for cell in cells[unusual]]
        texts = pa.array(cells, pa.string())
    other = "," if mark == "." else "."
    # Groups of three, or of two before the last as in India.
    grouped = (
        "|".join(rf"[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+" for gap in other + " '") + rf"|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    )
    valid = pc.match_substring_regex(texts, rf"^[+-]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+| ?%)?$")
    bare = pc.replace_substring_regex(pc.if_else(valid, texts, None), f"[{other} ']", "")
    return plain_numbers(pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2"))


@dataclass(frozen=True)
class Numerals:
    """A column's distinct texts, read with each decimal mark."""

    texts: pa.Array
    point: Array
    comma: Array
    stored: Array
    """Those that a workbook stores as numbers."""

    @classmethod
    def of(cls, texts: pa.Array, stored_numbers: Collection[str]) -> Numerals:
        stored = np.array(
            [text in stored_numbers for text in texts.to_pylist()] if stored_numbers else [False] * len(texts), bool
        )
        point = under_mark(texts, ".")
        return cls(texts, point, np.where(stored, point, under_mark(texts, ",")), stored)

    @property
    def numeric(self) -> Array:
        return ~np.isnan(self.point) | ~np.isnan(self.comma)

    @property
    def doubtful(self) -> Array:
        """Those such as 1,234, which are a different number with each mark."""
        return ~np.isnan(self.point) & ~np.isnan(self.comma) & (self.point != self.comma)

    @property
    def proven(self) -> set[str]:
        """The marks that some cell can only be read with."""
        alone = {".": self.numeric & np.isnan(self.comma), ",": self.numeric & np.isnan(self.point)}
        return {mark for mark, cells in alone.items() if cells.any()}

    def customary(self, delimiter: str | None) -> str | None:
        """The mark that doubtful cells have by custom, when nothing in the file proves one."""
        separators = {mark for mark in ".," if mask(pc.match_substring(self.texts.filter(self.doubtful), mark)).any()}
        usual = "," if delimiter == ";" else "."
        if separators == {"."} and usual == ".":
            return "."
        # 987 beside 1,234: decimals would not all have either three digits or none, but counts that pass a thousand do.
        whole = np.abs(self.point[self.numeric & ~self.doubtful])
        counts = len(whole) and (whole % 1 == 0).all() and 100 <= whole.max() < 1000
        return usual if counts and usual not in separators else None

    def read(self, mark: str) -> Array:
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)
