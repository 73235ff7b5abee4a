"""Prints each model's relative WIS on a folder of panels, as Markdown: `python -m benchmarks.diseases FOLDER [MODEL ..]`.

The folder has `panels.csv`, with the columns panel, period, horizon, origins and stride, and for each panel a CSV of that name
with place, time and y, without gaps. WIS is on seven quantiles, against a flat forecast whose spread is that of each series'
own past changes. A MODEL is spec text, or `statsforecast`. Those that are not installed are left out.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import epidsl
from benchmarks.measuring import heading, row

LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
MODELS = {
    "log() |> linear(pool = true)": "epidsl",
    "log() |> ets()": "epidsl",
    "log() |> trees(pool = true, loss = quantile)": "epidsl",
    "statsforecast": "statsforecast",
    "power(0.5) |> chronos()": "chronos",
    "auto()": "epidsl",
}
"""Each with the package that it needs."""


def from_epidsl(model: str, file: Path, task: Any) -> np.ndarray:
    """[origins, series, horizon, levels]."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "panel.csv").write_bytes(file.read_bytes())
        spec = Path(folder, "panel.epi")
        spec.write_text(
            'data panel = read("panel.csv") |> series(time = time, by = [place])\n'
            f"model tried = {model}\n"
            f"goal g = forecast(target = panel.y, models = [tried], horizon = {task.horizon}, "
            f"test = rolling({task.origins}, step = {task.stride}))"
        )
        table = epidsl.run(spec, cache=False)["g"]["predictions"]
    table = table[(table["model"] == "tried") & (table["part"] == "test")].astype({"place": str})
    quantiles = table.sort_values(["origin", "place", "horizon"])[[f"q{level:g}" for level in LEVELS]]
    return quantiles.to_numpy(float).reshape(task.origins, -1, task.horizon, len(LEVELS))


def from_statsforecast(y: np.ndarray, task: Any) -> np.ndarray:
    """ETS, or MSTL where the season is too long for it."""
    from statsforecast.models import MSTL, AutoETS

    long_season = task.period > 24 and len(y) > 2 * task.period
    model = MSTL(task.period) if long_season else AutoETS(task.period if task.period <= 24 else 1)
    found = model.forecast(y, task.horizon, level=[50, 80, 95])
    return np.maximum(
        np.column_stack([found[name] for name in ("lo-95", "lo-80", "lo-50", "mean", "hi-50", "hi-80", "hi-95")]), 0
    )


def flat(y: np.ndarray, task: Any) -> np.ndarray:
    changes = [y[ahead:] - y[:-ahead] for ahead in range(1, task.horizon + 1)]
    return np.maximum(y[-1] + np.array([np.quantile([*change, *-change], LEVELS) for change in changes]), 0)


def pinball(quantiles: np.ndarray, observed: np.ndarray) -> float:
    return float(np.mean((LEVELS - (observed[..., None] < quantiles)) * (observed[..., None] - quantiles)))


def scores(model: str, folder: Path, task: Any) -> tuple[float, float, float]:
    """Relative WIS on counts and on log(1 + y), and the coverage of the 95% interval."""
    file = folder / f"{task.panel}.csv"
    panel = pd.read_csv(file, dtype={"place": str}).pivot(index="place", columns="time", values="y").to_numpy(float)
    last = panel.shape[1] - task.horizon
    origins = range(last - task.stride * (task.origins - 1), last + 1, task.stride)

    def for_each(method: Any) -> np.ndarray:
        return np.array([[method(y[:origin], task) for y in panel] for origin in origins])

    observed = np.array([panel[:, origin : origin + task.horizon] for origin in origins])
    tried, base = for_each(from_statsforecast) if model == "statsforecast" else from_epidsl(model, file, task), for_each(flat)
    counts, logs = (pinball(on(tried), on(observed)) / pinball(on(base), on(observed)) for on in (np.asarray, np.log1p))
    return counts, logs, float(np.mean((tried[..., 0].round() <= observed) & (observed <= tried[..., -1].round())))


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks.diseases", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=[model for model, package in MODELS.items() if find_spec(package)])
    chosen = parser.parse_args()
    heading("model", "panel", "on counts", "on logs", "95% coverage", "seconds")
    for model in chosen.models:
        name, found = model.replace("|", r"\|"), []
        for task in pd.read_csv(chosen.folder / "panels.csv").itertuples():
            began = time.monotonic()
            found.append([*scores(model, chosen.folder, task), time.monotonic() - began])
            row(name, str(task.panel), *(f"{value:.3f}" for value in found[-1]))
        table = np.array(found)
        overall = [*np.exp(np.log(table[:, :2]).mean(axis=0)), table[:, 2].mean(), table[:, 3].sum()]
        row(name, "**all**", *(f"{value:.3f}" for value in overall))


if __name__ == "__main__":
    main()
