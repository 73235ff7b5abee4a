import os
import subprocess
import sys

import pytest

from tests.conftest import series

UNTIDY = "# 全国尘肺病每年的发病数，按年份排列。\nmodel  灰色=gm( )\n"
TIDY = "# 全国尘肺病每年的发病数，按年份排列。\nmodel 灰色 = gm()\n"


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_fmt_keeps_the_encoding_the_permissions_and_links(desk, encoding):
    path = desk.write("real/a.epi", UNTIDY.encode(encoding))
    path.chmod(0o640)
    (desk.folder / "a.epi").symlink_to(path)
    desk.epidsl("fmt", "--check", "a.epi", status=3)
    assert path.read_text(encoding) == UNTIDY
    desk.epidsl("fmt", "a.epi")
    assert path.read_text(encoding) == TIDY and path.stat().st_mode & 0o777 == 0o640 and os.listdir("real") == ["a.epi"]
    desk.epidsl("fmt", "--check", "a.epi")


def test_fmt_leaves_a_broken_spec_and_goes_on(desk):
    broken, other = desk.write("a.epi", UNTIDY + "model n = ("), desk.write("b.epi", UNTIDY)
    assert "a.epi:3:11" in desk.epidsl("fmt", "a.epi", "b.epi", status=1).err
    assert (broken.read_text("utf-8"), other.read_text("utf-8")) == (UNTIDY + "model n = (", TIDY)


def test_a_full_disk_loses_nothing(desk, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = desk.write("a.epi", UNTIDY)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in desk.epidsl("fmt", path, status=1).err
    assert path.read_text("utf-8") == UNTIDY and os.listdir() == ["a.epi"]


def test_diff_answers_by_its_status(desk):
    desk.epidsl("diff", desk.write("a.epi", UNTIDY), desk.write("b.epi", TIDY))
    changed = desk.write("c.epi", TIDY.replace("()", "(window = 5)"))
    assert (
        "```diff\n- window: none (default)\n+ window: 5\n```"
        in desk.epidsl("diff", "a.epi", changed, "--format", "markdown", status=3).out
    )


def test_explain_counts_weights_with_the_data_and_still_works_without(desk):
    goal = "goal g = forecast(target = d.y, models = [bp(lags = 3, hidden = [7])])"
    assert "`bp` has 36 weights" in desk.epidsl("explain", desk.write("a.epi", series(range(30)) + goal)).out
    done = desk.epidsl("explain", desk.write("b.epi", 'data d = read("absent.csv") |> series(time = t)\n' + goal))
    assert "hidden = [7]" in done.out and "absent.csv" in done.err


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shell_completion(desk, shell):
    assert all(word in desk.epidsl("completion", shell).out for word in ("verify", "no-data"))


def test_checking_without_data_loads_no_heavy_library(desk):
    desk.write("a.epi", series(range(9)) + "goal g = forecast(target = d.y, models = [bp()])")
    program = "import sys; from epidsl.cli.process import main; main(['check', '--no-data', 'a.epi']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "lark" in loaded and not {"numpy", "pandas", "jax", "pyarrow", "pygls"} & set(loaded)


def test_a_param_cannot_be_set_twice(desk):
    spec = desk.write("s.epi", "param n = 1\ngoal g = save(table(a = [n]))")
    assert "'n' more than once" in desk.epidsl("run", spec, "--set", "n=2", "--set", "n=3", status=2).err
