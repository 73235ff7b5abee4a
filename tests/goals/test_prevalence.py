import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportions_ztest

from epidsl.goals.prevalence.assay import Assay
from tests.goals.surveys import simulated


def spec(rows, more):
    return f"goal g = prevalence(results = table({rows}), population = N, tested = n, positive = k, {more})"


def areas(desk, rows, more):
    return desk.run(spec(rows, more))["g"]["areas"]


def test_stratified_estimate_as_published(desk):
    # Scheaffer's television survey.
    area = areas(desk, "s = 1..3, N = [155, 62, 93], n = [20, 8, 12], k = [16, 2, 6]", "strata = s, threshold = 0.5")
    assert (area.prevalence.item(), 1.96 * area.se.item()) == pytest.approx((0.6, 0.13218), abs=1e-5)


def test_an_imperfect_test_as_published(desk):
    # The example of epi.prev, in R's epiR.
    area = areas(desk, "N = [1e6], n = [150], k = [23]", "threshold = 1%, sensitivity = 0.96, specificity = 0.89")
    assert area.prevalence.item() == pytest.approx(0.051, abs=1e-3)
    assert area.p_value.item() == pytest.approx(stats.binom.sf(22, 150, 0.01 * 0.96 + 0.99 * 0.11))


def test_equal_weights_give_the_binomial_test_and_holms_correction(desk):
    found = [0, 1, 4, 5, 200]
    result = areas(desk, f"a = 1..5, N = {[10**9] * 5}, n = {[200] * 5}, k = {found}", "area = a, threshold = 0.5%")
    tails = [stats.binomtest(k, 200, 0.005, "greater").pvalue for k in found]
    assert result.p_value.tolist() == pytest.approx(tails)
    assert result.p_adjusted.tolist() == pytest.approx(multipletests(tails, method="holm")[1])
    assert result.high_risk.tolist() == [False, False, False, True, True]
    intervals = [stats.binomtest(k, 200).proportion_ci() for k in found]
    assert result[["lower", "upper"]].to_numpy() == pytest.approx(np.array(intervals))


def test_the_u_test_warns_where_it_is_too_eager(desk):
    results = desk.run(spec("N = [1e7], n = [200], k = [1]", "threshold = 0.001, method = z"))
    area = results["g"]["areas"]
    assert (area.statistic.item(), area.p_value.item()) == pytest.approx(proportions_ztest(1, 200, 0.001, "larger", 0.001))
    assert any("too many alarms" in note.message for note in results.diagnostics)


def test_a_census_is_certain(desk):
    area = areas(desk, "N = [200], n = [200], k = [12]", "threshold = 5%")
    assert (area.se.item(), area.lower.item(), area.upper.item(), area.high_risk.item()) == (0, 0.06, 0.06, True)


def test_a_threshold_of_zero_is_passed_by_one_positive(desk):
    result = areas(desk, "a = 1..2, N = [1e4, 1e4], n = [50, 50], k = [0, 1]", "area = a, threshold = 0")
    assert result.high_risk.tolist() == [False, True] and result.statistic.isna().all()


@pytest.mark.parametrize("threshold", [0.0005, 0.005, 0.05])
@pytest.mark.parametrize("risk", [[1, 1, 1], [1, 0, 0], [0, 0, 1], [1, 4, 9]], ids=str)
@pytest.mark.parametrize("tested", [[40, 300, 2000], [1600, 300, 100], [700, 700, 700]], ids=str)
def test_false_alarms_stay_at_or_below_alpha(threshold, risk, tested):
    people = np.array([8e5, 1.5e5, 5e4])
    survey = simulated(people, tested, np.array(risk) * threshold / np.average(risk, weights=people))
    p_values = survey.exact_test(np.full(20_000, threshold))
    assert (p_values <= 0.05).mean() <= 0.05 and (p_values <= 0.005).mean() <= 0.0055


def test_intervals_cover_and_a_real_excess_is_found():
    survey = simulated(np.array([8e5, 1.5e5, 5e4]), [40, 300, 2000], [0.01, 0.02, 0.08], runs=2000)
    lower, upper = Assay.of(1.0, 1.0).interval(survey, 0.05)
    assert ((lower <= 0.015) & (upper >= 0.015)).mean() >= 0.95
    assert (survey.exact_test(np.full(2000, 0.002)) <= 0.05).mean() > 0.65


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("s = 1..2, N = [9, 9], n = [5, 0], k = [0, 0], t = [0.1, 0.1]", "no tests in row 2"),
        ("s = 1..2, N = [9, 9], n = [5, 5], k = [6, 0], t = [0.1, 0.1]", "`k` is more than `n` in row 1"),
        ("s = 1..2, N = [9, 4], n = [5, 5], k = [0, 0], t = [0.1, 0.1]", "`n` is more than `N` in row 2"),
        ("s = 1..2, N = [9, 9], n = [5, 5], k = [0.2, 0], t = [0.1, 0.1]", "a fraction"),
        ("s = 1..2, N = [9, 9], n = [5, 5], k = [0, 0], t = [0.1, 0.2]", "threshold differs"),
        ("s = 1..2, N = [9, 9], n = [5, 5], k = [0, 0], t = [5, 5]", "from 0 to 1"),
        ("s = [1, 1], N = [9, 9], n = [5, 5], k = [0, 0], t = [0.1, 0.1]", "several rows"),
    ],
)
def test_impossible_results_are_refused(desk, rows, words):
    assert words in desk.refused(spec(rows, "strata = s, threshold = t"))
