"""Times that are not quite even, week numbers, and the hints about them, each tested by following it."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from epiweeks import Week

SERIES = 'read("d.csv") |> series(time = t, {})'


def write(bench, times, places="a"):
    return bench.write(pd.DataFrame({"t": times, "place": places, "y": 1}).to_csv(index=False))


def following(table, steps=1):
    return table.layout.calendar.format([table.layout.index.max() + steps])[0]


def offered(refusal, setting):
    return re.search(rf"`({setting} = [^`]*)`", refusal)[1]


@pytest.mark.parametrize("settings", ["", "gaps = zero", "step = week"])
def test_a_weekly_panel_on_several_weekdays_is_weekly(bench, settings):
    saturdays = pd.date_range("2024-01-06", periods=6, freq="7D")
    times = [day + pd.Timedelta(days=late) for late in (0, 0, 1, -1) for day in saturdays]
    table = write(bench, times, np.repeat([*"abcd"], 6)).table(SERIES.format(f"by = [place], {settings}"))
    assert table.frame.t.tolist() == [*saturdays] * 4 and "moved to the nearest week" in bench.said()


def test_a_monthly_panel_on_several_days_is_monthly(bench):
    times = [f"2024-0{month}-{day}" for day in ("01", "15") for month in range(1, 6)]
    table = write(bench, times, np.repeat([*"ab"], 5)).table(SERIES.format("by = [place], gaps = zero"))
    assert len(table) == 10 and following(table) == "2024-06"


@pytest.mark.parametrize(
    ("times", "step", "after"),
    [
        ("2020-01-06 2020-01-13 2020-01-21 2020-01-27 2020-02-03 2020-02-10 2020-02-17", "week", "2020-02-24"),
        ("2020-01-01 2020-02-01 2020-03-02 2020-04-01 2020-05-01", "month", "2020-06"),
        (" ".join(f"2020-01-01T0{hour}:0{2 * (hour == 7)}" for hour in range(8)), "hour", "2020-01-01T08:00"),
    ],
)
def test_the_step_that_a_refusal_offers_works(bench, times, step, after):
    setting = offered(write(bench, times.split()).refusal(SERIES.format("")), "step")
    assert setting == f"step = {step}" and following(bench.table(SERIES.format(setting))) == after


@pytest.mark.parametrize("settings", ["", "step = day", "gaps = zero"])
def test_the_hour_of_a_daily_release_may_move(bench, settings):
    times = [f"2020-10-{20 + day}T{clock}" for day, clock in enumerate(["17:00", "17:00", "18:00", "23:30", "16:45"])]
    table = write(bench, times).table(SERIES.format(settings))
    assert table.written().t.tolist() == [time[:10] for time in times] and table.layout.period == 7


def test_a_step_of_36_hours_is_no_day(bench):
    assert (
        following(write(bench, pd.date_range("2020-01-01", periods=5, freq="36h")).table(SERIES.format(""))) == "2020-01-08T12:00"
    )


WORKDAYS = pd.bdate_range("2024-01-01", "2024-01-26")


@pytest.mark.parametrize("settings", ["", "gaps = missing", "step = workday", "step = none"])
def test_monday_follows_friday(bench, settings):
    table = write(bench, WORKDAYS).table(SERIES.format(settings))
    assert (len(table), following(table), following(table, 6)) == (20, "2024-01-29", "2024-02-05")
    weeks = bench.table(SERIES.format(settings) + " |> resample(every = week, y = sum(y))")
    assert weeks.frame.y.tolist() == [5] * 4


def test_a_working_week_may_have_other_days_and_holidays(bench):
    write(bench, (WORKDAYS - pd.Timedelta(days=1)).delete(7))
    assert "skips 1 workday" in bench.refusal(SERIES.format(""))
    table = bench.table(SERIES.format("gaps = missing"))
    assert (len(table), table.layout.period, following(table)) == (20, 5, "2024-01-28")


@pytest.mark.parametrize("settings", ["gaps = zero", "gaps = carry", "gaps = missing, workdays = false"])
def test_the_spec_can_fill_the_weekends(bench, settings):
    assert following(write(bench, WORKDAYS).table(SERIES.format(settings))) == "2024-01-27"


def test_one_weekend_is_too_few_to_tell(bench):
    setting = offered(write(bench, WORKDAYS[:10]).refusal(SERIES.format("")), "step")
    assert following(bench.table(SERIES.format(setting))) == "2024-01-15"


@pytest.mark.parametrize("settings", ["", "step = day"])
def test_several_rows_a_day_are_sent_to_resample(bench, settings):
    write(bench, ["2020-01-01T17:00", "2020-01-02T17:00", "2020-01-03T09:00", "2020-01-03T18:00", "2020-01-04T17:00"])
    refusal = bench.refusal(SERIES.format(settings))
    assert "`resample`" in refusal and "gaps = zero" not in refusal
    days = bench.table(SERIES.format(offered(refusal, "step")) + " |> resample(every = day, y = sum(y))")
    assert days.frame.y.tolist() == [1, 2, 1] and "left out 1 incomplete day: 2020-01-01" in bench.said()


def test_the_hour_of_a_weekly_release_may_move(bench):
    write(bench, ["2020-01-01T17:03", "2020-01-08T18:00", "2020-01-15T09:00", "2020-01-22T18:00"])
    assert following(bench.table(SERIES.format(""))) == "2020-01-29"


def test_a_saturday_is_no_workday(bench):
    write(bench, [*WORKDAYS, pd.Timestamp("2024-01-13")])
    assert '"2024-01-13" (row 21)' in bench.refusal(SERIES.format("step = workday"))


@pytest.mark.parametrize("gaps", ["error", "zero", "missing"])
@pytest.mark.parametrize("stray", ["2002-09-20", "2021-09-20", "2202-09-20"])
def test_a_mangled_year_is_no_gap(bench, gaps, stray):
    refusal = write(bench, [f"2020-09-{day}" for day in range(10, 20)] + [stray]).refusal(SERIES.format(f"gaps = {gaps}"))
    assert f'"{stray}" (row 11)' in refusal and "gaps = zero" not in refusal


def test_many_dates_of_a_wrong_year_are_no_gap(bench):
    write(bench, [f"{2020 if day < 18 else 2002}-09-{day}" for day in range(10, 24)])
    assert '"2002-09-18" (row 9)' in bench.refusal(SERIES.format("gaps = zero"))


def test_a_year_of_another_era_is_no_gap(bench):
    assert '"2563" (row 3)' in write(bench, [2018, 2019, 2563]).refusal(SERIES.format("gaps = zero"))


def test_a_span_vouches_for_a_far_time(bench):
    refusal = write(bench, [f"2020-09-{day}" for day in range(10, 20)] + ["2021-09-20"]).refusal(SERIES.format(""))
    assert len(bench.table(SERIES.format(offered(refusal, "span") + ", gaps = zero"))) == 376


def test_rare_events_may_be_years_apart(bench):
    times = ["2001-03-01", "2001-03-09", "2001-05-02", "2001-05-03", "2001-09-01", "2001-09-21", "2004-01-07"]
    assert write(bench, times).table(SERIES.format("gaps = zero")).frame.y.sum() == 7


@pytest.mark.parametrize(
    "code", ["2019-KW01", "2019 KW 1", "KW 01/2019", "2019-S01", "2019w1", "2019-01", "1/2019", "2019年第1周"]
)
def test_weeks_as_agencies_write_them(bench, code):
    assert bench.csv(f'table(w = ["{code}"]) |> derive(w = isoweek(w))') == "w / 2018-12-31"


@pytest.mark.parametrize("code", ['"2019-Q1"', '"2019M01"', "2019.1"])
def test_other_codes_are_no_weeks(bench, code):
    assert "not weeks" in bench.refusal(f"table(w = [{code}]) |> derive(w = isoweek(w))")


def test_early_weeks_in_headings_are_no_months(bench):
    long = 'read("d.csv") |> unpivot(keep = [k], names = w, values = y) |> derive(w = isoweek(w))'
    assert bench.write("k,2021-01,2021-02\na,1,2\n").csv(long) == "k,w,y / a,2021-01-04,1 / a,2021-01-11,2"


@pytest.mark.parametrize("cells", ['"28.11.2020", "44164", "44165"', '"2020-11-28", "2020-11-29", "44165"'])
def test_dates_beside_excels_day_numbers(bench, cells):
    assert "`date(t)`" in bench.refusal(f"table(t = [{cells}]) |> series(time = t)")
    assert following(bench.table(f"table(t = [{cells}]) |> series(time = date(t))")) == "2020-12-01"


def test_a_date_may_be_built_from_a_buddhist_year(bench):
    assert bench.csv("table(y = [2563]) |> derive(a = date(y, 3), b = isoweek(y, 2))") == "y,a,b / 2563,2020-03-01,2020-01-06"


def test_week_numbers_agree_with_other_libraries(bench):
    days = [date(year, 12, 24) + timedelta(days) for year in range(1965, 2040) for days in range(16)]
    parts = "derive(a = isoyear(t), b = week(t), c = mmwryear(t), e = epiweek(t)) |> keep([a..e])"
    found = write(bench, days).table(f'read("d.csv") |> {parts}').frame.to_numpy().tolist()
    assert found == [[*day.isocalendar()[:2], *Week.fromdate(day).weektuple()] for day in days]


NEW_YEAR = "table(day = 2024-12-23..2025-01-12)"


@pytest.mark.parametrize(
    "steps",
    [
        "derive(t = isoweek({year}(day), week(day)))",
        "derive(t = isoweek(100 * {year}(day) + week(day)))",
        "derive(y = {year}(day), w = week(day)) |> rename(a = y) |> derive(b = w) |> derive(t = isoweek(a, b))",
        "derive(y = {year}(day), w = week(day)) |> summarize(by = [y, w], n = count())",
        "summarize(by = [day], y = min({year}(day)), w = max(week(day))) |> derive(t = isoweek(y, w))",
        f"join({NEW_YEAR} |> derive(y = {{year}}(day)), on = [day]) |> derive(t = isoweek(y, week(day)))",
    ],
)
def test_a_week_needs_its_own_year(bench, steps):
    for year in ("year", "mmwryear"):
        assert "use `isoyear(day)`" in bench.refusal(f"{NEW_YEAR} |> {steps.format(year=year)}")
    assert len(bench.table(f"{NEW_YEAR} |> {steps.format(year='isoyear')}")) in (3, 21)


@pytest.mark.parametrize(
    "call", ["mmwrweek(isoyear(day), week(day))", "mmwrweek(year(day), epiweek(day))", "mmwrweek(2024, week(day))"]
)
def test_mmwr_weeks_need_mmwr_numbers(bench, call):
    assert "use `mmwryear(day)` with `epiweek(day)`" in bench.refusal(f"{NEW_YEAR} |> derive(t = {call})")


def test_a_file_that_pairs_weeks_with_calendar_years_is_refused(bench):
    bench.write("day,y,w\n2024-12-23,2024,52\n2024-12-30,2024,1\n2025-01-06,2025,2\n")
    assert "isoweek(isoyear(day), week(day))" in bench.refusal('read("d.csv") |> derive(t = isoweek(y, w))')
