"""`epidsl export`. Each program is called in one other process, which imports only JAX, and compared with `epidsl predict`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import epidsl
from epidsl.storage.export import export
from tests.conftest import rows, series

_DRAW = np.random.default_rng(0)
_STEPS = np.arange(48)
PANEL = pd.DataFrame(
    {
        "place": np.repeat(["north", "south"], 48),
        "month": np.tile(pd.date_range("2020-01-01", periods=48, freq="MS"), 2),
        "a": _DRAW.uniform(1, 5, 96),
        "b": _DRAW.uniform(1, 5, 96),
        "y": np.tile(100 + 2 * _STEPS + 20 * np.sin(_STEPS * np.pi / 6), 2) * np.repeat([1, 7], 48) + _DRAW.normal(0, 3, 96),
    }
).assign(z=lambda frame: frame.a * frame.b, high=lambda frame: frame.a + _DRAW.normal(0, 1, 96) > 3)
# With `train = none` the weights are random, which tests the arithmetic as well and takes no time.
SPEC = """
data panel = read("old.csv") |> series(time = month, by = [place])
data one = read("./old.csv") |> filter(place == "north") |> series(time = month)
data plain = read("././old.csv")
model twice = residual(log() |> diff() |> linear(lags = 2), bp(lags = 2, train = none))
model pooled = power(0.5)
  |> bp(lags = 2, inputs = [a |> zscore(), season(1), panel_mean()], pool = true, loss = quantile, train = none)
goal many = forecast(target = panel.y, models = [twice, pooled], horizon = 2, test = none, repeats = 3)
model hybrid = residual(gm(), lstm(lags = 3, hidden = [2], train = none))
model blend = ensemble([deseason() |> linear(lags = 2, inputs = [b, trend()]), ago() |> drift()], weights = [2, 1])
goal single = forecast(target = one.y, models = [hybrid, blend], horizon = 2, known = [b], test = none, repeats = 2)
model fitted = residual(log() |> linear(inputs = [a]), bp(inputs = [a, b] |> minmax(), train = none))
goal numbers = regress(target = [plain.y, plain.z], models = [fitted], test = none, repeats = 3)
model chance = ensemble([linear(inputs = [a, place]), bp(inputs = [b], train = none)])
goal classes = classify(target = plain.high, models = [chance], test = none, repeats = 3)
model memory = lstm(inputs = [a, b], lags = 2, hidden = [2], train = none)
goal sequence = regress(target = one.z, models = [memory], test = none, repeats = 2)
"""
CALL = """
import json, sys
import jax, numpy as np
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)
calls = json.load(sys.stdin)
programs = {name: jax.export.deserialize(bytearray(open(f"{name}/predict.jax", "rb").read())) for name in calls}
print(json.dumps({name: programs[name].call(*(np.array(a, float) for a in calls[name])).tolist() for name in calls}))
assert "epidsl" not in sys.modules
"""


def test_programs_predict_newer_data_as_epidsl_does(desk):
    desk.write("old.csv", PANEL.assign(y=PANEL.y.where(PANEL.month < "2023-05")))
    newer = PANEL.assign(y=PANEL.y.where((PANEL.month < "2023-10") & (PANEL.month != "2023-07")), a=PANEL.a + 0.1)
    new = desk.write("new.csv", newer)
    results = desk.run(SPEC, out="run")
    predicted = epidsl.predict("run", data=dict.fromkeys(["panel", "one", "plain"], new))
    calls, expected = {}, {}
    for goal in ("many", "single", "numbers", "classes", "sequence"):
        for model in set(results[goal]["predictions"].model) - {"naive", "seasonal_naive", "mean"}:
            about = export(desk.folder / "run", goal, model, desk.folder / model)
            assert about["program"], about["no_program"]
            table = newer if goal in ("many", "numbers", "classes") else rows(newer, place="north")
            table = table.assign(**{name: table[name].map(codes) for name, codes in about["categories"].items()})
            inputs, shape = table[about["inputs"]].to_numpy(), (2, 48) if goal == "many" else (48,)
            if about["task"] == "forecast":
                first = 0 if about["program"]["first_time"] else 30
                arguments = [table.y.to_numpy().reshape(shape)[..., first:45]]
                arguments += [inputs.reshape(*shape, -1)[..., first:47, :]] if about["inputs"] else []
            else:
                arguments = [inputs]
            calls[model] = [values.tolist() for values in arguments]
            expected[model] = rows(predicted[goal]["predictions"], model=model).predicted.tolist()
    done = subprocess.run([sys.executable, "-c", CALL], input=json.dumps(calls), capture_output=True, text=True, check=True)
    found = json.loads(done.stdout)
    assert len(found) == 7
    for model, values in found.items():
        assert np.isfinite(values).all() and np.ravel(values).tolist() == pytest.approx(expected[model], rel=1e-4), model
    weights = np.load("fitted/weights.npz")
    assert weights["correction.layer1.weights"].shape[:2] == (3, 2) and weights["base.coefficients"].shape == (2, 2)
    assert "correction.north.output.bias" in np.load("twice/weights.npz")


def test_another_model_gets_its_final_parameters_and_the_reason(desk):
    desk.run(series(np.arange(20) ** 1.5 + 10) + "goal g = forecast(target = d.y, models = [ets], test = rolling(2))", out="run")
    assert "There is no program: `ets`" in desk.epidsl("export", "run", "--out", "ets").err
    about = json.loads((desk.folder / "ets/model.json").read_text())
    assert about["program"] is None and about["outputs"] == ["parameters.csv", "weights.npz"]
    assert (about["trained_on"]["first"], about["trained_on"]["last"]) == ("2001", "2020")
    assert pd.read_csv("ets/parameters.csv").origin.unique().tolist() == [2020]
    assert "did you mean `ets`" in desk.epidsl("export", "run", "--model", "etz", "--out", "other", status=1).err


def test_an_export_replaces_only_an_unchanged_export(desk):
    spec = series(range(1, 9)) + "goal g = forecast(target = d.y, models = [seasonal_naive(period = 2)], test = none)"
    desk.run(spec, out="run"), desk.run(spec, out="other")
    for _ in range(2):
        desk.epidsl("export", "run", "--out", "model")
    desk.write("mine/model.json", "{}")
    for out in ("other", "mine", "run/inside", "spec.epi"):
        desk.epidsl("export", "run", "--out", out, status=2)
    desk.epidsl("run", "spec.epi", "--out", "model", status=2)
    edited = desk.write("model/parameters.csv", "my notes")
    desk.epidsl("export", "run", "--out", "model", status=2)
    assert edited.read_text() == "my notes"
