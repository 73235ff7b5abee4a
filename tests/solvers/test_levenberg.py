import os
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import least_squares
from sklearn.linear_model import BayesianRidge

from epidsl.solvers.levenberg import LeastSquares, LevenbergSettings, levenberg
from epidsl.solvers.runtime import jit_to_numpy
from epidsl.solvers.stopping import Stop

T = np.linspace(0, 4, 25)
DECAY = 3 * np.exp(-0.7 * T) + 0.5 + np.random.default_rng(0).normal(0, 0.05, 25)
PROBLEMS = {
    "rosenbrock": (lambda w, xp: xp.stack([10 * (w[1] - w[0] ** 2), 1 - w[0]]), [-1.2, 1]),
    "decay": (lambda w, xp: w[0] * xp.exp(-w[1] * T) + w[2] - DECAY, [1, 2, 0]),
}
NIST = {
    "Misra1a": lambda b, x: b[0] * (1 - jnp.exp(-b[1] * x)),
    "BoxBOD": lambda b, x: b[0] * (1 - jnp.exp(-b[1] * x)),
    "Eckerle4": lambda b, x: b[0] / b[1] * jnp.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "Rat42": lambda b, x: b[0] / (1 + jnp.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + jnp.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Thurber": lambda b, x: (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3),
    "Gauss1": lambda b, x: b[0] * jnp.exp(-b[1] * x) + sum(b[i] * jnp.exp(-(((x - b[i + 1]) / b[i + 2]) ** 2)) for i in (2, 5)),
}


def solve(errors, start, **settings):
    def run(start):
        return levenberg(LeastSquares(errors, jax.jacfwd(errors), len(errors(start))), start, LevenbergSettings(**settings))

    return jit_to_numpy(run)(np.array(start, float))


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_finds_the_minimum_that_scipy_finds(name):
    errors, start = PROBLEMS[name]
    trained = solve(lambda w: errors(w, jnp), start)
    assert trained.weights == pytest.approx(least_squares(errors, start, method="lm", args=(np,)).x, abs=1e-5)
    losses = trained.history[:, 0]
    assert (np.diff(losses[np.isfinite(losses)]) <= 0).all()


def test_with_fewer_errors_than_weights_it_takes_the_same_step():
    matrix, y = np.random.default_rng(0).normal(size=(3, 7)), np.ones(3)
    step = np.linalg.solve(matrix.T @ matrix + 0.5 * np.eye(7), matrix.T @ y)
    assert solve(lambda w: matrix @ w - y, np.zeros(7), epochs=1, damping=0.5).weights == pytest.approx(step)


@pytest.mark.parametrize(
    ("settings", "reason"), [({"epochs": 2}, Stop.EPOCHS), ({"stop_at": 0.1}, Stop.TARGET), ({}, Stop.GRADIENT)]
)
def test_it_says_why_it_stopped(settings, reason):
    errors, start = PROBLEMS["decay"]
    assert solve(lambda w: errors(w, jnp), start, **settings).stop == reason


@pytest.mark.parametrize("shape", [(40, 6), (20, 24)])
def test_bayesian_regularization_of_a_linear_model_is_bayesian_ridge(shape):
    draw = np.random.default_rng(1)
    x = draw.normal(size=shape)
    y = x @ draw.normal(0, 0.3, shape[1]) + draw.normal(0, 1, shape[0])
    peer = BayesianRidge(fit_intercept=False, tol=1e-12, max_iter=5000).fit(x, y)
    assert solve(lambda w: x @ w - y, np.full(shape[1], 0.1), bayesian=True, epochs=500, settled=1e-9).weights == pytest.approx(
        peer.coef_, abs=1e-3
    )


@pytest.mark.skipif("NIST_STRD" not in os.environ, reason="NIST_STRD does not name a folder of NIST's nonlinear regression files")
@pytest.mark.parametrize("name", NIST)
def test_it_reaches_nist_s_certified_values(name):
    text = (Path(os.environ["NIST_STRD"]) / f"{name}.dat").read_text()
    _, start, certified = np.array(re.findall(r"b\d+ =\s+(\S+)\s+(\S+)\s+(\S+)", text), float).T
    y, x = np.array(text.rpartition("Data:")[2].split()[2:], float).reshape(-1, 2).T
    assert solve(lambda b: NIST[name](b, x) - y, start, epochs=500, least_gradient=0).weights == pytest.approx(
        certified, rel=1e-5
    )


LANCZOS = {
    # The significant digits of the data, and the certified values.
    "Lanczos1": (13, [9.5100000027e-02, 1.0000000001, 8.6070000013e-01, 3.0000000002, 1.5575999998, 5.0000000001]),
    "Lanczos2": (6, [9.6251029939e-02, 1.0057332849, 8.6424689056e-01, 3.0078283915, 1.5529016879, 5.0028798100]),
}


@pytest.mark.parametrize("name", LANCZOS)
def test_it_reaches_nist_s_certified_values_for_data_that_are_a_formula(name):
    def decays(b, x):
        return b[::2] @ jnp.exp(-b[1::2, None] * x)

    x, (digits, certified) = np.arange(24) * 0.05, LANCZOS[name]
    exact = 0.0951 * np.exp(-x) + 0.8607 * np.exp(-3 * x) + 1.5576 * np.exp(-5 * x)
    y = np.array([float(f"{value:.{digits}g}") for value in exact])
    far_start = [1.2, 0.3, 5.6, 5.5, 6.5, 7.6]
    assert solve(lambda b: decays(b, x) - y, far_start, epochs=500, least_gradient=0).weights == pytest.approx(
        certified, rel=1e-7
    )


def test_the_damping_falls_tenfold_after_each_step():
    # For the error w, a step multiplies it by μ / (1 + μ).
    losses = solve(lambda w: w, [1], epochs=3, damping=10).history[:, 0]
    assert np.sqrt(losses) == pytest.approx(np.cumprod([1, 10 / 11, 1 / 2, 1 / 11]))


@pytest.mark.parametrize(("bayesian", "factor"), [(False, 10), (True, 3)])
def test_the_damping_rises_until_a_step_lowers_the_error(bayesian, factor):
    # The error 10⁶ + w is undefined below w = -1000, so the first damping of 999 or more is taken. Any penalty is far smaller.
    solution = solve(lambda w: jnp.where(w > -1000, 1e6 + w, jnp.nan), [1], epochs=1, damping=1, bayesian=bayesian)
    assert solution.weights == pytest.approx(1 - 1e6 / (1 + factor ** np.ceil(np.log(999) / np.log(factor))), rel=1e-3)


@pytest.mark.parametrize(("needed", "reason"), [(1e9, Stop.EPOCHS), (1e11, Stop.DAMPING)])
def test_it_gives_up_at_a_damping_over_1e10(needed, reason):
    solution = solve(lambda w: jnp.where(w > -1 / needed, 1 + w, jnp.nan), [0], epochs=1, damping=2)
    assert solution.stop == reason and (solution.weights.item() == 0) == (reason == Stop.DAMPING)


def test_the_gradient_has_vanished_under_1e_7():
    # The mean squared error w² has the gradient 2w. An epoch measures it before its step.
    assert [solve(lambda w: w, [start], epochs=1).stop for start in (4e-8, 6e-8)] == [Stop.GRADIENT, Stop.EPOCHS]


def test_it_waits_patience_epochs_and_returns_the_best_held_out_weights():
    def run(start):
        problem = LeastSquares(lambda w: w, lambda w: jnp.eye(1), 1, held_out=lambda w: (w[0] - 0.9) ** 2)
        return levenberg(problem, start, LevenbergSettings(damping=100, patience=2))

    solution = jit_to_numpy(run)(np.ones(1))
    assert solution.stop == Stop.VALIDATION and solution.weights == pytest.approx(100 / 101 * 10 / 11)
    assert np.isfinite(solution.history[:, 0]).sum() == 1 + 2 + 2


def test_bayesian_training_ends_when_five_epochs_change_little():
    errors, start = PROBLEMS["decay"]
    solution = solve(lambda w: errors(w, jnp), start, bayesian=True, least_gradient=0, damping=100)
    losses = solution.history[np.isfinite(solution.history[:, 0]), 0]
    changes = np.abs(losses[:-5] / losses[5:] - 1)
    assert solution.stop == Stop.SETTLED and changes[-1] < 0.002 <= changes[:-1].min()
