"""Submission files in the hubverse format, checked against the hubverse's rules and the hub's own tasks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog, SpecError, fault, listing, suggest
from epidsl.evaluation.metrics import Levels
from epidsl.goals.forecast.hub_tasks import Choices, HubTasks, ModelTask, Range, Round
from epidsl.goals.forecast.joint import Drawn
from epidsl.language.ir.goals import Hubverse
from epidsl.lowering.forecast import ForecastData

_MODEL_ID = re.compile(r"[A-Za-z0-9_]+-[A-Za-z0-9_]+")
"""What hubValidations accepts in a file's name."""
_COLUMNS = {name: name for name in ("reference_date", "target", "horizon", "target_end_date", "location")}
_OTHER_SPELLINGS = {"target_date": "target_end_date"}
_OF_A_HORIZON = {"horizon", "target_end_date", "target_date"}
_ALL_IN_ONE_FILE = ("horizon", "location", "quantile level")


class Submission:
    """The files of one `hubverse(..)`."""

    def __init__(self, data: ForecastData, export: Hubverse) -> None:
        self.data, self.export = data, export
        self.tasks: list[tuple[Round, ModelTask]] = []
        if export.tasks:
            content = data.study.tables.read_bytes(export.tasks)
            offered = list(HubTasks.parse(content, export.tasks.text, export.tasks.place).taking_quantiles())
            self.tasks = [(one, task) for one, task in offered if export.target in task.targets]
            if not self.tasks:
                hint = suggest(export.target, (name for _, task in offered for name in task.targets))
                raise self._refusal(f"the hub takes no quantiles of the target `{export.target}`", "target", hint)

    def check(self, log: DiagnosticLog) -> None:
        """All that shows before any fit."""
        data, export = self.data, self.export
        if not _MODEL_ID.fullmatch(export.name):
            message = "a hub would reject this `name`: it takes two parts of letters, digits and `_`, with one hyphen between"
            raise self._refusal(message, "name", 'write "team-model"')
        if not export.target.strip():
            raise self._refusal("`target` is empty", "target", 'write the hub\'s name for it, such as "wk inc flu hosp"')
        if not data.calendar.dated or data.calendar.length < 86400:
            message = "a hub's files are dated by the day, but this series is not"
            raise fault(Code.BAD_TIME, message, export.place, "give `series` a column of dates")
        if len(data.grid.key_frame.columns) != 1:
            message = "a hub's files need one key, which becomes `location`"
            raise fault(Code.BAD_VALUE, message, export.place, "write `series(.., by = [location])`")
        self.require_a_round()
        rounds = {steps: self._round(steps) for steps in data.test.origins if self.tasks}
        for steps, found in rounds.items():
            if found:
                self._require_allowed(*found, steps, data.test.horizon)
        if closed := [self._dates(steps, 1)[0] for steps, found in rounds.items() if not found]:
            log.add(Code.FIT_WARNING, f"the hub has no round on {listing(closed)}, so those origins get no file", export.place)

    def require_a_round(self) -> None:
        """The newest forecast is the one to be sent, so the hub must take it."""
        if found := self._round(self.data.end):
            self._require_allowed(*found, self.data.end, self.data.goal.horizon)
        elif self.tasks:
            raise self._no_round(self._dates(self.data.end, 1)[0])

    def files(self, drawn: Sequence[Sequence[Drawn]], levels: Levels, log: DiagnosticLog) -> dict[str, pd.DataFrame]:
        """`drawn` has, for each origin, the goal's own series and any totals."""
        files, lacking, model = {}, [], self.export.model.name
        for parts in drawn:
            steps = parts[0].origin.steps
            found = self._round(steps)
            if self.tasks and found is None:
                continue
            values = levels.pick(np.concatenate([part.origin.answers[model].given_quantiles for part in parts]), levels.scored)
            if not (self.data.history(steps)[0] % 1 > 0).any():
                values = values.round()
            wanted = np.concatenate([part.origin.wanted for part in parts])
            complete = wanted[:, None] & np.isfinite(values).all(axis=2)
            rows = self._rows(steps, found, "quantile", np.broadcast_to(levels.scored, values.shape), values, complete)
            if self.export.samples:
                paths = np.concatenate([part.paths[model][..., : self.export.samples] for part in parts])
                found = found and (found[0], self._task_of_samples(found[0]))
                samples = self._rows(steps, found, "sample", self._sample_numbers(found, paths.shape), paths, complete)
                rows = pd.concat([some.astype({"output_type_id": "str"}) for some in (rows, samples)], ignore_index=True)
            reference = self._dates(steps, 1)[0]
            files[f"model-output/{self.export.name}/{reference}-{self.export.name}.csv"] = rows
            if not complete[wanted].all():
                lacking.append(reference)
        if lacking:
            message = f"the hub files for {listing(lacking)} leave out forecasts that have no intervals"
            log.add(Code.FIT_WARNING, message, self.export.place)
        return files

    def _rows(
        self, steps: int, found: tuple[Round, ModelTask] | None, output_type: str, ids: Array, values: Array, complete: Array
    ) -> pd.DataFrame:
        """`ids` and `values` are [S, H, levels or samples], and `complete` marks the [S, H] to write."""
        series, ahead, number = np.nonzero(complete[..., None] & np.isfinite(values))
        reference, dates = self._dates(steps, values.shape[1])
        rows = {
            "reference_date": reference,
            "target": self.export.target,
            "horizon": self.export.first_horizon + ahead,
            "target_end_date": dates[ahead],
            "location": pd.array(self.data.every_key, "str").take(series),
        }
        if found:
            rows = self._in_the_hubs_columns(*found, rows)
            self._require_in_range(getattr(found[1].output_type, output_type).value, values[complete])
        output = {
            "output_type": output_type,
            "output_type_id": ids[series, ahead, number],
            "value": values[series, ahead, number],
        }
        return pd.DataFrame(rows | output)

    def _task_of_samples(self, one: Round) -> ModelTask:
        for task in one.model_tasks:
            if task.output_type.sample and self.export.target in task.targets:
                rules = task.output_type.sample.output_type_id_params
                least, most = rules.min_samples_per_task, rules.max_samples_per_task
                if not least <= (self.export.samples or 0) <= most:
                    count = f"{least:,}" if least == most else f"from {least:,} to {most:,}"
                    raise self._refusal(f"the hub takes {count} samples", "samples", f"write `samples = {least}`")
                return task
        raise self._refusal(f"the hub takes no samples of the target `{self.export.target}`", "samples", "leave `samples` out")

    @staticmethod
    def _sample_numbers(found: tuple[Round, ModelTask] | None, shape: tuple[int, ...]) -> Array:
        """A path has one number in all its rows, unless the hub wants each location's or horizon's samples numbered apart."""
        apart: Iterable[str] = ()
        if found and (sample := found[1].output_type.sample):
            named = sample.output_type_id_params.compound_taskid_set
            apart = found[1].task_ids if named is None else named
        series, horizon, count = shape
        distinct = (series if "location" in apart else 1, horizon if _OF_A_HORIZON & set(apart) else 1, count)
        return np.broadcast_to(1 + np.arange(np.prod(distinct)).reshape(distinct), shape)

    def _dates(self, steps: int, horizon: int) -> tuple[str, Array]:
        """The reference date, which is that of the hub's horizon 0, and the dates that an origin forecasts."""
        first = self.data.grid.start + steps
        times = self.data.calendar.times(np.array([first - self.export.first_horizon, *range(first, first + horizon)]))
        reference, *dates = np.datetime_as_string(times, "D")
        return str(reference), np.array(dates)

    def _round(self, steps: int) -> tuple[Round, ModelTask] | None:
        date = self._dates(steps, 1)[0]
        return next(((one, task) for one, task in self.tasks if date in _round_dates(one, task)), None)

    def _no_round(self, date: str) -> SpecError:
        dates = sorted({day for entry in self.tasks for day in _round_dates(*entry)})
        nearest = [*[day for day in dates if day < date][-1:], *[day for day in dates if day > date][:1]]
        hint = f"its nearest are {listing(nearest)}; check the series' last date and its weekday, and `first_horizon`"
        return self._refusal(f"the forecast's reference date would be {date}, on which the hub has no round", "tasks", hint)

    def _in_the_hubs_columns(self, one: Round, task: ModelTask, rows: dict[str, Any]) -> dict[str, Any]:
        """A file has every column of its round, and those that its own task does not use are empty."""
        ours = _COLUMNS | _OTHER_SPELLINGS | {one.round_id: "reference_date"}
        columns: dict[str, Any] = {}
        for name in dict.fromkeys(name for other in (task, *one.model_tasks) for name in other.task_ids):
            allowed = task.task_ids.get(name, Choices()).allowed
            if name in ours and allowed:
                columns[name] = rows[ours[name]]
            elif len(allowed) <= 1:
                columns[name] = allowed[0] if allowed else None
            else:
                hint = f"an export knows {listing(_COLUMNS)}; leave out `tasks`, and add that column to its files"
                raise self._refusal(f"the hub wants a column `{name}`, which this export cannot fill", "tasks", hint)
        return columns

    def _require_allowed(self, one: Round, task: ModelTask, steps: int, horizon: int) -> None:
        reference, dates = self._dates(steps, horizon)
        ours = {
            "reference_date": [reference],
            "target": [self.export.target],
            "horizon": range(self.export.first_horizon, self.export.first_horizon + horizon),
            "target_end_date": dates,
            "location": self.data.every_key,
        }
        hints = {"horizon": "change `horizon` or `first_horizon`", "location": "`filter` the rows, or give them the hub's codes"}
        for sent_to in (task, self._task_of_samples(one)) if self.export.samples else (task,):
            for name, values in self._in_the_hubs_columns(one, sent_to, ours).items():
                if any(values is own for own in ours.values()):
                    self._require_among(name, values, sent_to.task_ids[name], hints.get(name))
        assert task.output_type.quantile is not None
        levels = task.output_type.quantile.output_type_id
        hint = f"write `levels = [{', '.join(map(str, sorted(levels.required or levels.allowed)))}]`"
        self._require_among("quantile level", self.export.levels, levels, hint)

    def _require_among(self, noun: str, values: Iterable[Any], choices: Choices, hint: str | None) -> None:
        ours, allowed = [str(value) for value in values], [str(value) for value in choices.allowed]
        if unknown := [value for value in ours if value not in allowed]:
            raise self._refusal(f"the hub has no {noun} {listing(unknown)}: it has {listing(allowed)}", "tasks", hint)
        if lacking := [str(value) for value in choices.required or () if str(value) not in ours and noun in _ALL_IN_ONE_FILE]:
            raise self._refusal(f"the hub requires the {noun} {listing(lacking)}", "tasks", hint)

    def _require_in_range(self, allowed: Range, values: Array) -> None:
        low, high = allowed.minimum, allowed.maximum
        if len(outside := values[(values < low) | (values > high)]):
            message = f"the hub takes values from {low:g} to {high:g}, and a forecast is {outside[0]:g}"
            raise self._refusal(message, "tasks", "check the target's unit, or give the goal `bounds`")

    def _refusal(self, message: str, setting: str, hint: str | None) -> SpecError:
        return fault(Code.BAD_VALUE, message, self.export.place_of(setting), hint)


def _round_dates(one: Round, task: ModelTask) -> list[str]:
    if not one.round_id_from_variable:
        return [one.round_id]
    return [str(date) for date in task.task_ids.get(one.round_id, Choices()).allowed]
