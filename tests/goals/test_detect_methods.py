"""The thresholds, against statsmodels' GLM and plain loops."""

from datetime import date, timedelta

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from epidsl.goals.detect import methods
from epidsl.goals.detect.chance import false_alarm_rate
from epidsl.goals.detect.farrington import count_quantile
from epidsl.goals.detect.history import WEEKS_IN_YEAR, Cells, History, Seasons
from epidsl.language.ir.surveillance import Ears, Farrington

WEEKS = Seasons()


def seasonal(series, weeks=280, level=12.0, seed=0, amplitude=0.5, growth=0.002):
    week = np.arange(weeks)
    mean = level * np.exp(amplitude * np.sin(2 * np.pi * week / 52) + growth * week)
    return np.random.default_rng(seed).negative_binomial(mean, 0.5, (series, weeks)).astype(float)


def judged(method, counts, last=1, seasons=WEEKS):
    history, (series, weeks) = History(counts, counts, seasons), counts.shape
    cells = Cells(np.repeat(np.arange(series), last), np.tile(np.arange(weeks - last, weeks), series))
    (assignment,) = methods.assign(methods.candidates(method, seasons), history, cells)
    return methods.thresholds(assignment.method, history, assignment.cells), assignment, history


def textbook_farrington(y, form, years, alpha):
    """The expected count and threshold for the last week, and whether the trend was kept."""
    now, level = len(y) - 1, {}
    for anchor in range(now - 52 * years, now, 52):
        level |= dict.fromkeys(range(anchor - 3, anchor + 4), 0)
        if form == "noufaily":
            level |= {week: 1 + (week - anchor - 4) // 5 for week in range(anchor + 4, anchor + 49)}
    weeks = np.array([week for week in level if week < now - 26 and not np.isnan(y[week])])
    dummies = np.eye(10)[[level[week] for week in weeks]]
    dummies, counts = dummies[:, dummies.any(axis=0)], y[weeks]
    for trend in (True, False) if years >= 3 else (False,):
        design = np.column_stack([dummies, weeks - now]) if trend else dummies
        first = sm.GLM(counts, design, sm.families.Poisson()).fit(tol=1e-12)
        mu, phi = first.mu, max(first.pearson_chi2 / first.df_resid, 1)
        residuals = 1.5 * (counts ** (2 / 3) * mu ** (-1 / 6) - mu**0.5) / np.sqrt(phi * (1 - first.get_hat_matrix_diag()))
        weights = 1 / np.where(residuals > (2.58 if form == "noufaily" else 1), residuals**2, 1)
        fit = sm.GLM(counts, design, sm.families.Poisson(), var_weights=weights / weights.mean()).fit(scale="X2", use_t=True)
        mean, phi = np.exp(fit.params[0]), max(fit.scale, 1)
        if not trend or (mean <= counts.max() and (form == "noufaily" or fit.pvalues[-1] < 0.05)):
            break
    if form == "noufaily":
        return mean, (stats.nbinom(mean / (phi - 1), 1 / phi) if phi > 1 else stats.poisson(mean)).isf(alpha), trend
    deviation = 2 / 3 * np.sqrt(mean ** (1 / 3) * (phi + mean * fit.cov_params()[0, 0]))
    return mean, (mean ** (2 / 3) + stats.norm.isf(alpha) * deviation) ** 1.5, trend


@pytest.mark.parametrize("form", ["noufaily", "original"])
@pytest.mark.parametrize("years", [2, 4])
def test_farrington_agrees_with_statsmodels(form, years):
    counts = np.vstack([seasonal(3), seasonal(2, level=2, growth=0), seasonal(1, growth=0.03), seasonal(2, level=300, seed=1)])
    counts[0, 175] += 90
    counts[1, [120, 176, 200]] = np.nan
    found, *_ = judged(Farrington(form=form, years=years, alpha=0.01), counts)
    means, thresholds, trends = zip(*(textbook_farrington(y, form, years, 0.01) for y in counts), strict=True)
    assert found.expected == pytest.approx(means, rel=1e-4)
    assert found.threshold == pytest.approx(thresholds, rel=1e-4)
    assert set(trends) == ({True, False} if years >= 3 else {False})


def test_a_series_has_the_same_thresholds_in_any_batch():
    counts = seasonal(40, level=3)
    together, alone = (judged(Farrington(), rows, last=10)[0] for rows in (counts, counts[-1:]))
    assert together.expected[-10:].tolist() == alone.expected.tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["noufaily", "original"])
def test_degenerate_histories_still_have_a_threshold(form):
    counts = np.zeros((5, 264))
    counts[1], counts[2, 0], counts[3, 236], counts[4] = 7, 3, 3, 1e11
    counts[:, -1] = [6, 7, 6, 6, 1e11]
    found, *_ = judged(Farrington(form=form), counts)
    assert found.expected == pytest.approx([0, 7, 0, 0, 1e11], abs=0.1, rel=1e-6)
    assert found.alarms(counts[:, -1]).tolist() == [True, False, True, True, False]


def test_one_outbreak_of_a_rare_disease_does_not_blind_the_method():
    random = np.random.default_rng(0)
    counts = random.poisson(0.01, (100, 280)) * random.choice([1.0, 1, 3, 500], (100, 280))
    found, *_ = judged(Farrington(), counts, last=10)
    assert found.threshold.max() < 10 * counts.max()


def test_the_count_quantile_agrees_with_scipy():
    random = np.random.default_rng(0)
    mean, dispersion = np.exp(random.uniform(-8, 12, 300)), 1 + random.exponential(2, 300)
    assert (
        count_quantile(mean, dispersion, 0.01).tolist()
        == stats.nbinom.isf(0.01, mean / (dispersion - 1), 1 / dispersion).tolist()
    )
    assert count_quantile(mean, np.ones(300), 0.01).tolist() == stats.poisson.isf(0.01, mean).tolist()


def test_anchors_are_the_weeks_nearest_to_the_same_date():
    days = [date(2008, 1, 7) + timedelta(weeks=week) for week in range(600)]
    seasons = Seasons(1, 365.25 / 7, np.array(days, "datetime64[us]"))
    assert date(2016, 2, 29) in days
    for now, anchors in enumerate(seasons.anchors(np.arange(300, 600), 5), 300):
        targets = [date(days[now].year - back, days[now].month, 1) + timedelta(days[now].day - 1) for back in range(1, 6)]
        assert anchors.tolist() == [round((days[now] - target).days / 7) for target in targets]


@pytest.mark.parametrize(("variant", "gap", "alpha"), [("c1", 0, 0.001), ("c2", 2, 0.001), ("c3", 2, 0.025)])
def test_ears_follows_its_definition(variant, gap, alpha):
    y = seasonal(1, weeks=300)[0]
    z = {t: (y[t] - y[t - gap - 7 : t - gap].mean()) / y[t - gap - 7 : t - gap].std(ddof=1) for t in range(9, 300)}
    statistic = [sum(max(z[t - lag] - 1, 0) for lag in range(3)) if variant == "c3" else z[t] for t in range(11, 300)]
    found, *_ = judged(Ears(variant=variant), y[None], last=289)
    assert found.alarms(y[11:]).tolist() == (np.array(statistic) > stats.norm.isf(alpha)).tolist()
    assert found.alarms(y[11:]).any()


@pytest.mark.parametrize(("min_sd", "level", "sd"), [(0.0, 0.1, 0), (2.0, 9, 2), ("poisson", 9, 3), ("poisson", 0, 1)])
def test_the_floor_of_a_flat_baseline(min_sd, level, sd):
    found, *_ = judged(Ears(min_sd=min_sd), np.full((1, 12), float(level)))
    assert found.threshold[0] == pytest.approx(level + 3.0902 * sd, rel=1e-4)
    assert not found.alarms(np.array([level]))


def test_ears_passes_over_missing_counts():
    found, *_ = judged(Ears(variant="c1"), np.array([[100, 1, 2, 3, np.nan, 4, 5, 6, np.nan, 7, 0]]))
    assert found.expected.tolist() == [4]


@pytest.mark.parametrize(("method", "level"), [(Farrington(), 20), (Ears(), 20), (Ears(), 0.3), (Ears(variant="c3"), 5)])
def test_the_alarms_expected_by_chance_are_those_seen_without_outbreaks(method, level):
    counts = seasonal(200, weeks=6 * WEEKS_IN_YEAR + 5, level=level, amplitude=0, growth=0, seed=5)
    found, assignment, history = judged(method, counts, last=52)
    seen = found.alarms(counts[:, -52:].ravel()).mean()
    assert false_alarm_rate(assignment, history, found) == pytest.approx(seen, rel=0.3)
