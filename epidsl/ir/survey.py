"""The goals that plan a survey and read its results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from epidsl.diagnostics import Code
from epidsl.ir.base import Count, Node, OpenShare, Problem
from epidsl.ir.expressions import Columns, Expr
from epidsl.ir.goals import Seed
from epidsl.ir.kinds import Goal, Table

Rate = Annotated[float, Field(gt=0, le=1)]


class Neyman(Node):
    """Samples more where the answer is less certain, and less where a test costs more."""

    op = "neyman"
    noun = "`neyman(..)`"
    positional = ("expected", "cost")
    expected: Expr
    """The prevalence expected in each stratum."""
    cost: Expr | None = None
    """The cost of one test in each stratum."""


class Sample(Goal):
    """Plans a stratified sample."""

    op = "sample"
    results = ("plan", "draw")
    frame: Table
    """A row for each stratum."""
    strata: Annotated[Columns, Field(min_length=1)]
    """The columns that identify a stratum."""
    population: Expr
    """The people in each stratum."""
    size: Count | None = None
    """The number of people to sample."""
    margin: OpenShare | None = None
    """Instead of `size`, the margin of error to reach."""
    confidence: OpenShare = 0.95
    """The confidence level of `margin`."""
    expected: Expr | None = None
    """For `margin`, the prevalence expected in each stratum. By default that of `neyman`, or the worst case, 50%."""
    area: Columns = ()
    """Plan each area by itself, to the same `size` or `margin`."""
    allocation: Literal["proportional", "equal"] | Neyman = "proportional"
    """How the sample is shared among the strata."""
    register_: Table | None = None
    """A row for each person, with the strata columns, to draw the sample from."""
    seed: Seed = 0
    """The source of randomness for the draw."""

    def problems(self) -> Iterator[Problem]:
        if (self.size is None) == (self.margin is None):
            yield Problem("margin", "`sample` needs exactly one way to size it", "give `size` or `margin`", Code.MISSING_SETTING)
        for setting in ("confidence", "expected"):
            if self.given(setting) and self.margin is None:
                yield Problem(setting, f"`{setting}` has no effect without `margin`", "remove it", Code.NO_EFFECT)


class Prevalence(Goal):
    """Estimates each area's prevalence from a stratified survey, and tests whether it is above a threshold."""

    op = "prevalence"
    results = ("areas",)
    results_: Table
    """A row for each stratum of each area."""
    area: Columns = ()
    """The columns that identify an area. Without them, all rows are one area."""
    strata: Columns = ()
    """The columns that identify a stratum within its area."""
    population: Expr
    """The people in each stratum."""
    tested: Expr
    """The people tested."""
    positive: Expr
    """The positive tests."""
    threshold: Expr
    """The prevalence above which an area is at high risk. It must be constant in an area."""
    method: Literal["auto", "z", "exact"] = "auto"
    """`z` is the U test. `auto` is the exact test, which alone keeps false alarms at or below `alpha`."""
    alpha: OpenShare = 0.05
    """The accepted chance of a false alarm."""
    multiplicity: Literal["holm"] | None = "holm"
    """The correction for testing many areas."""
    sensitivity: Rate = 1.0
    """The share of carriers who test positive."""
    specificity: Rate = 1.0
    """The share of the others who test negative."""

    def problems(self) -> Iterator[Problem]:
        if self.sensitivity + self.specificity <= 1:
            yield Problem(
                "specificity", "a test this poor says nothing about prevalence", "the two rates must sum to more than 1"
            )
