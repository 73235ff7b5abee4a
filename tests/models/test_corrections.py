"""A count that is taken back is told from a quantity that crosses zero, and breaks no fit."""

import numpy as np
import pytest

from epidsl.common.arrays import is_nonnegative
from tests.conftest import rows, series

STEPS = np.arange(120)


def corrected(draw, mean, times, size):
    counts = draw.poisson(mean, (200, len(STEPS))).astype(float)
    for row in counts:
        row[draw.choice(len(row), times, replace=False)] = -draw.integers(1, size + 1, times)
    return counts


WORLDS = {
    "small counts": (True, lambda draw: corrected(draw, 3, 2, 12)),
    "large counts": (True, lambda draw: corrected(draw, 100, 5, 30)),
    "sparse counts": (True, lambda draw: corrected(draw, 0.1, 1, 2)),
    "an epidemic's rate": (True, lambda draw: corrected(draw, 2 + 500 * np.exp(-(((STEPS - 60) / 15) ** 2)), 6, 30) / 7.3),
    "rare frosts": (False, lambda draw: draw.normal(10, 5, (200, 200))),
    "winters": (False, lambda draw: np.round(8 + 10 * np.sin(STEPS / 2) + draw.normal(0, 2, (200, 120)))),
    "changes": (False, lambda draw: np.diff(draw.poisson(3, (200, 60)))),
    "a falling line": (False, lambda draw: np.round(np.linspace(60, -1, 30) + draw.normal(0, 1, (200, 30)))),
}


@pytest.mark.parametrize(("expected", "world"), WORLDS.values(), ids=list(WORLDS))
def test_corrections_are_told_from_crossings(expected, world):
    values = world(np.random.default_rng(0))
    assert (is_nonnegative(values, 1)[(values < 0).any(axis=1)] == expected).mean() >= 0.95


def test_the_rule_keeps_its_axes_and_skips_gaps():
    values = np.array([[40, 38, np.nan, 45, -3, 41, 44], [3, 1, -1, -2, np.nan, -4, 2], [np.nan] * 7]).T[None]
    assert is_nonnegative(values, (0, 1)).tolist() == [[[True, False, True]]]


@pytest.mark.parametrize("place", [15, -1])
@pytest.mark.parametrize("model", ["log() |> naive()", "log(1) |> ets()", "boxcox() |> drift()", "power() |> naive()", "gm()"])
def test_a_correction_leaves_the_forecast_near_the_level(desk, model, place):
    counts = np.random.default_rng(0).poisson(400, 30)
    counts[place] = -12
    result = desk.run(
        series(counts) + f"model m = {model}\ngoal g = forecast(target = d.y, models = [m], horizon = 1, test = none)"
    )
    future = rows(result["g"]["predictions"], model="m", part="future")
    assert not future.fallback.item() and future.predicted.item() == pytest.approx(400, rel=0.15)
