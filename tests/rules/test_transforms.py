"""docs/transforms.md."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg

from epidsl.common.arrays import is_nonnegative
from epidsl.transforms.fences import fences
from tests.rules.studies import forecast, regress

X = np.array([1.0, 2, 4, 8, 25])


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def normal_scores(count):
    return stats.norm.ppf((np.arange(count) + 0.5) / count)


def limits(values):
    return [end.item() for end in fences(np.array(values, float)[None, :, None])]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("minmax(-1, 3)", -1 + (X - 1) / 6),
        ("zscore()", stats.zscore(X)),
        ("log(offset = 2)", np.log(X + 2)),
        ("power(0.25)", X**0.25),
    ],
)
def test_an_input_is_transformed_by_its_formula(desk, transform, expected):
    outcome = regress(desk, {"x": X, "y": expected}, f"linear(inputs = [x] |> {transform})")
    assert outcome.parameter("intercept") + outcome.parameter("x") == pytest.approx([0, 1], abs=1e-9)


def test_a_power_keeps_the_sign(desk):
    assert forecast(desk, [-16, 1, -9, 4], "power(0.5) |> mean()").forecast().item() == pytest.approx(-1)


def test_a_rate_carries_its_population_forward(desk):
    outcome = forecast(desk, [10, 40, 60], "per(people, 1000) |> mean()", people=[100, 200, np.nan])
    assert outcome.forecast().item() == pytest.approx(0.2 * 200)


def test_a_gap_in_a_running_sum_counts_as_the_value_before_it(desk):
    gappy, filled = forecast(desk, [[1, 5, np.nan, 2, 3], [1, 5, 5, 2, 3]], "ago() |> drift()").forecast()
    assert gappy == pytest.approx(filled)


def test_the_power_of_box_cox_is_from_0_to_2(desk):
    bell = 10 + 2 * normal_scores(60)
    assert forecast(desk, [bell**-1, bell**0.2], "boxcox() |> mean()").parameter("boxcox_exponent") == [0, 2]


def test_the_default_offset(desk):
    panel = [[3, 8, 5, 20], [0.5, 1.25, 0.75, 2], [0, 0.31, 1.7, 0.9], [0.2, 0.31, 1.7, 0.9]]
    assert forecast(desk, panel, "log() |> mean()").parameter("log_offset") == pytest.approx([1, 0.25, 0.31, 0])


def test_an_input_that_crosses_zero_is_raised_to_one_deviation_above_it(desk):
    x = noise(20)
    outcome = regress(desk, {"x": x, "y": np.log(x - x.min() + x.std())}, "linear(inputs = [x] |> log())")
    assert outcome.parameter("intercept") + outcome.parameter("x") == pytest.approx([0, 1], abs=1e-9)


@pytest.mark.parametrize("model", ["log() |> mean()", "boxcox() |> mean()", "power(0.5) |> mean()", "gm()"])
def test_the_value_before_a_correction_stands_in_for_it(desk, model):
    counts = np.random.default_rng(0).poisson(50, 20)
    corrected, repeated = forecast(desk, [np.insert(counts, 9, value) for value in (-30, counts[8])], model).forecast()
    assert corrected == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("places", "value", "corrections"),
    [
        (range(5, 100, 10), -50.5, True),
        (range(4, 100, 9), -50.5, False),
        (range(50, 54), -50.5, False),
    ],
    ids=["a tenth", "more", "together"],
)
def test_corrections_are_rare_and_scattered(places, value, corrections):
    values = 100 + noise(100)
    values[places] = value
    assert is_nonnegative(values, 0).item() == corrections


@pytest.mark.parametrize(("deviations", "corrections"), [(4.2, True), (3.8, False)])
def test_a_correction_lies_four_deviations_below_the_rest(deviations, corrections):
    values = np.append(np.tile([1.5, 3.5], 20), [2.5, 2.5 - deviations, 2.5])
    assert is_nonnegative(values, 0).item() == corrections


@pytest.mark.parametrize(("by", "fill"), [("median", 4), ("mean", 8)])
def test_impute_fills_with_a_training_value(desk, by, fill):
    goal = "test = none, apply = table(x = [none, 1000])"
    assert regress(desk, {"x": X, "y": X}, f"linear(inputs = [x] |> impute(by = {by}))", goal).applied()[0] == pytest.approx(fill)


def test_drop_sparse_keeps_a_column_with_exactly_its_share_missing(desk):
    x = noise(3, 10)
    x[1, :5] = x[2, :6] = np.nan
    model = "linear(inputs = [a, b] |> drop_sparse(50%) |> impute())"
    assert regress(desk, dict(zip("yab", x, strict=True)), model).parameter("dropped") == ["b"]


def test_within_keeps_the_ends_of_its_range(desk):
    before = 'data ranges = table(name = ["x"], low = [2], high = [8])'
    outcome = regress(desk, {"x": X, "y": X}, "linear(inputs = [x] |> within(ranges) |> impute())", before=before)
    assert outcome.parameter("blanked.x") == [2]


def test_outliers_begin_at_three_and_a_half_deviations_that_they_cannot_move():
    values = 10 + 2 * normal_scores(5001)
    values[-20:] = 1e6
    assert limits(values) == pytest.approx([3, 17], abs=0.03)


def test_a_small_group_has_student_s_limit():
    values = np.array([-2, -1.5, -1, -1, -0.5, 0, 0.5, 1, 1, 1.5, 2])
    reach = stats.t.isf(stats.norm.sf(3.5), 11 / 2) * stats.median_abs_deviation(values, scale="normal")
    assert limits(values) == pytest.approx([-reach, reach])


def test_a_long_tail_widens_its_own_side():
    scores = normal_scores(5001)
    assert limits(np.where(scores > 1, 3 * scores, scores)) == pytest.approx([-3.5, 10.5], abs=0.05)


@pytest.mark.parametrize(
    ("usual", "others", "reach"),
    [(0, [1, 2, 3], 40), (5, [15, 25, 35], 50), (5, [5.5, 6, 7], 20)],
    ids=["zero", "value", "departure"],
)
def test_among_equal_values_only_a_gross_one_goes(usual, others, reach):
    assert limits([usual] * 60 + others) == pytest.approx([usual - reach, usual + reach])


def test_a_group_of_two_has_no_outliers():
    assert limits([1, 1e9]) == [-np.inf, np.inf]


def test_an_input_that_is_not_known_is_ranked_against_the_next_step(desk):
    y = noise(41)
    model = "linear(lags = 1, inputs = [same, early] |> select(by = pearson(), top = 1))"
    assert forecast(desk, y[:-1], model, same=y[:-1], early=-y[1:]).parameter("selected") == ["early"]


def test_a_permutation_score_is_a_share_of_the_target_s_variance(desk):
    # Shuffling the only cause leaves the difference of two independent values, which has twice the variance.
    outcome = regress(desk, {"x": noise(300), "y": 50 * noise(300)}, "linear(inputs = [x] |> select(top = 1))")
    assert outcome.parameter("score.x") == pytest.approx([2], abs=0.15)


def test_ar_distance_differences_only_a_series_with_a_unit_root(desk):
    x, y = lfilter([1], [1, -0.6], noise(2, 300))
    model = "linear(inputs = [x] |> select(by = ar_distance(3), top = 1))"
    ours, theirs = (AutoReg(values, 3).fit().params[1:] for values in (x[1:], y))
    assert regress(desk, {"x": x.cumsum(), "y": y}, model).parameter("score.x") == pytest.approx([np.linalg.norm(ours - theirs)])


def test_a_constant_input_is_never_selected(desk):
    x = noise(2, 20)
    model = "linear(inputs = [flat, x] |> select(by = pearson(), top = 2))"
    assert regress(desk, {"flat": 1, "x": x[0], "y": x[1]}, model).parameter("selected") == ["x"]
