"""Says in plain words what a goal fits on which rows, and what it is tested on."""

from __future__ import annotations

from collections.abc import Iterator

from epidsl.common.diagnostics import counted
from epidsl.language.ir.base import Node
from epidsl.language.ir.expressions import Window
from epidsl.language.ir.goals import Folds, ForecastGoal, Groups, Last, ModelGoal, Random, Rolling, RowGoal
from epidsl.language.ir.printing import Printer
from epidsl.tooling.blocks import quoted

_text = Printer().value


def protocol(goal: ModelGoal) -> Iterator[str]:
    yield f"The target is {quoted(map(_text, goal.target))}."
    baselines = quoted(entrant.name for entrant in goal.baseline_entrants())
    condition = "the data holds two seasonal cycles" if goal.task == "forecast" else "the test follows time"
    second = f", the second only if {condition}" if goal.baselines == "auto" else ""
    yield f"The models are {quoted(entrant.name for entrant in goal.models)}. Baselines: {baselines}{second}."
    if getattr(goal, "test", None) is not None:
        yield f"Models are ranked by `{goal.rank}`, and each is tested against the best baseline, allowing for their number."
    if isinstance(goal, ForecastGoal):
        yield from _forecast(goal)
    elif isinstance(goal, RowGoal):
        yield from _rows(goal)
    if random := [entrant.name for entrant in goal.entrants() if any(model.random for model in entrant.model.family())]:
        yield f"Chance enters {quoted(random)}: each fit is made {goal.repeats} times, from seed {goal.seed}, for the median."
    for claim in goal.expect:
        yield f"The run fails unless `{_text(claim)}` holds on the test."


def _forecast(goal: ForecastGoal) -> Iterator[str]:
    ahead = counted(goal.horizon, "period")
    match goal.test:
        case Window() as window:
            yield f"Test: each model is fitted on the rows before {_text(window.first)}, and forecasts {_span(window)} in one go."
        case Last(count=count):
            yield f"Test: each model is fitted without the newest {counted(count, 'period')}, and forecasts them in one go."
        case Rolling() as rolling:
            yield f"Test: {_origins(rolling)}, each model is fitted afresh on the rows up to then, and forecasts {ahead}."
        case "auto":
            yield f"Test: at origins sized to the data, each model is refitted on the rows up to then, and forecasts {ahead}."
        case None:
            yield "There is no test, so nothing shows how accurate the forecast is."
    yield f"Forecast: each model is fitted on all rows, and forecasts {ahead}. Intervals come from its errors at earlier origins."
    if goal.known:
        yield f"Fits see {quoted(map(_text, goal.known))} on the forecast dates, so the scores assume that it is known ahead."


def _rows(goal: RowGoal) -> Iterator[str]:
    match goal.test:
        case Rolling() as rolling:
            yield f"Test: {_origins(rolling)}, each model is fitted afresh on the rows up to then, and predicts those after."
        case Folds(count=count):
            yield f"Test: the rows are shuffled into {count} folds, and each fold is predicted by a fit on the others."
        case "auto":
            yield "Test: rows with an order in time hold out their newest fifth. Others are shuffled into 5 folds."
        case None:
            yield "There is no test, so the models are not evaluated."
        case Window() as window:
            yield f"Test: each model is fitted on the rows before {_text(window.first)}, and predicts {_span(window)}."
        case held_out:
            yield f"Test: each model is fitted without {_held_out(held_out)}, and then predicts them."
    if goal.validate_:
        yield f"Within each fit's rows, {_held_out(goal.validate_)} choose when to stop and what to tune, before a refit."
    if goal.apply:
        yield f"Each model is then fitted on all rows, and applied to `{_text(goal.apply)}`."


def _held_out(part: Node) -> str:
    match part:
        case Last(count=count):
            return f"the rows of the last {counted(count, 'period')} (in a plain table, the last {count} rows)"
        case Random(share=share):
            return f"a random {share * 100:g}% of the rows"
        case Groups(share=share):
            return f"a random {share * 100:g}% of the series"
    assert isinstance(part, Window)
    return f"those of {_span(part)}"


def _origins(rolling: Rolling) -> str:
    origins = f"origin from {_span(rolling.origins)}" if isinstance(rolling.origins, Window) else f"of {rolling.origins} origins"
    return f"at each {origins}, {counted(rolling.step, 'period')} apart"


def _span(window: Window) -> str:
    return f"{_text(window.first)} to {_text(window.last)}"
