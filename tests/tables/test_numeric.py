"""The meaning of comparisons and rounding, against exact decimal arithmetic."""

from decimal import ROUND_HALF_UP, Decimal

import numpy as np

from epidsl.data.expressions import numeric


def test_sums_of_decimals_compare_as_they_are_written():
    a, b, c = np.random.default_rng(0).integers(0, 40, (3, 2000))
    for symbol, test in numeric.COMPARISONS.items():
        assert (numeric.compared(symbol, a / 10 + b / 10, c / 10) == test(a + b, c)).all()
    assert (numeric.listed(a / 10 + b / 10, [0.3, 3.3, 1.2]) == np.isin(a + b, [3, 12, 33])).all()


def test_long_identifiers_and_tiny_numbers_are_told_apart():
    assert numeric.compared("<", np.array([2.0**53 - 1, 0, 1e-300]), np.array([2.0**53, 1e-20, 2e-300])).tolist() == [1, 1, 1]


def test_rounding_follows_the_written_number():
    draw = np.random.default_rng(1)
    values = np.r_[draw.integers(-(10**6), 10**6, 4000) * 5 / 10.0 ** draw.integers(0, 7, 4000), 2.675, 0.49999999999999994]
    digits = np.r_[draw.integers(-3, 7, 4000), 2, 0]
    pairs = zip(values.tolist(), digits.tolist(), strict=True)
    exact = [float(Decimal(repr(value)).quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)) for value, places in pairs]
    assert numeric.rounded(values, digits.astype(float)).tolist() == exact
