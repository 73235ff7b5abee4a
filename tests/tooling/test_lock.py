import json

import numpy as np
import pandas as pd
import pytest

from epidsl.language.ir.models import Grey

SPEC = """data d = read("d.csv") |> series(time = t)
goal g = forecast(target = d.y, models = [gm()], test = last(2), horizon = 2)
goal recent = save(d |> filter(t > 2005))
"""
DATA = "t,y\n" + "".join(f"{2001 + n},{y}\n" for n, y in enumerate([53, 63, 71, 80, 95, 104, 121, 133]))


@pytest.fixture
def lock(desk):
    desk.write("d.csv", DATA)
    desk.epidsl("lock", desk.write("s.epi", SPEC))
    return desk.folder / "s.epi.lock"


def edit(lock, part, name, change):
    content = json.loads(lock.read_text())
    content[part][name] = change(content[part][name])
    lock.write_text(json.dumps(content))


def test_a_lock_holds_the_scores_and_is_the_same_for_the_same_meaning(desk, lock):
    first = lock.read_text()
    # The test forecasts 121 and 133 with 104.
    assert json.loads(first)["results"]["g naive y test mae"] == 23
    desk.epidsl(
        "lock", desk.write("s.epi", "# Reordered.\n" + "\n".join(reversed(SPEC.replace("gm()", "gm(shift = 0)").split("\n"))))
    )
    assert lock.read_text() == first and str(desk.folder) not in first
    assert "different" not in desk.epidsl("verify", "s.epi", "--tolerance", 0).out


def test_verify_names_what_differs(desk, lock):
    desk.write("s.epi", SPEC.replace("2005", "2004"))
    said = desk.epidsl("verify", "s.epi", status=3).out
    assert "goal recent changed" in said and "data: the same" in said and "recent table rows was 3" in said and "g gm" not in said
    desk.write("s.epi", SPEC)
    desk.write("d.csv", DATA.replace("133", "135"))
    said = desk.epidsl("verify", "s.epi", status=3).out
    assert "spec: the same" in said and "d.csv changed" in said and "g naive y test mae was 23.0, and is 24.0" in said


def test_a_file_that_stops_the_run_is_named_as_changed(desk, lock):
    desk.write("d.csv", DATA.replace("2003", "2002"))
    assert "d.csv changed" in desk.epidsl("verify", "s.epi", status=3).out


def test_results_may_differ_within_the_tolerance_and_versions_alone_do_not_fail(desk, lock):
    edit(lock, "results", "g gm y test mae", lambda value: value * 1.0005)
    edit(lock, "versions", "numpy", lambda value: "1.0")
    assert "numpy was 1.0" in desk.epidsl("verify", "s.epi").out
    assert "g gm y test mae was" in desk.epidsl("verify", "s.epi", "--tolerance", 0.0001, status=3).out


def test_the_intervals_and_dates_of_a_forecast_are_results_too(desk, lock):
    desk.write("s.epi", SPEC.replace("horizon = 2", "horizon = 2, quantiles = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]"))
    said = desk.epidsl("verify", "s.epi", status=3).out
    assert "g naive future intervals was" in said and "future predictions" not in said
    desk.write("s.epi", SPEC)
    desk.write("d.csv", DATA.replace("\n20", "\n30"))
    assert "g gm future rows was" in desk.epidsl("verify", "s.epi", status=3).out


@pytest.mark.parametrize("row", [0, 4321, 9999])
def test_one_changed_cell_among_ten_thousand_shows_but_rounding_does_not(desk, row):
    random = np.random.default_rng(row + 1)
    values = random.uniform(50, 150, 10_000)
    desk.write("d.csv", pd.DataFrame({"y": values}))
    desk.epidsl("lock", desk.write("s.epi", 'goal g = save(read("d.csv"))'))
    desk.write("d.csv", pd.DataFrame({"y": values * random.uniform(0.9995, 1.0005, len(values))}))
    assert "results: the same" in desk.epidsl("verify", "s.epi", status=3).out
    values[row] += 100
    desk.write("d.csv", pd.DataFrame({"y": values}))
    assert "g table y was" in desk.epidsl("verify", "s.epi", status=3).out


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe", b'{"format": "epidsl lock 9"}', b"[" * 999], ids=range(5))
def test_a_damaged_lock_is_refused(desk, content):
    desk.write("s.epi.lock", content)
    assert "E602" in desk.epidsl("verify", desk.write("s.epi", SPEC), status=1).err


def test_a_false_claim_fails_verify_although_it_was_locked(desk):
    desk.write("d.csv", DATA)
    desk.epidsl("lock", desk.write("s.epi", SPEC.replace("horizon = 2", "horizon = 2, expect = [gm.mae < 0]")), status=3)
    said = desk.epidsl("verify", "s.epi", status=3).out
    assert "results: the same" in said and "gm.mae < 0 is false" in said


@pytest.mark.parametrize(
    ("goal", "fact"),
    [
        ("forecast(target = (d |> series(time = t, by = [k])).y, models = [drift], test = none)", "drift predictions of small"),
        ("save(d)", "table y on a log scale"),
    ],
)
def test_a_small_series_that_changes_beside_a_large_one_shows(desk, goal, fact):
    def write(factor):
        small = pd.DataFrame({"k": "small", "t": range(12), "y": [2.0 + t % 3 for t in range(12)]})
        desk.write("d.csv", pd.concat([small.assign(y=small.y * factor), small.assign(k="large", y=small.y * 1e6)]))

    write(1)
    desk.epidsl("lock", desk.write("s.epi", f'data d = read("d.csv")\ngoal g = {goal}'))
    write(1.1)
    said = desk.epidsl("verify", "s.epi", status=3).out
    assert f"g {fact}" in said and "of large" not in said


def test_a_result_that_the_lock_never_recorded_is_no_change_but_a_lost_one_is(desk, lock):
    content = json.loads(lock.read_text())
    content["results"]["g gm y test retired"] = content["results"].pop("g gm y test rmse")
    lock.write_text(json.dumps(content))
    said = desk.epidsl("verify", "s.epi", status=3).out
    assert "g gm y test retired is gone" in said and "rmse" not in said


def test_a_moved_default_fails_only_through_the_results_and_is_named(desk, lock):
    edit(lock, "spec", "goal g", lambda text: text.replace("shift = 0", "shift = 5"))
    assert "goal g changed" in desk.epidsl("verify", "s.epi", status=3).out
    edit(lock, "defaults", "gm", lambda defaults: defaults | {"shift": "5"})
    said = desk.epidsl("verify", "s.epi").out
    assert "spec: the same" in said and "`gm` had `shift = 5`, and the default is now `0`" in said
    edit(lock, "results", "g gm y test mae", lambda value: value * 2)
    assert "may be why the results differ" in desk.epidsl("verify", "s.epi", status=3).out


@pytest.mark.parametrize(("stated", "status"), [("gm()", 0), ("gm(shift = 0)", 0), ("gm(shift = 1)", 3)])
def test_a_newer_setting_passes_at_the_value_that_leaves_things_as_they_were(desk, lock, monkeypatch, stated, status):
    monkeypatch.setattr(Grey, "stored_without", {**Grey.stored_without, "shift": 0})
    edit(lock, "spec", "goal g", lambda text: text.replace(", shift = 0", ""))
    edit(lock, "defaults", "gm", lambda defaults: {name: text for name, text in defaults.items() if name != "shift"})
    desk.epidsl("verify", desk.write("s.epi", SPEC.replace("gm()", stated)), status=status)


def test_a_lock_is_not_written_through_a_link(desk, lock):
    lock.unlink()
    lock.symlink_to(other := desk.write("notes.txt", "mine"))
    assert "is a link" in desk.epidsl("lock", "s.epi", status=1).err and other.read_text() == "mine"


def test_the_readers_versions_are_recorded(lock):
    assert {"chardet", "pyarrow", "python-calamine"} <= set(json.loads(lock.read_text())["versions"])
