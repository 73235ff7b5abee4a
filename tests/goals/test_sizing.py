"""Follows `sample`'s plan in a world whose truth is known, and counts how often `prevalence` gives what was promised."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.goals.surveys import share_positive

RUNS = 400
ASSAYS = {
    "": (1, 1),
    ", sensitivity = 90%, specificity = 99.9%": (0.9, 0.999),
    ", sensitivity = validated(450, of = 500), specificity = validated(4995, of = 5000)": (0.9, 0.999),
    ", sensitivity = 88%..92%, specificity = 99.8%..100%": (0.9, 0.999),
}
FRAMES = [([10**6], "proportional"), ([800_000, 150_000, 50_000], "equal"), ([500_000, 500_000], "neyman(p)")]
DESIGNS = [(*frame, "") for frame in FRAMES] + [(*frame, assay) for frame, assay in zip(FRAMES, list(ASSAYS)[1:], strict=True)]


def surveyed(desk, people, allocation, cases, aim, assay):
    """Plans an area for each case of prevalence and threshold, and surveys it `RUNS` times."""
    rows = []
    for case, (prevalence, threshold) in enumerate(cases):
        # Under Neyman's allocation, one stratum is free of a rare disease.
        risks = [0, 2] if allocation.startswith("neyman") and prevalence < 0.5 else [1] * len(people)
        rows += [(case, s, people[s], prevalence * risk, threshold) for s, risk in enumerate(risks)]
    desk.write("frame.csv", pd.DataFrame(rows, columns=["case", "s", "N", "p", "t"]))
    shared = f"strata = s, population = N{assay}"
    goal = f'goal g = sample(frame = read("frame.csv"), area = case, {shared}, allocation = {allocation}, {aim})'
    runs = desk.run(goal)["g"]["plan"].merge(pd.DataFrame({"run": range(RUNS)}), how="cross")
    runs["k"] = np.random.default_rng(0).binomial(runs.n.astype(int), share_positive(runs.p, *ASSAYS[assay]))
    desk.write("results.csv", runs)
    counts = "tested = n, positive = k, threshold = t, multiplicity = none"
    return desk.run(f'goal g = prevalence(results = read("results.csv"), area = [case, run], {shared}, {counts})')["g"]["areas"]


def margins(areas):
    return np.maximum(areas.upper - areas.prevalence, areas.prevalence - areas.lower)


@pytest.mark.parametrize(("people", "allocation", "assay"), DESIGNS)
def test_surveys_meet_the_margin(desk, people, allocation, assay):
    areas = surveyed(desk, people, allocation, [(p, 0.5) for p in (0, 0.001, 0.02, 0.1)], "margin = 1.5%, expected = p", assay)
    # With unequal weights the plan is approximate.
    slack = 1 if allocation == "proportional" else 1.03
    assert (margins(areas) <= slack * 0.015).groupby(areas.case).mean().min() >= 0.76
    assert margins(areas).groupby(areas.case).median().min() > 0.009


@pytest.mark.parametrize(("people", "allocation", "assay"), DESIGNS)
def test_surveys_have_the_power(desk, people, allocation, assay):
    cases = [(0.01, 0), (0.02, 0.005), (0.3, 0.1)]
    areas = surveyed(desk, people, allocation, cases, "detect = p, threshold = t, multiplicity = none", assay)
    assert areas.high_risk.groupby(areas.case).mean().min() >= 0.75


@pytest.mark.parametrize("people", [60, 500, 10**6])
def test_with_nothing_expected_every_outcome_meets_the_margin(desk, people):
    n = planned(desk, "margin = 10%", [people]).item()
    desk.write("results.csv", pd.DataFrame({"k": range(n + 1)}))
    goal = (
        f'prevalence(results = read("results.csv"), area = k, population = {people}, tested = {n}, positive = k, threshold = 1)'
    )
    assert 0.08 < margins(desk.run(f"goal g = {goal}")["g"]["areas"]).max() <= 0.1005


def plan_spec(aim, people):
    return f"goal g = sample(frame = table(a = 1..{len(people)}, N = {people}), area = a, strata = a, population = N, {aim})"


def planned(desk, aim, people):
    return desk.run(plan_spec(aim, people))["g"]["plan"].n


def test_finding_any_carrier_takes_the_textbook_size(desk):
    # ln(0.05) / ln(0.99), rounded up.
    assert planned(desk, "detect = 1%, threshold = 0, power = 95%", [10**9]).item() == 299


@pytest.mark.parametrize("count", [1, 10])
def test_power_is_the_binomial_tests_after_holms_correction(desk, count):
    def power(n):
        return stats.binom.sf(stats.binom.isf(0.05 / count, n, 0.01), n, 0.02)

    n = planned(desk, "detect = 2%, threshold = 1%", [10**9] * count)[0]
    assert power(np.arange(n, 2 * n)).min() >= 0.8 > power(round(0.85 * n))


def test_a_stated_size_is_told_its_power_and_a_small_area_its_limit(desk):
    assert (
        "chance of at least 63%"
        in desk.epidsl("run", desk.write("a.epi", plan_spec("size = 100, detect = 1%, threshold = 0", [10**9]))).out
    )
    results = desk.run(plan_spec("margin = 1%, sensitivity = 90%", [100]))
    assert results["g"]["plan"].n.item() == 100 and "even testing everyone" in results.diagnostics[0].message
    assert not desk.run(plan_spec("detect = 2%, threshold = 1%", [100])).diagnostics
