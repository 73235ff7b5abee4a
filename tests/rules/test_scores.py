"""Scores and comparisons from docs/results.md."""

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

from epidsl.evaluation.comparison import _cosines_to_use
from tests.conftest import rows
from tests.rules.studies import forecast

LEVELS = (0.025, 0.1, 0.5, 0.9, 0.975)


def metric(outcome, name):
    return rows(outcome.tables["metrics"], model="m", part="test", metric=name).value.item()


def test_interval_scores_follow_their_definitions(desk):
    # Sparse counts often lie exactly on an interval's lower end, which counts as inside.
    panel = np.random.default_rng(0).poisson(np.repeat([0.5, 50], 30)[:, None], (60, 16))
    outcome = forecast(desk, panel, "mean()", f"test = rolling(4), quantiles = {list(LEVELS)}")
    own, baseline = (rows(outcome.tables["predictions"], model=name, part="test") for name in ("m", "naive"))

    def wis(table):
        return 2 * np.mean([mean_pinball_loss(table.observed, table[f"q{level}"], alpha=level) for level in LEVELS])

    assert metric(outcome, "wis") == pytest.approx(wis(own))
    assert metric(outcome, "relative_wis") == pytest.approx(wis(own) / wis(baseline))
    for name, low, high in (("coverage80", "q0.1", "q0.9"), ("coverage95", "q0.025", "q0.975")):
        assert metric(outcome, name) == pytest.approx(own.observed.between(own[low], own[high]).mean())
    assert (own.observed == own["q0.1"]).any() and (own.observed < own["q0.1"]).any() and (own.observed > own["q0.9"]).any()


@pytest.mark.parametrize("goal", ["test = last(2)", "test = last(1), quantiles = []"], ids=["too few errors", "no quantiles"])
def test_without_intervals_their_scores_are_empty(desk, goal):
    outcome = forecast(desk, [3, 1, 4, 1, 5, 9], "mean()", goal)
    assert np.isnan([metric(outcome, name) for name in ("wis", "relative_wis", "coverage80")]).all()


def test_mase_divides_by_each_series_mean_change_and_skips_one_that_never_changed(desk):
    panel = [[0.1, 0.3, 0.1, 0.3, 0.9], [10, 30, 10, 30, 40], [5, 5, 5, 5, 9]]
    assert metric(forecast(desk, panel, "mean()", "test = last(1)"), "mase") == pytest.approx((0.7 / 0.2 + 20 / 20) / 2)


@pytest.mark.parametrize(
    ("points", "correlation", "cosines"),
    [(9, 0, 6), (30, 0, 7), (1000, 0, 40), (60, 9 / 11, 4)],
    ids=["few", "some", "many", "dependent"],
)
def test_the_cosines_are_two_for_three_independent_points_up_to_a_limit(points, correlation, cosines):
    assert _cosines_to_use(points, correlation) == cosines
