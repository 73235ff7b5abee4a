import json

import numpy as np
import pandas as pd
import pytest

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
    assert "g predictions rows was" in desk.epidsl("verify", "s.epi", status=3).out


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


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\xfe", b'{"format": "epidsl lock 2"}', b"[" * 999], ids=range(5))
def test_a_damaged_lock_is_refused(desk, content):
    desk.write("s.epi.lock", content)
    assert "E602" in desk.epidsl("verify", desk.write("s.epi", SPEC), status=1).err
