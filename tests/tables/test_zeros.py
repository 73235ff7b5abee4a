"""`gaps = zero` gives the table that the file would have been with its zero rows."""

import numpy as np
import pandas as pd
import pytest

ZERO = 'read("d.csv") |> series(time = t, by = [place], gaps = zero{})'


@pytest.mark.parametrize("seed", range(3))
def test_zero_rows_left_out_give_the_same_table(bench, seed):
    draw = np.random.default_rng(seed)
    places = pd.DataFrame(
        {"place": [*"abc"], "name": ["Aa", "Bb", "Cc"], "size": [52000, 800, 31], "share": [0.2, 0.3, 0.5], "zone": [1, 1, 2]}
    )
    rows = places.merge(pd.DataFrame({"t": range(1, 41)}), how="cross").assign(y=draw.poisson(0.6, 120))
    rows.loc[[0, 39], "y"] = 1
    rows.loc[[40, 41, 118, 119], "y"] = 0
    rows["z"] = draw.binomial(rows.y, 0.3)
    whole, sparse = (bench.write(part.to_csv(index=False)).table(ZERO.format("")) for part in (rows, rows[rows.y > 0]))
    pd.testing.assert_frame_equal(whole.frame, sparse.frame)
    assert not sparse.filled.any()


def test_without_pad_each_series_keeps_its_own_ends(bench):
    bench.write("place,t,y\na,1,1\na,3,2\nb,2,5\n")
    assert bench.csv(ZERO.format(", pad = false")) == "place,t,y / a,1,1 / a,2,0 / a,3,2 / b,2,5"


@pytest.mark.parametrize(
    ("columns", "added"),
    [
        ({"y": [4, 3, 5], "x": [21.5, 22.1, 20.8], "n": [52000] * 3}, "0,,52000"),
        ({"y": [4, 3, 5], "meanTemp": [21, 25, 18], "Population": [900, 1000, 1200]}, "0,,1000"),
        ({"y": [4, 3, 5], "x": [-4, 2, -7], "n": [52000, 52100, 52300]}, "0,,"),
        ({"y": [1, 1, 1], "year": [2020] * 3, "cum_cases": [1, 2, 3]}, "0,,2"),
        ({"cases": [10] * 3, "incidence": [0.4, 0.4, 0.4], "deaths": [1, 0, 2]}, "0,0,0"),
        ({"y": [0.4, 0.1, 0.3], "n": [52000] * 3}, "0,52000"),
        ({"y": [400] * 3}, "0"),
        ({"y": ["04", "<5", "7"], "alarm": [False, True, False], "rural": [True] * 3}, "0,false,true"),
    ],
)
def test_only_counts_are_zero(bench, columns, added):
    bench.write(pd.DataFrame({"place": "a", "t": [1, 2, 4], **columns}).to_csv(index=False))
    assert bench.lines(ZERO.format(""))[3] == f"a,3,{added}"


def test_a_running_total_and_a_steady_reading_are_no_counts(bench):
    new = np.array([1, 3, 2, 6, 1, 4])
    rows = pd.DataFrame({"place": "a", "t": [1, 2, 4, 5, 6, 7], "y": new, "all": new.cumsum(), "T": [21, 23, 22, 25, 22, 20]})
    assert bench.write(rows.to_csv(index=False)).lines(ZERO.format(""))[3] == "a,3,0,4,"
    assert "`T`: missing" in bench.said("warning")


def test_where_no_column_is_plainly_a_count_the_spec_must_say(bench):
    bench.write("place,t,x,y\na,1,0.5,20.5\na,2,0.1,21.5\na,4,0.2,19.5\n")
    assert "`counts = [x]`" in bench.refusal(ZERO.format(""))
    assert bench.lines(ZERO.format(", counts = [x]"))[3] == "a,3,0,"
    assert bench.lines(ZERO.format(", counts = all"))[3] == "a,3,0,0"
    assert "is the time or a key" in bench.refusal(ZERO.format(", counts = [t]"))


def test_later_rows_do_not_change_what_is_a_count(bench):
    rows = pd.DataFrame({"place": "a", "t": [1, *range(3, 41)], "cases": 1, "y": np.arange(39.0) % 5})
    rows.loc[30:, "y"] += 0.5
    assert bench.write(rows.to_csv(index=False)).lines(ZERO.format(""))[2] == "a,2,0,0"


@pytest.mark.parametrize(("origin", "expected"), [(3, [1, 0, 5, 2]), (4, [1, 0, 0, 5, 2, 0]), (5, [1, 0, 0, 0, 5, 2, 0, 7])])
def test_each_version_has_zeros_as_far_as_it_reports(bench, origin, expected):
    bench.write("place,t,seen,y\na,1,2,1\nb,1,2,5\nb,2,3,2\nb,4,5,7\n")
    assert bench.table(ZERO.format(", version = seen"), as_of=origin).frame.y.tolist() == expected


def test_a_declared_zero_is_scored_and_a_carried_value_is_not(desk):
    spec = "data d = table(t = [1, 2, 3, 4, 5, 7], y = 1..6) |> series(time = t, gaps = {})\nmodel m = naive()\n"
    spec += "goal g = forecast(target = d.y, models = [m], horizon = 1, test = last(2))"
    for gaps, scored in (("zero", [6, 7]), ("carry", [7])):
        assert desk.run(spec.format(gaps))["g"]["scores"].query("model == 'm'").time.tolist() == scored


def test_whole_degrees_under_an_unknown_name_do_not_become_zero(bench):
    table = (
        "table(t = [1, 2, 4, 5, 6, 7], ill = [2, 9, 1, 5, 7, 3], swabs = [21, 88, 14, 52, 66, 35], x = [21, 14, 12, 27, 19, 25])"
    )
    assert bench.lines(f"{table} |> series(t, gaps = zero)")[3] == "3,0,0,"
    assert "`x`: missing" in bench.said("warning")
