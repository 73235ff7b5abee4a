"""The declarations that a spec can see: its own, those of the files it uses, and those of its studies.

All stand in one table. A study's go by qualified names such as `flu.outlook`, and a name in a template knows its study.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Diagnostic, Span, SpecError, fault, suggest
from epidsl.language.access import Access
from epidsl.language.syntax import tree
from epidsl.language.syntax.parser import parse

Reader = Callable[[Path], str]
"""Gives a file's text, or raises SpecError."""

COMMAND_LINE = "--set"
VALUE_WORDS = {"true": True, "false": False, "none": None}


class UnknownParam(SpecError):
    """A `--set` that names no `param`, or that changes nothing. It is wrong usage rather than a fault in the spec."""


@dataclass(frozen=True)
class Placement:
    """Where a declaration stands among the spec's files and studies."""

    imported: bool
    """Whether a plain `use` brought it in, so that as a goal it runs only if another needs it."""
    order: tuple[int, ...]
    """Sorts the declarations as they were written, with those of a study where the study stands."""


@dataclass(frozen=True)
class Override:
    """A new value for a param: a study's argument, or a `--set`."""

    name: str
    value: tree.Expression
    span: Span
    typed: bool = False
    """Whether it came from `--set`."""


class Scope:
    def __init__(self, path: Path, read: Reader, access: Access) -> None:
        self.main = os.path.normpath(path)
        self.texts: dict[str, str] = {}
        self.files: dict[str, tree.File] = {}
        self.declarations: dict[str, tree.Declaration] = {}
        self.placements: dict[str, Placement] = {}
        self.overrides: dict[str, Override] = {}
        """By the qualified name of the param whose value each replaced."""
        self.sweeps: dict[str, frozenset[str]] = {}
        """The studies that are repeated, each with the params that list its values."""
        self.template_params: dict[str, dict[str, tree.Declaration]] = {}
        """For each study, the params that it can be given, as its template declares them."""
        self.broken: set[str] = set()
        self.complete = True
        """False when a file could not be read, so that any name might have been declared in it."""
        self.errors: list[Diagnostic] = []
        self.typed_paths: set[str] = set()
        """The paths that `--set` gave, from the working folder."""
        self._read, self._access = read, access

    def names(self, kind: str, study: str = "") -> list[str]:
        """As they are written in a study's template, or by default in the main file."""
        of_kind = (name for name, declaration in self.declarations.items() if declaration.kind == kind)
        return [name.removeprefix(study) for name in of_kind if name.startswith(study)]

    def kind_of(self, name: tree.Name) -> str | None:
        declaration = self.declarations.get(name.qualified)
        return declaration.kind if declaration else None

    def joined(self, expression: tree.Expression) -> tree.Expression:
        """`flu.outlook` as one name, if `flu` is a study. Any other expression is left as it is."""
        if not isinstance(expression, tree.Member):
            return expression
        owner = self.joined(expression.owner)
        if not isinstance(owner, tree.Name) or self.kind_of(owner) != "study":
            return expression
        name = tree.Name(expression.span, f"{owner.text}.{expression.name.text}", study=owner.study)
        if self.kind_of(name):
            return name
        if owner.qualified in self.broken or name.qualified in self.broken or not self.complete:
            raise SpecError  # The cause has an error of its own.
        message = f"the study `{owner.text}` has no `{expression.name.text}`"
        hint = suggest(expression.name.text, self.members(owner.qualified))
        if owner.qualified in self.sweeps:
            hint = f"it is repeated by `each`, so only its goals can be named: {hint or 'it has none'}"
        raise fault(Code.UNKNOWN_NAME, message, expression.name.span, hint)

    def members(self, study: str) -> list[str]:
        """The names that a study declares."""
        return [entry.name.text for entry in self.declarations.values() if entry.name.study == f"{study}."]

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

    def declare(self, declaration: tree.Declaration, placement: Placement) -> bool:
        """Whether the name was free."""
        name = declaration.name
        if name.text in VALUE_WORDS:
            self.errors.append(Diagnostic(Code.REPEATED_NAME, f"`{name.text}` is a value", name.span, "choose another name"))
            return False
        if earlier := self.declarations.get(name.qualified):
            message = f"`{name.text}` is already declared at {earlier.name.span}"
            self.errors.append(Diagnostic(Code.REPEATED_NAME, message, name.span, "rename one of them"))
            return False
        self.declarations[name.qualified], self.placements[name.qualified] = declaration, placement
        return True

    def load(self, file: str, users: tuple[str, ...], place: Span) -> dict[str, tuple[str, ...]]:
        """A file and all that it brings in by plain `use`, each with the chain of files that led to it."""
        loaded: dict[str, tuple[str, ...]] = {}

        def visit(file: str, users: tuple[str, ...], place: Span) -> None:
            try:
                file = self._parsed(file, users, place)
            except SpecError as error:
                self.errors += [replace(diagnostic, span=place) for diagnostic in error.diagnostics]
                self.complete = False
                return
            if file not in loaded:
                loaded[file] = users
                for statement in self.files[file].statements:
                    if isinstance(statement, tree.Use):
                        visit(used_path(statement.path, file), (*users, file), statement.span)

        visit(file, users, place)
        return loaded

    def written(self, files: dict[str, tuple[str, ...]]) -> list[tree.Declaration]:
        """The declarations of the files that `load` gave, with those of a used file where its `use` stands."""
        waiting = {os.path.abspath(file): file for file in files}

        def declared_in(path: str) -> Iterator[tree.Declaration]:
            file = waiting.pop(os.path.abspath(path), None)
            for statement in self.files[file].statements if file else ():
                if isinstance(statement, tree.Use):
                    yield from declared_in(used_path(statement.path, path))
                else:
                    yield statement

        return [declaration for file in files for declaration in declared_in(file)]

    def _parsed(self, file: str, users: tuple[str, ...], place: Span) -> str:
        """Reads and parses a file, unless that has been done. Returns the name that it has in `files`."""
        if os.path.abspath(file) in map(os.path.abspath, users):
            raise fault(Code.CYCLE, f"`use` goes in a circle: {' → '.join([*users, file])}", place, "remove one `use`")
        limits.require_within(len(users), limits.USE_DEPTH, "levels of `use`", place)
        if file in self.files:
            return file
        if known := next((name for name in self.files if os.path.abspath(name) == os.path.abspath(file)), None):
            return known
        if "\0" in file:
            raise fault(Code.UNREADABLE_SPEC, "a path cannot hold a null character", place, "check the path")
        self._access.require(Path(file), file, place)
        self.texts[file] = self._read(Path(file))
        self.files[file], errors = parse(self.texts[file], file)
        self.errors += errors
        return file


def used_path(path: str, written_in: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(written_in), path.replace("\\", "/")))
