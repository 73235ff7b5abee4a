"""Run folders, saved models and the commands that make and read them."""

import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.conftest import rows

SPEC = """param ahead = 2
data d = read("d.csv") |> series(time = t)
model m = log() |> linear(lags = 1)
goal g = forecast(target = d.y, models = [m], horizon = ahead)
"""


@pytest.fixture
def spec(desk):
    desk.write("d.csv", pd.DataFrame({"t": range(2001, 2021), "y": [100 + 3 * t + t * t % 7 for t in range(20)]}))
    return desk.write("s.epi", SPEC)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def future(folder):
    return rows(pd.read_csv(folder / "g/predictions.csv"), model="m", part="future").reset_index(drop=True)


def test_a_run_writes_its_tables_and_a_manifest_of_what_made_them(desk, spec):
    desk.epidsl("run", spec, "--set", "ahead=3", "--seed", 5)
    (folder,) = (desk.folder / "runs").iterdir()
    manifest = json.loads((folder / "manifest.json").read_text())
    assert sorted([*manifest["outputs"], "manifest.json"]) == sorted(contents(folder))
    assert {"report.html", "g/predictions.csv", "g/scores.csv", "g/metrics.csv", "g/parameters.csv"} <= set(manifest["outputs"])
    assert (manifest["seed"], manifest["format_version"], list(manifest["data"])) == (5, 2, ["d.csv"])
    assert "horizon = 3" in manifest["spec"]["resolved"][-1] and "repeats = 10" in manifest["spec"]["resolved"][-1]
    assert future(folder).time.tolist() == [2021, 2022, 2023]


def test_a_run_replaces_an_earlier_run_and_nothing_else(desk, spec):
    desk.epidsl("run", spec, "--out", "out")
    desk.epidsl("run", spec, "--out", "out", "--set", "ahead=1")
    assert len(future(desk.folder / "out")) == 1
    desk.write("out/g/notes.txt", "mine")
    before = contents(desk.folder)
    for out in ("out", "d.csv", "d.csv/inside", "."):
        desk.epidsl("run", spec, "--out", out, status=2)
    assert contents(desk.folder) == before


def test_a_run_that_cannot_be_written_leaves_the_earlier_one_whole(desk, spec, monkeypatch):
    desk.epidsl("run", spec, "--out", "out")
    before = contents(desk.folder)

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("epidsl.report.html.write_report", full)
    assert "No space left" in desk.epidsl("run", spec, "--out", "out", status=1).err
    assert contents(desk.folder) == before and len(list(desk.folder.iterdir())) == 3


def test_names_cannot_lead_out_of_the_run_folder(desk, spec):
    desk.write("s.epi", SPEC.replace("goal g", "goal `../g`").replace("model m", "model `../../m`").replace("[m]", "[`../../m`]"))
    desk.epidsl("run", spec, "--out", "out")
    assert sorted(path.name for path in desk.folder.iterdir()) == ["d.csv", "out", "s.epi"]
    desk.epidsl("predict", "out", "--out", "again")


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["run", "s.epi", "--jobs", 0],
        ["run", "s.epi", "--set", "behind=1"],
        ["run", "s.epi", "--goal", "h"],
        ["check"],
        ["fly"],
    ],
)
def test_wrong_usage_exits_with_2(desk, spec, arguments):
    assert desk.epidsl(*arguments, status=2).err


def test_a_false_claim_exits_with_3_and_still_writes_the_run(desk, spec):
    desk.write("s.epi", SPEC.replace("horizon = ahead", "horizon = ahead, expect = [m.mae < 0]"))
    assert "m.mae" in desk.epidsl("run", spec, "--out", "out", status=3).out and len(future(desk.folder / "out")) == 2


def test_check_counts_fits_and_never_imports_jax(desk, spec):
    desk.write("s.epi", SPEC.replace("linear(lags = 1)", "ensemble([bp(), lstm(), arima()])"))
    code = "import sys; from epidsl.cli.process import main; sys.exit(main(['check', 's.epi']) or 'jax' in sys.modules)"
    assert " fits" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_an_interrupt_stops_a_compiled_loop_and_leaves_the_earlier_run(desk, spec):
    desk.epidsl("run", spec, "--out", "out")
    desk.write("s.epi", SPEC.replace("linear(lags = 1)", "bp(init = ga(2000, 1000000))"))
    before = contents(desk.folder)
    process = subprocess.Popen(
        [sys.executable, "-m", "epidsl", "run", "s.epi", "--out", "out"],
        stderr=subprocess.PIPE,
        text=True,
        # The child of a background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        time.sleep(5)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "epidsl: stopped\n" and process.returncode == 130
    finally:
        process.kill()
    assert contents(desk.folder) == before


def test_predict_moves_the_origin_without_refitting(desk, spec):
    desk.epidsl("run", spec, "--out", "out")
    spec.unlink()
    desk.write("new.csv", (desk.folder / "d.csv").read_text() + "2021,999\n")
    desk.epidsl("predict", "out", "--data", "d=new.csv", "--out", "later")
    final = rows(pd.read_csv("out/g/parameters.csv"), model="m", origin=2020).set_index("name").value
    ahead = future(desk.folder / "later")
    assert ahead.time.tolist() == [2022, 2023] and (ahead["q0.025"] < ahead.predicted).all()
    assert ahead.predicted[0] == pytest.approx(
        2.718281828459045 ** float(final.intercept) * 1000 ** float(final["lag(y, 1)"]) - 1
    )


def test_predict_applies_a_regression_to_rows_without_a_target(desk):
    desk.write("d.csv", "x,y\n1,3\n2,5\n3,7\n4,9\n")
    desk.run('data d = read("d.csv")\ngoal g = regress(target = d.y, models = [linear(inputs = [x])], test = none)', out="out")
    desk.epidsl("predict", "out", "--data", f"d={desk.write('new.csv', 'x' + chr(10) + '10')}", "--out", "later")
    assert rows(pd.read_csv("later/g/predictions.csv"), model="linear").predicted.tolist() == pytest.approx([21])


@pytest.mark.parametrize(
    ("file", "change", "word"),
    [
        ("manifest.json", lambda text: text[:50], "damaged"),
        ("manifest.json", lambda _: b'{"format": "something else"}', "did not write"),
        ("manifest.json", lambda text: text.replace(b'"format_version": 2', b'"format_version": 9'), "upgrade"),
        ("g/models/m.npz", lambda content: content[:-9], "damaged"),
        ("g/models/m.json", lambda text: text.replace(b'"lags": [1]', b'"lags": [2]'), "damaged"),
    ],
)
def test_a_damaged_or_foreign_run_is_named(desk, spec, file, change, word):
    desk.epidsl("run", spec, "--out", "out")
    desk.write(f"out/{file}", change((desk.folder / "out" / file).read_bytes()))
    assert word in desk.epidsl("predict", "out", status=1).err
