"""Where a spec may read."""

import json
import os

import pytest

SAVE = 'goal g = save(read("{}"))'
PRIVATE = "marker,y\n1,2\n2,4\n3,7\n"


@pytest.fixture
def outside(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("EPIDSL_ALLOW", raising=False)
    folder = tmp_path_factory.mktemp("outside")
    (folder / "private.csv").write_text(PRIVATE)
    return folder


WAYS = [
    SAVE.format("{outside}/private.csv"),
    SAVE.format("../{name}/private.csv"),
    SAVE.format("{outside}/privat.csv"),
    SAVE.format("{outside}"),
    SAVE.format("{outside}/*.csv"),
    SAVE.format("../*/private.csv"),
    SAVE.format("{outside}/../{desk}/own.csv"),
    SAVE.format("link.csv"),
    SAVE.format("l*.csv"),
    SAVE.format("*/private.csv"),
    SAVE.format("door/private.csv"),
    SAVE.format(".env"),
    SAVE.format(".e*"),
    SAVE.format(".git/config"),
    'use "{outside}/private.csv"',
    'use "link.csv"',
    'use ".env"',
    'use "--set"',
]


@pytest.mark.parametrize("way", WAYS)
def test_a_refusal_is_the_same_whether_or_not_the_file_exists(desk, outside, way):
    desk.write("own.csv", "a\n1\n")
    desk.write("--set", SAVE.format(outside / "private.csv"))
    hidden = [desk.write(name, PRIVATE) for name in (".env", ".git/config")]
    (desk.folder / "link.csv").symlink_to(outside / "private.csv")
    (desk.folder / "door").symlink_to(outside)
    desk.write(
        "s.epi",
        way.format(outside=outside, name=outside.name, desk=desk.folder.name).replace(
            '"--set"', '"--set"\ngoal h = save(g.table)'
        ),
    )
    said = desk.epidsl("run", "s.epi", status=1).err
    assert "E604" in said and "--allow" in said and "marker" not in said
    for path in (*hidden, outside / "private.csv"):
        path.unlink()
    outside.rmdir()
    assert desk.epidsl("run", "s.epi", status=1).err == said


@pytest.mark.parametrize("command", ["check", "run", "explain", "lock", "verify", "fmt", "diff s.epi"])
def test_no_command_follows_a_spec_that_is_a_link_to_elsewhere(desk, outside, command):
    (desk.folder / "s.epi").symlink_to(outside / "private.csv")
    said = desk.epidsl(*command.split(), "s.epi", status=1).err
    assert "--allow" in said and "marker" not in said


def test_the_person_can_allow_a_folder_in_every_command(desk, outside, monkeypatch):
    (outside / "lib.epi").write_text('data d = read("private.csv")\n')
    spec = desk.write("s.epi", f'use "{outside}/lib.epi"\ngoal g = save(d)')
    for command in ("check", "run", "explain", "lock", "verify", "diff s.epi"):
        desk.epidsl(*command.split(), "s.epi", status=1)
        desk.epidsl(*command.split(), "s.epi", "--allow", outside)
    assert "--allow" in desk.refused(spec)
    assert len(desk.run(spec, allow=outside)["g"]["table"]) == len(desk.run(spec, allow=[outside])["g"]["table"]) == 3
    monkeypatch.setenv("EPIDSL_ALLOW", os.pathsep.join(["elsewhere", str(outside)]))
    desk.epidsl("check", spec)


@pytest.mark.parametrize("typed", ["private.csv", "p*.csv"])
def test_a_typed_path_allows_its_files_and_not_their_neighbours(desk, outside, typed):
    (outside / "other.csv").write_text(PRIVATE)
    spec = 'param file = "d.csv"\ngoal g = save(read(file))\n'
    assert len(desk.run(spec, set={"file": outside / typed})["g"]["table"]) == 3
    assert "--allow" in desk.refused(spec + f'goal h = save(read("{outside}/other.csv"))', set={"file": outside / typed})


def test_the_project_is_the_specs_folder_its_work_tree_and_the_working_folder(desk, outside):
    (outside / "studies").mkdir()
    (spec := outside / "studies/s.epi").write_text(SAVE.format("../private.csv"))
    assert "--allow" in desk.refused(spec)
    (outside / ".git").mkdir()
    assert len(desk.run(spec)["g"]["table"]) == 3
    spec.write_text(SAVE.format(desk.write("d.csv", "a\n1\n")))
    assert len(desk.run(spec)["g"]["table"]) == 1


def test_a_stored_run_grants_nothing(desk, outside):
    spec = 'param file = "d.csv"\ndata d = read(file)\ngoal g = regress(target = d.y, models = [mean], test = none)'
    desk.run(spec, set={"file": outside / "private.csv"}, out="out")
    assert "--allow" in desk.epidsl("predict", "out", status=1).err
    desk.epidsl("predict", "out", "--allow", outside)
    desk.epidsl("predict", "out", "--data", f"d={outside}/private.csv")
    manifest = json.loads((desk.folder / "out/manifest.json").read_text())
    manifest["spec"] |= dict.fromkeys(["path", "absolute_path"], f"{outside}/private.csv") | {"working_folder": str(outside)}
    desk.write("out/manifest.json", json.dumps(manifest))
    assert "--allow" in desk.epidsl("predict", "out", status=1).err


def test_a_lock_grants_nothing(desk, outside):
    desk.write("d.csv", "a\n1\n")
    desk.epidsl("lock", desk.write("s.epi", SAVE.format("d.csv")))
    lock = json.loads((desk.folder / "s.epi.lock").read_text())
    lock["data"][f"{outside}/private.csv"] = "0"
    desk.write("s.epi.lock", json.dumps(lock))
    desk.write("d.csv", "")
    assert "private.csv is gone" in desk.epidsl("verify", "s.epi", status=3).out
