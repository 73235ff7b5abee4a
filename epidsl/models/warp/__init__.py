"""The curve warp: each series as h(f(g(t))), for frozen references f and a small fitted g and h.

A fit chooses its references (`library`) and freezes them (`smoothing`, `shapes`). For each series it takes the `points` to
match, screens the references for `starts`, fits their g and h (`maps`, `levenberg`), and weighs the results (`combine`).
A forecast then leans on the result as far as a backtest supports (`trust`).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.forecasts.forms import Point
from epidsl.language.ir.warp import Warp
from epidsl.models.base import AnyModel, FailedFit, Seeds
from epidsl.models.summary import Summary
from epidsl.models.warp import smoothing
from epidsl.models.warp.combine import combined, fit_curves, fit_surfaces
from epidsl.models.warp.describing import summarize
from epidsl.models.warp.library import ReferenceLibrary, located
from epidsl.models.warp.maps import Maps
from epidsl.models.warp.stacked import batches
from epidsl.models.warp.state import WarpRepeat, WarpState
from epidsl.models.warp.trust import earned_trust, part_way
from epidsl.views.base import View
from epidsl.views.history import History
from epidsl.views.rows import Rows

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class WarpModel(AnyModel[Warp, WarpState]):
    def __init__(self, node: Warp) -> None:
        super().__init__(node)
        self.maps = Maps.of(node)

    def fit(self, view: View, seeds: Seeds) -> WarpState:
        wanted = view.but(target=view.training_target).only(np.flatnonzero(view.is_wanted).tolist())
        try:
            if len(view.targets) > 1:
                raise FailedFit("a warp fits one target")
            state = self._fit(wanted, seeds)
        except FailedFit as failure:
            return WarpState(keys=[], failures=dict.fromkeys(wanted.keys, str(failure)), repeats=[])
        if self.node.trust == "full" or not isinstance(view, History) or not state.keys:
            return state
        in_full = WarpModel(self.node.replaced(trust="full"))
        return state.but(
            trust=earned_trust(view, lambda earlier: in_full.forecast(in_full.fit(earlier, seeds.at_most(1)), earlier))
        )

    def _fit(self, view: View, seeds: Seeds) -> WarpState:
        library = ReferenceLibrary.of(self.node, view)
        log_prior = library.log_prior(self.node, view)
        # One value for the height, and for each dimension's shift and stretch.
        counts, needed = (located(view, self.node) & np.isfinite(view.y)).sum(axis=1), 1 + 2 * self.maps.dimensions
        failures = {view.keys[row]: library.why_none for row in np.flatnonzero(np.isinf(log_prior).all(axis=1))}
        failures |= {view.keys[row]: f"it needs at least {needed} values" for row in np.flatnonzero(counts < needed)}
        rows = [row for row, key in enumerate(view.keys) if key not in failures]
        if not rows:
            return WarpState(keys=[], failures=failures, repeats=[])

        view, log_prior, of_repeats = view.only(rows), log_prior[rows], seeds.seeds(library.view)
        if self.node.over:
            frozen = smoothing.surfaces(self._surfaces(library.view), self.node.f, of_repeats)
            repeats = [WarpRepeat(shapes, fit_surfaces(self.node, shapes, self._surfaces(view), log_prior)) for shapes in frozen]
        else:
            frozen = smoothing.curves([_trimmed(y) for y in library.view.y], self.node.f, of_repeats)
            repeats = [WarpRepeat(shapes, fit_curves(self.node, shapes, view.y, log_prior)) for shapes in frozen]
        return WarpState(
            keys=list(view.keys),
            failures=failures,
            repeats=repeats,
            references=library.view.keys,
            finished=library.finished,
            available=library.available,
            first=None if self.node.over else view.start + np.isfinite(view.y).argmax(axis=1),
        )

    def _surfaces(self, view: View) -> list[tuple[Float[Array, "N D"], Float[Array, " N"]]]:
        """Each series' places and values, in the rows that have both."""
        places = np.stack([view.inputs[column.name] for column in self.node.over], axis=2)
        usable = located(view, self.node) & np.isfinite(view.y)
        return [(places[series, rows], view.y[series, rows]) for series, rows in enumerate(usable)]

    def predict(self, state: WarpState, rows: Rows) -> Float[Array, "R S T 1"]:
        return self._at(state, rows, np.arange(rows.steps))[..., None]

    def fitted(self, state: WarpState, history: History) -> Point:
        return Point.of_repeats(self._at(state, history, np.arange(history.steps)))

    def forecast(self, state: WarpState, history: History) -> Point:
        warped = self._at(state, history, history.steps + np.arange(history.horizon))
        return Point.of_repeats(warped if state.trust == 1 else part_way(history, warped, state.trust))

    def _at(self, state: WarpState, view: View, steps: Int[Array, " T"]) -> Float[Array, "R S T"]:
        """NaN for a series without a fit. Warps are tied to the calendar, so from a later origin they simply run on."""
        row_of = {key: row for row, key in enumerate(state.keys)}
        series = np.flatnonzero(view.is_wanted & np.array([key in row_of for key in view.keys], bool))
        if not len(series) or not len(steps):
            return np.full((max(len(state.repeats), 1), view.series, len(steps)), np.nan)
        rows = np.array([row_of[view.keys[one]] for one in series])
        if state.first is None:
            places = [view.inputs[column.name][series] for column in self.node.over]
            missing = namespace(*places).isnan(sum(places))
        else:
            ages = (view.start + steps - state.first[rows, None]).astype(float)
            places, missing = [ages], ages < 0
        xp = namespace(*places)
        places = [xp.where(missing, 0.0, place) for place in places]
        among_fitted = np.full(view.series, -1)
        among_fitted[series] = np.arange(len(series))

        def of_repeat(repeat: WarpRepeat) -> Array:
            warps = repeat.warps[rows]
            parts = batches(len(rows), values_per_row=warps.weights.shape[1] * len(steps))
            values = xp.concatenate(
                [combined(self.maps, repeat.shapes, warps[part], [x[part] for x in places]) for part in parts]
            )
            return xp.where(among_fitted[:, None] < 0, np.nan, xp.where(missing, np.nan, values)[among_fitted])

        return xp.stack([of_repeat(repeat) for repeat in state.repeats])

    def summary(self, state: WarpState, view: View, curves: bool) -> Summary:
        return summarize(self.node, state, view, curves)


def _trimmed(values: Float[Array, " T"]) -> Float[Array, " seen"]:
    """From the first value to the last."""
    seen = np.flatnonzero(np.isfinite(values))
    return values[seen[0] : seen[-1] + 1]
