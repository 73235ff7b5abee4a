"""What a fit tells people: its parameters, curves, warnings and failures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from epidsl.common.arrays import Array
from epidsl.views.base import View

Role = Literal["", "input", "choice", "score", "tuned", "grey", "headline"]
"""What a parameter is, which its name cannot say, since users name their own columns.

`input` is a coefficient named after its input; `choice` an input that was kept or dropped; `score` an input's rank; `tuned` a
value that `tune` chose; `grey` a coefficient or check of a grey model; `headline` what is worth listing for each series.
"""


@dataclass(frozen=True)
class Parameter:
    name: str
    values: Any
    """One number or text for each of `series`."""
    series: Any = None
    """Positions in the view. None when one value, the only one in `values`, holds for all of them."""
    role: Role = ""
    member: str = ""
    """The start of `name` that says which member of a hybrid or an ensemble it is from, as in "correction."."""


@dataclass(frozen=True)
class Estimates:
    """Rows of the table `estimates`. Each array has one entry for each row, and a column that does not apply is None."""

    term: Sequence[str]
    estimate: Array
    se: Array
    lower: Array
    upper: Array
    """With `lower`, the 95% interval."""
    p_value: Array | None = None
    ratio: Array | None = None
    """exp(estimate), under a log or logit link."""
    r_hat: Array | None = None
    ess: Array | None = None
    series: Array | int | None = None
    """The position in the view of each row's series, or of the one series of all rows. None for a fit that all series share."""
    member: str = ""
    """Which member of a hybrid or an ensemble it is from, as in "correction."."""


@dataclass(frozen=True)
class Curve:
    """Columns of equal length for the report, such as a training history."""

    kind: str
    columns: dict[str, Any]
    series: int | None = None
    part: str = ""
    """Which member of a hybrid or an ensemble it is from, as in "correction."."""


@dataclass(frozen=True)
class Autocorrelation:
    """Of one target's innovations, for each series. A series that cannot be tested has no `lags`."""

    values: Array
    """[S, L], at lags 1 to L."""
    pairs: Array
    """[S, L]: how many pairs of innovations lie that far apart."""
    count: Array
    """[S]: the innovations."""
    lags: Array
    """[S]: how many lags a test should cover."""
    parameters: Array
    """[S]: the fitted autoregressive, moving-average and smoothing parameters."""


@dataclass
class Summary:
    parameters: list[Parameter] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)
    """Why each series that has no fit has none."""
    curves: list[Curve] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    before_peak: set[int] = field(default_factory=set)
    """The series that a warp was fitted to before they had peaked, whose forecasts are far less sure."""
    grey_fits: dict[str, Array] = field(default_factory=dict)
    """[S, T]: each grey model's fitted values, by its `member`, so that it can be graded once transforms are inverted."""
    autocorrelation: dict[str, Autocorrelation] = field(default_factory=dict)
    """For each target of a final fit over time."""
    estimates: list[Estimates] = field(default_factory=list)
    """Only those of a final fit are read."""

    def add(self, other: Summary, prefix: str = "") -> Summary:
        """Takes in a member's summary, with `prefix` before its names."""
        self.parameters += [replace(one, name=prefix + one.name, member=prefix + one.member) for one in other.parameters]
        self.failures = other.failures | self.failures
        self.curves += [replace(curve, part=prefix + curve.part) for curve in other.curves]
        self.estimates += [replace(one, member=prefix + one.member) for one in other.estimates]
        self.warnings += other.warnings
        self.before_peak |= other.before_peak
        self.grey_fits |= {prefix + member: fitted for member, fitted in other.grey_fits.items()}
        return self


def facts(**values: Any) -> list[Parameter]:
    """Parameters that hold for the whole view."""
    return [Parameter(name, [value]) for name, value in values.items()]


def for_each_series(view: View, role: Role = "", **values: Array) -> list[Parameter]:
    return [Parameter(name, np.asarray(value), np.arange(view.series), role) for name, value in values.items()]
