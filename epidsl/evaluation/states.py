"""The table `states`: the compartments, flows and other changing lines of each final fit of `equations`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from epidsl.lowering.grid import PanelGrid
from epidsl.models.summary import Summary


def states(grid: PanelGrid, final: Mapping[str, Summary]) -> pd.DataFrame:
    frames = []
    for model, summary in final.items():
        for curve in (curve for curve in summary.curves if curve.kind == "states"):
            own = pd.DataFrame(curve.columns)
            keys = grid.key_frame.take(np.full(len(own), curve.series or 0)).reset_index(drop=True)
            time = grid.times(own.pop("calendar_step").to_numpy() - grid.start).rename("time")
            frames.append(
                pd.concat(
                    [pd.Series(model, own.index, name="model"), keys, time, own.assign(name=curve.part + own["name"])], axis=1
                )
            )
    if not frames:
        return pd.DataFrame(columns=["model", *grid.key_frame.columns, "time", "name", "predicted"])
    return pd.concat(frames, ignore_index=True)
