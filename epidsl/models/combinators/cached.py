"""A model whose finished fits are remembered."""

from __future__ import annotations

from epidsl.common.arrays import Array
from epidsl.language.ir.base import Node
from epidsl.models.autocorrelation import Innovations, innovations_of
from epidsl.models.base import Model, Seeds, State, Summary
from epidsl.models.cache import FitCache
from epidsl.views.base import View


class Cached:
    def __init__(self, node: Node, model: Model, memory: FitCache, random: bool) -> None:
        self.node, self.model, self.memory, self.random = node, model, memory, random

    def fit(self, view: View, draws: Seeds) -> State:
        return self.memory.recall(
            f"{self.node.digest} {view.digest} {draws if self.random else ''}", lambda: self.model.fit(view, draws)
        )

    def predict(self, state: State, view: View) -> Array:
        return self.model.predict(state, view)

    def forecast(self, state: State, view: View) -> Array:
        return self.model.forecast(state, view)

    def innovations(self, state: State, view: View) -> Innovations:
        return innovations_of(self.model, state, view)

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        return self.model.describe(state, view, curves)
