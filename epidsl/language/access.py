"""Where a spec may read: its own project, and whatever the person who runs it allows.

A path is judged by where its links lead, before anything is opened or listed. A refusal therefore says the same whether
or not the file exists.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from epidsl.common.diagnostics import Code, Span, fault

if TYPE_CHECKING:
    import pyarrow as pa

Paths = Iterable[str | os.PathLike[str]]
ALLOW_VARIABLE = "EPIDSL_ALLOW"


def real(path: str | os.PathLike[str]) -> Path:
    """With every link resolved. Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def work_tree(folder: Path) -> Path | None:
    """The root of the git checkout that holds a folder."""
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


@dataclass(frozen=True)
class GivenTable:
    """A data frame that a Python caller handed over."""

    columns: pa.Table
    sha256: str


def given_path(name: str) -> str:
    """What a table that was handed over under this name has in place of a path."""
    return f"<{name}>"


def is_given_path(path: str) -> bool:
    return path.startswith("<") and path.endswith(">")


@dataclass(frozen=True)
class Access:
    roots: tuple[Path, ...] = ()
    """Files and folders, with links resolved. Each may be read, and so may all below it that is not hidden."""
    typed_patterns: frozenset[str] = frozenset()
    """Patterns that the person typed, which may list any folder."""
    given: Mapping[str, GivenTable] = field(default_factory=dict, compare=False, repr=False)
    """The tables that were handed over, by `given_path`."""

    @classmethod
    def around(cls, spec: Path, allow: Paths = ()) -> Access:
        """The spec's folder, its git work tree, the working folder, `allow` and `EPIDSL_ALLOW`."""
        folder = real(spec.parent)
        allowed = [real(os.path.expanduser(path)) for path in (*allow, *os.getenv(ALLOW_VARIABLE, "").split(os.pathsep)) if path]
        # The spec's own name is left unresolved: it may be hidden, but as a link it could lead to any file.
        return cls((folder, folder / spec.name, work_tree(folder) or folder, real("."), *allowed))

    def with_typed(self, paths: Paths) -> Access:
        """Also the files that these paths or patterns name, since the person typed them."""
        texts = [os.fspath(path) for path in paths]
        files = [real(name) for text in texts for name in (text, *glob.glob(text)) if not os.path.isdir(name)]
        patterns = self.typed_patterns | {os.path.abspath(text) for text in texts}
        return replace(self, roots=(*self.roots, *files), typed_patterns=patterns)

    def with_given(self, tables: Mapping[str, GivenTable]) -> Access:
        return replace(self, given={**self.given, **{given_path(name): table for name, table in tables.items()}})

    def permits(self, path: Path) -> bool:
        """Whether the file may be read, or the folder listed."""
        # A way into another folder and back out by `..` would show whether that folder exists.
        passed = [real(step.parent) for step in (path, *path.parents) if step.name == ".."]
        return self._holds(real(path)) and all(self._holds(folder) or self._leads_to_root(folder) for folder in passed)

    def require(self, path: Path, name: str, place: Span | None = None) -> None:
        """`name` is the path as the spec gives it."""
        if self.permits(path):
            return
        if any(real(path).is_relative_to(root) for root in self.roots):
            problem, hint = "is hidden, or in a hidden folder", "if you trust the spec, name the hidden part with `--allow PATH`"
        else:
            problem, hint = "leads outside the project", "if you trust the spec, name that folder with `--allow DIR`"
        raise fault(Code.NOT_ALLOWED, f"{name} {problem}, so a spec may not read it without `--allow`", place, hint)

    def matches(self, folder: Path, pattern: str, place: Span | None = None) -> list[Path]:
        """What a pattern matches from `folder`, in order. Each folder is judged before it is listed."""
        typed = os.path.abspath(folder / pattern) in self.typed_patterns
        found = [folder]
        for part in Path(pattern).parts:
            if not glob.has_magic(part):
                found = [path / part for path in found]
                continue
            for path in () if typed else found:
                self.require(path / part, pattern, place)
                self.require(path, pattern, place)
            found = [path / name for path in found for name in glob.glob(part, root_dir=path)]
        for path in () if typed else found:
            self.require(path, pattern, place)
        return sorted(found, key=str)

    def _holds(self, path: Path) -> bool:
        below = (path.relative_to(root).parts for root in self.roots if path.is_relative_to(root))
        return any(not any(part.startswith(".") for part in parts) for parts in below)

    def _leads_to_root(self, folder: Path) -> bool:
        return any(root.is_relative_to(folder) for root in self.roots)
