"""Scores. An undefined one is NaN, and comes with its reason."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.evaluation.prediction_rows import Answers, PredictionRows

if TYPE_CHECKING:
    from jaxtyping import Float, Int

COVERAGES = {"coverage80": (0.1, 0.9), "coverage95": (0.025, 0.975)}


@dataclass(frozen=True)
class Score:
    metric: str
    value: float
    rows: int
    reason: str = ""
    """Why it is undefined."""


@dataclass(frozen=True)
class Levels:
    computed: Float[Array, " Q"]
    reported: Array
    scored: Array
    """The reported ones, or with an export, those that the hub is sent."""

    def pick(self, quantiles: Array, levels: Array) -> Array:
        return quantiles[..., np.searchsorted(self.computed, levels)]


def weighted_interval_score(observed: Float[Array, " N"], quantiles: Array, levels: Array) -> Float[Array, " N"]:
    """Twice the mean pinball loss, for each row: the quantile form of WIS (Bracher, Ray, Gneiting and Reich 2021)."""
    if not len(levels):
        return np.full(len(observed), np.nan)
    errors = (observed - quantile for quantile in quantiles.T)
    total = np.zeros(len(observed))
    for error, level in zip(errors, levels, strict=True):
        total += error * (level - (error < 0))
    return 2 / len(levels) * total


def ranked_below(values: Array, others: Array) -> Array:
    """For each value, how many of the others lie below it, with ties counting half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / 2


def _area_under_roc(truth: Float[Array, " N"], probability: Float[Array, " N"], folds: Int[Array, " N"]) -> Score:
    """The chance that a true row scores above a false one of its own fold.

    Across folds even a constant would rank rows: the fold that took more of the true rows was trained on fewer.
    """
    wins = pairs = 0.0
    for fold in np.unique(folds):
        true, false = (probability[(folds == fold) & (truth == label)] for label in (1, 0))
        wins, pairs = wins + ranked_below(true, false).sum(), pairs + len(true) * len(false)
    reason = "no fold holds both classes" if np.ptp(truth) else "these rows are all of one class"
    return _ratio("auc", wins, pairs, len(truth), reason)


def _ratio(metric: str, above: float, below: float, rows: int, reason: str, from_one: bool = False) -> Score:
    if not below > 0:
        return Score(metric, np.nan, rows, reason)
    return Score(metric, float(1 - above / below if from_one else above / below), rows)


def point_scores(
    observed: Float[Array, " N"], predicted: Float[Array, " N"], baseline: Array, scale: Float[Array, " N"] | None = None
) -> Iterator[Score]:
    size, rows = np.abs(predicted - observed), len(observed)
    yield Score("mae", float(size.mean()), rows)
    yield Score("rmse", float(np.sqrt(np.mean(size**2))), rows)
    if observed.all():
        yield Score("mape", float(100 * np.mean(size / np.abs(observed))), rows)
    else:
        yield Score("mape", np.nan, rows, "an observed value is zero")
    total = np.abs(observed) + np.abs(predicted)
    yield Score("smape", float(200 * np.mean(size / np.where(total > 0, total, 1))), rows)
    if scale is not None:
        usable = scale > 0
        yield _ratio(
            "mase", np.sum(size[usable] / scale[usable]), usable.sum(), int(usable.sum()), "the training values never change"
        )
    variation = np.sum((observed - observed.mean()) ** 2) if np.ptp(observed) else 0
    yield _ratio("r2", np.sum(size**2), variation, rows, "the observed values are all the same", from_one=True)
    yield _ratio(
        "skill", size.sum(), np.abs(baseline - observed).sum(), rows, "the baseline has no error to compare with", from_one=True
    )


def class_scores(
    observed: Float[Array, " N"], probability: Float[Array, " N"], threshold: float, folds: Int[Array, " N"]
) -> Iterator[Score]:
    rows, true, flagged = len(observed), observed == 1, probability >= threshold
    for metric, right, among, reason in (
        ("sensitivity", flagged, true, "none of these rows is true"),
        ("specificity", ~flagged, ~true, "none of these rows is false"),
        ("ppv", true, flagged, "a model flags no row"),
    ):
        yield _ratio(metric, right[among].sum(), among.sum(), int(among.sum()), reason)
    yield Score("accuracy", float(np.mean(flagged == true)), rows)
    yield _area_under_roc(observed, probability, folds)
    yield Score("brier", float(np.mean((probability - observed) ** 2)), rows)
    yield Score("log_loss", float(-np.log(np.maximum(np.where(observed == 1, probability, 1 - probability), 1e-15)).mean()), rows)


def interval_scores(predictions: PredictionRows, answers: Answers, baseline: Answers, levels: Levels) -> Iterator[Score]:
    """Over the rows where every model that has intervals has one."""
    rows = predictions.scored(0) & predictions.with_intervals() & np.isfinite(answers.given_quantiles).all(axis=1)
    observed, count = predictions.observed[rows], int(rows.sum())
    if not count or not len(levels.scored):
        reason = (
            "too few errors were known at the test's origins to size intervals" if len(levels.scored) else "`quantiles` is empty"
        )
        yield from (Score(metric, np.nan, 0, reason) for metric in ("wis", "relative_wis", *COVERAGES))
        return
    own, yardstick = (
        weighted_interval_score(observed, levels.pick(a.given_quantiles[rows], levels.scored), levels.scored)
        for a in (answers, baseline)
    )
    yield Score("wis", float(own.mean()), count)
    yield _ratio("relative_wis", own.sum(), yardstick.sum(), count, "the baseline has no interval score to compare with")
    for metric, ends in COVERAGES.items():
        low, high = levels.pick(answers.given_quantiles[rows], np.array(ends)).T
        yield Score(metric, float(np.mean((low <= observed) & (observed <= high))), count)
