"""Predicts with and without the change, under the same draws of the model's parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, fault
from epidsl.forecasts.base import median_over_seeds
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.modelling.fitted import Fitted
from epidsl.goals.scenario.findings import findings, out_of_range
from epidsl.goals.scenario.plan import MEASURES, Question
from epidsl.language.ir.scenario import Scenario
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.study import expressions
from epidsl.models.backtesting import forecast_panel
from epidsl.models.traits import settled
from epidsl.views.base import View
from epidsl.views.history import History
from epidsl.views.rows import Rows

if TYPE_CHECKING:
    from jaxtyping import Float

_MOST_DRAWS, _LEAST_DRAWS = 4000, 100
_DRAWN_VALUES = 2 * 10**7
"""The predictions times their draws. Many rows get fewer draws, to bound the memory."""


def run(lowered: Lowered[Scenario, Question], context: Context) -> GoalResult:
    goal, question = lowered.goal, lowered.data
    fitted = context.results[goal.model.goal].fitted[goal.model.model]
    if fitted.state is None:
        message = f"`{goal.model.model}` has no final fit to change the inputs of"
        raise fault(Code.FAILED_FIT, message, goal.place_of("model"), f"see the warnings of `{goal.model.goal}`")
    draws, no_interval = _draws(fitted, question)
    baseline, changed = (_means(fitted, question, view, draws) for view in (question.before, question.after))
    if draws and len(baseline) == 1:
        no_interval = "its fit gives no measure of how sure its parameters are"
    usable = question.wanted[..., None] & np.isfinite(baseline[0]) & np.isfinite(changed[0])
    if not usable.any():
        message = f"`{goal.model.model}` predicts no row both with and without the change"
        raise fault(Code.UNUSABLE_DATA, message, goal.place_of("change"), "check that the change leaves no input missing")
    if lost := int((question.wanted & ~usable.all(axis=2)).sum()):
        message = f"{lost:,} of {question.wanted.sum():,} rows are left out, since the model has no prediction for them"
        context.log.add(Code.FIT_WARNING, message, goal.place)
    tables = _tables(question, np.where(usable, baseline, 0), np.where(usable, changed, 0), usable)
    cautions = out_of_range(fitted, question)
    for caution in cautions:
        context.log.add(Code.FIT_WARNING, caution, goal.place_of("change"), "no data there shows whether the model holds")
    keys = tuple(map(str, question.data.grid.key_frame.columns))
    return GoalResult(goal, tables, findings(goal, fitted, tables, no_interval, cautions), keys=keys)


def _draws(fitted: Fitted, question: Question) -> tuple[int, str]:
    """How many draws to ask the model for, or none and the reason."""
    for model in (model for model in settled(fitted.node) if not model.members() and not model.draws_means):
        traits = model.traits()
        if expressions([model]).keys() & question.moved or traits.random or traits.gives != "point":
            return 0, f"`{model.op}` gives no measure of how sure its parameters are"
    if not any(model.draws_means for model in fitted.node.family()):
        return 0, "the model gives no measure of how sure its parameters are"
    predictions = question.steps.size * len(fitted.view.targets)
    if predictions * _LEAST_DRAWS > 2 * _DRAWN_VALUES:
        return 0, f"there are over {2 * _DRAWN_VALUES // _LEAST_DRAWS:,} predictions to draw it for"
    return int(np.clip(_DRAWN_VALUES // predictions, _LEAST_DRAWS, _MOST_DRAWS)), ""


def _means(fitted: Fitted, question: Question, view: View, draws: int) -> Float[Array, "R S N K"]:
    """The fit's own predictions, and after them any draws. Like the goal's, they keep to the target's floor."""
    assert fitted.state is not None
    if isinstance(view, Rows):
        repeats = np.asarray(fitted.model.predict(fitted.state, view.but(draws=draws, others=fitted.view.others)))
        return np.maximum(repeats if draws else median_over_seeds(repeats)[None], fitted.floor)
    assert isinstance(fitted.view, History) and isinstance(question.data, ForecastData)
    # The fit's own history may hold corrected values of the target.
    history = fitted.view.but(inputs=view.inputs, categories=view.categories, draws=draws)
    forecast = forecast_panel(fitted.model, fitted.state, history, question.data.ended)
    means = forecast.median_of_each_repeat() if draws else forecast.mean()[None]
    return np.maximum(means, fitted.floor[: history.series, None])[..., None]


def _tables(question: Question, baseline: Array, changed: Array, usable: Array) -> dict[str, pd.DataFrame]:
    grid, targets = question.data.grid, np.array(question.before.targets)

    def table(series: Array, target: Array, times: dict[str, pd.Series], before: Array, after: Array) -> pd.DataFrame:
        labels = grid.key_frame.take(series).reset_index(drop=True)
        labels = labels.assign(target=targets[target]) if len(targets) > 1 else labels
        return labels.assign(**times, **_measures(before, after))

    series, place, target = np.nonzero(usable)
    times = {"time" if grid.layout else "row": grid.times(question.steps[series, place])}
    summed = usable.any(axis=1)
    whose, of_target = np.nonzero(summed)
    return {
        "differences": table(series, target, times, baseline[:, usable], changed[:, usable]),
        "totals": table(whose, of_target, {}, baseline.sum(axis=2)[:, summed], changed.sum(axis=2)[:, summed]),
    }


def _measures(baseline: Float[Array, "R N"], changed: Float[Array, "R N"]) -> dict[str, Array]:
    difference = changed - baseline
    drawn = len(difference) > 1
    lower, upper = np.quantile(difference[1:], [0.025, 0.975], axis=0) if drawn else np.full((2, difference.shape[1]), np.nan)
    return dict(zip(MEASURES, (baseline[0], changed[0], difference[0], lower, upper), strict=True))
