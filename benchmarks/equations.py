"""`equations`: a posterior beside Stan and NumPyro, a panel's backtest, and how often intervals hold the truth.

`python -m benchmarks.equations [CSV]`. The file has the columns `t` and `in_bed` of the influenza outbreak in a boarding school,
1978, and only the first table needs it. That has a row for Stan if CMDSTAN names its folder, and for NumPyro if it is installed.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from benchmarks.measuring import ROOT, heading, prepared, row, whole_run
from epidsl.solvers.convergence import effective_size

PEERS = ROOT / "benchmarks/peers"
UNKNOWNS = ["beta", "gamma", "noise"]
SCHOOL = """data d = read("d.csv") |> series(time = t)
model sir = equations {
  beta ~ normal(2, 1, low = 0)
  gamma ~ normal(0.4, 0.5, low = 0)
  noise ~ exponential(5)
  S = state(762)
  I = state(1)
  infections = flow(S, I, beta * S * I / 763)
  recoveries = flow(I, none, gamma * I)
  observed ~ negbin(I, 1 / noise)
  infer = METHOD
}
goal g = regress(target = d.in_bed, models = [sir], test = none)"""
PANEL = """data d = read("d.csv") |> series(time = t, by = [place])
model sir = equations {
  R0 ~ lognormal(log(2.5), 0.2)
  infectious ~ lognormal(log(3), 0.2)
  seed ~ lognormal(log(10), 0.5)
  noise ~ exponential(10)
  S = state(10000 - seed)
  I = state(seed)
  infections = flow(S, I, R0 / infectious * S * I / 10000)
  recoveries = flow(I, none, I / infectious)
  observed ~ negbin(infections, 1 / noise)
}
"""
DAYS = 30


def _seconds(work: Callable[[], object]) -> tuple[str, str]:
    """On the clock, and of the processors in all child processes."""
    start, before = time.perf_counter(), os.times()
    work()
    return f"{time.perf_counter() - start:.1f}", f"{sum(os.times()[2:4]) - sum(before[2:4]):.1f}"


def _stan(folder: Path) -> None:
    (folder / "sir.stan").write_text((PEERS / "sir.stan").read_text())
    subprocess.run(["make", "-C", os.environ["CMDSTAN"], folder / "sir"], check=True, capture_output=True)
    settings = "sample num_warmup=400 num_samples=700 num_chains=4 data file=data.json random seed=1"
    subprocess.run([folder / "sir", *settings.split()], cwd=folder, check=True, capture_output=True)
    np.save(folder / "draws.npy", [pd.read_csv(path, comment="#")[UNKNOWNS] for path in folder.glob("output_*.csv")])


def _numpyro(folder: Path) -> None:
    subprocess.run([sys.executable, PEERS / "sir_numpyro.py", folder], check=True)


def posterior(path: Path) -> None:
    school = pd.read_csv(path)[["t", "in_bed"]]

    def prepare(folder: Path) -> None:
        school.to_csv(folder / "d.csv", index=False)
        (folder / "data.json").write_text(json.dumps({"days": len(school), "in_bed": school["in_bed"].tolist()}))

    heading("from a cold start", "seconds", "processor seconds", "least effective size", "mean of beta")
    for method in ("auto", "nuts()"):
        with prepared(prepare, SCHOOL.replace("METHOD", method)) as folder:
            seconds = _seconds(partial(whole_run, folder))
            found = pd.read_csv(folder / "out/g/estimates.csv", index_col="term")
            row(f"`infer = {method}`", *seconds, f"{found['ess'].min():.0f}", f"{found['estimate']['beta']:.3f}")
    for name, peer, present in (("NumPyro", _numpyro, find_spec("numpyro")), ("Stan", _stan, os.environ.get("CMDSTAN"))):
        with prepared(prepare, "") as folder:
            if present:
                seconds, draws = _seconds(partial(peer, folder)), np.moveaxis(np.load(folder / "draws.npy"), 2, 0)
                row(name, *seconds, f"{min(map(effective_size, draws)):.0f}", f"{draws[0].mean():.3f}")


def _outbreaks(count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Unknowns drawn from the priors of `PANEL`, and their cases by SciPy's solver."""
    random = np.random.default_rng(0)
    r0, infectious, seed = (random.lognormal(np.log(median), sd, count) for median, sd in ((2.5, 0.2), (3, 0.2), (10, 0.5)))
    noise = random.exponential(0.1, count)

    def change(_: float, x: np.ndarray) -> np.ndarray:
        infections = r0 / infectious * x[:count] * x[count:] / 10000
        return np.append(-infections, infections - x[count:] / infectious)

    solved = solve_ivp(change, (0, DAYS), np.append(10000 - seed, seed), t_eval=np.arange(DAYS + 1), rtol=1e-9, atol=1e-9)
    mean, size = -np.diff(solved.y[:count]), 1 / noise[:, None]
    place, day = np.indices(mean.shape)
    cases = {"place": place.ravel(), "t": day.ravel() + 1, "cases": random.negative_binomial(size, size / (size + mean)).ravel()}
    return pd.DataFrame({"R0": r0, "infectious": infectious, "seed": seed, "noise": noise}), pd.DataFrame(cases)


def backtest() -> None:
    goal = "goal g = forecast(target = d.cases, models = [sir], test = rolling(8..26, step = 2), horizon = 4)"
    heading("50 series at 10 origins, from a cold start", "seconds", "processor seconds", "fits", "of them by NUTS")
    with prepared(lambda folder: _outbreaks(50)[1].to_csv(folder / "d.csv", index=False), PANEL + goal) as folder:
        seconds = _seconds(partial(whole_run, folder))
        methods = pd.read_csv(folder / "out/g/parameters.csv").query("name == 'infer'")["value"]
        row("`infer = auto`", *seconds, len(methods), (methods == "nuts").sum())


def coverage(count: int = 200) -> None:
    (truth, cases), goal = _outbreaks(count), "goal g = regress(target = d.cases, models = [sir], test = none)"
    with prepared(lambda folder: cases.to_csv(folder / "d.csv", index=False), PANEL + goal) as folder:
        whole_run(folder)
        found = pd.read_csv(folder / "out/g/estimates.csv")
    heading("unknown", "outbreaks fitted", "95% intervals that hold the truth")
    for term, own in found.groupby("term", sort=False):
        true = truth[str(term)].to_numpy()[own["place"]]
        row(term, f"{len(own)} of {count}", f"{((own['lower'] < true) & (true < own['upper'])).mean():.1%}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        posterior(Path(argument))
    backtest()
    coverage()
