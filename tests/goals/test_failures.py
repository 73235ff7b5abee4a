"""One model's failed fit stays its own."""

import numpy as np
import pandas as pd

from tests.conftest import rows, series

CROSSING = [5, 3, -4, 6, 2, 8, -1, 4, 7, 3, 5, 6]


def test_the_others_finish_and_the_summary_says_which_model_is_lost(desk):
    spec = desk.write("s.epi", series(CROSSING) + "goal g = forecast(target = d.y, models = [gm, drift])")
    assert "gm could not be fitted, and has no test score or final fit" in desk.epidsl("run", spec, "--out", "o").out
    predictions = pd.read_csv("o/g/predictions.csv")
    assert rows(predictions, model="gm").predicted.isna().all() and rows(predictions, model="drift").predicted.notna().all()
    assert "gm" not in set(pd.read_csv("o/g/metrics.csv").model)


def test_a_baseline_stands_in_at_some_origins_but_never_for_a_whole_forecast(desk):
    y = [*range(10, 27), -40, -41, -42]
    predictions = rows(
        desk.run(series(y) + "goal g = forecast(target = d.y, models = [gm, drift])")["g"]["predictions"], model="gm"
    )
    assert rows(predictions, part="test").fallback.tolist() == [False] * 7 + [True]
    assert np.isnan(rows(predictions, part="future").predicted.item())


def test_if_every_listed_model_fails_the_run_is_an_error(desk):
    assert "E502" in desk.refused(series(CROSSING) + "goal g = forecast(target = d.y, models = [gm])")


def test_in_regress_too(desk):
    spec = "data d = table(x = 1..20, y = -30..-11)\nmodel good = linear(inputs = [x])\nmodel bad = log(offset = 0) |> good\n"
    result = desk.run(spec + "goal g = regress(target = d.y, models = [bad, good])")
    assert set(result["g"]["metrics"].model) == {"good", "mean"} and result.findings["g"][-1].startswith(
        "bad could not be fitted"
    )
    assert "E502" in desk.refused(spec + "goal g = regress(target = d.y, models = [bad])")


def test_a_tested_model_that_the_newest_values_throw_off_gets_a_stand_in(desk):
    y = [*np.random.default_rng(0).poisson(50, 18), 10**4, 10**8]
    result = desk.run(series(y) + "goal g = forecast(target = d.y, models = [linear(lags = 1)], test = last(2), horizon = 2)")
    assert rows(result["g"]["predictions"], model="linear", part="future").fallback.all()
    assert any("runs away" in note.message for note in result.diagnostics)
