"""What is kept of a fitted network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.models.networks.architectures import Architecture
from epidsl.models.networks.defaults import Loss
from epidsl.models.networks.scaling import ColumnScales


@dataclass(frozen=True)
class TrainingLog:
    """How training went, for people. No prediction depends on it."""

    trainer: str
    stop: Array
    """[R]: why each repeat ended, as a `Stop`."""
    epochs: Array
    """[R]: how long each repeat was trained."""
    training_loss: Array
    """[R]: each repeat's last loss."""
    history: Array
    """[repeats, checks, 2]: the training and held-out loss of the first few repeats."""
    epochs_per_check: float
    restarts: int = 0
    collapsed: int = 0
    """The repeats that restarts did not cure."""
    live: Array | None = None
    """[R]: the share of each repeat's units that respond to the rows."""


class NetworkState(State):
    architecture: Architecture
    loss: Loss
    x_scales: ColumnScales
    y_scales: ColumnScales
    weights: Array
    """[R, weights], as `Architecture.layers` lays them out."""
    search: Array | None
    """The history of the first repeat's search for starting weights."""
    log: TrainingLog | None
    """None under `train = none`."""

    @classmethod
    def migrated(cls, stored: dict[str, Any], version: int) -> dict[str, Any]:
        """Version 0 held each scale as three rows, and the log's fields beside the others."""
        fields = dict(stored)
        kept = {name: fields.pop(name) for name in ("architecture", "loss", "weights", "search")}
        scales = {f"{side}_scales": ColumnScales(*fields.pop(side)) for side in ("x", "y")}
        return kept | scales | {"log": fields if fields["trainer"] else None}
