"""Ranks a synthetic season of a forecast hub: `python -m benchmarks.hub_season` prints the time and the peak memory."""

from __future__ import annotations

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy.special import ndtri

from epidsl.forecasts.base import LEVELS

TEAMS, ROUNDS, LOCATIONS, HORIZONS, EARLIER_WEEKS = 40, 30, 53, 4, 80
SPEC = f"""data flu = read("truth.csv") |> series(time = date, by = [location])
model hub = submitted(read("model-output/*/*.csv"), target = "wk inc flu hosp")
goal season = forecast(target = flu.value, models = [hub], horizon = {HORIZONS}, quantiles = {LEVELS.tolist()})
"""


def write_season(folder: Path) -> int:
    """Each team errs by more than the one before, and skips some rounds and locations. Returns the number of rows."""
    draw, count = np.random.default_rng(0), 0
    weeks = pd.date_range("2022-05-07", periods=EARLIER_WEEKS + ROUNDS + HORIZONS, freq="7D").strftime("%Y-%m-%d").to_numpy(str)
    locations = np.array([f"{number:02}" for number in range(1, LOCATIONS)] + ["US"])
    expected = np.outer(draw.lognormal(5, 1, LOCATIONS), 1.2 + np.sin(np.arange(len(weeks)) / 8.3))
    truth = pd.DataFrame(draw.poisson(expected), pd.Index(locations, name="location"), pd.Index(weeks, name="date"))
    truth.stack().rename("value").to_csv(folder / "truth.csv")
    for team in range(TEAMS):
        name, spread = f"team{team:02}-model", 0.1 + team / 100
        (folder / "model-output" / name).mkdir(parents=True)
        covered = np.flatnonzero(draw.random(LOCATIONS) < 0.95)
        place, horizon, level = (axis.ravel() for axis in np.meshgrid(covered, range(HORIZONS), LEVELS, indexing="ij"))
        for week in EARLIER_WEEKS + np.flatnonzero(draw.random(ROUNDS) < 0.92):
            error = draw.standard_normal(LOCATIONS)[place]
            rows = {
                "reference_date": np.full(len(place), weeks[week]),
                "target": np.full(len(place), "wk inc flu hosp"),
                "horizon": horizon,
                "target_end_date": weeks[week + horizon],
                "location": locations[place],
                "output_type": np.full(len(place), "quantile"),
                "output_type_id": level,
                "value": (expected[place, week + horizon] * np.exp(spread * (error + ndtri(level)))).round(3),
            }
            path = folder / "model-output" / name / f"{weeks[week]}-{name}.csv"
            pyarrow.csv.write_csv(pa.table(rows), path, pyarrow.csv.WriteOptions(quoting_style="none"))
            count += len(place)
    (folder / "season.epi").write_text(SPEC)
    return count


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows, start = write_season(folder), time.perf_counter()
        subprocess.run([sys.executable, "-m", "epidsl", "run", folder / "season.epi", "--out", folder / "run"], check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        # Linux gives the peak in kB, and macOS in bytes.
        gigabytes = used.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
        seconds = f"{time.perf_counter() - start:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU"
        print(f"{TEAMS} teams, {rows:,} rows: {seconds}, {gigabytes:.1f} GB")


if __name__ == "__main__":
    main()
