"""The rules of docs/intervals.md. Quantiles of whole numbers are rounded, so most of these series are not whole."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from epidsl.evaluation.metrics import interval_score_parts, log_interval_score
from epidsl.forecasts.base import LEVELS
from epidsl.forecasts.calibration import Backtests, PastForecast, calibrate
from epidsl.forecasts.distribution import KNOTS, Distribution, Possible
from epidsl.forecasts.error_quantiles import error_quantiles
from epidsl.forecasts.error_scale import ErrorScale
from epidsl.forecasts.forms import Point, Quantiles
from tests.conftest import rows
from tests.rules.studies import forecast, regress

ENDS = np.array([0.025, 0.1, 0.9, 0.975])


def zigzag(changes):
    """A series around zero, which is not taken to its root, with changes of these sizes."""
    values = np.append(0, np.cumsum(changes * (-1.0) ** np.arange(len(changes))))
    return values - np.round(values.mean()) + 0.25


def walk(steps):
    """It moves by 1 at every step, so its errors are on the common scale as they are."""
    values = np.random.default_rng(3).choice([-1.0, 1.0], steps).cumsum()
    return values - np.round(values.mean()) + 0.25


def calibrated(history, own, origins=20, levels=ENDS, before_peak=None):
    """[S, levels] for a model that gives the same one-step forecast at every origin."""
    scale, steps = ErrorScale(history), history.shape[1]
    marks = np.zeros(len(history), bool) if before_peak is None else before_peak
    *earlier, newest = (PastForecast(origin, own, marks) for origin in range(steps - origins, steps + 1))
    calibration = calibrate(own, True, Backtests(earlier, scale, np.ones(history.shape, bool), 1), levels)
    return calibration.apply(newest, scale, levels).quantiles(levels)[:, 0]


def zero(series):
    return Point(np.zeros((series, 1)))


def test_the_typical_change_mixes_the_recent_and_the_overall_one():
    changes = np.array([[1] * 50 + [9] * 10, [9] * 10 + [1] * 50])
    overall, weights = changes.mean(axis=1), 0.5 ** (np.arange(48)[::-1] / 6)
    recent = (changes[:, -48:] @ weights + 2 * overall) / (weights.sum() + 2)
    found = ErrorScale(np.array([zigzag(row) for row in changes])).typical_change(np.array([61]))
    assert found.ravel() == pytest.approx(np.sqrt(recent * overall))


def test_an_interval_is_never_narrower_at_a_longer_horizon(desk):
    # The last value is exactly right two and four steps ahead.
    reach = forecast(desk, zigzag(np.full(29, 2)), "naive()", "test = none, horizon = 4").reach()[0]
    assert reach[0] > 2 and (np.diff(reach) >= 0).all()


def test_each_horizon_has_errors_of_its_own(desk):
    reach = forecast(desk, np.arange(-49.5, 50), "naive()", "test = none, horizon = 3").reach()[0]
    assert reach == pytest.approx([1, 2, 3], rel=0.01)


def test_a_series_that_is_never_negative_is_symmetric_in_its_fourth_root(desk):
    values = 0.37 * np.random.default_rng(0).negative_binomial(20, 0.01, 30)
    outcome, offset = forecast(desk, values, "naive()"), 0.02 * values.mean()
    low, centre, high = ((outcome.forecast(column=name).item() + offset) ** 0.25 for name in ("q0.025", "predicted", "q0.975"))
    assert high - centre == pytest.approx(centre - low) and high > centre


def test_beyond_twice_the_record_an_interval_goes_on_in_a_straight_line():
    scale, centre = ErrorScale(np.array([[0.0, 7, 3]])), np.ones((1, 1, 1))
    knee = 17**0.25
    found = scale.tempered(np.array([[[1.5, knee, knee + 1, knee + 2]]]), centre).ravel()
    assert found == pytest.approx([1.5**4 - 1, 16, 16 + 4 * knee**3, 16 + 8 * knee**3])


def test_under_three_errors_give_no_interval(desk):
    assert np.isnan(forecast(desk, [1.5, -0.5, 1.5, -0.5], "naive()").reach()).all()
    assert forecast(desk, [-1.5, 0.5, -1.5, 0.5, -1.5], "naive()").reach().item() == pytest.approx(2 * stats.t.ppf(0.975, 3))


def test_39_errors_give_a_t_interval_and_40_their_own_quantiles():
    sizes = np.random.default_rng(0).exponential(size=20)
    errors = np.append(sizes, -sizes)[:, None]
    assert error_quantiles(errors[:39], ENDS) == pytest.approx(np.sqrt(np.mean(errors[:39] ** 2)) * stats.t.ppf(ENDS, 39))
    assert error_quantiles(errors, ENDS)[2:] == pytest.approx(np.quantile(np.abs(errors), [0.8, 0.95], method="weibull"))


@pytest.mark.parametrize(("series", "factor"), [(13, stats.t.ppf(0.975, 39)), (14, 1)])
def test_a_panel_pools_its_errors(desk, series, factor):
    sizes = np.arange(1.0, series + 1)
    reach = forecast(desk, np.outer(sizes, [-1, 1, -1, 1, -1]) + 0.25, "naive()").reach()[:, 0]
    assert reach == pytest.approx(2 * sizes * factor)


def test_a_slow_model_gets_at_most_20_origins_for_errors(desk):
    # This is the last value, so every error is one typical change.
    reach = forecast(desk, walk(120), "arima([0, 1, 0], none)").reach().item()
    assert reach == pytest.approx(stats.t.ppf(0.975, 20))


def test_skewed_errors_give_a_skewed_interval_that_misses_as_often_on_each_side():
    truth = stats.gamma(2, loc=-stats.gamma(2).median())
    quantiles = calibrated(truth.rvs((1500, 100), random_state=0), zero(1500))
    assert truth.cdf(quantiles).mean(axis=0) == pytest.approx(ENDS, abs=0.02)


def test_one_shock_to_every_series_does_not_make_an_interval_lean():
    errors = np.random.default_rng(1).normal(size=(10, 300))
    errors[4] += 5
    quantiles = error_quantiles(errors, ENDS)
    assert quantiles == pytest.approx(-quantiles[::-1])


def test_newer_origins_count_more():
    errors, history = np.random.default_rng(2).normal(size=(30, 200)), np.zeros((200, 40))
    errors[:10] *= 10
    backtests = Backtests([], ErrorScale(history), np.ones(history.shape, bool), 1)
    after, during = (backtests.quantiles(some, 0, np.array([0.9])).item() for some in (errors, errors[::-1]))
    assert after < 2.1 and during > 8


def test_the_errors_of_a_wave_that_is_over_are_forgotten():
    history = np.random.default_rng(7).normal(size=(300, 60))
    history[:, 42:48] += np.random.default_rng(8).choice([-30, 30], (300, 1))
    low, *_, high = calibrated(history, zero(300), origins=30).T
    assert np.mean(stats.norm.cdf(high) - stats.norm.cdf(low)) == pytest.approx(0.95, abs=0.04)


def test_a_series_whose_recent_errors_were_large_gets_a_wider_interval():
    history = np.random.default_rng(3).normal(size=(200, 60))
    # A shift leaves the typical change as it was, but for one step.
    history[:20, -12:] += 4
    reach = calibrated(history, zero(200))[:, -1]
    assert reach[:20].mean() > 1.7 * reach[20:].mean()


def test_intervals_are_wider_before_a_peak():
    history, before_peak = np.tile(zigzag(np.full(19, 2)), (4, 1)), np.array([False, False, True, True])
    history -= history.mean()
    scale, own = ErrorScale(history), zero(4)
    earlier = [PastForecast(steps, own, np.zeros(4, bool)) for steps in range(10, 20)]
    calibration = calibrate(own, False, Backtests(earlier, scale, np.ones(history.shape, bool), 1), ENDS)
    reach = calibration.apply(PastForecast(20, own, before_peak), scale, ENDS).quantiles(ENDS)[:, 0, -1]
    assert reach / reach[0] == pytest.approx([1, 1, 1.25, 1.25])


@pytest.mark.parametrize("rate", [0.1, 0.7, 4])
def test_small_counts_get_the_quantiles_of_their_true_distribution(desk, rate):
    outcome = forecast(desk, np.random.default_rng(4).poisson(rate, (150, 80)), "mean()")
    for level in (0.1, 0.9, 0.975):
        quantiles = outcome.forecast(column=f"q{level}")
        assert (quantiles % 1 == 0).all()
        assert stats.poisson.cdf(quantiles, rate).mean() > level - 0.02 and stats.poisson.cdf(quantiles - 1, rate).mean() < level
    assert (outcome.forecast() % 1 != 0).any()
    assert outcome.forecast(column="mean").mean() == pytest.approx(rate, rel=0.15, abs=0.04)


def test_a_case_stays_possible_until_20_zeros_in_a_row():
    history = np.zeros((2, 30))
    history[0, -19], history[1, -21] = 1, 1
    assert ErrorScale(history).allowing_a_case(np.zeros((2, 1, 4)), ENDS)[:, 0].tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]


def test_whole_quantiles_and_the_mean_come_from_one_distribution():
    truth = stats.lognorm(0.8, scale=100)
    table = Quantiles(truth.ppf(KNOTS)[None, None], KNOTS)
    distribution = Distribution(table, Possible(np.zeros(1), np.inf, np.ones(1, bool)))
    assert distribution.quantiles(ENDS).ravel().tolist() == truth.ppf(ENDS).round().tolist()
    assert distribution.mean().item() == pytest.approx(truth.mean(), rel=0.01)


def test_an_ensemble_averages_the_calibrated_quantiles_of_points_and_distributions(desk):
    # An untrained network serves as well as any.
    models = {"net": "bp(lags = 2, loss = quantile, train = none)", "smooth": "arima([0, 1, 0], none)"}
    models["m"] = "ensemble([net, smooth], weights = [0.3, 0.7])"
    outcome = forecast(desk, [walk(24), 3 * walk(24)[::-1]], models, "test = none, repeats = 1")
    for column in ("predicted", "q0.025", "q0.9"):
        net, smooth, blend = (outcome.forecast(name, column) for name in models)
        assert blend == pytest.approx(0.3 * net + 0.7 * smooth)


def test_each_series_keeps_its_own_learned_quantiles(desk):
    model = "bp(lags = 2, loss = quantile, pool = true, train = none)"
    outcome = forecast(desk, [walk(20), 101 * walk(20)], model, "test = none, repeats = 1")
    for level in (0.025, 0.9):
        small, large = outcome.reach(level=level)
        assert large == pytest.approx(101 * small) and np.sign(small) == np.sign(level - 0.5)


def test_skewed_quantiles_that_are_right_are_left_as_they_are():
    truth, levels = stats.gamma(2, loc=-2), np.array([0.1, 0.9])
    own = Quantiles(np.tile(truth.ppf(LEVELS), (500, 1, 1)))
    assert calibrated(truth.rvs((500, 30), random_state=0), own, levels=levels)[0] == pytest.approx(truth.ppf(levels), rel=0.05)


def test_a_runaway_is_a_failed_fit_and_steady_growth_is_not(desk):
    jump, doubling = [1, 4, 16, 64, 256, 1000, 1000, 1000], 2.0 ** np.arange(8)
    models = {"m": "log(0) |> drift()", "blend": "ensemble([m, last])", "last": "naive()"}
    outcome = forecast(desk, [jump, doubling], models, "test = none, horizon = 10")
    assert outcome.forecast(column="fallback")[:, -1].tolist() == [True, False]
    assert outcome.forecast()[:, -1] == pytest.approx([1000, 2.0**17])
    assert outcome.forecast("blend")[0, -1] == 1000 and not outcome.forecast("blend", "fallback").any()


def test_a_verhulst_curve_that_reaches_its_pole_is_a_failed_fit(desk):
    # Its running sum is 1000 / (14.5 - t), which is infinite between steps 14 and 15.
    outcome = forecast(
        desk,
        [np.diff(1000 / (14.5 - np.arange(10)), prepend=0), np.full(10, 5.0)],
        "gm(variant = verhulst)",
        "test = none, horizon = 12",
    )
    assert outcome.forecast(column="fallback")[:, 0].tolist() == [True, False]


def test_wis_splits_as_in_the_r_package_scoringutils():
    quantiles, levels = np.array([[-1, 0, 1, 2, 3], [-2, 1, 2, 2, 4], [-2, 0, 3, 3, 4]]), np.array([0.1, 0.25, 0.5, 0.75, 0.9])
    parts = interval_score_parts(np.array([1, -15, 22]), quantiles[:, 2], quantiles, levels)
    assert np.array(list(parts.values())) == pytest.approx(np.array([[0.36, 0.34, 0.54], [0, 15, 0], [0, 0, 18.6]]))


def test_log_wis_of_a_point_is_the_error_of_its_logarithm():
    assert log_interval_score(np.array([99.0]), np.full((1, 4), 9.0), ENDS) == pytest.approx(np.log(10))


def test_regress_covers_small_and_large_predictions_alike_and_predict_repeats_it(desk):
    draw = np.random.default_rng(5)
    x = draw.uniform(1, 20, 4000)
    desk.write("d.csv", pd.DataFrame({"x": x, "y": x * draw.normal(10, 1, 4000), "z": draw.normal(x, 50)}))
    spec = desk.write(
        "s.epi",
        """data d = read("d.csv")
model m = linear(inputs = [x])
goal g = regress(target = [d.y, d.z], models = [m], test = random(50%), apply = table(x = [2, 15]))""",
    )
    desk.epidsl("run", spec, "--out", "run")
    desk.epidsl("predict", "run", "--out", "again")
    made, again, metrics = (
        pd.read_csv(desk.folder / name) for name in ("run/g/predictions.csv", "again/g/predictions.csv", "run/g/metrics.csv")
    )
    tested = rows(made, model="m", part="test", target="y")
    covered = tested.observed.between(tested["q0.1"], tested["q0.9"]).groupby(tested.predicted > 100).mean()
    assert covered.tolist() == pytest.approx([0.8, 0.8], abs=0.06)
    # The WIS of a normal distribution at the default levels is about half its standard deviation.
    assert rows(metrics, model="m", target="z", metric="wis").value.item() == pytest.approx(23, rel=0.15)
    applied = [rows(table, model="m", part="apply").filter(regex="^q0|^mean").to_numpy() for table in (made, again)]
    assert np.isfinite(applied[0]).all() and applied[1] == pytest.approx(applied[0])


@pytest.mark.parametrize("test", ["last(10)", "random(25%)"])
def test_the_test_rows_of_regress_do_not_size_their_own_intervals(desk, test):
    x, y = np.random.default_rng(6).normal(size=(2, 40))

    def tested(values):
        return rows(
            regress(desk, {"x": x, "y": values}, "linear(inputs = [x])", f"test = {test}").tables["predictions"],
            model="m",
            part="test",
        )

    clean = tested(y)
    dirty = tested(np.where(np.isin(y.round(9), clean.observed.round(9)), 100.5, y))
    assert (dirty.observed == 100.5).all() and dirty["q0.9"].tolist() == clean["q0.9"].tolist()
