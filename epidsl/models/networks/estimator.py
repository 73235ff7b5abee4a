"""`bp` and `lstm` as estimators: they scale their examples, start and train their weights, and predict."""

from __future__ import annotations

import math
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.language.ir import models as ir
from epidsl.language.ir.training import FirstOrder, Genetic, SecondOrder
from epidsl.language.ir.transforms import MinMax
from epidsl.models.base import FailedFit
from epidsl.models.learners.examples import Estimator, Examples
from epidsl.models.learners.linear import sigmoid
from epidsl.models.networks import training
from epidsl.models.networks.architectures import Architecture
from epidsl.models.networks.collapse import collapsed, live_share
from epidsl.models.networks.defaults import Recipe, held_rows, recipe_for, schedule_for
from epidsl.models.summary import Curve, Summary, facts
from epidsl.solvers.runtime import jit_to_numpy, padded
from epidsl.solvers.stopping import REASONS, Stop, Trained

# Short of the ends, which a bounded unit only approaches.
_OUTPUT_RANGES = {"tansig": (-0.9, 0.9), "logsig": (0.05, 0.95), "relu": (0.05, 1.0)}
_REPEATS_WITH_HISTORY = 10
_ROWS_AT_ONCE = 2**15
_ROWS_FOR_COLLAPSE = 512
_RESTARTS = 3
_OF_EACH_REPEAT = ("weights", "stop", "epochs", "training_loss", "history")


State = Any


class Network(Estimator[ir.Network, Any]):
    def restore(self, stored: object) -> State:
        return stored

    def programs(self, examples: Examples) -> dict[str, str]:
        return training.programs(recipe_for(self.node, examples), examples.x, examples.y)

    def fit(self, examples: Examples, seeds: Array) -> State:
        recipe = recipe_for(self.node, examples)
        x_scale, y_scale = self._scales(examples, recipe.architecture)
        x, y = _scaled(examples.x, x_scale), _scaled(examples.y, y_scale)
        scaled = replace(examples, x=x, y=y, held=held_rows(recipe.trainer, examples, recipe.architecture.window is not None))
        state = {"architecture": asdict(recipe.architecture), "loss": recipe.loss, "x": x_scale, "y": y_scale}
        if recipe.trainer is None:
            weights, search = training.initial_weights(self.node.init, recipe, x[scaled.trained], y[scaled.trained], seeds)
            return state | {"weights": weights, "search": None if search is None else search[0], "trainer": None}
        state |= self._trained(recipe, scaled, seeds)
        return self._revived(state, recipe, examples, scaled, seeds)

    def _revived(self, state: State, recipe: Recipe, examples: Examples, scaled: Examples, seeds: Array) -> State:
        """Trains each repeat that has collapsed again, from other starting weights."""
        rows = np.flatnonzero(scaled.trained)
        rows = rows[:: math.ceil(len(rows) / _ROWS_FOR_COLLAPSE)]
        # Later horizons overlap, and so show patterns by chance.
        y = examples.y[rows, : 1 if examples.overlapping else None]
        restarts = 0
        for attempt in range(_RESTARTS + 1):
            outputs = self.outputs(state, examples.x[rows])[:, :, : y.shape[1]]
            live = live_share(recipe.architecture, state["weights"], scaled.x[rows])
            squared, last_attempt = recipe.loss in ("mse", "binary"), attempt == _RESTARTS
            dead = collapsed(scaled.x[rows], y, outputs[..., outputs.shape[-1] // 2], live, squared, surely=last_attempt)
            if not dead.any() or last_attempt:
                break
            fresh = np.array([np.random.SeedSequence([seed, attempt]).generate_state(1)[0] for seed in seeds[dead].tolist()])
            again, restarts = self._trained(recipe, scaled, fresh), restarts + len(fresh)
            for name in _OF_EACH_REPEAT:
                state[name] = state[name].copy()
                state[name][dead] = again[name]
        # The median is safe from a minority.
        if 2 * dead.sum() >= len(dead):
            advice = "a lower `rate`, `scale = auto` or another `train` may help"
            raise FailedFit(f"it collapsed to a constant or a few live units from {_RESTARTS + 1} starts ({advice})")
        history = state["history"][:_REPEATS_WITH_HISTORY]
        history = history[:, : arrays.last_true(np.isfinite(history[..., 0])).max() + 1]
        return state | {"history": history, "restarts": restarts, "collapsed": int(dead.sum()), "live": live}

    def _scales(self, examples: Examples, architecture: Architecture) -> tuple[Array, Array]:
        scale, rows = self.node.scale, examples.trained
        x, y = examples.x[rows], examples.y[rows]
        bounds = (scale.low, scale.high) if isinstance(scale, MinMax) else None
        y_bounds = _OUTPUT_RANGES.get(architecture.output) if scale == "auto" else bounds
        y_scale = _unscaled(y) if scale is None or examples.binary else _scale(y, y_bounds)
        if scale is None:
            return _unscaled(x), y_scale
        steps, channels = architecture.window or (0, 0)
        # An LSTM's channel has one scale for all its steps.
        window = np.tile(_scale(x[:, : steps * channels].reshape(len(x) * steps, channels), bounds), steps)
        return np.concatenate([window, _scale(x[:, steps * channels :], bounds)], axis=1), y_scale

    def _trained(self, recipe: Recipe, scaled: Examples, seeds: Array) -> State:
        """With `refit`, the held rows choose each repeat's epochs, and it is trained for that long again on all rows."""
        held = scaled.mask("held")
        # Rows borrowed from the goal's own table repeat its held rows, so they neither train nor stop this stage.
        first = scaled.only(~(held & scaled.mask("borrowed")))
        free = ~first.mask("held")
        start, search = training.initial_weights(self.node.init, recipe, first.x[free], first.y[free], seeds)
        trained, checks, epochs_per_check = _run(recipe, first, start, seeds, np.ones(len(seeds)))
        finished = trained
        if scaled.refit and held.any():
            best = np.maximum(np.nan_to_num(trained.history[..., 1], nan=np.inf).argmin(axis=1), 1)
            finished = _run(recipe, replace(scaled, held=np.zeros_like(held)), start, seeds, best / checks)[0]
        last = np.maximum(arrays.last_true(np.isfinite(finished.history[..., 0])), 0)
        return {
            "search": None if search is None else search[0],
            "trainer": recipe.trainer and recipe.trainer.op,
            "weights": finished.weights,
            "stop": trained.stop,
            "epochs": last * epochs_per_check,
            "training_loss": finished.history[np.arange(len(last)), last, 0],
            "history": trained.history,
            "epochs_per_check": epochs_per_check,
        }

    def outputs(self, state: State, x: Array) -> Array:
        architecture, x, xp = _architecture(state), _scaled(x, state["x"]), namespace(x)
        values = _forward(architecture, state["weights"], x if x.ndim == 3 else x[None])
        values = values.reshape(*values.shape[:2], state["y"].shape[1], architecture.outputs // state["y"].shape[1])
        if state["loss"] == "binary":
            return sigmoid(values)
        if state["loss"] == "quantile":
            values = xp.sort(values + training.NORMAL_QUANTILES, axis=-1)
        centre, unit, lands = state["y"][..., None]
        return (values - lands) * unit + centre

    def summary(self, state: State, inputs: list[str], outputs: list[str], curves: bool) -> Summary:
        architecture = _architecture(state)
        units = "-".join(map(str, (*architecture.widths, architecture.outputs)))
        summary = Summary(facts(network=units, weights=architecture.size))
        if state["trainer"]:
            reason = REASONS[Stop(int(np.bincount(state["stop"]).argmax()))]
            medians = {name: float(np.median(state[name])) for name in ("epochs", "training_loss")}
            summary.parameters += facts(trainer=state["trainer"], **medians, stopped=reason)
        if state.get("restarts"):
            summary.parameters += facts(restarts=state["restarts"])
        if "live" in state and (live := float(np.median(state["live"]))) < 1:
            summary.parameters += facts(live_share=live)
        if state.get("collapsed"):
            summary.warnings.append("a minority of its repeats collapsed to a constant or a few live units, despite restarts")
        if curves:
            summary.curves = self._search_curves(state["search"]) + (_training_curves(state) if state["trainer"] else [])
        return summary

    def _search_curves(self, history: Array) -> list[Curve]:
        if history is None:
            return []
        if isinstance(self.node.init, Genetic):
            return [Curve("ga", {"generation": np.arange(len(history)), "best": history[:, 0], "mean": history[:, 1]})]
        rounds, group = np.indices(history.shape).reshape(2, -1)
        kind = np.where(group < getattr(self.node.init, "superior", 0), "superior", "temporary")
        return [Curve("mea", {"round": rounds, "group": group + 1, "kind": kind, "error": history.reshape(-1)})]


def _run(recipe: Recipe, scaled: Examples, start: Array, seeds: Array, shares: Array) -> tuple[Trained, int, float]:
    """Trains each repeat for its share of the schedule. Also gives the checks in a whole one, and the epochs between checks."""
    trainer, x, y, held = recipe.trainer, scaled.x, scaled.y, scaled.held
    if isinstance(trainer, SecondOrder):
        trained, checks, epochs = training.by_levenberg(trainer, recipe, x, y, held, start, shares), trainer.epochs, 1.0
    else:
        assert isinstance(trainer, FirstOrder)
        rows, own_rows = int((~held).sum()), int((~held & ~scaled.mask("borrowed")).sum())
        schedule = schedule_for(trainer, rows, recipe.architecture.window is not None)
        trained = training.by_descent(trainer, recipe, schedule, x, y, held, own_rows, start, seeds, shares)
        checks = min(training.MOST_CHECKS, schedule.steps)
        epochs = schedule.steps / checks / math.ceil(rows / schedule.batch)
    if (trained.stop == Stop.DIVERGED).any():
        raise FailedFit(f"`{trainer.op}` diverged (a lower `rate`, or `scale = auto`, may help)")
    return trained, checks, epochs


def _training_curves(state: State) -> list[Curve]:
    history = state["history"]
    repeat, check = np.nonzero(np.isfinite(history[..., 0]))
    reasons = [REASONS[Stop(stop)] for stop in state["stop"][repeat]]
    columns = {"repeat": repeat + 1, "epoch": check * state["epochs_per_check"], "stopped": reasons}
    return [Curve("training", columns | {"loss": history[repeat, check, 0], "held_out": history[repeat, check, 1]})]


def _architecture(state: State) -> Architecture:
    fields: State = {name: tuple(value) if isinstance(value, list) else value for name, value in state["architecture"].items()}
    return Architecture(**fields)


def _scale(values: Array, bounds: tuple[float, float] | None) -> Array:
    """[3, columns]: the centre, the unit and where the centre lands. Without `bounds`, it standardizes."""
    if bounds is None:
        centre = arrays.mean(values, 0)
        return np.concatenate([centre, arrays.deviation(values, 0), 0 * centre])
    low, high = arrays.lowest(values, 0), arrays.highest(values, 0)
    return np.concatenate([(low + high) / 2, (high - low) / (bounds[1] - bounds[0]), np.full(low.shape, sum(bounds) / 2)])


def _unscaled(values: Array) -> Array:
    return np.repeat([[0.0], [1.0], [0.0]], values.shape[1], axis=1)


def _scaled(values: Array, scale: Array) -> Array:
    """A column that was constant in training stays so, since its weights learned nothing."""
    centre, unit, lands = scale
    return (values - centre) * ((unit > 0) / arrays.or_one(unit)) + lands


@partial(jit_to_numpy, static=("architecture",))
def _recurrent_forward(weights: Array, x: Array, architecture: Architecture) -> Array:
    return architecture.forward(weights, x)


def _forward(architecture: Architecture, weights: Array, x: Array) -> Array:
    """[R, N, outputs] from x of [R or 1, N, D]."""
    repeats, rows = len(weights), x.shape[1]
    if not isinstance(x, np.ndarray):
        each = jax.numpy.broadcast_to(x, (repeats, *x.shape[1:]))
        return jax.vmap(architecture.forward)(weights.astype(x.dtype), each)
    x, outputs = np.broadcast_to(x, (repeats, *x.shape[1:])), np.empty((repeats, rows, architecture.outputs))
    if architecture.window is None:
        stride = max(1, _ROWS_AT_ONCE // repeats)
        for first in range(0, rows, stride):
            outputs[:, first : first + stride] = architecture.forward(weights.astype(float), x[:, first : first + stride])
        return outputs
    stride = 16 if rows <= 64 else 256
    for repeat in range(repeats):
        for first in range(0, rows, stride):
            part = x[repeat, first : first + stride].astype(np.float32)
            whole = _recurrent_forward(weights[repeat].astype(np.float32), padded(part, stride), architecture=architecture)
            outputs[repeat, first : first + stride] = whole[: len(part)]
    return outputs
