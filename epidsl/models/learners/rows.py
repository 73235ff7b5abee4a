"""A learner in `regress` and `classify`: each row from its own inputs, and with `lags` from earlier rows' inputs."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.language.ir import models as ir
from epidsl.models.base import FailedFit, Seeds, State, Summary, facts
from epidsl.models.combinators.features import is_calendar
from epidsl.models.learners.examples import Estimator, Examples
from epidsl.views.base import View

LSTM_WINDOW = ir.LSTM_WINDOW


class RowLearner:
    def __init__(self, node: ir.Learner, estimator: Estimator) -> None:
        self.estimator, self.reads_window = estimator, isinstance(node, ir.Lstm)
        self.chosen_lags = node.lags

    def _lags(self, view: View) -> list[int]:
        """Oldest first, ending with the row itself."""
        if isinstance(self.chosen_lags, ir.Lags):
            return [*sorted(self.chosen_lags.steps, reverse=True), 0]
        return list(range(LSTM_WINDOW if self.chosen_lags == "auto" and self.reads_window and view.ordered else 0, -1, -1))

    def _columns(self, view: View) -> list[tuple[str, int]]:
        channels = [name for name in view.inputs if not is_calendar(name)]
        return [(name, lag) for lag in self._lags(view) for name in channels] + [
            (name, 0) for name in view.inputs if is_calendar(name)
        ]

    def _features(self, view: View) -> Array:
        """[S * T, D]."""
        xp = namespace(*view.inputs.values())
        columns: dict[tuple[str, int], Array] = {}
        for name, lag in sorted(self._columns(view), key=lambda column: column[1]):
            values = arrays.shifted(view.inputs[name], lag) if lag else view.inputs[name]
            if lag and self.reads_window:
                # A window is padded with its nearest later value, so that a series' first rows are predicted too.
                nearer = columns[name, max(other for other in self._lags(view) if other < lag)]
                values = xp.where(xp.isfinite(values), values, nearer)
            columns[name, lag] = values
        return xp.stack([columns[column].reshape(-1) for column in self._columns(view)], axis=1)

    def _examples(self, view: View) -> Examples:
        x, y = self._features(view), view.target.reshape(-1, len(view.targets))
        rows = np.isfinite(x).all(axis=1) & np.isfinite(y).any(axis=1)
        window = (len(self._lags(view)), sum(not is_calendar(name) for name in view.inputs))
        step = np.tile(np.arange(view.steps), view.series)[rows] if view.ordered else None
        held = None if view.validation is None else view.validation.reshape(-1)[rows]
        return Examples(x[rows], y[rows], window, view.task == "classify", step, held, refit=view.refit)

    def fit(self, view: View, draws: Seeds) -> State:
        own = self._examples(view)
        examples = own.with_borrowed([self._examples(other) for other in view.others.values()])
        trained = examples.y[examples.trained]
        if np.isfinite(trained).sum(axis=0).min() < 2:
            raise FailedFit("it has under 2 rows with a target and every input (`impute()` fills missing inputs)")
        if examples.binary and not np.ptp(trained):
            raise FailedFit("its training rows are all of one class")
        left_out = int(np.isfinite(view.target).any(axis=2).sum()) - len(own.x)
        return {"rows": len(trained), "left_out": left_out, "estimator": self.estimator.fit(examples, draws.seeds(view))}

    def predict(self, state: State, view: View) -> Array:
        x = self._features(view)
        xp = namespace(x)
        complete = xp.isfinite(x).all(axis=1, keepdims=True)
        outputs = self.estimator.outputs(state["estimator"], xp.where(complete, x, 0))
        middle = outputs[..., outputs.shape[-1] // 2]
        return xp.where(complete, middle, np.nan).reshape(len(middle), view.series, view.steps, -1)

    def forecast(self, state: State, view: View) -> Array:
        raise NotImplementedError("a forecast is made by `Forecaster`")

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        names = [f"lag({name}, {lag})" if lag else name for name, lag in self._columns(view)]
        counts = facts(rows=state["rows"]) + (facts(rows_missing_an_input=state["left_out"]) if state["left_out"] else [])
        return Summary(counts).add(self.estimator.describe(state["estimator"], names, list(view.targets), curves))
