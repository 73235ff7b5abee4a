import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.tsa.ar_model import AutoReg

from tests.conftest import rows, series

DRAW = np.random.default_rng(0)
WALK = (100 + DRAW.normal(0, 3, 60).cumsum()).round(3)
A, B = DRAW.uniform(-2, 2, (2, 300))


def future(desk, values, model, horizon=3, more=""):
    goal = f"goal g = forecast(target = d.y, models = [m], horizon = {horizon}, test = none, repeats = 3{more})"
    result = desk.run(f"{series(values, 1)}model m = {model}\n{goal}")["g"]
    return rows(result["predictions"], model="m", part="future").predicted.to_numpy(), parameters(result)


def parameters(result):
    return dict(rows(result["parameters"], model="m")[["name", "value"]].to_numpy())


def metric(result, name, part="test"):
    return rows(result["metrics"], model="m", metric=name, part=part).value.item()


def test_the_baselines_follow_their_definitions(desk):
    values = [1, 5, 3, 9, None, 7]
    expected = {"naive()": [7, 7, 7], "drift()": [8.2, 9.4, 10.6], "mean()": [5, 5, 5], "seasonal_naive(2)": [3, 7, 3]}
    for model, forecast in expected.items():
        assert future(desk, values, model)[0] == pytest.approx(forecast)


def test_a_linear_model_on_lags_is_statsmodels_autoregression(desk):
    forecast, found = future(desk, WALK, "linear(lags = [1, 3])")
    peer = AutoReg(WALK, [1, 3]).fit()
    assert [found[name] for name in ("intercept", "lag(y, 1)", "lag(y, 3)")] == pytest.approx(peer.params)
    assert forecast == pytest.approx(peer.forecast(3))


def test_a_direct_linear_model_has_one_regression_for_each_horizon(desk):
    peers = [np.polyval(np.polyfit(WALK[:-h], WALK[h:], 1), WALK[-1]) for h in (1, 2, 3)]
    assert future(desk, WALK, "linear(lags = 1, strategy = direct)")[0] == pytest.approx(peers)


def test_a_linear_model_of_time_alone_is_a_trend_line(desk):
    line = np.polyfit(np.arange(60), WALK, 1)
    assert future(desk, WALK, "linear(lags = none, inputs = [trend()])")[0] == pytest.approx(np.polyval(line, [60, 61, 62]))


def test_a_linear_classifier_is_statsmodels_logit(desk):
    y = np.random.default_rng(1).random(300) < 1 / (1 + np.exp(B - 2 * A))
    desk.write("d.csv", pd.DataFrame({"a": A, "b": B, "y": y}))
    found = parameters(
        desk.run(
            """data d = read("d.csv")
model m = linear(inputs = [a, b])
goal g = classify(target = d.y, models = [m], test = none)"""
        )["g"]
    )
    peer = sm.Logit(y, sm.add_constant(np.column_stack([A, B]))).fit(disp=0)
    assert [found["intercept"], found["a"], found["b"]] == pytest.approx(peer.params, abs=1e-5)


def test_a_default_network_follows_a_trend_out_of_its_training_range(desk):
    values = 50 + 4 * np.arange(20) + np.random.default_rng(0).normal(0, 0.5, 20)
    assert future(desk, values, "bp()")[0] == pytest.approx([130, 134, 138], abs=2)


@pytest.mark.parametrize("train", ["auto", "levenberg(30)", "adam()", "sgd(0.05)"])
def test_each_trainer_learns_two_curved_targets(desk, train):
    desk.write("d.csv", pd.DataFrame({"a": A, "b": B, "y": A * B, "z": 1000 * np.sin(A)}))
    model = f"model m = bp(inputs = [a, b], hidden = [12], train = {train})"
    result = desk.run(
        f'data d = read("d.csv")\n{model}\ngoal g = regress(target = [d.y, d.z], models = [m], test = random(20%), repeats = 2)'
    )["g"]
    assert rows(result["metrics"], model="m", metric="r2", part="test").value.min() > 0.9


def test_validation_rows_stop_an_unregularized_network_before_it_memorizes(desk):
    desk.write("d.csv", pd.DataFrame({"a": A, "b": B, "y": A + np.random.default_rng(2).normal(0, 1, 300)})[:80])
    text = """data d = read("d.csv")
model m = bp(inputs = [a, b], hidden = [20], train = levenberg())
goal g = regress(target = d.y, models = [m], test = last(30), repeats = 3{})"""
    free, stopped = desk.run(text.format(""))["g"], desk.run(text.format(", validate = last(20)"))["g"]
    assert parameters(stopped)["stopped"] == "the held-out error stopped falling"
    assert metric(stopped, "rmse") < metric(free, "rmse") and rows(stopped["metrics"], part="validate").n.max() == 20


def test_a_quantile_network_learns_where_the_noise_is_large(desk):
    draw = np.random.default_rng(0)
    calm = np.arange(802) % 2 == 0
    frame = pd.DataFrame({"t": range(802), "calm": calm * 1, "y": draw.normal(0, np.where(calm, 1, 10))})
    desk.write("d.csv", frame.assign(y=frame.y.where(frame.t < 800)))
    result = desk.run("""data d = read("d.csv") |> series(time = t)
model m = bp(lags = none, inputs = [calm], hidden = [8], loss = quantile, train = adam(epochs = 40))
goal g = forecast(target = d.y, models = [m], known = [calm], horizon = 2, test = none, repeats = 1)""")["g"]
    ahead = rows(result["predictions"], model="m", part="future")
    assert (ahead["q0.9"] - ahead["q0.1"]).tolist() == pytest.approx([2.56, 25.6], rel=0.4)


def test_tune_finds_the_lag_that_made_the_data(desk):
    values = list(np.random.default_rng(0).normal(0, 1, 4))
    for noise in np.random.default_rng(1).normal(0, 0.1, 80):
        values.append(-0.98 * values[-4] + noise)
    assert future(desk, values, "linear(lags = tune([[1], [2], [4], [7]]))")[1]["lags"] == "[4]"


def test_an_ensemble_is_the_weighted_mean_of_its_members(desk):
    naive, drift = (future(desk, WALK, model)[0] for model in ("naive()", "drift()"))
    assert future(desk, WALK, "ensemble([naive(), drift()], weights = [1, 3])")[0] == pytest.approx((naive + 3 * drift) / 4)
    assert (
        future(desk, np.arange(30) + np.sin(np.arange(30)) / 9, "ensemble([mean(), drift()], weights = inverse_error)")[1][
            "weight.drift"
        ]
        > 0.95
    )


def test_a_hybrid_adds_a_model_of_the_base_s_errors(desk):
    errors = WALK - WALK.mean()
    assert future(desk, WALK, "residual(mean(), linear(lags = 2))")[0] == pytest.approx(
        WALK.mean() + AutoReg(errors, 2).fit().forecast(3)
    )


def test_a_short_series_learns_from_a_long_one(desk):
    wave = 10 + np.sin(np.arange(106))
    desk.write("old.csv", pd.DataFrame({"t": range(-99, 1), "y": wave[:100]}))
    model = 'linear(lags = 2, learn_from = [old.y])\ndata old = read("old.csv") |> series(time = t)'
    assert future(desk, wave[100:103], model)[0] == pytest.approx(wave[103:], abs=1e-4)
