"""Fits a model to each series of a panel by itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.common.threads import parallel_map
from epidsl.models.autocorrelation import Innovations, innovations_of
from epidsl.models.base import FailedFit, Model, Parameter, Role, Seeds, State, Summary
from epidsl.models.combining import with_levels
from epidsl.views.base import View

_SERIES_WITH_CURVES = 12


def _alone(view: View, series: int) -> View:
    """One series, from its first value on if it is to be forecast."""
    one = view.only([series]).but(wanted=None)
    return one.since(int(np.isfinite(one.y[0]).argmax())) if view.task == "forecast" else one


def for_fitting(view: View, series: int) -> View:
    one = _alone(view, series)
    ends_early = view.task == "forecast" and 0 <= one.last[0] < one.steps - 1
    return one.until(int(one.last[0]) + 1, one.horizon) if ends_early else one


def _steps_of(alone: View, view: View) -> slice:
    """Where one series' steps lie in the panel's."""
    return slice(alone.start - view.start, alone.start - view.start + alone.steps)


class EachSeries:
    def __init__(self, model: Model) -> None:
        self.model = model

    def fit(self, view: View, draws: Seeds) -> State:
        def one(series: int) -> State:
            try:
                if view.last[series] < 0:
                    raise FailedFit("it has no values to train on")
                return {"fit": self.model.fit(for_fitting(view, series), draws)}
            except FailedFit as failure:
                return {"failure": str(failure)}

        wanted = [series for series in range(view.series) if view.wanted is None or view.wanted[series]]
        return {"keys": [view.keys[series] for series in wanted], "series": parallel_map(one, wanted), "panel": view.series > 1}

    def _states(self, state: State, view: View) -> list[State]:
        if not state["panel"]:
            # A model of the only series may be applied to any others.
            return state["series"] * view.series or [{}]
        by_key = dict(zip(state["keys"], state["series"], strict=True))
        return [by_key.get(key, {}) for key in view.keys]

    def _joined(self, state: State, view: View, steps: int, call: Callable[[State, View], Array]) -> Array:
        states = self._states(state, view)
        ready = [series for series, own in enumerate(states) if "fit" in own and (view.wanted is None or view.wanted[series])]
        parts = {series: call(states[series]["fit"], _alone(view, series)) for series in ready}
        repeats = max((part.shape[0] for part in parts.values()), default=1)
        width = max((part.shape[3] for part in parts.values()), default=len(view.targets))
        xp, missing = namespace(*parts.values()), np.full((repeats, 1, steps, width), np.nan)

        def whole(part: Array) -> Array:
            part = xp.broadcast_to(with_levels(part, width), (repeats, 1, part.shape[2], width))
            return xp.concatenate([missing[:, :, part.shape[2] :], part], axis=2)

        return xp.concatenate([whole(parts[series]) if series in parts else missing for series in range(view.series)], axis=1)

    def predict(self, state: State, view: View) -> Array:
        return self._joined(state, view, view.steps, self.model.predict)

    def forecast(self, state: State, view: View) -> Array:
        return self._joined(state, view, view.horizon, self.model.forecast)

    def innovations(self, state: State, view: View) -> Innovations:
        values, parameters = np.full(view.target.shape, np.nan), np.zeros(view.series, int)
        for series, own in enumerate(self._states(state, view)):
            if "fit" in own:
                part = innovations_of(self.model, own["fit"], alone := for_fitting(view, series))
                values[series, _steps_of(alone, view)], parameters[series : series + 1] = part.values[0], part.parameters
        return Innovations(values, parameters)

    def describe(self, state: State, view: View, curves: bool) -> Summary:
        whole = Summary()
        columns: dict[tuple[str, Role, str], list[tuple[int, object]]] = {}
        for series, own in enumerate(self._states(state, view)):
            if "failure" in own:
                whole.failures[series] = own["failure"]
            elif own:
                alone = for_fitting(view, series)
                part = self.model.describe(own["fit"], alone, curves and series < _SERIES_WITH_CURVES)
                for parameter in part.parameters:
                    rows = columns.setdefault((parameter.name, parameter.role, parameter.member), [])
                    rows.extend((series, value) for value in parameter.values)
                whole.failures |= {series: part.failures[0]} if part.failures else {}
                whole.curves += [replace(curve, series=series) for curve in part.curves]
                whole.warnings += part.warnings
                whole.before_peak |= {series} if part.before_peak else set()
                for member, fitted in part.grey_fits.items():
                    if member not in whole.grey_fits:
                        whole.grey_fits[member] = np.full(view.y.shape, np.nan)
                    whole.grey_fits[member][series, _steps_of(alone, view)] = fitted[0]
        whole.parameters = [
            Parameter(name, [v for _, v in rows], np.array([s for s, _ in rows]), role, member)
            for (name, role, member), rows in columns.items()
        ]
        return whole
