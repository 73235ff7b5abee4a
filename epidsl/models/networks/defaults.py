"""Settles a network's `auto` settings from the size of its data, without training it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from epidsl.common import limits
from epidsl.forecasts.base import LEVELS
from epidsl.language.ir import models as ir
from epidsl.language.ir.training import Adam, Bayesian, FirstOrder, SecondOrder, Trainer
from epidsl.models.learners.examples import Examples
from epidsl.models.networks.architectures import Architecture

# About a millisecond an epoch.
_BAYESIAN_WORK = 3e7
# The evidence counts overlapping horizons as independent errors, and so penalizes too little where the work is greatest.
_BAYESIAN_OVERLAPPING_ROWS = 250


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture
    trainer: Trainer | None
    loss: str


def recipe_for(node: ir.Network, examples: Examples) -> Recipe:
    (rows, inputs), outputs = examples.x.shape, examples.y.shape[1]
    loss = "binary" if examples.binary else node.loss
    width = outputs * (len(LEVELS) if loss == "quantile" else 1)
    trainer: Any = node.train
    if isinstance(node, ir.Lstm):
        trainer = Adam.model_construct() if trainer == "auto" else trainer
        architecture = Architecture(inputs, node.hidden, width, window=examples.window, dropout=node.dropout)
    else:
        assert isinstance(node, ir.Bp)
        hidden = _few_units(rows) if node.hidden == "auto" else node.hidden
        if trainer == "auto":
            small, large = sorted((rows * outputs, Architecture(inputs, hidden, width).size))
            exact = loss == "mse" and small * small * large <= _BAYESIAN_WORK and large <= limits.LEVENBERG_WEIGHTS
            exact &= not examples.overlapping or rows < _BAYESIAN_OVERLAPPING_ROWS
            trainer = (Bayesian if exact else Adam).model_construct()
        stepwise = isinstance(trainer, FirstOrder)
        hidden = _many_units(rows) if node.hidden == "auto" and stepwise else hidden
        activation = ("relu" if stepwise else "tansig") if node.activation == "auto" else node.activation
        architecture = Architecture(inputs, hidden, width, activation, "linear" if examples.binary else node.output)
    if isinstance(trainer, SecondOrder):
        what, hint = f"weights under `{trainer.op}`", "use fewer units, or `train = adam()`"
        limits.require_within(architecture.size, limits.LEVENBERG_WEIGHTS, what, node.place_of("hidden"), hint)
    limits.require_within(
        architecture.size, limits.NETWORK_WEIGHTS, "weights in a network", node.place_of("hidden"), "use fewer units"
    )
    return Recipe(architecture, trainer, loss)


def _few_units(rows: int) -> tuple[int, ...]:
    return (4,) if rows < 100 else (6,) if rows < 400 else (12,)


def _many_units(rows: int) -> tuple[int, ...]:
    return (8,) if rows < 100 else (16,) if rows < 400 else (32, 32) if rows < 10_000 else (64, 64)


@dataclass(frozen=True)
class Schedule:
    batch: int
    steps: int
    decay: float


def schedule_for(trainer: FirstOrder, rows: int, recurrent: bool) -> Schedule:
    batch = (64 if recurrent else 128) if trainer.batch == "auto" else trainer.batch
    per_epoch = math.ceil(rows / batch)
    steps = (
        int(np.clip(60 * per_epoch, 400, 1500 if rows < 10**5 else 6000))
        if trainer.epochs == "auto"
        else trainer.epochs * per_epoch
    )
    decay = (
        (float(np.clip(100 / rows, 0.01, 0.3)) if isinstance(trainer, Adam) else 1e-4)
        if trainer.decay == "auto"
        else trainer.decay
    )
    return Schedule(batch, min(steps, 2**31 - 1), decay)


def held_rows(trainer: Trainer | None, examples: Examples, recurrent: bool) -> Any:
    """The rows that stop training: the goal's `validate` rows, or else the share that `holdout` asks for, newest first."""
    held, own = examples.mask("held"), np.flatnonzero(~examples.mask("borrowed"))
    if held.any() or not isinstance(trainer, FirstOrder):
        return held
    share = (0.1 if recurrent and len(own) >= 100 else 0) if trainer.holdout == "auto" else trainer.holdout
    # Rows without a time may be sorted by anything, so they are taken at even intervals.
    order = np.arange(len(own)) * 0.618034 % 1 if examples.step is None else examples.step[own]
    held = held.copy()
    held[own[np.argsort(order, kind="stable")[len(own) - int(share * len(own)) :]]] = True
    one_class_left = examples.binary and not np.ptp(examples.y[~held])
    return examples.mask("held") if one_class_left else held
