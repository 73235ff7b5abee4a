"""What needs a forecast's sample paths: its totals, its answers, and the paths that are written.

Paths are made for one model, one origin and a part of the panel at a time, and only what is asked of them is kept.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.threads import parallel_map
from epidsl.data.cells import group_numbers
from epidsl.evaluation.prediction_rows import Answers
from epidsl.forecasts.dependence import Copula
from epidsl.forecasts.forms import Quantiles
from epidsl.forecasts.sampling import path_count, sample_paths, sample_quantiles, with_quantiles_of
from epidsl.goals.forecast.finishing import Finisher, Origin
from epidsl.goals.forecast.questions import Asker
from epidsl.language.ir.questions import kind_of_answer
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.grid import PanelGrid

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_VALUES_AT_ONCE = 2 * 10**6
_MOST_PATHS, _LEAST_FINAL_PATHS = 1999, 999
"""A test origin of a large panel has as few as 199, since its answers are averaged over many series."""


@dataclass(frozen=True)
class Replies:
    """One model's answers to each of K questions, from one origin. A time is in steps after the origin."""

    predicted: Float[Array, "S K"]
    quantiles: Float[Array, "S K Q"]
    never: Float[Array, "S K"]
    """The chance that a time does not come within the horizon."""


@dataclass
class Drawn:
    """What one origin's paths gave for the series of one grid: the goal's own, or its totals."""

    grid: PanelGrid
    origin: Origin
    observed: Float[Array, "S K"] | None = None
    """The true answers, if the questions were asked here."""
    replies: dict[str, Replies] = field(default_factory=dict)
    paths: dict[str, Float[Array, "S H N"]] = field(default_factory=dict)
    """Those to be written."""


def drawn_at(origins: Sequence[Origin], data: ForecastData, finisher: Finisher) -> list[list[Drawn]]:
    """For each origin, its own series and then any totals. No path is made unless the goal needs it."""
    if not data.goal.needs_paths:
        return [[Drawn(data.grid, origin)] for origin in origins]
    if not data.goal.needs_paths:
        return [[Drawn(data.grid, origin)] for origin in origins]
    return parallel_map(lambda origin: _Sampler(origin, data, finisher).drawn(), origins)


class _Sampler:
    def __init__(self, origin: Origin, data: ForecastData, finisher: Finisher) -> None:
        self.origin, self.data, self.goal, self.finisher = origin, data, data.goal, finisher
        self.target, self.levels = data.study.targets[0], finisher.levels.computed
        self.horizon = next(iter(origin.answers.values())).predicted.shape[1]
        # A test that is shorter than the horizon would answer other questions.
        self.questions = self.goal.ask.asked if self.goal.ask and self.horizon >= self.goal.horizon else ()

    def drawn(self) -> list[Drawn]:
        data, totals = self.data, self.data.totals
        own = Drawn(data.grid, self.origin)
        summed = Drawn(totals.grid, self._origin_of_totals()) if totals else None
        drawn = [own, summed] if summed else [own]
        latest, latest_of_totals = self._latest()
        for name in self.origin.answers:
            if not (self.questions or totals or self._written(name)):
                continue
            replies, written, sums = [], [], np.zeros(())
            for series, paths in self._paths(name):
                replies += [self._replies(self._asker(own, series, paths, latest))] if self.questions else []
                written.append(paths[..., : self._written(name)].copy())
                if totals:
                    sums = sums + totals.summed(np.where(self.origin.wanted[series, None, None], paths, 0), series)
            own.paths[name] = np.concatenate(written)
            if self.questions:
                own.replies[name] = Replies(*(np.concatenate(arrays) for arrays in zip(*replies, strict=True)))
            if summed:
                sums = self._forecast_totals(name, sums, summed.origin)
                summed.paths[name] = sums[..., : self._written(name)].copy()
                if self.questions:
                    asker = self._asker(summed, np.arange(len(sums)), sums, latest_of_totals)
                    summed.replies[name] = Replies(*self._replies(asker))
        if self.questions:
            own.observed = self._true_answers(own, data.observed, latest)
            if summed:
                summed.observed = self._true_answers(summed, data.observed_totals, latest_of_totals)
        return drawn

    def _written(self, model: str) -> int:
        """How many of the model's paths are written from this origin, in `paths` or for a hub."""
        export = self.goal.export
        for_a_hub = export.samples if export and export.model.name == model else None
        return max(for_a_hub or 0, (self.goal.paths or 0) if self.origin.role == "final" else 0)

    def _paths(self, model: str) -> Iterator[tuple[Int[Array, " K"], Float[Array, "K H N"]]]:
        data, origin, size = self.data, self.origin, len(self.data.grid.keys)
        affordable = min(_VALUES_AT_ONCE // (2 * size * self.horizon), _MOST_PATHS)
        count = path_count(max(affordable, self._written(model), _LEAST_FINAL_PATHS if origin.role == "final" else 0))
        # By the origin's own date, so that `predict` draws what the run drew, and the same for every model.
        random = np.random.default_rng([self.goal.seed, (data.grid.start + origin.steps) % 2**32])
        quantiles = origin.answers[model].given_quantiles
        spread = np.where(origin.wanted, arrays.mean(quantiles[..., -1] - quantiles[..., 0], 1)[:, 0], 0)
        keys = [values for _, values in data.grid.key_frame.items()]
        groupings = [group_numbers(keys[:level], size)[0] for level in range(len(keys))]
        copula = Copula(self.finisher.past_errors(origin, model)[..., : self.horizon], spread, groupings, count, random)
        distribution = self.finisher.distribution(origin, model)
        for series in np.array_split(np.arange(size), min(size, 1 + size * self.horizon * count // _VALUES_AT_ONCE)):
            yield series, sample_paths(distribution.of_series(series), copula.scores(series), self.goal.seed)

    def _latest(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """The other columns that the questions name, as last known at the origin: for each series, and for each total."""
        columns = self.goal.ask.other_columns(self.target.name) if self.goal.ask else []
        grid, totals = self.data.grid_at(self.origin.steps), self.data.totals

        def last(values: Array) -> Array:
            return arrays.forward_fill(values[:, : self.origin.steps])[:, -1]

        of_totals = {column.name: last(totals.values(grid, column)) for column in columns} if totals else {}
        return {column.name: last(grid.numbers(column)) for column in columns}, of_totals

    def _asker(self, drawn: Drawn, series: Int[Array, " K"], paths: Array, latest: Mapping[str, Array]) -> Asker:
        origin = drawn.grid.start + drawn.origin.own_origin[series]
        own_latest = {name: values[series] for name, values in latest.items()}
        return Asker(self.target.name, paths[:, : self.goal.horizon], own_latest, self.data.calendar, origin)

    def _replies(self, asker: Asker) -> tuple[Array, Array, Array]:
        """The fields of `Replies`."""
        predicted, quantiles, never = [], [], []
        for question in self.questions:
            samples = asker.answers(question.value)
            at_levels = sample_quantiles(samples, np.append(self.levels, 0.5))
            true_or_false = kind_of_answer(question.value, self.target.name) == "flag"
            predicted.append(samples.mean(axis=1) if true_or_false else at_levels[:, -1])
            quantiles.append(np.where(true_or_false, np.nan, at_levels[:, :-1]))
            never.append(np.where(np.isnan(predicted[-1]), np.nan, np.isinf(samples).mean(axis=1)))
        return np.stack(predicted, axis=1), np.stack(quantiles, axis=1), np.stack(never, axis=1)

    def _true_answers(self, drawn: Drawn, observed: Float[Array, "S T"], latest: Mapping[str, Array]) -> Float[Array, "S K"]:
        steps = drawn.origin.own_origin[:, None] + 1 + np.arange(self.goal.horizon)
        asker = self._asker(drawn, np.arange(len(steps)), np.take_along_axis(observed, steps, axis=1)[..., None], latest)
        return np.concatenate([asker.answers(question.value) for question in self.questions], axis=1)

    def _any_part(self, marks: Array) -> Array:
        """For each total, whether any of its parts is marked."""
        assert self.data.totals is not None
        return self.data.totals.summed(marks.astype(float)) > 0

    def _origin_of_totals(self) -> Origin:
        origin = Origin(self.origin.steps, self.origin.role, {})
        origin.wanted = self._any_part(self.origin.wanted)
        origin.own_origin = np.full(len(origin.wanted), origin.steps - 1)
        history = self.data.observed_totals[:, : origin.steps]
        origin.scale = arrays.mean(np.abs(history - arrays.shifted(history, self.data.naive_lag)), 1)[:, 0]
        return origin

    def _forecast_totals(self, model: str, sums: Float[Array, "K H N"], of_totals: Origin) -> Float[Array, "K H N"]:
        """Gives `of_totals` the model's forecast, and returns the totals' paths.

        The median is that of the summed paths, since medians do not add up. Without paths it is the sum of the points.
        """
        totals, wanted, parts = self.data.totals, self.origin.wanted[:, None], self.origin.answers[model]
        assert totals is not None
        points, mean = (totals.summed(np.where(wanted, values, 0)) for values in (parts.predicted, parts.given_mean))
        if (given := self._submitted_totals(model)) is not None:
            # A team that skipped a part leaves no order to follow, so the total's steps go together as a random walk's.
            walk = np.random.default_rng(self.goal.seed).standard_normal(sums.shape).cumsum(axis=1)
            as_given = with_quantiles_of(given, np.where(np.isnan(sums).any(axis=1, keepdims=True), walk, sums))
            sent = np.isfinite(given.median())
            sums = np.where(sent[..., None], as_given, sums)
            points, mean = np.where(sent, given.median(), points), np.where(sent, given.mean(), mean)
        at_levels = sample_quantiles(sums, np.append(self.levels, 0.5))
        predicted = np.where(np.isnan(at_levels[..., -1]), points, at_levels[..., -1])
        fallback = self._any_part(parts.fallback & wanted)
        of_totals.answers[model] = Answers(predicted, fallback, at_levels[..., :-1], predicted[None], mean=mean)
        return sums

    def _submitted_totals(self, model: str) -> Quantiles | None:
        """A team's own forecasts of the totals, which are scored as given. They are NaN where it sent none."""
        data = self.data
        sent = data.submitted.get(next(named.model.digest for named in data.all_models if named.name == model))
        if sent is None or data.totals is None or len(sent.levels) < 2:
            return None
        values = sent.made_at(data.grid.start + self.origin.steps, data.totals.grid.keys, self.horizon)
        return Quantiles(values[..., 1:], sent.levels)
