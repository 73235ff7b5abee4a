import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from epidsl.common.diagnostics import SpecError
from epidsl.goals.rates.bands import Band, match_bands, read_band
from epidsl.goals.rates.intervals import crude_rate, standardized_rate
from epidsl.goals.rates.standards import STANDARDS

ROWS = pd.DataFrame(
    {
        "place": ["old"] * 3 + ["young"] * 3,
        "age": ["0-14", "15-64", "65+"] * 2,
        "deaths": [1, 40, 500, 8, 90, 60],
        "people": [10_000, 40_000, 50_000, 40_000, 55_000, 5_000],
        "weight": [1, 2, 1] * 2,
    }
)


def spec(desk, rows=ROWS, settings="by = [place], age = age"):
    desk.write("d.csv", rows)
    return f'goal g = rates(table = read("d.csv"), cases = deaths, population = people, {settings})\n'


def rates(desk, *arguments, **named):
    return desk.run(spec(desk, *arguments, **named))["g"]["rates"]


def printed(desk, *arguments, **named):
    done = desk.epidsl("run", desk.write("s.epi", spec(desk, *arguments, **named)), "--out", "out")
    return " ".join((done.out + done.err).split())


@pytest.mark.parametrize(
    ("standard", "weights"), [("who", [26.15, 65.65, 8.235]), ("european", [16_000, 64_500, 19_500]), ("weight", [1, 2, 1])]
)
def test_rates_follow_fay_and_feuers_formula(desk, standard, weights):
    found = rates(desk, settings=f"by = [place], age = age, standard = {standard}, per = 1000, alpha = 10%")
    assert list(found) == [
        "place",
        "cases",
        "population",
        "crude",
        "crude_lower",
        "crude_upper",
        "standardized",
        "lower",
        "upper",
    ]
    for row, (_, own) in zip(found.itertuples(), ROWS.groupby("place"), strict=True):
        w, cases = 1000 * np.array(weights) / sum(weights) / own.people, own.deaths.sum()
        y, v, m = w @ own.deaths, w**2 @ own.deaths, w.max()
        lower = v / (2 * y) * stats.chi2.ppf(0.05, 2 * y**2 / v)
        upper = (v + m**2) / (2 * (y + m)) * stats.chi2.ppf(0.95, 2 * (y + m) ** 2 / (v + m**2))
        assert (row.standardized, row.lower, row.upper) == pytest.approx((y, lower, upper))
        exact = (cases, stats.chi2.ppf(0.05, 2 * cases) / 2, stats.chi2.ppf(0.95, 2 * cases + 2) / 2)
        assert (row.crude, row.crude_lower, row.crude_upper) == pytest.approx(np.array(exact) / 100)


def test_no_cases_give_a_lower_limit_of_zero():
    assert np.ravel(crude_rate(np.zeros(1), np.ones(1), 0.05)) == pytest.approx([0, 0, -math.log(0.025)])


@pytest.mark.parametrize("size", [0.05, 1, 50])
def test_the_interval_covers_the_true_rate(size):
    people, risks, shares = size * np.array([5000, 2000, 100]), np.array([0.001, 0.004, 0.03]), np.array([0.3, 0.5, 0.2])
    cases = np.random.default_rng(0).poisson(people * risks, (4000, 3))
    found = standardized_rate(cases, np.tile(people, (4000, 1)), shares, 0.05)
    assert ((found.lower <= shares @ risks) & (shares @ risks <= found.upper)).mean() >= 0.945


@pytest.mark.parametrize(
    ("band", "labels"),
    [
        (Band(0, 5), ["0-4", "00–04", "0 to 4 years", "<5", "Under 5", "≤4", "[0,5)", "Y_LT5", "0～4岁", "0-<5", "4 and under"]),
        (Band(0, 1), ["<1", "0", "< 1 year", "under 1 yr"]),
        (Band(5, 10), ["5-9", "Y5-9", "Ages 5 - 9", "5-9y", "5 a 9 años"]),
        (
            Band(85, math.inf),
            ["85+", "85 +", ">=85", "≥ 85", "85 years and over", "85 or older", "Y_GE85", "85岁及以上", "[85,Inf)"],
        ),
        (None, ["total", "unknown", "6 months", "0-11m", "1.5", "-1"]),
    ],
)
def test_bands_as_people_write_them(band, labels):
    assert [read_band(label) for label in labels] == [band] * len(labels)


@pytest.mark.parametrize(
    ("labels", "strata"),
    [
        ("85+ <1 5-84 1-4", "0-4 5-84 85+"),
        ("0-64 >64", "0-64 65+"),
        ("0-64 >65", "0-64 65+"),
        ("0-5 5-15 15-65 65+", "0-4 5-14 15-64 65+"),
        ("0 1 5 15 65", "0-4 5-14 15-64 65+"),
        ("0 1 2 3 4 5+", "0-4 5+"),
        ("0-99 100-104 105+", "0-99 100+"),
        ("0-84 85-120", "0-84 85+"),
        ("25-44 45-64", "25-44 45-64"),
    ],
)
def test_bands_are_matched_to_the_standard(labels, strata):
    assert " ".join(map(str, match_bands(labels.split(), STANDARDS["who"], None).strata)) == strata


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("0-17 18-64 65+", 'cannot match the ages "0-17", "18-64"'),
        ("1-4 5+", 'cannot match the ages "1-4"'),
        ("0-79 80-82", 'cannot match the ages "80-82"'),
        ("0-4 10+", "no age band holds 5-9"),
        ("0-14 0-4 15+", "overlap"),
        ("0-64 65+ Total", 'cannot read "Total"'),
        ("0-4 9-May 10+", 'cannot read "9-May"'),
    ],
)
def test_bands_that_cannot_be_matched_are_an_error(labels, message):
    with pytest.raises(SpecError, match=message):
        match_bands(labels.split(), STANDARDS["who"], None)


def test_rows_are_added_up_in_any_order(desk):
    halves = pd.concat([ROWS, ROWS[::-1]]).assign(deaths=lambda rows: rows.deaths / 2, people=lambda rows: rows.people / 2)
    pd.testing.assert_frame_equal(rates(desk, halves), rates(desk))
    printed(desk, halves)
    assert "are added up" in (desk.folder / "out/manifest.json").read_text(encoding="utf-8")


def test_without_age_the_rates_are_crude(desk):
    found = rates(desk, settings="by = [place]")
    assert found.crude.tolist() == pytest.approx([541, 158]) and found.standardized.isna().all()
    assert "The crude rate is 349.5 per 100,000" in printed(desk, settings="")


def test_a_cut_standard_and_an_empty_band_are_told(desk):
    assert "for ages 0-64 only" in printed(desk, ROWS[ROWS.age != "65+"])
    deserted = ROWS.assign(deaths=[0, *ROWS.deaths[1:]], people=[0, *ROWS.people[1:]])
    assert rates(desk, deserted).standardized.isna().tolist() == [True, False]
    assert "an age band has no people in old" in printed(desk, deserted)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS[1:], "by = [place], age = age", 'old has no row for the age band "0-14"'),
        (ROWS.assign(people=0), "age = age", "cases where the population is 0"),
        (ROWS.assign(deaths=-1), "age = age", "`deaths` must be"),
        (ROWS.assign(weight=range(6)), "age = age, standard = weight", "differs between the rows"),
        (ROWS, "standard = european", "no effect without `age`"),
        (ROWS, "by = [age], age = age", "both split by age and standardized"),
    ],
)
def test_unusable_tables_and_settings_are_refused(desk, rows, settings, message):
    assert message in desk.refused(spec(desk, rows, settings))


def test_the_summary_report_explain_diff_and_lock(desk):
    text = printed(desk)
    assert "the standardized rate is highest in young" in text and "The crude rate is highest in old instead" in text
    report = (desk.folder / "out/report.html").read_text(encoding="utf-8")
    assert "Standardized rates with 95% intervals" in report and "Rates by age" in report
    assert "Fay and Feuer" in " ".join(desk.epidsl("explain", "s.epi").out.split())
    other = desk.write("other.epi", spec(desk, settings="by = [place], age = age, standard = european"))
    assert "european" in desk.epidsl("diff", "s.epi", other, status=3).out
    desk.epidsl("lock", "s.epi")
    desk.epidsl("verify", "s.epi")
    desk.write("d.csv", ROWS.assign(deaths=ROWS.deaths + 1))
    desk.epidsl("verify", "s.epi", status=3)
