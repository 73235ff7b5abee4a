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

from epidsl.arrays import Array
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

    def generation(genomes: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        errors, key = errors_of(genomes), noise.stream(seed, number + 1)
        rivals = noise.below(noise.stream(key, 0), (_TOURNAMENT, 2, size), size)
        parents = rivals[0]
        for rival in rivals[1:]:
            parents = jnp.where(errors[rival] < errors[parents], rival, parents)
        mother, father = genomes[parents[0]], genomes[parents[1]]
        drawn = noise.bits(noise.stream(key, 1), (size, genes))
        crossed = noise.uniform(noise.stream(key, 2), (size, 1)) < settings.crossover
        blend = jnp.where(crossed, 1.5 * noise.part(drawn, 0, 10) - 0.25, 0)
        reach = 1 - number.astype(np.float32) / settings.generations
        mutation = jnp.where(noise.part(drawn, 10, 12) < settings.mutation, reach * (noise.part(drawn, 22, 10) - 0.5), 0)
        children = jnp.clip(mother + blend * (father - mother) + mutation, -1, 1)
        best = genomes[jnp.argmin(errors)]
        return children.at[0].set(best), (errors.min(), errors.mean())

    first = 2 * noise.uniform(noise.stream(seed, 0), (size, genes)) - 1
    # One more pass scores the last children, and leaves the best of them first.
    last, history = lax.scan(generation, first, np.arange(settings.generations + 1, dtype=np.int32))
    return last[0], jnp.stack(history, axis=1)
