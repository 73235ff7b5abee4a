"""The curve warp: each series as h(f(g(t))), for frozen references f and a small fitted g and h."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.forecasts.forms import Point
from epidsl.language.ir.warp import Warp
from epidsl.models.base import AnyModel, FailedFit, Seeds
from epidsl.models.summary import Summary
from epidsl.models.warp import smoothing
from epidsl.models.warp.combine import BATCH, Warps, evaluated, fit_curves, fit_surfaces, maps_of
from epidsl.models.warp.describing import State, described
from epidsl.models.warp.library import Library, located
from epidsl.models.warp.shapes import Shapes
from epidsl.views.base import View
from epidsl.views.history import History
from epidsl.views.rows import Rows


class WarpModel(AnyModel[Warp, Any]):
    def __init__(self, node: Warp) -> None:
        super().__init__(node)
        self.maps = maps_of(node)

    def restore(self, stored: object) -> State:
        return stored

    def fit(self, view: View, seeds: Seeds) -> State:
        wanted = view.but(target=view.training_target).only(_wanted(view).tolist())
        try:
            if len(view.targets) > 1:
                raise FailedFit("a warp fits one target")
            return self._fit(wanted, seeds)
        except FailedFit as failure:
            return {"keys": [], "failures": dict.fromkeys(wanted.keys, str(failure)), "repeats": []}

    def _fit(self, view: View, seeds: Seeds) -> State:
        library = Library.of(self.node, view)
        prior, needed = library.log_prior(self.node, view), 1 + 2 * self.maps.dimensions
        counts = (located(view, self.node) & np.isfinite(view.y)).sum(axis=1)
        failures = {view.keys[row]: library.lack for row in np.flatnonzero(np.isinf(prior).all(axis=1))}
        failures |= {view.keys[row]: f"it needs at least {needed} values" for row in np.flatnonzero(counts < needed)}
        rows = [row for row, key in enumerate(view.keys) if key not in failures]
        view, prior = view.only(rows), prior[rows]
        state: State = {"keys": list(view.keys), "failures": failures, "repeats": []}
        if not rows:
            return state
        seeds = seeds.seeds(library.view)
        if self.node.over:
            frozen = smoothing.surfaces(self._surfaces(library.view), self.node.f, seeds)
            fits = [fit_surfaces(self.node, shapes, self._surfaces(view), prior) for shapes in frozen]
        else:
            seen = [np.flatnonzero(np.isfinite(y)) for y in library.view.y]
            references = [y[steps[0] : steps[-1] + 1] for y, steps in zip(library.view.y, seen, strict=True)]
            frozen = smoothing.curves(references, self.node.f, seeds)
            fits = [fit_curves(self.node, shapes, view.y, prior) for shapes in frozen]
            state["first"] = view.start + np.isfinite(view.y).argmax(axis=1)
        return state | {
            "references": list(library.view.keys),
            "finished": library.finished,
            "available": library.available,
            "repeats": [{"shapes": asdict(shapes), "warps": asdict(warps)} for shapes, warps in zip(frozen, fits, strict=True)],
        }

    def _surfaces(self, view: View) -> list[tuple[Array, Array]]:
        places = np.stack([view.inputs[column.name] for column in self.node.over], axis=2)
        usable = located(view, self.node) & np.isfinite(view.y)
        return [(places[series, rows], view.y[series, rows]) for series, rows in enumerate(usable)]

    def predict(self, state: State, rows: Rows) -> Array:
        return self._at(state, rows, np.arange(rows.steps))

    def fitted(self, state: State, history: History) -> Point:
        return Point.of_repeats(self._at(state, history, np.arange(history.steps))[..., 0])

    def forecast(self, state: State, history: History) -> Point:
        return Point.of_repeats(self._at(state, history, history.steps + np.arange(history.horizon))[..., 0])

    def _at(self, state: State, view: View, steps: Array) -> Array:
        """[R, S, steps, 1]. Warps are tied to the calendar, so from a later origin they simply run on."""
        known = {key: row for row, key in enumerate(state["keys"])}
        series = np.array([series for series in _wanted(view) if view.keys[series] in known], int)
        if not len(series) or not len(steps):
            return np.full((max(len(state["repeats"]), 1), view.series, len(steps), 1), np.nan)
        rows = np.array([known[view.keys[one]] for one in series])
        places = [view.inputs[column.name][series] for column in self.node.over]
        places = places or [1.0 * view.start + steps - state["first"][rows, None]]
        xp = namespace(*places)
        missing = xp.isnan(sum(places)) if self.node.over else places[0] < 0
        places = [xp.where(missing, 0.0, place) for place in places]
        position = np.full(view.series, -1)
        position[series] = np.arange(len(series))

        def whole(repeat: State) -> Array:
            shapes, warps = Shapes(**repeat["shapes"]), Warps(**repeat["warps"])[rows]
            size = max(1, BATCH // (warps.weights.shape[1] * len(steps)))
            batches = [slice(first, first + size) for first in range(0, len(rows), size)]
            values = xp.concatenate([evaluated(self.maps, shapes, warps[part], [x[part] for x in places]) for part in batches])
            return xp.where(position[:, None] < 0, np.nan, xp.where(missing, np.nan, values)[position])

        return xp.stack([whole(repeat) for repeat in state["repeats"]])[..., None]

    def summary(self, state: State, view: View, curves: bool) -> Summary:
        return described(self.node, state, view, curves)


def _wanted(view: View) -> Array:
    return np.flatnonzero(view.is_wanted)
