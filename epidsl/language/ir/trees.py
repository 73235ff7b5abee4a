"""Gradient-boosted trees."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from epidsl.common.diagnostics import Code
from epidsl.language.ir.base import Count, Problem, options
from epidsl.language.ir.kinds import Task, Traits
from epidsl.language.ir.models import Learner


class Trees(Learner):
    """Gradient-boosted trees. In `forecast` they learn changes from the last value, so that they can follow a trend."""

    op = "trees"
    implementation = "epidsl.models.learners.trees:BoostedTrees"
    equation = "y = start + rate (tree1(x) + .. + treen(x)), where each tree is fitted to what those before it left"
    learns_changes: ClassVar[bool] = True
    loss: Literal["mse", "mae", "quantile"] = "mse"
    """What training minimizes. `quantile` learns the whole forecast distribution."""
    rounds: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The number of trees."""
    depth: Annotated[int, Field(ge=1, le=8)] = 3
    """The most questions that a tree asks of a row."""
    rate: Annotated[float, Field(gt=0, le=1)] = 0.05
    """The share of each tree's correction that is applied."""
    leaf: Count | Literal["auto"] = "auto"
    """The fewest rows in a leaf. `auto` is a twentieth of the rows, between 2 and 20."""

    def own_traits(self) -> Traits:
        quantiles = "quantile" in options(self.loss)
        return replace(
            super().own_traits(),
            gives="quantiles" if quantiles else "point",
            recalibrated=quantiles,
            costly=True,
            kernel="scikit-learn: decision trees",
        )

    def fit_seconds(self, steps: int, period: int | None, references: int) -> float:
        return max(options(self.rounds)) * (1e-3 + 5e-6 * steps)

    def problems_in(self, task: Task) -> Iterator[Problem]:
        yield from super().problems_in(task)
        if task == "classify" and self.given("loss"):
            yield Problem("loss", "`loss` has no effect in `classify`, which learns a probability", "remove it", Code.NO_EFFECT)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.loss == "quantile" and self.strategy == "recursive":
            yield Problem("strategy", "quantiles cannot be fed back as values", "use `strategy = direct`")
