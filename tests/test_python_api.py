import html
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import epidsl

GOAL = "goal g = forecast(target = d.y, models = [drift], horizon = 2)\n"
SPEC = 'data d = read("d.csv") |> series(time = month, by = place)\n' + GOAL


@pytest.fixture
def frame():
    months = pd.date_range("2020-01", periods=14, freq="MS")
    return pd.DataFrame({"month": months.repeat(2), "place": ["NA", "b"] * 14, "y": np.arange(28) ** 2 % 17})


FORMS = {
    "plain": lambda f: f,
    "index": lambda f: f.set_index("month"),
    "kept index": lambda f: f.set_index("month", drop=False),
    "series": lambda f: f.set_index(["month", "place"]).y,
    "row numbers": lambda f: f.set_axis(f.index * 3 + 1),
    "categories": lambda f: f.astype("category"),
    "periods": lambda f: f.assign(month=f.month.dt.to_period("M")).set_index("month"),
    "time zone": lambda f: f.assign(month=f.month.dt.tz_localize("Asia/Tokyo")),
    "nullable": lambda f: f.convert_dtypes(),
    "arrow types": lambda f: f.assign(month=f.month.dt.tz_localize("Asia/Tokyo")).convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype(object),
    "sparse": lambda f: f.astype({"y": pd.SparseDtype(float, 0)}),
    "arrow": pa.table,
    "dict": lambda f: f.to_dict("list"),
}
AS_TEXT = {
    "dates": lambda f: f.assign(month=f.month.dt.date),
    "mixed": lambda f: f.assign(y=[str(y) if y % 2 else y for y in f.y], month=f.month.dt.strftime("%Y-%m")),
    "decimals": lambda f: f.assign(y=f.y.map(Decimal), notes=[[1, 2]] * len(f), band=pd.cut(f.y, 2)),
}


@pytest.mark.parametrize("form", FORMS | AS_TEXT)
def test_a_frame_gives_the_result_of_its_file(desk, frame, form):
    desk.write("d.csv", frame)
    expected = desk.run(SPEC)
    (desk.folder / "d.csv").unlink()
    found = desk.run(SPEC, data={"d": (FORMS | AS_TEXT)[form](frame)})
    pd.testing.assert_frame_equal(found["g"]["predictions"], expected["g"]["predictions"])
    if form in FORMS:
        assert found.hashes == epidsl.run(text="goal t = save(d)", data={"d": frame}).hashes


def test_missing_cells_and_odd_labels(desk):
    columns = {
        2020: pd.array([1, None], "Int64"),
        ("a", "b"): pd.array([True, None], "boolean"),
        "year": pd.PeriodIndex(["2020", None], freq="Y"),
        "kind": pd.Categorical(["x", None]),
        "share": np.array([0.1, np.nan], "float32"),
    }
    given = pd.DataFrame(columns, index=["p", "q"])
    table = epidsl.run(text="goal t = save(d)", data={"d": given})["t"]["table"]
    assert table.iloc[0].to_dict() == {"index": "p", "2020": 1, "a_b": True, "year": 2020, "kind": "x", "share": 0.1}
    assert table.iloc[1, 1:].isna().all() and list(given.index) == ["p", "q"]


def test_a_frame_replaces_only_its_own_read(desk):
    desk.write("d.csv", "x\n1\n")
    spec = 'data a = read("d.csv")\ndata b = read("d.csv")\ndata c = a |> stack(b)\ngoal t = save(c)'
    assert desk.run(spec, data={"a": {"x": [5]}})["t"]["table"].x.tolist() == [5, 1]
    assert desk.run(spec, data={"c": {"x": [5]}, "b": {"x": [6]}})["t"]["table"].x.tolist() == [5, 6]
    assert "same `read`" in desk.refused(spec, data={"a": {"x": [5]}, "c": {"x": [6]}})


def test_a_frame_that_nothing_uses_is_an_error(desk, frame):
    assert "did you mean `cases`" in desk.refused('data cases = read("d.csv")\ngoal t = save(cases)', data={"casse": frame})
    assert "has no `read`" in desk.refused("data d = table(x = [1])\ngoal t = save(d)", data={"d": frame})
    with pytest.raises(TypeError, match="must be a data frame"):
        desk.run(SPEC, data={"d": [1, 2]})
    with pytest.raises(TypeError, match="either"):
        epidsl.run()


def test_predict_takes_results_or_a_folder_and_frames_or_files(desk, frame):
    trained = epidsl.run(text=SPEC, data={"d": frame[:24]}, out="out")
    manifest = json.loads((desk.folder / "out/manifest.json").read_text())
    assert manifest["data"] == {"<d>": {"sha256": trained.hashes["<d>"]}}
    in_memory = epidsl.predict(trained, data={"d": frame})
    stored = epidsl.predict("out", data={"d": desk.write("new.csv", frame)})
    pd.testing.assert_frame_equal(in_memory["g"]["predictions"], stored["g"]["predictions"])
    assert set(in_memory["g"]["predictions"].time.astype(str).str[:7]) == {"2021-03", "2021-04"}
    assert in_memory.hashes != trained.hashes
    assert "came from a data frame" in desk.epidsl("predict", "out", status=1).err


def test_check_returns_what_it_finds(desk, frame):
    sound = epidsl.check(text=SPEC, data={"d": frame})
    assert sound and sound.fits["g"] > 0 and "no errors" in repr(sound)
    wrong = epidsl.check(text=SPEC.replace("d.y", "d.z"), data={"d": frame})
    assert not wrong and [error.code for error in wrong.errors] == ["E303"] and "<text>:2" in repr(wrong)
    assert epidsl.check(text=SPEC, no_data=True) and not epidsl.check("absent.epi")


def test_a_notebook_shows_the_report_and_text_stays_text(desk, frame):
    results = epidsl.run(text=SPEC, data={"d": frame.assign(place='"><img src=x>' + frame.place)})
    shown = results._repr_html_()
    assert shown.count("<") == 2 and "<svg" in html.unescape(shown) and "<img src=x>" not in html.unescape(shown)
    assert not list(desk.folder.iterdir())


def test_a_set_text_with_a_double_quote_reads_back(desk, frame):
    desk.write("d.csv", frame.assign(place=frame.place + ' "north"'))
    spec = 'param place_name = "b"\ndata d = read("d.csv") |> filter(place == place_name) |> series(time = month)\n' + GOAL
    trained = desk.run(spec, set={"place_name": 'b "north"'}, out="out")["g"]["predictions"].query("part == 'future'")
    assert epidsl.predict("out")["g"]["predictions"].predicted.tolist() == trained.predicted.tolist()


GUEST = """
import json, os, sys, warnings
import jax, numpy as np, pandas as pd, pyarrow as pa, scipy.linalg, threadpoolctl
from jax._src import compilation_cache
import epidsl

def state():
    return {
        "jax": repr((jax.config.values, compilation_cache._cache, jax.numpy.ones(1).dtype)),
        "warnings": repr(warnings.filters),
        "recursion": sys.getrecursionlimit(),
        "environment": dict(os.environ),
        "files": [os.getcwd(), os.listdir()],
        "arrow": [pa.default_memory_pool().backend_name, pa.cpu_count()],
        "threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"],
        "random": np.random.get_state()[1].tolist(),
    }

before = state()
frame = pd.DataFrame({"t": range(30), "y": np.sin(range(30)) + 5})
spec = '''data d = given |> series(time = t)
goal g = forecast(target = d.y, models = [bp(lags = 1), arima], repeats = 1, test = last(1), quantiles = [])'''
for _ in range(2):
    results = epidsl.run(text=spec, data={"given": frame}, cache=False)
results._repr_html_(), epidsl.predict(results, data={"given": frame}), epidsl.check(text=spec, data={"given": frame})
print(json.dumps([before, state()]))
"""


def test_the_callers_process_is_left_as_it_was(desk):
    done = subprocess.run([sys.executable, "-c", GUEST], capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    before, after = json.loads(done.stdout)
    assert after == before


def test_a_study_with_a_sweep_is_saved_locked_and_predicted(desk, frame):
    template = 'param source = "d.csv"\ndata d = read(source) |> series(time = month, by = place)\n'
    template += (
        "model ar = linear(lags = each(1..2))\ngoal g = forecast(target = d.y, models = [ar], test = last(1), quantiles = [])"
    )
    desk.write("t.epi", template), desk.write("d.csv", frame)
    desk.run('study flu = use("t.epi")\nstudy rsv = use("t.epi")', data={"rsv.d": frame[:24]}, out="out")
    later = epidsl.predict("out", data={"rsv.d": frame}, out="later")
    assert {"ar[lags=1]", "ar[lags=2]"} <= set(later["rsv.g"]["predictions"].model) and set(later.hashes) == {"d.csv", "<rsv.d>"}
    assert (desk.folder / "later/flu/g/predictions.csv").is_file()
    desk.epidsl("lock", "spec.epi"), desk.epidsl("verify", "spec.epi", "--tolerance", 0)
    assert "flu.g ar[lags=2] y test mae" in json.loads((desk.folder / "spec.epi.lock").read_text())["results"]
