import numpy as np
import pandas as pd
import pytest

from epidsl.calendars.base import MONDAY, SATURDAY, WEEK, Even, Monthly
from epidsl.language.ir.expressions import Date


def series(times, settings=""):
    quoted = [f'"{time}"' for time in times.split()]
    return f"table(t = [{', '.join(quoted)}], y = 1..{len(quoted)}) |> series(time = t, {settings})"


@pytest.mark.parametrize(
    ("times", "settings", "unit", "period", "following"),
    [
        ("2003 2002 2001", "", "year", None, "2004"),
        ("1 6 11", "", "step", None, "16"),
        ("2001-01-01 2002-01-01", "", "year", None, "2003"),
        ("2001-12-31 2002-12-31", "", "year", None, "2003"),
        ("2020-11 2020-12", "", "month", 12, "2021-01"),
        ("2020-01-31 2020-02-29 2020-03-31", "", "month", 12, "2020-04"),
        ("2020-01-15 2020-02-14 2020-03-16", "step = month", "month", 12, "2020-04"),
        ("2020-01 2020-04", "", "quarter", 4, "2020-07"),
        ("2020-12-21 2020-12-28", "", "week", 52, "2021-01-04"),
        ("2020-01-01 2020-01-15", "", "2-week step", 26, "2020-01-29"),
        ("20200227 20200228", "period = none", "day", None, "2020-02-29"),
        ("2020-01-01T22:00 2020-01-01T23:00", "", "hour", 24, "2020-01-02T00:00"),
        ("2020-01-01 2020-01-08 2020-01-17 2020-01-24", "step = none", "step", 52, "2020-01-31"),
    ],
)
def test_the_step_is_inferred(bench, times, settings, unit, period, following):
    layout = bench.table(series(times, settings)).layout
    assert (layout.calendar.unit, layout.period, *layout.calendar.format([layout.index[-1] + 1])) == (unit, period, following)
    assert (np.diff(layout.index) == 1).all()


@pytest.mark.parametrize(
    ("times", "settings", "words"),
    [
        ("2001 2002 2005", "", "skips 2 years, with a gap at 2003"),
        ("2001 2002 2002", "", "2002 is repeated, in rows 2, 3"),
        ("2001 NA", "", "missing in row 2"),
        ("2001.5", "", "whole numbers"),
        ("202052 202053 202101", "gaps = zero", "isoweek(t)"),
        ("43901 43902", "", "date(t)"),
        ("2020-01-01 soon", "", '"soon"'),
        ("2001 2002", "step = month", "`step` is for dates"),
        ("1 3 6", "step = 2", '"6" (row 3)'),
        ("2020-01-06 2020-01-13 2020-01-20 2020-01-27 2020-02-04", "gaps = zero", "mostly moves by one week"),
        ("2020-01-01 2020-02-01 2020-03-02 2020-04-01 2020-05-01", "gaps = zero", "mostly moves by one month"),
        ("2001 2002", "gaps = zero, span = 2000-01..2003-01", "whole numbers"),
    ],
)
def test_faulty_times(bench, times, settings, words):
    assert words in bench.refusal(series(times, settings))


@pytest.mark.parametrize(
    ("gaps", "values"), [("zero", "0 1 0 2 0 0 0 3"), ("carry", "_ 1 1 2 _ _ _ 3"), ("missing", "_ 1 _ 2 _ _ _ 3")]
)
def test_gaps_and_span_stay_inside_each_series(bench, gaps, values):
    rows = 'table(k = ["b", "a", "a"], t = [2004, 2002, 2004], y = [3, 1, 2])'
    table = bench.table(f"{rows} |> series(time = t, by = [k], gaps = {gaps}, span = 2001..2004)")
    assert " ".join("_" if np.isnan(y) else f"{y:g}" for y in table.frame.y) == values
    assert table.rows.tolist() == [0, 2, 0, 3, 0, 0, 0, 1]
    assert (table.filled == (table.rows == 0)).all() if gaps != "zero" else not table.filled.any()
    assert table.frame.k.tolist() == [*"aaaabbbb"] and table.frame.t.tolist() == [2001, 2002, 2003, 2004] * 2


def test_a_computed_time_is_named_time(bench):
    assert bench.csv('table(y = [2020, 2020], m = ["May", "Apr"]) |> series(time = date(y, m))') == (
        "y,m,time / 2020,Apr,2020-04 / 2020,May,2020-05"
    )


def test_the_layout_follows_later_steps(bench):
    panel = 'table(k = ["a", "b", "b"], t = [1, 1, 2]) |> series(time = t, by = [k])'
    layout = bench.table(panel + ' |> filter(k == "b") |> rename(place = k, day = t)').layout
    assert (layout.time, layout.series.tolist(), layout.key_frame.to_dict("list")) == ("day", [0, 0], {"place": ["b"]})
    assert bench.table(panel + " |> derive(t = -t)").layout is None


def test_rows_ahead_let_lags_fill_in(bench):
    before = 'data s = table(k = ["a", "a", "b"], t = [1, 2, 1], y = [5, 6, 7]) |> series(time = t, by = [k])'
    expected = "k,t,y,z / a,1,5, / a,2,6, / a,3,,5 / b,1,7, / b,2,, / b,3,,7"
    assert bench.csv("s |> derive(z = lag(y, 2))", before, ahead=1) == expected
    assert bench.tables.table(bench.node, ahead=1).filled.tolist() == [False, False, True, False, True, True]


REVISED = "table(t = [1, 1, 2, 2, 3], seen = [2, 4, 2, 3, 3], y = [10, 11, 20, 22, 30])"


@pytest.mark.parametrize(
    ("as_of", "delay", "totals"),
    [(None, 0, [11, 33, 63]), (1, 0, [10, 30]), (2, 0, [10, 30]), (3, 0, [10, 32, 62]), (2, 1, [10, 32, 62])],
)
def test_an_origin_sees_only_the_versions_of_its_day(bench, as_of, delay, totals):
    table = bench.table(f"{REVISED} |> series(time = t, version = seen, delay = {delay}) |> derive(z = cumsum(y))", as_of=as_of)
    assert table.frame.z.tolist() == totals


def test_versions_reach_through_a_join_and_leave_no_notes(bench):
    before = "data r = table(t = [2020-01-04, 2020-01-04, 2020-01-11], seen = [2020-01-07, 2020-01-08, 2020-01-14], x = 1..3)"
    before += " |> series(time = t, version = seen, delay = 3d)\ndata s = table(t = [2020-01-04, 2020-01-11]) |> series(time = t)"
    table = bench.table("s |> derive(one = 1) |> join(r, on = [t])", before, as_of=pd.Timestamp("2020-01-04"), ahead=1)
    assert table.frame.x.fillna(0).tolist() == [1, 0, 0]
    assert bench.tables.is_versioned(bench.node) and "join" not in bench.said()


DAYS = "table(t = 2019-12-28..2020-03-10) |> derive(y = 1) |> series(time = t)"


@pytest.mark.parametrize(
    ("steps", "start"),
    [
        ("resample(every = month, y = sum(y))", "t,y / 2020-01,31 / 2020-02,29"),
        ("resample(every = week, y = sum(y))", "t,y / 2019-12-30,7 / 2020-01-06,7"),
        ("resample(every = week, week_ends = saturday, a = min(t))", "t,a / 2020-01-04,2019-12-29 / 2020-01-11,2020-01-05"),
        (
            "filter(t != 2020-01-09) |> series(time = t, gaps = missing) |> resample(every = month, y = sum(y))",
            "t,y / 2020-02,29",
        ),
        ("filter(t != 2020-01-09) |> series(time = t, gaps = zero) |> resample(every = month, y = sum(y))", "t,y / 2020-01,30"),
        ("series(time = t, step = none) |> resample(every = month, y = sum(y))", "t,y / 2020-01,31 / 2020-02,29"),
    ],
)
def test_resample_keeps_whole_periods(bench, steps, start):
    written = bench.csv(f"{DAYS} |> {steps}")
    assert written.startswith(start) and "2020-03," not in written
    assert "incomplete" in bench.said("warning")


def test_resample_only_coarsens(bench):
    assert "shorter" in bench.refusal(f"{DAYS} |> resample(every = hour, y = sum(y))")
    assert "no effect" in bench.refusal(f"{DAYS} |> resample(every = month, week_ends = friday, y = sum(y))")


YEARS, MONTHS, DAILY = Even(1, 0, False, True), Monthly(1), Even(86400, 0, True)
ISO, MMWR, SUNDAYS = (Even(WEEK, offset, True) for offset in (MONDAY, SATURDAY, 3 * 86400))


def at(calendar, text, end=False):
    return calendar.locate(int(text) if text.isdigit() else Date(text=text), None, end)


def test_a_written_year_or_month_means_all_of_it():
    assert ISO.format([at(ISO, "2020"), at(ISO, "2020", True)]).tolist() == ["2020-01-06", "2020-12-28"]
    assert DAILY.format([at(DAILY, "2020-02", True)]).tolist() == ["2020-02-29"]


@pytest.mark.parametrize(
    ("calendar", "other", "origin", "visible"),
    [
        (MONTHS, DAILY, "2020-03-30", "2020-02"),
        (MONTHS, DAILY, "2020-03-31", "2020-03"),
        (DAILY, MONTHS, "2020-02", "2020-02-29"),
        (DAILY, ISO, "2020-03-02", "2020-03-08"),
        (DAILY, MMWR, "2020-03-07", "2020-03-07"),
        (ISO, MMWR, "2020-03-07", "2020-02-24"),
        (MMWR, ISO, "2020-03-02", "2020-03-07"),
        (SUNDAYS, SUNDAYS, "2020-03-08", "2020-03-08"),
        (SUNDAYS, DAILY, "2020-03-08", "2020-03-01"),
        (DAILY, SUNDAYS, "2020-03-08", "2020-03-08"),
        (YEARS, MONTHS, "2020-11", "2019"),
        (YEARS, MONTHS, "2020-12", "2020"),
        (MONTHS, YEARS, "2020", "2020-12"),
    ],
)
def test_another_calendar_is_seen_only_as_far_as_it_is_over(calendar, other, origin, visible):
    assert calendar.format([calendar.last_visible(other, at(other, origin))])[0] == visible


def test_counts_and_dates_cannot_be_aligned():
    with pytest.raises(ValueError, match="whole numbers"):
        MONTHS.last_visible(Even(1, 0, False), 5)


def test_weeks_do_not_drift_through_the_seasons():
    assert ISO.phase([at(ISO, "1990-01-01"), at(ISO, "2024-01-01")], 52).tolist() == [0, 0]
    assert MONTHS.phase([at(MONTHS, "2020-04")], 12).tolist() == [0.25]
