"""The rows that `equations` is fitted to. It stands apart from the model so that `check` can use it without JAX."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.language.ir.equations import Equation, Equations
from epidsl.language.ir.expressions import Constant
from epidsl.language.ir.printing import label
from epidsl.models.base import FailedFit
from epidsl.views.base import View
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float


@dataclass(frozen=True)
class Series:
    t: Float[Array, " T"]
    inputs: Float[Array, "J T"]
    y: Float[Array, " T"]
    constants: Float[Array, " J"]
    """Each input's only value, or NaN if it varies."""


def period(walk: Equation) -> int:
    """The steps between a walk's moves."""
    every = walk.form.get("every")
    return every.value if isinstance(every, Constant) and isinstance(every.value, int) else 1


def inputs_of(block: Equations, view: View) -> Float[Array, "J T"]:
    """In a view of one series."""
    return np.array([view.inputs[label(entry)][0] for entry in block.inputs]).reshape(len(block.inputs), view.input_steps)


def only_values(inputs: Float[Array, "J T"]) -> Float[Array, " J"]:
    low, high = arrays.lowest(inputs, 1)[:, 0], arrays.highest(inputs, 1)[:, 0]
    return np.where(low == high, low, np.nan)


def training_series(block: Equations, view: View) -> Series:
    """With states, every step up to the last target. Without, the rows that have a target and every input."""
    if len(view.targets) > 1:
        raise FailedFit("it has one `observed`, so write a goal for each target")
    inputs, y = inputs_of(block, view)[:, : view.steps], view.training_target[0, :, 0]
    constants, names = only_values(inputs), [label(entry) for entry in block.inputs]
    of_priors = set(block.inputs_of(*(line.name for line in block.lines if line.role in ("unknown", "walk"))))
    for entry, name, value, values in zip(block.inputs, names, constants, inputs, strict=True):
        if np.isnan(values).all():
            raise FailedFit(f"`{name}` has no values")
        if np.isnan(value) and entry in of_priors:
            raise FailedFit(f"a prior reads `{name}`, so that must be constant in its series")
        if np.isnan(value) and isinstance(view, History) and name not in view.known:
            raise FailedFit(f"`{name}` changes over time, so it must be in the goal's `known`")
    if block.states or isinstance(view, History):
        inputs = np.where(np.isnan(inputs), constants[:, None], inputs)
    usable = np.isfinite(y) & np.isfinite(inputs).all(axis=0)
    if not usable.any():
        raise FailedFit("no row has the target and every input")
    rows = np.arange(np.flatnonzero(np.isfinite(y))[-1] + 1) if block.states else np.flatnonzero(usable)
    if (lacking := np.isnan(inputs[:, rows])).any():
        entry_number, step = np.argwhere(lacking)[0]
        raise FailedFit(f"its states need `{names[entry_number]}` at every step, and it is missing at t = {step + 1}")
    family, least = block.likelihood.family, np.nanmin(y[rows])
    if (family == "lognormal" and least <= 0) or (family != "normal" and least < 0):
        raise FailedFit(f"`{family}` cannot give the target's value {least:g}")
    return Series(rows + 1.0, inputs[:, rows], y[rows], constants)
