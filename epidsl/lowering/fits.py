"""Writes a goal's models and splits out as the rows of a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.inner_fits import inner_fits
from epidsl.lowering.plan import PlannedFit, Role, Split
from epidsl.models.base import Seeds
from epidsl.models.tree import ModelTree, leaf_fits
from epidsl.views.base import View


@dataclass(frozen=True)
class FitLister:
    trees: Mapping[str, ModelTree]
    grid: PanelGrid
    view_of: Callable[[Split], View]
    """Gives what a fit on a split sees. It is called only for a model that makes inner fits."""
    seed: int

    def rows(self, model: str, role: Role, split: Split, repeats: int, purpose: str = "") -> Iterator[PlannedFit]:
        """The row for one fit of a model, and then those for the fits that it makes on held-out rows."""
        tree, series = self.trees[model], len(self.grid.keys)
        traits = tree.traits
        repeats = repeats if traits.random else 1
        first, last = training_range(split, self.grid)
        yield PlannedFit(
            model, role, first, last, series, repeats, traits.kernel, leaf_fits(tree, series, repeats), split, purpose
        )
        for fit in inner_fits(tree, self.view_of(split), Seeds(self.seed, repeats)) if traits.backtests else ():
            first, last = _named(fit.first, self.grid), _named(fit.last, self.grid)
            yield PlannedFit(
                model, "inner", first, last, fit.series, fit.repeats, fit.kernel, fit.fits, split, f"to score {fit.part}"
            )


def training_range(split: Split, grid: PanelGrid) -> tuple[str | int, str | int]:
    """The first and last time that a fit sees, or in a plain table the numbers of those rows, from 1."""
    first, last = 0, split.steps - 1
    if split.hidden is not None and len(seen := np.flatnonzero(~split.hidden.all(axis=0))):
        first, last = int(seen[0]), int(seen[-1])
    return _named(first, grid), _named(last, grid)


def _named(step: int, grid: PanelGrid) -> str | int:
    return str(grid.layout.calendar.format(np.array([grid.start + step]))[0]) if grid.layout else step + 1
