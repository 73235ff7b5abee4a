"""The values that have a syntax of their own, rather than a call: scalars, columns, ranges and paths."""

from __future__ import annotations

from typing import Any

from epidsl.common.diagnostics import Code, fault
from epidsl.language.check.calls import build
from epidsl.language.check.expectation import Mismatch
from epidsl.language.check.params import Params, backwards, duration
from epidsl.language.check.scope import VALUE_WORDS, Scope
from epidsl.language.ir.base import Node, Source
from epidsl.language.ir.expressions import Column, ColumnRange, Date, Duration, Interval, Window
from epidsl.language.ir.tables import FilePath, Lines
from epidsl.language.syntax import tree

LITERAL_KINDS = (Column, ColumnRange, Date, Duration, Interval, Window, Lines, FilePath)


def scalar(expression: tree.Expression, kinds: tuple[type, ...], params: Params) -> Any:
    match expression:
        case tree.Name(text="true" | "false", quoted=False) if bool in kinds:
            return expression.text == "true"
        case tree.Constant(kind="text") if str in kinds:
            return expression.text
    if float in kinds:
        return params.number(expression)
    if int in kinds:
        return params.whole(expression)
    raise Mismatch


def literal_node(expression: tree.Expression, kind: type[Node], source: Source, params: Params, scope: Scope) -> Node:
    match expression:
        case tree.Name(text=text, quoted=quoted) if kind is Column and (quoted or text not in VALUE_WORDS):
            return Column(name=text, source=source)
        case tree.Constant(kind="text", text=text) if kind is Column:
            return Column(name=text, source=source)
        case tree.Constant(kind="text", text=text) if kind is FilePath:
            if "://" in text or "\0" in text or text.replace("\\", "/").startswith("//"):
                raise fault(Code.BAD_VALUE, "a spec reads local files only", source.span, "download the file, and give its path")
            return FilePath(text=scope.relative_path(text, expression.span.file), source=source)
        case tree.Constant(kind="date", text=text) if kind is Date:
            return Date(text=text, source=source)
        case tree.Constant(kind="duration") if kind is Duration:
            return duration(expression)
        case tree.Binary(operator="..") if kind is ColumnRange:
            ends = (literal_node(params.expand(end), Column, Source(end.span), params, scope) for end in tree.parts(expression))
            return build(ColumnRange, dict(zip(("first", "last"), ends, strict=True)), source)
        case tree.Binary(operator="..") if kind in (Interval, Window, Lines):
            return _range(expression, kind, source, params)
    raise Mismatch


def _range(expression: tree.Binary, kind: type[Node], source: Source, params: Params) -> Node:
    read_end = params.time if kind is Window else params.whole if kind is Lines else params.number
    first, last = read_end(expression.left), read_end(expression.right)
    if isinstance(first, Date) and isinstance(last, Date):
        if last.text < first.text[: len(last.text)]:
            raise backwards(expression.span)
    elif isinstance(first, Date) or isinstance(last, Date):
        raise fault(Code.BAD_VALUE, "this range mixes a date and a number", expression.span, "write both ends alike")
    elif last < first:
        raise backwards(expression.span)
    return build(kind, dict(zip(kind.setting_names(), (first, last), strict=True)), source)
