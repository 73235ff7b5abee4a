"""All that one fit may see. A view's methods can only hide more, which is what keeps the future from leaking."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from epidsl.common.arrays import Array, last_true
from epidsl.language.ir.kinds import Task

KEY_SEPARATOR = "\x1f"


def shown_key(key: str) -> str:
    """One of `View.keys`, for a person to read."""
    return key.replace(KEY_SEPARATOR, ", ")


if TYPE_CHECKING:
    from epidsl.calendars.base import Calendar


@dataclass(frozen=True, eq=False)
class View:
    """S series of T steps, with NaN wherever a value is hidden or missing. A plain table is one series of rows.

    In `forecast` the last of the T steps is the origin, and inputs run `horizon` steps further, NaN there unless `known`.
    """

    task: Task
    targets: tuple[str, ...]
    target: Array
    """[S, T, K], for the K `targets`. Only `regress` has more than one."""
    keys: tuple[str, ...]
    """Each series' keys as one text, which seeds its fits."""
    inputs: Mapping[str, Array] = field(default_factory=dict)
    """[S, T + horizon] for each expression that the model uses, by its `label`."""
    known: frozenset[str] = frozenset()
    ordered: bool = True
    """Whether the steps are times. The rows of a plain table are not."""
    start: int = 0
    """The first step's number on the table's calendar."""
    calendar: Calendar | None = None
    period: int | None = None
    phase: Array = None
    """[T + horizon]: each step's position in the seasonal cycle, from 0 to 1, if there is a `period`."""
    horizon: int = 0
    validation: Array = None
    """[S, T], true for rows that may stop training or choose settings, but not be trained on."""
    refit: bool = False
    """Once the `validation` rows have made their choices, they are trained on too."""
    wanted: Array = None
    """[S], false for series whose forecast will not be read, so that a costly model can skip them."""
    others: Mapping[str, View] = field(default_factory=dict)
    """Each `learn_from` or `reference` column, by its node's digest, cut at the origin's date."""
    borrowed: bool = False
    """This is one of another view's `others`."""
    own: bool = False
    """In one of `others`: it comes from the goal's own table, so an equal key is the same series."""
    ranges: Mapping[str, Mapping[str, tuple[float, float]]] = field(default_factory=dict)
    """For each `within`, by its node's digest, the low and high of each named input."""

    @property
    def series(self) -> int:
        return len(self.keys)

    @property
    def steps(self) -> int:
        return int(self.target.shape[1])

    @property
    def input_steps(self) -> int:
        return self.steps + self.horizon

    @property
    def is_wanted(self) -> Array:
        return np.ones(self.series, bool) if self.wanted is None else self.wanted

    @property
    def y(self) -> Array:
        """[S, T]: the only target."""
        return self.target[..., 0]

    @property
    def training_target(self) -> Array:
        """The target without its validation rows, unless this is the `refit`."""
        return self.target if self.validation is None or self.refit else np.where(self.validation[..., None], np.nan, self.target)

    @cached_property
    def last(self) -> Array:
        """[S]: each series' last step with a target, or -1."""
        return last_true(np.isfinite(self.target).any(axis=2))

    def but(self, **changes: Any) -> View:
        """The same rows with values derived from these, such as a transformed target."""
        return replace(self, **changes)

    def only(self, series: Sequence[int]) -> View:
        rows = list(series)
        return self._indexed(lambda values: values[np.asarray(rows, int)]).but(keys=tuple(self.keys[row] for row in rows))

    def since(self, step: int) -> View:
        """Without the steps before `step`."""
        later = self._indexed(lambda values: values[:, step:] if values.ndim > 1 else values)
        return later.but(start=self.start + step, phase=None if self.phase is None else self.phase[step:])

    def until(self, steps: int, horizon: int) -> View:
        """The view from an earlier origin, after the first `steps`. `steps + horizon` must be within this view's reach."""
        end = steps + horizon
        future = np.arange(end) >= steps
        inputs = {n: x[:, :end] if n in self.known else np.where(future, np.nan, x[:, :end]) for n, x in self.inputs.items()}
        return self.but(
            target=self.target[:, :steps],
            inputs=inputs,
            horizon=horizon,
            phase=None if self.phase is None else self.phase[:end],
            validation=None if self.validation is None else self.validation[:, :steps],
            others={name: other.until(self._visible(other, steps), 0) for name, other in self.others.items()},
        )

    def _visible(self, other: View, steps: int) -> int:
        """How many steps of a borrowed view are over by the end of this view's first `steps`."""
        if self.calendar is None or other.calendar is None:
            return other.steps
        last = other.calendar.last_visible(self.calendar, self.start + steps - 1)
        return min(max(last - other.start + 1, 0), other.steps)

    def hiding(self, rows: Array) -> View:
        """Without the targets and inputs of `rows`, a mask of [S, T], here and where its own table is borrowed."""
        others = {name: other.hiding(rows) if other.own else other for name, other in self.others.items()}
        inputs = {name: np.where(rows, np.nan, values) for name, values in self.inputs.items()}
        validation = None if self.validation is None else self.validation & ~rows
        target = np.where(rows[..., None], np.nan, self.target)
        return self.but(target=target, inputs=inputs, validation=validation, others=others)

    def blind(self) -> View:
        """The inputs alone, which is all that `regress` and `classify` predict from."""
        return self.but(target=np.full(self.target.shape, np.nan), validation=None)

    def _indexed(self, pick: Callable[[Array], Array]) -> View:
        masks = {name: None if (mask := getattr(self, name)) is None else pick(mask) for name in ("validation", "wanted")}
        return self.but(target=pick(self.target), inputs={name: pick(values) for name, values in self.inputs.items()}, **masks)

    @cached_property
    def digest(self) -> str:
        """A hash of everything in the view, the same in every process."""
        others = [(name, other.digest) for name, other in self.others.items()]
        facts = (self.task, self.targets, self.keys, list(self.inputs), sorted(self.known), self.ordered, self.start, self.period)
        digest = hashlib.blake2b(
            repr((facts, self.horizon, self.refit, self.borrowed, self.own, self.ranges, others)).encode(), digest_size=16
        )
        for values in (self.target, self.phase, self.validation, self.wanted, *self.inputs.values()):
            digest.update(b"-" if values is None else repr(values.shape).encode() + values.tobytes())
        return digest.hexdigest()
