import os
import shlex

import pytest

from epidsl.cli import process
from epidsl.common.diagnostics import Code
from epidsl.driver import check_data
from epidsl.language.load import check_file
from epidsl.tooling.code_pages import page


def outcome(desk, capsys, entry, fixed):
    """The exit status, and everything that was said or recorded."""
    change, folder = (entry.fixed, "fixed") if fixed else (str, "failing")
    for name, content in entry.files.items():
        desk.write(f"{folder}/{change(name) if '/' in name else name}", content)
    path = desk.write(f"{folder}/spec.epi", spec := change(entry.spec))
    os.chdir(path.parent)
    arguments = shlex.split(change(entry.command))[1:]
    # Examples without a goal name files that are not there.
    status = process.main([*arguments, *["--no-data"] * ("goal" not in spec)])
    said = capsys.readouterr().err
    if arguments[0] == "check" and "goal" in spec and not status:
        said += " ".join(f"[{note.code}] {note.message}" for note in check_data(check_file(path).spec).diagnostics)
    for manifest in path.parent.glob("runs/*/manifest.json"):
        said += manifest.read_text(encoding="utf-8").replace('"N501"', "[N501]")
    return status, said


@pytest.mark.parametrize("code", Code)
def test_the_example_raises_its_code_and_the_fix_mends_it(desk, capsys, code):
    status, said = outcome(desk, capsys, page(code), fixed=False)
    assert f"[{code}]" in said and bool(status) == code.startswith("E"), said
    status, after = outcome(desk, capsys, page(code), fixed=True)
    assert status == 0, after
    assert after.count(f"[{code}]") < said.count(f"[{code}]") and (code.startswith("N") or f"[{code}]" not in after), after


def test_explain_prints_a_page(desk):
    assert "bp(hiden = [7])" in desk.epidsl("explain", "e205").out
    assert "E205" in desk.epidsl("explain", "E999", status=2).err
