"""`predict` on a file that is not simply the old one with more rows."""

import numpy as np
import pandas as pd
import pytest

from tests.conftest import rows

T = np.arange(1981, 2021)
DATA = pd.DataFrame({"t": T, "x": 5 + T % 3, "y": 50 + (T - 1980) + T * T % 7})


def trained(desk, model, data=DATA, shape="", goal="forecast(horizon = 2,"):
    desk.write("d.csv", data)
    spec = f'data d = read("d.csv") |> series(time = t{shape})\nmodel m = {model}\n'
    return desk.run(spec + f"goal g = {goal} target = d.y, models = [m], test = none)", out="out")["g"]["predictions"]


def predicted(desk, data, status=0):
    done = desk.epidsl("predict", "out", "--data", f"d={desk.write('new.csv', data)}", "--out", "later", status=status)
    return " ".join(done.err.split()), None if status else rows(pd.read_csv("later/g/predictions.csv"), model="m")


@pytest.mark.parametrize("model", ["linear(lags = 3)", "gm()", "diff() |> mean()", "linear(lags = 1, inputs = [trend()])"])
def test_recent_rows_give_the_same_forecast(desk, model):
    before = rows(trained(desk, model), model="m", part="future")
    assert predicted(desk, DATA[-3:])[1].predicted.tolist() == pytest.approx(before.predicted.tolist())


@pytest.mark.parametrize(
    ("model", "cause"),
    [("ago() |> linear(lags = 1)", "starts elsewhere"), ("gm(inputs = [x])", "as far back"), ("linear(lags = 4)", "as far back")],
)
def test_a_model_that_reads_rows_which_the_file_leaves_out_says_so(desk, model, cause):
    trained(desk, model)
    assert cause in predicted(desk, DATA[-3:], status=1)[0]


def test_a_series_that_was_negative_in_training_may_still_be_forecast_so(desk):
    trained(desk, "drift()", DATA.assign(y=2000 - T))
    assert predicted(desk, pd.DataFrame({"t": [2021, 2022], "y": [2, 1]}))[1].predicted.tolist() == [0, -1]


def test_missing_and_new_series_are_named(desk):
    trained(desk, "drift()", pd.concat([DATA.assign(k="a"), DATA.assign(k="b")]), ", by = [k]")
    said, table = predicted(desk, pd.concat([DATA.assign(k="c"), DATA.assign(k="b")]))
    assert set(table.k) == {"b"} and "without a forecast: a" in said and "never seen c" in said


def test_a_regression_for_each_series_refuses_a_new_one(desk):
    trained(desk, "linear(inputs = [x])", pd.concat([DATA.assign(k="a"), DATA.assign(k="b")]), ", by = [k]", "regress(")
    assert "pool = true" in predicted(desk, DATA.assign(k="c"), status=1)[0]


def test_irregular_rows_must_start_where_they_did_for_a_model_that_counts_them(desk):
    trained(desk, "gm()", shape=", step = none")
    assert "starts elsewhere" in predicted(desk, DATA[5:], status=1)[0]


def test_a_forecast_of_dates_that_were_trained_on_is_called_out(desk):
    trained(desk, "drift()")
    assert "have seen dates" in predicted(desk, DATA[:-1])[0]


def test_arima_does_not_invent_an_input_that_has_no_values(desk):
    trained(desk, "arima(order = [0, 1, 0], inputs = [x])")
    assert "lacks an input" in predicted(desk, DATA.assign(x=np.nan), status=1)[0]


def run_then_predict(desk, steps, goal, old, new):
    """The model's predictions for the new file, and the warnings."""
    desk.write("d.csv", old)
    desk.run(f'data d = read("d.csv") |> {steps}\n{goal}', out="out")
    return predicted(desk, new)[::-1]


DRIFT = "model m = drift()\ngoal g = forecast(target = d.y, models = [m], test = none)"
LINE = "model m = linear(inputs = [x])\ngoal g = regress(target = d.y, models = [m], test = none)"
MONTHS = pd.DataFrame({"day": pd.date_range("2001-01-01", "2004-03-01", freq="MS"), "y": range(100, 139)}).assign(
    year=lambda frame: frame.day.dt.year, month=lambda frame: frame.day.dt.month, season=lambda frame: frame.day.dt.year - 2000
)


@pytest.mark.parametrize(
    "steps",
    [
        "filter(year in 2002..2003) |> series(time = date(year, month))",
        "filter(year in [2002, 2003]) |> series(time = date(year, month))",
        "filter(not (year > 2002)) |> series(time = date(year, month))",
        "series(time = day) |> filter(day < 2003-01-01)",
        "filter(year(day) == 2003) |> series(time = day)",
        "filter(season <= 2 and y > 0) |> series(time = day)",
        "filter(2002 >= year) |> rename(t = day) |> summarize(by = [t], y = sum(y)) |> series(time = t)",
    ],
)
def test_the_end_of_the_training_period_does_not_cut_new_data(desk, steps):
    table, _ = run_then_predict(desk, steps, DRIFT, MONTHS[:36], MONTHS)
    assert table.time.tolist() == ["2004-04"] and table.predicted.item() == pytest.approx(139)


def test_the_start_of_the_training_period_still_holds(desk):
    early = pd.concat([DATA[:1].assign(t=1900), DATA])
    table, _ = run_then_predict(desk, "filter(t in 1985..2006) |> series(time = t)", DRIFT, early[:30], early)
    assert table.time.tolist() == [2021]


@pytest.mark.parametrize("choice", ['kind == "flu"', "age <= 5", "age == 5", "born >= 2000-01-01"])
def test_a_filter_that_chooses_the_quantity_still_applies(desk, choice):
    ours = pd.DataFrame({"t": T, "y": T - 1980, "kind": "flu", "age": 5, "born": "2001-01-01"})
    both = pd.concat([ours, ours.assign(y=1000, kind="rsv", age=70, born="1950-01-01")])
    steps = f"filter({choice} and t <= 2006) |> summarize(by = [t], y = sum(y)) |> series(time = t)"
    table, _ = run_then_predict(desk, steps, DRIFT, both, both)
    assert (table.time.item(), table.predicted.item()) == (2021, pytest.approx(41))


def test_a_choice_of_months_still_applies(desk):
    steps = "filter(month <= 2) |> summarize(by = [year], y = sum(y)) |> series(time = year)"
    table, _ = run_then_predict(desk, steps, DRIFT, MONTHS[:36], MONTHS)
    assert table.predicted.item() == pytest.approx(136 + 137 + 24)


def test_without_new_data_every_filter_applies(desk):
    desk.write("d.csv", DATA)
    desk.run('data d = read("d.csv") |> filter(t <= 2006) |> series(time = t)\n' + DRIFT, out="out")
    desk.epidsl("predict", "out", "--out", "later")
    assert set(pd.read_csv("later/g/predictions.csv").time) == {2007}


def test_a_filter_on_the_values_that_drops_the_newest_rows_is_named(desk):
    _, said = run_then_predict(desk, "filter(y > 0) |> series(time = t)", DRIFT, DATA[:-1], DATA.assign(y=[*DATA.y[:-1], 0]))
    assert "`filter(y > 0)` drops the newest rows" in said


WORKERS = pd.DataFrame({"x": range(1, 11), "y": range(3, 23, 2), "site": "a", "year": 2001, "status": "seen"})


@pytest.mark.parametrize(
    "steps",
    [
        'filter(y > 0 and site == "a")',
        'filter(not is_missing(y)) |> filter(site == "a") |> keep([x, y])',
        'rename(score = y) |> filter(score > 0) |> derive(y = score * 1) |> filter(site == "a")',
        'filter(year <= 2001 and site == "a")',
    ],
)
@pytest.mark.parametrize("target", [{}, {"y": np.nan}], ids=["absent", "empty"])
def test_rows_to_predict_need_no_target(desk, steps, target):
    new = pd.DataFrame({"x": [40, 50, 60], "site": ["a", "a", "b"], "year": 2002, **target})
    assert run_then_predict(desk, steps, LINE, WORKERS, new)[0].predicted.tolist() == pytest.approx([81, 101])


def test_rows_to_classify_need_not_have_the_text_that_the_label_is_made_from(desk):
    old = WORKERS.assign(status=["well", "ill", "well", "well", "ill"] * 2)
    steps, goal = 'filter(status != "lost") |> derive(y = status == "ill")', LINE.replace("regress", "classify")
    assert len(run_then_predict(desk, steps, goal, old, "x\n4\n5\n")[0]) == 2


def test_the_condition_that_parts_training_rows_from_applied_ones_is_not_replayed(desk):
    desk.write("d.csv", WORKERS.assign(status=["seen"] * 8 + ["due"] * 2))
    goal = 'regress(target = (d |> filter(status == "seen")).y, models = [m], apply = d |> filter(status == "due"))'
    desk.run(f'data d = read("d.csv")\nmodel m = linear(inputs = [x])\ngoal g = {goal}', out="out")
    assert predicted(desk, "x,status\n40,due\n")[1].predicted.tolist() == pytest.approx([81])


def test_new_data_replaces_the_first_file_and_not_a_joined_one(desk):
    desk.write("p.csv", "k,year,size\na,2000,10\na,2010,20\n")
    steps = 'join(read("p.csv") |> filter(year == 2000), on = [k]) |> series(time = t)'
    line = pd.DataFrame({"t": T, "y": T - 1980, "k": "a"})
    table, _ = run_then_predict(desk, steps, DRIFT.replace("drift", "per(size) |> drift"), line[:30], line)
    assert table.predicted.item() == pytest.approx(41)


def test_a_goal_without_saved_models_is_named_as_left_out(desk):
    goal = LINE + "\ngoal copy = save(d)\ngoal best = optimize(model = g.m, rows = d, minimize = y, controls = [vary(x, 1..9)])"
    _, said = run_then_predict(desk, "filter(y > 0)", goal, WORKERS, WORKERS)
    assert "`optimize` goal `best` is left out" in said and "`save` goal `copy`" in said


def test_the_summary_leads_with_the_model_that_tested_best(desk):
    desk.write("d.csv", DATA.assign(y=T * 3 + T % 2))
    desk.run('data d = read("d.csv") |> series(time = t)\ngoal g = forecast(target = d.y, models = [mean, drift])', out="out")
    heading = next(line for line in desk.epidsl("predict", "out").out.splitlines() if line.split()[:1] == ["time"])
    assert heading.split()[1] == "drift"


def test_a_copy_of_a_piped_model_inside_another_pipe_is_read_back(desk):
    desk.write("d.csv", DATA)
    models = "model inner = diff() |> linear(lags = 1)\nmodel m = log() |> inner(lags = 2)\n"
    spec = f'data d = read("d.csv") |> series(time = t)\n{models}goal g = forecast(target = d.y, models = [m], test = none)'
    before = rows(desk.run(spec, out="out")["g"]["predictions"], model="m", part="future")
    assert predicted(desk, DATA)[1].predicted.tolist() == pytest.approx(before.predicted.tolist())


def test_new_rows_that_a_remaining_condition_drops_are_counted(desk):
    table, said = run_then_predict(desk, "filter(x < 45)", LINE, WORKERS, "x\n40\n50\n60\n")
    assert len(table) == 1 and "`filter(x < 45)` drops 2 rows of the new data" in said


def test_a_range_of_lines_is_said_to_cut_the_new_file(desk):
    desk.write("d.csv", DATA)
    desk.run('data d = read("d.csv", rows = 2..21) |> series(time = t)\n' + DRIFT, out="out")
    assert "`rows` applies to the new file" in predicted(desk, DATA)[0]
