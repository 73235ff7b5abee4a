"""Over a series, a sum knows whether it is whole."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

# `c` is late at time 3, and `b` is blank at time 2.
AREAS = """place,region,t,y
a,north,1,1
a,north,2,1
a,north,3,1
b,north,1,10
b,north,2,
b,north,3,10
c,south,1,100
c,south,2,100
"""
PANEL = 'read("d.csv") |> series(time = t, by = [place])'
TOTAL = "summarize(by = [t], y = sum(y))"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (TOTAL, "1,111 / 2, / 3,"),
        ("summarize(by = [t], columns = [y], stat = sum)", "1,111 / 2, / 3,"),
        ("summarize(by = [t], y = sum(y), skip_missing = true)", "1,111 / 2,101 / 3,11"),
        ("summarize(by = [t], y = max(y))", "1,100 / 2,100 / 3,10"),
        ("summarize(by = [region, t], y = sum(y))", "north,1,11 / north,2, / north,3,11 / south,1,100 / south,2,100"),
        ("summarize(by = [place], y = sum(y))", "a,3 / b, / c,200"),
        (f"summarize(by = [region, t], y = sum(y)) |> {TOTAL}", "1,111 / 2, / 3,"),
        (f"keep([t, y]) |> {TOTAL}", "1,111 / 2, / 3,"),
        (f"derive(place = region) |> {TOTAL}", "1,111 / 2, / 3,"),
        (f'filter(place != "c") |> {TOTAL}', "1,11 / 2, / 3,11"),
        (f"filter(not is_missing(y)) |> {TOTAL}", "1,111 / 2,101 / 3,"),
        (f"filter(t != 1 or y < 100) |> summarize(by = [region, t], y = sum(y)) |> {TOTAL}", "1,11 / 2, / 3,"),
        ('filter(t < 3) |> summarize(by = [t], y = sum(if(place == "b", none, y)))', "1,101 / 2,101"),
        ("summarize(by = [t], y = sum(if(is_missing(y), 0, y)))", "1,111 / 2,101 / 3,"),
        (f"filter(t > 9) |> {TOTAL}", ""),
    ],
)
def test_a_total_needs_every_series(bench, steps, expected):
    assert " / ".join(bench.write(AREAS).lines(f"{PANEL} |> {steps}")[1:]) == expected


def test_the_warning_names_the_late_series_and_its_hint_works(bench):
    bench.write(AREAS).table(f"{PANEL} |> {TOTAL}")
    assert "3 has no row for c" in bench.said("warning") and "1 group with a missing cell: 2" in bench.said("warning")
    assert bench.csv(f'read("d.csv") |> series(time = t, by = [place], gaps = zero) |> {TOTAL}').endswith("3,11")


def test_a_series_that_begins_later_is_missing_before(bench):
    assert bench.write("place,t,y\na,1,1\na,2,1\nb,2,5\n").csv(f"{PANEL} |> {TOTAL}") == "t,y / 1, / 2,6"


def test_readings_at_times_of_their_own_are_not_expected_of_each_other(bench):
    bench.write("place,t,y\na,1,1\na,5,1\nb,2,5\nc,9,5\n")
    assert bench.csv('read("d.csv") |> series(time = t, by = [place], step = none) |> summarize(y = sum(y))') == "y / 12"


def test_a_plain_table_is_summed_as_it_is_but_a_short_last_date_is_named(bench):
    rows = "".join(f"2020-03-0{day},{place},{day}\n" for day in range(1, 7) for place in "ab")
    assert bench.write(f"t,place,y\n{rows}2020-03-07,a,7\n").csv(f'read("d.csv") |> {TOTAL}').endswith("2020-03-07,7")
    assert "2020-03-07 has 1 row where most dates have 2" in bench.said("warning")
    assert bench.csv(f"{PANEL} |> {TOTAL}").endswith("2020-03-06,12 / 2020-03-07,")


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), min_size=3, max_size=3), st.integers(0, 99))
def test_totals_agree_with_a_wide_table(shared_bench, spans, seed):
    draw = np.random.default_rng(seed)
    cells = [(f"p{place}", t) for place, (start, length) in enumerate(spans) for t in range(start, start + length)]
    rows = pd.DataFrame(cells, columns=["place", "t"]).assign(y=draw.choice([1, 20, 300, np.nan], len(cells)))
    table = shared_bench.write(rows.to_csv(index=False)).table(PANEL.replace("by =", "step = 1, by =") + f" |> {TOTAL}")
    expected = rows.pivot(index="t", columns="place", values="y").sum(axis=1, skipna=False)
    np.testing.assert_array_equal(table.frame.y, expected)


DAYS = "table(t = 2024-01-01..2024-01-14) |> derive(y = if(t == 2024-01-10, none, 100)) |> series(time = t)"


def test_a_week_with_a_blank_day_has_no_sum_but_a_mean(bench):
    assert bench.csv(f"{DAYS} |> resample(every = week, s = sum(y), m = mean(y))").endswith("700,100 / 2024-01-08,,100")
    assert "2024-01-08" in bench.said("warning")
    assert bench.csv(f"{DAYS} |> resample(every = week, s = sum(y), skip_missing = true)").endswith("2024-01-08,600")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("cumsum(y)", "_ 1 3 _ _"),
        ("cumsum(if(is_missing(y), 0, y))", "0 1 3 3 7"),
        ("cumsum(if(t == 4, none, y))", "_ 1 3 _ 7"),
        ("rolling_sum(y, 2)", "_ _ 3 _ _"),
    ],
)
def test_a_running_total_ends_at_a_missing_step(bench, expression, expected):
    table = bench.table(f"table(t = 1..5, y = [none, 1, 2, none, 4]) |> series(time = t) |> derive(z = {expression})")
    assert " ".join("_" if np.isnan(z) else f"{z:g}" for z in table.frame.z) == expected
    assert ("first at 4" in bench.said("warning")) == (expression == "cumsum(y)")


def weekly(first, values):
    days = pd.date_range(first, periods=len(values), freq="7D")
    return pd.DataFrame({"t": days, "y": values}).to_csv(index=False)


@pytest.mark.parametrize(
    ("first", "setting", "starts"),
    [
        ("2023-12-25", "", "2023-12-25"),
        ("2023-12-30", "", "2023-12-24"),
        ("2023-12-31", "", "2023-12-25"),
        ("2023-12-31", "week_ends = saturday", "2023-12-31"),
        ("2023-12-29", "week_ends = friday", "2023-12-23"),
    ],
)
def test_weeks_are_shared_between_months_as_their_days_would_be(bench, first, setting, starts):
    values = np.random.default_rng(0).integers(0, 500, 17)
    steps = f"series(time = t) |> resample(every = month, s = sum(y), m = mean(y), n = count(), top = max(y), {setting})"
    found = bench.write(weekly(first, values)).table(f'read("d.csv") |> {steps}').frame
    days = pd.Series(np.repeat(values, 7), pd.date_range(starts, periods=7 * 17))["2024-01":"2024-03"].resample("MS")
    expected = np.column_stack([days.sum() / 7, days.mean(), days.count() / 7, days.max()])
    np.testing.assert_allclose(found[["s", "m", "n", "top"]], expected)


def test_a_constant_week_gives_months_by_their_length(bench):
    months = 'read("d.csv") |> series(time = t) |> resample(every = month, y = sum({}){})'
    bench.write(weekly("2024-01-01", [70] * 14))
    assert bench.csv(months.format("y", "")) == "t,y / 2024-01,310 / 2024-02,290 / 2024-03,310"
    assert bench.csv(months.format("lag(y)", "")) == "t,y / 2024-01, / 2024-02,290 / 2024-03,310"
    assert bench.csv(months.format("y", ", split_weeks = false")) == "t,y / 2024-01,350 / 2024-02,280 / 2024-03,280"
    bench.write(weekly("2024-01-01", [70] * 4 + [None] + [70] * 9))
    assert bench.csv(months.format("y", "")) == "t,y / 2024-01, / 2024-02, / 2024-03,310"


def test_weeks_that_start_afresh_each_year_are_shared_too(bench):
    days = pd.date_range("2022-11-26", periods=5, freq="7D").append(pd.date_range("2023-01-01", periods=6, freq="7D"))
    bench.write(pd.DataFrame({"t": days, "y": [70] * 4 + [80] + [70] * 6}).to_csv(index=False))
    months = bench.table('read("d.csv") |> series(time = t, step = none) |> resample(every = month, y = sum(y))')
    np.testing.assert_allclose(months.frame.y, [310, 310])
