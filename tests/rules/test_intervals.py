"""The section "Intervals" of docs/forecast.md, and the spread of an ensemble.

Quantiles of whole numbers are rounded, so most of these series are not whole.
"""

import numpy as np
import pytest
from scipy import stats

from epidsl.forecasts.base import LEVELS
from epidsl.forecasts.calibration import Backtests, PastForecast, calibrate
from epidsl.forecasts.error_scale import ErrorScale
from epidsl.forecasts.forms import Quantiles
from tests.rules.studies import forecast, wave


def zigzag(changes):
    """A series around zero, which is not taken to its root, with changes of these sizes."""
    values = np.append(0, np.cumsum(changes * (-1.0) ** np.arange(len(changes))))
    return values - np.round(values.mean()) + 0.25


def walk(steps):
    """It moves by 1 at every step, so its errors are on the common scale as they are."""
    values = np.random.default_rng(3).choice([-1.0, 1.0], steps).cumsum()
    return values - np.round(values.mean()) + 0.25


def errors_of_the_mean(values, count):
    return np.array([values[origin] - values[:origin].mean() for origin in range(len(values) - count, len(values))])


def test_an_interval_is_scaled_by_recent_and_overall_change(desk):
    changes = np.array([[1] * 30 + [9] * 10, [9] * 10 + [1] * 30, [50] * 40])
    reach = forecast(desk, [zigzag(row) for row in changes], "naive()").reach()[:, 0]
    overall, weights = changes.mean(axis=1), 0.5 ** (np.arange(40)[::-1] / 6)
    # The overall change counts as two more recent ones.
    recent = (changes @ weights + 2 * overall) / (weights.sum() + 2)
    typical = np.sqrt(recent * overall)
    assert reach / reach[0] == pytest.approx(typical / typical[0])


def test_an_interval_is_never_narrower_at_a_longer_horizon(desk):
    # The last value is exactly right two and four steps ahead.
    reach = forecast(desk, zigzag(np.full(29, 2)), "naive()", "test = none, horizon = 4").reach()[0]
    assert reach[0] > 2 and (np.diff(reach) >= 0).all()


def test_each_horizon_has_errors_of_its_own(desk):
    reach = forecast(desk, np.arange(-49.5, 50), "naive()", "test = none, horizon = 3").reach()[0]
    assert reach == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(("unit", "rounding"), [(1, 0.02), (0.37, 1e-6)], ids=["counts", "rates"])
def test_a_series_that_is_never_negative_is_symmetric_in_its_fourth_root(desk, unit, rounding):
    values = unit * np.random.default_rng(0).negative_binomial(20, 0.01, 30)
    outcome, offset = forecast(desk, values, "naive()"), 1 if unit == 1 else 0.02 * values.mean()
    low, centre, high = ((outcome.forecast(column=name).item() + offset) ** 0.25 for name in ("q0.025", "predicted", "q0.975"))
    assert high - centre == pytest.approx(centre - low, rel=rounding) and high > centre


def test_under_three_errors_give_no_interval(desk):
    assert np.isnan(forecast(desk, [1.5, -0.5, 1.5, -0.5], "naive()").reach()).all()
    assert forecast(desk, [-1.5, 0.5, -1.5, 0.5, -1.5], "naive()").reach().item() == pytest.approx(2 * stats.t.ppf(0.975, 3))


def test_39_errors_give_a_t_interval_on_their_root_mean_square(desk):
    # The newest two thirds of a short series supply errors.
    errors = errors_of_the_mean(walk(58), 39)
    assert forecast(desk, walk(58), "mean()").reach().item() == pytest.approx(
        np.sqrt(np.mean(errors**2)) * stats.t.ppf(0.975, 39)
    )


@pytest.mark.parametrize(("steps", "test", "count"), [(60, "none", 40), (200, "none", 60), (200, "rolling(45)", 100)])
def test_40_errors_or_more_give_the_empirical_quantile_of_the_newest_100(desk, steps, test, count):
    outcome, sizes = forecast(desk, walk(steps), "mean()", f"test = {test}"), np.abs(errors_of_the_mean(walk(steps), count))
    for level in (0.75, 0.9, 0.975):
        assert outcome.reach(level=level).item() == pytest.approx(np.quantile(sizes, 2 * level - 1, method="weibull"))


@pytest.mark.parametrize(("series", "factor"), [(13, stats.t.ppf(0.975, 39)), (14, 1)])
def test_a_panel_pools_its_errors(desk, series, factor):
    sizes = np.arange(1.0, series + 1)
    reach = forecast(desk, np.outer(sizes, [-1, 1, -1, 1, -1]) + 0.25, "naive()").reach()[:, 0]
    assert reach == pytest.approx(2 * sizes * factor)


def test_a_slow_model_gets_at_most_20_origins_for_errors(desk):
    # This is the last value, so every error is one typical change.
    reach = forecast(desk, walk(120), "arima([0, 1, 0], none)").reach().item()
    assert reach == pytest.approx(stats.t.ppf(0.975, 20))


def test_a_warp_has_wider_intervals_before_its_peak(desk):
    draw, days = np.random.default_rng(0), np.arange(32)
    panel = 0.37 * np.array([draw.poisson(500 * wave(days - delay)) for delay in (0, 2, 15, 17)])
    offset = 0.02 * panel.mean(axis=1)
    outcome = forecast(desk, panel, {"m": "warp(reference = d.y, finished = 100%)", "last": "naive()"})

    def on_the_common_scale(model):
        return (outcome.forecast(model, "q0.9")[:, 0] + offset) ** 0.25 - (outcome.forecast(model)[:, 0] + offset) ** 0.25

    # Each series' typical change cancels in the ratio of two models.
    ratio = on_the_common_scale("m") / on_the_common_scale("last")
    assert outcome.parameter("peaked") == [1, 1, 0, 0]
    # With so few errors before a peak, the widening is the least.
    assert ratio / ratio[0] == pytest.approx([1, 1, 1.25, 1.25])


def test_the_members_with_quantiles_set_an_ensemble_s_spread(desk):
    # Untrained networks serve as well as any. With under 40 errors, no quantile is stretched.
    models = {name: f"bp(lags = {lags}, loss = quantile, train = none)" for name, lags in (("a", 1), ("b", 3))}
    models |= {"last": "naive()", "m": "ensemble([a, b, last], weights = [0.1, 0.3, 0.6])"}
    outcome = forecast(desk, walk(30), models, "test = none, repeats = 1")
    assert outcome.forecast() == pytest.approx(0.1 * outcome.forecast("a") + 0.3 * outcome.forecast("b") + 0.6 * walk(30)[-1])
    for level in (0.025, 0.9):
        assert outcome.reach("a", level) != pytest.approx(outcome.reach("b", level))
        assert outcome.reach("m", level) == pytest.approx(0.25 * outcome.reach("a", level) + 0.75 * outcome.reach("b", level))


def test_each_series_keeps_its_own_learned_quantiles(desk):
    model = "bp(lags = 2, loss = quantile, pool = true, train = none)"
    outcome = forecast(desk, [walk(20), 101 * walk(20)], model, "test = none, repeats = 1")
    for level in (0.025, 0.9):
        small, large = outcome.reach(level=level)
        assert large == pytest.approx(101 * small) and np.sign(small) == np.sign(level - 0.5)


def test_skewed_quantiles_that_are_right_are_left_as_they_are():
    truth, levels = stats.gamma(2, loc=-2), np.array([0.1, 0.9])
    history = truth.rvs((500, 30), random_state=0)
    scale, own = ErrorScale(history), Quantiles(np.tile(truth.ppf(LEVELS), (500, 1, 1)))
    *earlier, newest = (PastForecast(steps, own, np.zeros(500, bool)) for steps in range(10, 31))
    calibration = calibrate(own, True, Backtests(earlier, scale, np.ones(history.shape, bool), 1), levels)
    assert calibration.apply(newest, scale, levels).quantiles(levels)[0, 0] == pytest.approx(truth.ppf(levels), rel=0.05)
