"""The compiled programs that start and train one network, and the losses that they minimize."""

from __future__ import annotations

from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common.arrays import Array
from epidsl.forecasts.base import LEVELS
from epidsl.forecasts.scores import pinball
from epidsl.language.ir import training as ir
from epidsl.models.learners.linear import sigmoid
from epidsl.models.networks.architectures import Architecture, glorot, nguyen_widrow
from epidsl.models.networks.defaults import Recipe, Schedule
from epidsl.solvers import genetic, levenberg, mind, noise
from epidsl.solvers.runtime import padded, padded_size, repeated
from epidsl.solvers.stopping import Trained

NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)
"""Added to a quantile network's outputs, so that it starts from a sound distribution."""

_ROWS_FOR_SEARCH = 512
_ROWS_FOR_STOPPING = 2048
_LEAST_OWN_SHARE = 0.25
MOST_CHECKS = 50


class Rows(NamedTuple):
    x: Array
    y: Array
    seen: Array
    """1 where `y` is a real value, 0 where it is missing or padding."""

    @classmethod
    def of(cls, x: Array, y: Array, dtype: type, most: int | None = None, coarse: bool = False) -> Rows:
        if most and len(x) > most:
            chosen = np.linspace(0, len(x) - 1, most).round().astype(int)
            x, y = x[chosen], y[chosen]
        return cls(*(padded(part.astype(dtype), padded_size(len(x), coarse)) for part in (x, np.nan_to_num(y), np.isfinite(y))))


class _Network(NamedTuple):
    architecture: Architecture
    loss: str

    def mean_loss(self, weights: Array, rows: Rows, seed: Array = None) -> Array:
        return self.loss_of(self.architecture.forward(weights, rows.x, seed), rows)

    def loss_of(self, outputs: Array, rows: Rows) -> Array:
        if self.loss == "quantile":
            levels = LEVELS.astype(outputs.dtype)
            error = rows.y[..., None] - outputs.reshape(*rows.y.shape, -1) - NORMAL_QUANTILES
            losses = 2 * pinball(error, levels).mean(axis=-1)
        elif self.loss == "binary":
            losses = jax.nn.softplus(outputs) - rows.y * outputs
        else:
            losses = jnp.abs(outputs - rows.y) if self.loss == "mae" else (outputs - rows.y) ** 2
        return jnp.sum(losses * rows.seen) / jnp.maximum(rows.seen.sum(), 1)

    def errors(self, weights: Array, rows: Rows) -> Array:
        return self.errors_of(self.architecture.forward(weights, rows.x), rows)

    def jacobian(self, weights: Array, rows: Rows) -> Array:
        """Each error depends on one row, so a gradient for each row is far cheaper than differentiating them all together."""

        def of_row(layers: Any, row: Rows) -> Array:
            return self.errors_of(self.architecture.through(layers, row.x[None])[0], row)

        parts = jax.vmap(jax.jacrev(of_row), (None, 0))(list(self.architecture.layers(weights)), rows)
        return jnp.concatenate([part.reshape(rows.y.size, -1) for part in jax.tree.leaves(parts)], axis=1)

    def errors_of(self, outputs: Array, rows: Rows) -> Array:
        return (((sigmoid(outputs) if self.loss == "binary" else outputs) - rows.y) * rows.seen).reshape(-1)


@partial(repeated, tiny=True)
def _search(static: tuple[_Network, Any], rows: Rows, seed: Array) -> tuple[Array, Array]:
    network, settings = static

    def errors_of(genomes: Array) -> Array:
        shape = network.architecture
        outputs = shape.forward_tiny(genomes, rows.x) if shape.is_tiny else jax.vmap(shape.forward, (0, None))(genomes, rows.x)
        return jax.vmap(network.loss_of, (0, None))(outputs, rows)

    search: Any = genetic.genetic if isinstance(settings, genetic.Settings) else mind.mind_evolution
    return search(errors_of, network.architecture.size, seed, settings)


def initial_weights(start: ir.Start | str, recipe: Recipe, x: Array, y: Array, seeds: Array) -> tuple[Array, Array]:
    """Starting weights [R, size], and the history of the search for them, if there was one."""
    if isinstance(start, ir.Genetic | ir.MindEvolution):
        settings = (genetic.Settings if isinstance(start, ir.Genetic) else mind.Settings)(**start.settings())
        rows = Rows.of(x, y, np.float32, _ROWS_FOR_SEARCH)
        return _search((_Network(recipe.architecture, recipe.loss), settings), rows, seeds)
    draw = nguyen_widrow if isinstance(start, ir.NguyenWidrow) else glorot
    return np.stack([draw(recipe.architecture, int(seed)) for seed in seeds]), None


@partial(repeated, tiny=True)
def _second_order(
    static: tuple[_Network, levenberg.Settings], data: tuple[Rows, Rows | None], own: tuple[Array, Array]
) -> Trained:
    (network, settings), (rows, held), (start, share) = static, data, own

    held_out = None if held is None else lambda weights: jnp.sum(network.errors(weights, held) ** 2) / held.seen.sum()
    problem = levenberg.Problem(
        partial(network.errors, rows=rows), partial(network.jacobian, rows=rows), rows.seen.sum(), held_out
    )
    return levenberg.levenberg(problem, start, settings, share)


def by_levenberg(
    trainer: ir.SecondOrder, recipe: Recipe, x: Array, y: Array, held: Array, start: Array, shares: Array
) -> Trained:
    """Each repeat stops after its share of the epochs, at the latest."""
    settings = levenberg.Settings(**trainer.settings(), bayesian=isinstance(trainer, ir.Bayesian))
    data = Rows.of(x[~held], y[~held], np.float64), Rows.of(x[held], y[held], np.float64) if held.any() else None
    return _second_order((_Network(recipe.architecture, recipe.loss), settings), data, (start.astype(np.float64), shares))


@repeated
def _first_order(
    static: tuple[_Network, Any, int], data: tuple[Rows, Rows | None, Array, Any], own: tuple[Array, Array, Array]
) -> Trained:
    from epidsl.solvers.descent import descend

    (network, settings, batch), (rows, held, drawn_from, budget), (start, seed, share) = static, data, own

    def loss(weights: Array, step: Array) -> Array:
        key = noise.stream(seed, step)
        if not batch:
            return network.mean_loss(weights, rows, key)
        chosen = noise.below(noise.stream(key, 1 << 16), (batch,), drawn_from)
        return network.mean_loss(weights, jax.tree.map(lambda part: noise.rows(part, chosen), rows), key)

    return descend(
        loss, None if held is None else lambda weights: network.mean_loss(weights, held), start, settings, budget, share
    )


def by_descent(
    trainer: ir.FirstOrder,
    recipe: Recipe,
    schedule: Schedule,
    x: Array,
    y: Array,
    held: Array,
    own_rows: int,
    start: Array,
    seeds: Array,
    shares: Array,
) -> Trained:
    """The first `own_rows` of the training rows are the target's own, and fill at least a quarter of each batch."""
    from epidsl.solvers import descent

    count = int((~held).sum())
    batch = 0 if count <= schedule.batch else schedule.batch
    rows = Rows.of(x[~held], y[~held], np.float32, coarse=bool(batch))
    stopping = Rows.of(x[held], y[held], np.float32, _ROWS_FOR_STOPPING) if held.any() else None
    drawn_from = np.where(np.arange(batch) < _LEAST_OWN_SHARE * batch, own_rows or count, count).astype(np.uint32)
    settings = descent.Settings(getattr(trainer, "momentum", None), trainer.patience, trainer.stop_at, MOST_CHECKS)
    checks = min(MOST_CHECKS, schedule.steps)
    budget = descent.Budget(np.float32(trainer.rate), np.float32(schedule.decay), np.int32(checks), np.int32(schedule.steps))
    static = (_Network(recipe.architecture, recipe.loss), settings, batch)
    return _first_order(
        static, (rows, stopping, drawn_from, budget), (start.astype(np.float32), seeds, shares.astype(np.float32))
    )


def programs(recipe: Recipe, x: Array, y: Array) -> dict[str, str]:
    """The jaxprs of the loss and of the prediction, on the padded rows and in the precision that training uses."""
    dtype = np.float64 if isinstance(recipe.trainer, ir.SecondOrder) else np.float32
    network, rows = _Network(recipe.architecture, recipe.loss), Rows.of(x, y, dtype)
    weights = np.zeros(recipe.architecture.size, dtype)
    with jax.enable_x64(True):
        return {
            "loss(weights, x, y, seen)": str(jax.make_jaxpr(network.mean_loss)(weights, rows)),
            "prediction(weights, x)": str(jax.make_jaxpr(recipe.architecture.forward)(weights, rows.x)),
        }
