"""What a regressor sees: rows of inputs, each with its targets. A plain table is one series of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from epidsl.common.arrays import Array, Axes
from epidsl.language.ir.kinds import Task
from epidsl.views.base import View

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(View):
    binary: bool = False
    """The target is 0 or 1, and a prediction is the chance of 1."""
    validation: Bool[Array, "S T"] | None = None
    """The rows that may stop training or choose settings, but not be trained on."""
    refit: bool = False
    """Once the `validation` rows have made their choices, they are trained on too."""
    dates: Int[Array, "S T 2"] | None = None
    """In a plain table whose rows are dated: the series that each row continues, and its place among the table's times."""

    def moments(self) -> Int[Array, "S T 2"] | None:
        return super().moments() if self.ordered else self.dates

    @property
    def task(self) -> Task:
        return "classify" if self.binary else "regress"

    @property
    def statistic_axes(self) -> Axes:
        """One statistic serves all the rows, so that a new series can be predicted."""
        return (0, 1)

    @property
    def training_target(self) -> Float[Array, "S T K"]:
        """The target without its validation rows, unless this is the `refit`."""
        return self.target if self.validation is None or self.refit else np.where(self.validation[..., None], np.nan, self.target)

    def refitting(self, on: bool = True) -> Self:
        """With `refit` set, here and in the borrowed rows, which may hold the same validation rows."""
        return self.but(refit=on, others={name: other.refitting(on) for name, other in self.others.items()})

    def until(self, steps: int) -> Self:
        """Only the first `steps`."""
        return self.but(
            target=self.target[:, :steps],
            inputs={name: values[:, :steps] for name, values in self.inputs.items()},
            phase=None if self.phase is None else self.phase[:steps],
            others={name: other.until(self._visible(other, steps)) for name, other in self.others.items()},
            **self._masks_of(slice(None), slice(steps)),
        )

    def hiding(self, rows: Bool[Array, "S T"]) -> Self:
        """Without the targets and inputs of `rows`, here and where its own table is borrowed."""
        others = {name: other.hiding(rows) if other.own else other for name, other in self.others.items()}
        inputs = {name: np.where(rows, np.nan, values) for name, values in self.inputs.items()}
        validation = None if self.validation is None else self.validation & ~rows
        target = np.where(rows[..., None], np.nan, self.target)
        return self.but(target=target, inputs=inputs, validation=validation, others=others)

    def blind(self) -> Self:
        """The inputs alone, which is all that a regressor predicts from."""
        return self.but(target=np.full(self.target.shape, np.nan), validation=None)

    def _masks_of(self, series: Array | slice, steps: slice) -> dict[str, Array | None]:
        masks = {"validation": self.validation, "dates": self.dates}
        return {name: None if values is None else values[series, steps] for name, values in masks.items()}

    def _own_facts(self) -> object:
        return self.refit
