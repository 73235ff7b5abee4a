"""Tree to IR: names, types and lineage. Nothing here reads a file or imports pandas or JAX."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from epidsl.common.diagnostics import Diagnostic
from epidsl.language.access import Access, Paths, real
from epidsl.language.check.declarations import Resolver
from epidsl.language.check.goals import goal_errors
from epidsl.language.check.scope import Reader, Scope
from epidsl.language.check.stored import reading_stored
from epidsl.language.check.warnings import spec_warnings
from epidsl.language.ir.spec import Declaration, Spec

# Enough frames for the deepest spec that the nesting limit admits.
_FRAMES = 5000


@dataclass(frozen=True)
class Checked:
    spec: Spec
    """Without the declarations that have errors."""
    diagnostics: list[Diagnostic]
    scope: Scope

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]


def check_spec(path: Path, read: Reader, overrides: Mapping[str, str] | None = None, allow: Paths = ()) -> Checked:
    """Every error and warning that can be found without the data, in the order of the source.

    `allow` names what the spec may read besides its project.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    access = Access.around(path, allow)
    scope = Scope(path, read, overrides or {}, access)
    resolver = Resolver(scope)
    declarations = resolver.declarations()
    spec = Spec(path, declarations, scope.texts, access.with_typed(scope.typed_paths))
    found = [*scope.errors, *resolver.errors]
    for goal in spec.goals.values():
        found += goal_errors(goal, spec)
    found = found or list(spec_warnings(spec))
    files = {file: order for order, file in enumerate(scope.texts)}
    unique = dict.fromkeys(found)
    ordered = sorted(unique, key=lambda d: (files.get(d.span.file, -1), d.span.line, d.span.column) if d.span else (-1, 0, 0))
    return Checked(spec, ordered, scope)


def stored_declarations(lines: Sequence[str], name: str) -> dict[str, Declaration]:
    """Resolved declarations as a run stored them, without any that are damaged. Messages call their text `name`."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    token = reading_stored.set(True)
    try:
        # Stored text stands alone, so it is given no other file to use.
        scope = Scope(Path(name), lambda _: "\n".join(lines), {}, Access((real(name),)))
        return Resolver(scope).declarations()
    finally:
        reading_stored.reset(token)
