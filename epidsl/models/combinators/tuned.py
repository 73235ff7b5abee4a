"""Chooses among the settings that `tune` lists, on held-out rows of each fit's own training data."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import Nested, State
from epidsl.common.threads import parallel_map
from epidsl.language.ir.kinds import ModelNode
from epidsl.models.backtesting import comparable, held_out_losses
from epidsl.models.base import FailedFit, Seeds
from epidsl.models.build import Built
from epidsl.models.combinators.base import V, Wrapper
from epidsl.models.summary import Curve, Parameter, Summary
from epidsl.views.base import View


class TunedState(State):
    choice: int
    scores: Array
    """Each candidate's mean held-out loss."""
    model: Nested


class Tuned(Wrapper[ModelNode, TunedState]):
    def fit(self, view: View, seeds: Seeds) -> TunedState:
        def losses_of(candidate: int) -> Array:
            refit = self.tree.refits(self.tree.members[candidate])
            return held_out_losses(self.members[candidate], view, seeds, refit, self.cache)

        losses = comparable(parallel_map(losses_of, range(len(self.members))))
        if view.series > 1:
            # Every series counts alike, whatever its size, and one that a candidate cannot fit counts against it.
            losses = np.where(np.isnan(losses), arrays.highest(losses, 0), losses) / arrays.or_one(arrays.mean(losses, 0))
        scores = arrays.mean(losses, 1)[:, 0]
        if np.isnan(scores).all():
            raise FailedFit("no value in `tune` could be fitted once rows were held out")
        choice = int(np.nanargmin(scores))
        return TunedState(choice=choice, scores=scores, model=self.members[choice].fit(view, seeds))

    def restore(self, stored: object) -> TunedState:
        state = super().restore(stored)
        return state.but(model=self.members[state.choice].restore(state.model))

    def inner(self, state: TunedState, view: V) -> tuple[Built, State, V]:
        return self.members[state.choice], state.model, view

    def summary(self, state: TunedState, view: View, curves: bool) -> Summary:
        summary, chosen = super().summary(state, view, curves), dict(self.tree.members[state.choice].tried)
        others = [one for one in summary.parameters if one.name not in chosen or one.role == "input"]
        summary.parameters = [*(Parameter(name, [value], role="tuned") for name, value in chosen.items()), *others]
        if curves:
            labels = [candidate.name for candidate in self.tree.members]
            picked = np.arange(len(labels)) == state.choice
            summary.curves.append(Curve("tuning", {"candidate": labels, "loss": state.scores, "chosen": picked}))
        return summary
