"""The standard errors of `linear`, `glm` and `arima`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

from epidsl.models.uncertainty import regression_uncertainty
from tests.conftest import rows


def persistent(draw, rho, *shape):
    return lfilter([1], [1, -rho], draw.standard_normal((*shape[:-1], shape[-1] + 100)))[..., 100:]


def estimates(desk, frame, model, table="", goal="regress(target = d.y"):
    desk.write("d.csv", frame)
    text = f'data d = read("d.csv"){table}\nmodel m = {model}\ngoal g = {goal}, models = [m], test = none)'
    return rows(desk.run(text)["g"]["estimates"], model="m").set_index("term")


def test_a_plain_table_has_classical_errors_and_a_dated_one_wider_ones(desk):
    x, y = persistent(np.random.default_rng(0), 0.9, 2, 150)
    frame, expected = pd.DataFrame({"x": x, "y": y}), sm.OLS(y, sm.add_constant(x)).fit()
    plain = estimates(desk, frame, "linear(inputs = [x])")
    np.testing.assert_allclose(plain[["estimate", "se", "p_value"]].T, [expected.params, expected.bse, expected.pvalues])
    dated = frame.assign(day=pd.date_range("2020-01-01", periods=150))
    series = estimates(desk, dated, "linear(inputs = [x])", " |> series(time = day)")
    assert series.se["x"] > 2 * plain.se["x"]
    for model in ("linear(inputs = [x])", "glm(family = normal, inputs = [x])"):
        np.testing.assert_allclose(estimates(desk, dated.sample(frac=1, random_state=0), model).se, series.se)


def test_lags_are_terms_and_collinear_inputs_have_no_error(desk):
    x, z, y = np.random.default_rng(0).normal(size=(3, 40))
    frame = pd.DataFrame({"t": range(40), "x": x, "twice": 2 * x, "z": z, "y": y})
    lagged = estimates(desk, frame, "linear(inputs = [x], lags = [2])", " |> series(time = t)")
    assert set(lagged.index) == {"intercept", "x", "x[2]"}
    assert estimates(desk, frame, "linear(inputs = [x, twice, z])").se.isna().tolist() == [False, True, True, False]


@pytest.mark.parametrize("rho, noise, series", [(0, 0, 1), (0.9, 0, 1), (0.9, 2, 1), (0.5, 0, 10)])
def test_an_unrelated_input_is_seldom_significant(rho, noise, series):
    draw, steps, p_values = np.random.default_rng(1), 200 // series, []
    for _ in range(300):
        # The series of a panel have levels of their own, and shocks in common.
        x, y = persistent(draw, rho, 2, series, steps) + draw.normal(size=(2, series, 1)) + persistent(draw, rho, 2, 1, steps)
        design, y = sm.add_constant(x.ravel()), y.ravel() + 2 * noise * draw.normal(size=y.size)
        slopes = np.linalg.lstsq(design, y)[0]
        sure = regression_uncertainty(design, y - design @ slopes, np.indices((series, steps)).reshape(2, -1).T)
        p_values.append(sure.estimates(["intercept", "x"], slopes).p_value[1])
    assert 0.01 < np.mean(np.array(p_values) < 0.05) < 0.095


def test_arima_errors_match_statsmodels(desk):
    draw = np.random.default_rng(0)
    x = draw.normal(10, 2, 400)
    y = 5 + 0.7 * x + lfilter([1, 0.4], [1, -0.6], draw.normal(0, 3, 400))
    frame, goal = pd.DataFrame({"t": range(400), "x": x, "y": y}), "forecast(target = d.y, horizon = 1"
    found = estimates(desk, frame, "arima([1, 0, 1], none, inputs = [x])", " |> series(time = t)", goal)
    expected = sm.tsa.ARIMA(y, x, (1, 0, 1)).fit(cov_type="oim")
    found = found.loc[["intercept", "b[x]", "ar1", "ma1"]]
    np.testing.assert_allclose(found.estimate, expected.params[:4], atol=0.01)
    np.testing.assert_allclose(found.se, expected.bse[:4], rtol=0.05)
