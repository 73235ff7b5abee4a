"""A spec's resolved IR as JSON values, with every default written out."""

from __future__ import annotations

from typing import Any

from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Expr
from epidsl.language.ir.printing import Printer
from epidsl.language.ir.spec import Declaration, Spec

FORMAT = 1


def resolved_ir(spec: Spec) -> dict[str, Any]:
    return {"format": FORMAT, "declarations": {name: _declaration(entry, spec) for name, entry in spec.in_use().items()}}


def _declaration(entry: Declaration, spec: Spec) -> dict[str, Any]:
    value = entry.value if entry.node is None else _node(entry.node, spec)
    return {"kind": entry.kind, "description": entry.description, "value": value}


def _node(node: Node, spec: Spec) -> dict[str, Any]:
    """A part with a syntax of its own, such as a pipe, has no name in the language, and goes by that of its class."""
    settings = {name.rstrip("_"): _value(value, spec) for name, value in node.settings().items()}
    return {"op": node.op, "settings": settings} if node.op else {"node": type(node).__name__, "settings": settings}


def _value(value: Any, spec: Spec) -> Any:
    if isinstance(value, tuple):
        return [_value(item, spec) for item in value]
    if not isinstance(value, Node):
        return value if value is None or isinstance(value, bool | int | float | str) else str(value)
    # By name, so that a table that many others use is written once.
    if (declared := spec.declarations.get(value.source.name or "")) and declared.node == value:
        return {"ref": declared.name}
    return {"expression": Printer().value(value)} if isinstance(value, Expr) else _node(value, spec)
