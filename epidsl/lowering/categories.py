"""What is checked of text inputs before any fit."""

from __future__ import annotations

from epidsl.common.diagnostics import Code, fault, listing
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Expr
from epidsl.language.ir.kinds import ModelNode, TableNode, Transform
from epidsl.language.ir.models import WithInputs
from epidsl.language.ir.printing import label
from epidsl.language.ir.warp import ByInputs
from epidsl.lowering.study import expressions
from epidsl.views.base import View


def require_numbers(model: ModelNode, view: View) -> None:
    """Only `inputs` may be text. A category's code must never be taken for a population or a coordinate."""
    for part in model.walk(Node, TableNode) if view.categories else ():
        if isinstance(part, ModelNode | Transform | ByInputs) and part.columns_read and not _has_members(part):
            numeric = part.replaced(inputs=()) if isinstance(part, WithInputs) and part.takes_categories else part
            for leaf in expressions([numeric]).values():
                _require_number(leaf, view)


def _has_members(part: Node) -> bool:
    return isinstance(part, ModelNode) and bool(part.members())


def _require_number(leaf: Expr, view: View) -> None:
    if texts := [f'"{text}"' for text in view.categories.get(label(leaf), {}).values()]:
        message = f"`{label(leaf)}` has text where numbers are needed: {listing(texts)}"
        raise fault(Code.STRAY_TEXT, message, leaf.place, f"compare it with a category, as in `{label(leaf)} == {texts[0]}`")
