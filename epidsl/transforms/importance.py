"""How much each input matters to a random forest. `values` is [S, T, inputs], and `target` [S, T]."""

from __future__ import annotations

from typing import Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array

_SHARE_AT_A_SPLIT = 1 / 3
"""Of the inputs, as Breiman advises for regression."""
_MOST_ROWS = 5000
_MOST_HELD_OUT = 500
_LEAST_IN_A_LEAF = 5
_PERIODS = 6


def impurity_importance(values: Array, target: Array, trees: int, seed: int) -> Array:
    from sklearn.ensemble import RandomForestRegressor

    rows = np.isfinite(target)
    if not rows.any():
        return np.full(values.shape[2], np.nan)
    most = min(int(rows.sum()), _MOST_ROWS)
    forest = RandomForestRegressor(trees, max_features=_SHARE_AT_A_SPLIT, max_samples=most, random_state=seed)
    return forest.fit(values[rows], target[rows]).feature_importances_


def permutation_importance(values: Array, target: Array, ordered: bool, trees: int, seed: int) -> Array:
    """The mean rise in a tree's squared error on rows it has not seen when an input is shuffled, over the target's variance.

    This is Breiman's measure (Machine Learning, 2001), with rows drawn without replacement as Strobl and others advise
    (BMC Bioinformatics, 2007). An input that says nothing scores about 0, however many values it has.
    """
    from sklearn.tree import DecisionTreeRegressor

    rows = np.isfinite(target)
    # Neighbours in time are alike, so any slow input would predict a row from them. Whole periods are held out instead.
    step = np.nonzero(rows)[1]
    unit = step * _PERIODS // rows.shape[1] if ordered else np.arange(len(step))
    units, unit = np.unique(unit, return_inverse=True)
    if len(units) < 3 or not np.ptp(target[rows]):
        return np.full(values.shape[2], np.nan)
    # Trees work in 32 bits, and take values within 1e-7 as equal.
    x = ((values - arrays.mean(values, (0, 1))) / arrays.or_one(arrays.deviation(values, (0, 1))))[rows].astype(np.float32)
    y = (target[rows] - target[rows].mean()) / target[rows].std()
    random, total = np.random.default_rng(seed), np.zeros(x.shape[1])
    leaf = int(np.clip(len(y) // 20, 1, _LEAST_IN_A_LEAF))
    tree = DecisionTreeRegressor(max_features=_SHARE_AT_A_SPLIT, min_samples_leaf=leaf, random_state=np.random.RandomState(seed))
    for _ in range(trees):
        held = (random.permutation(len(units)) < len(units) // 3)[unit]
        trained = random.permutation(np.flatnonzero(~held))[: _MOST_ROWS * 2 // 3]
        tested = random.permutation(np.flatnonzero(held))[:_MOST_HELD_OUT]
        tree.fit(x[trained], y[trained])
        total += _rises(tree.tree_, x[tested], y[tested], x[random.integers(len(x), size=len(tested))])
    return total / trees


def _rises(tree: Any, x: Array, y: Array, donors: Array) -> Array:
    """How much one tree's squared error grows as each column of `x` is taken from the rows `donors`."""

    def error() -> float:
        errors = tree.predict(x)[:, 0] - y
        return float(errors @ errors) / len(y)

    intact, rises = error(), np.zeros(x.shape[1])
    for column in np.unique(tree.feature[tree.feature >= 0]):
        own, x[:, column] = x[:, column].copy(), donors[:, column]
        rises[column] = error() - intact
        x[:, column] = own
    return rises
