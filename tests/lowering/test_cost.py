import tracemalloc

import numpy as np
import pandas as pd
import pytest

from epidsl.common.diagnostics import Code, SpecError
from epidsl.driver import check_data
from epidsl.language.load import load
from epidsl.lowering.cost import Cost, memory_bytes
from epidsl.lowering.route_cost import route_cost


@pytest.fixture(autouse=True)
def eight_gigabytes(monkeypatch):
    monkeypatch.setenv("EPIDSL_MEMORY", "8")


def forecast(desk, model, settings="", series=1, steps=600):
    keys, times = np.indices((series, steps)).reshape(2, -1)
    desk.write("d.csv", pd.DataFrame({"k": keys, "t": times, "y": 5 + np.sin(times)}))
    text = f"""data d = read("d.csv") |> series(time = t, by = k)
goal g = forecast(target = d.y, models = [{model}], test = last(1), {settings})"""
    return check_data(load(desk.write("s.epi", text)).spec)


TOO_LARGE = {
    "ga": ("bp(lags = 3, hidden = [300, 300], init = ga(100000))", {}, "population"),
    "mea": ("bp(lags = 3, hidden = [300, 300], init = mea(100000))", {}, "population"),
    "a tuned member": ("log() |> bp(lags = 3, hidden = [300, 300], init = ga(tune([10, 100000])))", {}, "population"),
    "levenberg": ("bp(lags = 3, hidden = [90, 90], train = levenberg(), pool = true)", {"series": 120}, "adam"),
    "lstm": ("lstm(lags = 300, hidden = [1000], train = adam(batch = 5000), pool = true)", {"series": 10}, "batch"),
    "repeats": ("bp(lags = 3, hidden = [300, 300])", {"settings": "repeats = 100000"}, "repeats"),
    "lags": ("linear(lags = 9000, pool = true)", {"series": 4, "steps": 20000}, "lags"),
}


@pytest.mark.parametrize(("model", "sizes", "remedy"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_what_cannot_fit_in_memory_is_refused_by_check(desk, model, sizes, remedy):
    [error] = [found for found in forecast(desk, model, **sizes).diagnostics if found.severity == "error"]
    assert error.code == Code.LIMIT and "the limit here is 8 GB" in error.message and remedy in error.hint and error.span


def test_more_memory_can_be_stated(desk, monkeypatch):
    monkeypatch.setenv("EPIDSL_MEMORY", "1000")
    assert forecast(desk, TOO_LARGE["ga"][0]).fits["g"]
    monkeypatch.setenv("EPIDSL_MEMORY", "lots")
    with pytest.raises(SpecError, match="not a number"):
        memory_bytes()


def test_a_routes_search_is_sized_as_it_runs(desk):
    desk.write("d.csv", pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["x", "y"]).assign(n=range(100)))
    text = 'goal g = route(sites = read("d.csv"), name = n, position = plane(x, y), depot = 0, method = ga({}, 1))'
    with pytest.raises(SpecError, match="population of 100,000"):
        route_cost(load(desk.write("s.epi", text.format(100_000))).spec.goals["g"], 5000, 1)
    desk.run(text.format(8))
    tracemalloc.start()
    desk.run(spec := desk.write("s.epi", text.format(8000)), jobs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.5 < route_cost(load(spec).spec.goals["g"], 100, 1).working / peak < 2


def test_threads_are_as_many_as_fit_in_memory():
    assert [Cost(working=working).threads(16) for working in (0, 2e9, 7e9)] == [16, 3, 1]
    assert Cost(seconds=5400, working=2e9, kept=1e9).shown(16) == "roughly 30 min and 7.3 GB"
