import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from epidsl.common.device import device
from epidsl.solvers import descent, genetic, mind, noise
from epidsl.solvers.runtime import jit_to_numpy, padded_size, repeated
from epidsl.solvers.stopping import Stop

BEST = np.linspace(-0.6, 0.6, 6, dtype=np.float32)


def distance(genomes):
    return ((genomes - BEST) ** 2).sum(axis=-1)


def test_the_genetic_algorithm_converges_and_never_loses_its_best():
    best, history = jit_to_numpy(lambda seed: genetic.genetic(distance, 6, seed, genetic.GeneticSettings()))(np.uint32(0))
    assert best == pytest.approx(BEST, abs=0.02) and distance(best) == pytest.approx(history[-1, 0])
    assert (np.diff(history[:, 0]) <= 0).all() and (history[:, 1] >= history[:, 0]).all()


def test_mind_evolution_converges_and_dissimilates():
    best, history = jit_to_numpy(lambda seed: mind.mind_evolution(distance, 6, seed, mind.MindSettings(spread=0.1)))(np.uint32(0))
    assert distance(best) == pytest.approx(history.min(), rel=1e-5) and history.min() < history[0].min() / 10
    superior, temporary = np.diff(history[:, :5], axis=0), np.diff(history[:, 5:], axis=0)
    # A superior group only improves. A temporary one gets worse only by starting again after a promotion.
    assert (superior <= 0).all() and (temporary > 0).any()


def descended(rate, held_out=None, momentum=None):
    budget = descent.Budget(np.float32(rate), np.float32(0), np.int32(50), np.int32(403))
    settings = descent.DescentSettings(momentum, patience=3)
    return jit_to_numpy(lambda start: descent.descend(lambda w, _: distance(w), held_out, start, settings, budget))(
        np.zeros(6, np.float32)
    )


@pytest.mark.parametrize("momentum", [None, 0.9])
def test_descent_reaches_the_minimum(momentum):
    trained = descended(0.05, momentum=momentum)
    assert trained.weights == pytest.approx(BEST, abs=1e-3) and trained.stop == Stop.EPOCHS


def test_descent_returns_the_weights_that_did_best_on_held_out_rows():
    trained = descended(0.005, lambda weights: distance(2 * weights))
    assert trained.stop == Stop.VALIDATION and distance(2 * trained.weights) == pytest.approx(
        np.nanmin(trained.history[:, 1]), rel=1e-4
    )


def test_noise_is_uniform_and_its_streams_are_unrelated():
    first, second, normal = jit_to_numpy(
        lambda seed: (*(noise.uniform(noise.stream(seed, n), (20000,)) for n in (0, 1)), noise.near_normal(seed, (20000,)))
    )(np.uint32(7))
    assert stats.kstest(first, "uniform").pvalue > 0.01 and stats.kstest(normal, "norm").statistic < 0.02
    assert np.abs(np.corrcoef([first, second, np.roll(first, 1)])[0, 1:]).max() < 0.02


def test_repeats_in_a_batch_equal_repeats_one_by_one(monkeypatch):
    run, own = repeated(lambda power, shared, own: jnp.sum((shared * own) ** power)), np.arange(300.0)
    single = run(2, np.ones(3), own)
    processors = jax.devices("cpu")
    monkeypatch.setattr("jax.devices", lambda _: processors)
    token = device.set("gpu")
    try:
        assert run(2, np.ones(3), own).tolist() == single.tolist() == (3 * own**2).tolist()
    finally:
        device.reset(token)


def test_padding_wastes_little_and_takes_few_sizes():
    sizes = {rows: padded_size(rows) for rows in range(1, 5000)}
    assert all(rows <= size <= max(32, 1.5 * rows) for rows, size in sizes.items()) and len(set(sizes.values())) < 20
    assert all(padded_size(rows, coarse=True) >= rows for rows in sizes)
