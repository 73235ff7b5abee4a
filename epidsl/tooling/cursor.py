"""What belongs at a place in a spec that is still being typed, and so may not parse."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from epidsl.language.check import Checked
from epidsl.language.check.expectation import Expectation, expectation, setting_expectation
from epidsl.language.check.mismatches import candidates
from epidsl.language.ir.base import Node, operations
from epidsl.language.ir.expressions import FUNCTIONS, Assignment, Column, Expr, Input
from epidsl.language.ir.goals import METRICS, ModelGoal
from epidsl.language.ir.kinds import DECLARED, Goal, ModelNode, Step, TableNode, Transform
from epidsl.language.ir.printing import name_text
from epidsl.language.ir.tables import Cells, Renaming, TableColumn
from epidsl.language.syntax import tree
from epidsl.tooling.blocks import Block, Listing, Paragraph
from epidsl.tooling.vocabulary import operation_reference, setting_reference, signature

WORD = re.compile(r"`[^`\n]+`|[^\W\d]\w*")
_STATEMENT = re.compile(rf"\s*(?:{'|'.join(tree.KINDS)})\s+(?:$|[\w`])")
_CALL = re.compile(r"\s*[({]")
_TOKEN = re.compile(rf'#.*|"[^"\n]*"?|\d\w*|{WORD.pattern}|\|>|[=!<>]=|\.\.|\n(?!(?:\s*#.*\n)*\s*\|>)|\S')


@dataclass(frozen=True)
class Offer:
    label: str
    role: str
    """`keyword`, `setting`, `operation`, `declaration` or `column`."""
    about: list[Block] = field(default_factory=list)


@dataclass
class _Bracket:
    operation: type[Node] | None
    outer: Expectation
    """What the contents expect, unless they are an operation's settings."""
    position: int = 0
    setting: str = ""
    piped: bool = False
    given: set[str] = field(default_factory=set)

    def expected(self) -> Expectation:
        expected, kind = self.outer, self.operation
        if kind:
            name = self.setting or next(iter(kind.positional[self.position :] if not self.given else ()), "")
            known = kind.named_settings()
            fallback = expectation(Expr) if name and kind.open_setting else Expectation()
            expected = setting_expectation(kind, known[name]) if name in known else fallback
        nodes = set(expected.kinds())
        if any(node.noun == ModelNode.noun for node in nodes):
            return Expectation(nodes=(ModelNode, Transform))
        if self.piped:
            return expectation(Step if nodes & {TableNode, Step} else Transform)
        return expected


class Cursor:
    def __init__(self, before: str, checked: Checked) -> None:
        """`before` is the text up to the start of the word at the cursor."""
        self._checked, self._scope = checked, checked.scope
        lines = before.split("\n")
        start = next((number for number in reversed(range(len(lines))) if _STATEMENT.match(lines[number])), 0)
        tokens = _TOKEN.findall("\n".join(lines[start:]))
        last = tokens[-1] if tokens and before.endswith(tokens[-1]) else ""
        self._in_prose = last.startswith("#") or last.count('"') == 1
        self._tokens = ["\n", *(token for token in tokens if not token.startswith("#"))]
        self._brackets = [_Bracket(None, expectation(DECLARED[tokens[0]]) if tokens and tokens[0] in DECLARED else Expectation())]
        for previous, token in zip(self._tokens, self._tokens[1:], strict=False):
            self._advance(previous, token)

    def _advance(self, previous: str, token: str) -> None:
        bracket = self._brackets[-1]
        if token in ("(", "{", "["):
            called = token != "[" and WORD.fullmatch(previous)
            self._brackets.append(_Bracket(self._operation(previous) if called else None, bracket.expected()))
        elif token in (")", "}", "]") and len(self._brackets) > 1:
            self._brackets.pop()
        elif token == "=" and bracket.operation:
            bracket.setting = previous.strip("`")
            bracket.given.add(bracket.setting)
        elif token == "|>":
            bracket.piped = True
        elif token in (",", "\n") and previous not in ("(", "{", ",", "\n", "=", "|>"):
            bracket.position, bracket.setting, bracket.piped = bracket.position + 1, "", False

    def _operation(self, name: str) -> type[Node] | None:
        """The operation that a call runs, which for a copy is that of the declaration."""
        if kind := self._brackets[-1].expected().operations().get(name):
            return kind
        seen = set()
        while name in self._scope.declarations and name not in seen:
            seen.add(name)
            value = self._scope.declarations[name].value
            last = value.right if isinstance(value, tree.Binary) else value
            name = tree.one_line(last.name if isinstance(last, tree.Call) else last)
        return None if name in FUNCTIONS and not seen else operations(Node).get(name)

    def offers(self) -> Iterator[Offer]:
        bracket, previous = self._brackets[-1], self._tokens[-1]
        if self._in_prose:
            return
        if previous == ".":
            yield from self._members(self._tokens[-2].strip("`"))
        elif len(self._brackets) == 1 and previous == "\n":
            yield from (Offer(word, "keyword") for word in (*tree.KINDS, "use"))
        elif "=" in self._tokens:
            if bracket.operation and previous in ("(", "{", ",", "\n"):
                yield from self._settings(bracket.operation, bracket.given)
            yield from self._values(bracket.expected())

    def _settings(self, kind: type[Node], given: set[str]) -> Iterator[Offer]:
        for name, attribute in kind.named_settings().items():
            if name not in given:
                row = setting_reference(kind, attribute)
                yield Offer(name, "setting", [Listing(f"{name} = {row.value}", "epi"), Paragraph(row.meaning)])

    def _values(self, expected: Expectation) -> Iterator[Offer]:
        nodes = set(expected.kinds())
        tables = self._scope.names("data") if TableColumn in nodes else []
        for name in dict.fromkeys([*candidates(expected, self._scope), *tables]):
            if name in expected.operations():
                kind = expected.operations()[name]
                yield Offer(name, "operation", [Listing(signature(kind), "epi"), *operation_reference(kind)])
            else:
                declared = name in self._scope.declarations and name not in expected.choices
                yield Offer(name_text(name), "declaration", self.declared(name)) if declared else Offer(name, "keyword")
        if nodes & {Expr, Input}:
            for name, function in FUNCTIONS.items():
                yield Offer(name, "operation", [Listing(function.signature, "epi"), Paragraph(function.meaning)])

    def _members(self, owner: str) -> Iterator[Offer]:
        declaration = self._checked.spec.declarations.get(owner)
        node = declaration.node if declaration else None
        names: list[str] = []
        if isinstance(node, Goal):
            names = [*node.results, *(entrant.name for entrant in (node.models if isinstance(node, ModelGoal) else ()))]
        elif isinstance(node, TableNode):
            names = [part.name for part in node.walk(Node) if isinstance(part, Column | Assignment | Cells | Renaming)]
        elif any(bracket.setting == "expect" for bracket in self._brackets):
            names = [metric for metrics in METRICS.values() for metric in metrics]
        yield from (Offer(name_text(name), "column") for name in dict.fromkeys(names))

    def declared(self, name: str) -> list[Block]:
        declaration = self._scope.declarations[name]
        text = f"{declaration.kind} {name_text(name)} = {tree.one_line(declaration.value)}"
        return [Listing(text[:1000], "epi"), Paragraph(declaration.description)]

    def names_a_declaration(self, word: str, after: str) -> bool:
        """`after` is the rest of the line."""
        if self._in_prose or word not in self._scope.declarations or self._is_setting(after):
            return False
        if self._tokens[-1] == ".":
            return self._scope.declarations[word].kind == "model"
        expected = self._brackets[-1].expected()
        return not (_CALL.match(after) and word in expected.operations()) and word not in expected.choices

    def _is_setting(self, after: str) -> bool:
        return len(self._brackets) > 1 and bool(re.match(r"\s*=(?!=)", after))

    def about(self, word: str, after: str) -> list[Block]:
        if self.names_a_declaration(word, after):
            return self.declared(word)
        role = "setting" if self._is_setting(after) else "operation" if _CALL.match(after) else None
        return next((offer.about for offer in self.offers() if (offer.label, offer.role) == (word, role)), [])
