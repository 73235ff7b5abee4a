"""Says in plain words what a goal fits on which rows, and what it is tested on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Protocol, runtime_checkable

from epidsl.language.ir.goals import ModelGoal, Text
from epidsl.language.ir.kinds import Goal
from epidsl.language.ir.printing import Printer
from epidsl.tooling.blocks import quoted

_text = Printer().value


@runtime_checkable
class DescribesItsMethods(Protocol):
    """A goal's node with sentences of its own for `explain` and the report."""

    def methods_text(self, text: Text) -> Iterator[str]: ...


def methods_text(goal: Goal, planned: Collection[str] | None = None) -> Iterator[str]:
    """`planned` names the models in the goal's plan, if the data was read."""
    if isinstance(goal, ModelGoal):
        yield from _models(goal, planned)
    if isinstance(goal, DescribesItsMethods):
        yield from goal.methods_text(_text)
    if isinstance(goal, ModelGoal):
        yield from _chance_and_claims(goal)


def _models(goal: ModelGoal, planned: Collection[str] | None) -> Iterator[str]:
    yield f"The target is {quoted(map(_text, goal.target))}."
    baselines = quoted(named.name for named in goal.baseline_models() if planned is None or named.name in planned)
    if planned is None and goal.baselines == "auto" and len(goal.baseline_models()) > 1:
        baselines += f", the second only if {goal.second_baseline_if}"
    yield f"The models are {quoted(named.name for named in goal.models)}. Baselines: {baselines}."
    if goal.tested:
        yield f"Models are ranked by `{goal.rank}`, and each is tested against the best baseline, allowing for their number."


def _chance_and_claims(goal: ModelGoal) -> Iterator[str]:
    if random := [named.name for named in goal.all_models() if named.model.traits().random]:
        yield f"Chance enters {quoted(random)}: each fit is made {goal.repeats} times, from seed {goal.seed}, for the median."
    for claim in goal.expect:
        yield f"The run fails unless `{_text(claim)}` holds on the test."
