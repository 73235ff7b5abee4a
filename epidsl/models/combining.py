"""Arithmetic on predictions, whose axes are repeats, series, steps, and targets or quantiles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.models.base import MEDIAN, Model, State
from epidsl.views.base import View


def median_over_seeds(predicted: Array) -> Array:
    """The median over repeats, without that axis."""
    return predicted[0] if len(predicted) == 1 else namespace(predicted).median(predicted, axis=0)


def point(forecast: Array) -> Array:
    """A forecast's median, as its only quantile."""
    return forecast if forecast.shape[-1] == 1 else forecast[..., MEDIAN : MEDIAN + 1]


def with_levels(predicted: Array, width: int) -> Array:
    return predicted if predicted.shape[-1] == width else np.repeat(predicted, width, axis=-1)


def weighted_sum(parts: Sequence[Array], weights: Sequence[Array | float]) -> Array:
    """Repeat by repeat, and centred so that its median is the weighted sum of the parts' medians."""
    total = sum(weight * part for weight, part in zip(weights, parts, strict=True))
    if sum(len(part) > 1 for part in parts) < 2:
        return total
    return (
        total
        - median_over_seeds(total)
        + sum(weight * median_over_seeds(part) for weight, part in zip(weights, parts, strict=True))
    )


def forecast_all(model: Model, state: State, view: View, beyond_end: Array = None) -> Array:
    """`forecast` for a ragged panel: a series that stops before the origin is forecast from its own last value.

    Its forecast is for the steps after the view's origin, or where `beyond_end` is true, after its own.
    """
    wanted = (view.last >= 0) & (True if view.wanted is None else view.wanted)
    behind = view.steps - 1 - view.last
    skipped = behind if beyond_end is None else np.where(beyond_end, 0, behind)
    parts = []
    for gap in np.unique(behind[wanted]).tolist():
        group = wanted & (behind == gap)
        earlier = view.until(view.steps - gap, view.horizon + int(skipped[group].max())) if gap else view
        forecast = model.forecast(state, earlier if group.all() else earlier.but(wanted=group))[:, group]
        steps = skipped[group, None] + np.arange(view.horizon)
        parts.append((group, np.take_along_axis(forecast, steps[None, :, :, None], axis=2)))
    repeats, width = (max((part.shape[axis] for _, part in parts), default=1) for axis in (0, 3))
    whole = np.full((repeats, view.series, view.horizon, width), np.nan)
    for group, part in parts:
        whole[:, group] = part
    return np.where(np.isfinite(whole), whole, np.nan)
