"""`rt`: its speed, and its accuracy on simulated epidemics whose R is known.

Alone: `python -m benchmarks.rt`.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np
import pandas as pd

import epidsl
from benchmarks.measuring import heading, prepared, row, whole_run

GENERATION = np.array([0, 0.05, 0.15, 0.25, 0.22, 0.15, 0.1, 0.05, 0.03])
DELAY = np.array([0, 0.02, 0.08, 0.15, 0.2, 0.2, 0.15, 0.1, 0.06, 0.04])
WEEKDAYS = np.array([1.3, 1.15, 1.1, 1.05, 1, 0.8, 0.6])
SERIES, DAYS, RUN_IN, SKIPPED = 20, 112, 28, 14
READ = 'data d = read("counts.csv") |> series(time = date, by = [series])\n'


@dataclass(frozen=True)
class Scenario:
    level: float = 200
    """Infections a day at the start."""
    shape: str = "wave"
    size: float | None = 20
    """Of the negative binomial reports, which also vary by weekday. With None, the counts are the infections themselves."""
    offspring: float = 1e6
    """The size of the negative binomial number that one case infects."""
    delayed: bool = False
    weekly: bool = False
    imports: float = 0


SCENARIOS = {
    "R in waves": Scenario(),
    "R constant": Scenario(shape="constant"),
    "R drops from 1.3 to 0.8 in a day": Scenario(level=20, shape="drop"),
    "5 cases a day": Scenario(level=5),
    "every infection counted": Scenario(level=50, size=None),
    "superspreading": Scenario(level=100, offspring=0.3),
    "reports 5 days late": Scenario(delayed=True),
    "weekly counts": Scenario(weekly=True),
    "imported cases": Scenario(level=40, shape="contained", imports=15),
}


def simulate(scenario: Scenario, series: int = SERIES, days: int = DAYS, seed: int = 0) -> pd.DataFrame:
    """A branching process, and its reports. The column `truth` is R."""
    random, day, memory = np.random.default_rng(seed), np.arange(-RUN_IN, days), len(GENERATION) - 1
    wave = np.sin(day / random.uniform(8, 16, (series, 1)) + random.uniform(0, 2 * np.pi, (series, 1)))
    truth = {
        "wave": np.exp(0.25 * wave),
        "constant": np.ones(wave.shape) * random.uniform(0.95, 1.1, (series, 1)),
        "drop": np.where(day < random.integers(35, 65, (series, 1)), 1.3, 0.8),
        "contained": 0.6 * np.exp(0.25 * wave),
    }[scenario.shape]
    imported = random.poisson(scenario.imports, truth.shape)
    local = np.full(truth.shape, float(scenario.level))
    for t in range(memory, len(day)):
        pressure = (local + imported)[:, t - memory : t] @ GENERATION[:0:-1]
        local[:, t] = random.poisson(random.gamma(scenario.offspring * pressure, truth[:, t] / scenario.offspring))
    counts = np.array([np.convolve(one, DELAY)[: len(day)] for one in local]) if scenario.delayed else local
    if scenario.size:
        counts = random.negative_binomial(scenario.size, scenario.size / (scenario.size + counts * WEEKDAYS[day % 7]))
    period = 7 if scenario.weekly else 1
    cases, imports, r = (values[:, RUN_IN:].reshape(-1, period).sum(axis=1) for values in (counts, imported, truth))
    dates = pd.date_range("2024-01-01", periods=days)[::period].strftime("%Y-%m-%d")
    index = pd.MultiIndex.from_product([range(series), dates], names=["series", "date"])
    return pd.DataFrame({"cases": cases, "imports": imports, "truth": r / period}, index).reset_index()


def goal(scenario: Scenario, method: str = "renewal()") -> str:
    delay = f", delay = {DELAY.tolist()}" if scenario.delayed else ""
    return f"goal g = rt(target = d.cases, imported = d.imports, generation = {GENERATION.tolist()}{delay}, method = {method})"


def scores(scenario: Scenario, method: str, series: int = SERIES) -> tuple[float, float, float]:
    """The mean absolute error, how often the 95% interval covers R, and how often it does so in the newest week."""
    counts = simulate(scenario, series)
    found = epidsl.run(text=READ + goal(scenario, method), data={"d": counts}, cache=False)["g"]["estimates"]
    both = found.assign(date=found["time"].astype(str)).merge(counts, on=["series", "date"])
    day = (pd.to_datetime(both["date"]) - pd.Timestamp("2024-01-01")).dt.days
    covered = both["truth"].between(both["q0.025"], both["q0.975"])
    error = (both["mean"] - both["truth"]).abs()
    return error[day >= SKIPPED].mean(), covered[day >= SKIPPED].mean(), covered[day > day.max() - 7].mean()


def accuracy() -> None:
    heading("scenario", "`renewal` error", "covered", "in the newest week", "`cori` error", "covered")
    for name, scenario in SCENARIOS.items():
        error, covered, newest = scores(scenario, "renewal()")
        cori = ["-", "-"]
        if not scenario.weekly:
            cori_error, cori_covered, _ = scores(scenario, "cori()")
            cori = [f"{cori_error:.3f}", f"{cori_covered:.0%}"]
        row(name, f"{error:.3f}", f"{covered:.0%}", f"{newest:.0%}", *cori)


def forecasts() -> None:
    """The last 14 days of each series are held out."""
    heading("scenario", "WIS over `naive`'s", "in 80%", "in 95%")
    models = f"models = [renewal({GENERATION.tolist()})], baselines = [naive], horizon = 14, test = last(14)"
    for name in ("R in waves", "5 cases a day"):
        counts = simulate(SCENARIOS[name])
        found = epidsl.run(text=f"{READ}goal g = forecast(target = d.cases, {models})", data={"d": counts}, cache=False)
        metrics = found["g"]["metrics"].query("part == 'test'").pivot(index="metric", columns="model", values="value")
        own = metrics["renewal"]
        row(name, f"{own['wis'] / metrics['naive']['wis']:.2f}", f"{own['coverage80']:.0%}", f"{own['coverage95']:.0%}")


def _timed(name: str, scenario: Scenario, series: int, days: int) -> None:
    counts = simulate(scenario, series, days)
    with prepared(lambda folder: counts.to_csv(folder / "counts.csv", index=False), READ + goal(scenario)) as folder:
        before = os.times()
        wall, after = whole_run(folder).wall, os.times()
    processor = after.children_user + after.children_system - before.children_user - before.children_system
    row(name, f"{wall:.1f} s", f"{processor:.1f} s")


def speed() -> None:
    heading("`rt`, with its report", "whole process", "processor time")
    _timed("60 days, with a delay", Scenario(delayed=True), 1, 60)
    _timed("50 regions of 60 days, with a delay", Scenario(delayed=True), 50, 60)
    _timed("1,000 days", Scenario(), 1, 1000)


if __name__ == "__main__":
    speed()
    accuracy()
    forecasts()
