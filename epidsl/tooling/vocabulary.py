"""The words that document operations and settings. They are the IR's own docstrings, so they cannot drift from it."""

from __future__ import annotations

import ast
import inspect
import itertools
import sys
from collections.abc import Iterator
from functools import cache

from epidsl.language.check.expectation import setting_expectation
from epidsl.language.ir.base import Node, Tune, operations
from epidsl.language.ir.equations import DYNAMICS, LIKELIHOODS, PRIORS
from epidsl.language.ir.expressions import FUNCTIONS, Input
from epidsl.language.ir.kinds import Goal, ModelNode, Step, TableNode, Transform
from epidsl.language.ir.printing import Printer
from epidsl.tooling.blocks import Block, Bullets, Heading, Listing, Paragraph, Setting, Settings, quoted

_SECTIONS: dict[str, type[Node]] = {
    "Tables": TableNode, "Table steps": Step, "Transforms": Transform, "Inputs": Input, "Models": ModelNode, "Goals": Goal,
}  # fmt: skip
_MAIN = tuple(_SECTIONS.values())


def summary(kind: type[Node]) -> str:
    return " ".join((kind.__doc__ or "").split())


def setting_meaning(kind: type[Node], field: str) -> str:
    found = (_field_docs(base.__module__).get((base.__name__, field)) for base in kind.__mro__ if issubclass(base, Node))
    return next(filter(None, found), "")


@cache
def _field_docs(module: str) -> dict[tuple[str, str], str]:
    """Python discards the string under a field, and pydantic's own way to keep it would slow every start."""
    classes = (node for node in ast.parse(inspect.getsource(sys.modules[module])).body if isinstance(node, ast.ClassDef))
    docs = {}
    for definition in classes:
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str() as text)):
                    docs[definition.name, field] = " ".join(text.split())
    return docs


def setting_reference(kind: type[Node], field: str) -> Setting:
    info, meaning = kind.__pydantic_fields__[field], setting_meaning(kind, field)
    if field == kind.open_setting:
        return Setting("any name", "..", False, meaning)
    if field not in kind.named_settings().values():
        return Setting(field, "worked out", True, meaning)
    if not issubclass(kind, Tune):
        expected = setting_expectation(kind, field)
        parts = [name for node in expected.kinds() if not (node.op or issubclass(node, _MAIN)) for name in operations(node)]
        meaning += f" Takes {expected}."
        if parts:
            meaning += f" See {quoted(parts)}."
    value = "required" if info.is_required() else Printer().setting(kind, field, info.default)
    return Setting(field.rstrip("_"), value, not info.is_required(), meaning)


def operation_reference(kind: type[Node]) -> Iterator[Block]:
    yield Paragraph(summary(kind))
    if issubclass(kind, ModelNode):
        yield Listing(kind.equation)
        yield Paragraph(f"Works in {quoted(kind.tasks)}.")
    if issubclass(kind, Transform):
        places = {"target": "before a model", "inputs": "on `inputs`", "clean": "in `clean`"}
        yield Paragraph(f"Works {' and '.join(places[use] for use in kind.uses)}.")
    if fields := kind.setting_names():
        yield Settings(tuple(setting_reference(kind, field) for field in fields))


def signature(kind: type[Node]) -> str:
    """The settings that may go without their names, in order."""
    has_more = len(kind.setting_names()) > len(kind.positional)
    return f"{kind.op}({', '.join([*kind.positional, '..'] if has_more else kind.positional)})"


def reference() -> Iterator[Block]:
    yield Heading(1, "Reference")
    yield Paragraph("Every operation, setting and function. The settings in a heading may be given in order, without names.")
    sections = {title: operations(kind) for title, kind in _SECTIONS.items()}
    parts = {name: kind for name, kind in operations(Node).items() if not issubclass(kind, _MAIN)}
    for title, kinds in (sections | {"Values of settings": parts}).items():
        yield Heading(2, title)
        for _, kind in sorted(kinds.items()):
            yield Heading(3, f"`{signature(kind)}`")
            yield from operation_reference(kind)
            if issubclass(kind, Goal) and kind.results:
                yield Paragraph(f"Its tables: {quoted(kind.results)}.")
    for title, forms in {"States and flows": DYNAMICS, "Priors": PRIORS, "Likelihoods": LIKELIHOODS}.items():
        yield Heading(2, f"{title}, in `equations`")
        yield Bullets(tuple(f"`{form.text(name)}`: {form.meaning}" for name, form in forms.items()))
    roles = {"row": "Functions of a row", "lookback": "Functions that look back, after `series`", "summary": "Summaries"}
    for role, title in roles.items():
        yield Heading(2, title)
        yield Bullets(tuple(f"`{f.signature}`: {f.meaning}" for f in FUNCTIONS.values() if f.role == role))
