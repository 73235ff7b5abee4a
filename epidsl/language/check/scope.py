"""The declarations that a spec can see: its own, those of the files it uses, and `--set` values."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Diagnostic, Span, SpecError, fault, suggest
from epidsl.language.access import Access
from epidsl.language.syntax import tree
from epidsl.language.syntax.parser import parse, parse_value

Reader = Callable[[Path], str]
"""Gives a file's text, or raises SpecError."""

COMMAND_LINE = "--set"
VALUE_WORDS = {"true": True, "false": False, "none": None}


class UnknownParam(SpecError):
    """A `--set` for a name that no `param` has, which is wrong usage rather than a fault in the spec."""


class Scope:
    def __init__(self, path: Path, read: Reader, overrides: Mapping[str, str], access: Access) -> None:
        self.main = os.path.normpath(path)
        self.texts: dict[str, str] = {}
        self.files: dict[str, tree.File] = {}
        self.declarations: dict[str, tree.Declaration] = {}
        self.broken: set[str] = set()
        self.complete = True
        """False when a file could not be read, so that any name might have been declared in it."""
        self.errors: list[Diagnostic] = []
        self.typed_paths: set[str] = set()
        """The paths that `--set` gave, from the working folder."""
        self._read, self._access = read, access
        self._load(self.main, (), Span(self.main, 1, 1, 1, 1))
        for name, text in overrides.items():
            self._override(name, text)

    def names(self, kind: str) -> list[str]:
        return [name for name, declaration in self.declarations.items() if declaration.kind == kind]

    def relative_path(self, text: str, written_in: str) -> str:
        """A path from the main spec's folder. One typed on the command line starts at the working folder."""
        text = text.replace("\\", "/")
        # A used file could take the command line's name, to pass its own paths off as typed.
        if written_in == COMMAND_LINE and COMMAND_LINE not in self.texts:
            self.typed_paths.add(text)
        if os.path.isabs(text):
            return text
        folder = os.path.dirname(written_in) if written_in != COMMAND_LINE else ""
        return Path(os.path.relpath(os.path.join(folder, text) or ".", os.path.dirname(self.main) or ".")).as_posix()

    def _load(self, file: str, using: tuple[str, ...], place: Span) -> None:
        try:
            if os.path.abspath(file) in map(os.path.abspath, using):
                raise fault(Code.CYCLE, f"`use` goes in a circle: {' → '.join([*using, file])}", place, "remove one `use`")
            if os.path.abspath(file) in map(os.path.abspath, self.texts):
                return
            limits.require_within(len(using), limits.USE_DEPTH, "levels of `use`", place)
            if "\0" in file:
                raise fault(Code.UNREADABLE_SPEC, "a path cannot hold a null character", place, "check the path")
            self._access.require(Path(file), file, place)
            text = self._read(Path(file))
        except SpecError as error:
            self.errors += [replace(diagnostic, span=place) for diagnostic in error.diagnostics]
            self.complete = False
            return
        self.texts[file] = text
        self.files[file], errors = parse(text, file)
        self.errors += errors
        self.broken |= self.files[file].unparsed
        for statement in self.files[file].statements:
            if isinstance(statement, tree.Use):
                used = os.path.join(os.path.dirname(file), statement.path.replace("\\", "/"))
                self._load(os.path.normpath(used), (*using, file), statement.span)
            else:
                self._declare(statement)

    def _declare(self, declaration: tree.Declaration) -> None:
        name = declaration.name
        if name.text in VALUE_WORDS:
            self.errors.append(Diagnostic(Code.REPEATED_NAME, f"`{name.text}` is a value", name.span, "choose another name"))
        elif earlier := self.declarations.get(name.text):
            message = f"`{name.text}` is already declared at {earlier.name.span}"
            self.errors.append(Diagnostic(Code.REPEATED_NAME, message, name.span, "rename one of them"))
        else:
            self.declarations[name.text] = declaration

    def _override(self, name: str, text: str) -> None:
        if name not in self.names("param"):
            if self.errors:
                return
            hint = suggest(name, self.names("param")) or f"declare it first: param {name} = .."
            raise UnknownParam(Diagnostic(Code.UNKNOWN_NAME, f"--set names `{name}`, which is not a param", None, hint))
        declared = self.declarations[name]
        self.declarations[name] = replace(declared, value=_typed_like(declared.value, text))


def _typed_like(declared: tree.Expression, text: str) -> tree.Expression:
    """Text needs no quotes: a value is text if the param's own is, or if it is nothing else."""
    as_text = tree.Constant(Span(COMMAND_LINE, 1, 1, 1, len(text) + 1, text), "text", text)
    try:
        value = parse_value(text, COMMAND_LINE)
    except SpecError:
        return as_text
    if not any(map(_is_text, declared.items if isinstance(declared, tree.Items) else [declared])) or _is_text(value):
        return value
    if not isinstance(value, tree.Items):
        return as_text
    bare = (
        tree.Constant(item.span, "text", text[item.span.column - 1 : item.span.end_column - 1].strip('"')) for item in value.items
    )
    return replace(value, items=tuple(bare))


def _is_text(expression: tree.Expression) -> bool:
    return isinstance(expression, tree.Constant) and expression.kind == "text"
