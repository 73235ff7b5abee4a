"""What a goal is given, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from epidsl.common.diagnostics import DiagnosticLog
    from epidsl.data import Tables
    from epidsl.goals.modelling.fitted import Fitted
    from epidsl.language.ir.kinds import Goal
    from epidsl.language.ir.spec import Spec
    from epidsl.lowering.cost import Cost
    from epidsl.runtime.jobs import Runner


@dataclass(frozen=True)
class CheckedClaim:
    """One of a goal's `expect` claims."""

    claim: str
    holds: bool
    evidence: str


@dataclass
class GoalResult:
    goal: Goal
    tables: dict[str, pd.DataFrame]
    """The goal's `results`, as they are written."""
    findings: list[str] = field(default_factory=list)
    """What was found, in plain sentences, the main one first."""
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    """What the report draws besides the results."""
    files: dict[str, pd.DataFrame] = field(default_factory=dict)
    """More CSV files, by their path in the goal's folder."""
    keys: tuple[str, ...] = ()
    """The columns that tell one series, or area, from another."""
    fitted: dict[str, Fitted] = field(default_factory=dict)
    """Each model's final fit."""
    verdicts: list[CheckedClaim] = field(default_factory=list)
    ranking: list[str] = field(default_factory=list)
    """The models and baselines by their test score for the first target, the best first."""
    rank_metric: str = ""


@dataclass(frozen=True)
class Context:
    spec: Spec
    tables: Tables
    record: DiagnosticLog
    results: dict[str, GoalResult]
    """Of the goals run so far."""
    runner: Runner
    renewed: frozenset[str] = frozenset()
    """In `predict`, the `data` declarations that read a new file."""
    weights: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each goal's networks and their numbers of weights, noted as the goal is checked."""
    costs: dict[str, Cost] = field(default_factory=dict)
    """Each goal's rough time and memory, likewise."""
