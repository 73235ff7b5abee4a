"""Counts a goal's fits and weights, and finds what its models cannot do with its data, all without fitting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog, fault
from epidsl.language.ir import models as ir
from epidsl.language.ir.expressions import Input
from epidsl.language.ir.inputs import Season, Transformed, Trend
from epidsl.language.ir.kinds import ModelNode, TableNode, Transform
from epidsl.language.ir.printing import label
from epidsl.language.ir.training import Levenberg
from epidsl.language.ir.transforms import Ago, Deseason, Diff, Select
from epidsl.lowering.cost import Cost
from epidsl.models.base import FailedFit, Seeds, State, Summary
from epidsl.models.combinators.features import calendar_terms
from epidsl.models.inspection import require_sound
from epidsl.models.learners.examples import Examples
from epidsl.models.learners.lagged import LagLearner
from epidsl.models.learners.rows import RowLearner
from epidsl.models.networks.defaults import Recipe, recipe_for
from epidsl.models.traits import candidates, settled
from epidsl.transforms.selection import require_listed
from epidsl.views.base import View


def fits_of(node: ModelNode, series: int, repeats: int) -> int:
    """The fits that one origin or split takes. An ensemble's members count again, though they may be reused."""
    if node.own_tunes():
        each = [(fits_of(variant, series, min(repeats, 3)), fits_of(variant, series, repeats)) for _, variant in candidates(node)]
        return sum(trial for trial, _ in each) + max(final for _, final in each)
    if node.members():
        return sum(fits_of(member, series, repeats) for member in node.members())
    return (1 if getattr(node, "pool", False) is True else series) * (repeats if node.random else 1)


def inspect_model(node: ModelNode, view: View, record: DiagnosticLog) -> int:
    """Raises or records what is wrong with this model on this view, and returns the most weights that it trains."""
    for part in node.walk(Transform, TableNode):
        if isinstance(part, Ago | Diff | Deseason) and not view.ordered:
            raise fault(
                Code.NOT_A_SERIES, f"`{part.op}` needs rows in time order", part.place, "add `|> series(time = ..)` to the table"
            )
        if isinstance(part, Deseason) and part.period == "auto" and not view.period:
            raise fault(Code.UNUSABLE_DATA, "this series has no seasonal period", part.place, "write `deseason(period = ..)`")
    require_sound(node, view, record)
    return max((_inspect(model, view, record) for model in dict.fromkeys(settled(node))), default=0)


def _inspect(node: ModelNode, view: View, record: DiagnosticLog) -> int:
    if isinstance(node, ir.SeasonalNaive) and node.period == "auto" and not view.period:
        raise fault(Code.UNUSABLE_DATA, "this series has no seasonal period", node.place, "write `seasonal_naive(period = ..)`")
    # Listing the inputs also checks them.
    list(_feature_names(getattr(node, "inputs", ()), view))
    if isinstance(node, ir.Learner) and isinstance(node.lags, ir.Lags) and node.lags.steps and not view.ordered:
        raise fault(
            Code.NOT_A_SERIES, "`lags` needs rows in time order", node.place_of("lags"), "add `|> series(time = ..)` to the table"
        )
    if not isinstance(node, ir.Network):
        return 0
    if view.task == "forecast" and getattr(node, "output", "") in ("tansig", "logsig") and _trends(view.y):
        message = "the target is trending, but this network's output is bounded, so it cannot leave the training range"
        record.add(
            Code.BOUNDED_OUTPUT, message, node.place_of("output"), "use `output = linear`, or put `diff() |>` before the model"
        )
    if (network := sized(node, view)) is None:
        return 0
    recipe, values = network.recipe, network.values
    if isinstance(recipe.trainer, Levenberg) and recipe.architecture.size > values and view.validation is None:
        message = f"{recipe.architecture.size} weights on {values} training values, with no regularization, can memorize them"
        record.add(Code.TOO_MANY_WEIGHTS, message, node.place_of("train"), "use `train = bayesian()`, or fewer hidden units")
    return recipe.architecture.size


def _feature_names(inputs: Sequence[Input], view: View) -> Iterator[str]:
    """The columns that a model will see, taking the first ones for those that `select` will choose."""
    for entry in inputs:
        if isinstance(entry, Season | Trend):
            yield from calendar_terms(entry, view)
        elif isinstance(entry, Transformed):
            names = list(_feature_names(entry.inputs, view))
            for select in (link for link in entry.transform.chain() if isinstance(link, Select)):
                require_listed(select, names)
                always = [label(column) for column in select.always]
                names = always + [name for name in names if name not in always][: select.top]
            yield from names
        else:
            yield label(entry)


class Sized(NamedTuple):
    recipe: Recipe
    rows: int
    values: int
    """The targets in those rows that are not missing."""


class _Sizer:
    """An estimator that only notes the network that would be trained."""

    def __init__(self, node: ir.Network) -> None:
        self.node = node

    def fit(self, examples: Examples, seeds: Array) -> State:
        return Sized(recipe_for(self.node, examples), len(examples.y), int(np.isfinite(examples.y).sum()))

    def outputs(self, state: State, x: Array) -> Array:
        raise NotImplementedError

    def describe(self, state: State, inputs: list[str], outputs: list[str], curves: bool) -> Summary:
        raise NotImplementedError


def examples_cost(node: ir.Learner, view: View) -> Cost:
    """Of one fit's matrix of examples, which is copied as it is scaled and split. Raises if it cannot fit in memory."""
    lags = node.lags.steps if isinstance(node.lags, ir.Lags) else ()
    inputs = len(list(_feature_names(node.inputs, view)))
    columns = len(lags) + inputs * (max(len(lags), 1) if isinstance(node, ir.Lstm) else 1) + max(view.horizon, 1)
    rows = view.steps * (view.series if node.pooled(view.task) else 1)
    rows += sum(view.others[column.digest].target.size for column in node.learn_from)
    cost = Cost(seconds=3e-8 * rows * columns, working=4 * 8 * rows * columns)
    return cost.require_memory(f"a fit to {rows:,} rows of {columns:,} values", node.place, "use fewer lags, inputs or series")


def sized(node: ir.Network, view: View) -> Sized | None:
    """The network that the longest series would train, or None if none could."""
    examples_cost(node, view)
    names = list(_feature_names(node.inputs, view))

    def stand_in(part: View) -> View:
        return part.but(inputs=dict.fromkeys(names, np.zeros((part.series, part.steps + part.horizon))))

    longest = view if node.pooled(view.task) else view.only([int(np.isfinite(view.y).sum(axis=1).argmax())])
    others = {column.digest: stand_in(view.others[column.digest]) for column in node.learn_from}
    learner = (LagLearner if view.task == "forecast" else RowLearner)(node, _Sizer(node))
    try:
        return learner.fit(stand_in(longest).but(others=others), Seeds())["estimator"]
    except FailedFit:
        return None


def _trends(y: Array) -> bool:
    """Whether some series lies close to a sloping line."""
    time = np.arange(y.shape[1]) + 0 * y
    covariance = arrays.mean((time - arrays.mean(time, 1)) * (y - arrays.mean(y, 1)), 1)
    return bool((np.abs(covariance) > 0.8 * arrays.deviation(time, 1) * arrays.or_one(arrays.deviation(y, 1))).any())
