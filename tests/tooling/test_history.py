import json
import subprocess
from pathlib import Path

import pytest

from epidsl.common.file_names import file_name, goal_path

STUDY = """param ahead = 2
data d = read("d.csv") |> series(time = t)
goal g = forecast(target = d.y, models = [drift], horizon = ahead)
"""
VALUES = [100 + 2 * t for t in range(12)]


def run(desk, out, values=VALUES, spec=STUDY, **options):
    desk.write("d.csv", "t,y\n" + "".join(f"{t},{y}\n" for t, y in enumerate(values, 2001)))
    desk.run(spec, out=out, **options)
    return json.loads((desk.folder / out / "manifest.json").read_text())


def diff(desk, status=3):
    return " ".join(desk.epidsl("diff", "old", "new", status=status).out.split())


def test_a_comment_is_no_change(desk):
    run(desk, "old"), run(desk, "new", spec="# Weekly.\n" + STUDY)
    assert diff(desk, status=0).startswith("No change")


def test_new_data_are_told_from_revised_data(desk):
    run(desk, "old"), run(desk, "new", [*VALUES[:-1], 125, 130])
    shown = diff(desk)
    assert "Changed: the data. Unchanged: the spec, the versions." in shown
    assert "new data for 2013." in shown and "revised values for 2012." in shown and "`d.csv` changed" in shown
    assert "origin moved from 2012 to 2013" in shown and "`naive` moved most at target y, time 2014: from 122 to 130" in shown


def test_the_spec_the_seed_and_the_versions_are_compared(desk):
    run(desk, "old")
    manifest = run(desk, "new", set={"ahead": 1}, seed=7)
    manifest["versions"]["numpy"] = "9.0"
    desk.write("new/manifest.json", json.dumps(manifest))
    shown = diff(desk)
    assert "Changed: the spec, the versions. Unchanged: the data." in shown and "and is 9.0" in shown
    assert "horizon changed from `2` to `1 " in shown and "seed of `g` was 0, and is 7" in shown and "`ahead=1`" in shown


def test_what_is_no_run_is_refused(desk):
    run(desk, "old"), desk.write("new/manifest.json", "[]")
    assert "damaged" in desk.epidsl("diff", "old", "new", status=1).err
    assert "no manifest.json" in desk.epidsl("diff", "old", "absent", status=1).err
    desk.epidsl("diff", "old", "spec.epi", status=2)


def test_a_released_run_can_be_compared(desk):
    released = Path(__file__).parents[1] / "stored/release-0.1.0/run"
    assert desk.epidsl("diff", released, released).out.startswith("No change")


def test_the_manifest_names_the_commit_and_uncommitted_edits(desk):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()

    assert run(desk, "old")["git"] is None
    git("init"), git("add", "spec.epi"), git("commit", "-m", "Add the study")
    assert run(desk, "old")["git"] == {"commit": git("rev-parse", "HEAD"), "uncommitted": False, "edited": []}
    assert run(desk, "new", spec=STUDY + "# Edited.\n")["git"]["uncommitted"]
    assert "uncommitted edits to spec.epi" in diff(desk, status=0)


@pytest.mark.parametrize(
    "goal, path",
    [
        ("flu.outlook", "flu/outlook"),
        ("a.b.g", "a/b/g"),
        ("s[n=[8],f=../a].g", "s[n=[8],f=%2E%2E%2Fa]/g"),
        ("q0.5", "q0%2E5"),
        ("a...", "a/%2E%2E"),
        ("..", "%2E%2E"),
    ],
)
def test_the_folder_of_a_goal(goal, path):
    assert goal_path(goal) == path


def test_long_names_stay_apart_and_fit_a_file_system():
    names = {file_name(f"net[hidden={list(range(count))}]") for count in (80, 81)}
    assert len(names) == 2 and max(map(len, names)) < 250
