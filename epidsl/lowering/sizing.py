"""What a plan says of a model: its tree, its fits, and what it cannot do with its data, all without fitting."""

from __future__ import annotations

from typing import Any

from epidsl.common.diagnostics import Code, DiagnosticLog, fault
from epidsl.language.ir.base import Node
from epidsl.language.ir.kinds import ModelNode, TableNode, Transform
from epidsl.language.ir.printing import Printer
from epidsl.language.ir.transforms import Deseason
from epidsl.lowering.categories import require_numbers
from epidsl.lowering.inner_fits import InnerFit, inner_fits
from epidsl.lowering.sizers import sizer_of
from epidsl.models.build import build_model
from epidsl.models.inspection import require_sound
from epidsl.models.traits import settled
from epidsl.models.tree import ModelTree, leaf_fits
from epidsl.views.base import View

__all__ = ["InnerFit", "inner_fits", "inspect_model", "leaf_fits", "program", "tree_as_data"]

IN_EACH_FIT = "settled in each fit"


def tree_as_data(tree: ModelTree, view: View) -> dict[str, Any]:
    """The tree as JSON. `auto` says of each setting left to epidsl what it is on this view, or that each fit settles it."""
    node, printer = tree.node, Printer(defaults=True)
    settings = {name: printer.setting(node, name, getattr(node, name)) for name in tree.settings}
    known = node.settled_before_fitting(view.task, view.period)
    auto: dict[str, Any] = {name: known.get(name, IN_EACH_FIT) for name in tree.settings if getattr(node, name) == "auto"}
    for part in (part for name in tree.settings for part in _parts(getattr(node, name))):
        auto |= {f"{part.op}.{name}": IN_EACH_FIT for name, value in part.settings().items() if part.op and value == "auto"}
    members = [tree_as_data(member, view) for member in tree.members]
    entries = {"kind": tree.kind, "name": tree.name, "settings": settings, "auto": auto, "members": members}
    return {key: value for key, value in entries.items() if value or key == "settings"}


def _parts(setting: Any) -> list[Node]:
    """The nodes within a setting's value, short of tables."""
    values = setting if isinstance(setting, tuple) else (setting,)
    nodes = (part for value in values if isinstance(value, Node) for part in value.walk(Node, TableNode))
    return [node for node in nodes if not isinstance(node, TableNode)]


def program(tree: ModelTree, view: View) -> str:
    """For each single model in the tree, the jaxprs of its loss and its prediction on this view, or the library that runs it."""
    leaves = {part.node: part for part in tree.walk() if not part.members}
    return "\n\n".join(f"# {Printer().definition(node)}\n{_program(leaf, view)}" for node, leaf in leaves.items())


def _program(leaf: ModelTree, view: View) -> str:
    kernel = leaf.traits.kernel
    if "jax" not in kernel:
        return f"runs outside JAX, in {kernel}"
    if (data := sizer_of(leaf.node, view).training_data()) is None:
        return f"runs in {kernel}, but has too little data to be fitted"
    programs = build_model(leaf).programs(data)
    if not programs:
        return f"runs in {kernel}, and has no program that can be shown before it is fitted"
    return "\n".join([f"runs in {kernel}", *(f"\n## {name}\n{jaxpr}" for name, jaxpr in programs.items())])


def inspect_model(node: ModelNode, view: View, log: DiagnosticLog) -> int:
    """Raises or logs what is wrong with this model on this view, and returns the most weights that it trains."""
    require_numbers(node, view)
    for part in node.walk(Transform, TableNode):
        if part.needs_order and not view.ordered:
            raise fault(
                Code.NOT_A_SERIES, f"`{part.op}` needs rows in time order", part.place, "add `|> series(time = ..)` to the table"
            )
        if isinstance(part, Deseason) and part.period == "auto" and not view.period:
            raise fault(Code.UNUSABLE_DATA, "this series has no seasonal period", part.place, "write `deseason(period = ..)`")
    require_sound(node, view, log)
    return max((sizer_of(model, view).inspect(log) for model in dict.fromkeys(settled(node))), default=0)
