"""The simplest comparators, for all series at once."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.language.ir import models as ir
from epidsl.models.base import Parameter, Seeds, State, Summary, for_each_series
from epidsl.views.base import View


def _shaped(values: Array) -> Array:
    return values[None, :, :, None]


class Naive:
    def __init__(self, node: ir.Naive | ir.Drift) -> None:
        self.drifts = isinstance(node, ir.Drift)

    def fit(self, view: View, draws: Seeds) -> State:
        if not self.drifts:
            return {"slope": np.zeros((view.series, 1))}
        values, span = arrays.filled(view.y), view.last - np.isfinite(view.y).argmax(axis=1)
        return {"slope": (values[:, -1:] - values[:, :1]) / np.where(span > 0, span, np.nan)[:, None]}

    def predict(self, state: State, view: View) -> Array:
        return _shaped(arrays.shifted(arrays.forward_fill(view.y), 1) + state["slope"])

    def forecast(self, state: State, view: View) -> Array:
        return _shaped(view.y[:, -1:] + state["slope"] * np.arange(1, view.horizon + 1))

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        failures = dict.fromkeys(np.flatnonzero(np.isnan(state["slope"][:, 0])).tolist(), "a drift needs two values")
        return Summary(for_each_series(view, slope=state["slope"][:, 0]) if self.drifts else [], failures)


Drift = Naive


class SeasonalNaive:
    def __init__(self, node: ir.SeasonalNaive) -> None:
        self.node = node

    def fit(self, view: View, draws: Seeds) -> State:
        return {"period": view.period if self.node.period == "auto" else self.node.period}

    def _latest_cycle(self, state: State, values: Array) -> Array:
        """For each step, the newest value that lies a whole number of cycles before it."""
        period, (series, steps) = state["period"], values.shape
        if period is None or period >= steps:
            return np.full(values.shape, np.nan)
        cycles = arrays.extended(values, -steps % period).reshape(series, -1, period)
        return arrays.shifted(arrays.forward_fill(cycles), 1).reshape(series, -1)[:, :steps]

    def predict(self, state: State, view: View) -> Array:
        return _shaped(self._latest_cycle(state, view.y))

    def forecast(self, state: State, view: View) -> Array:
        return _shaped(self._latest_cycle(state, arrays.extended(view.y, view.horizon))[:, view.steps :])

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        reason = "it has no value a whole cycle earlier" if state["period"] else "the series has no seasonal period"
        short = np.isnan(self.forecast(state, view)[0, :, :, 0]).any(axis=1)
        return Summary(failures=dict.fromkeys(np.flatnonzero(short).tolist(), reason))


class Mean:
    def __init__(self, node: ir.Mean) -> None:
        self.node = node

    def fit(self, view: View, draws: Seeds) -> State:
        overall = arrays.mean(view.training_target, (0, 1))
        own = arrays.mean(view.training_target, 1)
        return {
            "overall": overall,
            "keys": [] if self.node.pool else list(view.keys),
            "own": own[: 0 if self.node.pool else None],
        }

    def _means(self, state: State, view: View) -> Array:
        """A series that was not trained on gets the mean of all."""
        positions = {key: position for position, key in enumerate(state["keys"])}
        means = np.concatenate([state["own"], state["overall"]])[[positions.get(key, -1) for key in view.keys]]
        return means if view.task == "forecast" else np.where(np.isnan(means), state["overall"], means)

    def predict(self, state: State, view: View) -> Array:
        return np.repeat(self._means(state, view), view.steps, axis=1)[None]

    def forecast(self, state: State, view: View) -> Array:
        return np.repeat(self._means(state, view), view.horizon, axis=1)[None]

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        means, series = (state["overall"], None) if self.node.pool else (state["own"], np.arange(view.series))
        names = ["mean"] if len(view.targets) == 1 else [f"{target}.mean" for target in view.targets]
        return Summary([Parameter(name, means[:, 0, position], series) for position, name in enumerate(names)])
