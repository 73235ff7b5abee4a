import numpy as np
import pandas as pd
import pytest

from epidsl.common.diagnostics import SpecError
from epidsl.data.triangle import Triangle
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.tables import TableColumn

CASES = "onset,seen\n2021-03-01,2021-03-01\n2021-03-01,2021-03-03\n2021-03-03,2021-03-05\n"
LISTED = 'read("d.csv") |> reports(time = onset, reported = seen)'
COUNTED = 'read("d.csv") |> reports(time = t, reported = r, count = n)'
NAN = np.nan


def triangle(bench, expression, column, max_delay):
    tables = bench.open(expression)
    return Triangle.of(tables, TableColumn(table=bench.node, column=Column(name=column)), max_delay)


def test_cases_are_counted_by_day_up_to_the_last_report(bench):
    table = bench.write(CASES).table(LISTED)
    assert list(table.frame) == ["onset", "cases"] and table.frame.cases.tolist() == [2, 0, 1, 0, 0]
    assert not table.filled.any() and not bench.said("warning")
    assert len(bench.table(LISTED[:-1] + ", span = 2021-02-28..2021-03-07)")) == 8


def test_an_origin_sees_no_later_report_series_or_time(bench):
    bench.write("t,r,k\n3,3,a\n3,5,a\n1,5,a\n4,5,b\n")
    assert bench.csv('read("d.csv") |> reports(t, r, by = [k])', as_of=4) == "k,t,cases / a,3,1 / a,4,0"


def test_weeks_hold_their_cases_and_reports(bench):
    bench.write("onset,seen\n2021-03-03,2021-03-07\n2021-03-04,2021-03-08\n")
    weekly = LISTED[:-1] + ", step = week)"
    assert bench.csv(weekly) == "onset,cases / 2021-03-01,2 / 2021-03-08,0"
    assert bench.csv(weekly, as_of=pd.Timestamp("2021-03-01")) == "onset,cases / 2021-03-01,1"


def test_a_week_dated_by_its_end_does_not_see_the_next_weeks_reports(bench):
    ends = pd.date_range("2021-03-06", periods=4, freq="7D")
    bench.write(pd.DataFrame({"onset": ends, "seen": ends + pd.Timedelta(days=4)}).to_csv(index=False))
    assert triangle(bench, LISTED, "cases", 1).totals[0, 1:4].tolist() == [[0, 1]] * 3


def test_corrections_take_cases_back_but_not_below_zero(bench):
    bench.write("t,r,n\n1,1,5\n1,2,-2\n2,2,-1\n")
    assert bench.csv(COUNTED) == "t,n / 1,3 / 2,0" and "now counted as 0: 2" in bench.said("warning")
    assert triangle(bench, COUNTED, "n", 1).increments[0, 0].tolist() == [5, -2]


def test_odd_rows_are_named(bench):
    bench.write("t,r,n\n1,1,1\n3,2,2\n9,3,4\n,3,8\n2,,16\n2,3,\n1,3,32\n")
    assert bench.csv(COUNTED) == "t,n / 1,33 / 2,0 / 3,2"
    for remark in ("before their time: 2", "after the last report: 3", "without `t`: 4", "without `r`: 5", "without `n`: 6"):
        assert remark in bench.said("warning")
    assert bench.csv(COUNTED, as_of=2) == "t,n / 1,1 / 2,0"


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [("1,2021-03-01,1", "must hold whole numbers"), (",1,1", "no row has all"), ("5,1,1", "after the last report")],
)
def test_unusable_reports_are_refused(bench, rows, complaint):
    assert complaint in bench.write(f"t,r,n\n{rows}\n").refusal(COUNTED.replace('"d.csv"', '"d.csv", header = 1'))


def test_the_triangle_is_the_same_by_every_route(bench):
    draw = np.random.default_rng(0)
    rows = pd.DataFrame({"k": draw.choice(["a", "b"], 300), "t": draw.integers(1, 9, 300)})
    rows = rows.assign(r=rows.t + draw.integers(0, 4, 300)).query("r <= 8")
    versions = pd.DataFrame(
        [
            (k, t, r, len(rows[(rows.k == k) & (rows.t == t) & (rows.r <= r)]))
            for k in "ab"
            for t in range(1, 9)
            for r in range(t, 9)
        ],
        columns=["k", "t", "r", "cases"],
    )
    expected = versions.assign(d=versions.r - versions.t).pivot(index=["k", "t"], columns="d", values="cases")
    expected = expected.to_numpy()[:, :3].reshape(2, 8, 3)
    bench.write(rows.to_csv(index=False)).write(versions.to_csv(index=False), "v.csv")
    listed = 'read("d.csv") |> reports(t, r, by = [k])'
    for route in (listed, f"{listed} |> derive(x = 1)", 'read("v.csv") |> series(t, by = [k], version = r)'):
        np.testing.assert_array_equal(triangle(bench, route, "cases", 2).totals, expected)
    summed = triangle(bench, f"{listed} |> summarize(by = [t], cases = sum(cases)) |> series(t)", "cases", 2)
    np.testing.assert_array_equal(summed.totals[0], expected.sum(axis=0))
    np.testing.assert_array_equal(summed.as_of(1).totals[0, 1], [expected[:, 1, 0].sum(), NAN, NAN])


def test_the_triangle_does_not_know_what_came_before_the_first_version(bench):
    bench.write("t,r,n\n1,3,10\n2,3,8\n2,4,9\n3,4,5\n")
    found = triangle(bench, 'read("d.csv") |> series(t, version = r, delay = 1)', "n", 1)
    np.testing.assert_array_equal(found.totals[0], [[NAN, 10], [8, 9], [5, NAN]])
    with pytest.raises(SpecError, match="not in a series with versions"):
        triangle(bench, "table(t = 1..3, n = 1..3) |> series(t)", "n", 1)
