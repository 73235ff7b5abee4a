"""How often a verdict is `better`: by chance, where nothing can beat `naive`, and where a drift really is there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

import epidsl
from benchmarks.measuring import heading, prepared, row

STUDIES = 100
STEPS = 200


@dataclass(frozen=True)
class Design:
    name: str
    settings: str
    series: int = 1
    """Each has a fifth as much noise of its own as they all share."""
    heavy_tails: bool = False


DESIGNS = (
    Design("default test, 1 step ahead", "horizon = 1"),
    Design("default test, 4 steps", "horizon = 4"),
    Design("default test, 14 steps", "horizon = 14"),
    Design("default test, 4 steps, heavy tails", "horizon = 4", heavy_tails=True),
    Design("default test, 4 steps, by MAE", "horizon = 4, rank = mae"),
    Design("default test, 4 steps, 15 series with one shock", "horizon = 4", series=15),
    Design("60 origins in a row, 4 steps", "horizon = 4, test = rolling(60)"),
    Design("10 origins in a row, 8 steps", "horizon = 8, test = rolling(10)"),
    Design("one origin, 15 series with one shock", "horizon = 6, test = last(6)", series=15),
)


def verdicts(design: Design, drift: float, studies: int) -> pd.Series:
    """Of `drift()` against `naive`, on random walks whose steps have this mean and a scale of 1."""
    random = np.random.default_rng(0)
    shared = random.standard_t(3, (studies, 1, STEPS)) if design.heavy_tails else random.normal(size=(studies, 1, STEPS))
    walks = 1000 + (drift + shared + random.normal(0, 0.2, (studies, design.series, STEPS))).cumsum(axis=2)
    study, place, time = (axis.ravel() for axis in np.indices(walks.shape))
    rows = pd.DataFrame({"study": study, "place": place, "t": time + 1, "y": walks.ravel()})
    spec = 'data walks = read("walks.csv")\n' + "".join(
        f"data d{n} = walks |> filter(study == {n}) |> series(time = t, by = [place])\n"
        f"goal g{n} = forecast(target = d{n}.y, models = [drift], {design.settings})\n"
        for n in range(studies)
    )
    with prepared(lambda folder: rows.to_csv(folder / "walks.csv", index=False), spec) as folder:
        results = epidsl.run(folder / "spec.epi", cache=False)
    return pd.Series([tables["comparisons"].verdict.item() for tables in results.values()])


def size_and_power() -> None:
    heading("design", "no drift: better", "too few to tell", "drift of 1.5: better")
    for design in DESIGNS:
        null, real = verdicts(design, 0, STUDIES), verdicts(design, 1.5, STUDIES // 4)
        shares = (null == "better", null.str.startswith("too few"), real == "better")
        row(design.name, *(f"{share.mean():.0%}" for share in shares))
