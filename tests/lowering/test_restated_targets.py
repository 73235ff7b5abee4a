"""An input that is the target in another unit, beside good predictors and worked examples."""

import numpy as np
import pandas as pd
import pytest

from epidsl.driver import check_data
from epidsl.language.load import load

draw = np.random.default_rng(0)
T, PLACE = np.tile(np.arange(60), 3), np.repeat(list("abc"), 60)
CASES = draw.poisson(40 + 30 * np.sin(T / 2)) * (draw.random(180) > 0.05)
PEOPLE = np.repeat([512_340, 1_703_210, 98_765], 60)
WHOLE, REAL = draw.integers(1, 200, 180), draw.uniform(1, 50, 180)
TOWNS = draw.integers(10_000, 900_000, 180)


def incidence(people, digits=2):
    return (CASES / people * 1e5).round(digits)


RESTATED = {
    "incidence": (CASES, CASES / 38.7),
    "a round population": (CASES, CASES / 10),
    "rounded": (CASES, incidence(3_870_000)),
    "to three digits": (CASES, [float(f"{value:.3g}") for value in CASES / 3.87]),
    "to whole numbers": (CASES, incidence(38_700, 0)),
    "in single precision": (CASES, (CASES / 38.7).astype("float32").astype(float)),
    "by place": (CASES, incidence(PEOPLE, 1)),
    "a population that grows each year": (CASES, incidence(PEOPLE * 1.02 ** (T // 12), 3)),
    "a population that grows each month": (CASES, CASES / (PEOPLE * 1.002**T)),
    "a population that grows, then shrinks": (CASES, incidence(PEOPLE * (1 - (T - 30) ** 2 / 2e4), 4)),
    "the rate as the target": (incidence(PEOPLE), CASES),
    "a population for each row": (CASES, incidence(TOWNS)),
    "a percentage and a share": (REAL, REAL / 100),
}

FAIR = {
    "y = x": (WHOLE, WHOLE),
    "y = 2x": (2 * WHOLE, WHOLE),
    "y = 2.5x": (2.5 * WHOLE, WHOLE),
    "y = 2x + 1": (2 * WHOLE + 1, WHOLE),
    "y = 0.5x + 0.1": (0.5 * (WHOLE + 1000) + 0.1, WHOLE + 1000),
    "y = 3.14159x": (3.14159 * REAL, REAL),
    "y = 10x on a grid": (T, T / 10),
    "y = x^2": (WHOLE**2, WHOLE),
    "a slope for each place": (np.repeat([2, 3, 0.5], 60) * WHOLE, WHOLE),
    "rounded from a line": ((3 * REAL).round(), REAL),
    "nearly exact": (CASES, CASES / 38.7 * draw.normal(1, 1e-4, 180)),
    "nearly exact, in whole numbers": ((10 * WHOLE + draw.normal(0, 2, 180)).round(), WHOLE),
    "a share of the cases": (CASES, draw.binomial(CASES, 0.9)),
    "the population": (incidence(TOWNS), TOWNS),
}


def codes(desk, columns, goal, steps="", inputs="x"):
    y, x = columns
    desk.write("d.csv", pd.DataFrame({"t": T, "place": PLACE, "y": y, "x": x, "people": TOWNS}))
    spec = f'data d = read("d.csv"){steps}\nmodel m = linear(inputs = [{inputs}])\ngoal g = {goal}'
    return [d.code for d in check_data(load(desk.write("s.epi", spec)).spec).diagnostics if d.severity == "error"]


REGRESS, PANEL = "regress(target = d.y, models = [m])", " |> series(time = t, by = [place])"


@pytest.mark.parametrize("steps", ["", PANEL], ids=["plain", "panel"])
@pytest.mark.parametrize("name", RESTATED)
def test_the_target_in_another_unit_is_refused(desk, name, steps):
    assert codes(desk, RESTATED[name], REGRESS, steps) == ["E407"]


@pytest.mark.parametrize("name", FAIR)
def test_a_good_predictor_or_a_worked_example_is_accepted(desk, name):
    assert codes(desk, FAIR[name], REGRESS) == []


def test_a_forecast_may_use_it_up_to_the_origin(desk):
    goal = "forecast(target = d.y, models = [m]{})"
    assert codes(desk, RESTATED["by place"], goal.format(""), PANEL) == []
    assert codes(desk, RESTATED["by place"], goal.format(", known = [x]"), PANEL) == ["E407"]
    assert codes(desk, RESTATED["by place"], REGRESS, PANEL, "lag(x)") == []


@pytest.mark.parametrize(
    ("formula", "goal", "found"),
    [
        ("x / 400", "regress", ["E407"]),
        ("x / people", "regress", ["E407"]),
        ("log(x + 1)", "regress", ["E407"]),
        ("x > 50", "classify", ["E407"]),
        ("2 * x + 1", "regress", []),
        ("x + people / 1000", "regress", []),
    ],
)
def test_a_target_that_the_spec_derives_from_its_input(desk, formula, goal, found):
    assert codes(desk, (CASES, CASES), f"{goal}(target = d.y, models = [m])", f" |> derive(y = {formula})") == found
