import numpy as np
import pytest
from statsmodels.tsa.adfvalues import mackinnonp
from statsmodels.tsa.stattools import adfuller

from epidsl.transforms.selection import _UNIT_ROOT_LIMIT, dickey_fuller


@pytest.mark.parametrize("length", [19, 60, 325])
@pytest.mark.parametrize("summed", [0, 1, 2])
def test_the_statistic_is_that_of_statsmodels(length, summed):
    values = np.random.default_rng(length).normal(size=length)
    for _ in range(summed):
        values = values.cumsum()
    expected = adfuller(values, result_object=True)
    assert mackinnonp(dickey_fuller(values)) == pytest.approx(expected.pvalue, rel=1e-6)


def test_the_limit_is_at_five_percent():
    assert mackinnonp(_UNIT_ROOT_LIMIT) == pytest.approx(0.05, abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_an_exact_trend_has_no_statistic():
    assert np.isnan(dickey_fuller(np.arange(50.0)))
