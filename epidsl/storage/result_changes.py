"""Says how the `metrics` and `predictions` of a goal differ between two runs. Both are given with every cell as text."""

from __future__ import annotations

import math

import pandas as pd

from epidsl.tooling.blocks import quoted

_UNTESTED_PARTS = ("future", "apply")
_MOST_METRICS = 4


def score_changes(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """A phrase for each model and target whose test scores moved."""
    labels = ["model", "target", "part", "metric"]
    if not all({*labels, "value"} <= set(side.columns) for side in (old, new)):
        return []
    both = old.merge(new, on=labels, suffixes=("_old", "_new"))
    moved = both[(both["part"] == "test") & (both["value_old"] != both["value_new"])]
    phrases = []
    for (model, target), rows in moved.groupby(["model", "target"], sort=False):
        shown = rows.head(_MOST_METRICS)
        changes = [f"{metric} {_from_to(was, now)}" for metric, was, now in shown[["metric", "value_old", "value_new"]].values]
        rest = f", and {len(rows) - len(shown)} more" if len(rows) > len(shown) else ""
        phrases.append(f"{quoted([model])} on {quoted([target])}: {', '.join(changes)}{rest}")
    return phrases


def forecast_changes(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """For the rows that are not a test: whether the origin moved, and each model's largest change."""
    if not all({"model", "part", "origin", "horizon", "observed", "predicted"} <= set(side.columns) for side in (old, new)):
        return []
    old, new = (side[side["part"].isin(_UNTESTED_PARTS)] for side in (old, new))
    phrases = []
    if len(old) and len(new) and (was := _newest_origin(old)) != (now := _newest_origin(new)):
        phrases.append(f"the origin moved from {was} to {now}")
    # The columns before `observed` say what a row is about.
    labels = [
        name for name in new.columns[: new.columns.get_loc("observed")] if name in old and name not in ("origin", "horizon")
    ]
    for model in new["model"].unique():
        before, after = old[old["model"] == model], new[new["model"] == model]
        if phrase := _largest_change(before, after, labels):
            phrases.append(f"{quoted([model])} {phrase}")
    return phrases


def _newest_origin(rows: pd.DataFrame) -> str:
    # Origins are dates, or numbers of which the longer is the later.
    return max(rows["origin"].unique(), key=lambda origin: (len(origin), origin))


def _largest_change(old: pd.DataFrame, new: pd.DataFrame, labels: list[str]) -> str | None:
    """Forecasts for the same time are compared. If the runs share none, those for the same horizon are."""
    both = old.merge(new, on=labels, suffixes=("_old", "_new"))
    if both.empty:
        labels = [name for name in (*labels, "horizon") if name != "time"]
        both = old.merge(new, on=labels, suffixes=("_old", "_new"))
    before, after = (pd.to_numeric(both[name], errors="coerce") for name in ("predicted_old", "predicted_new"))
    if not (change := (after - before).abs()).max() > 0:
        return None
    row = both.loc[change.idxmax()]
    place = ", ".join(f"{name} {row[name]}" for name in labels if name not in ("model", "part") and row[name])
    return f"moved most at {place}: {_from_to(row['predicted_old'], row['predicted_new'])}"


def _from_to(old: str, new: str) -> str:
    """Two numbers, with as few digits as tell them apart."""
    before, after = (float(pd.to_numeric(text, errors="coerce")) for text in (old, new))
    digits = next((digits for digits in range(4, 17) if f"{before:.{digits}g}" != f"{after:.{digits}g}"), 17)
    return "from {} to {}".format(*("none" if math.isnan(number) else f"{number:.{digits}g}" for number in (before, after)))
