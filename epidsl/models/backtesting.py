"""Fits a model to the past and forecasts from there. A goal's tests and a combinator's choices both go through here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.base import LEVELS, Forecast
from epidsl.forecasts.combining import stacked
from epidsl.forecasts.forms import Point
from epidsl.forecasts.scores import pinball
from epidsl.models.base import AnyModel, FailedFit, Forecaster, Regressor, Seeds
from epidsl.models.cache import FitCache
from epidsl.views.base import View
from epidsl.views.history import History
from epidsl.views.rows import Rows

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

REPEATS = 3
"""The most repeats of a fit on held-out rows."""
ORIGINS = 8
FOLDS = 5
_ROWS_FOR_ONE_FOLD = 500


def backtest(
    model: Forecaster[Any, Any], histories: Iterable[History], seeds: Seeds, refit: bool = True, ended: Array | None = None
) -> Iterator[tuple[State, Forecast]]:
    """The fit and the forecast at each origin. Without `refit`, the first fit serves them all. Costly fits are cached."""
    state = None
    for history in histories:
        if refit or state is None:
            state = model.fit(history, seeds)
        yield state, forecast_panel(model, state, history, ended)


def forecast_panel(model: Forecaster[Any, Any], state: State, history: History, ended: Array | None = None) -> Forecast:
    """`forecast` for a ragged panel: a series that stops before the origin is forecast from its own last value.

    Its forecast is for the steps after the history's origin, or where `ended` is true, after its own.
    """
    wanted = (history.last >= 0) & history.is_wanted
    behind = history.steps - 1 - history.last
    skipped = behind if ended is None else np.where(ended, 0, behind)
    parts = []
    for gap in np.unique(behind[wanted]).tolist():
        group = wanted & (behind == gap)
        earlier = history.until(history.steps - gap, history.horizon + int(skipped[group].max())) if gap else history
        forecast = model.forecast(state, earlier if group.all() else earlier.but(wanted=group))
        series, steps = np.flatnonzero(group), skipped[group, None] + np.arange(history.horizon)
        parts.append((series, forecast.select(series, steps)))
    return stacked(parts, history.series, history.horizon).finite()


def held_out_losses(model: AnyModel[Any, Any], view: View, seeds: Seeds, refit: bool, cache: FitCache) -> Float[Array, "S N"]:
    """The loss on each held-out row of a fit's own data, NaN where there is none. The rows depend on the view and seed alone."""
    seeds = seeds.at_most(REPEATS)

    def losses() -> Array:
        try:
            if isinstance(view, History):
                return _forecast_losses(model, view, seeds, refit)
            assert isinstance(view, Rows)
            return _row_losses(model, view, seeds)
        except FailedFit:
            return np.full((view.series, 1), np.nan)

    return cache.get_or_score(f"{model.node.digest} {view.digest} {seeds} {refit}", losses)


def training_views(view: View, seeds: Seeds, refit: bool) -> list[View]:
    """What each of the fits of `held_out_losses` sees."""
    if isinstance(view, History):
        return list(_earlier_histories(view)[: None if refit else 1])
    assert isinstance(view, Rows)
    return [training for training, _ in _folds(view, seeds)]


def comparable(losses: list[Array]) -> Float[Array, "M S"]:
    """Each model's mean loss over the rows that every model predicts, leaving out a model that predicts none."""
    table = np.stack(np.broadcast_arrays(*losses))
    takes_part = np.isfinite(table).any(axis=2, keepdims=True)
    shared = (np.isfinite(table) | ~takes_part).all(axis=0)
    return arrays.mean(np.where(shared, table, np.nan), 2)[..., 0]


def _earlier_histories(history: History) -> list[History]:
    """Up to `ORIGINS` origins in the newest quarter, spread over a season if there is room."""
    quarter = history.steps // 4
    horizon = max(1, min(history.horizon, quarter))
    held = max(horizon, min(quarter, max(ORIGINS + horizon - 1, history.period or 0)))
    if held >= history.steps:
        return []
    origins = np.unique(np.linspace(history.steps - held, history.steps - horizon, ORIGINS).round().astype(int))
    return [history.until(steps, horizon) for steps in origins.tolist()]


def _forecast_losses(model: Forecaster[Any, Any], history: History, seeds: Seeds, refit: bool) -> Array:
    """The weighted interval score, which for a point is its absolute error."""
    if not (histories := _earlier_histories(history)):
        raise FailedFit("it has too few values to hold any out")
    losses = []
    for earlier, (_, forecast) in zip(histories, backtest(model, histories, seeds, refit), strict=True):
        observed = history.target[:, earlier.steps : earlier.input_steps]
        levels = np.array([0.5]) if isinstance(forecast, Point) else LEVELS
        losses.append(2 * pinball(observed - forecast.quantiles(levels), levels).mean(axis=-1))
    return np.concatenate(losses, axis=1)


def _row_losses(model: Regressor[Any, Any], rows: Rows, seeds: Seeds) -> Array:
    """The Brier score, or the absolute error in standard deviations of each target."""
    std = arrays.or_one(arrays.deviation(rows.target, (0, 1)))
    losses = np.full(rows.target.shape[:2], np.nan)
    for training, held in _folds(rows, seeds):
        error = model.fitted_values(model.fit(training, seeds), rows) - rows.target
        loss = error**2 if rows.binary else np.abs(error) / std
        losses = np.where(held, arrays.mean(loss, 2)[..., 0], losses)
    return losses


def _folds(rows: Rows, seeds: Seeds) -> Iterator[tuple[Rows, Bool[Array, "S T"]]]:
    """Training rows with the mask of those held out: the goal's `validate` rows, else the newest fifth, else random folds."""
    rows, labelled = rows.refitting(False), np.isfinite(rows.target).any(axis=2)
    if rows.validation is not None and rows.validation.any():
        yield rows, rows.validation
    elif rows.ordered:
        newest = labelled & (np.cumsum(labelled, axis=1) > labelled.sum(axis=1, keepdims=True) * (1 - 1 / FOLDS))
        yield rows.hiding(newest), newest
    else:
        fold = np.full(labelled.shape, -1)
        fold[labelled] = np.random.default_rng(seeds.first(rows)).permutation(int(labelled.sum())) % FOLDS
        for number in range(1 if labelled.sum() > _ROWS_FOR_ONE_FOLD else FOLDS):
            yield rows.hiding(fold == number), fold == number
