"""The goals that turn models and data into decisions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, field_validator

from epidsl.diagnostics import Code
from epidsl.ir.base import Count, Node, OpenShare, Positive, Problem
from epidsl.ir.expressions import Column, Columns, Expr, Interval
from epidsl.ir.goals import Seed
from epidsl.ir.kinds import Goal, Table
from epidsl.ir.training import Genetic, Rounds

Rate = Annotated[float, Field(gt=0, le=1)]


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


class Position(Node):
    noun = "a position"


class Plane(Position):
    """Positions on a plane, with straight-line distances."""

    op = "plane"
    positional = ("x", "y")
    x: Expr
    """The first coordinate."""
    y: Expr
    """The second coordinate."""


class LatLon(Position):
    """Positions on the globe, with great-circle distances in kilometres."""

    op = "latlon"
    positional = ("lat", "lon")
    lat: Expr
    """Degrees north."""
    lon: Expr
    """Degrees east."""


class Vrp(Search):
    """The PyVRP solver. It stops on iterations, not on the clock, so that a run repeats."""

    op = "vrp"
    positional = ("iterations",)
    iterations: Rounds | Literal["auto"] = "auto"
    """The length of the search. `auto` sizes it to the number of sites."""


class Route(Goal):
    """Sites a base and routes teams from it, so that every site is visited once."""

    op = "route"
    results = ("stops", "teams")
    sites: Table
    """A row for each site."""
    name: Column
    """The column that names a site."""
    position: Position
    """Where each site is."""
    teams: Count = 1
    """The number of teams. Every team goes out."""
    depot: Literal["best"] | str | int = "best"
    """The base: a site's name, or `best` to choose one."""
    round_trip: bool = True
    """Whether teams return to the base."""
    minimize: Literal["longest", "total"] = "longest"
    """The longest route, so that the last team finishes soonest, or the total distance."""
    min_stops: Count = 1
    """The least number of stops for a team."""
    method: Vrp | Genetic = Vrp.model_construct()
    """How to search. Here `ga` breeds in groups of eight, by default with a population of 160 for 5000 generations."""
    seed: Seed = 0
    """The source of the search's randomness."""

    @field_validator("method")
    @classmethod
    def _sized_for_routes(cls, method: Vrp | Genetic) -> Vrp | Genetic:
        """Each child differs from its parent by one move, so a route takes far more of them than a network's weights."""
        sizes = {"population": 160, "generations": 5000} if isinstance(method, Genetic) else {}
        return method.replaced(**{name: size for name, size in sizes.items() if not method.given(name)})

    def problems(self) -> Iterator[Problem]:
        if isinstance(self.method, Genetic) and self.method.population % 8:
            hint = f"write `population = {self.method.population // 8 * 8 + 8}`"
            yield Problem("method", "a route's `ga` breeds in groups of eight, so its population is a multiple of 8", hint)
        for setting in ("crossover", "mutation"):
            if self.method.given(setting):
                yield Problem("method", f"`{setting}` has no effect on a route's `ga`", "remove it", Code.NO_EFFECT)
