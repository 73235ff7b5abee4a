"""What the goals that fit models check before fitting, and before they use saved models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from epidsl.calendars.base import Irregular
from epidsl.common import limits
from epidsl.common.diagnostics import Code, Span, fault, listing
from epidsl.goals.base import Context, Saved
from epidsl.language.ir.base import Node
from epidsl.language.ir.inputs import Season
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.transforms import Deseason
from epidsl.lowering.cost import Cost
from epidsl.lowering.estimating import cost_of
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.plan import Plan, PlannedFit
from epidsl.lowering.rows import RowData
from epidsl.lowering.sizing import inspect_model, tree_as_data
from epidsl.lowering.study import expressions
from epidsl.views.base import View


def checked_plan(data: ForecastData | RowData, fits: Iterable[PlannedFit], view: View, context: Context) -> Plan:
    """The plan of these fits, if they are within the limits and the models suit the data. `view` is the final fit's."""
    plan = Plan(fits=tuple(_within_the_limit(fits, data.goal.place)))
    nodes = {model.name: model.model for model in data.all_models}
    weights = {name: inspect_model(node, view, context.log) for name, node in nodes.items()}
    alike = Counter((fit.model, fit.role == "calibration", fit.repeats) for fit in plan.fits if fit.role != "inner")
    cost = sum((cost_of(nodes[name], view, repeats, count) for (name, _, repeats), count in alike.items()), Cost())
    models = {name: tree_as_data(data.study.trees[name], view) for name in nodes}
    return Plan(models, plan.fits, weights={name: count for name, count in weights.items() if count}, cost=cost)


def _within_the_limit(fits: Iterable[PlannedFit], place: Span | None) -> Iterator[PlannedFit]:
    """Stops at the row that passes the limit, since listing the rest could itself take long."""
    count, hint = 0, "lower `repeats`, the number of origins, or what `tune` lists"
    for fit in fits:
        count += fit.count
        limits.require_within(count, limits.FITS, "or more fits", place, hint)
        yield fit


def require_same_inputs(data: ForecastData | RowData, saved: Saved) -> None:
    for named in (named for named in data.all_models if named.name in saved):
        if (now := list(expressions([named.model]))) != (then := saved[named.name]["inputs"]):
            changed = listing(sorted(set(now) ^ set(then))) or "their order has changed"
            message = f"`{named.name}` was trained on other columns: {changed}"
            raise fault(Code.UNUSABLE_DATA, message, named.place, "give the new data the columns of the old")


def require_same_calendar(grid: PanelGrid, data: ForecastData | RowData, saved: Saved) -> None:
    then = next(iter(saved.values()))
    if grid.layout is None or then["ends"] is None:
        return
    calendar, place = grid.layout.calendar, data.goal.place_of("target")
    parts = [part for named in data.all_models for part in named.model.walk(Node, TableNode)]
    seasonal = data.goal.forecasts or any(isinstance(part, Season | Deseason) for part in parts)
    if seasonal and grid.layout.period != then["period"]:
        raise fault(Code.UNUSABLE_DATA, "the new data has another step or season than the models were trained on", place)
    counts_steps = any(named.model.traits().counts_steps for named in data.all_models)
    if counts_steps and isinstance(calendar, Irregular) and calendar.known[0] != then["ends"][0]:
        message = "under `step = none` the models count rows from the first, and the new data starts elsewhere"
        raise fault(Code.UNUSABLE_DATA, message, place, "give the whole series, or run the spec again")
