"""A learner in `forecast`, which predicts every horizon at once or feeds its predictions back."""

from __future__ import annotations

from dataclasses import asdict, replace

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.language.ir import models as ir
from epidsl.models.autocorrelation import Innovations, fitted_errors
from epidsl.models.base import FailedFit, Seeds, State, Summary, facts
from epidsl.models.combining import point
from epidsl.models.learners.examples import Estimator, Examples
from epidsl.models.learners.windows import Windows, standardizing, windows_for
from epidsl.views.base import View


class _Panel:
    """A view's values as the estimator sees them."""

    def __init__(self, view: View, windows: Windows, scales: State = None) -> None:
        self.view, self.windows = view, windows
        self.scales = scales or {
            "target": standardizing(view.y) if windows.relative else np.array([0.0, 1.0]).reshape(2, 1, 1),
            "inputs": [standardizing(view.inputs[name]) for name in windows.target_like],
        }
        self.y = (view.y - self.scales["target"][0]) / self.scales["target"][1]
        self.inputs = {name: arrays.forward_fill(arrays.extended(values, 1)) for name, values in view.inputs.items()}
        for name, (centre, spread) in zip(windows.target_like, self.scales["inputs"], strict=True):
            self.inputs[name] = (self.inputs[name] - centre) / spread

    def restored(self, values: Array) -> Array:
        centre, spread = self.scales["target"]
        return values * spread[..., None] + centre[..., None]

    def origins(self) -> tuple[Array, Array]:
        """The series and step of each origin that has a whole window before it."""
        windows = self.windows
        reach = max(windows.input_lags) if windows.lags or windows.channels else 0
        started = np.isfinite(arrays.forward_fill(self.y)) if windows.lags else np.ones(self.y.shape, bool)
        series, step = np.nonzero(arrays.shifted(started * 1.0, reach) == 1)
        return series, step - 1

    def examples(self) -> Examples:
        series, origin = self.origins()
        steps = origin[:, None] + 1 + np.arange(self.windows.outputs)
        y = arrays.extended(self.y, self.windows.outputs)[series[:, None], steps]
        followed = np.isfinite(y).any(axis=1)
        x, anchor = self.windows.rows(self.y, self.inputs, series, origin)
        if 2 * (followed & np.isfinite(x).all(axis=1)).sum() < followed.sum():
            # Gaps spoil most windows, so the last value stands in for what is missing.
            x, anchor = self.windows.rows(arrays.forward_fill(self.y), self.inputs, series, origin)
        rows = followed & np.isfinite(x).all(axis=1)
        return Examples(x[rows], (y - anchor)[rows], self.windows.shape, step=origin[rows])


class LagLearner:
    def __init__(self, node: ir.Learner, estimator: Estimator) -> None:
        self.node, self.estimator = node, estimator

    def fit(self, view: View, draws: Seeds) -> State:
        windows = windows_for(self.node, view)
        if not (windows.lags or view.inputs):
            raise FailedFit("none of its inputs is left after cleaning and selection")
        panel = _Panel(view, windows)
        examples = panel.examples().with_borrowed([_Panel(other, windows).examples() for other in view.others.values()])
        if len(examples.x) < 2:
            raise FailedFit(f"it needs at least {max(windows.lags, default=0) + 2} values, with every input present")
        taught = max(1, int(np.cumprod(np.isfinite(examples.y).sum(axis=0) >= 2).sum()))
        examples = replace(examples, y=examples.y[:, :taught], overlapping=taught > 1)
        levels = examples.x[:, windows.level_columns(examples.x.shape[1])]
        return {
            "windows": asdict(windows),
            "scales": panel.scales,
            "start": view.start,
            "levels": np.stack([levels.min(axis=0), levels.max(axis=0)]),
            "rows": len(examples.x),
            "outputs": examples.y.shape[1],
            "estimator": self.estimator.fit(examples, draws.seeds(view)),
        }

    def _next(self, state: State, panel: _Panel, y: Array, series: Array, origin: Array) -> Array:
        """[R, N, outputs, Q] after each origin."""
        x, anchor = panel.windows.rows(y, panel.inputs, series, origin)
        # Past the levels that it has seen, a network is held to what it learned at the nearest one.
        columns = panel.windows.level_columns(x.shape[-1])
        x[..., columns] = np.clip(x[..., columns], *state["levels"])
        complete = np.isfinite(x).all(axis=-1, keepdims=True)
        outputs = self.estimator.outputs(state["estimator"], np.where(complete, x, 0))
        return np.where(complete[..., None], outputs + anchor[..., None], np.nan)

    def predict(self, state: State, view: View) -> Array:
        panel = _Panel(view, Windows(**state["windows"]), state["scales"])
        series, origin = panel.origins()
        following = point(self._next(state, panel, arrays.forward_fill(panel.y), series, origin))[:, :, 0]
        fitted = np.full((len(following), view.series, view.steps, 1), np.nan)
        fitted[:, series, origin + 1] = following
        return panel.restored(fitted)

    @np.errstate(over="ignore", invalid="ignore")
    def forecast(self, state: State, view: View) -> Array:
        panel = _Panel(view, Windows(**state["windows"]), state["scales"])
        if view.start > state["start"] and view.steps < max(panel.windows.lags, default=0):
            # The window would be padded where newer data has merely left values out.
            return np.full((1, view.series, view.horizon, 1), np.nan)
        panel.inputs = {name: arrays.filled(values) for name, values in panel.inputs.items()}
        y, series = arrays.extended(arrays.filled(panel.y), view.horizon), np.arange(view.series)
        parts, step = [], view.steps
        # A direct model loops too, if the horizon is longer than its data could teach.
        while step < y.shape[-1]:
            parts.append(self._next(state, panel, y, series, np.full(view.series, step - 1))[:, :, : y.shape[-1] - step])
            y = y if y.ndim == 3 else np.repeat(y[None], len(parts[-1]), axis=0)
            y[:, :, step : step + parts[-1].shape[2]] = point(parts[-1])[..., 0]
            step += parts[-1].shape[2]
        return panel.restored(np.concatenate(parts, axis=2))

    def innovations(self, state: State, view: View) -> Innovations:
        return Innovations(fitted_errors(self, state, view), len(state["windows"]["lags"]))

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        windows = Windows(**state["windows"])
        settled = facts(rows=state["rows"], strategy="direct" if windows.direct else "recursive")
        settled += facts(lags=" ".join(map(str, windows.lags[::-1]))) if self.node.lags == "auto" else []
        horizons = [f"h{step + 1}" for step in range(state["outputs"])]
        return Summary(settled).add(self.estimator.describe(state["estimator"], windows.names(view.targets[0]), horizons, curves))
