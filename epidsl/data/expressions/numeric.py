"""What the operators and functions mean on numbers, for NumPy and JAX arrays alike.

A missing value is NaN, and true and false are 1 and 0. Tables and `optimize` both compute with these, so they agree.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from epidsl.common.arrays import Traceable, namespace

Values = TypeVar("Values", bound=Traceable)

COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
CALCULATIONS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "^": "power"}
CALCULATIONS |= {name: name for name in ("log", "exp", "sqrt", "abs")}
"""By its symbol or name in a spec, what each is called in NumPy and JAX."""
_SAME = 1e-13
"""Numbers this close, for their size, differ only because decimal fractions are stored in binary."""


def any_missing(operands: Sequence[Values]) -> Values:
    return reduce(operator.or_, map(namespace(*operands).isnan, operands))


def calculated(name: str, *operands: Values) -> Values:
    """One of `CALCULATIONS`. It is missing where an operand is, and where it has no finite value."""
    xp = namespace(*operands)
    with np.errstate(all="ignore"):
        result = getattr(xp, CALCULATIONS[name])(*operands)
    return xp.where(xp.isfinite(result) & ~any_missing(operands), result, np.nan)


def gap(left: Values, right: Values) -> Values:
    """`left - right`, but 0 between 0.1 + 0.2 and 0.3. Whole numbers, such as long identifiers, are always told apart."""
    xp = namespace(left, right)
    with np.errstate(all="ignore"):
        difference = left - right
    fractional = (xp.floor(left) != left) | (xp.floor(right) != right)
    return xp.where(fractional & (xp.abs(difference) <= _SAME * xp.maximum(xp.abs(left), xp.abs(right))), 0.0, difference)


def compared(symbol: str, left: Values, right: Values) -> Values:
    return namespace(left, right).where(any_missing([left, right]), np.nan, COMPARISONS[symbol](gap(left, right), 0))


def listed(values: Values, numbers: Sequence[float]) -> Values:
    """A mask of the values that equal one of `numbers`. Each is compared with its two neighbours, so a long list is quick."""
    xp = namespace(values)
    ordered = xp.asarray(np.sort(numbers))
    above = xp.minimum(xp.searchsorted(ordered, values), len(ordered) - 1)
    below = xp.maximum(above - 1, 0)
    return xp.logical_or(gap(values, ordered[above]) == 0, gap(values, ordered[below]) == 0)


def membership(found: Values, missing: Values) -> Values:
    """The value of `x in [..]`, from two masks. A missing `x` gives a missing result, unless `none` was found for it."""
    return namespace(found, missing).where(missing & ~found, np.nan, found)


def deciding(symbol: str) -> float:
    """The value of one side that settles an `and` or an `or`, even if the other is missing."""
    return float(symbol == "or")


def connected(symbol: str, left: Values, right: Values) -> Values:
    """`and` or `or`."""
    xp, settled = namespace(left, right), deciding(symbol)
    return xp.where(
        xp.equal(left, settled) | xp.equal(right, settled), settled, xp.where(any_missing([left, right]), np.nan, 1 - settled)
    )


def extreme(name: str, *operands: Values) -> Values:
    """`min` or `max`, which is missing where any operand is."""
    xp = namespace(*operands)
    return reduce(xp.minimum if name == "min" else xp.maximum, operands)


def rounded(values: Values, digits: Values) -> Values:
    """To `digits` decimals, with halves away from zero.

    2.675 is stored just below itself, yet must round up. So it is compared with 267.5 / 100, which is stored the same way.
    """
    xp = namespace(values, digits)
    # XLA would turn a division by a constant, or by a power, into a less exact multiplication. This and `rint` prevent it.
    digits = xp.where(xp.isnan(values), np.nan, digits)
    with np.errstate(all="ignore"):
        up, down = (xp.rint(10.0 ** xp.maximum(places, 0)) for places in (digits, -digits))
        size = xp.abs(values)
        below = xp.floor(size * up / down)
        nearest = xp.where(size >= (below + 0.5) / up * down, below + 1, below) / up * down
        return xp.where(below >= 2**52, values, xp.where((values < 0) & (nearest > 0), -nearest, nearest))
