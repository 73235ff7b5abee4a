"""An expression as a function of arrays, NumPy's or JAX's. `optimize` and `equations` both compile theirs with this."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from epidsl.common.arrays import Traceable, namespace
from epidsl.data.expressions import numeric
from epidsl.language.ir.expressions import Among, Apply, Binary, Constant, Expr, Unary


def computed(expr: Expr, value: Callable[[Expr], Traceable], calculated: Callable[..., Traceable]) -> Traceable | None:
    """One operation, given the `value` of its operands, or None if it is not arithmetic.

    `calculated(name, *operands)` does one of `numeric.CALCULATIONS`, so that the caller chooses how it is differentiated.
    """
    match expr:
        case Unary(operator="-"):
            return -value(expr.operand)
        case Unary():
            return 1 - value(expr.operand)
        case Binary(operator="and" | "or" as symbol):
            return numeric.connected(symbol, value(expr.left), value(expr.right))
        case Binary(operator=symbol) if symbol in numeric.COMPARISONS:
            return numeric.compared(symbol, value(expr.left), value(expr.right))
        case Binary(operator=symbol):
            return calculated(symbol, value(expr.left), value(expr.right))
        case Among():
            return _among(expr, value)
        case Apply(function=name) if name in numeric.CALCULATIONS:
            return calculated(name, value(expr.arguments[0]))
        case Apply(function="min" | "max" as name):
            return numeric.extreme(name, *map(value, expr.arguments))
        case Apply(function="if" | "case"):
            return _case(*map(value, expr.arguments))
        case Apply(function="round", arguments=(number, *digits)):
            return numeric.rounded(value(number), value(digits[0] if digits else Constant(value=0)))
        case Apply(function="is_missing"):
            return numeric.any_missing([value(expr.arguments[0])]).astype(float)
        case Apply(function="number"):
            return value(expr.arguments[0])
    return None


def _case(*parts: Traceable) -> Traceable:
    xp, result = namespace(*parts), parts[-1]
    for test, chosen in zip(parts[-3::-2], parts[-2::-2], strict=True):
        result = xp.where(test == 1, chosen, xp.where(test == 0, result, np.nan))
    return result


def _among(test: Among, value: Callable[[Expr], Traceable]) -> Traceable:
    values = value(test.value)
    missing = numeric.any_missing([values])
    found: Traceable = np.zeros(missing.shape, bool)
    for option in test.options:
        found = found | (missing if option == Constant(value=None) else numeric.gap(values, value(option)) == 0)
    return numeric.membership(found, missing)
