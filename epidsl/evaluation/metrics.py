"""Scores. An undefined one is NaN, and comes with its reason."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.evaluation.prediction_rows import Answers, PredictionRows

if TYPE_CHECKING:
    from jaxtyping import Float, Int

COVERAGES = {"coverage50": (0.25, 0.75), "coverage80": (0.1, 0.9), "coverage95": (0.025, 0.975)}
WIS_PARTS = ("wis_spread", "wis_over", "wis_under")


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

    @classmethod
    def of(cls, reported: Sequence[float], scored: Sequence[float]) -> Levels:
        """With the median and the ends of each interval whose coverage is scored."""
        shown = np.union1d(reported, scored)
        return cls(np.union1d(np.append(shown, 0.5), list(COVERAGES.values())), shown, np.unique(np.array(scored, float)))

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


def log_interval_score(observed: Float[Array, " N"], quantiles: Array, levels: Array) -> Float[Array, " N"]:
    """WIS on log(1 + y), where small and large series count alike (Bosse and others 2023). A negative value counts as 0."""
    return weighted_interval_score(np.log1p(np.maximum(observed, 0)), np.log1p(np.maximum(quantiles, 0)), levels)


def interval_score_parts(
    observed: Float[Array, " N"], median: Float[Array, " N"], quantiles: Array, levels: Array
) -> dict[str, Float[Array, " N"]]:
    """Each row's WIS in three parts that add up to it.

    The spread is the score if the median had come true. The rest is the penalty for lying over the observed value, or under it.
    For levels in symmetric pairs, these are the dispersion, overprediction and underprediction of Bracher and others.
    """
    spread = weighted_interval_score(median, quantiles, levels)
    penalty = weighted_interval_score(observed, quantiles, levels) - spread
    return dict(zip(WIS_PARTS, (spread, penalty * (median > observed), penalty * (median < observed)), strict=True))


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


def interval_scores(
    predictions: PredictionRows, answers: Answers, baseline: Answers, levels: Levels, target: int = 0
) -> Iterator[Score]:
    """Over the rows where every model that has intervals has one."""
    rows = predictions.scored(target) & predictions.with_intervals() & np.isfinite(answers.given_quantiles).all(axis=1)
    observed, count = predictions.observed[rows], int(rows.sum())
    if not count or not len(levels.scored):
        reason = (
            "too few errors were known at the test's origins to size intervals" if len(levels.scored) else "`quantiles` is empty"
        )
        yield from (Score(metric, np.nan, 0, reason) for metric in ("wis", "relative_wis", "log_wis", *WIS_PARTS, *COVERAGES))
        return
    own, yardstick = (
        weighted_interval_score(observed, levels.pick(a.given_quantiles[rows], levels.scored), levels.scored)
        for a in (answers, baseline)
    )
    yield Score("wis", float(own.mean()), count)
    yield _ratio("relative_wis", own.sum(), yardstick.sum(), count, "the baseline has no interval score to compare with")
    given = answers.given_quantiles[rows]
    quantiles, median = levels.pick(given, levels.scored), levels.pick(given, np.array(0.5))
    if (observed < 0).any() and not arrays.is_nonnegative(observed[None], 1).all():
        yield Score("log_wis", np.nan, count, "the observed values run below zero")
    else:
        yield Score("log_wis", float(log_interval_score(observed, quantiles, levels.scored).mean()), count)
    for metric, part in interval_score_parts(observed, median, quantiles, levels.scored).items():
        yield Score(metric, float(part.mean()), count)
    for metric, ends in COVERAGES.items():
        low, high = levels.pick(given, np.array(ends)).T
        yield Score(metric, float(np.mean((low <= observed) & (observed <= high))), count)
