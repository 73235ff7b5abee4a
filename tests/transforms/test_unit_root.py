import numpy as np
import pytest

from epidsl.transforms.selection import is_stationary


def test_noise_is_stationary_and_a_random_walk_seldom_passes_for_it():
    noise = np.random.default_rng(0).normal(size=(20, 120))
    assert sum(map(is_stationary, noise)) >= 19 and sum(map(is_stationary, noise.cumsum(axis=1))) <= 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [np.arange(50.0), np.tile([1.0, 4, 2], 20), np.r_[np.zeros(40), 1]])
def test_an_exact_pattern_is_differenced_without_a_warning(values):
    assert not is_stationary(values)
