import statistics

import pytest

from epidsl.common.diagnostics import SpecError
from epidsl.language.load import load


def test_each_row_can_name_its_file(bench):
    for year in (2020, 2021):
        (bench.folder / str(year)).mkdir()
        bench.write(f"n\n{year}\n", f"{year}/a.csv")
    bench.write("n\n1\n2\n", "2020/b.csv")
    assert bench.csv('read("2020/*.csv", source = file)') == "n,file / 2020,a.csv / 1,b.csv / 2,b.csv"
    assert bench.csv('read("*/a.csv", source = file)') == "n,file / 2020,2020/a.csv / 2021,2021/a.csv"
    assert "already has a column `n`" in bench.refusal('read("2020/a.csv", source = n)')


def test_sort_is_stable_with_missing_cells_last(bench):
    table = "table(x = [2, none, 1, 2], id = 1..4)"
    assert bench.table(f"{table} |> sort(x)").frame.id.tolist() == [3, 1, 4, 2]
    assert bench.table(f"{table} |> sort([x], descending = true)").frame.id.tolist() == [1, 4, 3, 2]
    assert bench.table(f"{table} |> series(id) |> sort(x)").layout is None


def test_sd_and_quantile_agree_with_the_standard_library(bench):
    values = [3, 1, 4, 1, 5, 9, 2, 6]
    row = bench.table(f"table(x = {values}) |> summarize(s = sd(x), low = quantile(x, 0.1), high = quantile(x, 90%))").frame
    deciles = statistics.quantiles(values, n=10, method="inclusive")
    assert row.iloc[0].tolist() == pytest.approx([statistics.stdev(values), deciles[0], deciles[-1]])
    bench.write("data d = table(x = 1..3) |> summarize(q = quantile(x, 90))", "bad.epi")
    with pytest.raises(SpecError, match="a level from 0 to 1"):
        load(bench.folder / "bad.epi")


def test_weekdays_count_from_monday(bench):
    assert bench.csv("table(d = [2024-12-30, 2025-01-05, none]) |> derive(w = weekday(d)) |> keep(w)") == 'w / 1 / 7 / ""'


def test_labels_stand_for_their_key(bench):
    bench.write("t,code,name\n2,1,New\n1,1,Old\n1,2,Twin\n1,3,Twin\n1,4,\n")
    labelled = 'read("d.csv") |> series(t, by = [code], label = name)'
    assert bench.table(labelled).layout.labels == ("New", "Twin (2)", "Twin (3)", "4")
    assert bench.table(f"{labelled} |> filter(code == 3)").layout.labels == ("Twin (3)",)
    bench.write("t,code,age,name\n1,1,old,A\n1,1,young,A\n1,2,old,B\n")
    by_two = 'read("d.csv") |> series(t, by = [age, code], label = name)'
    assert bench.table(by_two).layout.labels == ("old / A", "old / B", "young / A")
