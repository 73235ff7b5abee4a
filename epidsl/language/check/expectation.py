"""What a place in a spec expects, read from the annotation of the node's field."""

from __future__ import annotations

import types
import typing
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from epidsl.language.ir.base import Node, operations

_SCALAR_NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in double quotes"}


class Mismatch(Exception):
    """The expression does not have the shape of this alternative, so the next one is tried."""


@dataclass(frozen=True)
class Expectation:
    choices: tuple[str, ...] = ()
    optional: bool = False
    scalars: tuple[type, ...] = ()
    nodes: tuple[type[Node], ...] = ()
    element: Expectation | None = None
    """What each item expects, if a list is allowed."""

    def kinds(self) -> tuple[type[Node], ...]:
        """Of the value itself, or of its items."""
        return (*self.nodes, *(self.element.nodes if self.element else ()))

    def operations(self) -> dict[str, type[Node]]:
        return {name: node for kind in self.kinds() for name, node in operations(kind).items()}

    def __str__(self) -> str:
        options = [f"`{choice}`" for choice in self.choices]
        options += [_SCALAR_NOUNS[scalar] for scalar in self.scalars if not (scalar is int and float in self.scalars)]
        options += [f"`{node.op}(..)`" if node.op else node.noun for node in self.nodes]
        options += [f"a list, each item {self.element}"] if self.element else []
        options += ["`none`"] if self.optional else []
        return " or ".join(filter(None, [", ".join(options[:-1]), options[-1]]))


@cache
def expectation(annotation: Any) -> Expectation:
    alternatives = _alternatives(annotation)
    classes = [entry for entry in alternatives if isinstance(entry, type)]
    lists = [typing.get_args(entry)[0] for entry in alternatives if typing.get_origin(entry) is tuple]
    return Expectation(
        choices=tuple(
            choice for entry in alternatives if typing.get_origin(entry) is Literal for choice in typing.get_args(entry)
        ),
        optional=types.NoneType in classes,
        scalars=tuple(entry for entry in _SCALAR_NOUNS if entry in classes),
        nodes=tuple(entry for entry in classes if issubclass(entry, Node)),
        element=expectation(lists[0]) if lists else None,
    )


def setting_expectation(node: type[Node], field: str) -> Expectation:
    annotation: Any = node.__pydantic_fields__[field].annotation
    return expectation(annotation)


def _alternatives(annotation: Any) -> list[Any]:
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        return _alternatives(typing.get_args(annotation)[0])
    if origin in (typing.Union, types.UnionType):
        return [entry for option in typing.get_args(annotation) for entry in _alternatives(option)]
    return [annotation]
