"""What a fit may see of the series that it borrows."""

import numpy as np
import pandas as pd
import pytest

from epidsl.calendars.base import Even
from tests.conftest import rows
from tests.models.views import view_of

DAY = 86400


def test_an_inner_origin_cuts_borrowed_series_by_date():
    weeks, days = Even(7 * DAY, 0, True), Even(DAY, 0, True)
    others = {"daily": view_of(range(70), 0).but(calendar=days), "older": view_of(range(4), 0).but(calendar=weeks, start=-10)}
    earlier = view_of(range(10)).but(calendar=weeks, others=others).until(6, 1)
    assert earlier.others["daily"].steps == days.last_visible(weeks, 5) + 1 <= 42 and earlier.others["older"].steps == 4


@pytest.mark.parametrize(
    ("shape", "kin", "test"),
    [
        ("", "d", "random(30%)"),
        ("", "d |> filter(x > -1)", "random(30%)"),
        ("|> series(time = t, by = [place])", "d", "groups(30%)"),
        ("|> series(time = t, by = [place])", "d |> filter(t > 2)", "groups(30%)"),
    ],
)
def test_held_out_rows_are_not_borrowed_back(desk, shape, kin, test):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"place": np.repeat(list("abc"), 10), "t": list(range(10)) * 3, "x": random.normal(size=30)})
    data["y"], data["z"] = 20 + data.x.to_numpy() + random.normal(size=(2, 30))
    spec = f"""data d = read("d.csv") {shape}
        data kin = {kin}
        model m = linear(inputs = [x], learn_from = [kin.z], pool = true)
        goal g = regress(target = d.y, models = [m], test = {test})"""

    def tested():
        desk.write("d.csv", data)
        return rows(desk.run(spec)["g"]["predictions"], model="m", part="test")

    before = tested()
    data.loc[data.place.isin(before.place) if shape else before.row - 1, ["y", "z"]] += 100
    assert tested().predicted.tolist() == before.predicted.tolist()


def test_a_warp_never_takes_its_own_series_from_a_library_of_the_same_file(desk):
    t = np.arange(60)
    curves = {"a": (100, 20), "b": (300, 25), "c": (50, 30)}
    frames = [pd.DataFrame({"place": k, "t": t, "y": h * np.exp(-(((t - at) / 9) ** 2))}) for k, (h, at) in curves.items()]
    desk.write("d.csv", pd.concat(frames))
    result = desk.run(
        """data all = read("d.csv") |> series(time = t, by = [place])
        data one = read("d.csv") |> filter(place == "b") |> series(time = t)
        goal g = forecast(target = one.y, models = [warp(reference = all.y)], horizon = 1, test = none)"""
    )
    found = result["g"]["parameters"]
    assert float(rows(found, name="references").value.item()) >= 1
    assert set(found[found.name.str.fullmatch(r"reference\d?")].value) <= {"a", "c"}


def test_a_refit_borrows_the_validation_rows_of_its_own_table(desk):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=30)})
    data["y"], data["z"] = 20 + data.x.to_numpy() + random.normal(size=(2, 30))
    spec = """data d = read("d.csv")
        model m = linear(inputs = [x], learn_from = [d.z])
        goal g = regress(target = d.y, models = [m], test = none, validate = last(10))"""

    def predicted(part):
        desk.write("d.csv", data)
        rows = desk.run(spec)["g"]["predictions"]
        return rows.predicted[(rows.model == "m") & (rows.part == part)].to_numpy()

    def line(count):
        return np.polyfit(np.tile(data.x[:count], 2), np.r_[data.y[:count], data.z[:count]], 1)

    assert predicted("train") == pytest.approx(np.polyval(line(30), data.x), rel=1e-5)
    assert predicted("validate") == pytest.approx(np.polyval(line(20), data.x[20:]), rel=1e-5)
