"""Verifying a folder of small studies in one command, beside a shell loop over them. The data are invented."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import ROOT, heading, row

SPEC = """
data d = read("cases.csv") |> series(time = month)
goal outlook = forecast(target = d.cases, models = [drift, linear(lags = 2)], horizon = 3)
"""


def prepare(folder: Path, studies: int) -> list[Path]:
    """Five years of monthly counts for each study."""
    draw, months = np.random.default_rng(0), pd.period_range("2015-01", periods=60, freq="M")
    specs = [folder / f"study{number:02}" / "study.epi" for number in range(studies)]
    for spec in specs:
        spec.parent.mkdir()
        spec.write_text(SPEC, "utf-8")
        cases = draw.poisson(100 + 40 * np.sin(2 * np.pi * months.month / 12))
        pd.DataFrame({"month": months, "cases": cases}).to_csv(spec.with_name("cases.csv"), index=False)
    return specs


def verify_many(studies: int = 50) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        specs = prepare(folder, studies)

        def seconds(command: str, path: Path) -> float:
            start, environment = time.perf_counter(), os.environ | {"EPIDSL_CACHE": str(folder / "cache")}
            subprocess.run(
                [sys.executable, "-m", "epidsl", command, path], cwd=ROOT, env=environment, check=True, capture_output=True
            )
            return time.perf_counter() - start

        seconds("lock", folder)
        together, loop = seconds("verify", folder), sum(seconds("verify", spec) for spec in specs)
    heading(f"verifying {studies} small studies", "time", "speed-up")
    row("a command for each", f"{loop:.1f} s", "")
    row("one command", f"{together:.1f} s", f"{loop / together:.1f}×")
