"""The Mind Evolutionary Algorithm.

The best genomes of a random population centre the superior groups, and the next best the temporary ones. In each round
a group *converges*: it scatters members around its centre and moves to the best of them, until the centre itself wins.
Then groups *dissimilate*: a temporary group that beats a superior one takes its place, and its own place restarts at random.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from epidsl.common.arrays import Array
from epidsl.solvers import noise


class Settings(NamedTuple):
    population: int = 200
    superior: int = 5
    temporary: int = 5
    rounds: int = 10
    tries: int = 10
    spread: float = 0.25


class _Groups(NamedTuple):
    centres: Array
    errors: Array


def mind_evolution(errors_of: Callable[[Array], Array], genes: int, seed: Array, settings: Settings) -> tuple[Array, Array]:
    """The best genome, and [rounds + 1, groups]: each group's error at the start and after each convergence."""
    count = settings.superior + settings.temporary
    members = settings.population // count - 1

    def converge(key: Array, centre: Array, error: Array) -> _Groups:
        def scatter(state: tuple[Array, ...]) -> tuple[Array, ...]:
            centre, error, tries, _ = state
            group = centre + settings.spread * noise.normal(noise.stream(key, tries), (members, genes))
            errors = errors_of(group)
            best = jnp.argmin(errors)
            moved = errors[best] < error
            return jnp.where(moved, group[best], centre), jnp.where(moved, errors[best], error), tries + 1, moved

        first = (centre, error, np.int32(0), True)
        return _Groups(*lax.while_loop(lambda state: state[3] & (state[2] < settings.tries), scatter, first)[:2])

    def one_round(groups: _Groups, number: Array) -> tuple[_Groups, Array]:
        key = noise.stream(seed, number + 1)
        groups = lax.map(lambda group: converge(*group), (noise.stream(key, np.arange(count)), *groups))
        return _dissimilate(groups, settings.superior, _random(noise.stream(key, count), count, genes)), groups.errors

    population = _random(noise.stream(seed, 0), settings.population, genes)
    scores, winners = lax.top_k(-errors_of(population), count)
    last, history = lax.scan(one_round, _Groups(population[winners], -scores), np.arange(settings.rounds, dtype=np.int32))
    return last.centres[jnp.argmin(last.errors)], jnp.concatenate([-scores[None], history])


def _random(seed: Array, count: int, genes: int) -> Array:
    return 2 * noise.uniform(seed, (count, genes)) - 1


def _dissimilate(groups: _Groups, superior: int, fresh: Array) -> _Groups:
    """Pairs the worst superior group with the best temporary one, and so on, and promotes the temporary winners."""
    pairs = min(superior, len(fresh) - superior)
    weak = lax.top_k(groups.errors[:superior], pairs)[1]
    strong = superior + lax.top_k(-groups.errors[superior:], pairs)[1]
    promoted = groups.errors[strong] < groups.errors[weak]

    def exchanged(values: Array, restart: Array, mask: Array) -> Array:
        kept = values.at[weak].set(jnp.where(mask, values[strong], values[weak]))
        return kept.at[strong].set(jnp.where(mask, restart, values[strong]))

    return _Groups(exchanged(groups.centres, fresh[:pairs], promoted[:, None]), exchanged(groups.errors, np.inf, promoted))
