"""A genetic algorithm on real genomes in [-1, 1].

Parents win tournaments of three. A child's gene is drawn from the span of its parents' genes, widened by a quarter each
way (blend crossover), and then may mutate by a step that shrinks over the generations. The best genome always survives.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from epidsl.common.arrays import Array
from epidsl.solvers import noise

_TOURNAMENT = 3


class Settings(NamedTuple):
    population: int = 50
    generations: int = 100
    crossover: float = 0.8
    mutation: float = 0.1


def genetic(errors_of: Callable[[Array], Array], genes: int, seed: Array, settings: Settings) -> tuple[Array, Array]:
    """The best genome, and the best and mean error of each generation. `errors_of` scores [population, genes] at once."""
    size = settings.population

    def generation(parents: Array, number: Array) -> tuple[Array, Array]:
        mother, father, key = parents[:size], parents[size:], noise.stream(seed, number + 1)
        drawn = noise.bits(noise.stream(key, 0), (size, genes))
        crossed = noise.uniform(noise.stream(key, 1), (size, 1)) < settings.crossover
        blend = jnp.where(crossed, 1.5 * noise.part(drawn, 0, 10) - 0.25, 0)
        # The first child is the best genome bred with itself, and does not mutate.
        reach = (1 - number.astype(np.float32) / (settings.generations + 1)) * (np.arange(size) > 0)[:, None]
        mutation = jnp.where(noise.part(drawn, 10, 12) < settings.mutation, reach * (noise.part(drawn, 22, 10) - 0.5), 0)
        genomes = jnp.clip(mother + blend * (father - mother) + mutation, -1, 1)
        errors = errors_of(genomes)
        winners, *rivals = noise.below(noise.stream(key, 2), (_TOURNAMENT, 2 * size), size)
        for rival in rivals:
            winners = jnp.where(noise.rows(errors, rival) < noise.rows(errors, winners), rival, winners)
        winners = jnp.where(np.arange(2 * size) % size == 0, lax.argmin(errors, 0, np.int32), winners)
        return noise.rows(genomes, winners), jnp.stack([errors.min(), errors.mean()])

    # The loop carries the chosen parents rather than the genomes. That keeps the lookup of rows apart from the arithmetic
    # on genes, which XLA would otherwise fuse with it and run one gene at a time. The first parents breed with themselves.
    first = 2 * noise.uniform(noise.stream(seed, 0), (size, genes)) - 1
    last, history = lax.scan(generation, jnp.tile(first, (2, 1)), np.arange(settings.generations + 1, dtype=np.int32))
    return last[0], history
