"""Tree to IR: names, types and lineage. Nothing here reads a file or imports pandas or JAX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from epidsl.common.diagnostics import Diagnostic
from epidsl.language.access import Access, Paths, real
from epidsl.language.check.declarations import Resolver
from epidsl.language.check.goals import goal_errors
from epidsl.language.check.overrides import idle_arguments
from epidsl.language.check.scope import Reader, Scope
from epidsl.language.check.stored import reading_stored
from epidsl.language.check.studies import build_scope
from epidsl.language.check.warnings import spec_warnings
from epidsl.language.ir.spec import Declaration, Spec
from epidsl.language.stack import deep_stack


@dataclass(frozen=True)
class Checked:
    spec: Spec
    """Without the declarations that have errors."""
    diagnostics: list[Diagnostic]
    scope: Scope

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]


@deep_stack()
def check_spec(path: Path, read: Reader, overrides: Mapping[str, str] | None = None, allow: Paths = ()) -> Checked:
    """Every error and warning that can be found without the data, in the order of the source.

    `allow` names what the spec may read besides its project.
    """
    access = Access.around(path, allow)
    scope = build_scope(path, read, overrides or {}, access)
    resolver = Resolver(scope)
    declarations = resolver.declarations()
    spec = Spec(path, declarations, scope.texts, access.with_typed(scope.typed_paths))
    found = [*scope.errors, *resolver.errors]
    for goal in spec.goals.values():
        found += goal_errors(goal, spec)
    found = found or list(idle_arguments(spec, scope, resolver.usages)) or list(spec_warnings(spec))
    return Checked(spec, _in_source_order(found, list(scope.texts)), scope)


def _in_source_order(diagnostics: Sequence[Diagnostic], files: Sequence[str]) -> list[Diagnostic]:
    """Each is kept once: a fault in a template is shown for the first of the studies that share it."""
    file_order = {file: order for order, file in enumerate(files)}

    def position(diagnostic: Diagnostic) -> tuple[int, int, int]:
        span = diagnostic.span
        return (file_order.get(span.file, -1), span.line, span.column) if span else (-1, 0, 0)

    unique: dict[object, Diagnostic] = {}
    for diagnostic in diagnostics:
        unique.setdefault((position(diagnostic), diagnostic.code, diagnostic.message, diagnostic.hint), diagnostic)
    return sorted(unique.values(), key=position)


@deep_stack()
def stored_declarations(lines: Sequence[str], name: str) -> dict[str, Declaration]:
    """Resolved declarations as a run stored them, without any that are damaged. Messages call their text `name`."""
    token = reading_stored.set(True)
    try:
        # Stored text stands alone, so it is given no other file to use.
        scope = build_scope(Path(name), lambda _: "\n".join(lines), {}, Access((real(name),)))
        return Resolver(scope).declarations()
    finally:
        reading_stored.reset(token)
