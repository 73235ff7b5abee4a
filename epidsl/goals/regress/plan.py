"""Plans a goal that predicts rows: a fit for each split of the test, and the final one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from epidsl.common.diagnostics import Code, fault, listing
from epidsl.goals.base import Context, Lowered
from epidsl.goals.modelling.checks import checked_plan
from epidsl.language.ir.base import Node
from epidsl.language.ir.goals import Groups, RowGoal
from epidsl.language.ir.inputs import Season, Trend
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.models import Lags, Learner, Lstm, Naive
from epidsl.language.ir.transforms import Ago, Deseason, Diff
from epidsl.lowering.fits import planned_fits, training_range
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.plan import PlannedFit, Role, Split
from epidsl.lowering.rows import RowData
from epidsl.models.traits import settled

LAST_VALUE = "last_value"
"""The kernel of `naive`. It reads the targets of earlier rows, which no other fit may, so the goal works it out itself."""
VALIDATION = "to be scored on the `validate` rows"


def lower(goal: RowGoal, context: Context) -> Lowered[RowGoal, RowData]:
    return lower_rows(RowData(goal, context.tables), context)


def lower_rows(data: RowData, context: Context) -> Lowered[RowGoal, RowData]:
    goal = data.goal
    if not data.labelled.any():
        raise fault(Code.UNUSABLE_DATA, "no row has a value of the target", goal.place_of("target"), "check the table's filters")
    tests, applied = data.tests, data.applied()
    if applied:
        data.view_of(applied)
    elif goal.apply:
        context.record.add(
            Code.DATA_WARNING, "`apply` has no rows to predict", goal.place_of("apply"), "check the table's filters"
        )
    require_transferable(data, applied, data.grid.keys)
    if data.order and not data.grid.layout and goal.test == "auto":
        columns = listing(f"`{name}`" for name in data.order.columns)
        message = f"the rows have an order in time, by {columns}, so the newest are held out for the test"
        context.record.add(Code.FIT_NOTE, message, goal.place)
    return Lowered(goal, data, checked_plan(data, _fits(data, tests), data.view(data.final), context))


def _fits(data: RowData, tests: Sequence[Split]) -> Iterator[PlannedFit]:
    goal, splits = data.goal, [*tests, data.final]
    for model in data.entrants:
        for split in splits:
            role: Role = "final" if split is data.final else "test"
            if isinstance(model.model, Naive):
                series = len(data.grid.keys)
                yield PlannedFit(model.name, role, *training_range(split, data.grid), series, 1, LAST_VALUE, series, split)
                continue
            fit, *inner = planned_fits(model, role, split, data.grid, goal.repeats)
            yield from (fit, *inner)
            if goal.validate_ is not None and split is splits[0]:
                yield replace(fit, role="inner", purpose=VALIDATION)


def require_transferable(data: RowData, applied: PanelGrid | None, trained: Sequence[str]) -> None:
    new = sorted(set(applied.keys) - set(trained)) if applied else []
    for model in (model for entrant in data.entrants for model in settled(entrant.model) if isinstance(model, Learner)):
        if (
            len(trained) > 1
            and not model.pooled(data.goal.task)
            and (new or isinstance(data.goal.test, Groups) or isinstance(data.goal.validate_, Groups))
        ):
            message = "this model is fitted to each series by itself, so it cannot predict a series that it was not trained on"
            raise fault(Code.WRONG_GOAL, message, model.place, "add `pool = true`")
    if applied:
        _require_like_time(data, applied)


def _require_like_time(data: RowData, applied: PanelGrid) -> None:
    ours, theirs, place = data.grid.layout, applied.layout, data.goal.place_of("apply")
    for part in (part for entrant in data.entrants for part in entrant.model.walk(Node, TableNode)):
        dated = isinstance(part, Trend | Season | Deseason)
        looks_back = isinstance(part, Lstm | Diff | Ago) or (isinstance(part, Lags) and part.steps)
        if not theirs and (dated or (ours and looks_back)):
            message = "a model reads the time or earlier rows, so the rows that it is trained on and predicts must be series"
            raise fault(Code.NOT_A_SERIES, message, place, "add `|> series(time = ..)` to each table")
        if dated and ours and theirs and ours.calendar.length != theirs.calendar.length:
            message = f"`{part.op}` was fitted to a series with another step than the rows to predict"
            raise fault(Code.BAD_TIME, message, place, "give both tables the same step, as with `resample`")
