"""600 fits of a 5-8-1 network to 26 rows, from a GA or MEA start, with 100 epochs of LM. The data are invented."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

FITS = 600


def spec(start: str) -> str:
    return f"""
data d = read("rows.csv")

model net = bp {{
  inputs = a..e
  hidden = [8]
  activation = logsig
  output = tansig
  scale = minmax(-1, 1)
  init = {start}
  train = levenberg(epochs = 100)
}}

goal g = regress(target = d.y, models = [net], test = none, repeats = {FITS})
"""


def prepare(folder: Path) -> None:
    draw = np.random.default_rng(0)
    rows = pd.DataFrame(draw.uniform(size=(26, 5)), columns=list("abcde"))
    rows.assign(y=np.sin(3 * rows.a) + rows.b * rows.c + draw.normal(0, 0.1, 26)).to_csv(folder / "rows.csv", index=False)


def scaled(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    values = pd.read_csv(folder / "rows.csv").to_numpy()
    values = 2 * (values - values.min(axis=0)) / np.ptp(values, axis=0) - 1
    return values[:, :5], values[:, 5]
