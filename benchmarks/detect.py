"""`detect`: its speed beside R's surveillance, and its false alarms and detections on simulated outbreaks.

Alone: `python -m benchmarks.detect [FOLDER]`, where the folder holds noufaily_scenarios.csv.
"""

from __future__ import annotations

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import epidsl
from benchmarks.measuring import ROOT, heading, prepared, row, whole_run

SERIES, SERIES_IN_R, WEEKS_JUDGED = 1000, 10, 52
READ = 'data d = read("counts.csv") |> series(time = t, by = [series])\n'

REPLICATES, WEEKS, RUN_IN, MONITORED = 100, 624, 312, 49
METHODS = (
    "auto",
    "farrington(min_cases = 0)",
    "farrington(form = original, min_cases = 0)",
    "ears(c2, min_sd = poisson)",
    "ears(c1)",
    "ears(c2)",
    "ears(c3)",
)


def _as_rows(counts: np.ndarray) -> pd.DataFrame:
    series, week = np.indices(counts.shape)
    return pd.DataFrame({"series": series.ravel(), "t": week.ravel() + 1, "cases": counts.ravel()})


def _draw_counts(mean: np.ndarray, dispersion: float, random: np.random.Generator) -> np.ndarray:
    return random.poisson(mean) if dispersion == 1 else random.negative_binomial(mean / (dispersion - 1), 1 / dispersion)


def speed() -> None:
    """CPU time. Ours is a whole process with its report; R's is the calls alone, on a sample, scaled up."""
    if not (rscript := shutil.which("Rscript")):
        print("\n`detect` needs R with its package surveillance; in Debian, r-cran-surveillance.")
        return
    random, weeks = np.random.default_rng(0), np.arange(6 * 52 + 10)
    log_mean = random.uniform(0, 5, (SERIES, 1)) + 0.5 * np.sin(2 * np.pi * (weeks / 52 + random.random((SERIES, 1))))
    rows = _as_rows(_draw_counts(np.exp(log_mean), 2, random))
    spec = READ + f"goal g = detect(target = d.cases, over = last({WEEKS_JUDGED}))\n"
    with prepared(lambda folder: rows.to_csv(folder / "counts.csv", index=False), spec) as folder:
        before = sum(os.times()[2:4])
        whole_run(folder)
        ours = sum(os.times()[2:4]) - before
        found = pd.read_csv(folder / "out/g/alarms.csv").head(SERIES_IN_R * WEEKS_JUDGED)
        command = [rscript, ROOT / "benchmarks/peers/farrington.R", folder / "counts.csv", str(SERIES_IN_R), str(WEEKS_JUDGED)]
        peer = pd.read_csv(io.StringIO(subprocess.run(command, capture_output=True, text=True, check=True).stdout))
    each = peer["seconds"].iloc[0] / len(peer)
    theirs = each * SERIES * WEEKS_JUDGED
    same = (found["threshold"].fillna(-1) == peer["threshold"].fillna(-1)).sum()
    heading("workload", "epidsl", "R, each fit", "R, scaled up", "speed-up", "same threshold")
    times = (f"{ours:.1f} s", f"{1000 * each:.0f} ms", f"{theirs:.0f} s", f"{theirs / ours:.0f}×")
    row(f"{SERIES:,} series × {WEEKS_JUDGED} weeks", *times, f"{same} of {len(peer)}")


def _simulate(scenario: pd.Series, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Noufaily and others' (2013) design: the counts, the monitored outbreak's cases by week, and that outbreak's size k."""
    week = np.arange(1, WEEKS + 1)
    angles = 2 * np.pi * np.arange(1, int(scenario.m) + 1)[:, None] * week / 52
    season = (scenario.gamma1 * np.cos(angles) + scenario.gamma2 * np.sin(angles)).sum(axis=0)
    mean = np.exp(scenario.theta + scenario.beta * week + season)

    def outbreak(first: int, end: int, sizes: np.ndarray) -> np.ndarray:
        """One in each series, starting between two weeks. Cases after the last week are dropped."""
        starts = random.integers(first, end, REPLICATES)
        series = np.repeat(np.arange(REPLICATES), random.poisson(sizes * np.sqrt(scenario.phi * mean[starts])))
        weeks = starts[series] + random.lognormal(0, 0.5, len(series)).astype(int)
        cases = np.zeros((REPLICATES, WEEKS), int)
        np.add.at(cases, (series[weeks < WEEKS], weeks[weeks < WEEKS]), 1)
        return cases

    counts = _draw_counts(np.tile(mean, (REPLICATES, 1)), scenario.phi, random)
    for _ in range(4):
        counts += outbreak(RUN_IN, WEEKS - MONITORED, random.choice([2, 3, 5, 10], REPLICATES))
    sizes = random.integers(1, 11, REPLICATES)
    monitored = outbreak(WEEKS - MONITORED, WEEKS, sizes)
    return counts + monitored, monitored[:, -MONITORED:], sizes


def scenarios(folder: Path) -> None:
    """An outbreak lasts from its first case to its last. One with no case is left out."""
    random, table = np.random.default_rng(0), pd.read_csv(folder / "noufaily_scenarios.csv")
    counts, cases, sizes = map(np.concatenate, zip(*(_simulate(one, random) for _, one in table.iterrows()), strict=True))
    during = (cases.cumsum(axis=1) > 0) & (cases[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    # No method looks further back than this.
    rows = _as_rows(counts[:, -(MONITORED + 5 * 52 + 3) :])
    spec = READ + "".join(
        f"goal g{number} = detect(target = d.cases, over = last({MONITORED}), method = {method})\n"
        for number, method in enumerate(METHODS)
    )
    with prepared(lambda place: rows.to_csv(place / "counts.csv", index=False), spec) as place:
        results = epidsl.run(place / "spec.epi", cache=False)
    heading("method", "false alarms", "worst scenario", "detected: k = 1-3", "4-6", "7-10")
    for number, method in enumerate(METHODS):
        alarms = results[f"g{number}"]["alarms"]["alarm"].to_numpy(bool).reshape(-1, MONITORED)
        false, quiet = (weeks.reshape(len(table), -1).sum(axis=1) for weeks in (alarms & ~during, ~during))
        detected = (alarms & during).any(axis=1)
        by_size = (
            detected[during.any(axis=1) & (sizes >= low) & (sizes <= high)].mean() for low, high in ((1, 3), (4, 6), (7, 10))
        )
        row(
            f"`{method}`",
            f"{false.sum() / quiet.sum():.2%}",
            f"{(false / quiet).max():.1%}",
            *(f"{share:.0%}" for share in by_size),
        )


if __name__ == "__main__":
    speed()
    if len(sys.argv) > 1:
        scenarios(Path(sys.argv[1]))
