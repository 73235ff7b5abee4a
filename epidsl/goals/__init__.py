"""A folder for each goal, found through its node's `implementation`. `base.GoalRunner` says what a folder must hold."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from epidsl.goals.base import GoalRunner
    from epidsl.language.ir.kinds import Goal


def runner_of(goal: Goal) -> GoalRunner[Any, Any]:
    return cast("GoalRunner[Any, Any]", import_module(goal.implementation))


def presenter_of(goal: Goal) -> ModuleType | None:
    """The goal's `present.py`, which makes its section of the report, if it has one."""
    name = f"{goal.implementation}.present"
    is_package = hasattr(runner_of(goal), "__path__")
    return import_module(name) if is_package and find_spec(name) else None
