"""Each row's share of a metric, which is what a comparison tests. A lower loss is better."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.evaluation.metrics import Levels, log_interval_score, ranked_below, weighted_interval_score
from epidsl.evaluation.prediction_rows import PredictionRows

if TYPE_CHECKING:
    from jaxtyping import Bool

HIGHER_IS_BETTER = ("r2", "skill", "accuracy", "auc")


def row_losses(
    metric: str, predictions: PredictionRows, model: str, rows: Bool[Array, " N"], levels: Levels | None, threshold: float
) -> Array:
    """For the `rows` of a mask; NaN in a row that the metric leaves out."""
    answers = predictions.answers[model]
    observed, predicted = predictions.observed[rows], answers.predicted[rows]
    size = np.abs(predicted - observed)
    match metric:
        case "wis" | "relative_wis" | "log_wis":
            assert levels is not None
            score = log_interval_score if metric == "log_wis" else weighted_interval_score
            losses = score(observed, levels.pick(answers.given_quantiles[rows], levels.scored), levels.scored)
            return np.where(predictions.with_intervals()[rows], losses, np.nan)
        case "rmse" | "r2" | "brier":
            return size**2
        case "mape":
            return 100 * size / np.abs(observed)
        case "smape":
            total = np.abs(observed) + np.abs(predicted)
            return 200 * size / np.where(total > 0, total, 1)
        case "mase":
            assert predictions.scale is not None
            return size / np.where(predictions.scale[rows] > 0, predictions.scale[rows], np.nan)
        case "log_loss":
            return -np.log(np.maximum(1 - size, 1e-15))
        case "accuracy":
            return ((predicted >= threshold) != observed).astype(float)
        case "auc":
            return _auc_losses(observed, predicted, predictions.folds()[rows])
    return size


def _auc_losses(truth: Array, probability: Array, folds: Array) -> Array:
    """Losses whose mean is 1 - AUC, and whose variance is that of DeLong, DeLong and Clarke-Pearson (1988)."""
    wins, pairs = np.zeros((2, len(truth)))
    for fold in np.unique(folds):
        true, false = (folds == fold) & (truth == 1), (folds == fold) & (truth == 0)
        wins[true], pairs[true] = ranked_below(probability[true], probability[false]), false.sum()
        wins[false], pairs[false] = true.sum() - ranked_below(probability[false], probability[true]), true.sum()
    auc = wins.sum() / pairs.sum()
    # Each pair is counted from both of its rows.
    influence = (wins - auc * pairs) * 2 * len(truth) / pairs.sum()
    return 1 - auc - influence
