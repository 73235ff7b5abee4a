"""`auto`, which is its one member and says what that is."""

from __future__ import annotations

from epidsl.common.states import State
from epidsl.language.ir.auto import Auto
from epidsl.language.ir.printing import to_text
from epidsl.models.base import Seeds
from epidsl.models.build import Built
from epidsl.models.combinators.base import V, Wrapper
from epidsl.models.summary import Summary, facts
from epidsl.views.base import View


class AutoModel(Wrapper[Auto, State]):
    def fit(self, view: View, seeds: Seeds) -> State:
        state: State = self.member.fit(view, seeds)
        return state

    def restore(self, stored: object) -> State:
        state: State = self.member.restore(stored)
        return state

    def inner(self, state: State, view: V) -> tuple[Built, State, V]:
        return self.member, state, view

    def summary(self, state: State, view: View, curves: bool) -> Summary:
        return Summary(facts(blend=to_text(self.node.written_out()))).add(super().summary(state, view, curves))
