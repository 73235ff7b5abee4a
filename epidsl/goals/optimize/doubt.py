"""What the model's test errors say about a prediction: the margin that a constraint keeps, and the chance that it holds."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from epidsl.common.arrays import Array, Traceable, namespace
from epidsl.data import Table
from epidsl.goals.optimize.formulas import Formulas
from epidsl.language.ir.expressions import Apply, Binary, Column, Expr, Unary

if TYPE_CHECKING:
    from jaxtyping import Float

_LEAST_DRAWS = 400
_DRAWS_AT_ONCE = 50
_REAL_TREND = 2.6
"""In standard errors: a slope that chance gives 1% of the time."""
_LEAST_SIZE = 0.2
"""However small the prediction, its errors are taken to be at least this share of the usual size."""


@dataclass(frozen=True)
class Doubt:
    """The truth is `predicted + size × draw`, for any one of the draws. Arrays of rows are [rows, targets]."""

    targets: Sequence[str]
    draws: Float[Array, "D K"]
    """D equally likely errors, each as a multiple of the size."""
    size_at_zero: Float[Array, " K"]
    size_slope: Float[Array, " K"]
    """The size is a straight line in the prediction, which is level at 1 unless the errors show otherwise."""
    floor: Float[Array, " K"]
    confidence: float

    @classmethod
    def of(
        cls, predictions: pd.DataFrame, model: str, targets: Sequence[str], floor: Float[Array, " K"], confidence: float
    ) -> Doubt:
        """From a `regress` goal's table `predictions`. An untested target has draws of NaN."""
        tested = predictions[(predictions["model"] == model) & (predictions["part"] == "test")]
        count = max(_LEAST_DRAWS, round(4 / (1 - confidence)))
        draws, lines = [], []
        for target in targets:
            observed, predicted = tested.loc[tested["target"] == target, ["observed", "predicted"]].to_numpy(float).T
            lines.append(line := _size_line(predicted, observed - predicted))
            draws.append(_draws((observed - predicted) / np.asarray(_size(predicted, *line)), count))
        at_zero, slope = np.transpose(lines)
        return cls(targets, np.column_stack(draws), at_zero, slope, floor, confidence)

    def named_in(self, expr: Expr) -> list[int]:
        """The places of the targets that an expression names."""
        names = {column.name for column in expr.walk(Column)}
        return [place for place, target in enumerate(self.targets) if target in names]

    def is_tested(self, expr: Expr) -> bool:
        return bool(np.isfinite(self.draws[:, self.named_in(expr)]).all())

    def _truths(self, predicted: Traceable, draws: Float[Array, "D K"]) -> dict[str, Traceable]:
        """For each target, the values that it may truly have, as draws by rows."""
        size = _size(predicted, self.size_at_zero, self.size_slope)
        truths = namespace(predicted).maximum(predicted + size * draws[:, None], self.floor)
        return {target: truths[..., place] for place, target in enumerate(self.targets)}

    def excesses(
        self, constraint: Expr, table: Table, controls: Mapping[str, Traceable], predicted: Traceable
    ) -> list[Traceable]:
        """As `Formulas.excesses`, but at most 0 only where the constraint holds in a share `confidence` of the draws."""
        if not self.named_in(constraint) or self.confidence == 0.5 or not self.is_tested(constraint):
            return Formulas(table, {**controls, **dict(zip(self.targets, predicted.T, strict=True))}).excesses(constraint)
        draws, misses = np.nan_to_num(self.draws), int((1 - self.confidence) * len(self.draws) + 1e-9)
        if _is_one_sided(constraint, self.targets):
            # It then fails in one tail of one target, so the two draws at the tails decide.
            ordered = np.sort(draws, axis=0)
            tails = np.array([np.minimum(ordered[misses], 0), np.maximum(ordered[-1 - misses], 0)])
            return [Formulas(table, {**controls, **self._truths(predicted, tails)}).excess(constraint).max(axis=0)]
        excess = Formulas(table, {**controls, **self._truths(predicted, draws)}).excess(constraint)
        return [jax.lax.top_k(jnp.where(jnp.isnan(excess), np.inf, excess).T, misses + 1)[0][:, -1]]

    def chance(
        self, constraints: Sequence[Expr], table: Table, controls: Mapping[str, Array], predicted: Array
    ) -> Float[Array, " N"]:
        """For each row, the share of the draws in which all the constraints hold, or NaN if that is not known."""
        if not all(map(self.is_tested, constraints)):
            return np.full(len(table), np.nan)
        holding = np.zeros(len(table))
        for first in range(0, len(self.draws), _DRAWS_AT_ONCE):
            draws = self.draws[first : first + _DRAWS_AT_ONCE]
            formulas, holds = Formulas(table, {**controls, **self._truths(predicted, draws)}), np.ones((len(draws), len(table)))
            for constraint in constraints:
                holds *= np.asarray(formulas.value(constraint)) == 1
            holding += holds.sum(axis=0)
        return np.where(np.isnan(predicted).any(axis=1), np.nan, holding / len(self.draws))


def _size(predicted: Traceable, at_zero: Array | float, slope: Array | float) -> Traceable:
    return namespace(predicted).maximum(at_zero + slope * predicted, _LEAST_SIZE)


def _size_line(predicted: Array, errors: Array) -> tuple[float, float]:
    """The intercept and slope of the errors' size, relative to its mean. Counts and rates err more where they are high."""
    known = np.isfinite(errors)
    predicted, sizes = predicted[known], np.abs(errors[known])
    if len(sizes) < 20 or not np.ptp(predicted) or not np.ptp(sizes):
        return 1, 0
    correlation = np.corrcoef(predicted, sizes)[0, 1]
    if abs(correlation) * np.sqrt(len(sizes)) < _REAL_TREND:
        return 1, 0
    slope = correlation * sizes.std() / predicted.std() / sizes.mean()
    return 1 - slope * predicted.mean(), slope


def _draws(errors: Array, count: int) -> Array:
    """Evenly spaced quantiles of the next error, in the order of the test rows, so that several targets err together.

    A new error is below the kth of n with a chance of k / (n + 1), whatever their distribution. That says nothing of the
    tails beyond the first and last, which follow Student's t with n degrees of freedom, scaled by the root mean square.
    """
    known = np.sort(errors[np.isfinite(errors)])
    if not (size := len(known)):
        return np.full(count, np.nan)
    levels = np.arange(1, count + 1) / (count + 1)
    ranks = np.arange(1, size + 1) / (size + 1)
    beyond = stdtrit(size, levels) - stdtrit(size, np.clip(levels, ranks[0], ranks[-1]))
    quantiles = np.interp(levels, ranks, known) + beyond * np.sqrt(np.mean(known**2))
    followed = np.nan_to_num(errors)[np.arange(count) * len(errors) // count]
    return quantiles[np.argsort(np.argsort(followed, kind="stable"))]


def _is_one_sided(expr: Expr, targets: Collection[str]) -> bool:
    """Whether it names one target, once, and only rises or only falls with it."""
    uncertain = [part for part in expr.children() if any(column.name in targets for column in part.walk(Column))]
    match expr:
        case Column():
            return True
        case Unary() | Binary(operator="+" | "-" | "*" | "<" | "<=" | ">" | ">=") | Apply(function="log" | "exp" | "sqrt"):
            return len(uncertain) == 1 and isinstance(uncertain[0], Expr) and _is_one_sided(uncertain[0], targets)
        case Binary(operator="/"):
            return uncertain == [expr.left] and _is_one_sided(expr.left, targets)
    return False
