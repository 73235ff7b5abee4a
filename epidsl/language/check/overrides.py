"""Values that replace a param's own: how one from `--set` is read, and whether one changes anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from epidsl.common.diagnostics import Code, Diagnostic, Span, SpecError, fault
from epidsl.language.check.params import Usage
from epidsl.language.check.scope import COMMAND_LINE, Override, Scope, UnknownParam
from epidsl.language.ir.base import Node
from epidsl.language.ir.spec import Spec
from epidsl.language.syntax import tree
from epidsl.language.syntax.parser import parse_value, split_lines


def typed_override(name: str, text: str, declared: tree.Expression) -> Override:
    """`--set name=text`, for a param whose own value is `declared`."""
    place = Span(COMMAND_LINE, 1, 1, 1, len(text) + 1, text)
    value = _typed_like(declared, tree.Constant(place, "text", text))
    if _is_text(value) and len(split_lines(text)) > 1:
        raise fault(Code.BAD_VALUE, f"the text in `--set {name}` has a line break", None, "give text on one line")
    return Override(name, value, place, typed=True)


def _typed_like(declared: tree.Expression, typed: tree.Constant) -> tree.Expression:
    """Text needs no quotes: a value is text if the param's own is, or if it is nothing else."""
    try:
        value = parse_value(typed.text, COMMAND_LINE)
    except SpecError:
        return typed
    holds_text = any(map(_is_text, declared.items if isinstance(declared, tree.Items) else [declared]))
    is_sweep = isinstance(value, tree.Call) and value.name.text == "each"
    if not holds_text or _is_text(value) or is_sweep:
        return value
    if not isinstance(value, tree.Items):
        return typed

    def as_text(item: tree.Expression) -> tree.Expression:
        word = item.span.source_line[item.span.column - 1 : item.span.end_column - 1]
        return item if _is_text(item) else tree.Constant(item.span, "text", word)

    return replace(value, items=tuple(map(as_text, value.items)))


def _is_text(expression: tree.Expression) -> bool:
    return isinstance(expression, tree.Constant) and expression.kind == "text"


def idle_arguments(spec: Spec, scope: Scope, usages: Mapping[str, Usage]) -> Iterator[Diagnostic]:
    """An error for each argument that nothing depends on. Raises UnknownParam for a `--set` that reaches no goal that runs."""
    if not scope.overrides:
        return
    by_anything = _reached(spec, scope, usages, [name for name, entry in spec.declarations.items() if entry.node])
    by_goals = _reached(spec, scope, usages, goals) if (goals := spec.goals_to_run()) else by_anything
    named = {name for usage in usages.values() for name in usage.names}
    # One argument sets a param in each copy and each repeat of its study.
    params_of: dict[tuple[str, Span], list[str]] = {}
    for param, override in scope.overrides.items():
        params_of.setdefault((override.name, override.span), []).append(param)
    for (name, place), params in params_of.items():
        if not scope.overrides[params[0]].typed:
            if by_anything.isdisjoint(params):
                yield Diagnostic(Code.NO_EFFECT, f"`{name}` has no effect, since the template never uses it", place, "remove it")
        elif by_goals.isdisjoint(params):
            message = f"`--set {name}` changes nothing, since no goal that runs depends on that param"
            if named.isdisjoint(params):
                hint = "use the param in a setting, or leave out the `--set`"
            else:
                hint = "what uses it is replaced in a copy, or is not needed; put the param in the setting that counts"
            raise UnknownParam(Diagnostic(Code.NO_EFFECT, message, scope.declarations[params[0]].name.span, hint))


def _reached(spec: Spec, scope: Scope, usages: Mapping[str, Usage], roots: Iterable[str]) -> set[str]:
    """The declarations that these depend on, leaving out those named only in a setting that a copy has replaced."""
    pending = list(roots)
    nodes = (part for name in pending if (node := spec.declarations[name].node) for part in node.walk(Node))
    kept_settings = {None, *(place for node in nodes for place in node.source.given.values())}
    reached = {param for params in scope.sweeps.values() for param in params}
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending += [used for used, setting in usages.get(name, Usage()).mentions if setting in kept_settings]
    return reached
