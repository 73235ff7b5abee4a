"""Numbers such as -999999 that stand for a value that is suppressed or unknown."""

from __future__ import annotations

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.data import cells
from epidsl.data.reading.grid import DataFile
from epidsl.data.steps.totals import amounts_in
from epidsl.data.table import Table

_NINES = [float("9" * length + tail) for length in range(3, 11) for tail in ("", ".9", ".99")]
_CODES = np.array([*_NINES, *(-code for code in (99, 99.9, 99.99, *_NINES, 777, 888, 7777, 8888, 88888, 888888))])
_GLANCE = 200
_APART = 5
"""How many times as large a code must be as every real value of its sign."""


def without_codes(table: Table, file: DataFile) -> Table:
    """A code is missing, unless the spec deals with it, by testing for that number or comparing the column with 0."""
    mentions = file.mentions
    keys = mentions.keys_among(list(table.frame.columns)) | mentions.times
    blanked = {}
    for name, values in table.frame.items():
        if name in keys or not cells.mostly_numbers(values.iloc[:_GLANCE]):
            continue
        for code in _codes_in(numbers := amounts_in(values)):
            by_sign = code < 0 and any(column == name and test == "<" and bound == 0 for column, test, bound in mentions.compared)
            if by_sign or mentions.singles_out(name, code):
                continue
            if _may_be_real(code, numbers):
                hint = f"if it means a missing value, add `missing = [{code:.15g}]`"
                file.warn(f"{code:.15g} in `{name}` is far from the other values, and may be a code; it was kept", hint)
                continue
            message = (
                f"{code:.15g} in {counted(int((numbers == code).sum()), 'cell')} of `{name}` is a code, and was read as missing"
            )
            file.warn(message, f"to confirm it, add `missing = [{code:.15g}]`; it is kept if the spec tests for that number")
            blanked[name] = values = values.mask(numbers == code)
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


def _may_be_real(code: float, numbers: Array) -> bool:
    """An outbreak can come to 999 cases. A code gives itself away by recurring, by its sign, or by being absurdly large."""
    if (numbers == code).sum() > 1:
        return False
    others = numbers[~np.isin(numbers, _CODES)]
    if code < 0:
        return bool(code > 20 * np.fmin.reduce(others, initial=0))
    return bool(code < 99_999 or code < 1000 * np.fmax.reduce(others, initial=0))
