"""What belongs at a place in a spec that is still being typed, and so may not parse."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from epidsl.language.check import Checked
from epidsl.language.check.expectation import Expectation, expectation, setting_expectation
from epidsl.language.check.mismatches import candidates
from epidsl.language.ir.base import Node, Tune, operations
from epidsl.language.ir.equations import DYNAMICS, LIKELIHOODS, OBSERVED, PRIORS, TIME, Equation, Equations
from epidsl.language.ir.expressions import FUNCTIONS, Assignment, Column, Expr, Input
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.kinds import DECLARED, Goal, ModelNode, Step, TableNode, Transform
from epidsl.language.ir.printing import name_text, to_text
from epidsl.language.ir.sweeps import Each, result_tables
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
    study: str = ""
    """The study whose arguments it holds."""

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
            if called and len(self._brackets) == 1 and self._tokens[1] == "study":
                self._brackets.append(_Bracket(None, Expectation(), study=self._tokens[2].strip("`")))
            else:
                is_operation = called and previous not in (Tune.op, Each.op)
                self._brackets.append(_Bracket(self._operation(previous) if is_operation else None, bracket.expected()))
        elif token in (")", "}", "]") and len(self._brackets) > 1:
            self._brackets.pop()
        elif token in ("=", "~") and (bracket.operation or bracket.study):
            bracket.setting = previous.strip("`")
            bracket.given.add(bracket.setting)
        elif token == "|>":
            bracket.piped = True
        elif token in (",", "\n") and previous not in ("(", "{", ",", "\n", "=", "~", "|>"):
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
            yield from self._members(self._owner())
        elif len(self._brackets) == 1 and previous == "\n":
            yield from (Offer(word, "keyword") for word in (*tree.KINDS, "use"))
        elif len(self._brackets) == 1 and self._tokens[1] == "study" and previous == "=":
            others = (name for name in self._own_names(self._scope.names("study")) if name != self._tokens[2])
            yield from (Offer("use", "keyword"), *(Offer(name_text(name), "declaration", self.declared(name)) for name in others))
        elif bracket.study and previous in ("(", "{", ",", "\n"):
            yield from self._arguments(bracket)
        elif bracket.study:
            yield _operation_offer(Each)
            yield from self._values(Expectation(scalars=(str,), nodes=(ModelNode, Transform)))
        elif (block := self._block()) and block.setting and block.setting != "infer":
            yield from self._in_equations(block, previous)
        elif "=" in self._tokens:
            if block is bracket and not bracket.setting and OBSERVED not in bracket.given:
                yield Offer(OBSERVED, "setting", [Paragraph("The target. Give it a likelihood with `~`.")])
            if bracket.operation and previous in ("(", "{", ",", "\n"):
                yield from self._settings(bracket.operation, bracket.given)
            yield from self._values(bracket.expected())
            if previous == "=" and bracket.operation and self._tokens[1] == "model":
                yield from map(_operation_offer, (Tune, Each))

    def _block(self) -> _Bracket | None:
        return next((bracket for bracket in reversed(self._brackets) if bracket.operation is Equations), None)

    def _in_equations(self, block: _Bracket, previous: str) -> Iterator[Offer]:
        """What can stand in the value of a line."""
        starts_line = block is self._brackets[-1]
        forms = (
            {"~": LIKELIHOODS if block.setting == OBSERVED else PRIORS, "=": DYNAMICS}.get(previous, {}) if starts_line else {}
        )
        for name, form in forms.items():
            yield Offer(name, "operation", [Listing(form.text(name), "epi"), Paragraph(form.meaning)])
        if previous == "~":
            return
        declared = self._checked.spec.declarations.get(self._tokens[2].strip("`"))
        lines = {line.name: line for line in declared.node.walk(Equation)} if declared and declared.node else {}
        for name in sorted((block.given | lines.keys()) - {OBSERVED, "infer"}):
            yield Offer(name_text(name), "column", [Listing(to_text(lines[name]), "epi")] if name in lines else [])
        yield Offer(TIME, "keyword", [Paragraph("Counts the steps. It is 0 one step before the first value.")])
        yield from self._values(expectation(Expr))

    def _owner(self) -> str:
        """The dotted name before the point that was just typed: `flu.outlook`."""
        start = len(self._tokens) - 2
        while start > 2 and self._tokens[start - 1] == ".":
            start -= 2
        return "".join(token.strip("`") for token in self._tokens[start:-1])

    def _own_names(self, names: Iterable[str]) -> list[str]:
        """Without the studies' declarations, which are offered after their study's name and a point."""
        return [name for name in names if not (name in self._scope.declarations and self._scope.declarations[name].name.study)]

    def _arguments(self, bracket: _Bracket) -> Iterator[Offer]:
        for name, param in self._scope.template_params.get(bracket.study, {}).items():
            if name not in bracket.given:
                yield Offer(name, "setting", _described(param))

    def _settings(self, kind: type[Node], given: set[str]) -> Iterator[Offer]:
        for name, attribute in kind.named_settings().items():
            if name not in given:
                row = setting_reference(kind, attribute)
                yield Offer(name, "setting", [Listing(f"{name} = {row.value}", "epi"), Paragraph(row.meaning)])

    def _values(self, expected: Expectation) -> Iterator[Offer]:
        nodes = set(expected.kinds())
        tables = self._scope.names("data") if TableColumn in nodes else []
        studies = self._scope.names("study") if nodes & {TableColumn, TableNode, ModelNode} else []
        for name in dict.fromkeys(self._own_names([*candidates(expected, self._scope), *tables, *studies])):
            if name in expected.operations():
                yield _operation_offer(expected.operations()[name])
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
        if declaration and declaration.kind == "study":
            yield from (
                Offer(name_text(name), "declaration", self.declared(f"{owner}.{name}")) for name in self._scope.members(owner)
            )
        elif isinstance(node, Goal):
            names = [*result_tables(node), *(named.name for named in (node.models if isinstance(node, ModelGoal) else ()))]
        elif isinstance(node, TableNode):
            names = [part.name for part in node.walk(Node) if isinstance(part, Column | Assignment | Cells | Renaming)]
        elif any(bracket.setting == "expect" for bracket in self._brackets):
            names = [metric for goal in operations(ModelGoal).values() for metric in goal.metrics]
        yield from (Offer(name_text(name), "column") for name in dict.fromkeys(names))

    def declared(self, name: str) -> list[Block]:
        return _described(self._scope.declarations[name])

    def declaration(self, word: str, after: str) -> tree.Declaration | None:
        """The declaration that the word names, if any. `after` is the rest of the line."""
        if self._in_prose:
            return None
        if self._is_setting(after):
            return self._scope.template_params.get(self._brackets[-1].study, {}).get(word)
        found = self._scope.declarations.get(word)
        if self._tokens[-1] == ".":
            of_study = self._scope.declarations.get(f"{self._owner()}.{word}")
            return of_study or (found if found and found.kind == "model" else None)
        expected = self._brackets[-1].expected()
        is_operation = _CALL.match(after) and word in expected.operations()
        return None if is_operation or word in expected.choices else found

    def _is_setting(self, after: str) -> bool:
        return len(self._brackets) > 1 and bool(re.match(r"\s*(?:=(?!=)|~)", after))

    def about(self, word: str, after: str) -> list[Block]:
        if declaration := self.declaration(word, after):
            return _described(declaration)
        role = "setting" if self._is_setting(after) else "operation" if _CALL.match(after) else "column"
        return next((offer.about for offer in self.offers() if (offer.label, offer.role) == (word, role)), [])


def _described(declaration: tree.Declaration) -> list[Block]:
    text = f"{declaration.kind} {name_text(declaration.name.text)} = {tree.one_line(declaration.value)}"
    return [Listing(text[:1000], "epi"), Paragraph(declaration.description)]


def _operation_offer(kind: type[Node]) -> Offer:
    return Offer(kind.op, "operation", [Listing(signature(kind), "epi"), *operation_reference(kind)])
