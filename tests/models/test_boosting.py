"""`trees`, against scikit-learn's boosting and against known distributions."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.ensemble import GradientBoostingRegressor

from epidsl.forecasts.base import LEVELS
from epidsl.language.ir.trees import Trees
from epidsl.models.learners.examples import Examples
from epidsl.models.learners.trees import BoostedTrees


def predicted(x, y, at, binary=False, **settings):
    model = BoostedTrees(Trees(**settings))
    return model.outputs(model.fit(Examples(x, y[:, None], binary=binary), np.zeros(1)), at)[0, :, 0]


def test_squared_error_matches_scikit_learn():
    draw = np.random.default_rng(0)
    # With so few rows to a leaf's size, every tree sees them all.
    x = draw.normal(size=(80, 3))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    theirs = GradientBoostingRegressor(n_estimators=20, learning_rate=0.05, min_samples_leaf=10).fit(x, y).predict(x)
    np.testing.assert_allclose(predicted(x, y, x, rounds=20, leaf=10)[:, 0], theirs, atol=1e-9)


def test_quantiles_follow_a_spread_that_depends_on_the_input():
    draw = np.random.default_rng(0)
    x = draw.integers(2, size=(3000, 1)).astype(float)
    y = draw.normal(10 * x[:, 0], 1 + 2 * x[:, 0])
    found = predicted(x, y, np.array([[0.0], [1.0]]), loss="quantile", rounds=50, rate=0.2)
    np.testing.assert_allclose(found, norm.ppf(LEVELS, [[0], [10]], [[1], [3]]), atol=0.6)


def test_absolute_error_ignores_outliers_and_classes_get_probabilities():
    x = np.repeat([[0.0], [1.0]], 200, axis=0)
    y = np.where(np.arange(400) % 10 == 0, 1000, x[:, 0])
    assert predicted(x, y, x[[0, -1]], loss="mae", rounds=30, rate=0.3)[:, 0] == pytest.approx([0, 1], abs=0.01)
    classes = (np.arange(400) % 5 == 0) != (x[:, 0] == 1)
    assert predicted(x, classes * 1.0, x[[0, -1]], binary=True, rounds=60, rate=0.1)[:, 0] == pytest.approx([0.2, 0.8], abs=0.04)
