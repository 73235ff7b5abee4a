"""A weighted average of models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.models.base import FailedFit, Model, Parameter, Seeds, State, Summary
from epidsl.models.combining import point, weighted_sum
from epidsl.models.holdout import comparable, held_out_losses
from epidsl.views.base import View


@dataclass(frozen=True)
class Member:
    name: str
    model: Model
    costly: bool


class Ensemble:
    def __init__(self, members: Sequence[Member], weights: str | Sequence[float]) -> None:
        self.members, self.weights = members, weights

    def fit(self, view: View, draws: Seeds) -> State:
        def attempt(member: Member) -> State:
            try:
                return {"fit": member.model.fit(view, draws)}
            except FailedFit as failure:
                return {"failure": str(failure)}

        states = [attempt(member) for member in self.members]
        if not any("fit" in state for state in states):
            raise FailedFit(states[0]["failure"])
        weights = self._weights(view, draws)
        return {"members": states, "weights": weights / weights.sum(axis=0)}

    def _weights(self, view: View, draws: Seeds) -> Array:
        """[members, S], or [members, 1] when all series share them."""
        if self.weights != "inverse_error":
            return np.ones((len(self.members), 1)) if isinstance(self.weights, str) else np.array(self.weights, float)[:, None]
        losses = comparable([held_out_losses(member.model, view, draws, refit=not member.costly) for member in self.members])
        losses = losses if view.task == "forecast" else arrays.mean(losses, 1)
        # A member with no score counts as the worst, and a perfect one takes nearly all.
        worst = arrays.or_one(arrays.highest(losses, 0))
        return 1 / np.maximum(np.where(np.isnan(losses), worst, losses) / worst, 1e-9)

    def _fitted(self, state: State) -> list[tuple[Model, State, Array]]:
        entries = zip(self.members, state["members"], state["weights"], strict=True)
        return [(member.model, own["fit"], weight[:, None, None]) for member, own, weight in entries if "fit" in own]

    def predict(self, state: State, view: View) -> Array:
        return _average([(model.predict(own, view), weight) for model, own, weight in self._fitted(state)])

    def forecast(self, state: State, view: View) -> Array:
        forecasts = [(model.forecast(own, view), weight) for model, own, weight in self._fitted(state)]
        centre = _average([(point(forecast), weight) for forecast, weight in forecasts])
        # Members that give quantiles set the spread, and all of them set the centre.
        spreads = [(forecast - point(forecast), weight) for forecast, weight in forecasts if forecast.shape[-1] > 1]
        return weighted_sum([centre, np.nan_to_num(_average(spreads))], (1, 1)) if spreads else centre

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        whole, failed = Summary(), []
        for member, own in zip(self.members, state["members"], strict=True):
            failures = dict.fromkeys(range(view.series), own.get("failure", ""))
            part = member.model.describe(own["fit"], view, curves) if "fit" in own else Summary(failures=failures)
            whole.warnings += [
                f"its member `{member.name}` was left out where {reason}" for reason in dict.fromkeys(part.failures.values())
            ]
            whole.add(part, f"{member.name}.")
            failed.append(part.failures.keys())
        whole.failures = {series: reason for series, reason in whole.failures.items() if all(series in keys for keys in failed)}
        weights = state["weights"]
        if any(failed):
            weights = weights * np.array([~np.isin(np.arange(view.series), list(keys)) for keys in failed])
            weights = weights / arrays.or_one(weights.sum(axis=0))
        series = np.arange(view.series) if weights.shape[1] > 1 else None
        whole.parameters[:0] = [Parameter(f"weight.{m.name}", row, series) for m, row in zip(self.members, weights, strict=True)]
        return whole


def _average(weighted: list[tuple[Array, Array]]) -> Array:
    """Where a member has no prediction, the others share its weight."""
    xp = namespace(*(part for part, _ in weighted))
    present = [xp.isfinite(part).all(axis=0) for part, _ in weighted]
    weights = [weight * there for (_, weight), there in zip(weighted, present, strict=True)]
    total = sum(weights)
    parts = [xp.where(there, part, 0) for (part, _), there in zip(weighted, present, strict=True)]
    return xp.where(total > 0, weighted_sum(parts, [weight / xp.where(total > 0, total, 1) for weight in weights]), np.nan)
