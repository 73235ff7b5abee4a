"""The test behind a verdict, by simulation where the truth is known."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests

from epidsl.evaluation.comparison import Verdict, compare, holm, long_run_variance, separate_stretches


def share(verdict, horizon, stride, origins, drift, tails=None, studies=400):
    """Two forecasts of a random walk, with slopes of 2 and -2: equally good, unless it drifts."""
    draw, found = np.random.default_rng(0), []
    starts, ahead = stride * np.arange(origins), np.arange(1, horizon + 1)
    for _ in range(studies):
        size = origins * stride + horizon
        walk = (drift + 5 * (draw.standard_t(tails, size) if tails else draw.normal(size=size))).cumsum()
        change = walk[starts[:, None] + ahead] - walk[starts, None]
        losses = (np.abs(change - slope * ahead).ravel() for slope in (2, -2))
        result = compare(*losses, "origin", np.repeat(starts, horizon), horizon)
        found.append(result.verdict(result.p_value) == verdict)
    return np.mean(found)


@pytest.mark.parametrize("tails", [None, 2])
@pytest.mark.parametrize("design", [(1, 1, 8), (4, 4, 16), (4, 1, 40), (14, 4, 17), (14, 1, 200)])
def test_an_equal_forecast_is_seldom_called_better(design, tails):
    assert share(Verdict.BETTER, *design, drift=0, tails=tails) <= 0.05


def test_a_real_gain_is_found_and_a_real_loss_too():
    assert share(Verdict.BETTER, 4, 4, 16, drift=4, studies=100) > 0.9
    assert share(Verdict.WORSE, 4, 4, 16, drift=-4, studies=100) > 0.9


@pytest.mark.parametrize("design", [(1, 1, 7), (8, 1, 32)])
def test_under_eight_points_or_five_horizons_are_too_few(design):
    assert share(Verdict.TOO_FEW, *design, drift=9, studies=20) == 1


def test_stretches_are_horizons_laid_end_to_end():
    assert [separate_stretches(np.arange(0, 10 * stride, stride), 4) for stride in (1, 4, 9)] == [3.25, 10, 10]


def test_losses_that_run_together_without_any_overlap_are_allowed_for():
    differences = lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=(400, 200)))[:, 100:]
    results = [compare(50 + one, np.full(100, 50.0), "time", np.arange(100)) for one in differences]
    assert np.mean([result.verdict(result.p_value) == Verdict.BETTER for result in results]) <= 0.05


def test_with_every_cosine_the_long_run_variance_is_the_sample_variance():
    points = np.random.default_rng(2).normal(size=30)
    assert long_run_variance(points, 29) == pytest.approx(points.var(ddof=1))


def test_the_long_run_variance_of_an_autoregression_is_not_understated():
    series = lfilter([1], [1, -0.6], np.random.default_rng(3).normal(size=(500, 140)))[:, 100:]
    assert np.mean([long_run_variance(one, 7, 0.6) for one in series]) == pytest.approx(1 / 0.4**2, rel=0.08)


def test_independent_rows_get_the_paired_t_test():
    own, other = np.random.default_rng(4).exponential(size=(2, 25))
    result, peer = compare(own, other, "row", np.arange(25)), stats.ttest_rel(own, other)
    assert (result.statistic, result.p_value) == pytest.approx((peer.statistic, peer.pvalue))


def test_rounding_error_is_no_gain():
    losses = np.random.default_rng(5).exponential(size=30)
    result = compare(losses * (1 - 1e-14), losses, "row", np.arange(30))
    assert result.verdict(result.p_value) == Verdict.UNCLEAR


def test_holm_matches_statsmodels_and_skips_what_was_not_tested():
    p = np.array([0.04, 0.001, np.nan, 0.03, 0.5])
    assert holm(p) == pytest.approx(np.insert(multipletests(np.delete(p, 2), method="holm")[1], 2, np.nan), nan_ok=True)
