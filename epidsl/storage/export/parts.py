"""A fitted model as a tree of its parts, each with what it learned."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from epidsl.common.states import State
from epidsl.goals.modelling.fitted import SavedFit
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.spec import Spec
from epidsl.models.build import Built
from epidsl.models.combinators.cached import Cached
from epidsl.models.combinators.each_series import EachSeries
from epidsl.models.combinators.ensemble import Ensemble
from epidsl.models.combinators.features import WithFeatures, WithPanelMean
from epidsl.models.combinators.piped import Piped
from epidsl.models.combinators.residual import Residual
from epidsl.models.combinators.tuned import Tuned
from epidsl.views.base import shown_key


class NoProgram(Exception):
    """Why a model cannot be exported as a program. The message ends the sentence "there is no program: .."."""


@dataclass(frozen=True)
class Exported:
    spec: Spec
    goal: ModelGoal
    model: Built
    state: State
    fit: SavedFit

    @property
    def inputs(self) -> list[str]:
        """The columns and expressions that it reads, in the order that a program takes them."""
        return list(self.fit["inputs"])

    @property
    def series(self) -> list[str]:
        """Nothing, if the table has no keys."""
        return [shown_key(key) for key in self.fit["keys"] if self.fit["keys"] != [""]]


def members(model: Any, state: Any) -> list[tuple[str, Any, Any]]:
    """The name, the model and the state of each member that has a fit. An only member has no name."""
    match model:
        case Residual():
            return [("base", model.base, state.base), ("correction", model.correction, state.correction)]
        case Ensemble():
            every = zip(model.tree.members, model.members, state.members, strict=True)
            return [(tree.name, member, attempt.fit) for tree, member, attempt in every if attempt.fit is not None]
        case EachSeries():
            fits = ((key, attempt.fit) for key, attempt in zip(state.keys, state.series, strict=True) if attempt.fit is not None)
            return [(shown_key(key) if state.panel else "", model.member, fit) for key, fit in fits]
        case Tuned():
            return [("", model.members[state.choice], state.model)]
        case Piped() | WithFeatures():
            return [("", model.member, state.model)]
        case Cached() | WithPanelMean():
            return [("", model.member, state)]
    return []


def every_part(model: Any, state: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """The model, its members and theirs, each after the names that lead to it."""
    yield path, model, state
    for name, member, own in members(model, state):
        yield from every_part(member, own, (*path, name) if name else path)
