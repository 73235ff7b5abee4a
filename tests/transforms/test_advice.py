"""`select`, `outliers` and `within` in worlds whose truth is known."""

import numpy as np
import pytest

from epidsl.common.diagnostics import SpecError
from epidsl.language.ir import transforms as ir
from epidsl.transforms.cleaning import clean, unused_ranges
from epidsl.transforms.fences import fences
from epidsl.transforms.importance import permutation_importance


def test_the_default_ranking_finds_a_flag_among_columns_of_noise():
    assert isinstance(ir.Select().by, ir.Permutation)
    flag, noise = [], []
    for seed in range(12):
        draw = np.random.default_rng(seed)
        inputs = np.column_stack([draw.integers(0, 2, 200), draw.normal(size=(200, 10))])
        ill = 1.0 * (draw.random(200) < np.where(inputs[:, 0], 0.2, 0.5))
        scores = permutation_importance(inputs[None], ill[None], False, 50, seed)
        flag.append((scores > scores[0]).sum() < 3)
        noise.append(scores[1:].mean())
    assert sum(flag) >= 10 and abs(np.mean(noise)) < 0.01


def test_an_unrelated_slow_input_earns_little_over_time():
    draw = np.random.default_rng(0)
    walks = draw.normal(size=(6, 1, 240, 4)).cumsum(axis=2)
    by_period, by_row = (
        np.mean([permutation_importance(walk[..., 1:], walk[..., 0], ordered, 20, 0) for walk in walks])
        for ordered in (True, False)
    )
    assert by_period < 0.6 * by_row


def blanked(values, node=None):
    return np.isnan(clean(node or ir.Outliers(), {"x": np.array(values, float)}, None, {})["x"])


@pytest.mark.parametrize("rows", [5, 10, 30, 400])
def test_clean_values_are_kept_and_a_gross_one_is_not(rows):
    draw, shape = np.random.default_rng(0), (500, rows, 1)
    flags = 1.0 * (draw.random(shape) < 0.06)
    worlds = [(draw.normal(size=shape), 0.003), (draw.lognormal(size=shape), 0.025), (flags, 0), (1 + flags, 0), (100 * flags, 0)]
    worlds.append((draw.exponential(size=shape) * (draw.random(shape) < 0.3), 0.005))
    for values, most in worlds:
        low, high = fences(values)
        assert ((values < low) | (values > high)).mean() <= most
    values = draw.normal(5, 0.1, shape)
    values[:, :2] = 9999
    assert (fences(values)[1] < 9999).all()


def test_a_gross_value_among_equal_ones_is_found():
    assert blanked([5] * 9 + [9999]).tolist() == [False] * 9 + [True]
    assert blanked([0] * 30 + [1, 1, 9999]).tolist() == [False] * 32 + [True]
    assert not blanked([5, 9999]).any() and not blanked([5] * 4).any()


def test_a_stated_sigma_is_the_classical_rule():
    values = np.random.default_rng(0).lognormal(size=300)
    assert (blanked(values, ir.Outliers(sigma=3)) == (abs(values - values.mean()) > 3 * values.std(ddof=1))).all()


@pytest.mark.parametrize("names", [["flow", "presure"], ["flow", "Pressure "], ["depth"]])
def test_a_range_that_is_misspelt_is_refused(names):
    with pytest.raises(SpecError, match=names[-1]):
        unused_ranges(ir.Within.model_construct(), names, ["flow", "pressure"])


def test_a_table_of_ranges_may_cover_other_columns():
    assert unused_ranges(ir.Within.model_construct(), ["tag_1", "tag_3"], ["tag_1", "tag_2"]) == ["tag_3"]
