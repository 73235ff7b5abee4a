"""How a network's weights start, and how they are then trained."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from epidsl.language.ir.base import Node, NotNegative, Positive, Problem, Share

Population = Annotated[int, Field(ge=2, le=10**5)]
Rounds = Annotated[int, Field(ge=1, le=10**6)]


class Start(Node):
    noun = "a way to start the weights"


class NguyenWidrow(Start):
    """Random weights that spread the hidden units' active ranges over the inputs."""

    op = "nguyen_widrow"


class Glorot(Start):
    """Uniform random weights, scaled to each layer's size."""

    op = "glorot"


class Genetic(Start):
    """A genetic algorithm: tournaments, blend crossover, mutation that shrinks over generations, and the best always kept."""

    op = "ga"
    positional = ("population", "generations")
    population: Population = 50
    """The genomes in each generation."""
    generations: Rounds = 100
    """How many generations to breed."""
    crossover: Share = 0.8
    """The share of children that blend two parents."""
    mutation: Share = 0.1
    """The chance that a gene mutates."""


class MindEvolution(Start):
    """The Mind Evolutionary Algorithm: groups converge on their best member; better temporary groups replace superior ones."""

    op = "mea"
    positional = ("population", "superior", "temporary", "rounds")
    population: Population = 200
    """The genomes in all groups together."""
    superior: Rounds = 5
    """The number of superior groups."""
    temporary: Rounds = 5
    """The number of temporary groups."""
    rounds: Annotated[int, Field(ge=1, le=10**4)] = 10
    """Rounds of convergence and dissimilation."""
    tries: Annotated[int, Field(ge=1, le=1000)] = 10
    """The most redraws of a group in one round."""
    spread: Positive = 0.25
    """The standard deviation of a group around its centre."""

    def problems(self) -> Iterator[Problem]:
        groups = self.superior + self.temporary
        if self.population < 2 * groups:
            yield Problem("population", f"{groups} groups need a population of at least {2 * groups}", "raise `population`")


class Trainer(Node):
    noun = "a trainer"


class SecondOrder(Trainer):
    positional = ("epochs", "stop_at")
    epochs: Rounds = 100
    """The most steps to take."""
    stop_at: NotNegative = 0.0
    """Stop at this mean squared error, on the network's own scale."""
    damping: Positive = 0.001
    """The first value of the damping, mu."""
    patience: Rounds = 6
    """With `validate`, stop after this many steps in a row without a lower validation error."""


class Levenberg(SecondOrder):
    """Levenberg-Marquardt on the squared error. It has no learning rate and no regularization."""

    op = "levenberg"


class Bayesian(SecondOrder):
    """Levenberg-Marquardt with Bayesian regularization: the data decide how strongly the weights are held near zero."""

    op = "bayesian"


class FirstOrder(Trainer):
    positional: ClassVar[tuple[str, ...]] = ("rate",)
    rate: Positive = 0.01
    """The learning rate at its peak. It warms up, then falls along a cosine."""
    epochs: Rounds | Literal["auto"] = "auto"
    """The most passes over the rows. `auto` sizes the training to the data."""
    batch: Rounds | Literal["auto"] = "auto"
    """The rows in one step."""
    decay: NotNegative | Literal["auto"] = "auto"
    """Weight decay. `auto` is stronger when rows are few."""
    holdout: Annotated[float, Field(ge=0, le=0.5)] | Literal["auto"] = "auto"
    """The share of the fit's own newest rows that is used to stop early; 0 never stops early."""
    patience: Rounds = 10
    """Stop after this many checks in a row without a lower held-out error, out of at most 50."""
    stop_at: NotNegative = 0.0
    """Stop at this training loss, on the network's own scale."""


class Adam(FirstOrder):
    """Adam with decoupled weight decay."""

    op = "adam"


class Sgd(FirstOrder):
    """Stochastic gradient descent with momentum."""

    op = "sgd"
    positional = ("rate", "momentum")
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The share of each step that carries into the next."""
