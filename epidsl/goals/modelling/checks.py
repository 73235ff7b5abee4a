"""What the goals that fit models check before fitting, and before they use saved models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from epidsl.calendars.base import Irregular
from epidsl.common import limits
from epidsl.common.diagnostics import Code, fault, listing
from epidsl.goals.base import Context, Saved
from epidsl.language.ir.base import Node
from epidsl.language.ir.inputs import Season, Trend
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.models import Grey
from epidsl.language.ir.printing import to_text
from epidsl.language.ir.transforms import Ago, Deseason
from epidsl.language.ir.warp import Warp
from epidsl.lowering.cost import Cost
from epidsl.lowering.estimating import cost_of
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.grid import PanelGrid
from epidsl.lowering.plan import Plan, PlannedFit
from epidsl.lowering.rows import RowData
from epidsl.lowering.sizing import inspect_model
from epidsl.lowering.study import expressions
from epidsl.views.base import View


def checked_plan(data: ForecastData | RowData, fits: Iterable[PlannedFit], view: View, context: Context) -> Plan:
    """The plan of these fits, if they are within the limits and the models suit the data. `view` is the final fit's."""
    goal, plan = data.goal, Plan(fits=tuple(fits))
    hint = "lower `repeats`, the number of origins, or what `tune` lists"
    limits.require_within(plan.fit_count, limits.FITS, "fits", goal.place, hint)
    nodes = {model.name: model.model for model in data.entrants}
    weights = {name: inspect_model(node, view, context.record) for name, node in nodes.items()}
    alike = Counter((fit.model, fit.role == "calibration", fit.repeats) for fit in plan.fits if fit.role != "inner")
    cost = sum((cost_of(nodes[name], view, repeats, count) for (name, _, repeats), count in alike.items()), Cost())
    models = {name: to_text(node) for name, node in nodes.items()}
    return Plan(models, plan.fits, weights={name: count for name, count in weights.items() if count}, cost=cost)


def require_same_inputs(data: ForecastData | RowData, saved: Saved) -> None:
    for entrant in (entrant for entrant in data.entrants if entrant.name in saved):
        if (now := list(expressions([entrant.model]))) != (then := saved[entrant.name]["inputs"]):
            changed = listing(sorted(set(now) ^ set(then))) or "their order has changed"
            message = f"`{entrant.name}` was trained on other columns: {changed}"
            raise fault(Code.UNUSABLE_DATA, message, entrant.place, "give the new data the columns of the old")


def require_same_calendar(grid: PanelGrid, data: ForecastData | RowData, saved: Saved) -> None:
    then = next(iter(saved.values()))
    if grid.layout is None or then["ends"] is None:
        return
    calendar, place = grid.layout.calendar, data.goal.place_of("target")
    parts = [part for entrant in data.entrants for part in entrant.model.walk(Node, TableNode)]
    seasonal = data.goal.forecasts or any(isinstance(part, Season | Deseason) for part in parts)
    if seasonal and grid.layout.period != then["period"]:
        raise fault(Code.UNUSABLE_DATA, "the new data has another step or season than the models were trained on", place)
    counts_steps = any(isinstance(part, Grey | Warp | Trend | Season | Deseason | Ago) for part in parts)
    if counts_steps and isinstance(calendar, Irregular) and calendar.known[0] != then["ends"][0]:
        message = "under `step = none` the models count rows from the first, and the new data starts elsewhere"
        raise fault(Code.UNUSABLE_DATA, message, place, "give the whole series, or run the spec again")
