"""The manual cannot drift from the product. Run with EPIDSL_UPDATE=1 to rewrite the generated pages."""

import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from epidsl.language.check import check_spec
from epidsl.language.load import check_file, read_spec
from epidsl.language.syntax import tree
from epidsl.language.syntax.formatter import formatted
from epidsl.tooling.blocks import as_markdown
from epidsl.tooling.code_pages import all_pages
from epidsl.tooling.rendering import as_text
from epidsl.tooling.vocabulary import reference
from tests.conftest import ROOT, rows, series

BANNER = "<!-- Generated from {}. To update: EPIDSL_UPDATE=1 pytest tests/test_docs.py -->\n\n"
GENERATED = {"reference.md": (reference, "epidsl/language/ir/"), "errors.md": (all_pages, "epidsl/tooling/codes/")}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SPECS = sorted([*ROOT.glob("specs/**/*.epi"), *ROOT.glob("examples/**/*.epi")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_current(name):
    source, folder = GENERATED[name]
    text = BANNER.format(folder) + as_markdown(list(source())) + "\n"
    if os.environ.get("EPIDSL_UPDATE"):
        (ROOT / "docs" / name).write_text(text, encoding="utf-8")
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, BANNER.format(folder)


# The error pages' examples are run, with their files, by the tests of those pages.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "errors.md"], ids=lambda page: page.name)
def test_every_example_compiles(page):
    path = ROOT / "specs/example.epi"
    for text in blocks(page, "epi"):
        errors = check_spec(path, lambda file, text=text: text if file == path else read_spec(file)).errors
        assert not errors, as_text(errors)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    assert [link for link in re.findall(r"\]\(([^):#]+)[#)]", prose) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_a_shipped_spec_is_formatted_and_raises_no_warning(path):
    assert as_text(check_file(path).diagnostics) == ""
    assert formatted(text := read_spec(path), path.name) == text, "run `epidsl fmt` on it"


def test_the_editor_grammar_knows_every_kind_of_declaration():
    grammar = json.loads((ROOT / "grammar/epi.tmLanguage.json").read_text(encoding="utf-8"))
    [rule] = [rule["match"] for rule in grammar["patterns"] if "storage.type.epi" in str(rule)]
    assert [re.match(rule, f"{kind} 名 = 1").groups() for kind in tree.KINDS] == [(kind, "名") for kind in tree.KINDS]


def test_the_pre_commit_hooks_are_commands_that_pass_a_sound_spec(desk):
    entries = re.findall(r"entry: epidsl (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    assert len(entries) == 2
    for entry in entries:
        desk.epidsl(*entry.split(), desk.write("a.epi", 'data d = read("absent.csv")\n'))


def test_the_tutorial_works_as_written(desk):
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "sh":
            for command in block.splitlines():
                desk.epidsl(*command.split()[1:])
        elif language == "text":
            sound = (desk.folder / "study.epi").read_text(encoding="utf-8")
            assert desk.epidsl("check", desk.write("study.epi", sound.replace("hidden", "hiden")).name, status=1).err == block
            desk.write("study.epi", sound)
        else:
            desk.write({"csv": "cases.csv", "epi": "study.epi"}[language], block)
    metrics = pd.read_csv("results/outlook/metrics.csv")
    errors = [round(rows(metrics, model=model, part="test", metric="mae").value.item()) for model in ("grey", "naive")]
    assert "about {} cases,\nagainst {} for `naive`".format(*errors) in text


def test_the_contributing_page_s_model_and_goal_work_as_written(desk):
    shutil.copytree(ROOT / "epidsl", "epidsl")
    shutil.copytree(ROOT / "grammar", "grammar")
    for block in blocks(ROOT / "docs/contributing.md", "python"):
        desk.write(block.splitlines()[0].removeprefix("# "), block)
    goals = "goal g = forecast(target = d.y, models = [bootstrap], horizon = 2)\ngoal top = peak(d.y)"
    desk.write("s.epi", series([3, 5, 4, 9, 6, 7, 5, 8, 6, 7]) + goals)
    subprocess.run([sys.executable, "-m", "epidsl", "run", "s.epi", "--out", "out"], check=True, capture_output=True)
    assert pd.read_csv("out/top/peaks.csv").to_numpy().tolist() == [[2004, 9]]
    ahead = rows(pd.read_csv("out/g/predictions.csv"), model="bootstrap", part="future")
    assert len(ahead) == 2 and (ahead["q0.1"] < ahead["q0.9"]).all()
