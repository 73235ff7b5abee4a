import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter
from statsmodels.tsa.seasonal import seasonal_decompose

from epidsl.language.ir import transforms as ir
from epidsl.language.ir.expressions import Column, Duration
from epidsl.transforms import Block, rules
from epidsl.transforms.cleaning import clean
from tests.conftest import rows, series
from tests.models.views import view_of

INVERTIBLE = [
    ir.Ago(),
    ir.Diff(),
    ir.Diff(lag=3),
    ir.MinMax(low=1, high=2),
    ir.ZScore(),
    ir.Log(),
    ir.Power(),
    ir.BoxCox(),
    ir.Deseason(),
]
INVERTIBLE.append(ir.Per(column=Column(name="size"), unit=1000))
HORIZON = 5


def block_of(values, horizon=HORIZON, period=4):
    view = view_of(values, horizon, {"size": 50 + np.arange(len(values) + horizon)}, period)
    return Block(view.target, ("y",), view)


@pytest.mark.parametrize("node", INVERTIBLE, ids=lambda node: node.op)
@settings(derandomize=True, max_examples=15, deadline=None)
@given(values=st.lists(st.integers(0, 10**5), min_size=14, max_size=30, unique=True))
def test_a_transform_inverts_fitted_values_and_forecasts(node, values):
    (rule,), past, whole = rules(node), block_of(values[:-HORIZON]), block_of(values, 0)
    state, steps = rule.fit(past, 0), len(values) - HORIZON
    exact = rule.apply(state, whole).values[None]
    first = getattr(node, "lag", 0)
    assert rule.invert(state, exact[:, :, :steps], past, 0).ravel()[first:] == pytest.approx(values[first:steps], abs=1e-4)
    assert rule.invert(state, exact[:, :, steps:], past, steps).ravel() == pytest.approx(values[steps:], abs=1e-4)


def test_box_cox_chooses_scipy_s_exponent():
    values = np.random.default_rng(0).gamma(2, 10, 200)
    assert rules(ir.BoxCox())[0].fit(block_of(values), 0).exponent.item() == pytest.approx(stats.boxcox(values)[1], abs=1e-3)


@pytest.mark.parametrize("period", [4, 7])
def test_deseason_finds_statsmodels_pattern(period):
    values = np.random.default_rng(0).normal(size=40).cumsum()
    pattern = rules(ir.Deseason())[0].fit(block_of(values, period=period), 0).pattern.ravel()
    assert pattern == pytest.approx(seasonal_decompose(values, period=period).seasonal[:period])


def test_a_value_without_a_logarithm_fails_the_fit_instead_of_vanishing(desk):
    message = desk.refused(
        series([3, -5, 4, -6, 5, 7]) + "model m = log() |> mean()\ngoal g = forecast(target = d.y, models = [m])"
    )
    assert "E502" in message and "`log` needs" in message


def test_cleaning_drops_fills_and_blanks_in_order():
    gappy = np.array([1, np.nan, 3, 9, 5, np.nan])
    columns = {"gappy": gappy, "sparse": np.array([1, *[np.nan] * 4, 2])}
    chain = ir.Chain(
        transforms=(ir.DropSparse(), ir.Impute(by=ir.Neighbors(within=Duration(seconds=10))), ir.Outliers(sigma=1.5))
    )
    cleaned = clean(chain, columns, np.array([0, 10, 20, 30, 40, 100.0]), {})
    assert list(cleaned) == ["gappy"]
    np.testing.assert_array_equal(cleaned["gappy"], [1, 2, 3, np.nan, 5, np.nan])


def selection(desk, frame, by):
    desk.write("d.csv", frame)
    result = desk.run(f"""data d = read("d.csv")
model m = linear(inputs = [a..d] |> select(by = {by}, top = 1, always = [a]))
goal g = regress(target = d.y, models = [m], test = last(100))""")["g"]
    return rows(result["parameters"], model="m", origin="split 1")


def test_selection_ranks_on_training_rows_alone(desk):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)), columns=list("abcd"))
    frame["y"] = np.where(frame.index < 100, frame.b + 3 * np.cos(2 * frame.c), 100 * frame.d)
    linear = selection(desk, frame, "pearson()")
    assert rows(linear, name="selected").value.tolist() == ["a", "b"]
    assert rows(linear, name="score.d").value.item() == pytest.approx(abs(stats.pearsonr(frame.d[:100], frame.y[:100])[0]))
    assert rows(selection(desk, frame, "forest(30)"), name="selected").value.tolist() == ["a", "c"]


def test_ar_distance_prefers_similar_dynamics(desk):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            name: lfilter([1], [1, -rate], draw.normal(size=500))
            for name, rate in zip("abcdy", (0, 0.6, -0.6, 0, -0.6), strict=True)
        }
    )
    assert rows(selection(desk, frame, "ar_distance(2)"), name="selected").value.tolist() == ["a", "c"]
