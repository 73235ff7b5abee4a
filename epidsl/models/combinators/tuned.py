"""Chooses among the settings that `tune` lists, on held-out rows of each fit's own training data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.threads import parallel_map
from epidsl.models.autocorrelation import Innovations, innovations_of
from epidsl.models.base import Curve, FailedFit, Model, Parameter, Seeds, State, Summary
from epidsl.models.holdout import comparable, held_out_losses
from epidsl.views.base import View


@dataclass(frozen=True)
class Candidate:
    settings: dict[str, str]
    model: Model


class Tuned:
    def __init__(self, candidates: Sequence[Candidate], costly: bool) -> None:
        self.candidates, self.costly = candidates, costly

    def fit(self, view: View, draws: Seeds) -> State:
        losses = comparable(
            parallel_map(lambda one: held_out_losses(one.model, view, draws, refit=not self.costly), self.candidates)
        )
        if view.series > 1:
            # Every series counts alike, whatever its size, and one that a candidate cannot fit counts against it.
            losses = np.where(np.isnan(losses), arrays.highest(losses, 0), losses) / arrays.or_one(arrays.mean(losses, 0))
        scores = arrays.mean(losses, 1)[:, 0]
        if np.isnan(scores).all():
            raise FailedFit("no value in `tune` could be fitted once rows were held out")
        choice = int(np.nanargmin(scores))
        return {"choice": choice, "scores": scores, "model": self.candidates[choice].model.fit(view, draws)}

    def predict(self, state: State, view: View) -> Array:
        return self.candidates[state["choice"]].model.predict(state["model"], view)

    def forecast(self, state: State, view: View) -> Array:
        return self.candidates[state["choice"]].model.forecast(state["model"], view)

    def innovations(self, state: State, view: View) -> Innovations:
        return innovations_of(self.candidates[state["choice"]].model, state["model"], view)

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        chosen = self.candidates[state["choice"]]
        description = chosen.model.describe(state["model"], view, curves)
        others = [one for one in description.parameters if one.name not in chosen.settings or one.role == "input"]
        description.parameters = [*(Parameter(name, [value], role="tuned") for name, value in chosen.settings.items()), *others]
        if curves:
            labels = [", ".join(f"{name} = {value}" for name, value in one.settings.items()) for one in self.candidates]
            picked = np.arange(len(labels)) == state["choice"]
            description.curves.append(Curve("tuning", {"candidate": labels, "loss": state["scores"], "chosen": picked}))
        return description
