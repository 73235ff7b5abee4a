"""Writes a goal's models and splits out as the rows of a plan."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from epidsl.language.ir.goals import NamedModel
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.plan import PlannedFit, Role, Split
from epidsl.lowering.sizing import fits_of


def planned_fits(model: NamedModel, role: Role, split: Split, grid: PanelGrid, repeats: int) -> Iterator[PlannedFit]:
    first, last = training_range(split, grid)
    series = len(grid.keys)
    yield PlannedFit(model.name, role, first, last, series, repeats, model.model.op, fits_of(model.model, series, repeats), split)


def training_range(split: Split, grid: PanelGrid) -> tuple[str | int | None, str | int | None]:
    """The first and last time that a fit sees, or in a plain table the numbers of those rows, from 1."""
    first, last = 0, split.steps - 1
    if split.hidden is not None and len(seen := np.flatnonzero(~split.hidden.all(axis=0))):
        first, last = int(seen[0]), int(seen[-1])
    return (grid.time(first), grid.time(last)) if grid.layout else (first + 1, last + 1)
