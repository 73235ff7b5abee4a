"""Turns the rows of a plan into what a job is given."""

from __future__ import annotations

from collections.abc import Iterable

from epidsl.common.states import State
from epidsl.goals.base import Saved
from epidsl.lowering.plan import PlannedFit
from epidsl.lowering.study import Study
from epidsl.models.base import Seeds
from epidsl.models.tree import ModelTree

JobModels = dict[str, tuple[ModelTree, Seeds]]


def models_to_fit(fits: Iterable[PlannedFit], study: Study) -> JobModels:
    return {fit.model: (study.trees[fit.model], Seeds(study.goal.seed, fit.repeats)) for fit in fits}


def models_to_reuse(saved: Saved, study: Study) -> JobModels:
    return {name: (tree, Seeds(study.goal.seed, study.goal.repeats)) for name, tree in study.trees.items() if name in saved}


def saved_states(saved: Saved | None) -> dict[str, State | None] | None:
    return {name: entry["state"] for name, entry in saved.items()} if saved else None
