"""Whether a model's test errors differ from the baseline's by more than chance."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from epidsl.evidence.sheet import Sheet
from epidsl.view import Array

LEAST_POINTS = 8
ALPHA = 0.05


@dataclass(frozen=True)
class Comparison:
    unit: str
    """What counts as one test point."""
    n: int
    difference: float
    """The model's mean loss minus the baseline's."""
    statistic: float
    p_value: float

    @property
    def verdict(self) -> str:
        if self.n < LEAST_POINTS:
            return "too few test points to tell"
        return "no clear difference" if not self.p_value < ALPHA else "better" if self.difference < 0 else "worse"


def diebold_mariano(differences: Array, horizon: int) -> tuple[float, float]:
    """The statistic with Harvey's correction, and its two-sided p-value, for losses that overlap by `horizon` - 1."""
    from scipy.special import stdtr

    n, centred = len(differences), differences - differences.mean()
    variance = sum((2 if lag else 1) * (centred[lag:] @ centred[: n - lag]) for lag in range(horizon)) / n**2
    if variance <= 0 and horizon > 1:
        return diebold_mariano(differences, 1)
    if variance <= 0:
        return (np.nan, 1.0) if not differences.any() else (math.copysign(np.inf, differences[0]), 0.0)
    statistic = differences.mean() / np.sqrt(variance) * np.sqrt((n + 1 - 2 * horizon + horizon * (horizon - 1) / n) / n)
    return float(statistic), float(2 * stdtr(n - 1, -abs(statistic)))


def compare(sheet: Sheet, rows: Array, differences: Array, forecast: bool) -> Comparison:
    """Errors that share an origin, or a date, are not independent, so they are averaged into one point."""
    origins, step, series = np.unique(sheet.origin[rows]), sheet.step[rows], sheet.series[rows]
    held_out_series = not forecast and sheet.grid.layout is not None and (origins < 0).all()
    if held_out_series or (forecast and len(origins) == 1 and len(np.unique(series)) > 1):
        unit, group, overlap = "series", series, 1
    elif forecast:
        spacing = np.diff(origins).min(initial=1 << 30)
        unit, group, overlap = "origin", sheet.origin[rows], math.ceil((step - sheet.origin[rows]).max() / spacing)
    else:
        unit, group = "time" if sheet.grid.layout else "row", step
        overlap = round(len(np.unique(step)) ** (1 / 3)) if sheet.grid.layout else 1
    group = np.unique(group, return_inverse=True)[1]
    points = np.bincount(group, differences) / np.bincount(group)
    test = diebold_mariano(points, min(overlap, len(points) // 2)) if len(points) >= LEAST_POINTS else (np.nan, np.nan)
    return Comparison(unit, len(points), float(differences.mean()), *test)
