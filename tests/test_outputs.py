"""Nothing that a person made or needs is lost to a run, and a stream that cannot be written is no crash."""

import os
import shutil
import subprocess
import sys

import pytest

from epidsl.storage import outputs
from tests.conftest import series
from tests.test_runs import contents

SPEC = "goal a = save(table(n = [1]))\ngoal b = save(table(n = [2]))\n"
posix_only = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's devices and signals")


@pytest.fixture
def out(desk):
    desk.epidsl("run", desk.write("s.epi", SPEC), "--out", "out")
    return desk.folder / "out"


@pytest.mark.parametrize("name", ["a/table.csv", "report.html", "manifest.json"])
def test_an_edited_file_is_not_replaced_even_if_its_size_and_time_are_the_same(desk, out, name):
    status = (out / name).stat()
    (out / name).write_bytes((out / name).read_bytes().replace(b"1", b"7", 1))
    os.utime(out / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    before = contents(out)
    assert name in desk.epidsl("run", "s.epi", "--out", "out", status=2).err
    assert name in desk.refused(SPEC, out="out") and contents(out) == before


def test_a_copied_run_with_a_file_removed_may_be_replaced(desk, out):
    shutil.copytree(out, "copy", copy_function=shutil.copyfile)
    os.remove("copy/a/table.csv")
    desk.epidsl("run", "s.epi", "--out", "copy")


@pytest.mark.parametrize("path", ["out/a/table.csv", "o*/*/table.csv", "link.csv"])
def test_a_run_does_not_replace_its_own_input(desk, out, path):
    (desk.folder / "link.csv").symlink_to(out / "a/table.csv")
    spec = desk.write("t.epi", f'goal c = save(read("{path}"))')
    assert "what this run reads" in desk.epidsl("run", spec, "--out", "out", status=2).err


def test_predict_does_not_replace_its_new_data(desk, out):
    desk.write("d.csv", "n,y\n1,2\n2,4\n3,7\n")
    desk.run('data d = read("d.csv")\ngoal g = regress(target = d.y, models = [linear(inputs = [n])], test = none)', out="fit")
    assert "what this run reads" in desk.epidsl("predict", "fit", "--data", "d=out/a/table.csv", "--out", "out", status=2).err


def test_one_goal_does_not_replace_the_results_of_the_others(desk, out):
    assert "would delete: b" in desk.epidsl("run", "s.epi", "--goal", "a", "--out", "out", status=2).err
    desk.epidsl("run", "s.epi", "--goal", "a", "--goal", "b", "--out", "out")


def test_a_swapped_model_is_a_damaged_run(desk):
    desk.run(series(range(9)) + "goal g = forecast(target = d.y, models = [drift], test = none)", out="fit")
    for path in (desk.folder / "fit/g/models").glob("naive.*"):
        shutil.copy(path, path.with_stem("drift"))
    assert "another model" in desk.epidsl("predict", "fit", status=1).err


@posix_only
def test_what_a_killed_run_left_is_removed_but_not_what_a_live_one_is_writing(desk, out):
    program = "import sys, pathlib, epidsl.storage.outputs as o\n"
    program += "with o.staged(pathlib.Path('other')): print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        desk.epidsl("run", "s.epi", "--out", "out")
        assert len(list(desk.folder.glob(".*.partial"))) == 1
        process.kill()
    desk.epidsl("run", "s.epi", "--out", "out")
    assert sorted(os.listdir()) == ["out", "s.epi"]


def test_a_run_killed_in_the_middle_of_the_swap_gives_the_earlier_one_back(desk, out):
    before = contents(out)
    desk.write(".epidsl-killed.partial/new/report.html", "")
    os.renames(out, ".epidsl-killed.partial/old/out")
    with outputs.staged(desk.folder / "other"):
        assert contents(out) == before


@posix_only
@pytest.mark.parametrize(("redirection", "status"), [(">/dev/full", 1), (">&-", 1), ("| true", 3), ("2>&-", 3)])
def test_an_output_that_cannot_be_written_is_told_and_a_broken_pipe_keeps_the_status(desk, redirection, status):
    desk.write("a.epi", "model  m=gm()")
    command = ["bash", "-c", f'set -o pipefail; "$0" -m epidsl fmt --check a.epi {redirection}', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert ("cannot write to standard output" in done.stderr) == (status == 1)
