"""The table `estimates`: the coefficients of each model's final fit, with their errors and intervals."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from epidsl.lowering.grid import PanelGrid
from epidsl.models.summary import Summary

_ALWAYS = ("estimate", "se", "lower", "upper")
_WHERE_THEY_APPLY = ("p_value", "ratio", "r_hat", "ess")
_SHARED = -1


def estimates(grid: PanelGrid, final: Mapping[str, Summary]) -> pd.DataFrame:
    """In order of model and series. A fit that all series share has empty keys, and a failed fit has no rows."""
    blocks = [(model, block) for model in sorted(final) for block in final[model].estimates]
    sizes = [len(block.term) for _, block in blocks]
    shared = 0 if len(grid.keys) == 1 else _SHARED

    def column(name: str, otherwise: float) -> np.ndarray:
        values = (getattr(block, name) for _, block in blocks)
        parts = [np.broadcast_to(otherwise if own is None else own, size) for own, size in zip(values, sizes, strict=True)]
        return np.concatenate([np.empty(0, type(otherwise)), *parts])

    given = [name for name in _WHERE_THEY_APPLY if any(getattr(block, name) is not None for _, block in blocks)]
    models, series = np.repeat(np.array([model for model, _ in blocks], str), sizes), column("series", shared)
    table = pd.DataFrame(
        {
            "model": pd.array(models, "str"),
            **{str(key): values.array.take(series, allow_fill=True) for key, values in grid.key_frame.items()},
            "term": pd.array([block.member + term for _, block in blocks for term in block.term], "str"),
            **{name: column(name, np.nan) for name in (*_ALWAYS, *given)},
        }
    )
    failed = np.zeros(len(table), bool)
    for model, summary in final.items():
        failed |= (models == model) & np.isin(series, list(summary.failures))
    order = np.lexsort((series, models))
    return table.take(order[~failed[order]]).reset_index(drop=True)
