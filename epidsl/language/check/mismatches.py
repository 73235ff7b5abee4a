"""Says what is wrong when an expression fits none of the things that its place expects."""

from __future__ import annotations

from collections.abc import Collection

from epidsl.common.diagnostics import Code, SpecError, fault, suggest
from epidsl.language.check.expectation import Expectation
from epidsl.language.check.scope import VALUE_WORDS, Scope
from epidsl.language.ir.base import Node, operations
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.goals import NamedModel
from epidsl.language.ir.kinds import DECLARED, Goal, ModelNode, Step, Transform
from epidsl.language.ir.sweeps import GoalName
from epidsl.language.ir.tables import TableColumn
from epidsl.language.syntax import tree

_NAMED_BY: dict[type[Node], type[Node]] = {NamedModel: ModelNode, GoalName: Goal}


def explain_mismatch(
    expression: tree.Expression,
    written: tree.Expression,
    expected: Expectation,
    scope: Scope,
    suggesting: bool,
    being_defined: Collection[str],
) -> SpecError:
    item = expected.element or expected
    kinds = expected.kinds()
    shown = tree.one_line(expression)
    shown = shown if len(shown) <= 40 else shown[:37] + "..."
    name = expression.name if isinstance(expression, tree.Call) else expression
    if not isinstance(name, tree.Name) or name.text in VALUE_WORDS:
        numeric_column = Column in kinds and isinstance(expression, tree.Constant)
        hint = "a column whose name starts with a digit goes in backticks" if numeric_column else f"write {expected}"
        return fault(Code.WRONG_TYPE, f"expected {expected}, but found `{shown}`", written.span, hint)

    declaration = scope.declarations.get(name.qualified)
    if not declaration and (name.qualified in scope.broken or not scope.complete):
        return SpecError()
    if declaration and declaration.kind == "study":
        hint = f"name one of its declarations, as in `{name.text}.{next(reversed(scope.members(name.qualified)), 'name')}`"
        return fault(Code.WRONG_TYPE, f"`{name.text}` is a study, but this place needs {expected}", written.span, hint)
    being_defined = [defined.removeprefix(name.study) for defined in being_defined]
    found = DECLARED.get(declaration.kind) if declaration else operations(Node).get(name.text)
    if found and Step in kinds and issubclass(found, Transform):
        hint = f"a model fits it on training rows only: write `model m = {shown} |> bp()`, or `inputs = [x] |> {shown}`"
        return fault(Code.TRANSFORM_ON_TABLE, f"`{name.text}` would learn from the test rows of this table", written.span, hint)
    if TableColumn in kinds and name is expression:
        table = next((table for table in scope.names("data", name.study) if table not in being_defined), "table")
        hint = f"write `{table}.{'column' if declaration else name.text}`"
        return fault(Code.WRONG_TYPE, f"expected {TableColumn.noun}, but found `{shown}`", written.span, hint)
    names = [other for other in candidates(expected, scope, name.study) if other not in being_defined] if suggesting else []
    if found and (declaration or name is not expression):
        ends_early = ModelNode in kinds and issubclass(found, Transform)
        choices = suggest("", names) or f"write {expected}"
        hint = f"end the pipe with a model, as in `{shown} |> bp()`" if ends_early else choices
        return fault(Code.WRONG_TYPE, f"`{name.text}` is {found.noun}, but this place needs {expected}", written.span, hint)
    nearest = suggest(name.text, names)
    if str in (*expected.scalars, *item.scalars) and name is expression and not (nearest or "").startswith("did"):
        nearest = f'text goes in double quotes: "{name.text}"'
    return fault(
        Code.UNKNOWN_NAME, f"`{name.text}` is not known here; expected {expected}", name.span, nearest or f"write {expected}"
    )


def candidates(expected: Expectation, scope: Scope, study: str = "") -> list[str]:
    """The names that can stand in a place of the main file, or of a study's template."""
    item = expected.element or expected
    kinds = [_NAMED_BY.get(kind, kind) for kind in expected.kinds()]
    fitting = [word for word, declared in DECLARED.items() if any(issubclass(kind, declared) for kind in kinds)]
    declared = [name for word in fitting for name in scope.names(word, study)]
    words = [*expected.choices, *(["true", "false"] if bool in item.scalars else []), *(["none"] if expected.optional else [])]
    params = scope.names("param", study) if item.scalars else []
    return [*words, *declared, *params, *(name for kind in kinds for name in operations(kind))]
