import json

import numpy as np
import pandas as pd
import pytest

READ = 'data d = read("d.csv") |> series(time = t, by = [place])\n'


def write(desk, counts, freq="W-MON", start="2015-01-05"):
    counts = np.atleast_2d(counts)
    times = pd.date_range(start, periods=counts.shape[1], freq=freq).strftime("%Y-%m-%d")
    places = np.repeat([f"p{number}" for number in range(len(counts))], len(times))
    desk.write("d.csv", pd.DataFrame({"place": places, "t": np.tile(times, len(counts)), "y": counts.ravel()}))


def spec(settings=""):
    return READ + f"goal g = detect(target = d.y, {settings})\n"


def alarms(desk, settings=""):
    return desk.run(spec(settings))["g"]["alarms"]


def printed(desk, settings=""):
    done = desk.epidsl("run", desk.write("s.epi", spec(settings)), "--out", "out")
    return " ".join((done.out + done.err).split())


def poisson(mean, *shape):
    return np.random.default_rng(0).poisson(mean, shape or None).astype(float)


def test_each_count_gets_the_best_method_that_its_own_history_allows(desk):
    counts = poisson(30, 3, 300)
    counts[1, :120], counts[2, :250] = np.nan, np.nan
    counts[:, -1] = 90
    write(desk, counts)
    found = alarms(desk, "over = last(1)")
    assert list(found) == ["place", "time", "observed", "expected", "threshold", "alarm", "score", "method"]
    assert found.method.tolist() == ["farrington_5y", "farrington_3y", "ears_c2"]
    assert found.alarm.all()
    assert found.score.tolist() == pytest.approx(((90 - found.expected) / (found.threshold - found.expected)).tolist())


def test_one_year_of_data_gets_an_answer_and_is_told_which(desk):
    write(desk, np.append(poisson(30, 51), 90))
    text = printed(desk)
    assert "Alarm in the newest week judged, 2015-12-28: 90 observed" in text
    assert "The method is EARS C2" in text and "no threshold for 9 counts" in text


@pytest.mark.parametrize("method", ["auto", "farrington(years = 2, form = original)", "ears(c3)"])
def test_later_counts_change_no_earlier_verdict(desk, method):
    counts, settings = poisson(8, 2, 200), f"over = 2017-06..2018-03-05, method = {method}"
    write(desk, counts[:, :166])
    before = alarms(desk, settings)
    counts[:, 166:] *= 50
    write(desk, counts)
    pd.testing.assert_frame_equal(alarms(desk, settings), before, check_exact=True)


def test_a_target_made_from_later_counts_is_refused(desk):
    write(desk, poisson(30, 60))
    leaky = 'data raw = read("d.csv")\ndata d = raw |> join(raw |> summarize(by = [place], top = max(y)), on = [place])'
    leaky += " |> derive(z = y / top) |> series(time = t)\ngoal g = detect(target = d.z, over = last(5), method = ears())"
    assert "E40" in desk.refused(leaky)


def test_excluded_years_do_not_lower_the_threshold(desk):
    counts = poisson(100, 470)
    counts[261:365] = poisson(5, 104)
    write(desk, counts)
    settings = "over = 2022-01..2022-12"
    assert alarms(desk, settings).alarm.mean() > 0.5
    found = alarms(desk, f"{settings}, exclude = [2020..2021]")
    assert found.expected.tolist() == pytest.approx([100] * len(found), rel=0.1)
    assert found.alarm.mean() < 0.05 and found.method.iloc[20] == "farrington_7y"
    assert alarms(desk, f"{settings}, exclude = 2020..2021, method = ears()").expected.min() > 85


def test_excluded_times_are_still_judged_and_a_range_outside_the_data_is_told(desk):
    write(desk, np.append(poisson(30, 59), 90))
    text = printed(desk, "over = last(5), exclude = [2016..2016, 2030..2031]")
    assert "Alarm in the newest week" in text and "leaves nothing out in 2030..2031" in text


@pytest.mark.parametrize(("days", "method"), [(1300, "farrington_3y"), (120, "ears_c2_weekday")])
def test_daily_counts_are_compared_with_their_own_weekday(desk, days, method):
    usual = np.resize([200.0, 100, 100, 100, 100, 20, 10], days)
    counts, sunday = poisson(usual), np.flatnonzero(usual == 10)[-1]
    counts[sunday] = 40
    write(desk, counts, "D")
    found = alarms(desk, "over = last(28)")
    assert set(found.method) == {method}
    assert found.expected.tolist() == pytest.approx(usual[-28:].tolist(), rel=0.35)
    assert found.alarm.iloc[sunday - days] and found.alarm.sum() <= 2


def test_monthly_counts_are_compared_with_their_own_season(desk):
    usual = np.resize(100 + 80 * np.sin(np.arange(12) / 12 * 2 * np.pi), 84)
    write(desk, poisson(usual), "MS", "2015-01-01")
    found = alarms(desk, "over = last(12)")
    assert found.expected.tolist() == pytest.approx(usual[-12:].tolist(), abs=20)


def test_min_cases_holds_back_an_alarm(desk):
    write(desk, np.append(np.zeros(280), 4))
    held = alarms(desk, "over = last(1)").iloc[0]
    assert not held.alarm and np.isnan(held.threshold) and np.isnan(held.expected)
    assert alarms(desk, "over = last(1), method = farrington(min_cases = 4)").alarm.item()


def test_a_carried_value_is_not_judged(desk):
    desk.write("d.csv", pd.DataFrame({"t": [*range(1, 30), 31], "y": [5] * 28 + [50, 5]}))
    found = desk.run('data d = read("d.csv") |> series(time = t, gaps = carry)\ngoal g = detect(target = d.y, over = last(3))')
    assert found["g"]["alarms"].alarm.tolist() == [True, False, False]


def test_the_summary_leads_with_this_weeks_alarms_and_chance(desk):
    counts = poisson(50, 30, 60)
    counts[3, -5], counts[7, -1], counts[9, -1], counts[11, -1] = 900, 120, 200, np.nan
    write(desk, counts)
    text = printed(desk, "over = last(10)")
    assert (
        "2016-02-22, there is an alarm in 2 of 29 series: p9, p7. Chance alone would give fewer than 1." in text
        and "would give about" in text
    )
    assert "1 series cannot be judged at 2016-02-22" in text
    table = text[text.index("Alarms, newest first") :]
    assert table.index("p9") < table.index("p7") < table.index("p3")
    assert "Counts against their thresholds" in (desk.folder / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("method = farrington()", "needs 3 years of history"),
        ("method = farrington(years = 2)", "needs 2 years of history"),
        ("method = farrington(window = 26)", "give at most 25"),
        ("method = ears(weekday = true)", "not daily"),
        ("over = 2030..2031", "`over` holds no count"),
        ("exclude = [2015..2016]", "outside `exclude`"),
    ],
)
def test_settings_that_do_not_fit_the_data_are_refused(desk, settings, message):
    write(desk, poisson(30, 60))
    assert message in desk.refused(spec(settings))


def test_data_that_are_not_a_series_of_counts_are_refused(desk):
    write(desk, np.append(poisson(30, 20), -2))
    assert "must be a count, but is -2 at 2015-05-25 in p0" in desk.refused(spec())
    assert "needs a series" in desk.refused('data d = read("d.csv")\ngoal g = detect(target = d.y)')


def test_explain_diff_and_lock(desk):
    write(desk, counts := poisson(30, 2, 270))
    path = desk.write("s.epi", spec("over = last(2)"))
    assert "earlier counts of its own series" in " ".join(desk.epidsl("explain", path).out.split())
    newest = json.loads(desk.epidsl("explain", path, "--plan", "--format", "json").out)["goals"]["g"]["fits"][-1]
    # The newest week is 2020-03-02. The fit leaves out the 26 weeks before it.
    assert (newest["first"], newest["last"], newest["series"]) == ("2015-02-09", "2019-08-26", 2)
    other = desk.write("other.epi", spec("over = last(2), exclude = [2016..2016]"))
    assert "2016..2016" in desk.epidsl("diff", path, other, status=3).out
    desk.epidsl("lock", path)
    desk.epidsl("verify", path)
    counts[0, 100] += 30
    write(desk, counts)
    desk.epidsl("verify", path, status=3)
