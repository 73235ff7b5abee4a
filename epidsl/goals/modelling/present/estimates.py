"""The final fits' coefficients, as a table for each model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from epidsl.figures.content import TextTable
from epidsl.figures.formatting import left_out, names, number, p_value, sentences
from epidsl.goals.modelling.present.data import ReportData

_MOST_ROWS = 60


def estimate_tables(data: ReportData) -> Iterator[TextTable]:
    """Of the models that have p-values. `equations` shows its unknowns beside their priors instead."""
    every = data.result.tables.get("estimates")
    if every is None or "p_value" not in every:
        return
    for model, rows in every.groupby("model", sort=False):
        if rows["p_value"].isna().all():
            continue
        shown = rows.head(_MOST_ROWS)
        keys = [key for key in data.keys if key in shown and shown[key].notna().any()]
        labels = ({"series": names(shown[keys])} if keys else {}) | {"term": shown["term"].tolist()}
        measures = {name: [number(value) for value in shown[name]] for name in ("estimate", "se", "lower", "upper")}
        measures["p"] = [p_value(p) for p in shown["p_value"]]
        note = ""
        if "ratio" in shown and shown["ratio"].notna().any():
            with np.errstate(over="ignore"):
                limits = np.exp(shown[["estimate", "lower", "upper"]].where(shown["ratio"].notna()).to_numpy())
            measures["ratio"] = [f"{number(ratio)} ({number(low)} to {number(high)})" for ratio, low, high in limits]
            note = "A ratio is the factor on the mean count, or on the odds, for one unit more of the term."
        note = sentences(note, left_out(rows, "estimates.csv", _MOST_ROWS))
        yield TextTable(f"Estimates of {model}, with 95% intervals", labels | measures, measures, note, file="estimates.csv")
