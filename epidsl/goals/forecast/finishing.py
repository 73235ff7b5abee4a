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
from epidsl.goals.base import Context, Saved
from epidsl.goals.modelling.failures import Attempt, Failures
from epidsl.language.ir.expressions import Interval
from epidsl.language.ir.goals import NamedModel
from epidsl.lowering.forecast import ForecastData
from epidsl.models.combining import point
from epidsl.runtime.jobs import Outcome, Role

_NOT_FINITE = "its forecast is not a finite number, as when an input is missing throughout"
_TOO_LITTLE_DATA = "the new data does not reach as far back as it reads, or lacks an input, or its saved fit had failed"


@dataclass
class Origin:
    """The forecasts from one origin. Arrays are [S, horizon], with quantiles last and repeats first."""

    steps: int
    role: Role
    outcomes: dict[str, Outcome]
    low: Array = None
    wanted: Array = None
    own_origin: Array = None
    """[S]: the last step that each series is forecast from."""
    scale: Array = None
    answers: dict[str, Answers] = field(default_factory=dict)
    calibrations: dict[str, Calibration] = field(default_factory=dict)


class Finisher:
    def __init__(self, plan: ForecastData, context: Context, origins: Sequence[Origin], saved: Saved | None = None) -> None:
        self.plan, self.goal, self.record, self.saved = plan, plan.goal, context.record, saved
        self.origins = sorted(origins, key=lambda origin: (origin.steps, origin.role == "final"))
        self.failures = Failures(plan, context.record, plan.goal.on_failure)
        self.lost: list[str] = []
        """A finding for each model that could not be fitted at all."""
        export = plan.goal.export
        scored = np.unique(np.array(export.levels if export else plan.goal.quantiles, float))
        reported = np.union1d(plan.goal.quantiles, scored)
        self.levels = Levels(np.union1d(reported, list(COVERAGES.values())), reported, scored)
        self._backcasts: dict[str, dict[int, PastForecast]] = {entrant.name: {} for entrant in plan.entrants}

    def finish(self) -> list[Origin]:
        """The test origins, and last the final one."""
        for origin in self.origins:
            self._note(origin)
        reported = [origin for origin in self.origins if origin.role != "calibration"]
        parallel_map(self._add_intervals, reported)
        failed = [{entrant: self._failed(entrant, origin) for entrant in self.plan.entrants} for origin in reported]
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
        history, bounds = self.plan.history(origin.steps)[0], self.goal.bounds
        never_negative = self._never_negative(history) & (bounds == "auto")
        origin.low = np.where(never_negative, 0, bounds.low if isinstance(bounds, Interval) else -np.inf)
        for name, outcome in origin.outcomes.items():
            outcome.predicted = self._bounded(outcome.predicted, history, origin.low)
            if outcome.repeats is not None:
                outcome.repeats = self._bounded(outcome.repeats, history, origin.low)
            if origin.role != "final":
                self._backcasts[name][origin.steps] = _backcast(origin.steps, outcome)

    def _add_intervals(self, origin: Origin) -> None:
        plan, steps = self.plan, origin.steps
        history, real = plan.history(steps)
        ruler = ErrorScale(history, self._never_negative(history))
        last = arrays.last_true(np.isfinite(history))
        origin.wanted = plan.wanted(last, steps)
        origin.own_origin = np.where(plan.ended & (origin.role == "final"), last, steps - 1)
        origin.scale = arrays.mean(np.abs(history - arrays.shifted(history, plan.naive_lag)), 1)[:, 0]
        for name, outcome in origin.outcomes.items():
            earlier = [past for past in self._backcasts[name].values() if past.steps < steps]
            calibration = (
                Calibration(**self.saved[name]["calibration"])
                if self.saved
                else calibrate(earlier, ruler, real, outcome.predicted.shape[1], self.levels.computed)
            )
            with np.errstate(over="ignore", invalid="ignore"):
                quantiles = calibration.quantiles(_backcast(steps, outcome), ruler, self.levels.computed)
            predicted, repeats = point(outcome.predicted)[..., 0], None if outcome.repeats is None else outcome.repeats[..., 0]
            origin.calibrations[name] = calibration
            origin.answers[name] = Answers(
                predicted, np.zeros(predicted.shape, bool), self._bounded(quantiles, history, origin.low), repeats
            )

    def _failed(self, entrant: NamedModel, origin: Origin) -> Array:
        """[S]: the series that the model should have forecast, and did not."""
        answers, final = origin.answers[entrant.name], origin.role == "final"
        unknown = self.plan.unknown_for(entrant.model) & final
        answers.predicted[unknown], answers.quantiles[unknown] = np.nan, np.nan
        due = origin.wanted & ~unknown
        failed = due & np.isnan(answers.predicted).any(axis=1)
        stated, unexplained = origin.outcomes[entrant.name].description.failures, _TOO_LITTLE_DATA if self.saved else _NOT_FINITE
        reasons = {series: stated.get(series, unexplained) for series in np.flatnonzero(failed).tolist()}
        self.failures.add(entrant, Attempt(final, f" up to {self.plan.grid.time(origin.steps - 1)}", int(due.sum()), reasons))
        return failed

    def _replaced(self, entrant: NamedModel, failed: Array, origin: Origin) -> Answers:
        skip = not self.failures.stands_in(entrant, origin.role == "final")
        answers, baseline, rows = origin.answers[entrant.name], origin.answers[self.plan.baselines[0].name], failed[:, None]

        def merged(own: Array, other: Array, mask: Array) -> Array:
            return None if own is None else np.where(mask, np.nan if skip else other, own)

        predicted = merged(answers.predicted, baseline.predicted, rows)
        quantiles = merged(answers.quantiles, baseline.quantiles, rows[..., None])
        return Answers(predicted, rows & np.isfinite(predicted), quantiles, merged(answers.repeats, baseline.predicted, rows))

    def _warn_of_empty_intervals(self, reported: Sequence[Origin]) -> None:
        for origin, part in ((reported[-1], "forecast"), (reported[0], "test"))[: len(reported)]:
            empty = {name: np.isfinite(a.predicted) & np.isnan(a.quantiles[..., 0]) for name, a in origin.answers.items()}
            if names := [f"`{name}`" for name, cells in empty.items() if cells.any()]:
                first = min(int(cells.any(axis=0).argmax()) for cells in empty.values() if cells.any()) + 1
                message = f"the {part} lacks intervals from horizon {first} for {', '.join(names)}"
                message += f": under {LEAST_ERRORS} earlier errors are known"
                self.record.add(Code.FIT_WARNING, message, self.goal.place, "a longer series or a shorter horizon gives more")


def _backcast(steps: int, outcome: Outcome) -> PastForecast:
    unsure = np.zeros(len(outcome.predicted), bool)
    unsure[list(outcome.description.before_peak)] = True
    return PastForecast(steps, outcome.predicted, unsure)
