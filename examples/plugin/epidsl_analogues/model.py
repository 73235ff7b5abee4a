"""The method of analogues (Lorenz 1969; for influenza, Viboud et al. 2003), with equal weights on the changes that followed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epidsl.plugin import FailedFit, Forecaster, History, Point, Seeds, State
from epidsl_analogues import Analogues


class Library(State):
    stretches: np.ndarray
    """[N, window]: each complete stretch of the past."""
    changes: np.ndarray
    """[N, horizon]: how far the series moved from the end of each."""


class AnalogueModel(Forecaster[Analogues, Library]):
    def fit(self, history: History, seeds: Seeds) -> Library:
        window, values = self.node.window, history.y[0]
        length = window + history.horizon
        spans = sliding_window_view(values, length) if len(values) >= length else np.empty((0, length))
        spans = spans[np.isfinite(spans).all(axis=1)]
        if len(spans) < self.node.neighbours:
            raise FailedFit(f"it needs {self.node.neighbours} stretches of {length} values")
        return Library(stretches=spans[:, :window], changes=spans[:, window:] - spans[:, [window - 1]])

    def forecast(self, state: Library, history: History) -> Point:
        newest = history.y[0, -self.node.window :]
        if len(newest) < self.node.window or np.isnan(newest).any():
            return Point.missing(1, history.horizon)
        distances = np.linalg.norm(state.stretches - newest, axis=1)
        nearest = np.argsort(distances, kind="stable")[: self.node.neighbours]
        return Point(newest[-1] + state.changes[nearest, : history.horizon].mean(axis=0, keepdims=True))
