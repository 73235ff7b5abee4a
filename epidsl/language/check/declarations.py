"""Resolves each declaration to a node. What an expression means follows from the type that its place expects."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import Any

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Diagnostic, SpecError, fault, suggest
from epidsl.language.check.calls import build, build_call
from epidsl.language.check.expectation import Expectation, Mismatch, expectation
from epidsl.language.check.expressions import Expressions, each
from epidsl.language.check.mismatches import explain_mismatch
from epidsl.language.check.params import Params
from epidsl.language.check.scope import Scope
from epidsl.language.check.tuning import variants
from epidsl.language.check.values import LITERAL_KINDS, literal_node, scalar
from epidsl.language.ir.base import Node, Source, Tune, operations
from epidsl.language.ir.expressions import Column, ColumnRange, Expr, Input
from epidsl.language.ir.goals import Claim, NamedModel, Regress
from epidsl.language.ir.inputs import Transformed
from epidsl.language.ir.kinds import DECLARED, Goal, ModelNode, Step, TableNode, Transform
from epidsl.language.ir.models import Lags, Piped
from epidsl.language.ir.optimize import FittedModel
from epidsl.language.ir.spec import Declaration
from epidsl.language.ir.tables import GoalTable, Pipeline, Steps, TableColumn
from epidsl.language.ir.transforms import Chain
from epidsl.language.syntax import tree

# A declaration and its pipeline add levels that the user does not see as nesting.
_HIDDEN_LEVELS = 10
# A suggestion searches every declaration, so giving one for each would take quadratic time.
_MOST_SUGGESTIONS = 50


class Resolver:
    def __init__(self, scope: Scope) -> None:
        self.errors: list[Diagnostic] = []
        self._scope = scope
        self._params = Params(scope)
        self._nodes: dict[str, Node | None] = {}
        self._open: list[str] = []
        self._uses: dict[str, frozenset[str]] = {}
        self._depth = self._mismatches = 0

    def declarations(self) -> dict[str, Declaration]:
        """Those without errors."""
        sound: dict[str, Node | None] = {}
        for name, written in self._scope.declarations.items():
            try:
                if written.kind == "param":
                    self._params.verify(name)
                sound[name] = None if written.kind == "param" else self._resolved(written)
            except SpecError as error:
                self.errors += error.diagnostics
        return {name: self._declaration(self._scope.declarations[name], node) for name, node in sound.items()}

    def _declaration(self, written: tree.Declaration, node: Node | None) -> Declaration:
        name = written.name.text
        value = "" if node else tree.one_line(written.value)
        imported, uses = written.span.file != self._scope.main, self._uses.get(name, frozenset())
        return Declaration(written.kind, name, node, written.description, written.name.span, imported, value, uses)

    def _resolved(self, declaration: tree.Declaration) -> Node:
        name, span = declaration.name.text, declaration.name.span
        if name in self._open:
            circle = " → ".join([*self._open[self._open.index(name) :], name])
            raise fault(Code.CYCLE, f"`{name}` is defined by itself: {circle}", span, "give the new declaration another name")
        if name not in self._nodes:
            self._open.append(name)
            outer, self._params.used = self._params.used, set()
            try:
                node = self.convert(declaration.value, expectation(DECLARED[declaration.kind]))
                _require_sound(node, declaration)
                self._nodes[name] = node.replaced(source=replace(node.source, name=name))
            except SpecError as error:
                self.errors += error.diagnostics
                self._nodes[name] = None
            self._uses[name], self._params.used = frozenset(self._params.used), outer
            self._open.pop()
        if (resolved := self._nodes[name]) is None:
            raise SpecError  # Its own errors are recorded, so a use of it adds none.
        return resolved

    def _declared(self, name: tree.Name, kind: type[Node]) -> Node:
        declaration = self._scope.declarations.get(name.text)
        if not declaration or declaration.kind == "param" or not issubclass(kind, DECLARED[declaration.kind]):
            raise Mismatch
        self._params.used.add(name.text)
        if not isinstance(node := self._resolved(declaration), kind):
            raise Mismatch
        return node

    def convert(self, written: tree.Expression, expected: Expectation) -> Any:
        self._depth += 1
        try:
            limits.require_within(self._depth - _HIDDEN_LEVELS, limits.NESTING, "levels of nesting", written.span)
            return self._first_fit(written, expected)
        except Mismatch:
            self._mismatches += 1
            suggesting = self._mismatches <= _MOST_SUGGESTIONS
            raise explain_mismatch(self._params.expand(written), written, expected, self._scope, suggesting, self._open) from None
        finally:
            self._depth -= 1

    def _first_fit(self, written: tree.Expression, expected: Expectation) -> Any:
        expression = self._params.expand(written)
        match expression:
            case tree.Name(text=text) | tree.Constant(kind="text", text=text) if text in expected.choices:
                return text
            case tree.Name(text="none", quoted=False) if expected.optional:
                return None
            case tree.Call(name=tree.Name(text="tune")):
                return self._tune(expression, expected)
        for kind in (None, *expected.nodes):
            try:
                return self._node(written, kind) if kind else scalar(expression, expected.scalars, self._params)
            except Mismatch:
                continue
        if not expected.element:
            raise Mismatch
        if not isinstance(expression, tree.Items | tree.Binary):
            return (self._first_fit(written, expected.element),)
        return tuple(self._listed(written, expected.element))

    def _listed(self, written: tree.Expression, element: Expectation) -> list[Any]:
        match expression := self._params.expand(written):
            case tree.Binary(operator="..") if not {Input, ColumnRange} & set(element.nodes):
                if not {int, float} & set(element.scalars):
                    raise Mismatch
                return list(self._params.listed_range(expression.left, expression.right, expression.span))
            case tree.Items(items=items):
                values: list[Any] = []

                def append(item: tree.Expression) -> None:
                    if len(values) <= limits.RANGE_ITEMS:
                        values.extend(self._listed(item, element))

                each(append, items)
                limits.require_within(len(values), limits.RANGE_ITEMS, "items in a list", expression.span)
                return values
        return [self.convert(written, element)]

    def _tune(self, call: tree.Call, expected: Expectation) -> Tune:
        if len(call.arguments) != 1 or call.arguments[0].name:
            raise fault(
                Code.BAD_VALUE, "`tune` takes one list or range, as a model's setting", call.span, "write `lags = tune(1..6)`"
            )
        match listed := self._params.expand(call.arguments[0].value):
            case tree.Binary(operator=".."):
                values = self._params.listed_range(listed.left, listed.right, listed.span)
                written: list[tree.Expression] = [
                    tree.Constant(listed.span, "number", str(value)) for value in values if type(value) is int
                ]
            case tree.Items(items=items):
                written = list(items)
            case _:
                written = []
        limits.require_within(len(written), limits.TUNE_COMBINATIONS, "`tune` combinations", call.span)
        options = tuple(dict.fromkeys(each(lambda option: self.convert(option, expected), written)))
        if not options or any(isinstance(option, Tune) for option in options):
            raise fault(
                Code.BAD_VALUE,
                "`tune` needs a list or a range of plain values",
                call.span,
                "write `tune(1..6)` or `tune([[4], [8]])`",
            )
        if any(isinstance(option, TableNode) for option in options):
            raise fault(Code.BAD_VALUE, "a table cannot be tuned", call.span, "declare a model for each table, and compare them")
        return Tune(options=options, source=Source(call.span))

    def _node(self, written: tree.Expression, kind: type[Node]) -> Node:
        expression = self._params.expand(written)
        source = Source(written.span, param=self._params.named_by(written))
        if kind in LITERAL_KINDS:
            return literal_node(expression, kind, source, self._params, self._scope)
        if kind is Lags:
            return self._lags(expression, source)
        if kind is NamedModel:
            return build(
                NamedModel, {"model": self._plain(written, ModelNode), "name": _entrant_name(expression, self._scope)}, source
            )
        if kind is Claim:
            return Claim(condition=Expressions(self._params, claims=True).convert(written), source=source)
        match expression:
            case tree.Binary(operator="|>") if kind is not Expr:
                return self._pipe(expression, kind, source)
            case tree.Binary(operator="..") if kind is Input:
                return self._node(written, ColumnRange)
            case tree.Member() if kind in (TableNode, TableColumn, FittedModel):
                return self._member(expression, kind, source)
            case tree.Call(name=name) if name.text in operations(kind):
                return build_call(operations(kind)[name.text], expression, self._setting)
            case _ if kind in (Expr, Input):
                return Expressions(self._params).convert(written)
            case tree.Call(name=name):
                return self._copy(self._declared(name, kind), expression)
            case tree.Name(text=text):
                try:
                    return self._declared(expression, kind)
                except Mismatch:
                    if text in operations(kind) and text not in self._scope.broken:
                        return build(operations(kind)[text], {}, source)
        raise Mismatch

    def _setting(self, written: tree.Expression, expected: Expectation) -> Any:
        value = self.convert(written, expected)
        if isinstance(value, tuple) and (tune := next((item for item in value if isinstance(item, Tune)), None)):
            raise fault(Code.BAD_VALUE, "`tune` stands for a whole setting, not an item", tune.place, "write `tune([[4], [8]])`")
        return value

    def _plain(self, written: tree.Expression, kind: Any) -> Any:
        """A part of a pipe or a list, where `tune` has no setting to stand for."""
        if isinstance(value := self.convert(written, expectation(kind)), Tune):
            raise fault(Code.BAD_VALUE, "`tune` stands for a setting", value.place, "write `lags = tune(1..6)`")
        return value

    def _copy(self, original: Node, call: tree.Call) -> Node:
        if isinstance(original, Piped):
            return build(Piped, {"transform": original.transform, "model": self._copy(original.model, call)}, Source(call.span))
        if not original.op:
            raise fault(
                Code.WRONG_TYPE, f"`{call.name.text}` has no settings of its own to replace", call.span, "use it without brackets"
            )
        return build_call(type(original), call, self._setting, original)

    def _lags(self, expression: tree.Expression, source: Source) -> Node:
        if isinstance(expression, tree.Items) or (isinstance(expression, tree.Binary) and expression.operator == ".."):
            steps = self._setting(expression, expectation(tuple[int, ...]))
        else:
            count = self._params.whole(expression)
            limits.require_within(count, limits.HORIZON, "lags", source.span)
            steps = range(min(count, 1), count + 1) if count else ()
        if min(steps, default=1) < 1:
            raise fault(Code.BAD_VALUE, "a lag looks back, so it is at least 1", source.span, "for no lags, write `lags = none`")
        return build(Lags, {"steps": tuple(sorted(set(steps)))}, source)

    def _pipe(self, pipe: tree.Binary, kind: type[Node], source: Source) -> Node:
        stages = tree.parts(pipe)
        ends: dict[type[Node], tuple[Any, Any, Any]] = {
            TableNode: (TableNode, Step, Step),
            Step: (Step, Step, Step),
            Transform: (Transform, Transform, Transform),
            ModelNode: (Transform, Transform, ModelNode),
            Input: (tuple[Input, ...], Transform, Transform),
        }
        if kind not in ends:
            raise Mismatch
        first, middle, last = ends[kind]
        nodes = each(lambda pair: self._plain(*pair), zip(stages, [first, *[middle] * (len(stages) - 2), last], strict=True))
        if kind is TableNode:
            return Pipeline(table=nodes[0], steps=tuple(nodes[1:]), source=source)
        if kind is Step:
            return Steps(steps=tuple(nodes), source=source)
        if kind is ModelNode:
            return build(Piped, {"transform": _chained(nodes[:-1], source), "model": nodes[-1]}, source)
        if kind is Input:
            return build(Transformed, {"inputs": nodes[0], "transform": _chained(nodes[1:], source)}, source)
        return _chained(nodes, source)

    def _member(self, member: tree.Member, kind: type[Node], source: Source) -> Node:
        name = member.name
        if kind is TableColumn:
            column = self._plain(name, Column)
            return TableColumn(table=self._plain(member.owner, TableNode), column=column, source=source)
        if not isinstance(member.owner, tree.Name):
            raise Mismatch
        goal, owner = self._plain(member.owner, Goal), member.owner.text
        if kind is TableNode:
            if name.text not in goal.results:
                raise fault(
                    Code.UNKNOWN_NAME, f"`{owner}` has no table `{name.text}`", name.span, suggest(name.text, goal.results)
                )
            return GoalTable(goal=owner, table=name.text, source=source)
        if not isinstance(goal, Regress):
            raise fault(
                Code.WRONG_GOAL, f"`{owner}` is not a `regress` goal", member.span, "fit the model in a `regress` goal first"
            )
        names = [entrant.name for entrant in goal.models]
        if name.text not in names:
            raise fault(Code.UNKNOWN_NAME, f"`{owner}` has no model `{name.text}`", name.span, suggest(name.text, names))
        return FittedModel(goal=owner, model=name.text, source=source)


def _chained(transforms: list[Transform], source: Source) -> Transform:
    return transforms[0] if len(transforms) == 1 else Chain(transforms=tuple(transforms), source=source)


def _entrant_name(expression: tree.Expression, scope: Scope) -> str:
    """A model that is written in place is named for its operations: `log() |> ets()` is `log_ets`."""
    match expression:
        case tree.Name(text=text):
            return text
        case tree.Call(name=tree.Name(text=text)):
            return f"{text}_copy" if text in scope.names("model") and text not in operations(ModelNode) else text
    return "_".join(_entrant_name(part, scope) for part in tree.parts(expression))


def _require_sound(node: Node, declaration: tree.Declaration) -> None:
    span = declaration.name.span
    if isinstance(node, Tune):
        raise fault(Code.BAD_VALUE, "`tune` stands for a setting", node.place, "write `lags = tune(1..6)`")
    depth, size, calls = node.extent
    limits.require_within(depth, limits.EXPANDED_NESTING, "levels of nesting once every name is written out", span)
    limits.require_within(size, limits.EXPANDED_NODES, "parts once every name is written out", span)
    limits.require_within(calls, limits.EXPANDED_OPERATIONS, "operations once every name is written out", span)
    for model in node.walk(ModelNode):
        combinations = math.prod(len(tune.options) for tune in model.own_tunes())
        limits.require_within(combinations, limits.TUNE_COMBINATIONS, "`tune` combinations", model.place)
    owners = (part for part in node.walk(Node) if isinstance(part, TableNode | Step | Goal))
    for tune in (tune for owner in owners for tune in owner.walk(Tune, stop_at=ModelNode)):
        raise fault(Code.BAD_VALUE, "only a model's settings can be tuned", tune.place, "give one value here")
    for model in node.walk(ModelNode):
        if not model.source.name:
            deque(variants(model), maxlen=0)
