"""The rows and losses by which `tune` and `inverse_error` choose, from "Models from models" in docs/models.md."""

import numpy as np
import pytest

from tests.rules.studies import forecast, regress

DRAW = np.random.default_rng(0)
WALKS = DRAW.normal(size=(2, 64)).cumsum(axis=1)
X = DRAW.normal(size=50)
Y = X + DRAW.normal(size=50)
PAIR = {"a": "mean()", "b": "linear(inputs = [x])", "m": "ensemble([a, b], weights = inverse_error)"}


def share_of_first(*losses):
    return 1 / losses[0] / sum(1 / loss for loss in losses)


@pytest.mark.parametrize(("steps", "origins"), [(64, range(56, 64)), (20, range(15, 20))])
def test_each_series_weighs_members_by_absolute_error_at_8_origins_in_its_newest_quarter(desk, steps, origins):
    y = WALKS[:, :steps]
    outcome = forecast(desk, y, {"a": "mean()", "b": "naive()", "m": "ensemble([a, b], weights = inverse_error)"})
    of_mean = np.mean([np.abs(y[:, origin] - y[:, :origin].mean(axis=1)) for origin in origins], axis=0)
    of_last = np.mean([np.abs(y[:, origin] - y[:, origin - 1]) for origin in origins], axis=0)
    assert outcome.parameter("weight.a") == pytest.approx(share_of_first(of_mean, of_last))


def test_a_slow_member_is_fitted_once_at_the_first_origin(desk):
    y = WALKS[0, :20]
    # Without a difference this ARIMA is the mean.
    models = {"a": "arima([0, 0, 0], none)", "b": "naive()", "m": "ensemble([a, b], weights = inverse_error)"}
    expected = share_of_first(np.abs(y[15:] - y[:15].mean()).mean(), np.abs(np.diff(y[14:])).mean())
    assert forecast(desk, y, models).parameter("weight.a") == pytest.approx([expected])


def test_a_regression_on_a_series_holds_out_its_newest_fifth(desk):
    outcome = regress(desk, {"t": range(50), "x": X, "y": Y}, PAIR, steps="|> series(time = t)")
    line = np.polyval(np.polyfit(X[:40], Y[:40], 1), X[40:])
    expected = share_of_first(np.abs(Y[40:] - Y[:40].mean()).mean(), np.abs(Y[40:] - line).mean())
    assert outcome.parameter("weight.a") == pytest.approx([expected])


def test_a_classification_weighs_by_the_brier_score(desk):
    from statsmodels.api import Logit, add_constant

    y, design = (Y > 0) * 1, add_constant(X)
    outcome = regress(desk, {"t": range(50), "x": X, "y": y}, PAIR, steps="|> series(time = t)", kind="classify")
    chances = Logit(y[:40], design[:40]).fit(disp=False).predict(design[40:])
    expected = share_of_first(np.mean((y[40:] - y[:40].mean()) ** 2), np.mean((y[40:] - chances) ** 2))
    assert outcome.parameter("weight.a") == pytest.approx([expected], rel=1e-4)


def test_each_series_tunes_its_own_value(desk):
    panel = [np.tile(DRAW.normal(size=period), 12)[:24] for period in (2, 3)]
    outcome = forecast(desk, panel, "seasonal_naive(period = tune([2, 3]))")
    assert [int(value) for value in outcome.parameter("period")] == [2, 3]
