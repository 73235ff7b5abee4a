"""Whether a pretrained model may have been trained on the values that test it."""

from __future__ import annotations

import numpy as np

from epidsl.evaluation.prediction_rows import PredictionRows
from epidsl.language.ir.chronos import Chronos
from epidsl.language.ir.kinds import ModelNode, TableNode


def may_have_seen(model: ModelNode, predictions: PredictionRows) -> bool:
    """True unless the whole test is known to be dated after the release of each pretrained part of the model."""
    releases = [part.released for part in model.walk(Chronos, TableNode)]
    grid = predictions.grid
    if not releases or grid.layout is None:
        return False
    calendar = grid.layout.calendar
    first = calendar.times([grid.start + int(predictions.step.min())])[0]
    if calendar.dated:
        return any(released is None or first <= np.datetime64(released) for released in releases)
    return not calendar.years or any(released is None or first <= released.year for released in releases)
