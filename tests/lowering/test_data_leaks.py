"""Leaks that only the data can show, beside the honest specs that are nearest to them."""

import numpy as np
import pandas as pd
import pytest

from epidsl.data.reading import Reader
from epidsl.driver import check_data
from epidsl.language.load import load
from epidsl.lowering.leaks import rebuilding


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("leaks"), np.random.default_rng(0)
    months = pd.date_range("2015-01-01", periods=48, freq="MS")
    raw = pd.DataFrame({"place": np.repeat(list("abc"), 48), "t": np.tile(months, 3), "y": draw.poisson(30, 144)})
    raw = raw.assign(rain=draw.gamma(2, 9, 144).round(1), pop=np.repeat([51234, 70321, 98765], 48), id=range(144))
    raw["before"] = raw.t - pd.DateOffset(months=1)
    days = pd.date_range("2015-01-01", "2018-12-31")
    cases = pd.DataFrame({"t": draw.choice(days, 3000), "age": draw.integers(1, 90, 3000)})
    releases = [raw[raw.place == "a"].assign(seen=months + pd.DateOffset(months=n), y=raw.y[:48] + 5 * n) for n in range(3)]
    census = [(place, 2015 + n, 1000 + 10 * n) for place in "abc" for n in range(4)]
    files = {
        "raw": raw,
        "copy": raw[["place", "t", "y", "id"]].rename(columns={"y": "n"}),
        "shuffled": raw.sample(frac=1, random_state=1),
        "parts": raw.assign(yr=raw.t.dt.year, mo=raw.t.dt.month)[["place", "yr", "mo", "y"]],
        "wide": raw.pivot(index="place", columns="t", values="y").rename(columns=lambda t: f"{t:%Y-%m}").reset_index(),
        "long": raw.melt(["place", "t"], ["y", "rain"], "what", "value"),
        "weather": pd.DataFrame({"t": months, "temp": draw.normal(12, 6, 48).round(1)}),
        "daily": pd.DataFrame({"t": days, "temp": draw.normal(12, 6, len(days)).round(1)}),
        "weekly": pd.DataFrame({"t": days[2::7], "y": draw.poisson(9, len(days[2::7]))}),
        "places": pd.DataFrame({"place": list("abc"), "size": [5, 7, 9], "seen": ["2014-03-20", "2018-11-20", "2018-12-20"]}),
        "census": pd.DataFrame(census, columns=["place", "year", "size"]),
        "cases": cases.assign(left=cases.t + pd.to_timedelta(draw.integers(0, 60, 3000), "D")),
        "revised": pd.concat(releases)[["t", "seen", "y"]],
        "plain": raw[["id", "place", "y", "rain"]],
        "sparse": raw[raw.y > 30],
    }
    for name, table in files.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def errors(folder, spec):
    (folder / "s.epi").write_text('data raw = read("raw.csv")\ndata plain = read("plain.csv")\n' + spec)
    found = check_data(load(folder / "s.epi").spec).diagnostics
    assert not [d for d in found if "could not be rebuilt" in d.message]
    return [d for d in found if d.severity == "error"]


def shifted(months):
    """Each row moved this many months later, in a way that its lineage does not show."""
    count = f"(12 * year(t) + month(t) - 1 + ({months}))"
    year = f"round({count} / 12 - 0.46)"
    return f"derive(t = date({year}, {count} - 12 * {year} + 1))"


def beside(table, months, column="y", on="place, t"):
    return f"join({table} |> {shifted(months)} |> derive(x = {column}) |> keep([{on}, x]), on = [{on}])"


def by_place(table, summary):
    return f"join({table} |> summarize(by = [place], x = {summary}), on = [place])"


def one_date(column, date="2018-12"):
    return f"join(raw |> filter(t == {date}) |> derive(x = {column}) |> keep([place, x]), on = [place])"


def monthly(time="t", summary="y = count()", file="cases"):
    return f'read("{file}.csv") |> derive(t = date(year({time}), month({time}))) |> summarize(by = [t], {summary})'


def stacked(months):
    moved = f"raw |> {shifted(months)} |> derive(x = y) |> keep([place, t, x])"
    return f"raw |> keep([place, t, y]) |> stack({moved}) |> summarize(by = [place, t], y = sum(y), x = sum(x)) |> {PANEL}"


def in_parts(month):
    moved = f'read("parts.csv") |> derive(mo = {month}, x = y) |> keep([place, yr, mo, x])'
    return f'read("parts.csv") |> join({moved}, on = [place, yr, mo]) |> series(time = date(yr, mo), by = [place])'


def forecast(table, model="linear(lags = 1, inputs = [x])", test="rolling(3, step = 2)", more=""):
    return f"data d = {table}\nmodel m = {model}\ngoal g = forecast(target = d.y, models = [m], horizon = 2, test = {test}{more})"


def known(table):
    return forecast(table, more=", known = [x]")


def regress(table, test="auto", goal="regress", target="y"):
    model = "linear(inputs = [x], pool = true)"
    return f"data d = {table}\nmodel m = {model}\ngoal g = {goal}(target = d.{target}, models = [m], test = {test})"


PANEL, SERIES, REVISED = "series(time = t, by = [place])", "series(time = t)", "series(time = t, version = seen)"
ONE, OTHER = 'raw |> filter(place == "a")', 'raw |> filter(place == "b")'
GLOB, PLAIN_GLOB, COPY, SHUFFLED, WEATHER = (f'read("{name}.csv")' for name in ("ra*", "pla*n", "copy", "shuffled", "weather"))
WIDE = 'read("wide.csv") |> unpivot(keep = [place], names = t, values = y)'
DAILY = f'read("daily.csv") |> {SERIES} |> resample(every = month, temp = max(temp))'
REVERSED = "derive(r = 0 - 12 * year(t) - month(t)) |> series(time = r, by = [place]) |> derive(x = lag(y, 1))"
INLINE = "table(t = 1..12, y = [3, 9, 4, 7, 12, 8, 5, 11, 6, 14, 9, 13])"
BORROWING = "linear(lags = 1, learn_from = [more.y])"

LEAKS = {
    "a key rebuilt with date": forecast(f"raw |> {beside('raw', -1)} |> {PANEL}"),
    "a lag on reversed time": forecast(f"raw |> join(raw |> {REVERSED} |> keep([place, t, x]), on = [place, t]) |> {PANEL}"),
    "reversed time, without a join": forecast(f"raw |> {REVERSED} |> {PANEL}"),
    "by name and by glob": forecast(f"raw |> {by_place(GLOB, 'max(y)')} |> {PANEL}"),
    "a copy under other names": forecast(f"raw |> {by_place(COPY, 'min(n)')} |> {PANEL}"),
    "a copy in another order, as known": known(f"raw |> {beside(SHUFFLED, 0)} |> {PANEL}"),
    "the number of rows in a copy": forecast(f"raw |> {by_place(GLOB, 'count()')} |> {PANEL}"),
    "one date on every row": forecast(f"raw |> {one_date('y')} |> {PANEL}"),
    "one date of another column": forecast(f"raw |> {one_date('rain')} |> {PANEL}"),
    "a date past the goal's rows": forecast(f"raw |> filter(t < 2018) |> {one_date('y')} |> {PANEL}"),
    "one date in the target": forecast(f"raw |> {one_date('y')} |> derive(y = y / x) |> {PANEL}", "drift()"),
    "one date in per": forecast(f"raw |> {one_date('y')} |> {PANEL}", "per(x) |> drift()"),
    "one date chooses the places": forecast(f"raw |> {one_date('y')} |> filter(x > 15) |> {PANEL}", "drift()"),
    "the next value chooses the rows": forecast(
        f"raw |> {beside('raw', -1)} |> filter(x > 20) |> series(time = t, by = [place], gaps = zero)", "drift()"
    ),
    "another place's future": forecast(f"{ONE} |> {beside(OTHER, -1, on='t')} |> {SERIES}"),
    "a threshold on the next value": forecast(f"raw |> {beside('raw', -1, 'y > 10')} |> {PANEL}"),
    "an update": forecast(f"raw |> update(raw |> {shifted(-1)} |> keep([place, t, y]), on = [place, t]) |> {PANEL}", "drift()"),
    "a stack and a summary": forecast(stacked(-1)),
    "a stack and a pivot": forecast(
        f'raw |> derive(k = "y") |> stack(raw |> {shifted(-1)} |> derive(k = "x")) |> rename(v = y) |> keep([place, t, k, v])'
        f" |> pivot(k, v) |> {PANEL}"
    ),
    "stacked in as another place": forecast(
        f'{ONE} |> stack({ONE} |> {shifted(-3)} |> derive(place = "z")) |> {PANEL}', "linear(lags = 1, pool = true)"
    ),
    "a wide file's last column": forecast(
        f'{WIDE} |> join(read("wide.csv") |> derive(x = `2018-12`) |> keep([place, x]), on = [place]) |> {PANEL}'
    ),
    "a wide file, shifted": forecast(f"{WIDE} |> {beside(WIDE, -1)} |> {PANEL}"),
    "a second time column": forecast(
        f"raw |> join(raw |> derive(t = before, x = y) |> keep([place, t, x]), on = [place, t]) |> {PANEL}"
    ),
    "a second time column, renamed": forecast(
        f"raw |> join(raw |> keep([place, before, rain]) |> rename(t = before, x = rain), on = [place, t]) |> {PANEL}"
    ),
    "a year and a month": forecast(in_parts("13 - mo"), test="last(9)"),
    "an inline table": forecast(f"{INLINE} |> join({INLINE} |> derive(t = 13 - t, x = y) |> keep([t, x]), on = [t]) |> {SERIES}"),
    "next month's weather": forecast(f"raw |> {beside(WEATHER, -1, 'temp', 't')} |> {PANEL}"),
    "next month's daily weather": forecast(f"raw |> {beside(DAILY, -1, 'temp', 't')} |> {PANEL}"),
    "next month's count of a line list": forecast(f"{monthly()} |> {beside(monthly(), -1, on='t')} |> {SERIES}"),
    "cases by onset, beside cases by report": forecast(
        f"{monthly('left')} |> join({monthly('t', 'x = count()', 'case*')}, on = [t]) |> {SERIES}", test="last(6)"
    ),
    "the value that decides the label": regress(
        f"raw |> {beside('raw', -1)} |> derive(rises = x > y) |> {PANEL}", goal="classify", target="rises"
    ),
    "last month's count of a line list, as known": known(
        f"{monthly()} |> {beside(monthly(file='case*'), 1, on='t')} |> {SERIES}"
    ),
    "the final version": forecast(
        'read("revised.csv") |> join(read("revised.csv") |> filter(seen - t > 45)'
        f" |> derive(x = y) |> keep([t, x]), on = [t]) |> {REVISED}"
    ),
    "a known lag that is too short": known(f"raw |> {beside(GLOB, 1)} |> {PANEL}"),
    "a borrowed series": f"data more = raw |> {shifted(-3)} |> {PANEL}\n" + forecast(f"{ONE} |> {SERIES}", BORROWING),
    "ranges": f'data limits = {GLOB} |> summarize(low = 0, high = max(rain)) |> derive(name = "rain")\n'
    + forecast(f"raw |> {PANEL}", "linear(lags = 1, inputs = [rain] |> within(limits))"),
    "regress on the next value": regress(f"raw |> {beside('raw', -1, 'rain')} |> {PANEL}"),
    "regress on its own row": regress(f"plain |> join({PLAIN_GLOB} |> derive(x = sqrt(y)) |> keep([id, x]), on = [id])"),
    "regress on a copy's group mean": regress(f"plain |> {by_place(PLAIN_GLOB, 'mean(y)')}"),
    "regress on the row before, shuffled": regress(f"raw |> {PANEL} |> derive(x = lag(y)) |> keep([x, y])", "folds(3)"),
    "classify on its own row": regress(
        f"raw |> derive(high = y > 30) |> {beside(SHUFFLED, 0)} |> {PANEL}", goal="classify", target="high"
    ),
    "held-out places in a national total": regress(
        f"raw |> join(raw |> summarize(by = [t], n = sum(y)), on = [t]) |> {PANEL} |> derive(x = lag(n))", "groups(30%)"
    ),
}

HONEST = {
    "a shifted past": forecast(f"raw |> {beside('raw', 1)} |> {PANEL}"),
    "a shifted past, as known": known(f"raw |> {beside(GLOB, 2)} |> {PANEL}"),
    "the past, by a stack": forecast(stacked(1)),
    "the past, in a wide file": forecast(f"{WIDE} |> {beside(WIDE, 12)} |> {PANEL}"),
    "the month before, within a year": forecast(in_parts("mo + 1")),
    "an early date on every row": forecast(f"raw |> {one_date('y', '2015-01')} |> {PANEL}"),
    "known weather": known(f"raw |> {beside(WEATHER, 0, 'temp', 't')} |> {PANEL}"),
    "known weather, a month ahead": known(f"raw |> {beside('raw', -1, 'rain')} |> {PANEL}"),
    "this month's daily weather": forecast(f"raw |> {beside(DAILY, 0, 'temp', 't')} |> {PANEL}"),
    "known rain in a long table": known(
        f'read("long.csv") |> pivot(what, value) |> join({WEATHER}, on = [t]) |> derive(x = rain + temp) |> {PANEL}'
    ),
    "known rain in a long table, with if": known(
        'read("long.csv") |> summarize(by = [place, t], y = sum(if(what == "y", value, 0)),'
        f' x = sum(if(what == "rain", value, 0))) |> join({WEATHER}, on = [t]) |> {PANEL}'
    ),
    "a known denominator": known(f"raw |> derive(x = rain + 1, y = y / x) |> join({WEATHER}, on = [t]) |> {PANEL}"),
    "a known count of two months ago": known(f"{monthly()} |> {beside(monthly(file='case*'), 2, on='t')} |> {SERIES}"),
    "a population from the last row": forecast(f"raw |> {one_date('pop')} |> {PANEL}"),
    "a static file with a date": forecast(f'raw |> join(read("places.csv"), on = [place]) |> derive(x = size) |> {PANEL}'),
    "the newest census": forecast(
        f'raw |> join(read("census.csv") |> filter(year == 2018), on = [place]) |> derive(x = size) |> {PANEL}', test="last(20)"
    ),
    "each year's census": forecast(
        f'raw |> derive(year = year(t)) |> join(read("census.csv"), on = [place, year]) |> derive(x = size) |> {PANEL}'
    ),
    "a national total": forecast(f"raw |> join(raw |> summarize(by = [t], x = sum(y)), on = [t]) |> {PANEL}"),
    "a national mean over filled rows": 'data s = read("sparse.csv") |> series(time = t, by = [place], gaps = zero)\n'
    + forecast("s |> join(s |> summarize(by = [t], x = sum(y) / count()), on = [t])"),
    "a usual level of earlier years": forecast(
        f"raw |> filter(t >= 2017) |> {by_place(GLOB + ' |> filter(t < 2017)', 'mean(y)')} |> {PANEL}"
    ),
    "times moved for all": forecast(f"raw |> join({WEATHER}, on = [t]) |> {shifted(-2)} |> derive(x = temp) |> {PANEL}"),
    "weeks shared between months": f'data s = read("weekly.csv") |> {SERIES} |> resample(every = month, y = sum(y))\n'
    + forecast(f"s |> {beside('s', 1, on='t')}", test="rolling(12)"),
    "a known number of tests": known(
        f"{monthly(summary='y = count()').replace('|>', '|> filter(age > 50) |>', 1)}"
        f" |> join({monthly(summary='x = count()')}, on = [t]) |> {SERIES}"
    ),
    "revised data": f'data s = read("revised.csv") |> {REVISED}\n' + forecast(f"s |> {beside('s', 1, on='t')}"),
    "borrowed from other places": f'data more = raw |> filter(place != "a") |> {PANEL}\n'
    + forecast(f"{ONE} |> {SERIES}", BORROWING),
    "a label three steps ahead": regress(
        f"{INLINE} |> rename(x = y) |> join({INLINE} |> derive(t = t - 3), on = [t]) |> {SERIES}", "last(3)"
    ),
    "will it rise?": regress(
        f"raw |> {beside('raw', -1)} |> derive(rises = x > y, x = y) |> {PANEL}", goal="classify", target="rises"
    ),
    "regress on the month before": regress(f"raw |> {beside(GLOB, 1)} |> {PANEL}"),
    "held-out places, each on its own past": regress(f"raw |> {beside(GLOB, 1)} |> {PANEL}", "groups(30%)"),
    "an input's group mean": regress(f"plain |> filter(y > 25) |> {by_place('plain', 'mean(rain)')}"),
    "untested": forecast(f"raw |> {beside('raw', -1)} |> {PANEL}", test="none"),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_refused(folder, name):
    assert [error.code for error in errors(folder, LEAKS[name])] == ["E406"]


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_spec_is_accepted(folder, name):
    assert errors(folder, HONEST[name]) == []


def test_the_message_names_the_column_the_origin_and_the_route(folder):
    (error,) = errors(folder, LEAKS["one date of another column"])
    assert error.message.startswith("the input `x` at 2018-06 in a depends on `rain` of raw.csv after the origin 2018-06")
    assert "through `join` at " in error.message and "`known`" in error.hint


def test_a_run_follows_a_leak_through_a_saved_table(desk, folder):
    spec = f'data file = read("raw.csv")\ngoal kept = save(file)\ndata raw = kept.table\n{LEAKS["one date on every row"]}'
    desk.write("raw.csv", (folder / "raw.csv").read_text())
    assert "E406" in desk.refused(spec)


def test_no_file_is_read_twice(folder, monkeypatch):
    paths, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda self, node: paths.append(node.path.text) or read(self, node))
    errors(folder, LEAKS["next month's weather"])
    assert sorted(paths) == ["raw.csv", "weather.csv"]


@pytest.mark.parametrize(
    "step",
    [
        'join(table(place = ["a", "b", "c"], x = 1..3), on = [place])',
        f"join({WEATHER} |> rename(x = temp), on = [t])",
        "join(raw |> summarize(by = [t], x = sum(y)), on = [t])",
    ],
)
def test_steps_that_move_no_value_are_not_rebuilt(folder, monkeypatch, step):
    monkeypatch.delattr(rebuilding.Rebuilt, "stepped")
    spec = f"raw |> {step} |> {PANEL} |> derive(x = x * lag(y))"
    assert errors(folder, forecast(spec)) == []
