"""One module for each goal, named as the spec calls it. Each has `check(goal, context)` and `run(goal, context)`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from epidsl.goals.base import Context, GoalResult
    from epidsl.goals.modelling import Saved
    from epidsl.language.ir.kinds import Goal


def check_goal(goal: Goal, context: Context) -> int:
    """Raises every fault that shows without fitting or searching, never imports JAX, and returns the number of fits."""
    return import_module(f"{__name__}.{goal.op}").check(goal, context)


def reuse_goal(goal: Goal, context: Context, saved: Saved) -> GoalResult:
    """Predicts with a run's saved models. Only goals that fit models have any."""
    return import_module(f"{__name__}.{goal.op}").reuse(goal, context, saved)


def run_goal(goal: Goal, context: Context) -> GoalResult:
    return import_module(f"{__name__}.{goal.op}").run(goal, context)
