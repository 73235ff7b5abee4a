"""`prevalence` with an imperfect test: how often its advice is wrong."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from epidsl.goals.columns import percent
from epidsl.goals.prevalence.assay import Assay
from epidsl.goals.prevalence.statistics import Survey
from epidsl.language.ir.expressions import Interval
from epidsl.language.ir.survey import Validated
from tests.goals.surveys import share_positive, simulated
from tests.goals.test_prevalence import areas, spec


def likely(trials, share):
    """The counts that a binomial can well give, and their chances."""
    counts = np.arange(stats.binom.ppf(1e-4, trials, share), stats.binom.isf(1e-4, trials, share) + 1)
    return counts, stats.binom.pmf(counts, trials, share)


def one_area_each(tested, counts):
    return Survey(np.arange(len(counts)), np.full(len(counts), 1e9), np.full(len(counts), tested), np.asarray(counts, float))


def false_clearances(guarded):
    """The worst chance of clearing an area at or above its threshold, on a specificity that is right or too low."""
    worst = 0
    for tested, prevalence, stated, true in product([200, 800, 20_000], [0.001, 0.004, 0.05], [0.95, 0.99, 0.995], [0.995, 1]):
        counts, chances = likely(tested, share_positive(prevalence, 0.9, true))
        _, upper = Assay.of(0.9, stated, guarded).interval(one_area_each(tested, counts), 0.05)
        worst = max(worst, chances @ (upper <= prevalence))
    return worst


def test_a_cautious_specificity_clears_no_area_that_is_above_its_threshold():
    assert false_clearances(guarded=True) <= 0.025 and false_clearances(guarded=False) > 0.99


@pytest.mark.parametrize("specificity", ["99.5%", "99%..99.5%", "99.5%..99.5%", "validated(99500, of = 100000)"])
@pytest.mark.parametrize("tested", [300, 700, 800, 5000])
def test_no_positives_prove_no_more_with_a_worse_test(desk, specificity, tested):
    area = areas(desk, f"N = [1e9], n = [{tested}], k = [0]", f"threshold = 0.05%, specificity = {specificity}")
    assert area.upper.item() == pytest.approx(1 - 0.025 ** (1 / tested)) and not area.cleared.item()


def test_a_specificity_that_one_area_refutes_clears_no_other(desk):
    settings = "area = a, threshold = 0.3%, specificity = 99%..99.1%"
    alone = areas(desk, "a = [1], N = [1e9], n = [20000], k = [190]", settings)
    results = desk.run(spec("a = 1..2, N = [1e9, 1e9], n = [20000, 5000], k = [190, 20]", settings))
    assert alone.cleared.item() and not results["g"]["areas"].cleared.any()
    assert "the data contradict the specificity" in results.diagnostics[0].message


def test_areas_that_refute_a_specificity_only_together_are_not_cleared(desk):
    rows = f"a = 1..20, N = {[10**9] * 20}, n = {[2000] * 20}, k = {[14] * 20}"
    assert not areas(desk, rows, "area = a, threshold = 0.5%, specificity = 99%..99%").cleared.any()


def test_more_positives_than_the_sensitivity_allows_are_no_proof_of_100_percent(desk):
    area = areas(desk, "N = [1e9], n = [1000], k = [900]", "threshold = 95%, sensitivity = 80%")
    assert area.lower.item() == pytest.approx(stats.binomtest(900, 1000).proportion_ci().low) and not area.high_risk.item()


def test_rogan_and_gladens_interval_stays_by_name_but_clears_nothing_against_its_data(desk):
    rows = "a = 1..2, N = [1e6, 1e6], n = [150, 150], k = [23, 7]"
    result = areas(desk, rows, "area = a, threshold = 1%, sensitivity = 0.96, specificity = 0.89, correction = rogan_gladen")
    assert result.upper.tolist() == pytest.approx([(stats.binomtest(23, 150).proportion_ci().high - 0.11) / 0.85, 0])
    assert not result.cleared.any()


def validation_errors(tested, prevalence, sensitivity, specificity, carriers, others):
    """The chances of a lower limit that is too high, an upper limit that is too low, and a false alarm.

    They are summed over the outcomes of the survey and of both validations.
    """
    counts, chances = likely(tested, share_positive(prevalence, sensitivity, specificity))
    survey, errors = one_area_each(tested, counts), np.zeros(3)
    validations = (zip(*likely(*study), strict=True) for study in ((carriers, sensitivity), (others, specificity)))
    for (found, chance), (passed, other_chance) in product(*validations):
        assay = Assay.of(Validated(correct=found, of=carriers), Validated(correct=passed, of=others))
        lower, upper = assay.interval(survey, 0.05)
        wrong = np.array([lower > prevalence, upper < prevalence, assay.lower(survey, 0.05) > prevalence])
        errors += chance * other_chance * (wrong @ chances)
    return errors


@pytest.mark.parametrize("design", list(product([100, 3000], [0.002, 0.02, 0.3], [0.9], [0.97, 0.998], [30], [200])), ids=str)
def test_validation_counts_keep_both_limits_and_the_test_at_their_levels(design):
    assert (validation_errors(*design) <= [0.025, 0.025, 0.05]).all()


def test_validation_counts_agree_with_melded_limits(desk):
    # The Santa Clara serosurvey's counts, against the confidence distributions of Bayer, Fay and Graubard's melding.
    settings = "threshold = 1%, sensitivity = validated(103, of = 122), specificity = validated(399, of = 401)"
    area = areas(desk, "N = [2e6], n = [3330], k = [50]", settings)
    beta = np.random.default_rng(0).beta
    positive, sensitivity, false_positive = (beta(a, b, 100_000) for a, b in ((51, 3280), (103, 20), (2, 400)))
    melded = np.quantile((positive - false_positive) / (sensitivity - false_positive), 0.975)
    assert (area.lower.item(), area.upper.item()) == pytest.approx((0, melded), rel=0.05)
    assert area.se.item() == pytest.approx(0.0049, abs=1e-4)


def test_a_range_covers_wherever_in_it_the_truth_lies():
    assay, people = Assay.of(Interval(low=0.8, high=0.95), Interval(low=0.98, high=0.995)), np.array([8e5, 2e5])
    for prevalence, sensitivity, specificity in product([0.003, 0.2], [0.8, 0.95], [0.98, 0.995]):
        survey = simulated(people, [5000, 5000], share_positive(prevalence, sensitivity, specificity), runs=2000)
        lower, upper = assay.interval(survey, 0.05)
        assert ((lower <= prevalence) & (prevalence <= upper)).mean() >= 0.965


@pytest.mark.parametrize("specificity", [0.99, Interval(low=0.97, high=0.99), Validated(correct=990, of=1000)], ids=type)
def test_the_p_value_is_the_level_at_which_the_lower_limit_meets_the_threshold(specificity):
    assay, survey = Assay.of(0.9, specificity), one_area_each(500, [30, 35, 40])
    p_values = assay.exact_test(survey, np.full(3, 0.02), np.zeros(3, bool))
    assert assay.lower(survey, p_values) == pytest.approx(0.02, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("specificity = validated(400, of = 398)", "cannot get 400 of 398 right"),
        ("specificity = 98..99", "at most 100%"),
        ("sensitivity = 10%..90%, specificity = 85%", "a test this poor"),
        ("sensitivity = 80%..90%, correction = rogan_gladen", "exact numbers"),
    ],
)
def test_an_impossible_test_is_refused(desk, settings, words):
    assert words in desk.refused(spec("N = [99], n = [9], k = [1]", f"threshold = 1%, {settings}"))


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [percent(share) for share in (0.9996, 1, 1.234e-7, 0, 0.1)] == ["99.96%", "100%", "0.0000123%", "0%", "10%"]
