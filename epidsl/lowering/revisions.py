"""Corrects the newest values that a forecast starts from, for the revisions that earlier versions went through."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common import limits
from epidsl.data import Tables
from epidsl.data.triangle import Triangle
from epidsl.language.ir.nowcast import Delays
from epidsl.language.ir.tables import TableColumn
from epidsl.lowering.grid import PanelGrid, key_names
from epidsl.models.nowcast.delays import DelayModel
from epidsl.models.nowcast.snapshot import Snapshot

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array

_OPEN_DAYS, _OPEN_STEPS = 42, 12
"""How far back values are corrected, in daily data and in any other."""
_VERSIONS_READ = 52
_AGREEMENT, _Z_SCORE = (0.75, 0.9), (4.0, 5.5)
"""For each sign of a pattern, the values between which the correction goes from nothing to all."""


@dataclass(frozen=True)
class Revisions:
    """An origin is given as the number of steps that it sees. It uses no version from after it."""

    triangle: Triangle
    model: DelayModel
    grid: PanelGrid
    end: int
    """The final origin, which has the newest version."""

    @classmethod
    def of(cls, target: TableColumn, tables: Tables, grid: PanelGrid, end: int) -> Revisions | None:
        """None for a series without versions."""
        if grid.table.versions is None or grid.layout is None:
            return None
        max_delay = _OPEN_DAYS if Triangle.week_of(grid.layout.calendar) > 1 else _OPEN_STEPS
        if len(grid.layout.key_frame) * grid.steps * (max_delay + 1) > limits.TABLE_CELLS:
            hint = "use fewer series or times, or write `revisions = none`"
            grid.table.warn("the series is too large for its newest values to be corrected", target.place, hint)
            return None
        triangle = Triangle.of(tables, target, max_delay)
        return cls(triangle, DelayModel(Delays(), triangle.totals, triangle.week, revisions_only=True), grid, end)

    def corrected(self, values: Float[Array, "S T"], steps: int) -> Float[Array, "S T"]:
        """The target as an origin saw it, with each value moved to where it is expected to end. Whole numbers stay whole."""
        origin = self._origin(steps)
        if not (trust := self._trust(origin)).any():
            return values
        change = self._by_step(trust[:, None] * self.model.expected_change(origin), origin, values.shape[1])
        whole = (np.nan_to_num(values) % 1 == 0).all(axis=1, keepdims=True)
        return np.maximum(values + np.where(whole, change.round(), change), np.minimum(values, 0))

    def widened(
        self, quantiles: Float[Array, "S H Q"], levels: Float[Array, " Q"], steps: int, calibrated_at: list[int]
    ) -> Float[Array, "S H Q"] | None:
        """With the doubt in the newest corrected value added in quadrature, or None if there is nothing to add.

        A backtest from an origin with versions has that doubt in its errors already. So only the share of the origins
        `calibrated_at` that lie before the first version is added, or all of it if the model was not calibrated.
        """
        from scipy.special import ndtri

        origin = self._origin(steps)
        unseen = np.mean(np.array(calibrated_at) <= self.triangle.origins.start) if calibrated_at else 1.0
        if not unseen or not (trust := self._trust(origin)).any():
            return None
        reported = Snapshot.at(self.triangle.totals, origin, self.triangle.totals.shape[2]).reported
        variance = self.model.outlook(origin, reported, window=1).variance
        newest = variance[np.arange(len(variance)), np.isfinite(reported).argmax(axis=1)]
        doubt = self._by_series(np.sqrt(unseen * newest) * trust)[:, None, None] * ndtri(levels)
        median = quantiles[..., np.abs(levels - 0.5).argmin(), None]
        return median + np.sign(levels - 0.5) * np.hypot(quantiles - median, doubt)

    def finding(self, values: Float[Array, "S T"]) -> list[str]:
        """What was done to the target as the final origin sees it."""
        corrected = self.corrected(values, self.end)
        if not (changed := np.abs(corrected - values) > 1e-9 * np.abs(values)).any():
            return []
        step = int(np.flatnonzero(changed.any(axis=0))[-1])
        before, after = (f"{np.nansum(one[:, step]):,.6g}" for one in (values, corrected))
        moved = f"{self.grid.time(step)} went from {before} to {after}"
        if len(values) > 1:
            moved = f"{changed.any(axis=1).sum():,} of {len(values):,} series changed, and the sum for {moved}"
        return [f"The newest values were first corrected for the revisions seen in earlier versions: {moved}."]

    def _origin(self, steps: int) -> int:
        return steps - 1 if steps < self.end else self.triangle.totals.shape[1] - 1

    def _trust(self, origin: int) -> Float[Array, " S"]:
        """How much of each series' correction is applied, from 0 to 1.

        Revisions that go either way, or come as one large backfill, foretell nothing, and correcting for them adds error.
        So nearly all of the versions must have moved the series the same way, or their mean must stand far from zero.
        """
        totals = self.triangle.totals
        snapshot = Snapshot.at(totals, origin, _VERSIONS_READ + totals.shape[2])
        before, after = snapshot.changes(_VERSIONS_READ, revisions_only=True)
        moves = (after - before).sum(axis=2) / np.maximum(np.abs(after + before).sum(axis=2), 1e-300)
        net, count = np.sign(moves).sum(axis=1), np.count_nonzero(moves, axis=1)
        # A series with few revisions of its own follows the others, which count as four of them.
        agreement = np.abs(net + 4 * net.sum() / (count.sum() + 1)) / (count + 4)
        z_score = np.abs(moves.sum(axis=1)) / np.maximum(np.linalg.norm(moves, axis=1), 1e-300)
        trust = np.maximum(np.interp(agreement, _AGREEMENT, (0, 1)), np.interp(z_score, _Z_SCORE, (0, 1)))
        return np.where((snapshot.totals < 0).any(axis=(1, 2)), 0, trust)

    def _by_series(self, values: Float[Array, "S ..."]) -> Float[Array, "S ..."]:
        """In the grid's order, which is a saved model's in `predict`, with 0 for a series that the data lack."""
        places = pd.Index(key_names(self.grid.table)).get_indexer(self.grid.keys)
        return np.concatenate([values, np.zeros_like(values[:1])])[places]

    def _by_step(self, by_age: Float[Array, "S D"], origin: int, length: int) -> Float[Array, "S T"]:
        steps = origin - np.arange(by_age.shape[1])
        inside = (steps >= 0) & (steps < length)
        laid_out = np.zeros((len(by_age), length))
        laid_out[:, steps[inside]] = by_age[:, inside]
        return self._by_series(laid_out)
