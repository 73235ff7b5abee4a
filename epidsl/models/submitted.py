"""Forecasts made elsewhere, as a model that learns nothing and looks its answers up."""

from __future__ import annotations

import numpy as np

from epidsl.common.states import State
from epidsl.forecasts.forms import Point, Quantiles
from epidsl.language.ir.submitted import Submitted
from epidsl.models.base import Forecaster, Seeds
from epidsl.views.history import History


class SubmittedModel(Forecaster[Submitted, State]):
    def fit(self, history: History, seeds: Seeds) -> State:
        return State()

    def forecast(self, state: State, history: History) -> Point | Quantiles:
        if (own := history.submitted.get(self.node.digest)) is None:
            return Point.missing(history.series, history.horizon)
        values = own.made_at(history.origin, history.keys, history.horizon)
        return Quantiles(values[..., 1:], own.levels) if len(own.levels) > 1 else Point(values[..., 0])

    def fitted(self, state: State, history: History) -> Point:
        """Each step's forecast from the origin just before it, where one was made."""
        values = np.full(history.y.shape, np.nan)
        if (own := history.submitted.get(self.node.digest)) is not None:
            for origin in np.unique(own.origin[(own.origin >= history.start) & (own.origin < history.origin)]).tolist():
                values[:, origin - history.start] = own.made_at(origin, history.keys, 1)[:, 0, 0]
        return Point(values)
