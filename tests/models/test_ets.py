import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.datasets import nile
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

from epidsl.language.ir.models import Ets
from epidsl.models.base import FailedFit, Seeds
from epidsl.models.classical.ets import EtsModel, Form
from epidsl.views.history import History

# Saudi Arabia's oil production, 1996-2013: the worked example in Hyndman and Athanasopoulos, 2nd edition, section 7.1.
OIL = [445.36, 453.20, 454.41, 422.38, 456.04, 440.39, 425.19, 486.21, 500.43]
OIL += [521.28, 508.95, 488.89, 509.87, 456.72, 473.82, 525.95, 549.83, 542.34]


def one_series(y, horizon=6, period=None):
    return History(targets=("y",), target=np.asarray(y, float)[None, :, None], keys=("",), period=period, horizon=horizon)


def smoothed(view, **settings):
    model = EtsModel(Ets(**settings))
    state = model.fit(view, Seeds())
    parameters = model.summary(state, view, False).parameters
    return (
        {p.name: p.values[0] for p in parameters},
        model.forecast(state, view).median().ravel(),
        model.fitted(state, view).median().ravel(),
    )


def simulated(steps, period, seed=0):
    """ETS(A,A,A) with alpha 0.4, beta 0.05 and gamma 0.2."""
    level, trend, season, y = 50.0, 0.5, list(8 * np.sin(2 * np.pi * np.arange(period) / period)), []
    for error in np.random.default_rng(seed).normal(size=steps):
        y.append(level + trend + season[-period] + error)
        level, trend = level + trend + 0.4 * error, trend + 0.05 * error
        season.append(season[-period] + 0.2 * error)
    return np.array(y)


def test_simple_smoothing_has_its_published_estimates():
    found, forecast, one_step = smoothed(one_series(OIL), trend=None)
    assert found["alpha"] == pytest.approx(0.83, abs=0.005)
    assert one_step[0] == pytest.approx(446.6, abs=0.05)
    assert forecast == pytest.approx(542.68, abs=0.02)


@pytest.mark.parametrize("trend", [None, "additive", "damped"])
@pytest.mark.parametrize("seasonal", [None, "additive"])
def test_every_form_reaches_statsmodels_maximum(trend, seasonal):
    y = simulated(100, 4) if seasonal else simulated(100, 1)
    found, forecast, one_step = smoothed(one_series(y, period=4), trend=trend, seasonal=seasonal)
    peer = ETSModel(y, trend=trend and "add", damped_trend=trend == "damped", seasonal=seasonal, seasonal_periods=4).fit(
        disp=False
    )
    assert found["log_likelihood"] == pytest.approx(peer.llf, abs=0.02)
    assert forecast == pytest.approx(peer.forecast(6), abs=0.03)
    assert np.sqrt(np.mean((y - one_step) ** 2)) == pytest.approx(found["sigma"])


def test_the_form_is_chosen_by_aicc():
    assert smoothed(one_series(nile.load_pandas().data.volume, period=4))[0]["form"] == "ETS(A,N,N)"
    assert smoothed(one_series(simulated(200, 12), period=12))[0]["form"] in ("ETS(A,A,A)", "ETS(A,Ad,A)")


def test_gaps_do_not_bend_the_season():
    truth = 100 + 0.5 * np.arange(66) + np.resize([9, -4, 0, 7, -12, 0], 66)
    y = truth[:60].copy()
    y[[3, 4, 5, 30, 56, 57, 58]] = np.nan
    assert smoothed(one_series(y, period=6))[1] == pytest.approx(truth[60:], abs=1e-3)


def test_a_saved_fit_follows_newer_values_from_another_start():
    y = simulated(120, 4)
    model = EtsModel(Ets(trend=None, seasonal=None))
    state = model.fit(one_series(y[:80]), Seeds())
    alpha = state.weights["alpha"]
    level = alpha * (1 - alpha) ** np.arange(120) @ y[::-1]
    assert model.forecast(state, one_series(y[7:])).median().ravel() == pytest.approx(level)


@pytest.mark.parametrize(
    ("y", "expected"), [([0] * 30, [0, 0]), ([7, 7], [7, 7]), (range(12), [12, 13]), ([1, 5, 3, 2] * 6, [1, 5])]
)
def test_exact_patterns_are_continued(y, expected):
    assert smoothed(one_series(y, 2, 4))[1] == pytest.approx(expected, abs=1e-6)


def test_a_form_that_needs_more_data_says_so():
    with pytest.raises(FailedFit, match="two cycles of 12"):
        smoothed(one_series(range(20), period=12), seasonal="additive")
    with pytest.raises(FailedFit, match=r"ETS\(A,Ad,N\) needs at least 3 values"):
        smoothed(one_series([1, 2]), trend="damped")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from([1, 2, 4, 7, 12, 52]), st.tuples(*[st.floats(0.001, 0.999)] * 3), st.floats(0.8, 0.98), st.booleans())
def test_all_weights_in_the_search_box_forget_old_errors(period, shares, phi, damped):
    form = Form("damped" if damped else "additive", period)
    point = [*shares[: 2 + (period > 1)], *[phi] * damped]
    assert np.abs(np.roots(form.polynomials(form.weights(point))[1])).max() < 1 + 1e-7


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 0, 1, 3, 1e6, np.nan]), max_size=30), st.sampled_from([None, 2, 7]))
def test_sparse_counts_get_a_finite_forecast(middle, period):
    assert np.isfinite(smoothed(one_series([0, *middle, 2], period=period))[1]).all()
