"""A spec as written: every part with its place, and the comments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from epidsl.common.diagnostics import Span

KINDS = ("param", "data", "steps", "transform", "model", "goal", "study")

_CHAINS = {"|>": "pipe", "or": "or", "and": "and", "+": "sum", "-": "sum", "*": "product", "/": "product"}


@dataclass(frozen=True, slots=True)
class Name:
    """`true`, `false` and `none` are names too: only the place where they stand makes them values."""

    span: Span
    text: str
    quoted: bool = False
    study: str = ""
    """In a study's copy of its template, what qualifies the name: `flu.`"""

    @property
    def qualified(self) -> str:
        """What the whole spec calls the declaration that it names."""
        return self.study + self.text


@dataclass(frozen=True, slots=True)
class Constant:
    span: Span
    kind: Literal["number", "percent", "duration", "date", "text"]
    text: str
    """As typed; for text, without its quotes."""


@dataclass(frozen=True, slots=True)
class Items:
    span: Span
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Group:
    span: Span
    inner: Expression


@dataclass(frozen=True, slots=True)
class Unary:
    span: Span
    operator: str
    operand: Expression


@dataclass(frozen=True, slots=True)
class Binary:
    """Arithmetic, logic, comparisons, `in`, `not in`, `..` and `|>`."""

    span: Span
    operator: str
    left: Expression
    right: Expression


@dataclass(frozen=True, slots=True)
class Member:
    span: Span
    owner: Expression
    name: Name


@dataclass(frozen=True, slots=True)
class Argument:
    span: Span
    name: Name | None
    value: Expression
    sign: Literal["=", "~"] = "="


@dataclass(frozen=True, slots=True)
class Call:
    span: Span
    name: Name
    arguments: tuple[Argument, ...]
    block: bool = False


Expression = Name | Constant | Items | Group | Unary | Binary | Member | Call


@dataclass(frozen=True, slots=True)
class Declaration:
    span: Span
    kind: str
    name: Name
    value: Expression
    description: str = ""
    """The comment directly above."""


@dataclass(frozen=True, slots=True)
class Use:
    span: Span
    path: str


@dataclass(frozen=True, slots=True)
class Comment:
    span: Span
    text: str


@dataclass(frozen=True, slots=True)
class File:
    name: str
    statements: tuple[Declaration | Use, ...]
    comments: tuple[Comment, ...]
    unparsed: frozenset[str] = frozenset()
    """Names whose declarations have syntax errors, so that their uses raise no second error."""


def continues(operator: str, earlier: str) -> bool:
    """Whether two operators in a row make one chain, as `+` and `-` do."""
    return operator in _CHAINS and _CHAINS[operator] == _CHAINS.get(earlier)


def links(chain: Binary) -> list[Binary]:
    """`a + b` and then `a + b - c`, for the latter. A chain may have thousands of links, too many to visit by recursion."""
    found = [chain]
    while isinstance(earlier := found[-1].left, Binary) and continues(chain.operator, earlier.operator):
        found.append(earlier)
    return found[::-1]


def parts(expression: Expression) -> tuple[Expression, ...]:
    """The expressions directly inside one. Those of a chain such as `a + b - c` are all its operands."""
    match expression:
        case Items(items=items):
            return items
        case Group(inner=inner) | Unary(operand=inner) | Member(owner=inner):
            return (inner,)
        case Binary():
            chain = links(expression)
            return (chain[0].left, *(link.right for link in chain))
        case Call(arguments=arguments):
            return tuple(argument.value for argument in arguments)
    return ()


def quoted_text(text: str) -> str:
    """As a spec writes it: in double quotes, with each of its own doubled."""
    return '"' + text.replace('"', '""') + '"'


def one_line(expression: Expression) -> str:
    """The expression as it could be typed on one line."""
    match expression:
        case Name(text=text, quoted=quoted):
            return f"`{text}`" if quoted else text
        case Constant(kind=kind, text=text):
            return quoted_text(text) if kind == "text" else text
        case Items(items=items):
            return f"[{', '.join(map(one_line, items))}]"
        case Group(inner=inner):
            return f"({one_line(inner)})"
        case Unary(operator=operator, operand=operand):
            return ("not " if operator == "not" else operator) + one_line(operand)
        case Binary(operator="..", left=left, right=right):
            return f"{one_line(left)}..{one_line(right)}"
        case Binary():
            chain = links(expression)
            return one_line(chain[0].left) + "".join([f" {link.operator} {one_line(link.right)}" for link in chain])
        case Member(owner=owner, name=name):
            return f"{one_line(owner)}.{one_line(name)}"
    settings = ((f"{one_line(a.name)} {a.sign} " if a.name else "") + one_line(a.value) for a in expression.arguments)
    return f"{one_line(expression.name)}({', '.join(settings)})"
