import contextlib
import csv
from datetime import date

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from epidsl.calendars.base import Even, Irregular, Monthly
from epidsl.common.diagnostics import SpecError
from epidsl.data import write_csv

quick = settings(derandomize=True, max_examples=20, deadline=None, database=None)
amounts = st.none() | st.integers(-999, 999).map(lambda number: number / 4)


@quick
@given(st.lists(st.tuples(st.text('ab=@-,;"\n é表', max_size=6), st.floats(-1e300, 1e300)), min_size=1, max_size=8))
def test_what_is_written_reads_back_and_holds_no_formula(shared_bench, rows):
    frame = pd.DataFrame([(f"{text}x".strip(), number) for text, number in rows], columns=["k", "n"])
    write_csv(frame, shared_bench.folder / "d.csv")
    with (shared_bench.folder / "d.csv").open(encoding="utf-8", newline="") as file:
        assert not any(row[0].startswith(tuple("=@-")) for row in csv.reader(file))
    assert shared_bench.table('read("d.csv") |> keep([k, n])').frame.to_dict("list") == frame.to_dict("list")


@quick
@given(
    st.lists(st.tuples(st.dates(date(1970, 1, 1), date(2029, 12, 31)), st.integers(0, 10**10)), min_size=1, max_size=6),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"]),
    st.sampled_from([(",", ".,"), (";", ",."), (";", ". "), ("\t", ", "), ("\t", ".,")]),
    st.integers(0, 3),
)
def test_a_local_format_is_read_rightly_or_refused(shared_bench, rows, pattern, locale, decimals):
    delimiter, marks = locale
    local = str.maketrans(".,", marks)
    lines = [f'{day:{pattern}}{delimiter}"{f"{n / 10**decimals:,.{decimals}f}".translate(local)}"' for day, n in rows]
    shared_bench.write("\n".join([f"day{delimiter}n", *lines]))
    try:
        frame = shared_bench.table('read("d.csv") |> derive(day = date(day))').frame
    except SpecError as error:
        assert error.diagnostics[0].code == "E302"
    else:
        assert list(zip(frame.day.dt.date, frame.n, strict=True)) == [(day, n / 10**decimals) for day, n in rows]


PIECES = [*'aab11,,,;\t\n\n\n" .%#-', "\r", "NA", "2020-01-13", "1/2/20", "Total", "1,234", "é", "２", "\0", "sep=", "true"]


@settings(quick, max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.sampled_from(["", "header = none", "header = 2", "rows = 2..3"]))
def test_any_text_gives_a_table_or_a_message(shared_bench, pieces, setting):
    with contextlib.suppress(SpecError):
        table = shared_bench.write("".join(pieces)).table(f'read("d.csv", {setting})')
        assert table.frame.columns.is_unique and len(table.frame) == len(table.rows)


@quick
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 3), amounts), min_size=1, max_size=20))
def test_summaries_agree_with_pandas(shared_bench, rows):
    frame = pd.DataFrame(rows, columns=["k", "j", "x"]).astype({"x": float})
    frame.to_csv(shared_bench.folder / "d.csv", index=False)
    stats = ["mean", "median", "min", "max", "count"]
    ours = shared_bench.table(f'read("d.csv") |> summarize(by = [k, j], {", ".join(f"{s} = {s}(x)" for s in stats)})').frame
    pd.testing.assert_frame_equal(ours, frame.groupby(["k", "j"]).x.agg(stats).reset_index(), check_dtype=False)


@quick
@given(st.dictionaries(st.tuples(st.sampled_from("ab"), st.integers(1, 12)), amounts, min_size=1), st.integers(1, 7))
def test_looking_back_agrees_with_pandas(shared_bench, cells, k):
    shared_bench.write("k,t,x\n" + "".join(f"{key},{t},{'' if x is None else x}\n" for (key, t), x in cells.items()))
    steps = f"series(time = t, by = [k], step = 1, gaps = missing) |> derive(a = lag(x, {k}), b = rolling_sum(x, {k}))"
    frame = shared_bench.table(f'read("d.csv") |> {steps}').frame
    np.testing.assert_array_equal(frame.a, frame.groupby("k").x.shift(k))
    np.testing.assert_array_equal(frame.b, frame.groupby("k").x.rolling(k).sum())


calendars = (
    st.builds(Even, st.sampled_from([3600, 86400, 604800]), st.sampled_from([0, 86400]), st.just(True))
    | st.builds(Monthly, st.sampled_from([1, 3, 12]), st.just(0), st.sampled_from([1, 15, 30, 31]))
    | st.just(Irregular(np.array([0, 7, 16, 23]) * 86400, True))
)


@settings(quick, max_examples=80)
@given(calendars, calendars, st.integers(-100, 100))
def test_calendars_invert_and_never_look_past_an_origin(calendar, other, step):
    position = calendar.positions(np.int64(step))
    assert (calendar.floor(position), calendar.floor(position - 1)) == (step, step - 1)
    assert calendar.times(calendar.last_visible(other, step)) < other.times(step + 1)
