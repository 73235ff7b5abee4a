"""Intervals for predictions of rows, from errors on held-out rows: split conformal prediction (Lei and others 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.distribution import Distribution, Possible
from epidsl.forecasts.error_quantiles import error_quantiles
from epidsl.forecasts.forms import Quantiles

if TYPE_CHECKING:
    from jaxtyping import Float

_POWERS = (0.0, 0.5, 1.0)
"""Errors that are alike in all rows, that grow as those of counts do, and that are in proportion to the prediction."""
_EVIDENCE_FOR_GROWTH = 2.0
"""The gain in log-likelihood from which errors are taken to grow with the prediction."""


class RowCalibration(State):
    """For one target, each quantile is the prediction plus its width times (prediction + offset) to the power."""

    levels: Array
    widths: Array
    power: float
    offset: float
    whole: bool

    @classmethod
    def fit(cls, observed: Float[Array, " N"], predicted: Float[Array, " N"], trained_on: Array, levels: Array) -> Self:
        """From held-out rows. `trained_on` holds all the values of the target that the fit saw."""
        known, seen = np.isfinite(observed - predicted), trained_on[np.isfinite(trained_on)][None]
        errors, predicted = (observed - predicted)[known], predicted[known]
        # It keeps a prediction of 0 from having no spread.
        offset = 0.05 * float(arrays.mean(seen, 1).item()) if seen.size and arrays.is_nonnegative(seen, 1).all() else 0.0
        sizes = np.maximum(predicted, 0) + offset
        power = _likeliest_power(errors, sizes) if offset > 0 and errors.any() else 0.0
        widths = error_quantiles((errors / sizes**power)[:, None], levels)
        return cls(levels=levels, widths=widths, power=power, offset=offset, whole=bool(arrays.is_whole(seen, 1).all()))

    def distribution(self, predicted: Float[Array, " N"], low: float) -> Distribution:
        """With each row as a series of one horizon."""
        unit = (np.maximum(predicted, 0) + self.offset) ** self.power
        table = Quantiles((predicted[:, None] + unit[:, None] * self.widths)[:, None], self.levels)
        return Distribution(table, Possible(np.full(len(predicted), low), np.inf, np.full(len(predicted), self.whole)))


def _likeliest_power(errors: Float[Array, " N"], sizes: Float[Array, " N"]) -> float:
    """By the profile log-likelihood of Laplace errors whose scale is in proportion to `sizes` to the power."""

    def support(power: float) -> float:
        scale = sizes**power
        likelihood = -np.log(scale).sum() - len(errors) * np.log(np.mean(np.abs(errors) / scale))
        return float(likelihood - (_EVIDENCE_FOR_GROWTH if power else 0))

    return max(_POWERS, key=support)
