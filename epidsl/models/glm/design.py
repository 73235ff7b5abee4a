"""The columns of a `glm`: the intercept, then in `forecast` the target's lags, then the inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.language.ir.glm import EXPOSURE, Glm
from epidsl.models.glm.families import FAMILIES
from epidsl.models.terms import is_calendar
from epidsl.views.base import View
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float


@dataclass(frozen=True)
class Design:
    node: Glm
    view: View

    @property
    def target_lags(self) -> tuple[int, ...]:
        return self.node.lags_in("forecast") if isinstance(self.view, History) else ()

    @property
    def input_lags(self) -> list[tuple[str, int]]:
        """In `forecast`, a `known` input enters at its own step, and any other at the target's lags."""
        view, lags = self.view, self.node.lags_in(self.view.task)

        def lags_of(name: str) -> tuple[int, ...]:
            if isinstance(view, History):
                return (0,) if name in view.known else lags or (1,)
            return (0,) if is_calendar(name) else (0, *lags)

        return [(name, lag) for name in view.inputs if name != EXPOSURE for lag in lags_of(name)]

    @property
    def names(self) -> list[str]:
        columns = [*((self.view.targets[0], lag) for lag in self.target_lags), *self.input_lags]
        return ["intercept", *(f"{name}[{lag}]" if lag else name for name, lag in columns)]

    def columns(self, bridged: bool = False) -> Float[Array, "S T P"]:
        """Over all of the view's `input_steps`. If `bridged`, the last value stands in for a missing one."""
        view, family = self.view, FAMILIES[self.node.family_in(self.view.task)]

        def column(values: Array, lag: int) -> Array:
            values = arrays.forward_fill(values) if bridged else values
            return arrays.shifted(values, lag) if lag else values

        past = family.lagged(arrays.extended(view.y, view.input_steps - view.steps))
        columns = [np.ones(past.shape), *(column(past, lag) for lag in self.target_lags)]
        columns += [column(view.inputs[name], lag) for name, lag in self.input_lags]
        stacked: Array = namespace(*columns).stack(columns, axis=2)
        return stacked

    def without_repeats(self, x: Float[Array, "S T P"]) -> Float[Array, "S T P"]:
        """With zeros for the further lags of an input that never changes within a series, such as its region."""
        first: dict[str, int] = {}
        x = x.copy()
        for column, (name, _) in enumerate(self.input_lags, 1 + len(self.target_lags)):
            if first.setdefault(name, column) != column and not (np.abs(x[..., column] - x[..., first[name]]) > 0).any():
                x[..., column] = 0
        return x

    def left_out(self, kept: Array) -> list[str]:
        """The inputs with no column among `kept`."""
        used = {name for column, (name, _) in enumerate(self.input_lags, 1 + len(self.target_lags)) if column in kept}
        return list(dict.fromkeys(name for name, _ in self.input_lags if name not in used))

    @property
    def exposure(self) -> Float[Array, "S T"]:
        """In `forecast`, one that is not known ahead keeps its last value."""
        view = self.view
        if EXPOSURE not in view.inputs:
            return np.ones((view.series, view.input_steps))
        return arrays.forward_fill(view.inputs[EXPOSURE]) if isinstance(view, History) else view.inputs[EXPOSURE]
