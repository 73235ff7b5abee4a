"""Turns the rows of a plan into what a job is given."""

from __future__ import annotations

from collections.abc import Iterable

from epidsl.goals.base import Saved
from epidsl.language.ir.goals import NamedModel
from epidsl.language.ir.kinds import ModelNode
from epidsl.lowering.plan import PlannedFit
from epidsl.models.base import Seeds, State


def models_to_fit(fits: Iterable[PlannedFit], models: Iterable[NamedModel], seed: int) -> dict[str, tuple[ModelNode, Seeds]]:
    nodes = {model.name: model.model for model in models}
    return {fit.model: (nodes[fit.model], Seeds(seed, fit.repeats)) for fit in fits}


def saved_states(saved: Saved | None) -> dict[str, State] | None:
    return {name: entry["state"] for name, entry in saved.items()} if saved else None
