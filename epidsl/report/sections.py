"""What is shown for each kind of goal: in full in the report, and in brief on the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from epidsl.driver import Run
from epidsl.figures.content import Listed, Piece, Subheading, listed
from epidsl.goals.base import GoalResult
from epidsl.language.ir.goals import ModelGoal
from epidsl.report import curves, decisions, errors, fits, optimum, score_tables, timelines
from epidsl.report.data import ReportData

_MOST_TARGETS_DRAWN = 4
_ROWS, _BRIEF_ROWS = 50, 10
_LINE, _BRIEF_LINE = 130, 80
"""In letters."""


@dataclass(frozen=True)
class Section:
    name: str
    result: GoalResult
    caveats: list[str]
    """What a reader must know beside the findings."""
    pieces: Iterable[Piece]


def section(run: Run, name: str, brief: bool = False) -> Section:
    """A brief one has only tables, and narrow ones."""
    result = run.results[name]
    if not isinstance(result.goal, ModelGoal):
        return Section(name, result, [], _decision(result, brief))
    digest = ReportData(run, name)
    return Section(name, result, digest.fallbacks, _headlines(digest, brief=True) if brief else _modelling(digest))


def _decision(result: GoalResult, brief: bool) -> Iterator[Piece]:
    rows, letters = (_BRIEF_ROWS, _BRIEF_LINE) if brief else (_ROWS, _LINE)
    match result.goal.op:
        case "optimize":
            yield optimum.table(result, min(rows, 20))
            yield from () if brief else optimum.figures(result)
        case "prevalence":
            yield from () if brief else decisions.prevalence_figures(result)
            yield decisions.prevalence_table(result, rows)
        case "route":
            yield from () if brief else decisions.route_map(result)
            yield from decisions.route_table(result, rows, 150 if brief else 1500)
        case "sample":
            yield decisions.sample_plan(result, rows, letters)
        case "save":
            yield listed("", result.tables["table"], rows, letters, "table.csv")


def _rankings(digest: ReportData, brief: bool) -> Iterator[Listed]:
    return (score_tables.ranking(digest, target, brief) for target in digest.targets if digest.scored("test", target))


def _outlook(digest: ReportData, brief: bool) -> Iterator[Listed]:
    models, rows = (2, _BRIEF_ROWS) if brief else (3 if digest.keys else 4, 20)
    if digest.goal.task == "forecast":
        yield from score_tables.forecast(digest, models, 3 if brief else 5, 12 if brief else 26)
    elif "onsets" in digest.result.tables:
        yield from score_tables.onsets(digest, models + 1, rows, letters=0 if brief else _LINE)
    else:
        yield from score_tables.applied(digest, models, _BRIEF_ROWS)


def _headlines(digest: ReportData, brief: bool) -> Iterator[Listed]:
    yield from _rankings(digest, brief)
    yield from _outlook(digest, brief)


def _modelling(digest: ReportData) -> Iterator[Piece]:
    task, drawn = digest.goal.task, digest.targets[:_MOST_TARGETS_DRAWN]
    over_time = drawn if digest.over_time and task != "classify" and len(digest.predictions) else []
    yield from _rankings(digest, brief=False)
    for target in over_time:
        yield from timelines.predictions(digest, target)
    if len(digest.result.tables.get("onsets", ())):
        yield from timelines.probabilities(digest)
    yield from _outlook(digest, brief=False)
    for target in over_time:
        yield from timelines.data(digest, target)
    if "metrics" in digest.result.tables:
        yield from _headed(Subheading("How the models err"), _judgement(digest, drawn, over_time))
        many = len(digest.shown) > 1 and digest.result.details["parameters"].duplicated(["model", "name"]).any()
        note = "Over many series, a value is their median, with their range in brackets." if many else ""
        yield from _headed(
            Subheading("The final fits", note), (*fits.facts(digest), *curves.warps(digest), *curves.histories(digest))
        )


def _judgement(digest: ReportData, drawn: list[str], over_time: list[str]) -> Iterator[Piece]:
    for target in drawn:
        yield from errors.agreement(digest, target) if digest.goal.task != "forecast" else ()
        yield from errors.seeds(digest, target)
        yield from errors.breakdowns(digest, target) if digest.scored("test", target) and digest.goal.task != "classify" else ()
        yield from errors.residuals(digest, target) if target in over_time else ()
    for target in digest.targets:
        yield from score_tables.all_scores(digest, target)


def _headed(heading: Subheading, pieces: Iterable[Piece]) -> list[Piece]:
    return [heading, *found] if (found := list(pieces)) else []
