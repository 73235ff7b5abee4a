"""A model that sees its target through transforms. Nothing else inverts one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.language.ir.kinds import Transform
from epidsl.models.autocorrelation import Innovations, innovations_of
from epidsl.models.base import Model, Parameter, Seeds, State, Summary
from epidsl.models.classical.grey import regrade
from epidsl.transforms import Block, Rule, rules
from epidsl.views.base import View

_ABOVE_ZERO = "values above minus its offset (state a larger `offset` for a target that goes below zero)"
_NEEDS = {
    "log": _ABOVE_ZERO,
    "boxcox": _ABOVE_ZERO,
    "per": "a positive value in its column",
    "deseason": "two whole cycles",
    "diff": "more values than its lag",
}


class Piped:
    def __init__(self, transform: Transform, model: Model) -> None:
        self.rules, self.model = rules(transform), model

    def _blocks(self, view: View, states: list[State]) -> list[Block]:
        """The target before each transform and after the last. Missing `states` are fitted and added."""
        blocks = [Block(view.target, view.targets, view, is_target=True)]
        for position, rule in enumerate(self.rules):
            if position == len(states):
                states.append(rule.fit(blocks[-1], 0))
            after = rule.apply(states[position], blocks[-1])
            undefined = _undefined(rule, states[position], blocks[-1], after)
            blocks.append(replace(after, values=np.where(undefined[:, None, None], np.nan, after.values)))
        return blocks

    def _inner(self, view: View, blocks: list[Block], states: list[State]) -> View:
        def transformed(other: View) -> View:
            # In `forecast` every series has a fit of its own, and so has each borrowed one.
            return other.but(target=self._blocks(other, [] if view.task == "forecast" else states)[-1].values)

        return view.but(target=blocks[-1].values, others={name: transformed(other) for name, other in view.others.items()})

    @classmethod
    def transformed(cls, transform: Transform, view: View) -> View:
        return view.but(target=cls(transform, None)._blocks(view, [])[-1].values)

    def fit(self, view: View, draws: Seeds) -> State:
        states: list[State] = []
        return {"transforms": states, "model": self.model.fit(self._inner(view, self._blocks(view, states), states), draws)}

    def _flattened(self, state: State) -> State:
        """A pipe inside a pipe is stored as the text of one, with a state for each."""
        while len(state["transforms"]) < len(self.rules):
            state = {"transforms": [*state["transforms"], *state["model"]["transforms"]], "model": state["model"]["model"]}
        return state

    def _inverted(self, state: State, view: View, ahead: bool) -> Array:
        state = self._flattened(state)
        states, blocks = state["transforms"], self._blocks(view, state["transforms"])
        predicted = (self.model.forecast if ahead else self.model.predict)(state["model"], self._inner(view, blocks, states))
        return self._restored(predicted, states, blocks, view.steps if ahead else 0)

    def _restored(self, predicted: Array, states: list[State], blocks: list[Block], first: int) -> Array:
        for rule, own, before in reversed(list(zip(self.rules, states, blocks, strict=False))):
            with np.errstate(over="ignore", invalid="ignore"):
                predicted = rule.invert(own, predicted, before, first)
        return predicted

    def predict(self, state: State, view: View) -> Array:
        return self._inverted(state, view, ahead=False)

    def forecast(self, state: State, view: View) -> Array:
        return self._inverted(state, view, ahead=True)

    def innovations(self, state: State, view: View) -> Innovations:
        states = state["transforms"]
        return innovations_of(self.model, state["model"], self._inner(view, self._blocks(view, states), states))

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        state = self._flattened(state)
        states, blocks = state["transforms"], self._blocks(view, state["transforms"])
        description = Summary()
        for rule, own, before, after in zip(self.rules, states, blocks, blocks[1:], strict=False):
            lost = np.isfinite(before.values).any(axis=(1, 2)) & np.isnan(after.values).all(axis=(1, 2))
            reason = f"`{rule.node.op}` needs {_NEEDS.get(rule.node.op, 'values')}"
            description.failures |= dict.fromkeys(np.flatnonzero(lost).tolist(), reason)
            dropped = (np.isfinite(before.values) & np.isnan(after.values)).sum(axis=(1, 2))[~lost].sum()
            if dropped and rule.node.op == "per":
                description.warnings.append(f"`per` leaves out {dropped:,} target values that lack {_NEEDS['per']}")
            if passed_over := int(rule.replaces(own, before)[~lost].sum()):
                instead = "the value before stands in for each" if view.task == "forecast" else "they are left out"
                description.warnings.append(f"`{rule.node.op}` found {counted(passed_over, 'negative correction')}: {instead}")
            for name, values in rule.describe(own).items():
                description.parameters.append(
                    Parameter(name, values, np.arange(view.series) if view.task == "forecast" else None)
                )
        description.add(self.model.describe(state["model"], self._inner(view, blocks, states), curves))
        for member, fitted in description.grey_fits.items():
            description.grey_fits[member] = self._restored(fitted[None, :, :, None], states, blocks, 0)[0, :, :, 0]
        regrade(description, view.y)
        return description


def _undefined(rule: Rule[Any], state: State, before: Block, after: Block) -> Array:
    """The series in which a value is outside the transform's domain. Leaving such values out would bias the fit."""
    lost = (np.isfinite(before.values) & np.isnan(after.values) & ~rule.replaces(state, before)).any(axis=(1, 2))
    return lost & (rule.node.op in ("log", "boxcox"))
