import hashlib

import pandas as pd
import pytest

from epidsl.common.diagnostics import SpecError
from epidsl.data import NeedsResults

A = 'table(k = ["b", "a", "b", none], x = [1, 2, none, 8])'


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("filter(x > 1)", "k,x / a,2 / ,8"),
        ("filter(x > 9) |> summarize(n = count(), s = sum(x))", "n,s / 0,"),
        ("filter(x > 9) |> summarize(by = [k], n = count())", "k,n"),
        ("derive(y = x * 2, z = y + 1) |> keep([z, k..x]) |> filter(x == 2)", "z,k,x / 5,a,2"),
        ("rename(x = k, k = x) |> filter(k == 2)", "x,k / a,2"),
        ("summarize(by = [k], n = count(), c = count(x), r = sum(x) / count())", "k,n,c,r / a,1,1,2 / b,2,1,0.5 / ,1,1,8"),
        ("summarize(a = min(x), b = median(x), c = max(x), d = sum(x > 1))", "a,b,c,d / 1,2,8,2"),
        ("summarize(by = [k], columns = [x], stat = max)", "k,x / a,2 / b,1 / ,8"),
        ("summarize(by = [k])", 'k / a / b / ""'),
        ('join(table(k = ["b", "z", none, none], y = 5..8), on = [k])', "k,x,y / b,1,5 / a,2, / b,,5 / ,8,"),
        ('update(table(k = ["b", "a"], x = [0, none]), on = [k])', "k,x / b,0 / a,2 / b,0 / ,8"),
        ('filter(x == 1) |> stack(table(y = [true], x = ["<5"]))', "k,x,y / b,1, / ,<5,true"),
    ],
)
def test_steps(bench, steps, expected):
    assert bench.csv(f"{A} |> {steps}") == expected


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("rename(k = x)", "already has a column `k`"),
        ("keep([x..k])", "comes after"),
        ("summarize(by = [k], k = sum(x))", "two columns `k`"),
        ('join(table(k = ["a", "a"], y = 1..2), on = [k])', "the key a in rows 1, 2"),
        ('join(table(k = ["a"], x = [1]), on = [k])', "both tables have `x`"),
        ('join(table(key = ["a"]), on = [k])', "the other table has no column `k`"),
        ('update(table(k = ["a"], y = [1]), on = [k])', "has no column `y`"),
        ("filter(not is_missing(k)) |> pivot(k, x)", "rows 1, 3 would fill the same cell"),
        ("unpivot(keep = [k], names = k, values = v)", "two columns `k`"),
    ],
)
def test_errors(bench, steps, words):
    assert words in bench.refusal(f"{A} |> {steps}")


@pytest.mark.parametrize(
    ("steps", "severity", "words"),
    [
        ('filter(k != "a")', "warning", "left out 1 row"),
        ('filter(k in ["a", "B"])', "warning", 'no cell of `k` is "B"'),
        ('join(table(k = ["a"], y = [1]), on = [k])', "warning", "3 of 4 rows: b, (empty)"),
        ('update(table(k = ["z"], x = [1]), on = [k])', "warning", "no row for 1 key: z"),
        ('stack(table(k = ["Total"], x = [99])) |> summarize(x = sum(x))', "warning", '`k` is "Total"'),
        ("summarize(m = mean(x))", "note", "skipped 1 missing cell"),
    ],
)
def test_nothing_is_silent(bench, steps, severity, words):
    bench.table(f"{A} |> {steps}")
    assert words in bench.said(severity)


def test_01_is_not_1_but_an_empty_part_of_a_key_matches(bench):
    other = 'table(k = ["01", "2", "2"], part = [none, none, "p"], y = 1..3)'
    assert bench.csv(f"table(k = [1, 2], part = [none, none]) |> join({other}, on = [k, part])") == "k,part,y / 1,, / 2,,2"


def test_wide_to_long_and_back(bench):
    bench.write("k,1/22/20,1/23/20\na,1,2\nb,,4\n")
    long = 'read("d.csv") |> unpivot(keep = [k], names = day, values = n)'
    assert bench.csv(long) == "k,day,n / a,2020-01-22,1 / a,2020-01-23,2 / b,2020-01-22, / b,2020-01-23,4"
    assert bench.csv(long + " |> pivot(day, n)") == "k,2020-01-22,2020-01-23 / a,1,2 / b,,4"


def test_cleaning_is_fitted_inside_each_group(bench):
    rows = "table(g = [1, 1, 1, 2, 2, 2], x = [1, none, 3, 10, 999, 30], y = [none, none, 5, 1, 2, 3])"
    clean = 'drop_sparse(50%) |> within(table(name = ["x"], low = [none], high = [100])) |> impute(by = mean)'
    assert bench.csv(f"{rows} |> summarize(by = [g], columns = [x, y], stat = sum, clean = {clean})") == "g,x,y / 1,6, / 2,60,6"
    assert "dropped `y` in 1 group" in bench.said() and "filled 2 cells" in bench.said()


def test_neighbors_are_near_in_time(bench):
    bench.write("t,x\n2020-01-01 00:00,100\n2020-01-01 05:00,2\n2020-01-01 06:00,\n")
    steps = "series(time = t, step = none) |> summarize(x = sum(x), clean = impute(by = neighbors(2h)))"
    assert bench.csv(f'read("d.csv") |> {steps}') == "x / 104"


def test_results_are_usable_once_published(bench):
    before = "data s = table(t = 1..9, y = 1..9) |> series(time = t)\ngoal g = forecast(target = s.y, models = [m], horizon = 1)"
    tables = bench.open("g.predictions |> filter(time >= 2020-02)", before + "\nmodel m = naive()")
    with pytest.raises(NeedsResults):
        tables.table(bench.node)
    tables.publish("g", {"predictions": pd.DataFrame({"time": pd.Categorical(["2020-01", "2020-02"]), "n": [1, 2]}, [7, 3])})
    assert tables.table(bench.node).frame.to_dict("list") == {"time": ["2020-02"], "n": [2.0]}


def test_a_declaration_can_read_another_file(bench):
    bench.write("x\n1\n").write("x\n2\n", "new.csv")
    spec = ("raw |> derive(y = x)", 'data raw = read("d.csv")')
    tables = bench.open(*spec, {"raw": bench.folder / "new.csv"})
    assert tables.table(bench.node).frame.y.tolist() == [2]
    assert tables.files == {"new.csv": hashlib.sha256(b"x\n2\n").hexdigest()}
    assert set(tables.loaded()) == {"raw", "d"}
    with pytest.raises(SpecError, match="no file of its own"):
        bench.open(*spec, {"d": bench.folder / "new.csv"})


@pytest.mark.parametrize(
    "table",
    [
        "table(t = [1, 2, 1000000000000], y = 1..3) |> series(time = t, gaps = zero)",
        "table(t = [2020-01-01], y = [1]) |> series(time = t, step = minute, span = 1000..9999, gaps = zero)",
        "table(a = 1..30000, b = 1..30000, c = 1..30000) |> pivot(b, c)",
    ],
)
def test_a_table_past_the_limit_is_refused_before_it_is_made(bench, table):
    assert "cells in a table" in bench.refusal(table)


@pytest.mark.parametrize("cells_at_once", [1, 20, 10**6])
def test_summaries_do_not_depend_on_how_many_are_taken_at_once(desk, monkeypatch, cells_at_once):
    monkeypatch.setattr("epidsl.data.steps.summaries._CELLS_AT_ONCE", cells_at_once)
    rows = "table(k = [1, 1, 2, 2], a = [1, none, 3, 4], b = [5, 6, none, none], d = [2020-01-01, 2020-01-05, none, 2020-01-02])"
    summaries = "n = count(), some = count(b), last = max(d), top = max(a), columns = [a, b], stat = sum"
    found = desk.run(f"goal g = save({rows} |> summarize(by = [k], {summaries}))")["g"]["table"]
    assert found.to_csv(index=False).split() == [
        "k,n,some,last,top,a,b",
        "1.0,2.0,2.0,2020-01-05,1.0,1.0,11.0",
        "2.0,2.0,0.0,2020-01-02,4.0,7.0,",
    ]
