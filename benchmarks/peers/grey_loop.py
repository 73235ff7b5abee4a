"""The same backtest and final forecast as a loop over the greytheory package. It makes no intervals and no report."""

from __future__ import annotations

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from greytheory import GM11

from benchmarks.panels import HORIZON, ORIGINS, YEARS

_ENDS = [*range(YEARS - HORIZON - ORIGINS + 1, YEARS - HORIZON + 1), YEARS]


def _forecasts(cases: np.ndarray) -> list[np.ndarray]:
    return [GM11().fit(cases[:end]).predict(HORIZON) for end in _ENDS]


def peer(folder: Path) -> float:
    cases = pd.read_csv(folder / "yearly.csv").pivot(index="place", columns="year", values="cases").to_numpy(float)
    with ProcessPoolExecutor(2) as pool:
        forecasts = np.array(list(pool.map(_forecasts, cases, chunksize=500)))
    pd.DataFrame(forecasts.reshape(len(cases), -1)).to_csv(folder / "forecasts.csv")
    return float(np.abs(forecasts[:, :-1] - np.stack([cases[:, end : end + HORIZON] for end in _ENDS[:-1]], axis=1)).mean())
