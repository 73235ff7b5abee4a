"""Estimates a model's cost from the shapes of the arrays that its fits make, without fitting.

Memory counts the largest arrays and their copies. Time counts arithmetic at rates measured on the benchmark machine, and
assumes that no training stops early. docs/scaling.md compares both with real runs.
"""

from __future__ import annotations

from dataclasses import replace

from epidsl.language.ir import models as ir
from epidsl.language.ir.kinds import ModelNode
from epidsl.language.ir.training import Bayesian, FirstOrder, Genetic, MindEvolution, SecondOrder
from epidsl.language.ir.warp import Warp
from epidsl.lowering.cost import Cost
from epidsl.lowering.sizing import examples_cost, sized
from epidsl.models.networks.architectures import Architecture
from epidsl.models.networks.defaults import Recipe, schedule_for
from epidsl.models.traits import candidates, is_costly
from epidsl.views.base import View

_SINGLE, _DOUBLE = 4, 8
# Seconds for a multiply-add in a matrix product, and for all the work on one gene or one unit's output.
_PRODUCT, _ELEMENT = 3e-11, 1e-9
# Python's part in each fit, and the objects that hold its result.
_CALL_SECONDS, _CALL_BYTES = 3e-4, 2000
_COMPILING_SECONDS = 4.0
_ROWS_FOR_SEARCH, _ROWS_PREDICTED_AT_ONCE = 512, 2**15
# A prediction, with its intervals, scores and line of a CSV file.
_PREDICTION = Cost(seconds=3e-6, kept=400)


def cost_of(node: ModelNode, view: View, repeats: int, origins: int) -> Cost:
    """Of fitting a model at `origins` origins or splits, each as large as `view`. Raises if that cannot fit in memory."""
    draws = repeats if any(model.random for model in node.family()) else 1
    fits = _fits(node, view, repeats)
    # A job's states are dropped when it ends, and with them each repeat's predictions of the training rows.
    held = fits.kept + 3 * _DOUBLE * draws * view.target.size
    predictions = view.series * view.horizon if view.task == "forecast" else view.target.size / max(origins, 1)
    results = _PREDICTION * predictions + Cost(kept=2 * _DOUBLE * draws * predictions)
    each_origin = replace(fits, working=fits.working + held, kept=0) + results
    cost = each_origin * origins + _PREDICTION * (view.target.size / 2 if origins else 0)
    what = f"this model, with {draws:,} repeats of {view.series:,} series," if draws > 1 else "this model"
    return cost.require_memory(what, node.place, "lower `repeats`, or use fewer series or origins, or a smaller model")


def _fits(node: ModelNode, view: View, repeats: int) -> Cost:
    """At one origin."""
    if node.own_tunes():
        variants = [variant for _, variant in candidates(node)]
        trials = [_fits(variant, view, min(repeats, 3)) for variant in variants]
        return sum(trials, Cost()) + max(trials, key=lambda cost: cost.seconds) * max(repeats / 3, 1)
    if node.members():
        return sum((_fits(member, view, repeats) for member in node.members()), Cost())
    if not isinstance(node, ir.Learner):
        return Cost(_seconds_a_series(node, view)) * view.series
    fits, examples = 1 if node.pooled(view.task) else view.series, examples_cost(node, view)
    if isinstance(node, ir.Network) and (network := sized(node, view)):
        return (examples + _network(node, network.recipe, network.rows) * repeats) * fits
    return (examples + Cost(_seconds_a_series(node, view))) * fits


def _seconds_a_series(node: ModelNode, view: View) -> float:
    """For the models whose memory is only a few copies of their data."""
    match node:
        case ir.Arima():
            searched = 30 if node.order == "auto" else 1
            seasonal = 3 if view.period and node.seasonal is not None else 1
            return searched * seasonal * (1e-3 + 5e-6 * view.steps)
        case Warp():
            return 1.5e-4 * max(sum(other.series for other in view.others.values()), 1)
        case ir.Learner() if not is_costly(node):
            return 2 * _CALL_SECONDS
    return 5e-3 + 1e-4 * view.steps if is_costly(node) else 1e-8 * view.steps


def _network(node: ir.Network, recipe: Recipe, rows: int) -> Cost:
    """One repeat of one fit."""
    shape, trainer = recipe.architecture, recipe.trainer
    predicting = 2 * _DOUBLE * min(rows, 256 if shape.window else _ROWS_PREDICTED_AT_ONCE) * max(shape.widths)
    cost = Cost(_CALL_SECONDS, predicting, _CALL_BYTES + 3 * _DOUBLE * shape.size, _COMPILING_SECONDS)
    cost.require_memory(f"a network of {shape.size:,} weights on {rows:,} rows", node.place_of("hidden"), "use fewer units")
    if isinstance(start := node.init, Genetic | MindEvolution):
        what = f"`{start.op}` with a population of {start.population:,} on {shape.size:,} weights"
        search = _search(start, shape, min(rows, _ROWS_FOR_SEARCH))
        cost += search.require_memory(what, node.place_of("init"), "lower `population`, or use fewer units")
    if isinstance(trainer, SecondOrder | FirstOrder):
        what = f"`{trainer.op}` on {shape.size:,} weights and {rows:,} rows"
        if isinstance(trainer, SecondOrder):
            training, hint = _second_order(trainer, shape, rows), "use `train = adam()`, or fewer units"
        else:
            training, hint = _first_order(trainer, shape, rows), "use a smaller `batch`, or fewer units or lags"
        cost += training.require_memory(what, node.place_of("train"), hint)
    return cost


def _units(shape: Architecture) -> int:
    """The values that one row makes on its way through the network: for an LSTM, four gates and two states at every step."""
    return sum(shape.hidden) * (6 * shape.window[0] if shape.window else 1) + shape.outputs


def _forward_seconds(shape: Architecture) -> float:
    """For one row."""
    steps = shape.window[0] if shape.window else 1
    return _PRODUCT * steps * shape.size + _ELEMENT * _units(shape)


def _search(start: Genetic | MindEvolution, shape: Architecture, rows: int) -> Cost:
    """The whole population is scored at once. `ga` also holds two parents for each genome."""
    if isinstance(start, Genetic):
        copies, scorings, history = 4, start.generations + 1, 2 * start.generations
    else:
        copies, scorings = 2, 1 + start.rounds * min(start.tries, 4)
        history = start.rounds * (start.superior + start.temporary)
    # Without gradients to take, an LSTM needs only each step's output.
    outputs = sum(shape.hidden) * (shape.window[0] + 6) if shape.window else _units(shape)
    seconds = scorings * start.population * (rows * _forward_seconds(shape) + 8 * _ELEMENT * shape.size)
    return Cost(seconds, _SINGLE * start.population * (copies * shape.size + rows * outputs), 2 * _SINGLE * history)


def _second_order(trainer: SecondOrder, shape: Architecture, rows: int) -> Cost:
    """The Jacobian has a row for each error and a column for each weight. Its Gram matrix is square in the fewer of them."""
    jacobian = rows * shape.outputs * shape.size
    side = min(rows * shape.outputs, shape.size)
    factorings = 2 if isinstance(trainer, Bayesian) else 1
    derivatives = 2 * _ELEMENT * jacobian * (shape.window[0] if shape.window else 1)
    epoch = derivatives + _DOUBLE / _SINGLE * _PRODUCT * (jacobian * side + factorings * side**3)
    working = _DOUBLE * (2 * jacobian + 3 * side**2 + rows * shape.outputs * _units(shape))
    return Cost(trainer.epochs * (epoch + 1e-5), working, 4 * _DOUBLE * trainer.epochs)


def _first_order(trainer: FirstOrder, shape: Architecture, rows: int) -> Cost:
    """A gradient costs three passes, and keeps every unit's value for the way back."""
    schedule = schedule_for(trainer, rows, shape.window is not None)
    batch = min(schedule.batch, rows)
    step = 1e-5 + 3 * batch * _forward_seconds(shape) + _ELEMENT * shape.size
    return Cost(schedule.steps * step, _SINGLE * (3 * batch * _units(shape) + 8 * shape.size))
