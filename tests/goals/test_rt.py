"""The `rt` goal, against direct calculation and simulated epidemics."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import integrate, stats

from benchmarks.rt import SCENARIOS, scores
from epidsl.language.ir.transmission import Gamma
from epidsl.models.renewal.timing import delay_shares, generation_shares, growth_rate, mean_days

SHARES = [0, 0.2, 0.5, 0.3]
READ = 'data d = read("d.csv") |> series(time = date)\n'


def write(desk, cases, every="D", **more):
    desk.write("d.csv", pd.DataFrame({"date": pd.date_range("2024-01-01", periods=len(cases), freq=every), "y": cases, **more}))


def spec(settings="", generation=SHARES, read=READ):
    return f"{read}goal g = rt(target = d.y, generation = {generation}, {settings})"


def estimates(desk, *arguments, **options):
    return desk.run(spec(*arguments, **options))["g"]["estimates"]


def said(desk, text):
    desk.write("spec.epi", text)
    done = desk.epidsl("run", "spec.epi", "--out", "run")
    return " ".join((done.out + done.err).split())


def growing(days, rate=0.05):
    return np.round(500 * np.exp(rate * np.arange(days)))


def r_of(rate):
    return 1 / (np.exp(-rate * np.arange(4)) @ SHARES)


def test_a_gamma_is_shared_linearly_between_days_and_keeps_its_mean():
    density = stats.gamma((1.6 / 1.5) ** 2, loc=1, scale=1.5**2 / 1.6).pdf
    wanted = [integrate.quad(lambda x, k=k: (1 - abs(x - k)) * density(x), max(k - 1, 1), k + 1)[0] for k in range(1, 8)]
    assert generation_shares(Gamma(mean=2.6, sd=1.5))[:8] == pytest.approx([0, *wanted], abs=1e-6)
    assert [mean_days(delay_shares(delay)) for delay in (Gamma(mean=4.3, sd=2), 3, None)] == pytest.approx([4.3, 3, 0])


def test_the_growth_rate_solves_the_euler_lotka_equation():
    rates = np.linspace(-2, 2, 9)
    assert growth_rate(np.array([r_of(rate) for rate in rates]), np.array(SHARES)) == pytest.approx(rates, abs=1e-9)


def test_cori_is_the_gamma_posterior_with_imports_only_as_infectors(desk):
    local, imported = np.random.default_rng(0).poisson([[20], [5]], (2, 15))
    write(desk, local, abroad=imported)
    found = estimates(desk, "imported = abroad, method = cori(4, prior_mean = 2, prior_sd = 1)")
    pressure = sum(SHARES[lag] * (local + imported)[day - lag] for day in range(11, 15) for lag in range(4))
    posterior = stats.gamma(4 + local[11:].sum(), scale=1 / (2 + pressure))
    assert len(found) == 11
    assert found[["mean", "q0.1", "above_1"]].iloc[-1].tolist() == pytest.approx(
        [posterior.mean(), posterior.ppf(0.1), posterior.sf(1)]
    )
    earlier = estimates(desk, "imported = d.abroad, delay = 2, method = cori(4, prior_mean = 2, prior_sd = 1)")
    assert earlier["mean"].tolist() == found["mean"].tolist() and earlier.time.tolist()[2:] == found.time.tolist()[:-2]


@pytest.mark.parametrize("name", ["reports 5 days late", "weekly counts", "imported cases", "superspreading"])
def test_the_default_covers_the_truth(desk, name):
    error, covered, _ = scores(SCENARIOS[name], "renewal()", series=4)
    assert error < 0.1 and covered > 0.88


def test_steady_growth_is_found_despite_weekdays_and_gaps(desk):
    cases = growing(56) * np.tile([3, 1, 1, 1, 1, 0, 0], 8)
    cases[30:33] = np.nan
    write(desk, cases)
    found = estimates(desk)[14:]
    assert found["mean"].tolist() == pytest.approx([r_of(0.05)] * 42, abs=0.02)
    assert found.doubling.median() == pytest.approx(np.log(2) / 0.05, rel=0.05)


def test_weekly_counts_take_a_generation_time_in_days(desk):
    write(desk, growing(84, -0.02).reshape(-1, 7).sum(axis=1), "7D")
    assert estimates(desk).growth.tolist() == pytest.approx([-0.02] * 12, abs=0.004)


def test_a_delay_dates_r_by_infection_and_marks_the_newest_days(desk):
    write(desk, np.append(growing(30), growing(31, -0.05)[1:] * np.exp(0.05 * 29)).round())
    plain, delayed = estimates(desk), estimates(desk, "delay = 6")
    assert (plain["mean"] > 1).sum() - (delayed["mean"] > 1).sum() == 6
    assert delayed.partial.tolist() == [False] * 54 + [True] * 6 and not plain.partial.any()


def test_few_cases_are_said_to_leave_the_prior(desk):
    write(desk, [3, 2, 1, 1] + [0] * 40)
    assert "mostly the prior" in said(desk, spec())
    newest = pd.read_csv("run/g/estimates.csv").iloc[-1]
    assert newest.few_cases and newest["q0.025"] < 0.5 and newest["q0.975"] > 1.2


def test_a_series_is_estimated_alone_and_one_without_cases_is_named(desk):
    def panel(**places):
        days = pd.date_range("2024-01-01", periods=20)
        desk.write("d.csv", pd.concat(pd.DataFrame({"place": name, "date": days, "y": y}) for name, y in places.items()))

    read = READ.replace("date)", "date, by = [place])")
    panel(south=growing(20))
    alone = estimates(desk, read=read)
    panel(east=0, north=growing(20, -0.1), south=growing(20))
    text = said(desk, spec(read=read))
    assert "no estimate for east" in text and "1 growing, 1 declining" in text and "Growing: south" in text
    assert_frame_equal(estimates(desk, read=read)[20:].reset_index(drop=True), alone)


@pytest.mark.parametrize("method", ["renewal()", "cori(3)"])
def test_a_nowcast_removes_the_false_decline_and_widens_the_interval(desk, method):
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=50)
    late = random.poisson(300 * random.dirichlet([4, 8, 8, 8], 40))
    reports = [(days[day], days[day + lag], late[day, lag]) for day in range(40) for lag in range(4) if day + lag < 40]
    desk.write("d.csv", pd.DataFrame(reports, columns=["date", "seen", "y"]))
    results = desk.run(f"""data d = read("d.csv") |> reports(time = date, reported = seen, count = y)
goal now = nowcast(target = d.y, max_delay = 3, test = none)
goal raw = rt(target = d.y, generation = {SHARES}, method = {method})
goal g = rt(target = now, generation = {SHARES}, method = {method})""")
    raw, found = results["raw"]["estimates"], results["g"]["estimates"]
    width = found["q0.975"] - found["q0.025"]
    assert raw["mean"].iloc[-1] < 0.9 and found["q0.025"].iloc[-1] < 1 < found["q0.975"].iloc[-1]
    assert width.iloc[-1] > 1.3 * width.iloc[-10]
    assert any("may be incomplete" in entry.message for entry in results.diagnostics)


@pytest.mark.parametrize(
    ("cases", "every", "text", "message"),
    [
        ([5] * 9, "D", spec(generation=[0.5, 0.5]), "starts at day 0"),
        ([5] * 9, "D", spec(generation=[0, 0.5, 0.2]), "add up to 0.7"),
        ([5] * 9, "D", spec("delay = [0.2, 0.2]"), "add up to 0.4"),
        ([5] * 9, "7D", spec(generation="gamma(0.5, 0.2)"), "also for weekly counts"),
        ([5] * 9, "7D", spec("method = cori()"), "needs daily counts"),
        ([5] * 9, "MS", spec(), "a period here is a month"),
        ([5, -1, 5], "D", spec(), "is -1 at 2024-01-02"),
        ([0] * 9, "D", spec(), "from the first case on"),
        ([5, None] + [5] * 9, "D", spec("method = cori()"), "none at 2024-01-02"),
        ([5] * 9, "D", spec() + f"\ngoal h = rt(target = g, generation = {SHARES})", "not a `nowcast` goal"),
        ([5] * 9, "D", READ + "goal g = forecast(target = d.y, models = [renewal()], horizon = 1)", "needs `generation`"),
    ],
)
def test_unusable_input_is_refused(desk, cases, every, text, message):
    write(desk, cases, every)
    assert message in desk.refused(text)


def test_an_estimate_that_rests_on_later_counts_is_no_input_of_their_forecast(desk):
    write(desk, growing(30))
    uses = """
data both = d |> join(g.estimates |> series(time = time) |> rename(date = time), on = [date])
goal f = forecast(target = both.y, models = [linear(lags = 1, inputs = [growth])], horizon = 1)"""
    assert "E404" in desk.refused(spec() + uses) and "E404" in desk.refused(spec("method = cori(), delay = 2") + uses)
    desk.epidsl("check", desk.write("plain.epi", spec("method = cori()") + uses))


def forecast(desk, horizon):
    goal = f"goal g = forecast(target = d.y, models = [renewal({SHARES})], horizon = {horizon}, test = none)"
    rows = desk.run(READ + goal)["g"]["predictions"]
    return rows[(rows.model == "renewal") & (rows.part == "future")]


def test_a_forecast_continues_growth_and_weekdays(desk):
    cases = (growing(45) * np.resize([1.4, 1.2, 1.1, 1, 1, 0.8, 0.5], 45)).round()
    write(desk, cases[:38])
    assert forecast(desk, 7).predicted.tolist() == pytest.approx(cases[38:], rel=0.05)


def test_a_forecast_of_sparse_counts_stays_small(desk):
    write(desk, [2, 0, 1, 0, 0, 0, 1] + [0] * 12)
    assert forecast(desk, 7)["q0.975"].max() <= 3
