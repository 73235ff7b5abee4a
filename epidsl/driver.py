"""The driver: checks a spec's goals against their data, then runs them in the order of their needs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

from epidsl.common.device import Device, device
from epidsl.common.diagnostics import Code, Diagnostic, DiagnosticLog, SpecError
from epidsl.common.threads import cores, threads
from epidsl.common.versions import versions
from epidsl.data import NeedsResults, Table, Tables
from epidsl.goals import check_goal, reuse_goal, run_goal
from epidsl.goals.base import Context, GoalResult
from epidsl.goals.modelling import Saved
from epidsl.goals.modelling.renewal import renewed, target_columns
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.kinds import Goal
from epidsl.language.ir.spec import Spec
from epidsl.lowering.cost import Cost
from epidsl.runtime.jobs import Progress, Runner


@dataclass(frozen=True)
class Options:
    goals: Sequence[str] = ()
    """By default, those of the main file."""
    seed: int | None = None
    """Replaces every goal's own."""
    jobs: int | None = None
    cache: bool = True
    cluster: str | None = None
    device: Device = "cpu"
    overrides: Mapping[str, str] = field(default_factory=dict)
    """The `--set` values that the spec was loaded with, for the record."""


@dataclass(frozen=True)
class DataCheck:
    fits: dict[str, int]
    """By goal. One that needs another's results cannot be checked before that has run, and is left out."""
    weights: dict[str, dict[str, int]]
    diagnostics: list[Diagnostic]
    cost: Cost = field(default_factory=Cost)


@dataclass(frozen=True)
class Trained:
    """What `predict` takes from a run folder."""

    spec: Spec
    saved: dict[str, Saved]
    """By goal."""
    rankings: dict[str, list[str]]
    """Each goal's models, best first in its test."""
    other_goals: dict[str, str]
    """The kind of each goal that saved no model."""


@dataclass(frozen=True)
class Run:
    spec: Spec
    options: Options
    results: dict[str, GoalResult]
    data: dict[str, Table]
    """The `data` declarations that were used."""
    files: dict[str, str]
    """Each data file's SHA-256."""
    diagnostics: list[Diagnostic]
    facts: DataCheck
    recalled: int = 0
    """How many fits came from the cache."""

    @property
    def versions(self) -> dict[str, str]:
        return versions()

    @property
    def claims_hold(self) -> bool:
        return not self.false_claims

    @property
    def false_claims(self) -> list[str]:
        verdicts = (verdict for result in self.results.values() for verdict in result.verdicts)
        return [f"{verdict.claim} is false: {verdict.evidence}" for verdict in verdicts if not verdict.holds]


def _goals(spec: Spec, options: Options) -> dict[str, Goal]:
    goals = spec.goals_to_run(list(options.goals))
    seeded = options.seed is not None
    return {
        name: goal.replaced(seed=options.seed) if seeded and "seed" in goal.setting_names() else goal
        for name, goal in goals.items()
    }


def _check(goals: Mapping[str, Goal], context: Context) -> DataCheck:
    fits: dict[str, int] = {}
    errors: list[Diagnostic] = []
    for name, goal in goals.items():
        try:
            with suppress(NeedsResults):
                fits[name] = check_goal(goal, context)
        except SpecError as error:
            errors += error.diagnostics
    return DataCheck(
        fits, context.weights, [*dict.fromkeys(errors), *context.record.entries], sum(context.costs.values(), Cost())
    )


def check_data(spec: Spec) -> DataCheck:
    """Everything that the data shows without fitting."""
    record = DiagnosticLog()
    context = Context(spec, Tables(spec, record), record, {}, Runner())
    checked = _check(spec.goals_to_run(), context)
    if spec.goals:
        return checked
    try:
        for node in (entry.node for entry in spec.declarations.values() if entry.kind == "data"):
            with suppress(NeedsResults):
                context.tables.table(node)  # type: ignore[arg-type]
    except SpecError as error:
        return DataCheck({}, {}, [*error.diagnostics, *record.entries])
    return DataCheck({}, {}, record.entries)


@contextmanager
def _runner(options: Options, progress: Progress | None) -> Iterator[Runner]:
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        # SciPy brings a BLAS of its own, which can be limited only once it is loaded.
        import_module("scipy.linalg")
    token = device.set(options.device)
    # Threads go to whole fits. One BLAS thread also keeps sums in one order, and so results the same.
    with threads(options.jobs or cores()), threadpool_limits(1):
        try:
            if options.cluster is None:
                yield Runner(options.cache, options.device, progress)
            else:
                from epidsl.runtime.cluster import cluster_runner

                with cluster_runner(options.cluster, options.cache, options.device, progress) as runner:
                    yield runner
        finally:
            device.reset(token)


def execute(spec: Spec, options: Options, warnings: Sequence[Diagnostic] = (), progress: Progress | None = None) -> Run:
    """`warnings` are the checker's, to be kept with the run's own."""
    record, goals = DiagnosticLog(), _goals(spec, options)
    with _runner(options, progress) as runner:
        context = Context(spec, Tables(spec, record), record, {}, runner)
        # A fault in the last goal should not wait for the first one's fits.
        facts = _check(goals, context)
        if errors := [diagnostic for diagnostic in facts.diagnostics if diagnostic.severity == "error"]:
            raise SpecError(*errors)
        for name, goal in goals.items():
            runner.progress.goal(name)
            # Large fits must not run side by side past the memory.
            with threads(context.costs.get(name, Cost()).threads(options.jobs or cores())):
                context.results[name] = run_goal(goal, context)
            context.tables.publish(name, context.results[name].tables)
    diagnostics = [*warnings, *record.entries]
    return Run(
        spec, options, context.results, context.tables.loaded(), dict(context.tables.files), diagnostics, facts, runner.recalled
    )


def predict(trained: Trained, data: Mapping[str, Path], progress: Progress | None = None) -> Run:
    """The saved models of each goal, on new files for some `data` declarations."""
    spec, record, options = trained.spec, DiagnosticLog(), Options(cache=False)
    goals = spec.goals_to_run(list(trained.saved))
    for name in (name for name in trained.other_goals if name not in goals):
        message = f"the `{trained.other_goals[name]}` goal `{name}` is left out, since `predict` only applies saved models"
        record.add(Code.FIT_WARNING, message, None, "to have it for the new data, run the spec again")
    with _runner(options, progress) as runner:
        tables = Tables(spec, record, data, optional=target_columns(goals.values()))
        context = Context(spec, tables, record, {}, runner, frozenset(data))
        for name, goal in goals.items():
            runner.progress.goal(name)
            if isinstance(goal, ModelGoal) and name in trained.saved:
                result = reuse_goal(renewed(goal, tables, record), context, trained.saved[name])
                result.ranking = [model for model in trained.rankings[name] if model in trained.saved[name]]
            else:
                result = run_goal(goal, context)
            context.results[name] = result
            tables.publish(name, result.tables)
    return Run(spec, options, context.results, tables.loaded(), dict(tables.files), record.entries, DataCheck({}, {}, []))
