"""`glm` against statsmodels, and its rules."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.conftest import rows


def counts(size=300, seed=0):
    draw = np.random.default_rng(seed)
    frame = pd.DataFrame({"area": draw.choice(["West", "East", "North"], size), "x": draw.normal(20, 2, size)})
    frame["people"] = draw.integers(50, 200, size)
    mean = frame.people * np.exp(-5 + 0.1 * frame.x + 0.5 * (frame.area == "North"))
    return frame.assign(y=draw.poisson(mean * draw.gamma(4, 1 / 4, size)))


def fitted(desk, frame, model, goal="regress(target = d.y", table="", settings="test = none"):
    desk.write("d.csv", frame)
    return desk.run(f'data d = read("d.csv"){table}\nmodel m = {model}\ngoal g = {goal}, models = [m], {settings})')


def refusal(desk, frame, model, goal="regress(target = d.y"):
    desk.write("d.csv", frame)
    return desk.refused(f'data d = read("d.csv")\nmodel m = {model}\ngoal g = {goal}, models = [m], test = none)')


def design_of(frame):
    return np.column_stack([np.ones(len(frame)), frame.area == "North", frame.area == "West", frame.x]).astype(float)


@pytest.mark.parametrize("family", ["negbin", "poisson", "quasipoisson", "binomial", "normal"])
def test_each_family_matches_statsmodels(desk, family):
    frame = counts()
    x, offset = design_of(frame), np.log(frame.people)
    extra = {"binomial": ", trials = people", "normal": ""}.get(family, ", offset = people")
    result = fitted(desk, frame, f"glm(family = {family}, inputs = [area, x]{extra})")["g"]
    parameters = rows(result["parameters"], model="m").set_index("name").value
    if family == "negbin":
        joint = sm.NegativeBinomial(frame.y, x, offset=offset).fit(method="newton", disp=False)
        assert parameters["theta"] == pytest.approx(1 / joint.params.iloc[-1], rel=1e-5)
        assert parameters["aic"] == pytest.approx(joint.aic)
        expected = sm.GLM(frame.y, x, sm.families.NegativeBinomial(alpha=joint.params.iloc[-1]), offset=offset).fit()
    elif family == "binomial":
        expected = sm.GLM(np.c_[frame.y, frame.people - frame.y], x, sm.families.Binomial()).fit()
    elif family == "normal":
        expected = sm.OLS(frame.y, x).fit()
    else:
        quasi = family == "quasipoisson"
        expected = sm.GLM(frame.y, x, sm.families.Poisson(), offset=offset).fit(scale="X2" if quasi else None, use_t=quasi)
    found = result["estimates"]
    assert found.term.tolist() == ["intercept", "area=North", "area=West", "x"]
    np.testing.assert_allclose(found[["estimate", "se"]].T, [expected.params, expected.bse], rtol=1e-4)
    np.testing.assert_allclose(found[["lower", "upper"]], expected.conf_int(), rtol=1e-3)
    np.testing.assert_allclose(found.p_value, expected.pvalues, atol=1e-5)
    assert "ratio" not in found if family == "normal" else np.allclose(found.ratio, np.exp(found.estimate))
    if family in ("poisson", "binomial"):
        assert parameters["aic"] == pytest.approx(expected.aic)


@pytest.mark.parametrize("model", ["glm", "linear"])
def test_classify_is_logistic_regression(desk, model):
    frame = counts().assign(y=lambda frame: frame.y > 6)
    found = fitted(desk, frame, f"{model}(inputs = [area, x])", "classify(target = d.y")["g"]["estimates"]
    expected = sm.Logit(frame.y * 1, design_of(frame)).fit(disp=False)
    np.testing.assert_allclose(found[["estimate", "se"]].T, [expected.params, expected.bse], rtol=1e-4)


def test_counts_that_vary_less_than_poisson_are_fitted_as_poisson(desk):
    frame = counts().assign(y=lambda frame: np.random.default_rng(0).binomial(20, 0.5, len(frame)))
    one, other = (fitted(desk, frame, f"glm(family = {name}, inputs = [x])")["g"]["estimates"] for name in ("negbin", "poisson"))
    np.testing.assert_allclose(one[["estimate", "se"]], other[["estimate", "se"]], rtol=1e-4)


def test_what_has_no_estimate_is_refused_by_name(desk):
    frame = counts()
    assert "`x`, `twice` are collinear" in refusal(desk, frame.assign(twice=2 * frame.x + 1), "glm(inputs = [people, x, twice])")
    empty = frame.assign(y=frame.y.where(frame.area != "West", 0))
    assert "separated from the others by `area=West`," in refusal(desk, empty, "glm(inputs = [area, x])")
    split = frame.assign(y=frame.x > 20)
    assert "separated from the others by `x`," in refusal(desk, split, "glm(inputs = [people, x])", "classify(target = d.y")
    assert "not negative" in refusal(desk, frame.assign(y=frame.y - 7), "glm(inputs = [x])")
    assert "above 0" in refusal(desk, frame.assign(people=frame.people - 100), "glm(offset = people)")
    assert "text where numbers are needed" in refusal(desk, frame, "glm(offset = area)")
    assert "does not suit `normal`" in refusal(desk, frame, "glm(family = normal, offset = people)")


def autoregressive(series, steps, seed=0):
    draw, y = np.random.default_rng(seed), np.full((series, steps), 10)
    for step in range(1, steps):
        y[:, step] = draw.poisson(np.exp(1 + 0.6 * np.log1p(y[:, step - 1])) * draw.gamma(5, 1 / 5, series))
    return pd.DataFrame({"place": np.repeat(np.arange(series), steps), "t": np.tile(np.arange(steps), series), "y": y.ravel()})


FORECAST = {"goal": "forecast(target = d.y", "table": " |> series(time = t, by = [place])"}


def test_a_forecast_regresses_on_logged_lags_each_series_by_itself(desk):
    frame = autoregressive(3, 80)
    frame.loc[frame.place == 2, "y"] = 0
    run = fitted(desk, frame, "glm(family = poisson, lags = 1)", **FORECAST, settings="test = none, horizon = 2")
    y = rows(frame, place=1).y.to_numpy()
    expected = sm.GLM(y[1:], sm.add_constant(np.log1p(y[:-1])), sm.families.Poisson()).fit()
    found = rows(run["g"]["estimates"], place=1)
    assert found.term.tolist() == ["intercept", "y[1]"] and set(run["g"]["estimates"].place) == {0, 1}
    np.testing.assert_allclose(found.estimate, expected.params, rtol=1e-6)
    assert any("0 in every training row" in note.message for note in run.diagnostics)


def test_a_sparse_series_is_fitted_without_its_automatic_lags(desk):
    frame = autoregressive(1, 40).assign(y=[0, 0, 0, 0, 1] * 8)
    run = fitted(desk, frame, "glm()", **FORECAST, settings="test = none, horizon = 2")
    assert run["g"]["estimates"].ratio.tolist() == pytest.approx([0.2])
    assert any("leaves out the lags" in note.message for note in run.diagnostics)


def test_a_pooled_forecast_takes_the_key_as_one_input(desk):
    frame = autoregressive(2, 30).assign(place=lambda frame: frame.place.map({0: "a", 1: "b"}))
    run = fitted(desk, frame, "glm(inputs = [place], pool = true)", **FORECAST, settings="test = none, horizon = 2")
    assert run["g"]["estimates"].term.tolist() == ["intercept", "y[1]", "y[2]", "place=b[1]"]


@pytest.mark.parametrize("pool", ["false", "true"])
def test_forecast_intervals_hold_their_share(desk, pool):
    run = fitted(
        desk, autoregressive(120, 80), f"glm(lags = 1, pool = {pool})", **FORECAST, settings="test = last(4), horizon = 4"
    )
    tested = rows(run["g"]["predictions"], model="m", part="test")
    assert tested.observed.between(tested["q0.025"], tested["q0.975"]).mean() == pytest.approx(0.955, abs=0.025)


def test_an_unseen_category_is_named_and_not_predicted(desk):
    desk.write("new.csv", pd.DataFrame({"area": ["North", "South"], "x": 20.0}))
    model = "linear(inputs = [area, x] |> impute())"
    run = fitted(desk, counts(), model, table='\ndata new = read("new.csv")', settings="test = none, apply = new")
    assert rows(run["g"]["predictions"], model="m", part="apply").predicted.notna().tolist() == [True, False]
    assert any('`area` is "South"' in note.message for note in run.diagnostics)


def test_a_saved_model_keeps_its_categories(desk):
    frame = counts()
    desk.write("d.csv", frame)
    text = 'data d = read("d.csv")\nmodel m = glm(inputs = [area, x])\ngoal g = regress(target = d.y, models = [m], test = none)'
    trained = rows(desk.run(text, out="run")["g"]["predictions"], model="m").predicted.to_numpy()[frame.area == "West"]
    desk.write("new.csv", pd.concat([rows(frame, area="West"), frame.head(1).assign(area="South")]))
    said = desk.epidsl("predict", "run", "--data", "d=new.csv", "--out", "again")
    np.testing.assert_allclose(rows(pd.read_csv("again/g/predictions.csv"), model="m").predicted, [*trained, np.nan])
    assert '"South"' in said.out + said.err


def test_a_known_category_must_have_been_seen_before_the_forecast(desk):
    frame = autoregressive(1, 40).assign(day=["work", "rest"] * 19 + ["work", "feast"])
    frame.loc[38:, "y"] = np.nan
    desk.write("d.csv", frame)
    text = 'data d = read("d.csv") |> series(time = t)\nmodel m = glm(inputs = [day])\n'
    assert '"feast"' in desk.refused(
        text + "goal g = forecast(target = d.y, models = [m], known = [day], horizon = 2, test = none)"
    )
