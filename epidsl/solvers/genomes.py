"""What the evolutionary searches share. A genome is a vector of real genes, such as a network's weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import jax

from epidsl.solvers import noise

if TYPE_CHECKING:
    from jaxtyping import Float

ErrorsOf: TypeAlias = Callable[["Float[jax.Array, 'genomes genes']"], "Float[jax.Array, ' genomes']"]
"""Scores many genomes at once. Lower is better."""


class Evolved(NamedTuple):
    best: Float[jax.Array, " genes"]
    history: Float[jax.Array, "rounds errors"]
    """A row for the random start and for each round after it. Each search says what its columns are."""


def random_genomes(key: noise.Key, count: int, genes: int) -> Float[jax.Array, "count genes"]:
    """Genes that are uniform in (-1, 1)."""
    return 2 * noise.uniform(key, (count, genes)) - 1
