"""Turns raw forecasts into reported ones: within bounds, with intervals, and with a stand-in where a fit failed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code
from epidsl.common.threads import parallel_map
from epidsl.evaluation.metrics import COVERAGES, Levels
from epidsl.evaluation.prediction_rows import Answers
from epidsl.forecasts.calibration import LEAST_ERRORS, Calibration, ErrorScale, PastForecast, calibrate
from epidsl.forecasts.forms import Point
from epidsl.goals.base import Context, Saved
from epidsl.goals.modelling.failures import Attempt, Failures
from epidsl.language.ir.expressions import Interval
from epidsl.language.ir.goals import NamedModel
from epidsl.lowering.forecast import ForecastData
from epidsl.runtime.jobs import Outcome, Role

_NOT_FINITE = "its forecast is not a finite number, as when an input is missing throughout"
_TOO_LITTLE_DATA = "the new data does not reach as far back as it reads, or lacks an input, or its saved fit had failed"


@dataclass
class Origin:
    """The forecasts from one origin. Arrays are [S, horizon], with quantiles last and repeats first."""

    steps: int
    role: Role
    outcomes: dict[str, Outcome]
    low: Array = field(init=False)
    """[S]: the least value to forecast. This and the next three are set by `Finisher`."""
    wanted: Array = field(init=False)
    own_origin: Array = field(init=False)
    """[S]: the last step that each series is forecast from."""
    scale: Array = field(init=False)
    answers: dict[str, Answers] = field(default_factory=dict)
    calibrations: dict[str, Calibration] = field(default_factory=dict)


class Finisher:
    def __init__(self, data: ForecastData, context: Context, origins: Sequence[Origin], saved: Saved | None = None) -> None:
        self.data, self.goal, self.log, self.saved = data, data.goal, context.record, saved
        self.origins = sorted(origins, key=lambda origin: (origin.steps, origin.role == "final"))
        self.failures = Failures(data, context.record, data.goal.on_failure)
        self.lost: list[str] = []
        """A finding for each model that could not be fitted at all."""
        export = data.goal.export
        scored = np.unique(np.array(export.levels if export else data.goal.quantiles, float))
        reported = np.union1d(data.goal.quantiles, scored)
        self.levels = Levels(np.union1d(reported, list(COVERAGES.values())), reported, scored)
        self._past: dict[str, dict[int, PastForecast]] = {entrant.name: {} for entrant in data.entrants}

    def finish(self) -> list[Origin]:
        """The test origins, and last the final one."""
        for origin in self.origins:
            self._note(origin)
        reported = [origin for origin in self.origins if origin.role != "calibration"]
        parallel_map(self._add_intervals, reported)
        failed = [{entrant: self._failed(entrant, origin) for entrant in self.data.entrants} for origin in reported]
        self.lost = self.failures.report()
        for origin, by_model in zip(reported, failed, strict=True):
            for entrant, series in by_model.items():
                if series.any():
                    origin.answers[entrant.name] = self._replaced(entrant, series, origin)
        self._warn_of_empty_intervals(reported)
        return reported

    def _bounded(self, values: Array, history: Array, low: Array) -> Array:
        """`values` is [.., S, horizon, any]."""
        bounds = self.goal.bounds
        if self.goal.cumulative:
            values = np.maximum.accumulate(np.maximum(values, arrays.forward_fill(history)[:, -1:, None]), axis=-2)
        return np.clip(values, low[:, None, None], bounds.high if isinstance(bounds, Interval) else np.inf)

    def _never_negative(self, history: Array) -> Array:
        """[S]. Newer data may leave out the negative values that a saved model was trained on."""
        as_trained = next(iter(self.saved.values()))["never_negative"] if self.saved else True
        return arrays.is_nonnegative(history, 1)[:, 0] & as_trained

    def _note(self, origin: Origin) -> None:
        """Bounds the raw forecasts, and keeps them to calibrate later origins."""
        history, bounds = self.data.history(origin.steps)[0], self.goal.bounds
        never_negative = self._never_negative(history) & (bounds == "auto")
        origin.low = np.where(never_negative, 0, bounds.low if isinstance(bounds, Interval) else -np.inf)
        for name, outcome in origin.outcomes.items():
            assert outcome.forecast is not None
            outcome.forecast = outcome.forecast.map(lambda values: self._bounded(values, history, origin.low))
            outcome.predicted = outcome.forecast.median()
            if outcome.repeats is not None:
                outcome.repeats = self._bounded(outcome.repeats[..., None], history, origin.low)[..., 0]
            if origin.role != "final":
                self._past[name][origin.steps] = _past_forecast(origin.steps, outcome)

    def _add_intervals(self, origin: Origin) -> None:
        data, steps = self.data, origin.steps
        history, real = data.history(steps)
        scale = ErrorScale(history, self._never_negative(history))
        last = arrays.last_true(np.isfinite(history))
        origin.wanted = data.wanted(last, steps)
        origin.own_origin = np.where(data.ended & (origin.role == "final"), last, steps - 1)
        origin.scale = arrays.mean(np.abs(history - arrays.shifted(history, data.naive_lag)), 1)[:, 0]
        levels = self.levels.computed
        for entrant in data.entrants:
            name, outcome = entrant.name, origin.outcomes[entrant.name]
            made = _past_forecast(steps, outcome)
            if self.saved:
                calibration = self.saved[name]["calibration"]
                assert calibration is not None
            else:
                earlier = [past for past in self._past[name].values() if past.steps < steps]
                calibration = calibrate(earlier, scale, real, made.forecast.shape[1], levels)
            forecast = made.forecast
            if isinstance(forecast, Point) or entrant.model.traits().recalibrated:
                with np.errstate(over="ignore", invalid="ignore"):
                    forecast = calibration.apply(made, scale, levels)
            quantiles = self._bounded(forecast.quantiles(levels), history, origin.low)
            origin.calibrations[name] = calibration
            origin.answers[name] = Answers(
                outcome.predicted.copy(), np.zeros(outcome.predicted.shape, bool), quantiles, outcome.repeats
            )

    def _failed(self, entrant: NamedModel, origin: Origin) -> Array:
        """[S]: the series that the model should have forecast, and did not."""
        answers, final = origin.answers[entrant.name], origin.role == "final"
        unknown = self.data.unknown_for(entrant.model) & final
        answers.predicted[unknown], answers.given_quantiles[unknown] = np.nan, np.nan
        due = origin.wanted & ~unknown
        failed = due & np.isnan(answers.predicted).any(axis=1)
        stated, unexplained = origin.outcomes[entrant.name].summary.failures, _TOO_LITTLE_DATA if self.saved else _NOT_FINITE
        reasons = {series: stated.get(series, unexplained) for series in np.flatnonzero(failed).tolist()}
        self.failures.add(entrant, Attempt(final, f" up to {self.data.grid.time(origin.steps - 1)}", int(due.sum()), reasons))
        return failed

    def _replaced(self, entrant: NamedModel, failed: Array, origin: Origin) -> Answers:
        skip = not self.failures.stands_in(entrant, origin.role == "final")
        answers, baseline, rows = origin.answers[entrant.name], origin.answers[self.data.baselines[0].name], failed[:, None]

        def merged(own: Array, other: Array, mask: Array) -> Array:
            return np.where(mask, np.nan if skip else other, own)

        predicted = merged(answers.predicted, baseline.predicted, rows)
        quantiles = merged(answers.given_quantiles, baseline.given_quantiles, rows[..., None])
        repeats = None if answers.repeats is None else merged(answers.repeats, baseline.predicted, rows)
        return Answers(predicted, rows & np.isfinite(predicted), quantiles, repeats)

    def _warn_of_empty_intervals(self, reported: Sequence[Origin]) -> None:
        for origin, part in ((reported[-1], "forecast"), (reported[0], "test"))[: len(reported)]:
            empty = {name: np.isfinite(a.predicted) & np.isnan(a.given_quantiles[..., 0]) for name, a in origin.answers.items()}
            if names := [f"`{name}`" for name, cells in empty.items() if cells.any()]:
                first = min(int(cells.any(axis=0).argmax()) for cells in empty.values() if cells.any()) + 1
                message = f"the {part} lacks intervals from horizon {first} for {', '.join(names)}"
                message += f": under {LEAST_ERRORS} earlier errors are known"
                self.log.add(Code.FIT_WARNING, message, self.goal.place, "a longer series or a shorter horizon gives more")


def _past_forecast(steps: int, outcome: Outcome) -> PastForecast:
    assert outcome.forecast is not None
    before_peak = np.zeros(len(outcome.predicted), bool)
    before_peak[list(outcome.summary.before_peak)] = True
    return PastForecast(steps, outcome.forecast, before_peak)
