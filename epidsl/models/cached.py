"""A model whose finished fits are remembered."""

from __future__ import annotations

from epidsl.cache import Memory
from epidsl.ir.base import Node
from epidsl.models.base import Description, Draws, Model, State
from epidsl.models.residuals import Innovations, innovations_of
from epidsl.view import Array, View


class Cached:
    def __init__(self, node: Node, model: Model, memory: Memory, random: bool) -> None:
        self.node, self.model, self.memory, self.random = node, model, memory, random

    def fit(self, view: View, draws: Draws) -> State:
        return self.memory.recall(
            f"{self.node.digest} {view.digest} {draws if self.random else ''}", lambda: self.model.fit(view, draws)
        )

    def predict(self, state: State, view: View) -> Array:
        return self.model.predict(state, view)

    def forecast(self, state: State, view: View) -> Array:
        return self.model.forecast(state, view)

    def innovations(self, state: State, view: View) -> Innovations:
        return innovations_of(self.model, state, view)

    def describe(self, state: State, view: View, curves: bool) -> Description:
        return self.model.describe(state, view, curves)
