"""The arithmetic of the renewal model."""

import numpy as np
import pytest

from epidsl.models.renewal.banded import Precision
from epidsl.models.renewal.density import Density, Noise
from epidsl.models.renewal.timing import Timing


@pytest.mark.parametrize(("days", "weekdays"), [(1, True), (7, False)])
def test_the_gradient_and_the_banded_factor_match_dense_arithmetic(days, weekdays):
    random, noise = np.random.default_rng(0), Noise(0.1, 0.3)
    counts = np.array([0, 4, 9, np.nan, 0, 12, 20, 15, 31])
    density = Density(counts, random.poisson(2, 9).astype(float), Timing.of((0, 0.3, 0.5, 0.2), (0.5, 0.5), days, weekdays))
    point = density.start() + random.normal(0, 0.1, len(density.start()))
    _, jacobian, gradient = density.at(point, counts, noise)
    nudges = 1e-5 * np.eye(len(point))
    slopes = [(density.at(point + h, counts, noise)[0] - density.at(point - h, counts, noise)[0]) / 2e-5 for h in nudges]
    assert gradient == pytest.approx(slopes, abs=1e-5)

    dense, precision = (jacobian.T @ jacobian).toarray(), Precision(jacobian, density.border)
    root = precision.correlate(np.eye(len(point)))
    assert precision.solve(gradient) == pytest.approx(np.linalg.solve(dense, gradient))
    assert precision.log_determinant == pytest.approx(np.linalg.slogdet(dense)[1])
    assert root @ root.T == pytest.approx(np.linalg.inv(dense), abs=1e-9)
