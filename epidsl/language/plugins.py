"""Checks the operations that plug-ins add, and says which plug-ins a spec needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from epidsl.common.diagnostics import Code, Diagnostic, SpecError
from epidsl.common.plugins import Plugin, import_plugins, installed_plugins
from epidsl.language.ir.base import Node, subclasses
from epidsl.language.ir.spec import Spec


def require_sound_plugins() -> None:
    """Refuses a plug-in that cannot be imported, takes another operation's name, or names code that is not there."""
    errors = import_plugins() or [error for plugin in installed_plugins() for error in _errors_of(plugin)]
    if errors:
        raise SpecError(*errors)


def _errors_of(plugin: Plugin) -> Iterator[Diagnostic]:
    kinds = [kind for kind in dict.fromkeys(subclasses(Node)) if kind.op]
    for kind in filter(plugin.defines, kinds):
        if other := next((other for other in kinds if other.op == kind.op and other is not kind), None):
            first, second = sorted((_owner(kind), _owner(other)))
            hint = "give the plug-in's operation another `op`, or uninstall the plug-in"
            yield Diagnostic(Code.REPEATED_NAME, f"`{kind.op}` is defined by both {first} and {second}", None, hint)
        elif not _exists(implementation := getattr(kind, "implementation", "")):
            message = f"`{kind.op}` of {_owner(kind)} has no implementation that can be found: it names {implementation!r}"
            yield Diagnostic(Code.SYSTEM, message, None, "correct the node's `implementation`, or uninstall the plug-in")


def _owner(kind: type[Node]) -> str:
    return next((f"the plug-in {plugin.name}" for plugin in installed_plugins() if plugin.defines(kind)), "epidsl")


def _exists(implementation: str) -> bool:
    """Whether the module of `module` or `module:name` is there. A node that is only another's setting names none."""
    try:
        return not implementation or find_spec(implementation.partition(":")[0]) is not None
    except ImportError:
        return False


def plugins_used(spec: Spec) -> dict[str, str]:
    """The version of each plug-in whose operations the spec uses."""
    nodes = [entry.node for entry in spec.in_use().values() if entry.node]
    return {
        plugin.name: plugin.version
        for plugin in installed_plugins()
        if any(plugin.defines(type(part)) for node in nodes for part in node.walk(Node))
    }


def require_installed(needed: Mapping[str, str], stored: object) -> None:
    """`needed` is what `plugins_used` gave when the run or lock at `stored` was written."""
    present = {plugin.name for plugin in installed_plugins()}
    errors = [
        Diagnostic(
            Code.SYSTEM, f"{stored} was made with the plug-in {name} {version}, which is not installed", None, "install it"
        )
        for name, version in needed.items()
        if name not in present
    ]
    if errors:
        raise SpecError(*errors)
    require_sound_plugins()
