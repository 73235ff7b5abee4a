"""16 seeds of an LSTM of 32 units, for 480 steps of 64 rows. The data are invented."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

SEEDS, ROWS, EPOCHS, BATCH, RATE = 16, 512, 60, 64, 0.01


def spec(window: int) -> str:
    return f"""
data d = read("sequence.csv") |> series(time = t)

model net = lstm {{
  lags = {window - 1}
  inputs = [x]
  hidden = [32]
  train = adam(rate = {RATE}, epochs = {EPOCHS}, batch = {BATCH}, decay = 0, holdout = 0)
}}

goal g = regress(target = d.y, models = [net], test = none, repeats = {SEEDS})
"""


def prepare(folder: Path) -> None:
    draw = np.random.default_rng(0)
    x = pd.Series(draw.normal(size=ROWS))
    y = np.tanh(x.rolling(6, min_periods=1).sum()) + x.shift(2, fill_value=0) ** 2 / 4 + draw.normal(0, 0.2, ROWS)
    pd.DataFrame({"t": range(ROWS), "x": x, "y": y}).to_csv(folder / "sequence.csv", index=False)
