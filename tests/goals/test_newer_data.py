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
