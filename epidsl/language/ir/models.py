"""The models, and the ways to make a model from models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from epidsl.common import limits
from epidsl.common.diagnostics import Code
from epidsl.language.ir.base import Count, Node, NotNegative, Problem, options
from epidsl.language.ir.expressions import Input
from epidsl.language.ir.kinds import ModelNode, Task, Transform
from epidsl.language.ir.tables import TableColumn, stray_summaries
from epidsl.language.ir.training import SecondOrder, Start, Trainer
from epidsl.language.ir.transforms import MinMax, ZScore

Activation = Literal["tansig", "logsig", "relu", "linear"]
Lag = Annotated[int, Field(ge=1, le=limits.HORIZON)]
Period = Annotated[int, Field(ge=2, le=10**6)]
Order = Annotated[int, Field(ge=0, le=50)]
EVERY_TASK: tuple[Task, ...] = ("forecast", "regress", "classify")


class Lags(Node):
    """`3` means `1..3`."""

    noun = "lags such as 3, 1..3 or [1, 12]"
    steps: tuple[Lag, ...]


class Naive(ModelNode):
    """Repeats the last value."""

    op = "naive"
    equation = "y[t+h] = y[t]"


class SeasonalNaive(ModelNode):
    """Repeats the last seasonal cycle."""

    op = "seasonal_naive"
    equation = "y[t+h] = y[t+h-period]"
    positional = ("period",)
    period: Period | Literal["auto"] = "auto"
    """The steps in a cycle. `auto` is the series' own."""


class Drift(ModelNode):
    """Continues the line through the first and last values."""

    op = "drift"
    equation = "y[t+h] = y[t] + h (y[t] - y[1]) / (t - 1)"


class Mean(ModelNode):
    """Predicts the training mean."""

    op = "mean"
    equation = "y = the mean of the training targets"
    tasks = EVERY_TASK
    pool: bool = False
    """One mean over all series, instead of one for each."""


class WithInputs(ModelNode):
    inputs: tuple[Input, ...] = ()
    """Columns or expressions of the goal's table, `season()`, `trend()` or `panel_mean()`, optionally piped into transforms."""

    def problems(self) -> Iterator[Problem]:
        for entry in self.inputs:
            yield from stray_summaries(entry, "inputs")


class Grey(WithInputs):
    """The grey model GM(1,1): an exponential fitted to the running sum. With `inputs`, GM(1,N)."""

    op = "gm"
    equation = "x[k] = -a z[k] + b, where z[k] is the mean of the running sums at k - 1 and k"
    variant: Literal["classic", "discrete", "verhulst"] = "classic"
    """`discrete` regresses each running sum on the one before; `verhulst` makes the running sum an S-curve."""
    window: Annotated[int, Field(ge=4)] | None = None
    """Fit only this many of the newest points."""
    shift: float | Literal["auto"] = 0.0
    """Added before the fit and taken off after. `auto` is the least that passes the level-ratio check."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.inputs and self.variant != "classic":
            yield Problem("variant", f"GM(1,N) has no `{self.variant}` variant", "remove `variant` or `inputs`")


class Learner(WithInputs):
    """A model that learns a target from lags and inputs."""

    tasks = EVERY_TASK
    lags: Lags | Literal["auto"] | None = "auto"
    """The earlier steps that it sees. `auto` sizes them to the data and its season in `forecast`;
    elsewhere it is none, or 8 for `lstm`."""
    pool: bool | Literal["auto"] = "auto"
    """On a panel, fit once over all series instead of once for each.
    `auto` pools in `classify`, where a series may have seen only one class, and nowhere else."""
    learn_from: tuple[TableColumn, ...] = ()
    """Other series to add as training examples, cut at the origin."""
    strategy: Literal["auto", "recursive", "direct"] = "auto"
    """`recursive` feeds predictions back; `direct` predicts every horizon at once.
    `auto` is direct when rows are many or inputs are not known ahead."""

    def pooled(self, task: Task) -> bool:
        return task == "classify" if self.pool == "auto" else self.pool


class Linear(Learner):
    """Ordinary least squares, and logistic regression in `classify`."""

    op = "linear"
    equation = "y = b0 + b1 x1 + .. + bn xn"


class Network(Learner):
    random = True
    scale: MinMax | ZScore | Literal["auto"] | None = "auto"
    """How inputs and target are scaled.
    `auto` standardizes, and in `forecast` learns changes from the last value, so that it can follow a trend."""
    init: Start | Literal["auto"] = "auto"
    """The starting weights. `auto` is `glorot()`."""
    train: Trainer | Literal["auto"] | None = "auto"
    """`auto` is `bayesian()` for a small `bp` with squared error, else `adam()`. `none` keeps the starting weights."""
    loss: Literal["mse", "mae", "quantile"] = "mse"
    """What training minimizes. `quantile` learns the whole forecast distribution."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if isinstance(self.train, SecondOrder) and self.loss != "mse":
            yield Problem("loss", f"`{self.train.op}` minimizes squared error only", "use `train = adam()`")
        if self.loss == "quantile" and self.strategy == "recursive":
            yield Problem("strategy", "quantiles cannot be fed back as values", "use `strategy = direct`")


class Bp(Network):
    """A feed-forward network trained by backpropagation."""

    op = "bp"
    equation = "y = output(W[n] activation(.. activation(W[1] x + b[1]) ..) + b[n])"
    hidden: tuple[Count, ...] | Literal["auto"] = "auto"
    """The units in each hidden layer. `auto` grows with the rows, from [4] to [64, 64]; `[]` is a linear model."""
    activation: Activation | Literal["auto"] = "auto"
    """The hidden units' function. `auto` is `tansig`, or `relu` under `adam` and `sgd`."""
    output: Activation = "linear"
    """The output units' function. `tansig` and `logsig` cannot leave the training range."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.hidden == () and self.given("activation"):
            yield Problem("activation", "`activation` has no effect without a hidden layer", "remove it", Code.NO_EFFECT)


class Lstm(Network):
    """A long short-term memory network that reads a window of `lags` steps."""

    op = "lstm"
    equation = "c[t] = f c[t-1] + i g and h[t] = o tanh(c[t]), with gates i, f, g, o from x[t] and h[t-1]; y = W h[last] + b"
    hidden: Annotated[tuple[Count, ...], Field(min_length=1)] = (32,)
    """The units in each stacked layer."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of each layer's outputs that is dropped during training."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.dropout and (self.train is None or isinstance(self.train, SecondOrder)):
            yield Problem("dropout", "`dropout` has no effect without `adam` or `sgd`", "remove it", Code.NO_EFFECT)


class Arima(WithInputs):
    """Seasonal ARIMA. With `inputs`, a regression with ARIMA errors."""

    op = "arima"
    equation = "AR(B) SAR(B^m) (1 - B)^d (1 - B^m)^D (y - b x) = c + MA(B) SMA(B^m) e"
    positional = ("order", "seasonal")
    order: Annotated[tuple[Order, ...], Field(min_length=3, max_length=3)] | Literal["auto"] = "auto"
    """[p, d, q]. `auto` searches by AICc."""
    seasonal: Annotated[tuple[Order, ...], Field(min_length=3, max_length=3)] | Literal["auto"] | None = "auto"
    """[P, D, Q], or `none`."""


class Ets(ModelNode):
    """Exponential smoothing with additive errors. For a season that grows with the level, write `log() |> ets()`."""

    op = "ets"
    equation = "y[t] = level[t-1] + phi trend[t-1] + season[t-m] + e[t], and each state moves by its share of e[t]"
    trend: Literal["auto", "additive", "damped"] | None = "auto"
    """`auto` chooses by AICc."""
    seasonal: Literal["auto", "additive"] | None = "auto"
    """`auto` chooses by AICc, given two cycles."""


class Piped(ModelNode):
    """A transform applied to the target, and inverted on the predictions."""

    tasks = EVERY_TASK
    transform: Transform
    model: ModelNode

    def members(self) -> tuple[ModelNode, ...]:
        return (self.model,)

    def problems(self) -> Iterator[Problem]:
        quantiles = any(isinstance(model, Network) and "quantile" in options(model.loss) for model in self.model.family())
        for transform in self.transform.chain():
            if "target" not in transform.uses:
                hint = f"apply it to inputs, as in `inputs = [a, b] |> {transform.op}(..)`"
                yield Problem(
                    "transform", f"`{transform.op}` cannot be inverted, so it cannot transform a target", hint, Code.WRONG_TYPE
                )
            if quantiles and not transform.pointwise:
                hint = "remove it: a network already learns changes from the last value"
                yield Problem("transform", f"quantiles cannot be inverted through `{transform.op}`", hint)


class Residual(ModelNode):
    """A hybrid: the second model learns the first one's errors, on the original scale, and the two are added."""

    op = "residual"
    equation = "y = base + correction, where the correction is fitted to y - base"
    tasks = ("forecast", "regress")
    positional = ("base", "correction")
    base: ModelNode
    """The first model."""
    correction: ModelNode
    """The model of its errors."""

    def members(self) -> tuple[ModelNode, ...]:
        return (self.base, self.correction)


class Ensemble(ModelNode):
    """A weighted average of models."""

    op = "ensemble"
    equation = "y = w1 model1 + .. + wn modeln, with weights that sum to 1"
    tasks = EVERY_TASK
    positional = ("models",)
    models: Annotated[tuple[ModelNode, ...], Field(min_length=2)]
    """The members."""
    weights: Literal["equal", "inverse_error"] | tuple[NotNegative, ...] = "equal"
    """`inverse_error` favours the members with the least error on held-out rows of each fit's own data. A list fixes them."""

    def members(self) -> tuple[ModelNode, ...]:
        return tuple(model for models in options(self.models) for model in models)

    def problems(self) -> Iterator[Problem]:
        if isinstance(self.weights, tuple) and (len(self.weights) != len(self.models) or not any(self.weights)):
            yield Problem("weights", f"`weights` needs {len(self.models)} numbers, not all zero", "give one for each member")
