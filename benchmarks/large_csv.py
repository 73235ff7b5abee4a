"""Reading and summarizing a large CSV file, beside plain pandas. The data are invented."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

SPEC = """
data weekly = read("large.csv")
  |> filter(age >= 18)
  |> summarize(by = [county, day], cases = sum(cases), rate = mean(rate))

goal totals = save(weekly)
"""


def prepare(folder: Path, rows: int = 5_000_000) -> None:
    draw = np.random.default_rng(0)
    columns = {
        "day": pd.Categorical.from_codes(draw.integers(100, size=rows), pd.date_range("2020-01-06", periods=100, freq="7D")),
        "county": pd.Categorical.from_codes(draw.integers(500, size=rows), [f"County {number}" for number in range(500)]),
        "age": draw.integers(100, size=rows),
        "cases": draw.poisson(20, rows),
        "rate": draw.gamma(2, 5, rows).round(4),
    }
    pd.DataFrame(columns).to_csv(folder / "large.csv", index=False)


def peer(folder: Path) -> float:
    """The total of the cases, as a check that both sides did the same work."""
    frame = pd.read_csv(folder / "large.csv")
    totals = frame[frame.age >= 18].groupby(["county", "day"], as_index=False).agg(cases=("cases", "sum"), rate=("rate", "mean"))
    totals.to_csv(folder / "totals.csv", index=False)
    return float(totals.cases.sum())
