"""Checks a spec whose text, or some of whose tables, a Python caller hands over.

A table that is handed over as `cases` goes by the path `<cases>`, so that the resolved spec, the messages and the manifest all
show that no file was read.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from epidsl.common.diagnostics import Code, fault, suggest
from epidsl.language.access import GivenTable, Paths, given_path
from epidsl.language.check import Checked
from epidsl.language.ir.base import Node
from epidsl.language.ir.printing import name_text
from epidsl.language.ir.spec import Spec
from epidsl.language.ir.tables import Read
from epidsl.language.load import check_file, read_spec, require_spec_size

TEXT_PATH = Path("<text>")
"""Stands for the file of a spec that has none. Its paths start at the working folder."""


def check_given(
    path: Path, text: str | None, tables: Mapping[str, GivenTable], overrides: Mapping[str, str], allow: Paths
) -> Checked:
    """The spec at `path`, or with this `text`. Each table stands in for its declaration's first `read`, or declares its name."""
    main = read_spec(path) if text is None else text
    require_spec_size(len(main.encode(errors="replace")))

    def checked_with(more: str) -> Checked:
        return check_file(path, overrides, allow, lambda file: main + more if _is_same(file, path) else read_spec(file))

    checked = checked_with("")
    undeclared = [name for name in tables if name not in checked.scope.declarations and name not in checked.spec.declarations]
    # After a syntax error, lines that are added would only blur the message.
    if undeclared and not any(error.code.startswith("E1") for error in checked.errors):
        lines = (f"\n\ndata {name_text(name)} = read({_quoted(given_path(name))})" for name in undeclared)
        texts, checked = checked.spec.texts, checked_with("".join(lines))
        checked = replace(checked, spec=replace(checked.spec, texts=texts))
    if checked.errors:
        return checked
    spec = checked.spec
    for name in undeclared:
        if not any(name in entry.uses for entry in spec.declarations.values()):
            declared = [other for other, entry in spec.declarations.items() if entry.kind == "data" and other not in undeclared]
            raise fault(Code.UNKNOWN_NAME, f"the spec neither declares nor uses a table `{name}`", None, suggest(name, declared))
    for name in (name for name in tables if name not in undeclared):
        spec = _reading_given(spec, name, tables)
    return replace(checked, spec=replace(spec, access=spec.access.with_given(tables)))


def _is_same(file: Path, other: Path) -> bool:
    return os.path.normpath(file) == os.path.normpath(other)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _reading_given(spec: Spec, name: str, tables: Mapping[str, GivenTable]) -> Spec:
    """The spec with the first `read` of the declaration `name` turned to the table of that name."""
    declared = spec.declarations[name]
    first = next(declared.node.walk(Read), None) if declared.kind == "data" and declared.node else None
    if first is None:
        message = f"`{declared.kind} {name}` has no `read` for a data frame to stand in for"
        raise fault(Code.BAD_VALUE, message, declared.span, "remove the declaration, and the frame supplies its name")
    if other := next((other for other in tables if first.path.text == given_path(other)), None):
        message = f"`{name}` and `{other}` start from the same `read`, so they cannot have a data frame each"
        raise fault(Code.BAD_VALUE, message, first.place, "give only one of them")
    done: dict[int, Node] = {}

    def changed(node: Node) -> Node:
        if id(node) not in done:
            # Another `read` of the same file is an equal node, but not the same object, and keeps its file.
            if not any(read.path is first.path for read in node.walk(Read)):
                done[id(node)] = node
            elif isinstance(node, Read):
                done[id(node)] = node.replaced(path=first.path.replaced(text=given_path(name)))
            else:
                done[id(node)] = node.mapped(changed)
        return done[id(node)]

    entries = spec.declarations.items()
    return replace(spec, declarations={key: replace(entry, node=entry.node and changed(entry.node)) for key, entry in entries})
