"""A whole checked spec."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from epidsl.diagnostics import Span
from epidsl.ir.base import Node
from epidsl.ir.decisions import FittedModel
from epidsl.ir.kinds import Goal
from epidsl.ir.tables import GoalTable


@dataclass(frozen=True)
class Declaration:
    kind: str
    name: str
    node: Node | None
    """None for a `param`, whose value is written into each place that uses it."""
    description: str = ""
    span: Span | None = None
    imported: bool = False
    value: str = ""
    """A `param`'s value as text."""
    used: bool = True


@dataclass(frozen=True)
class Spec:
    path: Path
    declarations: dict[str, Declaration]
    texts: dict[str, str]
    """The text of each file, the main one first."""

    @property
    def goals(self) -> dict[str, Goal]:
        return {name: entry.node for name, entry in self.declarations.items() if isinstance(entry.node, Goal)}

    def goals_to_run(self, wanted: list[str] | None = None) -> dict[str, Goal]:
        """The wanted goals (by default the main file's), each after the goals that it needs."""
        goals = self.goals
        ordered: dict[str, Goal] = {}

        def visit(name: str) -> None:
            if name not in ordered:
                for needed in goals_needed(goals[name]):
                    visit(needed)
                ordered[name] = goals[name]

        for name in wanted or [name for name in goals if not self.declarations[name].imported]:
            visit(name)
        return ordered


def goals_needed(node: Node) -> list[str]:
    return list(dict.fromkeys(part.goal for part in node.walk(Node) if isinstance(part, GoalTable | FittedModel)))
