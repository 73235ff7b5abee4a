"""The table `residuals`: whether a model has left a pattern in its own innovations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.evaluation.frames import Described
from epidsl.lowering.grid import PanelGrid
from epidsl.models.base import Autocorrelation


def ljung_box(found: Autocorrelation) -> tuple[Array, Array, Array]:
    """Each series' statistic, degrees of freedom and p-value (Ljung and Box, Biometrika 1978).

    Q = n (n + 2) Σ r[k]² / (n - k) over h lags, against χ² on h less the fitted parameters. With gaps, the number of pairs
    at lag k stands for n - k.
    """
    from scipy.special import chdtrc

    covered = np.arange(found.values.shape[1]) < found.lags[:, None]
    statistic = found.count * (found.count + 2) * np.sum(found.values**2 / arrays.or_one(found.pairs), axis=1, where=covered)
    freedom = np.count_nonzero(covered & (found.pairs > 0), axis=1) - found.parameters
    return statistic, freedom, chdtrc(np.where(freedom > 0, freedom, np.nan), statistic)


def _tested(grid: PanelGrid, fit: Described) -> Iterator[tuple[pd.DataFrame, Autocorrelation]]:
    """For each model and target, a row for each series that could be tested, indexed by its position."""
    origin = grid.times(np.array([fit.origin]))[0] if isinstance(fit.origin, int) else fit.origin
    for model, description in sorted(fit.models.items()):
        for target, found in description.autocorrelation.items():
            statistic, freedom, p_value = ljung_box(found)
            series = np.setdiff1d(np.flatnonzero(freedom > 0), list(description.failures)).astype(int)
            columns = {
                "model": model,
                **{name: values.array.take(series) for name, values in grid.key_frame.items()},
                **({"target": target} if len(description.autocorrelation) > 1 else {}),
                "origin": origin,
                "test": "ljung_box",
                "statistic": statistic[series],
                "df": freedom[series],
                "p_value": p_value[series],
            }
            yield pd.DataFrame(columns, index=series), found


def residuals(grid: PanelGrid, fits: Sequence[Described]) -> pd.DataFrame:
    """One row for each model and series of the fits that carry an autocorrelation. Several targets add the column `target`."""
    parts = [rows for fit in fits for rows, _ in _tested(grid, fit)]
    if not parts:
        return pd.DataFrame(columns=["model", *grid.key_frame, "origin", "test", "statistic", "df", "p_value"])
    return pd.concat(parts, ignore_index=True)


def autocorrelations(grid: PanelGrid, fits: Sequence[Described]) -> pd.DataFrame:
    """For each row of `residuals`: the number `n` of innovations, and an array of their `autocorrelation` at the tested lags."""
    rows = [
        (found.count[series], found.values[series, : found.lags[series]])
        for fit in fits
        for tested, found in _tested(grid, fit)
        for series in tested.index
    ]
    return pd.DataFrame(rows, columns=["n", "autocorrelation"])
