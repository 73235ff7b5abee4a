"""A model whose finished fits are remembered."""

from __future__ import annotations

from epidsl.common.states import State
from epidsl.language.ir.kinds import ModelNode, TableNode
from epidsl.language.ir.transforms import Select
from epidsl.models.base import Seeds
from epidsl.models.build import Built
from epidsl.models.combinators.base import V, Wrapper
from epidsl.views.base import View


class Cached(Wrapper[ModelNode, State]):
    def fit(self, view: View, seeds: Seeds) -> State:
        # Ranking inputs draws random numbers, even for a model that does not.
        seeded = self.node.traits().random or any(self.node.walk(Select, TableNode))
        meaning = f"{self.tree.members[0].implementation} {self.node.digest} {view.digest} {seeds if seeded else ''}"
        return self.cache.get_or_fit(meaning, lambda: self.member.fit(view, seeds), self.restore)

    def restore(self, stored: object) -> State:
        state: State = self.member.restore(stored)
        return state

    def inner(self, state: State, view: V) -> tuple[Built, State, V]:
        return self.member, state, view
