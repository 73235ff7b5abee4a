"""Numbers such as -999999 that stand for a value that is suppressed or unknown, and others that look wrong."""

from __future__ import annotations

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.data import cells
from epidsl.data.reading.grid import DataFile
from epidsl.data.steps.totals import amounts_in
from epidsl.data.table import Table
from epidsl.language.ir.printing import name_text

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
            message = (
                f"{code:.15g} in {counted(int((numbers == code).sum()), 'cell')} of `{name}` is a code, and was read as missing"
            )
            file.warn(message, f"to confirm it, add `missing = [{code:.15g}]`; it is kept if the spec tests for that number")
            blanked[name] = values = values.mask(numbers == code)
        if file.settings.decimal is None and _lost_thousands(numbers):
            x = name_text(name)
            hint = f"if they are counts, add `derive({x} = if({x} < 10, round(1000 * {x}), {x}))`"
            file.warn(f"`{name}` has hundreds beside numbers such as 1.25, which a spreadsheet makes of 1.250", hint)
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


def _lost_thousands(numbers: Array) -> bool:
    """812, 987, 1.046, 1.25: the hundreds are whole, nothing is between 10 and 100, and the rest have up to three decimals."""
    if not 1 <= np.fmin.reduce(numbers, initial=np.inf) < 10 or not 500 <= np.fmax.reduce(numbers) < 1000:
        return False
    small, large = numbers[numbers < 10], numbers[numbers >= 10]
    return bool((large % 1 == 0).all() and large.min() >= 100 and (small % 1).any() and np.allclose(small, small.round(3), 0))
