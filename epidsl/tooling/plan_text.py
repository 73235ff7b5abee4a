"""Writes the goals' plans out: as JSON values, which a run stores, and as a document for a person."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import TYPE_CHECKING, Any

from epidsl.common.diagnostics import counted
from epidsl.language.ir.spec import Spec, goals_needed
from epidsl.tooling.blocks import Block, Bullets, Heading, Listing, Paragraph, quoted

if TYPE_CHECKING:
    from epidsl.language.ir.kinds import Goal
    from epidsl.lowering.plan import Plan, PlannedFit, TableShape

FORMAT = 1
_COLUMNS = ("model", "role", "first", "last", "series", "repeats", "count", "kernel")


def plan_json(spec: Spec, plans: Mapping[str, Plan], goals: Sequence[str] = ()) -> dict[str, Any]:
    """Of `goals` and those that they need, by default the main file's. One that waits for another's results has no plan yet."""
    wanted = spec.goals_to_run(list(goals))
    return {"format": FORMAT, "goals": {name: _goal_json(goal, plans.get(name)) for name, goal in wanted.items()}}


def _goal_json(goal: Goal, plan: Plan | None) -> dict[str, Any]:
    if plan is None:
        return {"kind": goal.op, "waits_for": goals_needed(goal), "tables": {}, "models": {}, "fits": []}
    tables = {name: asdict(shape) for name, shape in plan.tables.items()}
    return {"kind": goal.op, "tables": tables, "models": dict(plan.models), "fits": [_fit_json(fit) for fit in plan.fits]}


def _fit_json(fit: PlannedFit) -> dict[str, Any]:
    row = {column: getattr(fit, column) for column in _COLUMNS}
    notes = {"split": fit.split.label if fit.split else "", "purpose": fit.purpose}
    return row | {name: note for name, note in notes.items() if note}


def plan_blocks(spec: Spec, plans: Mapping[str, Plan]) -> list[Block]:
    blocks: list[Block] = [Heading(1, f"Plan of {spec.path.name}")]
    for name, goal in spec.goals_to_run().items():
        blocks.append(Heading(2, f"{name} ({goal.op})"))
        if name in plans:
            blocks += _plan(plans[name])
        else:
            blocks.append(Paragraph(f"It is planned in the run, once {quoted(goals_needed(goal))} has given its results."))
    return blocks


def _plan(plan: Plan) -> Iterator[Block]:
    if plan.tables:
        yield Bullets(tuple(f"{quoted([name])}: {_shape(shape)}." for name, shape in plan.tables.items()))
    yield Paragraph(f"It takes {counted(plan.fit_count, 'fit')}." if plan.fits else "It fits no model.")
    for model, fits in groupby(sorted(plan.fits, key=lambda fit: fit.model), lambda fit: fit.model):
        yield Heading(3, model)
        if model in plan.models:
            yield Listing("\n".join(_tree(plan.models[model])))
        yield Listing(_fit_table(list(fits)))


def _shape(shape: TableShape) -> str:
    size = f"{counted(shape.rows, 'row')} of {counted(shape.columns, 'column')}"
    return size if shape.series is None else f"{size}, in {shape.series:,} series from {shape.first} to {shape.last}"


def _tree(tree: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """An outline of each level's kind, settings and members. A comment says what an `auto` setting comes to."""
    name = f"{tree['name']}: " if tree.get("name") else ""
    yield f"{indent}{name}{tree.get('kind', '')}"
    settings, auto = tree.get("settings", {}), tree.get("auto", {})
    for setting, value in settings.items():
        yield f"{indent}  {setting} = {value}{_comment(auto.get(setting))}"
    for setting in (setting for setting in auto if setting not in settings):
        yield f"{indent}  {setting} = auto{_comment(auto[setting])}"
    for member in tree.get("members", ()):
        yield from _tree(member, indent + "  ")


def _comment(settled: object) -> str:
    return "" if settled is None else f"  # {str(settled).lower()}"


def _fit_table(fits: Sequence[PlannedFit]) -> str:
    rows = [_fit_json(fit) for fit in fits]
    columns = [column for column in (*_COLUMNS[1:], "split", "purpose") if any(column in row for row in rows)]
    cells = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells)
