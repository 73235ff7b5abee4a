"""What epidsl 0.1.0 wrote still opens, and means what it meant. The files beside this one are never written again."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from epidsl.language.check import stored_declarations
from epidsl.language.ir.base import Node, operations
from epidsl.language.ir.printing import resolved_text, to_text
from epidsl.language.load import load
from epidsl.storage.lock.declarations import defaults_of, first_defaults
from tests.conftest import ROOT, rows

HERE = Path(__file__).parent


@pytest.fixture
def study(desk):
    return shutil.copytree(HERE / "release-0.1.0", desk.folder / "study")


def assert_same_predictions(run, again):
    for goal in json.loads((run / "manifest.json").read_text())["goals"]:
        then, now = (pd.read_csv(folder / goal / "predictions.csv") for folder in (run, again))
        then = then[then.part.isin(["future", "apply"])]
        assert set(then.model) == set(now.model)
        columns = then.filter(regex=r"^q0|predicted").columns
        for model in set(then.model):
            expected = pytest.approx(rows(then, model=model)[columns].to_numpy(), rel=1e-4)
            assert rows(now, model=model)[columns].to_numpy() == expected, (goal, model)


@pytest.mark.parametrize("name", ["format-1", "release-0.1.0"])
def test_a_stored_run_predicts_what_it_did(desk, name):
    study = shutil.copytree(HERE / name, desk.folder / "study")
    desk.epidsl("predict", "study/run", "--out", "again")
    assert_same_predictions(study / "run", desk.folder / "again")


def test_the_resolved_text_is_what_counts(desk, study):
    """As if every default had moved: the spec's own text now means other models."""
    manifest = json.loads((study / "run/manifest.json").read_text())
    manifest["spec"]["files"]["methods.epi"] = manifest["spec"]["files"]["methods.epi"].replace("gm()", "gm(variant = verhulst)")
    desk.write("study/run/manifest.json", json.dumps(manifest))
    desk.epidsl("predict", "study/run", "--out", "again")
    assert_same_predictions(study / "run", desk.folder / "again")
    assert json.loads((desk.folder / "again/manifest.json").read_text())["goals"]["outlook"]["ranking"][:2] == ["grey", "powered"]


@pytest.mark.parametrize(("name", "other"), [("grey", "grey_copy"), ("naive", "logged")])
def test_swapped_models_are_noticed_without_checksums(desk, study, name, other):
    for path in (study / "run/outlook/models").glob(f"{other}.*"):
        shutil.copy(path, path.with_stem(name))
    assert "another model" in desk.epidsl("predict", "study/run", status=1).err


def test_an_old_run_is_replaced_only_if_no_file_is_newer_than_its_manifest_says(desk, study):
    written = datetime.fromisoformat(json.loads((study / "run/manifest.json").read_text())["written"]).timestamp()
    for path in (study / "run").rglob("*"):
        os.utime(path, (written, written))
    spec, edited = desk.write("s.epi", "goal g = save(table(a = [1]))"), study / "run/outlook/metrics.csv"
    os.utime(edited, (written + 60, written + 60))
    assert "outlook/metrics.csv" in desk.epidsl("run", spec, "--out", "study/run", status=2).err
    os.utime(edited, (written, written))
    desk.epidsl("run", spec, "--out", "study/run")


def test_an_old_lock_passes_although_settings_and_results_were_added(desk, study):
    said = desk.epidsl("verify", "study/locked.epi").out
    assert "spec: the same" in said and "results: the same" in said


def test_an_old_lock_still_fails_on_a_changed_setting_or_result(desk, study):
    desk.write("study/locked.epi", (study / "locked.epi").read_text().replace("log()", "log(50)"))
    said = desk.epidsl("verify", "study/locked.epi", status=3).out
    assert "model logged changed" in said and "outlook logged future predictions was" in said and "outlook gm" not in said


@pytest.mark.parametrize("op", first_defaults())
def test_a_setting_added_since_the_release_says_what_its_absence_meant(op):
    kind, then = operations(Node)[op], list(first_defaults()[op])
    added = {kind.named_settings()[name] for name in defaults_of(kind) if name not in then}
    assert added == set(kind.stored_without), f"`stored_without` of {kind.__name__} must give each of these its old behaviour"
    assert [name for name in defaults_of(kind) if name in then] == then, "a lock holds settings in this order"


@pytest.mark.parametrize("path", sorted((ROOT / "specs").glob("*.epi")), ids=lambda path: path.name)
def test_resolved_text_reads_back_as_it_was_written(path):
    spec = load(path).spec
    restored = stored_declarations([line for line in resolved_text(spec) if not line.startswith("param ")], "stored")
    for name, entry in spec.declarations.items():
        assert entry.node is None or to_text(restored[name].node, defaults=True) == to_text(entry.node, defaults=True)


def test_an_old_lock_with_intervals_says_why_they_differ(desk, study):
    said = desk.epidsl("verify", "study/with_intervals.epi", status=3).out
    assert "outlook drift future intervals was" in said and "intervals are now calibrated in another way" in said
    assert "future predictions was" not in said
