"""Submission files in the hubverse format."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, Record, fault, listing
from epidsl.evidence.metrics import Levels
from epidsl.goals.forecast.finishing import Origin
from epidsl.models.base import LEVELS
from epidsl.plan.forecast import ForecastPlan


def require_exportable(plan: ForecastPlan) -> None:
    if plan.goal.export is None:
        return
    place = plan.goal.place_of("export")
    if not plan.calendar.dated or plan.calendar.length < 86400:
        raise fault(
            Code.BAD_TIME, "a hub's files are dated by the day, but this series is not", place, "give `series` a column of dates"
        )
    if len(plan.grid.key_frame.columns) != 1:
        raise fault(
            Code.BAD_VALUE, "a hub's files need one key, which becomes `location`", place, "write `series(.., by = [location])`"
        )


def hub_files(plan: ForecastPlan, origins: Sequence[Origin], levels: Levels, record: Record) -> dict[str, pd.DataFrame]:
    if (export := plan.goal.export) is None:
        return {}
    files, lacking = {}, []
    for origin in origins:
        counts = not (plan.history(origin.steps)[0] % 1 > 0).any()
        values = levels.pick(origin.answers[export.model.name].quantiles, LEVELS)
        dates = np.datetime_as_string(plan.calendar.times(plan.grid.start + origin.steps + np.arange(values.shape[1])), "D")
        whole = origin.wanted[:, None] & np.isfinite(values).all(axis=2)
        lacking += [dates[0]] * (not whole[origin.wanted].all())
        series, ahead, level = np.nonzero(np.broadcast_to(whole[..., None], values.shape))
        files[f"model-output/{export.name}/{dates[0]}-{export.name}.csv"] = pd.DataFrame(
            {
                "reference_date": dates[0],
                "target": export.target,
                "horizon": export.first_horizon + ahead,
                "target_end_date": dates[ahead],
                "location": plan.grid.key_frame.iloc[:, 0].array.take(series),
                "output_type": "quantile",
                "output_type_id": LEVELS[level],
                "value": (values.round() if counts else values)[series, ahead, level],
            }
        )
    if lacking:
        record.add(
            Code.FIT_WARNING, f"the hub files for {listing(lacking)} leave out forecasts that have no intervals", export.place
        )
    return files
