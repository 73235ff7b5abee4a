"""Checks an `equations` block: each line by itself, and then that the lines make a model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from graphlib import CycleError

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Diagnostic, SpecError, fault, suggest
from epidsl.language.check.calls import Convert, build
from epidsl.language.check.expectation import setting_expectation
from epidsl.language.check.expressions import Expressions, convert_all
from epidsl.language.check.params import Params
from epidsl.language.check.sweeping import option_labels
from epidsl.language.ir.base import Node, Source, Tune
from epidsl.language.ir.equations import (
    DYNAMICS,
    LIKELIHOODS,
    OBSERVED,
    PRIORS,
    TIME,
    ColumnInBlock,
    Equation,
    Equations,
    Form,
    Signature,
    Variable,
    names_in,
)
from epidsl.language.ir.expressions import FUNCTIONS, Among, Apply, Binary, Column, Constant, Expr, Unary
from epidsl.language.ir.printing import to_text
from epidsl.language.ir.sweeps import Each, EachSource
from epidsl.language.syntax import tree

ARITHMETIC = ("log", "exp", "sqrt", "abs", "round", "min", "max", "if", "case")
"""The functions that can take a line of the block. The others take only columns, and are worked out in the table."""
_POSITIVE = ("sd", "sdlog", "shape", "rate", "a", "b", "size")
_NONE = Constant(value=None)


def equations_block(call: tree.Call, params: Params, convert: Convert, original: Equations | None = None) -> Node:
    """A new block, or a copy of `original` with the call's lines added, replaced, or removed by `name = none`."""
    written = _by_name(call)
    settings = {"infer": original.infer} if original else {}
    given = dict(original.source.given) if original else {}
    if infer := written.pop("infer", None):
        settings["infer"], given["infer"] = convert(infer, setting_expectation(Equations, "infer")), infer.span
    inherited = dict(original.by_name) if original else {}
    for name in [name for name in inherited if name in written and tree.one_line(written[name].value) == "none"]:
        del inherited[name], written[name]
    names = (*inherited, *written)
    limits.require_within(len(set(names)), limits.EQUATIONS, "lines in one block", call.span)
    own = convert_all(lambda name: _LineReader(params, name, names).line(written[name]), written)
    lines = tuple(_resolved(line, names) for line in (inherited | {line.name: line for line in own}).values())
    inputs = tuple(dict.fromkeys(entry for line in lines for entry in _inputs(line)))
    node = build(Equations, {"inputs": (), "lines": (), **settings}, Source(call.span, given=given | {"lines": call.span}))
    block = node.replaced(inputs=inputs, lines=lines)
    assert isinstance(block, Equations)
    # Each stage relies on the ones before it.
    for stage in (_structure, _cycles, _priors, _unused):
        if errors := list(stage(block)):
            raise SpecError(*errors)
    if problems := [Diagnostic(problem.code, problem.message, call.span, problem.hint) for problem in block.problems()]:
        raise SpecError(*problems)
    return block


def _by_name(call: tree.Call) -> dict[str, tree.Argument]:
    written: dict[str, tree.Argument] = {}
    for argument in call.arguments:
        if not argument.name:
            hint = "write `name = formula` or `name ~ prior`"
            raise fault(Code.UNKNOWN_SETTING, "this line needs a name", argument.span, hint)
        name, place = argument.name.text, argument.name.span
        if name in written:
            raise fault(Code.REPEATED_SETTING, f"`{name}` has two lines", place, "remove one of them")
        if name == TIME or (name == "infer" and argument.sign == "~"):
            meaning = "counts the steps" if name == TIME else "chooses the method of inference"
            raise fault(Code.REPEATED_NAME, f"`{name}` {meaning}", place, "choose another name")
        written[name] = argument
    return written


class _LineReader(Expressions):
    """A line's name hides a `param` of that name, except in its own value, so that `sir(gamma = gamma)` can pass one in."""

    def __init__(self, params: Params, name: str, names: Collection[str]) -> None:
        super().__init__(params)
        self._name, self._names = name, names

    def _is_variable(self, written: tree.Expression) -> bool:
        if not isinstance(written, tree.Name):
            return False
        if written.text == TIME:
            return not written.quoted
        return written.text in self._names and not (written.text == self._name and self._params.named_by(written))

    def convert(self, written: tree.Expression) -> Expr:
        while isinstance(written, tree.Group):
            written = written.inner
        if isinstance(written, tree.Name) and self._is_variable(written):
            return Variable(name=written.text, source=Source(written.span))
        if isinstance(written, tree.Call) and (name := written.name.text) not in FUNCTIONS:
            if name in DYNAMICS or name in PRIORS or name in LIKELIHOODS:
                hint = f"give it a line of its own, as in `x {'=' if name in DYNAMICS else '~'} {name}(..)`, and use that name"
                raise fault(Code.WRONG_TYPE, f"`{name}` cannot stand in a formula", written.span, hint)
            if self._name != OBSERVED and name not in ("tune", "each"):
                hint = suggest(name, [*FUNCTIONS, *DYNAMICS]) or ""
                raise fault(Code.UNKNOWN_NAME, f"there is no function `{name}`", written.name.span, hint)
        return super().convert(written)

    def line(self, argument: tree.Argument) -> Equation:
        written = argument.value if self._is_variable(argument.value) else self._params.expand(argument.value)
        called = written.name.text if isinstance(written, tree.Call) else ""
        value: Node
        if argument.sign == "~":
            value = self._distribution(written)
        elif self._name == OBSERVED or called in PRIORS:
            noun = "its likelihood" if self._name == OBSERVED else "a prior"
            hint = f"write `{self._name} ~ {called if called in PRIORS | LIKELIHOODS else 'normal'}(..)`"
            raise fault(Code.WRONG_TYPE, f"`{self._name}` takes {noun} with `~`, not `=`", argument.span, hint)
        elif isinstance(written, tree.Call) and called in DYNAMICS:
            value = self._form(written, DYNAMICS[called])
        elif isinstance(written, tree.Call) and called in ("tune", "each"):
            value = self._choice(written)
        else:
            value = self.convert(argument.value)
        return Equation.model_construct(name=self._name, value=value, source=Source(argument.span))

    def _choice(self, call: tree.Call) -> Tune:
        written = self._params.options(call)
        options = tuple(convert_all(self.convert, written))
        if any(any(option.walk(Column)) or names_in(option) for option in options):
            raise fault(Code.BAD_VALUE, f"in a block, `{call.name.text}` takes numbers", call.span, "write a list of numbers")
        if call.name.text == "each":
            return Each(options=options, source=EachSource(call.span, labels=option_labels(written, call)))
        return Tune(options=tuple(dict.fromkeys(options)), source=Source(call.span))

    def _distribution(self, written: tree.Expression) -> Form:
        noun, families = ("likelihood", LIKELIHOODS) if self._name == OBSERVED else ("prior", PRIORS)
        if not isinstance(written, tree.Call) or written.name.text in DYNAMICS:
            hint = f"write one of {', '.join(families)}; a formula, a state or a flow takes `=`"
            raise fault(Code.WRONG_TYPE, f"`~` needs a {noun}", written.span, hint)
        if (name := written.name.text) not in families:
            raise fault(Code.UNKNOWN_NAME, f"there is no {noun} `{name}`", written.name.span, suggest(name, families))
        return self._form(written, families[name])

    def _form(self, call: tree.Call, signature: Signature) -> Form:
        family, settings = call.name.text, (*signature.required, *signature.optional)
        usage = f"write `{signature.text(family)}`"
        values: dict[str, Expr] = {}
        for position, argument in enumerate(call.arguments):
            if argument.sign == "~" or (not argument.name and position >= len(settings)):
                raise fault(Code.UNKNOWN_SETTING, f"`{family}` cannot take this", argument.span, usage)
            name = argument.name.text if argument.name else settings[position]
            if name not in settings:
                raise fault(Code.UNKNOWN_SETTING, f"`{family}` has no setting `{name}`", argument.span, usage)
            if name in values:
                raise fault(Code.REPEATED_SETTING, f"`{name}` is set twice", argument.span, usage)
            values[name] = self.convert(argument.value)
        for name in signature.required:
            if name not in values or (values[name] == _NONE and name not in ("from", "to")):
                raise fault(Code.MISSING_SETTING, f"`{family}` needs `{name}`", call.span, usage)
        arguments = tuple((name, values[name]) for name in settings if values.get(name, _NONE) != _NONE)
        return Form(family=family, arguments=arguments, source=Source(call.span))


def _resolved(line: Equation, names: tuple[str, ...]) -> Equation:
    """A copy may give a line to what was a column, or remove one, whose name is then a column."""

    def resolve(node: Node) -> Node:
        if isinstance(node, Variable | Column) and node.name != TIME:
            if node.name in names:
                return Variable(name=node.name, source=Source(node.place))
            return Column(name=node.name, source=ColumnInBlock(node.place, param=node.source.param, lines=names))
        return node.mapped(resolve)

    return line.mapped(resolve)


def _inputs(node: Node) -> Iterator[Expr]:
    """The largest parts that read columns and no line. The table works these out, so they may use text, dates and `lag`."""
    if isinstance(node, Expr) and not names_in(node) and any(node.walk(Column)):
        yield node
        return
    arithmetic = (
        isinstance(node, Equation | Form | Tune | Variable | Unary | Binary | Among)
        or (isinstance(node, Apply) and node.function in ARITHMETIC and node.role == "row")
        or (isinstance(node, Constant) and isinstance(node.value, int | float))
    )
    if not arithmetic:
        hint = f"lines can use numbers, operators and {', '.join(ARITHMETIC)}; anything else works only on columns"
        raise fault(Code.WRONG_TYPE, f"`{to_text(node)}` is not arithmetic", node.place, hint)
    for child in node.children():
        yield from _inputs(child)


def _structure(block: Equations) -> Iterator[Diagnostic]:
    if OBSERVED not in block.by_name:
        hint = "say how the target arises, as in `observed ~ negbin(mean, size)`"
        yield Diagnostic(Code.MISSING_SETTING, "these equations have no likelihood for `observed`", block.place, hint)
    for variable in block.walk(Variable):
        if variable.name == OBSERVED:
            hint = "for an earlier value of the target, use its column, as in `lag(cases)` in `regress`"
            yield Diagnostic(Code.TARGET_LEAK, "a line cannot read `observed`", variable.place, hint)
    for flow in block.having("flow"):
        ends = [end for end in map(flow.form.get, ("from", "to")) if end]
        for end in ends:
            if not (isinstance(end, Variable) and end.name in block.states):
                hint = suggest(to_text(end), block.states) or "declare it, as in `S = state(999)`"
                yield Diagnostic(Code.WRONG_TYPE, f"a flow joins states, and `{to_text(end)}` is not one", end.place, hint)
        if len(set(ends)) < len(ends) or not ends:
            yield Diagnostic(Code.NO_EFFECT, f"`{flow.name}` ends where it starts", flow.place, "give it two different ends")


def _cycles(block: Equations) -> Iterator[Diagnostic]:
    try:
        _ = block.in_order
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"`{circle[0]}` is defined by itself: {' → '.join(circle)}"
        hint = "a value that builds on its own past is a `state`, changed by a `flow`"
        yield Diagnostic(Code.CYCLE, message, block.by_name[circle[0]].place, hint)


def _priors(block: Equations) -> Iterator[Diagnostic]:
    def reaches(value: Expr, test: Callable[[Equation], bool]) -> bool:
        return any(map(test, block.sources(*names_in(value))))

    for line in (*block.having("unknown"), *block.having("walk"), *block.having("likelihood")):
        form, is_prior = line.form, line.role != "likelihood"
        # A bound cuts off a share of the prior, which must not change with the unknowns, since it is left out of the density.
        is_fixed = line.role == "unknown" and (form.family == "free" or form.get("low") or form.get("high"))
        for name, value in form.arguments:
            subject, number = f"`{name}` of `{line.name}`", _number(value)
            if is_prior and not block.changing.isdisjoint(names_in(value)):
                hint = "a prior is set once; for a value that drifts, use `walk`"
                yield Diagnostic(Code.BAD_VALUE, f"{subject} changes with time", value.place, hint)
            elif is_fixed and reaches(value, lambda source: source.role == "unknown"):
                message = f"{subject} cannot depend on an unknown, since `{line.name}` has bounds or is `free`"
                hint = "use a prior that needs no bounds, such as `lognormal` or `beta`, and scale it in a formula"
                yield Diagnostic(Code.BAD_VALUE, message, value.place, hint)
            elif name == "every" and not (isinstance(number, int) and number >= 1):
                yield Diagnostic(Code.BAD_VALUE, f"{subject} must be a whole number of steps", value.place, "write `every = 7`")
            elif name in _POSITIVE and number is not None and number <= 0:
                yield Diagnostic(Code.BAD_VALUE, f"{subject} must be above 0", value.place, "change the value")
        low, high = (_number(form.get(name)) for name in ("low", "start" if line.role == "walk" else "high"))
        if low is not None and high is not None and low >= high:
            yield Diagnostic(Code.BAD_VALUE, f"`low` leaves no room for `{line.name}`", form.place, "lower it")


def _number(value: Expr | None) -> float | None:
    return value.value if isinstance(value, Constant) and isinstance(value.value, int | float) else None


def _unused(block: Equations) -> Iterator[Diagnostic]:
    used = {line.name for line in block.sources(OBSERVED)}
    for line in (*block.having("unknown"), *block.having("walk")):
        if line.name not in used:
            message = f"`{line.name}` has no bearing on `observed`, so the data can say nothing about it"
            found = Diagnostic(Code.NO_EFFECT, message, line.place, "use it, or remove it; in a copy, write `name = none`")
            for column in block.walk(Column):
                if (hint := suggest(column.name, [line.name]) or "").startswith("did you mean"):
                    message = f"`{column.name}` is no line of these equations, and `{line.name}` is not used"
                    found = replace(found, code=Code.UNKNOWN_NAME, message=message, span=column.place, hint=hint)
            yield found
