"""Makes a study's own copy of a template's declaration.

In the copy, each name knows its study, and each place points to the study and to the arguments that it uses. So a message
about a template's line can show what caused it, whichever stage finds the fault.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from epidsl.common.diagnostics import Span
from epidsl.language.check.scope import Override
from epidsl.language.syntax import tree

_MOST_ARGUMENTS_SHOWN = 3


class Binder:
    def __init__(self, study: str, place: Span, arguments: Mapping[str, Override]) -> None:
        """`study` is a qualified name, and `place` is where it is declared."""
        self._study, self._arguments = study, arguments
        self._outer_notes = place.related
        self._study_note = (f"in the study `{study}`", replace(place, related=()))
        self._named: list[str] = []
        """The arguments that have been named so far, in order."""

    def declaration(self, written: tree.Declaration) -> tree.Declaration:
        name, start = self._name(written.name), len(self._named)
        value = self._expression(written.value)
        return replace(written, name=name, value=value, span=self._span(written.span, start))

    def _span(self, span: Span, start: int) -> Span:
        """The place, pointing to the arguments that were named since `start`."""
        names = dict.fromkeys(self._named[start : start + _MOST_ARGUMENTS_SHOWN])
        notes = [
            (f"in the study `{self._study}`, `{name}` is given here", replace(self._arguments[name].span, related=()))
            for name in names
        ]
        return replace(span, related=(*(notes or [self._study_note]), *self._outer_notes))

    def _name(self, name: tree.Name) -> tree.Name:
        start = len(self._named)
        if name.text in self._arguments:
            self._named.append(name.text)
        return replace(name, span=self._span(name.span, start), study=f"{self._study}.")

    def _argument(self, argument: tree.Argument) -> tree.Argument:
        start = len(self._named)
        value = self._expression(argument.value)
        span = self._span(argument.span, start)
        name = replace(argument.name, span=self._span(argument.name.span, start)) if argument.name else None
        return replace(argument, span=span, name=name, value=value)

    def _expression(self, written: tree.Expression) -> tree.Expression:
        start = len(self._named)
        bound: tree.Expression = written
        match written:
            case tree.Name():
                return self._name(written)
            case tree.Items(items=items):
                bound = replace(written, items=tuple(map(self._expression, items)))
            case tree.Group(inner=inner):
                bound = replace(written, inner=self._expression(inner))
            case tree.Unary(operand=operand):
                bound = replace(written, operand=self._expression(operand))
            case tree.Member(owner=owner, name=name):
                bound = replace(written, owner=self._expression(owner), name=self._name(name))
            case tree.Call(name=name, arguments=arguments):
                bound = replace(written, name=self._name(name), arguments=tuple(map(self._argument, arguments)))
            case tree.Binary():
                links = tree.links(written)
                bound = self._expression(links[0].left)
                for link in links:
                    right = self._expression(link.right)
                    bound = tree.Binary(self._span(link.span, start), link.operator, bound, right)
                return bound
        return replace(bound, span=self._span(written.span, start))
