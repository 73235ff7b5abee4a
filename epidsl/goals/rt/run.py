"""Estimates R in each series, and makes the table of estimates."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.diagnostics import Code, listing
from epidsl.common.quantiles import quantile_column
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.rt import methods
from epidsl.goals.rt.findings import FEW_CASES, findings, weighed_periods
from epidsl.goals.rt.plan import Incidence
from epidsl.language.ir.sweeps import GoalName
from epidsl.language.ir.transmission import Cori, Rt
from epidsl.models.renewal.timing import growth_rate, mean_days

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array

_NOWCAST_PATHS = 100
_SHOWN = {"low": 0.025, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "high": 0.975}
"""The quantiles that the report needs, whichever the goal asks for."""


def run(lowered: Lowered[Rt, Incidence], context: Context) -> GoalResult:
    goal, incidence = lowered.goal, lowered.data
    paths = _paths(goal, incidence, context)
    usable = np.flatnonzero(incidence.usable).tolist()
    rows = pd.concat([_rows(goal, incidence, series, paths) for series in usable], ignore_index=True)
    rows["time"] = incidence.grid.times(rows["step"].to_numpy())
    if unsettled := rows.loc[~rows["converged"], "name"].unique().tolist():
        where = f" for {listing(unsettled)}" if any(unsettled) else ""
        hint = "look for counts that are far out of line, such as a backlog reported at once"
        context.log.add(Code.FIT_WARNING, f"the estimate of R did not converge{where}", goal.place_of("target"), hint)
    estimated = rows[rows["mean"].notna()].reset_index(drop=True)
    keys = incidence.grid.key_frame.iloc[estimated["series"]].reset_index(drop=True)
    written = [
        "time",
        "mean",
        *map(quantile_column, sorted(goal.quantiles)),
        "above_1",
        "growth",
        "doubling",
        "few_cases",
        "partial",
    ]
    tables = {"estimates": pd.concat([keys, estimated[written]], axis=1)}
    return GoalResult(goal, tables, list(findings(goal, incidence, estimated)), {"rows": rows}, keys=tuple(keys))


def _paths(goal: Rt, incidence: Incidence, context: Context) -> Float[Array, "P S T"]:
    """The counts, or draws of what they will be once all reports are in."""
    if not isinstance(goal.target, GoalName):
        return incidence.counts[None]
    from epidsl.goals.nowcast.paths import completed_paths

    drawn = completed_paths(context.results[goal.target.goal], context.tables, _NOWCAST_PATHS, goal.seed).values
    return np.maximum(np.where(np.isfinite(drawn), drawn, incidence.counts), 0)


def _rows(goal: Rt, incidence: Incidence, series: int, paths: Float[Array, "P S T"]) -> pd.DataFrame:
    """A row for each period of one series, also where it has no estimate."""
    span, timing = incidence.span(series), incidence.timing
    counts, imported = paths[:, series, span], incidence.imported[series, span]
    quantiles = _SHOWN | {quantile_column(level): level for level in goal.quantiles}
    levels, periods = np.array(list(quantiles.values())), counts.shape[1]
    # Seeded by its own keys, a series gets the same estimate whichever others stand beside it.
    random = np.random.default_rng([goal.seed, zlib.crc32(incidence.grid.keys[series].encode())])
    delay = mean_days(timing.delay)
    if isinstance(goal.method, Cori):
        estimate = methods.cori(goal.method, goal.generation, round(delay), counts, imported, levels, random)
        partial = np.zeros(periods, bool)
    else:
        estimate = methods.renewal(timing, counts, imported, levels, random)
        # The days from the middle of each period to the end of the data.
        waited = np.arange(periods)[::-1] * timing.days + timing.days // 2
        partial = timing.delay.cumsum()[np.minimum(waited, len(timing.delay) - 1)] < 0.5

    found = pd.DataFrame(estimate.quantiles, columns=list(quantiles)).assign(mean=estimate.mean, above_1=estimate.above_1)
    growth = pd.Series(growth_rate(found["median"].to_numpy(), timing.generation))
    found = found.assign(growth=growth, doubling=np.log(2) / growth.where(growth != 0))
    recent_cases = methods.trailing_sums(np.nan_to_num(counts.mean(axis=0)), weighed_periods(goal, timing))
    counted_in = np.minimum(np.arange(periods) + round(delay / timing.days), periods - 1)
    low, middle, high = np.quantile(counts, [0.025, 0.5, 0.975], axis=0)
    rows = found.set_axis(found.index + estimate.first).reindex(range(periods))
    return rows.assign(
        series=series,
        name=incidence.names[series],
        step=np.arange(span.start, span.stop),
        few_cases=recent_cases[counted_in] < FEW_CASES,
        partial=partial,
        converged=estimate.converged,
        reported=incidence.counts[series, span],
        nowcast_low=low,
        nowcast=middle,
        nowcast_high=high,
    )
