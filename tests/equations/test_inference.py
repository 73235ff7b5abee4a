"""Fits of `equations`, against exact posteriors and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

from epidsl.models.equations.distributions import LIKELIHOODS, PRIORS, placed
from epidsl.solvers import convergence
from tests.conftest import rows


def regress(desk, lines, test="none", **columns):
    desk.write("d.csv", pd.DataFrame(columns))
    return f'data d = read("d.csv")\ngoal g = regress(target = d.y, models = [equations({lines})], test = {test})'


def estimates(result):
    return result["g"]["estimates"].set_index("term")


def test_the_densities_are_scipys():
    x, y, one = np.array([0.2, 0.7]), np.array([0.0, 6.0]), np.ones(1)
    for found, exact in [
        (PRIORS["normal"].log_density(x, one, 2 * one), stats.norm(1, 2).logpdf(x)),
        (PRIORS["lognormal"].log_density(x, one, 2 * one), stats.lognorm(2, scale=np.e).logpdf(x)),
        (PRIORS["gamma"].log_density(x, 3 * one, 2 * one), stats.gamma(3, scale=0.5).logpdf(x)),
        (PRIORS["beta"].log_density(x, 3 * one, 2 * one), stats.beta(3, 2).logpdf(x)),
        (PRIORS["exponential"].log_density(x, 2 * one), stats.expon(scale=0.5).logpdf(x)),
        (LIKELIHOODS["poisson"].log_density(y, 3 * one), stats.poisson(3).logpmf(y)),
        (LIKELIHOODS["negbin"].log_density(y, 3 * one, 2 * one), stats.nbinom(2, 0.4).logpmf(y)),
        (LIKELIHOODS["binomial"].log_density(y, 9 * one, 0.3 * one), stats.binom(9, 0.3).logpmf(y)),
    ]:
        assert found == pytest.approx(exact)


@pytest.mark.parametrize("low, high", [(None, None), (0, None), (None, 3), (0.5, 3)])
def test_an_unknown_stays_within_its_bounds_and_its_slope_is_right(low, high):
    z, bounds = np.linspace(-5, 5, 11), [None if end is None else np.full(1, end) for end in (low, high)]
    (value, log_slope), (nudged, _) = (placed(z + nudge, np.ones(1), np.full(1, 0.7), *bounds) for nudge in (0, 1e-7))
    assert np.exp(log_slope) * np.ones(11) == pytest.approx(np.abs(nudged - value) / 1e-7, rel=1e-4)
    assert (low is None or value.min() > low) and (high is None or value.max() < high)


def test_the_diagnostics_know_a_slow_chain_and_one_that_is_apart():
    from scipy.signal import lfilter

    chains = lfilter([1], [1, -0.6], np.random.default_rng(0).standard_normal((4, 4000)))
    assert convergence.effective_size(chains) == pytest.approx(16000 * 0.4 / 1.6, rel=0.1)
    assert convergence.r_hat(chains) < 1.005
    assert convergence.r_hat(chains + np.eye(4, 1)) > 1.05 and convergence.r_hat(chains * (1 + 2 * np.eye(4, 1))) > 1.05


@pytest.mark.parametrize("method, recorded", [("auto", "importance sampling"), ("nuts(draws = 1000)", "nuts")])
def test_a_skewed_posterior_is_the_conjugate_one(desk, method, recorded):
    lines = f"rate ~ gamma(1.5, 0.5), weekly = 7 * rate, observed ~ poisson(rate * x), infer = {method}"
    result, exact = desk.run(regress(desk, lines, x=[1, 2, 1.5], y=[0, 2, 1])), stats.gamma(4.5, scale=1 / 5)
    found = estimates(result)
    assert found.loc["rate", ["estimate", "se", "lower", "upper"]].tolist() == pytest.approx(
        [exact.mean(), exact.std(), *exact.interval(0.95)], rel=0.08
    )
    assert found.estimate["weekly"] == pytest.approx(7 * found.estimate["rate"])
    assert rows(result["g"]["parameters"], name="infer").value.tolist() == [recorded]


def test_maximum_is_least_squares_and_laplace_is_near_it(desk):
    x = np.arange(1.0, 21)
    y = 40 * x / (6 + x) + np.random.default_rng(1).normal(0, 0.5, 20)
    best, covariance = optimize.curve_fit(lambda x, a, b: a * x / (b + x), x, y, sigma=np.full(20, 0.5), absolute_sigma=True)
    for method, tolerance in (("maximum", 1e-6), ("laplace", 5e-3)):
        lines = f"a ~ free(10), b ~ free(1, low = 0), observed ~ normal(a * x / (b + x), 0.5), infer = {method}()"
        found = estimates(desk.run(regress(desk, lines, x=x, y=y)))
        assert found.estimate.tolist() == pytest.approx(best, rel=2 * tolerance)
        assert found.se.tolist() == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)


@pytest.mark.parametrize("method", ["maximum()", "auto"])
def test_a_flat_direction_fails_and_names_its_unknowns(desk, method):
    lines = f"a ~ free(1), b ~ free(2), c ~ free(1), observed ~ normal(a * b * x + c, 1), infer = {method}"
    assert "cannot tell `a`, `b` apart" in desk.refused(regress(desk, lines, x=[1, 2, 3, 4, 5], y=[4, 6, 11, 12, 17]))


@pytest.mark.parametrize("method, words", [("laplace()", "another value of `a`"), ("nuts(draws = 100)", "disagree on `a`")])
def test_two_peaks_fail_a_method_that_cannot_weigh_them(desk, method, words):
    lines = f"a ~ normal(0, 3), observed ~ normal(a * a, 0.1), infer = {method}"
    assert words in desk.refused(regress(desk, lines, y=[4.1, 3.9, 4.0]))


DRIVEN = """data d = read("d.csv") |> series(time = day, by = [place])
model m = equations {
  rate ~ lognormal(-0.5, 0.5)
  S = state(people - 10)
  I = state(10)
  caught = flow(S, I, rate * contact * S * I / people)
  gone = flow(I, none, speed * I)
  observed ~ poisson(caught)
}
goal g = forecast(target = d.y, models = [m], known = [contact], test = none, horizon = 4)
"""


def driven(place, people, rate, speed, first):
    """SciPy's solution, one day at a time since `contact` is constant within each."""
    contact, states = np.where(np.arange(20) < 12, 1, 0.6), [[people - 10, 10]]
    for level in contact:

        def change(t, x, level=level):
            return [-(caught := rate * level * x[0] * x[1] / people), caught - speed * x[1]]

        states.append(integrate.solve_ivp(change, (0, 1), states[-1], rtol=1e-9, atol=1e-9).y[:, -1])
    caught = -np.diff(np.array(states)[:, 0])
    columns = {"place": place, "day": first + np.arange(20), "people": people, "speed": speed, "contact": contact}
    return pd.DataFrame(columns | {"y": np.where(np.arange(20) < 16, caught.round(), np.nan), "true": caught})


def test_flows_follow_scipy_in_each_series_and_a_saved_fit_forecasts_the_same(desk):
    frame = pd.concat([driven("a", 1e5, 0.8, 0.25, 1), driven("b", 3e4, 0.9, 0.3, 1)])
    frame.loc[(frame.day == 5) & (frame.place == "b"), "y"] = np.nan
    desk.write("d.csv", frame)
    result = desk.run(DRIVEN, out="run")["g"]
    assert result["estimates"].estimate.tolist() == pytest.approx([0.8, 0.9], rel=1e-3)
    assert rows(result["states"], name="caught").predicted.tolist() == pytest.approx(frame.true.tolist(), rel=3e-3)
    ahead = rows(result["predictions"], model="m", part="future")
    true = frame.true[frame.day > 16].to_numpy()
    assert ahead.predicted.tolist() == pytest.approx(true, rel=0.02)
    assert (ahead["q0.975"] - ahead["q0.025"]).tolist() == pytest.approx(3.92 * np.sqrt(true), rel=0.2)
    assert {"compartments-m.svg", "states-m.svg", "priors-m.svg"} <= {path.name for path in desk.folder.glob("run/g/figures/*")}

    desk.write("d.csv", frame[frame.day > 8])
    desk.epidsl("predict", "run", "--out", "again")
    again = rows(pd.read_csv("again/g/predictions.csv"), model="m", part="future")
    assert again.predicted.tolist() == ahead.predicted.tolist()


def test_fast_flows_get_a_finer_solver(desk):
    desk.write("d.csv", pd.DataFrame({"day": [1, 2, 3], "y": [5, 5, 5]}))
    lines = "X = state(0), entered = flow(none, X, 100), left = flow(X, none, 20 * X), observed ~ normal(X, 1)"
    result = desk.run(f"""data d = read("d.csv") |> series(time = day)
goal g = regress(target = d.y, models = [equations({lines})], test = none)""")["g"]
    assert rows(result["states"], name="X").predicted.tolist() == pytest.approx([5, 5, 5], rel=1e-3)
    assert rows(result["parameters"], name="substeps").value.item() > 4


def test_a_walk_is_the_kalman_smoother_and_widens_ahead(desk):
    y = np.array([0.3, 1.1, 0.8, 2.0, 2.6, 2.2])
    desk.write("d.csv", pd.DataFrame({"day": np.arange(6), "y": y}))
    result = desk.run("""data d = read("d.csv") |> series(time = day)
model m = equations(level ~ walk(0, 1, every = 2), observed ~ normal(level, 0.5), infer = laplace())
goal g = forecast(target = d.y, models = [m], test = none, horizon = 18)""")
    periods = np.arange(24) // 2
    prior = np.minimum.outer(periods, periods)
    gain = prior[:, :6] @ np.linalg.inv(prior[:6, :6] + 0.25 * np.eye(6))
    deviation, found = np.sqrt(np.diag(prior - gain @ prior[:6])), result["g"]["states"]
    assert found.predicted[:6].tolist() == pytest.approx((gain @ y)[:6], abs=0.05)
    assert (found["q0.975"] - found["q0.025"]).tolist() == pytest.approx(3.92 * deviation, rel=0.12, abs=1e-6)


def test_intervals_hold_the_truth_as_often_as_they_say(desk):
    random, t = np.random.default_rng(3), np.arange(1, 9)
    start, growth = random.lognormal(1, 0.7, 100), random.normal(0.1, 0.1, 100)
    y = random.poisson(start[:, None] * np.exp(growth[:, None] * t))
    desk.write("d.csv", pd.DataFrame({"place": np.repeat(np.arange(100), 8), "day": np.tile(t, 100), "y": y.ravel()}))
    found = desk.run("""data d = read("d.csv") |> series(time = day, by = [place])
model m = equations(start ~ lognormal(1, 0.7), growth ~ normal(0.1, 0.1), observed ~ poisson(start * exp(growth * t)))
goal g = regress(target = d.y, models = [m], test = none)""")["g"]["estimates"]
    truth = np.where(found.term == "start", start[found.place.astype(int)], growth[found.place.astype(int)])
    assert len(found) == 200 and 0.9 <= ((found.lower < truth) & (truth < found.upper)).mean() <= 0.99
