"""Chronos (Ansari and others, 2024 and 2025), through its makers' package."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from epidsl.common.diagnostics import Code, fault
from epidsl.common.states import State
from epidsl.forecasts.base import LEVELS
from epidsl.forecasts.forms import Point, Quantiles
from epidsl.language.ir.chronos import Chronos
from epidsl.models.base import Forecaster, Seeds
from epidsl.models.pretrained.weights import FILES, file_hash, folder_of
from epidsl.views.history import History

_TOGETHER = 100
"""The series in a batch. Chronos-2 learns across those, and its makers advise about this many."""
_ONE_AT_A_TIME = Lock()
"""PyTorch uses every core by itself, and has one random state for the whole process."""


@lru_cache(maxsize=2)
def _pipeline(folder: Path, hashes: tuple[str, ...]) -> Any:
    """Loaded again if the files' `hashes` change."""
    from chronos import BaseChronosPipeline
    from transformers.utils.logging import disable_progress_bar

    # Either of these would have other files loaded than the two that were hashed.
    if (folder / "adapter_config.json").exists() or "transformers_weights" in json.loads((folder / FILES[0]).read_bytes()):
        raise ValueError("it refers to other weights")
    disable_progress_bar()
    return BaseChronosPipeline.from_pretrained(str(folder), local_files_only=True, use_safetensors=True, trust_remote_code=False)


class ChronosModel(Forecaster[Chronos, State]):
    def fit(self, history: History, seeds: Seeds) -> State:
        return State()

    def _loaded(self) -> Any:
        folder = folder_of(self.node).resolve()
        try:
            return _pipeline(folder, tuple(file_hash(folder / name) for name in FILES))
        except Exception as error:
            # Each of the libraries beneath has errors of its own for a file that is not what it should be.
            message = f"cannot load {self.node.weights} as a Chronos model: {str(error).strip().partition(chr(10))[0]}"
            raise fault(Code.UNREADABLE_DATA, message, self.node.place_of("weights"), "fetch or copy it again") from None

    def forecast(self, state: State, history: History) -> Quantiles:
        with _ONE_AT_A_TIME:
            pipeline = self._loaded()
            import torch
            from chronos import Chronos2Pipeline

            # Chronos-Bolt knows only the deciles, and would repeat the outer ones for any level beyond.
            levels = np.array(getattr(pipeline, "quantiles", LEVELS), float).round(4)
            settings = {"cross_learning": True, "batch_size": _TOGETHER} if isinstance(pipeline, Chronos2Pipeline) else {}
            values = np.full((history.series, history.horizon, len(levels)), np.nan)
            begun = np.flatnonzero(history.last >= 0)
            torch.manual_seed(0)
            for first in range(0, len(begun), _TOGETHER):
                batch = begun[first : first + _TOGETHER]
                contexts = [torch.tensor(history.alone(series).y[0], dtype=torch.float32) for series in batch]
                found, _ = pipeline.predict_quantiles(contexts, history.horizon, quantile_levels=levels.tolist(), **settings)
                values[batch] = [one.reshape(history.horizon, len(levels)).numpy() for one in found]
        return Quantiles(np.sort(values, axis=-1), levels)

    def fitted(self, state: State, history: History) -> Point:
        """It has no training errors, since it is not fitted."""
        return Point.missing(history.series, history.steps)
