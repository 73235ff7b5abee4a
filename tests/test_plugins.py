"""The example package is laid out in a temporary folder as an installer would, and used by new processes."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pandas as pd
import pytest

from epidsl import plugin
from tests.conftest import ROOT, rows

EXAMPLE = ROOT / "examples/plugin"
SPEC = """data d = read("d.csv") |> series(time = t)
model similar = analogues(window = 2, neighbours = 1)
goal g = forecast(target = d.y, models = [similar], horizon = 2, test = last(2))
"""
# Starting Python is slow, so one process runs several commands.
COMMANDS = """
import contextlib, io, json, sys
from epidsl.cli.process import main

done = []
for command in sys.argv[1:]:
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        done.append([main(command.split()), said.getvalue(), "numpy" in sys.modules])
print(json.dumps(done))
"""


def install(site, version=None):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(EXAMPLE / "epidsl_analogues", site / "epidsl_analogues")
    version = version or project["version"]
    (about := site / f"epidsl_analogues-{version}.dist-info").mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {version}\n")
    ((group, points),) = project["entry-points"].items()
    (about / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{name} = {module}\n" for name, module in points.items()))


def commands(site, *lines):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT)])}
    done = subprocess.run([sys.executable, "-c", COMMANDS, *lines], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def site(desk):
    desk.write("d.csv", pd.DataFrame({"t": range(1, 21), "y": [10, 30, 20, 50] * 5}))
    desk.write("s.epi", SPEC)
    install(folder := desk.folder / "site")
    return folder


def test_a_plugins_model_is_checked_explained_saved_cached_and_locked(desk, site):
    desk.write("new.csv", pd.DataFrame({"t": range(1, 22), "y": [10, 30, 20, 50] * 5 + [10]}))
    desk.write("wrong.epi", SPEC.replace("window", "widow"))
    totals = 'data totals = read("d.csv") |> derive(k = 1) |> summarize(by = k, total = sum(y))\n'
    desk.write(
        "leaky.epi",
        totals + SPEC.replace("|> series", "|> derive(k = 1) |> join(totals, on = k) |> derive(y = y / total) |> series"),
    )
    lines = ["check --no-data wrong.epi", "check leaky.epi", "explain s.epi", "run s.epi --out out", "run s.epi --out out"]
    wrong, leaky, explained, first, again, *rest = commands(
        site, *lines, "predict out --data d=new.csv --out later", "lock s.epi"
    )
    assert wrong[0] == 1 and "did you mean `window`" in wrong[1] and not wrong[2], "no numerical library is loaded"
    assert leaky[0] == 1 and "[E4" in leaky[1]
    assert "stretches to average" in explained[1]
    assert "from the cache" not in first[1] and "from the cache" in again[1]
    assert [status for status, *_ in (first, again, *rest)] == [0] * 4, rest
    assert rows(pd.read_csv("out/g/predictions.csv"), model="similar", part="future").predicted.tolist() == [10, 30]
    assert rows(pd.read_csv("later/g/predictions.csv"), model="similar").predicted.tolist() == [30, 20]
    for stored in ("out/manifest.json", "s.epi.lock"):
        facts = json.loads((desk.folder / stored).read_text())
        assert facts["plugins"] == {"epidsl-analogues": "1.0.0"} and facts["versions"]["epidsl-analogues"] == "1.0.0"

    install(site, "1.1.0")
    upgraded, verified = commands(site, "run s.epi --out other", "verify s.epi")
    assert upgraded[0] == 0 and "from the cache" not in upgraded[1]
    assert verified[0] == 0 and "epidsl-analogues was 1.0.0, and is 1.1.0" in verified[1]

    for command in (["predict", "out"], ["verify", "s.epi"]):
        assert "the plug-in epidsl-analogues 1.0.0, which is not installed" in desk.epidsl(*command, status=1).err
    assert "epidsl-analogues was 1.0.0" in desk.epidsl("diff", "out", "other", status=3).out


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("class Analogues", "import absent\nclass Analogues", "epidsl-analogues 1.0.0 cannot be loaded: ModuleNotFoundError"),
        ('op = "analogues"', 'op = "ets"', "`ets` is defined by both epidsl and the plug-in epidsl-analogues"),
        (".model:", ".modle:", "has no implementation that can be found"),
    ],
)
def test_a_broken_plugin_is_named(site, old, new, message):
    module = site / "epidsl_analogues/__init__.py"
    module.write_text(module.read_text().replace(old, new))
    ((status, said, _),) = commands(site, "check --no-data s.epi")
    assert status == 1 and message in said


def test_every_public_name_exists():
    assert [name for name in plugin.__all__ if not hasattr(plugin, name)] == []
