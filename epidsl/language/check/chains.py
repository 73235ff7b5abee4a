"""Joins the operands of a chain such as `a + b - c` or `a or b or c`.

A chain is worked out from left to right, which nests it as deep as it is long, and every later stage recurses. So one that
would pass the nesting limit is worked out in halves instead. That changes nothing but the rounding, which pairwise sums lessen.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from epidsl.common import limits
from epidsl.language.ir.base import Source
from epidsl.language.ir.expressions import Binary, Expr

_INVERSE_OF = {"-": "+", "/": "*"}


def joined(first: Expr, later: Sequence[tuple[str, Expr, Source]]) -> Expr:
    """`later` holds each operator, the operand after it, and the place of the chain up to there."""
    whole = first
    for operator, operand, source in later:
        whole = Binary.model_construct(operator=operator, left=whole, right=operand, source=source)
        if whole.extent[0] > limits.NESTING:
            return _in_halves([link[0] for link in later], [first, *(link[1] for link in later)], later[-1][2])
    return whole


def _in_halves(operators: Sequence[str], operands: Sequence[Expr], source: Source) -> Expr:
    """It splits at `+` or `*` if it can. Only a run of `-` or of `/` is turned round, as in a / b / c = a / (b * c),
    since a / b * c is not a / (b / c) where c is zero.
    """
    if not operators:
        return operands[0]
    direct = [at for at, operator in enumerate(operators) if operator not in _INVERSE_OF]
    split = min(direct, key=lambda at: abs(at - len(operators) // 2), default=0)
    after = operators[split + 1 :] if direct else [_INVERSE_OF[operator] for operator in operators[1:]]
    half = replace(source, param=None, half=True)
    left, right = _in_halves(operators[:split], operands[: split + 1], half), _in_halves(after, operands[split + 1 :], half)
    return Binary.model_construct(operator=operators[split], left=left, right=right, source=source)
