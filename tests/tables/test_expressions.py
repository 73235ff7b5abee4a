from datetime import date, timedelta

import pytest

ROWS = 'table(x = [4, 0, none], t = ["7", "<5", none], d = [2020-03-31, 2021-01-03, none], f = [true, false, none])'


def column(bench, expression, table=ROWS):
    return " ".join(line.replace('""', "_") for line in bench.lines(f"{table} |> derive(y = {expression}) |> keep([y])")[1:])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-x ^ 2 / 8 + 1", "-1 1 _"),
        ("x ^ 0", "1 1 _"),
        ("8 / x", "2 _ _"),
        ("sqrt(x) + abs(-1) + exp(0) + log(1)", "4 2 _"),
        ("min(x, 1) + max(x, 1)", "5 1 _"),
        ("x > 1", "true false _"),
        ("not f", "false true _"),
        ("f or true", "true true true"),
        ("f and false", "false false false"),
        ("f and true", "true false _"),
        ("f * 2", "2 0 _"),
        ("x in [4, 5]", "true false _"),
        ("x in [4, none]", "true false true"),
        ("x not in 1..9", "false true _"),
        ('t in ["<5", 8]', "false true _"),
        ('x == "4"', "true false _"),
        ("is_missing(t)", "false false true"),
        ('if(t == "<5", 2.5, t) * 2', "14 5 _"),
        ('t != "<5" and t > 3', "true false _"),
        ('case(is_missing(x), "unknown", x > 1, "high", "low")', "high low unknown"),
        ("if(x > 1, d, none)", "2020-03-31 _ _"),
        ("number(t)", "7 _ _"),
        ('extract(t, "<([0-9])")', "_ 5 _"),
        ('extract(d, "[0-9]+")', "2020 2021 _"),
        ("d <= 2020-03", "true false _"),
        ("2020-03 < d", "false true _"),
        ("d == 2021", "false true _"),
        ('d == "2020-03-31"', "true false _"),
        ("d in [2020-03, 2019-01-01]", "true false _"),
        ("d - 2020-03-01", "30 308 _"),
        ("d + 1w", "2020-04-07 2021-01-10 _"),
        ("d - x", "2020-03-27 2021-01-03 _"),
        ("max(d, 2020-06-01)", "2020-06-01 2021-01-03 _"),
        ("year(d) * 100 + month(d)", "202003 202101 _"),
        ("week(d)", "14 53 _"),
    ],
)
def test_values(bench, expression, expected):
    assert column(bench, expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("round(2.5)", "3"),
        ("round(-0.5)", "-1"),
        ("round(0.49999999999999994)", "0"),
        ("round(2.675, 2)", "2.68"),
        ("round(1.005, 2)", "1.01"),
        ("round(1250, -2)", "1300"),
        ("date(2020)", "2020-01-01"),
        ('date(2020, "February", 29)', "2020-02-29"),
        ('date("2020", "09")', "2020-09-01"),
        ("date(202003)", "2020-03-01"),
        ("date(20200311)", "2020-03-11"),
        ("date(43901)", "2020-03-11"),
        ("isoweek(2020, 53)", "2020-12-28"),
        ('isoweek("2020-W01")', "2019-12-30"),
        # From the CDC's MMWR week calendars.
        ("mmwrweek(202053)", "2021-01-02"),
        ("mmwrweek(2014, 53)", "2015-01-03"),
        ("mmwrweek(2023, 40)", "2023-10-07"),
    ],
)
def test_rounding_and_dates(bench, expression, expected):
    assert column(bench, expression, "table(x = [1])") == expected


def test_iso_weeks_agree_with_the_standard_library(bench):
    mondays = [date(1999, 1, 4) + timedelta(weeks=week) for week in range(1500)]
    bench.write("code\n" + "".join("{}{:02}\n".format(*day.isocalendar()) for day in mondays))
    assert column(bench, "isoweek(code)", 'read("d.csv")').split() == [str(day) for day in mondays]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("t + 1", ["E304", '"<5" (row 2)', "missing ="]),
        ("t > t", ["E304"]),
        ("xx", ["E303", "did you mean `x`"]),
        ("not x", ["true or false", '"4"']),
        ("d * 2", ["holds dates"]),
        ("x < 2020-01-01", ["where dates are needed"]),
        ("d + 1e300", ["too many days"]),
        ("date(2021, 2, 29)", ["there is no date(2021, 2, 29)"]),
        ('date(2021, "Smarch")', ["Smarch"]),
        ("isoweek(2014, 53)", ["isoweek(2014, 53)", "mmwrweek"]),
        ("mmwrweek(t)", ["not weeks"]),
        ("round(x, 0.5)", ["whole number"]),
        ('extract(t, "(?=a)")', ["pattern"]),
        ("lag(x)", ["E310"]),
    ],
)
def test_errors(bench, expression, words):
    message = bench.refusal(f"{ROWS} |> derive(y = {expression})")
    assert all(word in message for word in words), message


def test_undefined_results_are_reported_unless_a_condition_avoids_them(bench):
    assert column(bench, "log(x)").endswith("_ _") and "in 1 row, left missing: 2" in bench.said("warning")
    assert column(bench, "if(x > 0, 8 / x, 0)") == "2 0 _" and not bench.said("warning")


def test_a_pattern_cannot_hang(bench):
    assert column(bench, 'extract(t, "^(a+)+$")', f'table(t = ["{"a" * 5000}b"])') == "_"


@pytest.mark.parametrize("use", ["filter(x > 1)", "filter(f in x)", "summarize(n = sum(f) * x)"])
def test_a_name_cannot_be_both_a_param_and_a_column(bench, use):
    assert "E306" in bench.refusal(f"{ROWS} |> {use}", "param x = 3")


PANEL = (
    'table(k = ["a", "a", "a", "a", "b", "b"], t = [1, 2, 3, 4, 5, 6], x = [1, 2, 4, 8, 16, 32]) |> series(time = t, by = [k])'
)


@pytest.mark.parametrize(
    ("expression", "expected", "without_step_2"),
    [
        ("lag(x)", "_ 1 2 4 _ 16", "_ _ 4 _ 16"),
        ("lag(x, 2)", "_ _ 1 2 _ _", "_ 1 _ _ _"),
        ("lag(x, 1000000000)", "_ _ _ _ _ _", "_ _ _ _ _"),
        ("diff(x)", "_ 1 2 4 _ 16", "_ _ 4 _ 16"),
        ("cumsum(x)", "1 3 7 15 16 48", "1 5 13 16 48"),
        ("rolling_sum(x, 3)", "_ _ 7 14 _ _", "_ _ _ _ _"),
        ("rolling_mean(x, 2)", "_ 1.5 3 6 _ 24", "_ _ 6 _ 24"),
        ("rolling_mean(x, 1)", "1 2 4 8 16 32", "1 4 8 16 32"),
        ("rolling_sum(x, 8)", "_ _ _ _ _ _", "_ _ _ _ _"),
        ("if(t > 3, lag(x), 0)", "0 0 0 4 _ 16", "0 0 4 _ 16"),
    ],
)
def test_looking_back_counts_steps_within_a_series(bench, expression, expected, without_step_2):
    assert column(bench, expression, PANEL) == expected
    assert column(bench, expression, PANEL + " |> filter(t != 2)") == without_step_2


def test_a_running_total_that_falls_is_reported_with_its_rows(bench):
    totals = "table(t = 2020-01-01..2020-01-04, total = [10, 20, 18, 30]) |> series(time = t)"
    assert column(bench, "diff(total)", totals) == "_ 10 -2 12"
    assert "-2 at 2020-01-03 (row 3)" in bench.said("warning")
    assert column(bench, "max(diff(total), 0)", totals) == "_ 10 0 12"
    assert "(row 3)" in bench.said("note") and not bench.said("warning")


@pytest.mark.parametrize(
    ("cells", "hint", "followed"),
    [
        ("1 ? 3 <5", '`missing = ["?", "<5"]`', 'read("d.csv", missing = ["?", "<5"]) |> derive(y = `a b` + 1)'),
        ("u v u", '`derive(flag = `a b` == "u")`', 'read("d.csv") |> derive(flag = `a b` == "u") |> derive(y = flag + 1)'),
        ("1 " + " ".join(f"<{n}" for n in range(11)), "`number(`a b`)`", 'read("d.csv") |> derive(y = number(`a b`) + 1)'),
    ],
)
def test_the_hint_for_text_among_numbers_works(bench, cells, hint, followed):
    bench.write("k,a b\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells.split())))
    assert hint in bench.refusal('read("d.csv") |> derive(y = `a b` + 1)')
    assert bench.table(followed).frame.y[0] == 2
