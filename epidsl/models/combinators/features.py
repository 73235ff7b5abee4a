"""Turns a model's `inputs`, with their transforms and calendar terms, into the plain columns that it learns from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.common.diagnostics import Code, fault
from epidsl.language.ir.expressions import Input
from epidsl.language.ir.inputs import PanelMean, Season, Transformed, Trend
from epidsl.language.ir.printing import label
from epidsl.language.ir.transforms import Diff
from epidsl.models.autocorrelation import Innovations, innovations_of
from epidsl.models.base import Curve, FailedFit, Model, Parameter, Seeds, State, Summary, facts
from epidsl.transforms import Block, Rule, rules
from epidsl.views.base import View

PANEL_MEAN = label(PanelMean())


def is_calendar(name: str) -> bool:
    return name.startswith(("season().", "trend()"))


def calendar_terms(node: Season | Trend, view: View) -> dict[str, Array]:
    shape = (view.series, view.steps + view.horizon)
    if isinstance(node, Trend):
        return {"trend()": np.broadcast_to(view.start + np.arange(shape[1], dtype=float), shape)}
    if view.period is None:
        raise fault(Code.UNUSABLE_DATA, "`season()` needs a seasonal period", node.place, "give `series` a `period`")
    waves = {"sin": np.sin, "cos": np.cos}
    # At half the period the sine is zero throughout, and past it the terms repeat.
    terms = [(kind, k) for k in range(1, node.harmonics + 1) for kind in waves if 2 * k + (kind == "sin") <= view.period]
    return {f"season().{kind}{k}": np.broadcast_to(waves[kind](2 * np.pi * k * view.phase), shape) for kind, k in terms}


def _changed_cells(before: Block, after: Block, raised: Array) -> dict[str, int]:
    rows = np.isfinite(before.view.target).any(axis=2)
    was, now = (np.isfinite(block.values[:, : before.view.steps][rows]) for block in (before, after))
    counts = {"imputed": (now & ~was).sum(axis=0), "blanked": (was & ~now).sum(axis=0)}
    counts["raised"] = raised[:, : before.view.steps][rows].sum(axis=0)
    return {f"{kind}.{name}": int(n) for kind in counts for name, n in zip(before.names, counts[kind], strict=True) if n}


class _Pass:
    """One evaluation of the inputs on one view. It takes each transform's state in turn, and fits any that is None or lacking."""

    def __init__(self, view: View, states: list[State], seed: int = 0, tally: Counter[str] | None = None) -> None:
        """`tally` is given the number of training cells that are filled, blanked or raised in each input."""
        self.view, self.states, self.seed, self.tally = view, states, seed, tally
        self.used = 0
        self.known = set(view.known)

    def columns(self, inputs: Sequence[Input]) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for entry in inputs:
            for name, values in self._entry(entry):
                if name in columns and columns[name] is not values:
                    name = self._renamed(name, f"{name} #{len(columns) + 1}")
                columns[name] = values
        return columns

    def _renamed(self, old: str, new: str) -> str:
        if old in self.known:
            self.known.add(new)
        return new

    def _entry(self, entry: Input) -> Iterator[tuple[str, Array]]:
        if isinstance(entry, Season | Trend):
            terms = calendar_terms(entry, self.view)
            self.known |= terms.keys()
            yield from terms.items()
        elif not isinstance(entry, Transformed):
            yield label(entry), self.view.inputs[label(entry)]
        elif columns := self.columns(entry.inputs):
            values = namespace(*columns.values()).stack(list(columns.values()), axis=2)
            block = Block(values, tuple(columns), self.view.but(known=frozenset(self.known)))
            for rule in rules(entry.transform):
                state = self._state(rule, block)
                before, block = block, rule.apply(state, block)
                if self.tally is not None and block.names == before.names and not isinstance(rule.node, Diff):
                    self.tally.update(_changed_cells(before, block, rule.replaces(state, before)))
            yield from ((name, self._as_of_origin(name, block.values[..., i])) for i, name in enumerate(block.names))

    def _state(self, rule: Rule[Any], block: Block) -> State:
        position, self.used = self.used, self.used + 1
        if position == len(self.states) or self.states[position] is None:
            self.states[position : position + 1] = [rule.fit(block, self.seed)]
        return self.states[position]

    def _as_of_origin(self, name: str, values: Array) -> Array:
        """What `impute` wrote after the origin is not a known value."""
        if name in self.known or not self.view.horizon:
            return values
        return arrays.extended(values[:, : self.view.steps], self.view.horizon)


class WithFeatures:
    def __init__(self, inputs: Sequence[Input], model: Model, borrows: Sequence[str] = ()) -> None:
        self.inputs, self.model, self.borrows = inputs, model, borrows

    def _inner(self, view: View, states: list[State], seed: int = 0, tally: Counter[str] | None = None) -> View:
        evaluation = _Pass(view, states, seed, tally)
        columns = evaluation.columns(self.inputs)
        return view.but(inputs=columns, known=frozenset(evaluation.known & columns.keys()), others={}, ranges={}, wanted=None)

    def _borrowed(self, other: View, view: View, states: list[State]) -> View:
        """Borrowed series keep the same columns as the target's, and in `forecast` have scales of their own."""
        shared = [state if "kept" in state or view.task != "forecast" else None for state in states]
        return self._inner(other.but(ranges=view.ranges, known=view.known), shared)

    def fit(self, view: View, draws: Seeds) -> State:
        states: list[State] = []
        inner = self._inner(view, states, draws.first(view))
        if not inner.inputs and view.task != "forecast":
            raise FailedFit("none of its inputs is left after cleaning and selection")
        others = {name: self._borrowed(view.others[name], view, states) for name in self.borrows}
        return {"transforms": states, "model": self.model.fit(inner.but(others=others), draws)}

    def predict(self, state: State, view: View) -> Array:
        return self.model.predict(state["model"], self._inner(view, state["transforms"]))

    def forecast(self, state: State, view: View) -> Array:
        return self.model.forecast(state["model"], self._inner(view, state["transforms"]))

    def innovations(self, state: State, view: View) -> Innovations:
        return innovations_of(self.model, state["model"], self._inner(view, state["transforms"]))

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        description = Summary()
        for own in state["transforms"]:
            description.parameters += [Parameter("dropped", [name], role="choice") for name in own.get("dropped", ())]
            if ranked := own.get("ranked"):
                description.parameters += [Parameter("selected", [name], role="choice") for name in own["kept"]]
                description.parameters += [
                    Parameter(f"score.{n}", [s], role="score") for n, s in zip(ranked["input"], ranked["score"], strict=True)
                ]
                if len(ranked["score"]) and np.isnan(ranked["score"]).all():
                    description.warnings.append("`select` could rank no input: they, or the target, are constant or too short")
                marks = {"selected": [name in own["kept"] for name in ranked["input"]], "by": [own["by"]] * len(ranked["input"])}
                description.curves += [Curve("selection", ranked | marks)] if curves else []
        tally: Counter[str] = Counter()
        inner = self._inner(view, state["transforms"], tally=tally)
        description.parameters += facts(**tally)
        return description.add(self.model.describe(state["model"], inner, curves))


class WithPanelMean:
    """Adds `panel_mean()` to the inputs, before the panel is split into its series."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def _inner(self, view: View) -> View:
        average = arrays.extended(arrays.mean(view.y, 0), view.horizon)
        inputs = {**view.inputs, PANEL_MEAN: np.repeat(average, view.series, axis=0)}
        return view.but(inputs=inputs, others={name: self._inner(other) for name, other in view.others.items()})

    def fit(self, view: View, draws: Seeds) -> State:
        return self.model.fit(self._inner(view), draws)

    def predict(self, state: State, view: View) -> Array:
        return self.model.predict(state, self._inner(view))

    def forecast(self, state: State, view: View) -> Array:
        return self.model.forecast(state, self._inner(view))

    def innovations(self, state: State, view: View) -> Innovations:
        return innovations_of(self.model, state, self._inner(view))

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        return self.model.describe(state, self._inner(view), curves)
