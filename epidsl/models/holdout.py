"""Scores a model on held-out rows of a fit's own training data, for `tune` and for ensemble weights."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.models.base import LEVELS, FailedFit, Model, Seeds
from epidsl.models.combining import forecast_all, median_over_seeds
from epidsl.views.base import View

REPEATS = 3
ORIGINS = 8
FOLDS = 5
_ROWS_FOR_ONE_FOLD = 500


def held_out_losses(model: Model, view: View, draws: Seeds, refit: bool) -> Array:
    """[S, rows]: the loss on each held-out row, NaN where there is none. The rows depend on the view and the seed alone.

    A costly model is fitted once and forecasts from each later origin; a cheap one is `refit` at each.
    """
    try:
        if view.task == "forecast":
            return _backtest(model, view, draws.at_most(REPEATS), refit)
        return _cross_validate(model, view.but(refit=False), draws.at_most(REPEATS))
    except FailedFit:
        return np.full((view.series, 1), np.nan)


def comparable(losses: list[Array]) -> Array:
    """[models, S]: mean losses over the rows that every model predicts, leaving out a model that predicts none."""
    table = np.stack(np.broadcast_arrays(*losses))
    takes_part = np.isfinite(table).any(axis=2, keepdims=True)
    shared = (np.isfinite(table) | ~takes_part).all(axis=0)
    return arrays.mean(np.where(shared, table, np.nan), 2)[..., 0]


def _backtest(model: Model, view: View, draws: Seeds, refit: bool) -> Array:
    horizon = max(1, min(view.horizon, view.steps // 4))
    held = max(horizon, min(view.steps // 4, max(ORIGINS + horizon - 1, view.period or 0)))
    if held >= view.steps:
        raise FailedFit("it has too few values to hold any out")
    losses, state = [], None
    for steps in np.unique(np.linspace(view.steps - held, view.steps - horizon, ORIGINS).round().astype(int)).tolist():
        earlier = view.until(steps, horizon)
        state = model.fit(earlier, draws) if refit or state is None else state
        error = view.target[:, steps : steps + horizon] - median_over_seeds(forecast_all(model, state, earlier))
        level = LEVELS if error.shape[-1] > 1 else 0.5
        losses.append(2 * np.maximum(level * error, (level - 1) * error).mean(axis=-1))
    return np.concatenate(losses, axis=1)


def _cross_validate(model: Model, view: View, draws: Seeds) -> Array:
    spread = arrays.or_one(arrays.deviation(view.target, (0, 1)))
    losses = np.full(view.target.shape[:2], np.nan)
    for held in _folds(view, draws):
        state = model.fit(view if held is view.validation else view.hiding(held), draws)
        error = median_over_seeds(model.predict(state, view.blind())) - view.target
        loss = error**2 if view.task == "classify" else np.abs(error) / spread
        losses = np.where(held, arrays.mean(loss, 2)[..., 0], losses)
    return losses


def _folds(view: View, draws: Seeds) -> Iterator[Array]:
    rows = np.isfinite(view.target).any(axis=2)
    if view.validation is not None and view.validation.any():
        yield view.validation
    elif view.ordered:
        yield rows & (np.cumsum(rows, axis=1) > rows.sum(axis=1, keepdims=True) * (1 - 1 / FOLDS))
    else:
        fold = np.full(rows.shape, -1)
        fold[rows] = np.random.default_rng(draws.first(view)).permutation(int(rows.sum())) % FOLDS
        yield from (fold == number for number in range(1 if rows.sum() > _ROWS_FOR_ONE_FOLD else FOLDS))


def training_views(view, seeds, refit):  # noqa: ANN001, ANN201
    if view.task != "forecast":
        view = view.but(refit=False)
        return [view if held is view.validation else view.hiding(held) for held in _folds(view, seeds)]
    horizon = max(1, min(view.horizon, view.steps // 4))
    held = max(horizon, min(view.steps // 4, max(ORIGINS + horizon - 1, view.period or 0)))
    origins = np.unique(np.linspace(view.steps - held, view.steps - horizon, ORIGINS).round().astype(int)).tolist()
    return [] if held >= view.steps else [view.until(steps, horizon) for steps in origins[: None if refit else 1]]
