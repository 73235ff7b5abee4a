"""A fitted model's arrays under names that say what they are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.file_names import file_name
from epidsl.common.states import State
from epidsl.models.combinators.ensemble import Ensemble
from epidsl.models.combinators.features import WithFeatures
from epidsl.models.combinators.piped import Piped
from epidsl.models.learners.examples import Learner
from epidsl.models.learners.lagged import LagState
from epidsl.models.networks.state import NetworkState
from epidsl.storage.export.parts import Exported, every_part, members

Named = Iterator[tuple[str, Array]]


def named_weights(exported: Exported) -> dict[str, Array]:
    """As in `correction.layer1.weights`. A name that would repeat gets a number."""
    weights, seen = {}, Counter[str]()
    for path, model, state in every_part(exported.model, exported.state):
        for own, values in _own(model, state, exported.goal.target[0].column.name):
            # The names become those of files in a zip archive.
            name = ".".join([*map(file_name, path), own])
            seen[name] += 1
            weights[name if seen[name] == 1 else f"{name}{seen[name]}"] = values
    return weights


def _own(model: Any, state: Any, target: str) -> Named:
    """What one part learned, without its members."""
    if isinstance(model, Piped):
        for rule, own in zip(model.chain, state.transforms, strict=True):
            yield from _fields(own, rule.node.op)
    elif isinstance(model, WithFeatures):
        for number, own in enumerate(state.transforms, 1):
            yield from _fields(own, f"input_transform{number}")
    elif isinstance(model, Ensemble):
        yield "member_weights", state.weights
    elif isinstance(model, Learner):
        if isinstance(state, LagState):
            yield "columns", np.array(state.windows.names(target))
            yield from _fields(state.scales, "series_scales")
        yield from _network(state.estimator) if isinstance(state.estimator, NetworkState) else _fields(state.estimator)
    elif not members(model, state):
        yield from _fields(state)


def _network(state: NetworkState) -> Named:
    *hidden, output = state.architecture.layers(state.weights)
    for name, (matrix, bias) in (
        {f"layer{number}": layer for number, layer in enumerate(hidden, 1)} | {"output": output}
    ).items():
        yield f"{name}.weights", matrix
        yield f"{name}.bias", bias[:, 0]
    yield from _fields(state.x_scales, "input_scales")
    yield from _fields(state.y_scales, "output_scales")


def _fields(value: Any, name: str = "") -> Named:
    """Each array, number and text in a state, by the fields that lead to it."""
    if isinstance(value, State) or is_dataclass(value):
        value = vars(value)
    if isinstance(value, list | tuple) and not all(isinstance(item, str | int | float) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _fields(item, f"{name}.{file_name(str(field))}".removeprefix("."))
    elif value is not None:
        yield name, np.asarray(value)
