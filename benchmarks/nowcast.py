"""`nowcast`: its scores on simulated reports, and on a replay of the German hospitalization nowcast hub.

Alone: `python -m benchmarks.nowcast [FOLDER]`, where the folder holds the hub's germany_triangle.csv, germany_truth.csv and
germany_excluded.csv.
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import epidsl
from benchmarks.measuring import heading, row

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
SIZES, DAYS, LONGEST = (1, 10, 100, 1000), 200, 21
SPEC = """data d = read("reports.csv") |> reports(time = day, reported = reported, by = [group], count = n)
goal g = nowcast(target = d.n, models = [delays(), chain_ladder()], {})"""


def _tested(reports: pd.DataFrame, settings: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        reports[reports["n"] > 0].to_csv(Path(folder, "reports.csv"), index=False)
        (spec := Path(folder, "spec.epi")).write_text(SPEC.format(settings))
        return epidsl.run(spec)["g"]["predictions"].query("part == 'test'")


def _scores(rows: pd.DataFrame, truth: str) -> tuple[str, str]:
    error = rows[[truth]].to_numpy() - rows[[f"q{level:g}" for level in LEVELS]].to_numpy()
    wis, covered = 2 * np.maximum(LEVELS * error, (LEVELS - 1) * error).mean(), (error[:, 0] >= 0) & (error[:, -1] <= 0)
    return f"{wis:.4g}", f"{covered.mean():.0%}"


def _simulated(random: np.random.Generator) -> pd.DataFrame:
    """Three groups of each size. Delays are geometric, with a mean that drifts, and nothing is reported at weekends."""
    sizes = np.repeat(SIZES, 3)
    group, day, delay = np.indices((len(sizes), DAYS, LONGEST - 1))
    wave = np.exp(np.sin(day / 20 + random.uniform(0, 2, len(sizes))[group])) * random.gamma(30, 1 / 30, (len(sizes), DAYS, 1))
    mean_delay = 4 * random.lognormal(0, 0.2, len(sizes))[group] * np.exp(random.normal(0, 0.02, DAYS).cumsum())[day]
    counts = random.poisson(sizes[group] * wave * (mean_delay / (1 + mean_delay)) ** delay / (1 + mean_delay))
    reported = day + delay + np.array([0, 0, 0, 0, 0, 2, 1])[(day + delay) % 7]
    dates = {name: np.datetime64("2024-01-01") + days.ravel() for name, days in (("day", day), ("reported", reported))}
    return pd.DataFrame({"group": group.ravel(), **dates, "n": counts.ravel()})[reported.ravel() < DAYS]


def simulation() -> None:
    random = np.random.default_rng(0)
    rows = pd.concat([_tested(_simulated(random), f"max_delay = {LONGEST}") for _ in range(5)]).query("horizon > -7")
    heading("cases a day", "model", "WIS", "in 95%")
    for (size, model), own in rows.groupby([np.array(SIZES)[rows["group"].to_numpy(int) // 3], "model"]):
        row(str(size), model, *_scores(own, "observed"))


def german_hub(folder: Path) -> None:
    """Sums of 7 days, 0 to 28 days back, against the hub's values after 40 days, without the targets that it excluded."""
    cells = pd.read_csv(folder / "germany_triangle.csv", parse_dates=["reference_date"])
    cells = cells.set_axis(["day", "group", *range(41)], axis=1).melt(["day", "group"], var_name="delay", value_name="n")
    cells["reported"] = cells["day"] + pd.to_timedelta(cells["delay"].astype(int), "D")
    started = time.process_time()
    rows = _tested(cells, "max_delay = 40, window = 7, test = rolling(2021-11-22..2022-04-29)").query("horizon >= -28")
    seconds = time.process_time() - started
    rows = rows.merge(pd.read_csv(folder / "germany_truth.csv"), left_on="time", right_on="date")
    excluded = pd.MultiIndex.from_frame(pd.read_csv(folder / "germany_excluded.csv")[["forecast_date", "target_end_date"]])
    heading(f"German hub, {seconds:.0f} s", "WIS", "in 95%")
    for model, own in rows[~pd.MultiIndex.from_frame(rows[["origin", "time"]]).isin(excluded)].groupby("model"):
        row(model, *_scores(own, "truth_40d"))


if __name__ == "__main__":
    simulation()
    if len(sys.argv) > 1:
        german_hub(Path(sys.argv[1]))
