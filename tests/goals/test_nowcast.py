"""The `nowcast` goal, on invented reports whose final values are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from epidsl.language.ir.nowcast import ChainLadder, Delays
from epidsl.models.nowcast.chain_ladder import ChainLadderModel, _likeliest_size
from epidsl.models.nowcast.delays import DelayModel
from epidsl.models.nowcast.snapshot import Snapshot
from tests.conftest import rows

REPORTS = 'data d = read("d.csv") |> reports(time = t, reported = r, by = [place], count = n)\n'
SHARES = np.array([0.2, 0.3, 0.2, 0.15, 0.1, 0.05])


def arrivals(sizes, times=90, shares=SHARES, swing=0.5):
    """[series, time, delay]: the new reports of a slow wave."""
    random = np.random.default_rng(0)
    level = (
        np.array(sizes)[:, None] * np.exp(swing * np.sin(np.arange(times) / 12)) * random.gamma(50, 1 / 50, (len(sizes), times))
    )
    return random.poisson(level[..., None] * shares)


def as_table(new):
    place, time, delay = np.nonzero(new)
    table = pd.DataFrame({"place": place, "t": time + 1, "r": time + 1 + delay, "n": new[place, time, delay]})
    return table[table.r <= new.shape[1]]


def nowcast(desk, table, settings=""):
    desk.write("d.csv", table)
    return desk.run(REPORTS + f"goal g = nowcast(target = d.n, max_delay = 5, {settings})")["g"]


def replay(totals, origins, week=1):
    """The default model's outlooks, and the final values [origin, series, age]."""
    model, delays = DelayModel(Delays(), totals, week), totals.shape[2]
    outlooks = [model.outlook(origin, Snapshot.at(totals, origin, delays).standing, 1) for origin in origins]
    return outlooks, np.array([totals[:, origin - np.arange(delays), -1] for origin in origins])


def test_rows_hold_window_sums_as_reported_and_as_they_ended(desk):
    new = arrivals([40, 9], 40)
    found = nowcast(desk, as_table(new), "window = 3, test = rolling(30..30)")
    own = rows(found["predictions"], model="as_reported", part="test").tail(6).set_index("horizon")
    assert own.index.tolist() == [-5, -4, -3, -2, -1, 0] and own.time.tolist() == list(range(25, 31))
    assert own.observed[0] == new[1, 27:30].sum()
    assert own.reported[0] == own.predicted[0] == new[1, 27, :3].sum() + new[1, 28, :2].sum() + new[1, 29, 0]
    future = rows(found["predictions"], model="delays", part="future")
    assert set(future.origin) == {40} and (future["q0.025"] >= future.reported).all()
    assert found["scores"].horizon.min() == -5


def test_the_default_beats_the_baseline_with_honest_intervals(desk):
    found = nowcast(desk, as_table(arrivals([300, 30, 3, 100], swing=0)), "expect = [delays.wis < as_reported.wis / 4]")
    assert found["comparisons"].verdict.tolist() == ["better"]
    tested = rows(found["predictions"], model="delays", part="test").query("horizon > -4")
    assert tested.observed.between(tested["q0.025"], tested["q0.975"]).mean() > 0.9
    assert 0.4 < tested.observed.between(tested["q0.25"], tested["q0.75"]).mean() < 0.75


def test_later_reports_series_and_times_change_no_nowcast(desk):
    table = as_table(arrivals([40, 9], 50)).query("t > 3")
    later = pd.DataFrame({"place": [7, 0], "t": [18, 1], "r": [21, 22], "n": 500})
    changed = pd.concat([table.assign(n=table.n * (1 + (table.r > 20))), later])
    settings = "models = [delays(), chain_ladder()], test = rolling(5..20, step = 5)"
    before, after = (rows(nowcast(desk, one, settings)["predictions"], part="test") for one in (table, changed))
    pd.testing.assert_frame_equal(*(one.drop(columns="observed").reset_index(drop=True) for one in (before, after)))


def test_a_sparse_series_borrows_from_the_others():
    totals = arrivals([500] + [1] * 20, 16, shares=SHARES[::-1]).cumsum(axis=2).astype(float)

    def error(panel):
        return np.abs(DelayModel(Delays(), panel, 1)._fit(15).shares.net[-1, 0] - SHARES[::-1].cumsum()).max()

    assert error(totals) < 0.04 < np.median([error(totals[[series]]) for series in range(1, 21)])


def test_days_without_reports_are_learned():
    new = arrivals([200], 84, shares=np.append(SHARES, [0, 0]))
    for time, delay in np.ndindex(84, 7):
        if (time + delay) % 7 > 4:
            new[:, time, delay + 1] += new[:, time, delay]
            new[:, time, delay] = 0
    outlooks, final = replay(new.cumsum(axis=2).astype(float), range(70, 84), week=7)
    assert np.abs(np.array([one.mean for one in outlooks]) / final - 1)[..., :3].mean() < 0.12


def test_a_backlog_at_the_start_of_an_outbreak_does_not_explode():
    new = np.zeros((1, 14, 13))
    for time in range(2, 12):
        new[0, time, [11 - time, 12 - time, 13 - time]] = 1, 4, 15
    totals = new.cumsum(axis=2)
    reported = Snapshot.at(totals, 13, 13).standing
    models = DelayModel(Delays(), totals, 7), ChainLadderModel(ChainLadder(), totals, 7)
    default, ladder = (model.outlook(13, reported, 1).mean.max() for model in models)
    assert default < 100 and ladder > 1000


@pytest.mark.parametrize("scale", [1, 0.001])
def test_values_that_are_taken_back_are_expected_to_fall(scale):
    totals = scale * np.round(arrivals([1000], 40).sum(axis=2)[..., None] * [1.3, 1.1, 1])
    (outlook,), final = replay(totals, [39])
    assert outlook.mean == pytest.approx(final[0], rel=0.04)
    assert outlook.quantiles(np.array([0.9]))[0, 0, 0] < outlook.reported[0, 0]


def test_data_that_come_out_a_period_late_are_nowcast_to_the_origin():
    totals = arrivals([500], 40).cumsum(axis=2).astype(float)
    totals[..., 0] = np.nan
    (outlook,), final = replay(totals, [39])
    assert outlook.mean == pytest.approx(final[0], rel=0.3)


def test_paths_have_the_outlooks_margins():
    (outlook,), _ = replay(arrivals([300], 40).cumsum(axis=2).astype(float), [39])
    paths, levels = outlook.paths(2000, np.random.default_rng(0)), np.array([0.1, 0.5, 0.9])
    assert np.moveaxis(np.quantile(paths, levels, axis=2), 0, 2) == pytest.approx(outlook.quantiles(levels), rel=0.03)
    assert np.corrcoef(paths[0, :2])[0, 1] == pytest.approx(outlook.correlation, abs=0.08)


def test_the_chain_ladder_by_hand():
    # The factors are 30 / 30 and 5 / 20, so 40%, 80% and 100% are in after each delay.
    totals = np.array([[[10, 20, 25], [20, 40, np.nan], [4, np.nan, np.nan]]])
    second = 0.4 * (4 + 1 - 0.4) / 0.4
    wanted = [4 + second + 0.2 * (4 + second + 1 - 0.8) / 0.8, 40 + 0.2 * (40 + 1 - 0.8) / 0.8, 25]
    assert ChainLadderModel(ChainLadder(), totals, 1).outlook(2, np.array([[4.0, 40, 25]]), 1).mean[0] == pytest.approx(wanted)


def test_the_chain_ladders_size_is_the_likeliest():
    came = stats.nbinom.rvs(4, 4 / 24, size=200, random_state=0)
    best = optimize.minimize_scalar(lambda size: -stats.nbinom.logpmf(came, size, size / (size + 20)).sum(), bounds=(1, 50))
    assert _likeliest_size(np.full((200, 1, 1), 20.0), came[:, None, None]).item() == pytest.approx(best.x, rel=1e-3)


@pytest.mark.parametrize(
    "goal, message",
    [
        ("nowcast(target = d.n, max_delay = 5, models = [ets()])", "cannot be used in `nowcast`"),
        ("nowcast(target = d.n, max_delay = 5, baselines = [naive()])", "as_reported"),
        ("nowcast(target = d.n, max_delay = 5, models = [chain_ladder(5)])", "must hold a time whose value is final"),
        ("nowcast(target = d.n, max_delay = 5, models = [delays(half_life = tune([2, 3]))])", "`tune` cannot be used"),
        ("nowcast(target = d.n, max_delay = 5, window = 50)", "no 50 periods in a row"),
        ("forecast(target = d.n, models = [delays()])", "it works in nowcast"),
    ],
)
def test_what_cannot_work_is_refused(desk, goal, message):
    desk.write("d.csv", as_table(arrivals([40], 30)))
    assert message in desk.refused(REPORTS + "goal g = " + goal)


def test_the_report_says_what_is_left_out(desk):
    desk.write("d.csv", as_table(arrivals([40, 9], 40)))
    spec = desk.write("a.epi", REPORTS + "goal g = nowcast(target = d.n, max_delay = 3)")
    done = desk.epidsl("run", spec, "--out", "out")
    assert "is expected to end at" in done.out and "more than 3 steps late" in done.out + done.err
    assert "Reported so far, and the nowcast" in (desk.folder / "out/report.html").read_text()
