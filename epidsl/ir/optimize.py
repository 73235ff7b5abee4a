"""The `optimize` goal: its controls and its searches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from epidsl.diagnostics import Code
from epidsl.ir.base import Node, Positive, Problem
from epidsl.ir.expressions import Column, Expr, Interval
from epidsl.ir.goals import Seed
from epidsl.ir.kinds import Goal, Table
from epidsl.ir.training import Genetic


class FittedModel(Node):
    noun = "a fitted model, written `goal.model`"
    goal: str
    model: str


class Vary(Node):
    """An input that can be set."""

    op = "vary"
    noun = "a control such as `vary(x, 0..10, step = 1)`"
    positional = ("column", "range", "step")
    column: Column
    """The input."""
    range: Interval
    """Its lowest and highest setting."""
    step: Positive | None = None
    """It moves from its current value in whole steps of this size. With `none`, in hundredths of the range."""


class Search(Node):
    noun = "a search method"


class Stepwise(Search):
    """Moves one control at a time over its whole grid, the most influential first."""

    op = "stepwise"
    positional = ("passes",)
    passes: Annotated[int, Field(ge=1, le=1000)] = 5
    """The most times to go through the controls."""


class Gradient(Search):
    """Follows the model's gradient, then settles on the controls' steps."""

    op = "gradient"
    positional = ("steps",)
    steps: Annotated[int, Field(ge=1, le=10**5)] = 200
    """The number of gradient steps."""
    rate: Positive = 0.05
    """The first step's size, as a share of each control's range."""


class Optimize(Goal):
    """Finds the settings of the controllable inputs that give the best predicted outcome."""

    op = "optimize"
    results = ("solutions", "path")
    model: FittedModel
    """The final fit of a `regress` goal's model."""
    rows: Table
    """The rows to improve, each by itself."""
    controls: Table | Annotated[tuple[Vary, ...], Field(min_length=1)]
    """A list of `vary(..)`, or a table with the columns `name`, `low`, `high` and `step`."""
    minimize: Expr | None = None
    """The objective. A target's name means its prediction."""
    maximize: Expr | None = None
    """The objective, if more is better."""
    subject_to: tuple[Expr, ...] = ()
    """Conditions that a solution must meet."""
    method: Stepwise | Genetic | Gradient = Stepwise.model_construct()
    """How to search."""
    extrapolate: bool = False
    """Let the controls leave the range seen in training."""
    seed: Seed = 0
    """The source of randomness for `ga`, and for the starts of `gradient`."""

    def problems(self) -> Iterator[Problem]:
        if (self.minimize is None) == (self.maximize is None):
            yield Problem(
                "maximize", "`optimize` needs exactly one objective", "give `minimize` or `maximize`", Code.MISSING_SETTING
            )
