"""How often the 50, 80 and 95% intervals hold what came true, on each panel of a folder.

The folder has `panels.csv`, with the columns `panel`, `horizon`, `origins` and `stride`, and for each of its rows a file
`PANEL.csv` with the columns `place`, `time` and `y`.
"""

from __future__ import annotations

from pathlib import Path

import pandas as pd

import epidsl
from benchmarks.measuring import heading, prepared, row

_INTERVALS = (("q0.25", "q0.75"), ("q0.1", "q0.9"), ("q0.025", "q0.975"))
_SPEC = """data d = read("d.csv") |> series(time = time, by = [place])
model pooled = power(0.25) |> linear(lags = 3, pool = true)
goal g = forecast(target = d.y, models = [pooled], baselines = [naive],
  test = rolling({origins}, step = {stride}), horizon = {horizon})
"""


def coverage(panels: Path) -> None:
    heading("panel", "`naive`: in 50%", "80%", "95%", "`pooled`: in 50%", "80%", "95%", "above 95%", "relative WIS")
    for task in pd.read_csv(panels / "panels.csv").itertuples():
        with prepared(lambda _: None, _SPEC.format(**task._asdict())) as folder:
            (folder / "d.csv").write_bytes((panels / f"{task.panel}.csv").read_bytes())
            tables = epidsl.run(folder / "spec.epi", cache=False)["g"]
        tested = tables["predictions"].query("part == 'test'").dropna(subset=["observed", "q0.5"])
        naive, pooled = (tested[tested.model == model] for model in ("naive", "pooled"))
        inside = [own.observed.between(own[low], own[high]).mean() for own in (naive, pooled) for low, high in _INTERVALS]
        above = (pooled.observed > pooled["q0.975"]).mean()
        relative = tables["metrics"].query("part == 'test' and model == 'pooled' and metric == 'relative_wis'").value.item()
        row(task.panel, *(f"{share:.0%}" for share in inside), f"{above:.1%}", f"{relative:.2f}")
