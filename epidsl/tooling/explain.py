"""A spec as a methods section that someone who does not program can check."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from epidsl.language.ir.auto import Auto
from epidsl.language.ir.base import Node, Tune
from epidsl.language.ir.equations import Equation, Equations
from epidsl.language.ir.goals import ModelGoal, NamedModel
from epidsl.language.ir.kinds import Goal, ModelNode
from epidsl.language.ir.models import Piped
from epidsl.language.ir.printing import Printer, differential_equations, name_text, to_text
from epidsl.language.ir.spec import Declaration, Spec, goals_needed, stages
from epidsl.language.ir.tables import GoalTable, Read
from epidsl.tooling.blocks import Block, Bullets, Heading, Listing, Paragraph, Setting, Settings, quoted
from epidsl.tooling.methods_text import methods_text
from epidsl.tooling.vocabulary import setting_meaning, summary

if TYPE_CHECKING:
    from epidsl.lowering.plan import Plan

_SECTIONS = {"data": "Data", "steps": "Steps", "transform": "Transforms", "model": "Models", "goal": "Goals"}
_LONGEST_VALUE = 400
_ABOUT_AUTO = re.compile(r"(?:^|(?<=\.) )`auto` .*?\.(?= |$)")


class Facts(Protocol):
    """What only the data can tell, by goal."""

    @property
    def plans(self) -> Mapping[str, Plan]: ...


def explain(spec: Spec, facts: Facts | None = None) -> list[Block]:
    declarations = list(spec.in_use().values())
    blocks: list[Block] = [Heading(1, f"Methods of {spec.path.name}")]
    reads = (read for entry in declarations if entry.node for read in entry.node.walk(Read))
    if paths := tuple(dict.fromkeys(f"`{read.path.text}`" for read in reads)):
        blocks += [Heading(2, "Files read"), Bullets(paths)]
    if studies := tuple(Setting(d.name, _cut(d.value), False, d.description) for d in declarations if d.kind == "study"):
        blocks += [Heading(2, "Studies"), Settings(studies)]
    if params := tuple(Setting(d.name, _cut(d.value), False, d.description) for d in declarations if d.kind == "param"):
        blocks += [Heading(2, "Parameters"), Settings(params)]
    for kind, title in _SECTIONS.items():
        if of_kind := [entry for entry in declarations if entry.kind == kind]:
            blocks += [Heading(2, title), *(block for entry in of_kind for block in _declaration(entry, facts))]
    return blocks


def _declaration(declaration: Declaration, facts: Facts | None) -> Iterator[Block]:
    yield Heading(3, declaration.name)
    if declaration.description:
        yield Paragraph(declaration.description)
    node = declaration.node
    assert node is not None
    if isinstance(node, Goal):
        yield from _goal(declaration.name, node, facts)
    else:
        yield from _stages(node)


def _stages(node: Node) -> Iterator[Block]:
    if isinstance(node, Piped):
        yield Paragraph("Each transform is fitted to the target's training rows only, and undone on the predictions.")
    for number, stage in enumerate(stages(node), 1):
        lead = "" if stage is node else f"Step {number}: "
        if isinstance(stage, GoalTable):
            yield Paragraph(f"{lead}the table `{stage.table}` from the goal `{stage.goal}`.")
        elif stage.source.name and stage is not node:
            yield Paragraph(f"{lead}`{stage.source.name}`, which has a section of its own.")
        else:
            yield from _operation(stage, lead)


def _operation(node: Node, lead: str = "") -> Iterator[Block]:
    yield Paragraph(f"{lead}`{node.op}`. {summary(type(node))}")
    if isinstance(node, Equations):
        yield from _equations(node)
    elif isinstance(node, ModelNode):
        yield Listing(node.equation)
    if isinstance(node, Auto):
        yield Paragraph("It stands for this model, which you can paste into a spec and change:")
        yield Listing(to_text(node.written_out()))
    if rows := tuple(_settings(node)):
        yield Settings(rows)


def _equations(block: Equations) -> Iterator[Block]:
    if block.states:
        yield Paragraph("Its differential equations, where `t` counts steps and is 0 one step before the first value:")
        yield Listing("\n".join(differential_equations(block)))
    if block.inputs:
        yield Paragraph(f"From the goal's table it reads {quoted(map(to_text, block.inputs))}.")


def _goal(name: str, goal: Goal, facts: Facts | None) -> Iterator[Block]:
    yield Paragraph(f"`{goal.op}`. {summary(type(goal))}")
    if needed := goals_needed(goal):
        yield Paragraph(f"It runs after {quoted(needed)}, whose results it uses.")
    plan = facts.plans.get(name) if facts else None
    planned = {fit.model for fit in plan.fits} if plan else None
    sizes = _sizes(plan) if isinstance(goal, ModelGoal) or planned else ()
    if sentences := (*methods_text(goal, planned), *sizes):
        yield Bullets(sentences)
    yield Settings(tuple(_settings(goal)))
    if not isinstance(goal, ModelGoal):
        return
    for named in goal.all_models():
        if not named.model.source.name and (planned is None or named.name in planned):
            yield Heading(4, f"{named.name}, a {'model' if named in goal.models else 'baseline'} in {name}")
            yield from _stages(named.model)


def _sizes(plan: Plan | None) -> Iterator[str]:
    if plan is None:
        yield "The numbers of fits and weights depend on the data, which was not read."
        return
    yield f"In all, this takes {plan.fit_count:,} fits."
    for model, count in plan.weights.items():
        yield f"`{model}` has {count:,} weights."


def _settings(node: Node, prefix: str = "") -> Iterator[Setting]:
    """Those of operations nested in a setting follow it. The ones that are not set share one row."""
    unset = []
    for field, value in node.settings().items():
        name = prefix + field.rstrip("_")
        if isinstance(node, Equations) and field != "infer":
            yield from (_line(line, prefix) for line in node.lines if field == node.open_setting)
        elif field == node.open_setting:
            for entry in value:
                yield Setting(prefix + entry.name, _cut(Printer().value(entry.value)), False, "")
        elif (value is None or value == ()) and not node.given(field):
            unset.append(name)
        else:
            shown, meaning = _cut(Printer().setting(node, field, value)), setting_meaning(type(node), field)
            if value != "auto":
                meaning = _ABOUT_AUTO.sub("", meaning).strip()
            if _is_operation(value):
                yield Setting(name, shown, not node.given(field), f"{meaning} `{value.op}`: {_meaning(value)}".strip())
                yield from _settings(value, f"{name}.")
            else:
                yield Setting(name, shown, not node.given(field), meaning)
                yield from _nested(value, f"{name}.")
    if unset:
        yield Setting(", ".join(unset), "none", True, "")


def _line(line: Equation, prefix: str) -> Setting:
    value = to_text(line).removeprefix(f"{name_text(line.name)} {line.sign} ")
    if line.role == "formula":
        return Setting(prefix + line.name, _cut(value), False, "")
    lead = {"unknown": "An unknown, with the prior ", "walk": "An unknown that drifts, ", "likelihood": "The likelihood, "}
    meaning = f"{lead.get(line.role, '')}`{line.signature.text(line.form.family)}`. {line.signature.meaning}"
    return Setting(prefix + line.name, _cut(value), False, meaning)


def _nested(value: Any, prefix: str) -> Iterator[Setting]:
    """The operations in a list or a pipe. Declarations and a goal's models have sections of their own."""
    if isinstance(value, tuple):
        yield from (row for item in value for row in _nested(item, prefix))
    elif isinstance(value, Tune):
        yield Setting(prefix + value.op, f"{len(value.options)} values", False, _meaning(value))
        yield from _nested(value.options, prefix)
    elif _is_operation(value):
        yield Setting(prefix + value.op, _cut(to_text(value)), False, _meaning(value))
        yield from _settings(value, f"{prefix}{value.op}.")
    elif isinstance(value, Node) and not value.source.name and not isinstance(value, NamedModel):
        yield from _nested(tuple(value.children()), prefix)


def _is_operation(value: Any) -> bool:
    return isinstance(value, Node) and bool(value.op) and not value.source.name and not isinstance(value, Tune)


def _meaning(operation: Node) -> str:
    return summary(type(operation)) + (f" `{operation.equation}`" if isinstance(operation, ModelNode) else "")


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]} … ({len(text):,} characters in all)"
