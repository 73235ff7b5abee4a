import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epidsl.language.ir import models as ir
from epidsl.models.base import Seeds
from epidsl.models.classical.grey import Grey
from tests.models.views import view_of

LIU = [27260, 29547, 32411, 35388]


def fitted(values, horizon=1, inputs=None, **chosen):
    model, view = Grey(ir.Grey(**chosen)), view_of(values, horizon, inputs)
    state = model.fit(view, Seeds())
    description = model.summary(state, view, False)
    parameters = {parameter.name: parameter.values[0] for parameter in description.parameters}
    return model.fitted(state, view).median()[0], model.forecast(state, view).median()[0], parameters, description.failures


def test_the_example_in_lius_grey_systems_analysis():
    values, forecast, parameters, _ = fitted(LIU, 5)
    assert (parameters["a"], parameters["b"]) == (pytest.approx(-0.089995, abs=1e-6), pytest.approx(25790.28, abs=0.01))
    assert values == pytest.approx([27260, 29553, 32337, 35381], abs=1)
    assert forecast == pytest.approx([38714, 42359, 46348, 50712, 55488], abs=1.5)
    assert (parameters["C"], parameters["P"], parameters["grade"]) == (pytest.approx(0.011, abs=5e-4), 1, "good")


def test_the_yangtze_sewage_series():
    values, forecast, *_ = fitted([174, 179, 183, 189, 207, 234, 220.5, 256, 270, 285], 3)
    assert values == pytest.approx([174, 172.81, 183.94, 195.78, 208.38, 221.8, 236.08, 251.28, 267.46, 284.68], abs=0.0051)
    assert forecast == pytest.approx([303.01, 322.52, 343.29], abs=0.0051)


def test_the_occupational_cases_of_qiu_and_luo():
    assert fitted([532, 639, 716, 880, 1097, 1276, 1608, 1528], 2)[1] == pytest.approx([1954, 2277], abs=0.5)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(1, 1e6), st.floats(0.5, 1.8), st.integers(4, 12))
def test_the_discrete_variant_continues_any_geometric_series_exactly(first, ratio, count):
    values = first * ratio ** np.arange(count + 2)
    assert fitted(values[:count], 2, variant="discrete")[1] == pytest.approx(values[count:], rel=1e-6)


def test_verhulst_recovers_a_logistic_running_sum():
    counts = np.diff(1000 / (1 + 99 * np.exp(-0.3 * np.arange(24))), prepend=0)
    _, forecast, parameters, _ = fitted(counts[:20], 4, variant="verhulst")
    assert (parameters["a"], parameters["a"] / parameters["b"]) == pytest.approx((-0.3, 1000), rel=0.01)
    assert forecast == pytest.approx(counts[20:], rel=0.03)


def test_gm_1_n_recovers_the_equation_that_made_its_data():
    driver, values = np.random.default_rng(0).uniform(1, 2, 12), [5.0]
    for total in np.cumsum(driver)[1:]:
        values.append((3 * total - 0.4 * sum(values)) / 1.2)
    _, forecast, parameters, _ = fitted(values[:10], 2, {"u": driver})
    assert (parameters["a"], parameters["b.u"]) == pytest.approx((0.4, 3))
    assert forecast == pytest.approx(values[10:])


def test_a_window_forgets_older_points():
    assert fitted([9e9, 1, 7, *LIU], window=4)[1] == pytest.approx(fitted(LIU)[1])


def test_the_automatic_shift_is_the_least_that_passes_the_ratio_check():
    values = np.array([2, 1, 3, 2, 30])
    shift = fitted(values, shift="auto")[2]["shift"]
    assert np.abs(np.diff(np.log(values + shift))).max() == pytest.approx(2 / 6)
    assert [fitted(values, shift=shift * factor)[2]["level_ratios"] for factor in (0.99, 1.01)] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("values", "word"),
    [([3, 0, 0, 0, 0], "determine"), ([2, 1, 3, 2, 30], "sign"), ([1, 2, 3], "at least 4"), ([1, -2, -3, 4], "negative")],
)
def test_a_fit_that_would_mislead_fails(values, word):
    _, forecast, _, failures = fitted(values)
    assert np.isnan(forecast).all() and word in failures[0]


@pytest.mark.parametrize("variant", ["classic", "discrete", "verhulst"])
@pytest.mark.parametrize("level", [0, 7])
def test_a_constant_series_forecasts_itself(level, variant):
    assert fitted([level] * 6, 3, variant=variant)[1].tolist() == [level] * 3
