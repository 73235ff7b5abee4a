"""The one layout. Whatever fits stays on one line, except that braces always give each setting a line of its own."""

from __future__ import annotations

import dataclasses
import re
from collections import deque
from collections.abc import Sequence

from epidsl.common.diagnostics import Code, Span, SpecError, fault
from epidsl.language.syntax import tree
from epidsl.language.syntax.parser import parse, split_lines

WIDTH = 100
_STEP = "  "
_TERMS_ON_ONE_LINE = 20
_CHAINING = ("|>", "and", "or")

Position = tuple[int, int]


def formatted(text: str, file: str) -> str:
    """Raises SpecError for a syntax error, and rather than give a text that means something else."""
    original, errors = parse(text, file)
    if errors:
        raise SpecError(*errors)
    current, laid_out = original, "\n".join(split_lines(text))
    # A comment that stood where no line can break moves on, which may let the code before it close up.
    while (again := _Layout(current, laid_out).text()) != laid_out:
        laid_out = again
        current, errors = parse(laid_out, file)
        if errors or _meaning(current) != _meaning(original):
            place = Span(file, 1, 1, 1, 1)
            raise fault(Code.SYSTEM, "formatting would change this file's meaning", place, "the file is untouched; report it")
    return laid_out.replace("\n", "\r\n") if text.partition("\n")[0].endswith("\r") else laid_out


def _meaning(part: object) -> object:
    """The tree without its places and its choice of brackets. Comments and descriptions count."""
    if isinstance(part, tuple):
        return [_meaning(item) for item in part]
    if isinstance(part, tree.Binary):
        return [[link.operator for link in tree.links(part)], _meaning(tree.parts(part))]
    if dataclasses.is_dataclass(part):
        fields = (field.name for field in dataclasses.fields(part) if field.name not in ("span", "block"))
        return [type(part), *(_meaning(getattr(part, name)) for name in fields)]
    return part


class _Layout:
    """Writes from left to right. At each line break it first writes the comments that stood before that point."""

    def __init__(self, file: tree.File, text: str) -> None:
        self._file = file
        self._source = text.split("\n")
        self._comments = deque(file.comments)
        self._commented_lines = {comment.span.line for comment in file.comments}
        self._lines = [""]
        self._hug_last_stage = False

    def text(self) -> str:
        was_tall = False
        for statement in self._file.statements:
            gap = len(self._lines)
            self._break(_start(statement.span), "", spaced=True)
            first = len(self._lines)
            self._statement(statement)
            if self._has_comment(statement.span):
                self._break((statement.span.end_line + 1, 0), "")
            tall = len(self._lines) > first
            if (tall or was_tall) and self._lines[gap]:
                self._lines.insert(gap, "")
            was_tall = tall
        self._break((len(self._source) + 1, 0), "", spaced=True)
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(self._lines)).strip("\n")
        return body and body + "\n"

    def _statement(self, statement: tree.Declaration | tree.Use) -> None:
        if isinstance(statement, tree.Use):
            self._write(f"use {tree.quoted_text(statement.path)}")
            return
        self._write(f"{statement.kind} {tree.one_line(statement.name)} = ")
        self._hug_last_stage = statement.kind == "model"
        self._expression(statement.value, "")

    def _write(self, text: str) -> None:
        self._lines[-1] += text

    def _break(self, before: Position, indent: str, spaced: bool = False, comment_indent: str | None = None) -> None:
        """`spaced` keeps one blank line wherever the source had any."""
        at_line_end = bool(self._lines[-1])
        while self._comments and _start(self._comments[0].span) < before:
            comment = self._comments.popleft()
            if at_line_end and not self._starts_line(_start(comment.span)):
                self._write(f"  {comment.text}")
            else:
                if spaced and self._follows_blank(_start(comment.span)):
                    self._lines.append("")
                self._lines.append((comment_indent or indent) + comment.text)
            at_line_end = False
        if spaced and self._follows_blank(before):
            self._lines.append("")
        self._lines.append(indent)

    def _starts_line(self, position: Position) -> bool:
        line, column = position
        return len(source := self._source[line - 1]) - len(source.lstrip()) == column - 1

    def _follows_blank(self, position: Position) -> bool:
        line = position[0]
        return 1 < line <= len(self._source) and not self._source[line - 2].strip() and self._starts_line(position)

    def _has_comment(self, span: Span) -> bool:
        return bool(self._comments) and _start(self._comments[0].span) < (span.end_line, span.end_column)

    def _encloses_comment(self, span: Span) -> bool:
        return self._has_comment(span) and _start(self._comments[0].span) > _start(span)

    def _fits(self, text: str) -> bool:
        return len(self._lines[-1]) + len(text) <= WIDTH

    def _flat(self, expression: tree.Expression) -> bool:
        return not self._has_comment(expression.span) and not _has_block(expression)

    def _expression(self, expression: tree.Expression, indent: str) -> None:
        line = tree.one_line(expression)
        match expression:
            case _ if self._flat(expression) and self._fits(line):
                self._write(line)
            case tree.Binary(operator=operator) if operator in _CHAINING:
                self._chain(expression, indent)
            case tree.Binary():
                self._formula(expression, indent)
            case tree.Unary(operator=operator, operand=operand):
                self._write("not " if operator == "not" else operator)
                self._expression(operand, indent)
            case tree.Group(inner=inner):
                self._write("(")
                self._expression(inner, indent)
                self._write(")")
            case tree.Member(owner=owner, name=name):
                self._expression(owner, indent)
                self._write(f".{tree.one_line(name)}")
            case tree.Items(items=items) if items or self._encloses_comment(expression.span):
                self._bracketed("[]", items, expression.span, indent, fill=all(map(_is_simple, items)))
            case tree.Call(arguments=arguments) if arguments or self._encloses_comment(expression.span):
                self._call(expression, indent)
            case _:
                self._write(line)

    def _formula(self, formula: tree.Binary, indent: str) -> None:
        """A few terms read best on one line, however long. Many fill lines, each of which ends in an operator."""
        links = tree.links(formula)
        self._expression(links[0].left, indent)
        for link in links:
            self._write(".." if link.operator == ".." else f" {link.operator}")
            if len(links) >= _TERMS_ON_ONE_LINE and not self._fits(f" {tree.one_line(link.right)} +"):
                self._break(_start(link.right.span), indent + _STEP)
            elif link.operator != "..":
                self._write(" ")
            self._expression(link.right, indent)

    def _chain(self, chain: tree.Binary, indent: str) -> None:
        operator, (first, *later) = chain.operator, tree.parts(chain)
        last, head = chain.right, f"{tree.one_line(chain.left)} {operator} "
        # In `log() |> bp {`, the transforms read as part of the model's heading.
        if self._hug_last_stage and not indent and isinstance(last, tree.Call) and last.arguments:
            opening = f"{head}{tree.one_line(last.name)} {{"
            if self._flat(chain.left) and not self._has_comment(last.name.span) and self._fits(opening):
                self._write(head)
                self._call(last, indent)
                return
        self._expression(first, indent)
        for stage in later:
            self._break(_start(stage.span), indent + _STEP)
            self._write(f"{operator} ")
            self._expression(stage, indent + _STEP)

    def _call(self, call: tree.Call, indent: str) -> None:
        self._write(tree.one_line(call.name))
        if call.block or all(argument.name for argument in call.arguments):
            self._write(" ")
            self._bracketed("{}", call.arguments, call.span, indent)
        elif len(call.arguments) == 1 and self._can_hug(call.arguments[0].value):
            self._write("(")
            self._expression(call.arguments[0].value, indent)
            self._write(")")
        else:
            self._bracketed("()", call.arguments, call.span, indent)

    def _can_hug(self, only: tree.Expression) -> bool:
        """Whether a call's one argument ends in a list that can open on the call's own line."""
        if isinstance(only, tree.Binary) and only.operator in ("in", "not in") and isinstance(only.right, tree.Items):
            return self._flat(only.left) and self._fits(f"({tree.one_line(only.left)} {only.operator} [")
        return isinstance(only, tree.Items)

    def _bracketed(
        self, brackets: str, entries: Sequence[tree.Expression | tree.Argument], span: Span, indent: str, fill: bool = False
    ) -> None:
        inner = indent + _STEP
        self._write(brackets[0])
        for number, entry in enumerate(entries):
            if fill and number and not isinstance(entry, tree.Argument) and self._joins_line(entry):
                self._write(" ")
            else:
                self._break(_start(entry.span), inner, spaced=bool(number) and brackets == "{}")
            if isinstance(entry, tree.Argument):
                self._write(f"{tree.one_line(entry.name)} {entry.sign} " if entry.name else "")
            self._expression(entry.value if isinstance(entry, tree.Argument) else entry, inner)
            self._write("" if brackets == "{}" else ",")
        self._break((span.end_line, span.end_column), indent, comment_indent=inner)
        self._write(brackets[1])

    def _joins_line(self, item: tree.Expression) -> bool:
        # A comment stays with the items that it stood beside.
        starts_commented_line = item.span.line in self._commented_lines and self._starts_line(_start(item.span))
        return self._flat(item) and self._fits(f" {tree.one_line(item)},") and not starts_commented_line


def _start(span: Span) -> Position:
    return span.line, span.column


def _has_block(expression: tree.Expression) -> bool:
    is_block = isinstance(expression, tree.Call) and expression.block and bool(expression.arguments)
    return is_block or any(map(_has_block, tree.parts(expression)))


def _is_simple(item: tree.Expression) -> bool:
    if isinstance(item, tree.Unary | tree.Member) or (isinstance(item, tree.Binary) and item.operator == ".."):
        return all(map(_is_simple, tree.parts(item)))
    return isinstance(item, tree.Name | tree.Constant)
