"""Checks expressions over columns, and the claims of `expect`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from epidsl.common.diagnostics import Code, Diagnostic, SpecError, fault, suggest
from epidsl.language.check.chains import joined
from epidsl.language.check.params import Params, backwards, duration
from epidsl.language.check.scope import VALUE_WORDS
from epidsl.language.ir.base import Source, operations
from epidsl.language.ir.expressions import FUNCTIONS, Among, Apply, Binary, Column, Constant, Date, Expr, Input, Unary
from epidsl.language.ir.goals import Score
from epidsl.language.ir.kinds import Transform
from epidsl.language.syntax import tree

T = TypeVar("T")
R = TypeVar("R")


def convert_all(convert: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Converts every item, and then raises all their errors together."""
    results: list[R] = []
    errors: list[Diagnostic] = []
    failed = False
    for item in items:
        try:
            results.append(convert(item))
        except SpecError as error:
            errors += error.diagnostics
            failed = True
    if failed:
        raise SpecError(*errors)
    return results


class Expressions:
    def __init__(self, params: Params, claims: bool = False) -> None:
        self._params, self._claims = params, claims

    def convert(self, written: tree.Expression) -> Expr:
        expression = self._params.expand(written)
        source = Source(written.span, param=self._params.named_by(written))
        match expression:
            case tree.Name(text=text, quoted=False) if text in VALUE_WORDS:
                return Constant(value=VALUE_WORDS[text], source=source)
            case tree.Name(text=text) if not self._claims:
                return Column(name=text, source=source)
            case tree.Constant(kind="text", text=text):
                return Constant(value=text, source=source)
            case tree.Constant(kind="date", text=text):
                return Date(text=text, source=source)
            case tree.Constant(kind="duration"):
                return duration(expression)
            case tree.Constant() | tree.Unary(operator="-", operand=tree.Constant(kind="number" | "percent")):
                return Constant(value=self._params.number(expression), source=source)
            case tree.Unary(operator=symbol, operand=operand):
                return Unary.model_construct(operator=symbol, operand=self.convert(operand), source=source)
            case tree.Binary(operator="in"):
                return self._membership(expression, source)
            case tree.Binary(operator="not in"):
                return Unary(operator="not", operand=self._membership(expression, source), source=source)
            case tree.Binary(operator=symbol) if symbol not in ("|>", ".."):
                return self._formula(expression, source)
            case tree.Call() if not self._claims:
                return self._function(expression, source)
            case tree.Member() if self._claims:
                return self._score(expression, source)
        raise self._misplaced(expression, written)

    def _score(self, score: tree.Member, source: Source) -> Score:
        """`model.metric` or `model.target.metric`. The model may be a study's, as in `flu.net.mae`."""
        match self._params.joined(score.owner):
            case tree.Name(text=model):
                return Score(model=model, target=None, metric=score.name.text, source=source)
            case tree.Member(owner=owner, name=target) if isinstance(named := self._params.joined(owner), tree.Name):
                return Score(model=named.text, target=target.text, metric=score.name.text, source=source)
        raise self._misplaced(score, score)

    def _misplaced(self, expression: tree.Expression, written: tree.Expression) -> SpecError:
        if self._claims:
            return fault(Code.WRONG_TYPE, "a claim compares test scores", written.span, "write `hybrid.mae < naive.mae`")
        if isinstance(expression, tree.Member):
            hint = f"write `{expression.name.text}` alone, after a `join` if need be; a name with a dot goes in backticks"
            return fault(Code.WRONG_TYPE, "an expression sees only its own table's columns", written.span, hint)
        if isinstance(expression, tree.Binary) and expression.operator == "|>":
            hint = "a transform stands before a model, or after the columns in its `inputs`"
            return fault(Code.TRANSFORM_ON_TABLE, "a pipe cannot stand inside an expression", written.span, hint)
        return fault(
            Code.WRONG_TYPE, "expected one value, but found a list or a range", written.span, "to test for one of them, use `in`"
        )

    def _formula(self, formula: tree.Binary, source: Source) -> Expr:
        first, *later = convert_all(self.convert, tree.parts(formula))
        if len(later) == 1:
            return self._binary(formula.operator, first, later[0], source)
        links = zip(tree.links(formula), later, strict=True)
        return joined(first, [(link.operator, right, source if link is formula else Source(link.span)) for link, right in links])

    def _binary(self, symbol: Any, left: Expr, right: Expr, source: Source) -> Binary:
        if symbol in ("==", "!=") and Constant(value=None) in (left, right):
            raise fault(Code.BAD_VALUE, "nothing is equal or unequal to `none`", source.span, "use `is_missing(x)`")
        return Binary(operator=symbol, left=left, right=right, source=source)

    def _membership(self, test: tree.Binary, source: Source) -> Expr:
        value = self.convert(test.left)
        tests: list[Expr] = []
        options: list[Expr] = []
        pending = [test.right]
        while pending:
            match self._params.expand(written := pending.pop()):
                case tree.Items(items=items):
                    pending += reversed(items)
                case tree.Binary(operator="..") as bounds:
                    tests.append(self._between(value, bounds, source))
                case _:
                    options.append(self.convert(written))
        if param := self._params.named_by(test.right):
            source = Source(source.span, param=param)
        first = Among(value=value, options=tuple(options), source=source) if options or not tests else tests.pop()
        return joined(first, [("or", other, source) for other in tests])

    def _between(self, value: Expr, bounds: tree.Binary, source: Source) -> Expr:
        low, high = convert_all(self.convert, [bounds.left, bounds.right])
        match low, high:
            case Constant(value=int() | float() as first), Constant(value=int() | float() as last) if last < first:
                raise backwards(bounds.span)
            case Date(text=start), Date(text=end) if end < start[: len(end)]:
                raise backwards(bounds.span)
        return self._binary("and", self._binary(">=", value, low, source), self._binary("<=", value, high, source), source)

    def _function(self, call: tree.Call, source: Source) -> Expr:
        name = call.name.text
        if name not in FUNCTIONS:
            if name in operations(Transform):
                hint = f"transform inputs inside the model: `inputs = [x] |> {name}()`"
                raise fault(Code.TRANSFORM_ON_TABLE, f"`{name}` would learn from test rows here", call.span, hint)
            raise fault(
                Code.UNKNOWN_NAME,
                f"there is no function `{name}`",
                call.name.span,
                suggest(name, [*FUNCTIONS, *operations(Input)]),
            )
        function = FUNCTIONS[name]
        count = len(call.arguments)
        named = next((argument.name for argument in call.arguments if argument.name), None)
        if named or not function.least <= count <= function.most or (name == "case" and count % 2 == 0):
            message = (
                f"`{name}` takes its arguments in order, without names" if named else f"`{name}` cannot take {count} arguments"
            )
            raise fault(Code.BAD_VALUE, message, call.span, f"write `{function.signature}`")
        arguments = convert_all(self.convert, [argument.value for argument in call.arguments])
        if function.role == "lookback" and name != "cumsum":
            arguments[1:] = [self._steps_back(call, arguments)]
        if name == "extract" and not (isinstance(arguments[1], Constant) and isinstance(arguments[1].value, str)):
            raise fault(Code.WRONG_TYPE, "the pattern of `extract` must be text", arguments[1].place, 'write it as "([0-9]+)"')
        return Apply(function=name, arguments=tuple(arguments), source=source)

    def _steps_back(self, call: tree.Call, arguments: list[Expr]) -> Constant:
        if len(arguments) == 1:
            return Constant(value=1)
        steps = arguments[1]
        if isinstance(steps, Constant) and type(steps.value) is int and 1 <= steps.value <= 10**9:
            return steps
        message = f"`{call.name.text}` needs a whole number of steps from 1, so that it only looks back"
        raise fault(Code.BAD_VALUE, message, steps.place, "for an input that is known ahead, list it in the goal's `known`")
