"""A hybrid: the second model learns the first one's errors."""

from __future__ import annotations

from collections.abc import Collection

from epidsl.common.arrays import Array
from epidsl.models.autocorrelation import Innovations, innovations_of
from epidsl.models.base import Model, Seeds, State, Summary
from epidsl.models.combining import median_over_seeds, point, weighted_sum
from epidsl.views.base import View


class Residual:
    def __init__(self, base: Model, correction: Model, borrows: Collection[str] = ()) -> None:
        """`borrows` names the other series that the correction learns from, which must become errors too."""
        self.base, self.correction, self.borrows = base, correction, borrows

    def _errors(self, base: State, view: View) -> View:
        return view.but(target=view.target - median_over_seeds(self.base.predict(base, view)))

    def fit(self, view: View, draws: Seeds) -> State:
        def errors_of(other: View) -> View:
            other = other.but(others=view.others, ranges=view.ranges)
            return self._errors(self.base.fit(other, draws.at_most(1)), other).but(others={})

        base = self.base.fit(view, draws)
        others = {name: errors_of(other) if name in self.borrows else other for name, other in view.others.items()}
        return {"base": base, "correction": self.correction.fit(self._errors(base, view).but(others=others), draws)}

    def predict(self, state: State, view: View) -> Array:
        errors = self._errors(state["base"], view) if view.task == "forecast" else view
        return weighted_sum(
            [self.base.predict(state["base"], view), self.correction.predict(state["correction"], errors)], (1, 1)
        )

    def forecast(self, state: State, view: View) -> Array:
        base = self.base.forecast(state["base"], view)
        correction = self.correction.forecast(state["correction"], self._errors(state["base"], view))
        # The correction's quantiles already describe the base's errors.
        return weighted_sum([point(base) if correction.shape[-1] > 1 else base, correction], (1, 1))

    def innovations(self, state: State, view: View) -> Innovations:
        return innovations_of(self.correction, state["correction"], self._errors(state["base"], view))

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        correction = self.correction.describe(state["correction"], self._errors(state["base"], view), curves)
        # It is fitted to errors, which no transform of the target can be inverted on.
        correction.grey_fits = {}
        return Summary().add(self.base.describe(state["base"], view, curves)).add(correction, "correction.")
