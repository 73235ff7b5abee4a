"""Numbers such as -999999 that stand for a value that is suppressed or unknown."""

from __future__ import annotations

import numpy as np

from epidsl.diagnostics import counted
from epidsl.tables import cells
from epidsl.tables.reading.source import Source
from epidsl.tables.table import Table
from epidsl.view import Array

_NINES = [float("9" * length + tail) for length in range(3, 11) for tail in ("", ".9", ".99")]
_CODES = np.array([*_NINES, *(-code for code in (99, 99.9, 99.99, *_NINES, 777, 888, 7777, 8888, 88888, 888888))])
_APART = 5
"""How many times as large a code must be as every real value of its sign."""


def without_codes(table: Table, source: Source) -> Table:
    """A code is missing, unless the spec deals with it, by testing for that number or comparing the column with 0."""
    mentions = source.mentions
    keys = mentions.keys_among(list(table.frame.columns)) | mentions.times
    blanked = {}
    for name, values in table.frame.items():
        if name in keys or cells.kind_of(values) != "numbers":
            continue
        for code in _codes_in(values.to_numpy()):
            by_sign = code < 0 and any(column == name and test == "<" and bound == 0 for column, test, bound in mentions.compared)
            if by_sign or mentions.singles_out(name, code):
                continue
            message = (
                f"{code:.15g} in {counted(int((values == code).sum()), 'cell')} of `{name}` is a code, and was read as missing"
            )
            source.warn(message, f"to confirm it, add `missing = [{code:.15g}]`; it is kept if the spec tests for that number")
            blanked[name] = values = values.mask(values == code)
    return table.with_columns(blanked) if blanked else table


def _codes_in(numbers: Array) -> list[float]:
    """The runs of one digit that lie far outside the rest of a column."""
    if not len(numbers) or not {np.fmin.reduce(numbers), np.fmax.reduce(numbers)} & set(_CODES):
        return []
    suspect = np.isin(numbers, _CODES)
    others = numbers[~suspect & ~np.isnan(numbers)]
    low = _APART * others.min(initial=0)
    # A large count is possible, so it takes some ordinary ones to show that it is out of place.
    high = _APART * others.max() if len(others) > 2 else np.inf
    return [code for code in np.unique(numbers[suspect]).tolist() if code < low or code > max(high, 0)]
