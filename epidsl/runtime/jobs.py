"""A job fits some models to one view. It touches no file but the cache, so it runs on a thread or a cluster alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.device import Device, device
from epidsl.common.threads import parallel_map
from epidsl.language.ir.kinds import ModelNode
from epidsl.models.autocorrelation import autocorrelations
from epidsl.models.base import FailedFit, Model, Seeds, State, Summary
from epidsl.models.build import compile_model
from epidsl.models.cache import FitCache
from epidsl.models.combining import forecast_all, median_over_seeds, point
from epidsl.views.base import View

Role = Literal["calibration", "test", "final"]


@dataclass
class Outcome:
    """One model on one view."""

    predicted: Array
    """The median over repeats: [S, horizon, Q] in `forecast`, else [rows, targets]."""
    repeats: Array = None
    """In a test, each repeat's point predictions."""
    description: Summary = field(default_factory=Summary)
    fitted: Array = None
    """[S, T, targets] on the view itself."""
    validated: Array = None
    """The same, from a fit that did not train on the view's `validation` rows, so that it can be scored on them."""
    state: State = None
    recalled: int = 0

    @property
    def summary(self) -> Summary:
        return self.description


@dataclass(frozen=True)
class Job:
    models: Mapping[str, tuple[ModelNode, Seeds]]
    view: View
    role: Role
    ended: Array = None
    """In `forecast`, the series to forecast from their own end."""
    unseen: tuple[View, Array] | None = None
    """Elsewhere, the inputs to predict from, and a mask of the rows wanted."""
    states: Mapping[str, State] | None = None
    """Saved fits, to use instead of training."""
    validates: bool = True
    """Whether `Outcome.validated` will be read. It takes a fit of its own."""

    def run(self, cache: bool, on: Device, done: Callable[[], None] = lambda: None) -> dict[str, Outcome]:
        """Models are fitted in turn, so that an ensemble or a hybrid finds its members' fits in memory."""
        device.set(on)
        memory, outcomes = FitCache(cache), {}
        for name, (node, draws) in self.models.items():
            model, recalled = compile_model(getattr(node, "node", node), self.view.task, memory), memory.recalled
            try:
                outcomes[name] = (
                    self._trained(model, draws) if self.states is None else self._outcome(model, self.view, self.states[name])
                )
            except FailedFit as failure:
                outcomes[name] = self._failed(str(failure))
            outcomes[name].recalled = memory.recalled - recalled
            done()
        return outcomes

    def _trained(self, model: Model, draws: Seeds) -> Outcome:
        view = self.view if self.view.validation is None else self.view.but(refit=True)
        outcome = self._outcome(model, view, model.fit(view, draws))
        if view.refit and self.validates:
            try:
                outcome.validated = median_over_seeds(model.predict(model.fit(self.view, draws), view.blind()))
            except FailedFit:
                outcome.validated = np.full(view.target.shape, np.nan)
        return outcome

    def _outcome(self, model: Model, view: View, state: State) -> Outcome:
        final = self.role == "final"
        if state is None:
            raise FailedFit("it had no final fit to save")
        if view.task == "forecast":
            repeats = forecast_all(model, state, view, self.ended)
        else:
            repeats = (
                model.predict(state, self.unseen[0])[:, self.unseen[1]] if self.unseen else np.empty((1, 0, len(view.targets)))
            )
        outcome = Outcome(median_over_seeds(repeats))
        if self.role == "test":
            outcome.repeats = point(repeats) if view.task == "forecast" else repeats
        if self.states is None:
            outcome.description = model.describe(state, view, curves=final)
            if final and view.ordered and view.task != "classify":
                outcome.description.autocorrelation = autocorrelations(model, state, view)
            if final or view.refit:
                outcome.fitted = median_over_seeds(model.predict(state, view if view.task == "forecast" else view.blind()))
        outcome.state = state if final else None
        return outcome

    def _failed(self, reason: str) -> Outcome:
        view = self.view
        rows = int(self.unseen[1].sum()) if self.unseen else 0
        empty = np.full((view.series, view.horizon, 1) if view.task == "forecast" else (rows, len(view.targets)), np.nan)
        return Outcome(
            empty,
            empty[None],
            Summary(failures=dict.fromkeys(range(view.series), reason)),
            fitted=np.full(view.target.shape, np.nan),
            validated=np.full(view.target.shape, np.nan),
        )


ForecastJob = RowJob = Job


class Progress:
    """Told how a run is going. This one says nothing."""

    def goal(self, name: str) -> None:
        return

    def expect(self, steps: int) -> None:
        return

    def advance(self) -> None:
        return


class Runner:
    """Runs jobs on this machine's threads. A job is built only when its turn comes, so views do not pile up."""

    def __init__(self, cache: bool = False, on: Device = "cpu", progress: Progress | None = None) -> None:
        self.cache, self.device, self.progress = cache, on, progress or Progress()
        self.recalled = 0

    def run(self, jobs: Sequence[Callable[[], Job]], models: int) -> list[dict[str, Outcome]]:
        """`models` is how many all the jobs hold together."""
        self.progress.expect(models)
        outcomes = self._outcomes(jobs)
        self.recalled += sum(outcome.recalled for job in outcomes for outcome in job.values())
        return outcomes

    def _outcomes(self, jobs: Sequence[Callable[[], Job]]) -> list[dict[str, Outcome]]:
        return parallel_map(lambda build: build().run(self.cache, self.device, self.progress.advance), jobs)
