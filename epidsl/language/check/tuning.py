"""Settings can clash in one combination of `tune` options and not in another, so each combination is checked."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

from epidsl.language.check.calls import refuse_problems
from epidsl.language.ir.base import Node, Tune
from epidsl.language.ir.kinds import ModelNode

M = TypeVar("M", bound=ModelNode)


def variants(model: M) -> Iterator[M]:
    """The model under each combination of its own tunes. Raises SpecError at one that is not sound."""
    tunes = model.own_tunes()
    holders = {id(node) for node in model.walk(Node) if tunes and not set(map(id, node.walk(Tune))).isdisjoint(map(id, tunes))}
    for combination in itertools.product(*(tune.options for tune in tunes)):
        yield _settled(model, dict(zip(map(id, tunes), combination, strict=True)), holders)


def _settled(value: Any, chosen: dict[int, Any], holders: set[int]) -> Any:
    if isinstance(value, tuple):
        return tuple(_settled(item, chosen, holders) for item in value)
    if id(value) in chosen:
        return _settled(chosen[id(value)], chosen, holders)
    if id(value) not in holders:
        return value
    node = value.mapped(lambda child: _settled(child, chosen, holders))
    refuse_problems(node)
    return node
