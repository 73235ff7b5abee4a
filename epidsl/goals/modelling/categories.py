"""Tells of the rows that get no prediction because they are of a category that a fit has not seen."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog
from epidsl.common.states import State
from epidsl.goals.base import Saved
from epidsl.language.ir.goals import NamedModel
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.rows import RowData
from epidsl.lowering.study import expressions
from epidsl.models.combinators.features import FeaturesState
from epidsl.views.base import View
from epidsl.views.categories import Levels, training_levels, unseen_categories


def note_unseen(data: RowData, applied: PanelGrid | None, log: DiagnosticLog) -> None:
    """In the test's rows, and in those of `apply`."""
    if not data.whole.categories:
        return
    uses = [(split, data.whole, data.tested(split), "some test rows") for split in data.tests]
    uses += [(data.final, data.view_of(applied), applied.rows >= 0, "some rows of `apply`")] if applied else []
    for split, view, cells, rows in uses:
        training = data.view(split).refitting()
        for named in data.all_models:
            _note(named, training_levels(training, expressions([named.model])), view, cells, rows, log)


def note_unseen_by_saved(data: RowData, grid: PanelGrid, saved: Saved, log: DiagnosticLog) -> None:
    for named in data.all_models:
        if levels := dict(fitted_levels(saved[named.name]["state"])):
            _note(named, levels, data.view_of(grid), np.asarray(grid.rows >= 0), "some new rows", log)


def fitted_levels(state: object) -> Iterator[tuple[str, list[str]]]:
    """Each text input with its categories, from wherever in a model's state they lie."""
    if isinstance(state, FeaturesState):
        yield from state.levels.items()
    elif isinstance(state, State | list):
        for part in state if isinstance(state, list) else vars(state).values():
            yield from fitted_levels(part)


def _note(named: NamedModel, levels: Levels, view: View, cells: Array, rows: str, log: DiagnosticLog) -> None:
    if unseen := unseen_categories(levels, view, cells):
        message = f"{unseen} in {rows}, but in none that `{named.name}` was trained on, so it gives them no prediction"
        log.add(Code.FIT_WARNING, message, named.place, "check the spelling, or merge rare categories with `case(..)`")
