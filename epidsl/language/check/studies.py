"""Fills a spec's scope: its own declarations, and then each `study` written out as ordinary declarations.

`study flu = use("weekly.epi", ahead = 4)` declares all that the template does, as `flu.cases` and `flu.outlook`, with the
param `flu.ahead` replaced. With `ahead = each([2, 4])` that is done for each value, as `flu[ahead=2].outlook`, and
`flu.outlook` is a `sweep` goal that stacks their tables.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from epidsl.common import limits
from epidsl.common.diagnostics import Code, Diagnostic, Span, SpecError, fault, suggest
from epidsl.language.access import Access
from epidsl.language.check.binding import Binder
from epidsl.language.check.calls import require_equals_sign
from epidsl.language.check.overrides import typed_override
from epidsl.language.check.params import Params
from epidsl.language.check.scope import Override, Placement, Reader, Scope, UnknownParam, used_path
from epidsl.language.check.sweeping import option_labels, values_text
from epidsl.language.syntax import tree

_FORMS = 'write `use("template.epi", name = value)`, or copy another study with `other(name = value)`'


def build_scope(path: Path, read: Reader, typed: Mapping[str, str], access: Access) -> Scope:
    """`typed` holds the `--set` values. Raises UnknownParam for one that names no param."""
    scope = Scope(path, read, access)
    _Expansion(scope, typed).run()
    return scope


@dataclass(frozen=True)
class _Level:
    """The main file, or one repeat of a study."""

    files: dict[str, tuple[str, ...]]
    """Its own file and then those that it uses, as `Scope.load` gives them."""
    prefix: str = ""
    """What qualifies its names: `starts[since=2010].`"""
    address: str = ""
    """What `--set` puts before its params, which is the same for all repeats: `starts.`"""
    placement: Placement = Placement(False, ())  # noqa: RUF009 - it is frozen


class _Expansion:
    def __init__(self, scope: Scope, typed: Mapping[str, str]) -> None:
        self._scope, self._typed = scope, typed
        self._addresses: set[str] = set()
        """Every param, as `--set` names it."""
        self._studies = self._characters = 0

    def run(self) -> None:
        scope = self._scope
        main = _Level(scope.load(scope.main, (), Span(scope.main, 1, 1, 1, 1)))
        written = scope.written(main.files)
        try:
            self._declare(main, written, self._typed_for(written, main.address))
        except SpecError as error:
            scope.errors += error.diagnostics
            scope.complete = False
        scope.declarations = dict(sorted(scope.declarations.items(), key=lambda item: scope.placements[item[0]].order))
        for name in self._typed:
            if name not in self._addresses and not scope.errors:
                hint = suggest(name, sorted(self._addresses)) or f"declare it first: param {name} = .."
                raise UnknownParam(Diagnostic(Code.UNKNOWN_NAME, f"--set names `{name}`, which is not a param", None, hint))

    def _typed_for(self, written: Sequence[tree.Declaration], address: str) -> dict[str, Override]:
        """The `--set` values for these declarations, by the param's own name."""
        params = {address + entry.name.text: entry for entry in written if entry.kind == "param"}
        self._addresses |= params.keys()
        return {
            param.name.text: typed_override(name, self._typed[name], param.value)
            for name, param in params.items()
            if name in self._typed
        }

    def _declare(self, level: _Level, declarations: Sequence[tree.Declaration], overrides: Mapping[str, Override]) -> None:
        scope, outer, studies = self._scope, level.placement, []
        scope.broken |= {level.prefix + name for file in level.files for name in scope.files[file].unparsed}
        for position, entry in enumerate(declarations):
            imported = outer.imported or entry.span.file != next(iter(level.files))
            override = overrides.get(entry.name.text) if entry.kind == "param" else None
            placement = Placement(imported, (*outer.order, position))
            if not scope.declare(replace(entry, value=override.value) if override else entry, placement):
                continue
            if override:
                scope.overrides[entry.name.qualified] = override
            if entry.kind == "study":
                studies.append(entry)
        # Sweeps come last, since their values may be listed in a param of another study.
        for study in sorted(studies, key=self._is_swept):
            try:
                self._write_out(study, level)
            except SpecError as error:
                if any(diagnostic.code == Code.LIMIT for diagnostic in error.diagnostics):
                    raise
                scope.errors += error.diagnostics
                scope.broken.add(study.name.qualified)

    def _is_swept(self, study: tree.Declaration) -> bool:
        try:
            _, arguments = self._template_and_arguments(study)
        except SpecError:
            return False
        return any(self._each_in(argument.value) for argument in arguments.values())

    def _template_and_arguments(self, study: tree.Declaration) -> tuple[tree.Constant, dict[str, Override]]:
        """Follows copies back to the `use` that names the template. A copy's arguments replace those of its original."""
        arguments: dict[str, Override] = {}
        passed: list[str] = []
        while study.name.qualified not in passed:
            passed.append(study.name.qualified)
            match study.value:
                case tree.Call(
                    name=tree.Name(text="use"),
                    arguments=[tree.Argument(name=None, value=tree.Constant(kind="text") as path), *given],
                ):
                    return path, _by_name(given) | arguments
                case tree.Call(name=original) | (tree.Name() as original) if self._scope.kind_of(original) == "study":
                    given_here = study.value.arguments if isinstance(study.value, tree.Call) else ()
                    arguments = _by_name(given_here) | arguments
                    study = self._scope.declarations[original.qualified]
                case tree.Call(name=name) | (tree.Name() as name) if name.text != "use":
                    if name.qualified in self._scope.broken or not self._scope.complete:
                        raise SpecError  # The cause has an error of its own.
                    hint = suggest(name.text, set(self._scope.names("study", name.study)) - {study.name.text}) or _FORMS
                    raise fault(Code.UNKNOWN_NAME, f"`{name.text}` is not a study", name.span, hint)
                case _:
                    raise fault(Code.WRONG_TYPE, "a study starts from a template's path", study.value.span, _FORMS)
        circle = " → ".join([*passed, study.name.qualified])
        raise fault(Code.CYCLE, f"`{study.name.text}` is a copy of itself: {circle}", study.name.span, _FORMS)

    def _each_in(self, argument: tree.Expression) -> tree.Call | None:
        """The `each(..)` that an argument is, directly or by way of params."""
        for _ in range(limits.NESTING):
            match argument:
                case tree.Call(name=tree.Name(text="each")):
                    return argument
                case tree.Group(inner=inner):
                    argument = inner
                case tree.Name() if self._scope.kind_of(argument) == "param":
                    argument = self._scope.declarations[argument.qualified].value
                case _:
                    break
        return None

    def _write_out(self, study: tree.Declaration, outer: _Level) -> None:
        scope, name = self._scope, study.name
        path, arguments = self._template_and_arguments(study)
        users = (*outer.files.get(path.span.file, ()), path.span.file)
        if not (files := scope.load(used_path(path.text, path.span.file), users, path.span)):
            return
        written, address = scope.written(files), f"{outer.address}{name.text}."
        scope.template_params[name.qualified] = {entry.name.text: entry for entry in written if entry.kind == "param"}
        self._require_params(arguments, scope.template_params[name.qualified], files)
        arguments |= self._typed_for(written, address)
        level = _Level(files, f"{name.qualified}.", address, scope.placements[name.qualified])
        if any(self._each_in(argument.value) for argument in arguments.values()):
            self._sweep(study, level, written, arguments)
        else:
            self._repeat(study, level, written, arguments)

    def _require_params(self, arguments: Mapping[str, Override], params: Collection[str], files: Collection[str]) -> None:
        if not self._scope.complete or any(self._scope.files[file].unparsed for file in files):
            return
        unknown = [
            Diagnostic(
                Code.UNKNOWN_SETTING,
                f"{next(iter(files))} has no param `{name}`",
                argument.span,
                suggest(name, params) or f"declare it there: param {name} = ..",
            )
            for name, argument in arguments.items()
            if name not in params
        ]
        if unknown:
            raise SpecError(*unknown)

    def _repeat(
        self, study: tree.Declaration, level: _Level, written: Sequence[tree.Declaration], arguments: Mapping[str, Override]
    ) -> None:
        """Declares the template once, with a plain value for each argument."""
        self._require_room(1, level, study.name.span)
        self._studies += 1
        self._characters += self._size(level)
        binder = Binder(level.prefix.removesuffix("."), study.name.span, arguments)
        self._declare(level, [binder.declaration(entry) for entry in written], arguments)

    def _size(self, level: _Level) -> int:
        return sum(len(self._scope.texts[file]) for file in level.files)

    def _require_room(self, repeats: int, level: _Level, place: Span) -> None:
        hint = "split the spec into several, and name their folder in the command"
        limits.require_within(self._studies + repeats, limits.STUDIES, "studies, counting each value of a sweep", place, hint)
        size = self._characters + repeats * self._size(level)
        limits.require_within(size, limits.EXPANDED_SPEC_BYTES, "characters once every study is written out", place, hint)

    def _sweep(
        self, study: tree.Declaration, whole: _Level, written: Sequence[tree.Declaration], arguments: Mapping[str, Override]
    ) -> None:
        """Declares the template for every combination of the swept values, and then the goals that stack the results."""
        scope, params = self._scope, Params(self._scope)
        choices: dict[str, list[tuple[str, tree.Expression]]] = {}
        for name, argument in arguments.items():
            if call := self._each_in(argument.value):
                params.expand(argument.value)
                options = params.options(call)
                choices[name] = list(zip(option_labels(options, call), options, strict=True))
        scope.sweeps[study.name.qualified] = frozenset(params.usage.names)
        self._require_room(math.prod(map(len, choices.values())), whole, study.name.span)

        repeats: list[_Level] = []
        combinations = [dict(zip(choices, chosen, strict=True)) for chosen in itertools.product(*choices.values())]
        for position, chosen in enumerate(combinations):
            text = values_text((name, label) for name, (label, _) in chosen.items())
            placement = Placement(whole.placement.imported, (*whole.placement.order, position))
            repeats.append(replace(whole, prefix=f"{study.name.qualified}[{text}].", placement=placement))
            plain = {name: replace(arguments[name], value=value) for name, (_, value) in chosen.items()}
            self._repeat(study, repeats[-1], written, {**arguments, **plain})
        columns = {name: _cells([chosen[name] for chosen in combinations]) for name in choices}
        self._declare_stacks(study, whole, repeats, columns)

    def _declare_stacks(
        self, study: tree.Declaration, whole: _Level, repeats: Sequence[_Level], columns: Mapping[str, list[tree.Expression]]
    ) -> None:
        """For each goal of the template, `goal starts.outlook = sweep([the repeats' goals], since = [their values])`."""
        scope, place, first = self._scope, study.name.span, repeats[0]
        values = [
            tree.Argument(place, tree.Name(place, name), tree.Items(place, tuple(cells))) for name, cells in columns.items()
        ]
        for name in scope.names("goal", first.prefix):
            original = scope.placements[first.prefix + name]
            in_all = all(repeat.prefix + name in scope.declarations for repeat in repeats)
            if not in_all or original.imported != whole.placement.imported:
                continue
            goals = tree.Items(place, tuple(tree.Name(place, repeat.prefix + name) for repeat in repeats))
            call = tree.Call(place, tree.Name(place, "sweep"), (tree.Argument(place, None, goals), *values))
            scope.declare(
                tree.Declaration(place, "goal", tree.Name(place, name, study=whole.prefix), call, study.description),
                Placement(original.imported, (*whole.placement.order, len(repeats))),
            )


def _by_name(arguments: Sequence[tree.Argument]) -> dict[str, Override]:
    found: dict[str, Override] = {}
    for argument in arguments:
        require_equals_sign(argument)
        if not argument.name:
            raise fault(Code.UNKNOWN_SETTING, "this value needs the name of a param", argument.span, "write `name = value`")
        if (name := argument.name.text) in found:
            raise fault(Code.REPEATED_SETTING, f"`{name}` is set twice", argument.name.span, "remove one of them")
        found[name] = Override(name, argument.value, argument.span)
    return found


def _cells(options: Sequence[tuple[str, tree.Expression]]) -> list[tree.Expression]:
    """A swept param's column: its values if all are numbers or all are dates, and otherwise their labels."""
    values = [value for _, value in options]
    unsigned = [value.operand if isinstance(value, tree.Unary) and value.operator == "-" else value for value in values]
    kinds = {value.kind if isinstance(value, tree.Constant) else "other" for value in unsigned}
    if kinds <= {"number", "percent"} or kinds == {"date"}:
        return values
    return [tree.Constant(value.span, "text", label) for label, value in options]
