"""`select`: ranks inputs on a fit's own training rows, and keeps the best."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault, suggest
from epidsl.common.states import State
from epidsl.common.threads import parallel_map
from epidsl.language.ir import transforms as ir
from epidsl.language.ir.printing import label
from epidsl.transforms.base import Block, Kept, Rule, implements
from epidsl.transforms.importance import impurity_importance, permutation_importance
from epidsl.views.history import History


class Ranked(State):
    """The candidates, best first."""

    input: list[str]
    score: Array
    correlation: Array


class Selected(Kept):
    ranked: Ranked
    by: str
    """The ranking's operation."""


@implements(ir.Select)
class Select(Rule[ir.Select, Selected]):
    def fit(self, block: Block, seed: int) -> Selected:
        view, listed = block.view, [label(column) for column in self.node.always]
        # A text input has a column for each category.
        always = [name for one in listed for name in block.names if name == one or name.startswith(f"{one}=")]
        candidates = [name for name in block.names if name not in always]
        values = block.keeping(candidates).training
        if isinstance(view, History):
            # An input is worth what it says about the next step, unless its own next value is known.
            values = np.where([name in view.known for name in candidates], values, arrays.shifted(values, 1))
        against = [view.targets.index(self.node.against.name)] if self.node.against else range(len(view.targets))
        targets = [view.training_target[..., position] for position in against]
        usable = arrays.deviation(values, (0, 1))[0, 0] > 0
        correlation, score = np.full((2, len(candidates)), np.nan)
        if usable.any():
            correlation[usable] = np.mean([_correlation(values[..., usable], target) for target in targets], axis=0)
            score[usable] = np.mean([self._score(values[..., usable], target, view.ordered, seed) for target in targets], axis=0)
        order = np.argsort(score if isinstance(self.node.by, ir.ArDistance) else -score, kind="stable")
        best = [candidates[position] for position in order[: self.node.top] if np.isfinite(score[position])]
        ranked = Ranked(input=[candidates[position] for position in order], score=score[order], correlation=correlation[order])
        return Selected(kept=always + best, ranked=ranked, by=self.node.by.op)

    def _score(self, values: Array, target: Array, ordered: bool, seed: int) -> Array:
        match self.node.by:
            case ir.Permutation(trees=trees):
                return permutation_importance(values, target, ordered, trees, seed)
            case ir.Forest(trees=trees):
                return impurity_importance(values, target, trees, seed)
            case ir.ArDistance(order=order):
                own = _autoregression(target, order)
                others = parallel_map(lambda column: _autoregression(column, order), np.moveaxis(values, 2, 0))
                return np.linalg.norm(np.array(others) - own, axis=1)
        return np.abs(_correlation(values, target))

    def apply(self, state: Selected, block: Block) -> Block:
        return block.keeping(state.kept)


def require_listed(node: ir.Select, names: list[str]) -> None:
    for column in node.always:
        if label(column) not in names:
            message = f"`{label(column)}` is in `always`, but not among the inputs that `select` is given"
            raise fault(Code.UNKNOWN_COLUMN, message, column.place or node.place, suggest(label(column), names))


def _correlation(values: Array, target: Array) -> Array:
    """Over the rows where both are present."""
    x, y = arrays.nan_where_missing(values, target[..., None]), arrays.nan_where_missing(target[..., None], values)
    x, y = x - arrays.mean(x, (0, 1)), y - arrays.mean(y, (0, 1))
    return (arrays.mean(x * y, (0, 1)) / arrays.or_one(arrays.deviation(x, (0, 1)) * arrays.deviation(y, (0, 1))))[0, 0]


def is_stationary(values: Array) -> bool:
    """Whether the augmented Dickey-Fuller test, with a constant and lags chosen by AIC, rejects a unit root at 5%."""
    from statsmodels.tsa.stattools import adfuller

    values = (values - values.mean()) / values.std()
    # Schwert's rule, as in statsmodels.
    most_lags = min(int(np.ceil(12 * (len(values) / 100) ** 0.25)), len(values) // 2 - 2)
    windows = np.lib.stride_tricks.sliding_window_view(values, most_lags + 2)
    if np.linalg.matrix_rank(windows - windows.mean(axis=0), rtol=1e-10) < windows.shape[1]:
        # An exact trend or cycle leaves the test's regression singular, or without errors.
        return False
    return bool(adfuller(values, most_lags, result_object=True).pvalue < 0.05)


def _autoregression(panel: Array, order: int) -> Array:
    """The lag coefficients, after one difference unless the ADF test rejects a unit root."""
    present = [row[np.isfinite(row)] for row in panel]
    longest = max(present, key=len)
    if len(longest) < 2 * order + 8 or not np.ptp(longest):
        return np.full(order, np.nan)
    stationary = is_stationary(longest)
    series = [row if stationary else np.diff(row) for row in present]
    windows = np.concatenate([np.lib.stride_tricks.sliding_window_view(row, order + 1) for row in series if len(row) > order])
    windows = windows - windows.mean(axis=0)
    return np.linalg.lstsq(windows[:, -2::-1], windows[:, -1])[0]
