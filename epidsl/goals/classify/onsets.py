"""The times at which a series' probability rises through the threshold."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.evaluation.prediction_rows import PredictionRows

QUIET_STEPS = 3
"""An episode is over after this many steps below the threshold, or at once below half of it. A shorter dip is a flicker."""


def episode_starts(probability: Array, threshold: float) -> Array:
    """The positions, in one series' probabilities in time order, at which an episode begins."""
    above = np.flatnonzero(probability >= threshold)
    clearly_below = np.cumsum(probability < threshold / 2)[above]
    after_a_lull = (np.diff(above) > QUIET_STEPS) | (np.diff(clearly_below) > 0)
    return np.concatenate([above[:1], above[1:][after_a_lull]])


def onsets(predictions: PredictionRows, model: str, threshold: float) -> pd.DataFrame:
    """A row for each episode, with the table's own columns at that time, and one for each series without an episode."""
    grid, probability = predictions.grid, predictions.answers[model].predicted
    assert grid.layout is not None
    found: list[tuple[int, int, str]] = []
    in_order = np.lexsort((predictions.step, predictions.series))
    for rows in np.split(in_order, np.flatnonzero(np.diff(predictions.series[in_order])) + 1) if len(in_order) else ():
        series, predicted = int(predictions.series[rows[0]]), rows[np.isfinite(probability[rows])]
        starts = episode_starts(probability[predicted], threshold)
        # An episode that is under way at the first prediction began at a time that nobody saw.
        found += [(series, predicted[start], "onset") if start else (series, -1, "already above") for start in starts]
        if not len(starts):
            found.append((series, -1, "never" if len(predicted) else "not predicted"))
    table = pd.DataFrame(found, columns=["series", "row", "status"]).astype({"series": int, "row": int})
    dated = table[table["row"] >= 0]
    step = predictions.step[dated["row"]]
    conditions = grid.table.frame.take(grid.rows[dated["series"], step]).set_axis(dated.index)
    conditions = conditions.drop(columns=[grid.layout.time, *grid.layout.keys, "model", "part"], errors="ignore")
    conditions = conditions.rename(columns={"status": "status_at_onset"})
    conditions = conditions.assign(time=grid.times(step).set_axis(dated.index), predicted=probability[dated["row"]])
    keys = grid.key_frame.iloc[table["series"]].set_axis(table.index)
    return pd.concat([keys, conditions.reindex(table.index)], axis=1).assign(
        model=model, part=predictions.part, status=table["status"]
    )
