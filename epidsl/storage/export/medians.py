"""A fitted model's point forecast, in a form that JAX can trace.

The models' own `forecast` builds distributions, in NumPy. This follows the same tree with one array for each part, and
calls the parts' own code for all the arithmetic: transforms, inputs, windows, networks and curves.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, Traceable
from epidsl.common.states import State
from epidsl.forecasts.base import median_over_seeds
from epidsl.forecasts.combining import weighted_mean, weighted_sum
from epidsl.models.classical.baselines import Mean, Naive
from epidsl.models.classical.grey import Grey
from epidsl.models.combinators.each_series import EachSeries
from epidsl.models.combinators.ensemble import Ensemble
from epidsl.models.combinators.features import WithFeatures, WithPanelMean
from epidsl.models.combinators.piped import Piped
from epidsl.models.combinators.residual import Residual
from epidsl.models.learners.lagged import LagLearner
from epidsl.models.terms import PANEL_MEAN
from epidsl.storage.export.parts import NoProgram, members
from epidsl.storage.export.tracing import as_model_array, ending_at, untraceable
from epidsl.transforms import Block
from epidsl.transforms.temporal import Beginning
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float

_MOST_SEPARATE_FITS = 200


def require_traceable(model: Any, state: Any) -> None:
    if isinstance(model, EachSeries) and len(state.keys) > _MOST_SEPARATE_FITS:
        raise NoProgram(
            f"it has a fit for each of {len(state.keys):,} series, and the limit is {_MOST_SEPARATE_FITS} (try `pool`)"
        )
    if isinstance(model, Grey) and model.node.inputs:
        raise NoProgram("`gm` with `inputs` solves its equation with code that JAX cannot trace")
    is_known = isinstance(model, Grey | Naive | Mean) or (isinstance(model, LagLearner) and model.node.traits().traceable)
    if not (is_known or members(model, state)):
        raise untraceable(model.node)


def steps_read(model: Any, state: Any) -> int:
    """How many of the newest values its forecast depends on, apart from those that `diff` uses up."""
    if isinstance(model, LagLearner):
        return max(state.windows.input_lags)
    each = [steps_read(member, own) for _, member, own in members(model, state)]
    return sum(each) if isinstance(model, Residual) else max(each, default=1)


@dataclass(frozen=True)
class Medians:
    first: int
    """The calendar's first step of the training data."""
    span: int
    """The steps from there that a curve over time is worked out for."""

    def forecast(self, model: Any, state: Any, history: History) -> Float[Array, "R S H 1"]:
        """Each repeat's median. The history's values, its `start` and its `phase` may all be traced."""
        return as_model_array(self._forecast(model, state, history))

    def _forecast(self, model: Any, state: Any, history: History) -> Traceable:
        match model:
            case LagLearner():
                return jnp.asarray(model.median(model.ahead(state, history))[..., None])
            case Grey() | Mean():
                return self._curve(model, state, history)
            case Naive():
                latest = arrays.forward_fill(history.y)[:, -1:]
                return jnp.asarray(latest + state.slope * np.arange(1, history.horizon + 1))[None, ..., None]
            case Piped():
                return self._transformed(model, state, history)
            case Residual():
                errors = history.but(target=history.target - self._one_step(model.base, state.base, history))
                parts = [
                    self.forecast(model.base, state.base, history),
                    self.forecast(model.correction, state.correction, errors),
                ]
                return weighted_sum(parts, (1, 1))
            case Ensemble():
                weights = [
                    row[:, None, None] for row, one in zip(state.weights, state.members, strict=True) if one.fit is not None
                ]
                return weighted_mean([self.forecast(member, own, history) for _, member, own in members(model, state)], weights)
            case EachSeries():
                return self._each_series(model, state, history)
            case WithPanelMean():
                mean = arrays.extended(as_model_array(jnp.nanmean(history.y, axis=0, keepdims=True)), history.horizon)
                history = history.but(inputs={**history.inputs, PANEL_MEAN: jnp.repeat(mean, history.series, axis=0)})
            case WithFeatures():
                history = model.inner(state.but(transforms=list(map(_unchecked, state.transforms))), history)[2]
        ((_, member, own),) = members(model, state)
        return self.forecast(member, own, history)

    def _curve(self, model: Grey | Mean, state: Any, history: History) -> jax.Array:
        """Such a model's forecast depends on the time alone, so it is worked out beforehand."""
        blank = np.full((history.series, self.span, 1), np.nan)
        curve = model.fitted(state, History(targets=history.targets, target=blank, keys=history.keys, start=self.first)).median()
        return jnp.take(curve, history.origin - self.first + jnp.arange(history.horizon), axis=1)[None, ..., None]

    def _transformed(self, model: Piped, state: Any, history: History) -> Array:
        links, block = [], Block(history.target, history.targets, history, is_target=True)
        for rule, own in zip(model.chain, map(_unchecked, state.transforms), strict=True):
            links.append((rule, own, block))
            before, block = block, rule.apply(own, block)
            if rule.node.outside_domain == "fail":
                lost = jnp.isfinite(before.values) & jnp.isnan(block.values) & ~rule.replaces(own, before)
                block = block.holding(as_model_array(jnp.where(lost.any(axis=(1, 2), keepdims=True), jnp.nan, block.values)))
        predicted = self.forecast(model.member, state.model, history.but(target=block.values))
        for rule, own, before in reversed(links):
            predicted = rule.invert(own, predicted, before, history.steps)
        return predicted

    def _each_series(self, model: EachSeries, state: Any, history: History) -> jax.Array:
        parts = {series: self.forecast(model.member, fit, history.only([series])) for series, fit in state.fits_for(history)}
        shape = (max(map(len, parts.values())), 1, history.horizon, 1)
        return jnp.concatenate([jnp.broadcast_to(parts.get(series, jnp.nan), shape) for series in range(history.series)], axis=1)

    def _one_step(self, model: Any, state: Any, history: History) -> Float[jax.Array, "S T 1"]:
        """Each step's forecast from the steps before it, which is what a hybrid's errors are measured from."""
        steps, width = history.steps, history.input_steps
        future = np.arange(width) >= steps

        def before(step: jax.Array) -> Array:
            end = step + history.horizon
            inputs = {name: ending_at(values, end, width) for name, values in history.inputs.items()}
            earlier = history.but(
                target=ending_at(history.target, step, steps),
                inputs={name: own if name in history.known else jnp.where(future, jnp.nan, own) for name, own in inputs.items()},
                start=history.start + step - steps,
                phase=None if history.phase is None else jnp.nan_to_num(ending_at(history.phase[None], end, width)[0]),
            )
            return median_over_seeds(self.forecast(model, state, earlier))[:, 0]

        return jnp.moveaxis(jax.lax.map(before, jnp.arange(steps)), 0, 1)


def _unchecked(state: State) -> State:
    """`ago` checks where a series begins, in NumPy. A program with it takes only whole series, so that cannot differ."""
    return state.but(first=None) if isinstance(state, Beginning) else state
