"""A fitted model's state as JSON and arrays, the only form in which one is stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_ARRAY = "$array"


def split(state: Any) -> tuple[Any, dict[str, Any]]:
    """JSON with references to slices of a few flat arrays, one for each type, and those arrays."""
    pools: dict[str, list[Any]] = {}
    sizes: dict[str, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, float) and not np.isfinite(value):
            # JSON has no word for these.
            value = np.asarray(value)
        if not isinstance(value, np.ndarray):
            return value.item() if isinstance(value, np.generic) else value
        name = value.dtype.name
        first = sizes.get(name, 0)
        pools.setdefault(name, []).append(value.reshape(-1))
        sizes[name] = first + value.size
        return {_ARRAY: name, "first": first, "shape": list(value.shape)}

    return plain(state), {name: np.concatenate(parts) for name, parts in pools.items()}


def joiner(pools: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    """The `object_hook` that puts the arrays back as the JSON is parsed."""

    def hook(entry: dict[str, Any]) -> Any:
        if _ARRAY not in entry:
            return entry
        first, shape = entry["first"], entry["shape"]
        return pools[entry[_ARRAY]][first : first + int(np.prod(shape))].reshape(shape).copy()[()]

    return hook
