"""From rows of a design to fits: what can be fitted, why the rest cannot, and how sure each fit is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted, listing
from epidsl.common.states import State
from epidsl.models.glm.families import Binomial, Family, NegativeBinomial, Normal
from epidsl.models.glm.solving import Batch, solve
from epidsl.models.uncertainty import Uncertainty, regression_uncertainty, undetermined

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class Fit(State):
    kept: Array
    """The columns of the design that vary in the training rows, after the intercept's."""
    coefficients: Array
    """[P], with 0 for a column that is not `kept`."""
    spread: float
    independent: Uncertainty
    """If the model holds, and rows are independent given the inputs. Simulated forecasts draw from it."""
    uncertainty: Uncertainty
    """Allowing for autocorrelation, where the rows are in time and the fit is `reported`."""
    rows: int
    highest: float
    """Of the training targets."""
    log_likelihood: float
    without_lags: bool = False
    """The series could not be fitted with its automatic lags, and was fitted without them."""


def fit_each(
    family: Family,
    names: Sequence[str],
    x: Float[Array, "G N P"],
    y: Float[Array, "G N"],
    exposure: Float[Array, "G N"],
    moments: Int[Array, "N 2"] | None,
) -> list[Fit | str]:
    """Each of G fits, or why it failed. Column 0 is the intercept's, and rows with a missing value are left out."""
    used = np.isfinite(y) & np.isfinite(exposure) & np.isfinite(x).all(axis=2)
    # Nobody at risk and no case says nothing.
    used &= ~((exposure == 0) & (y == 0))
    x = np.where(used[..., None], x, np.nan)
    centre, std = np.nan_to_num(arrays.mean(x, 1)), np.nan_to_num(arrays.deviation(x, 1))
    centre[..., 0], std[..., 0] = 0, 1
    gain = (std > 0) / arrays.or_one(std)
    batch = Batch(np.nan_to_num((x - centre) * gain), np.where(used, y, 0), np.where(used, exposure, 1), used)
    reasons = [_obstacle(family, names, batch.only(np.array(fit)), gain[fit, 0] > 0) for fit in range(len(y))]
    fits: list[Fit | str] = list(reasons)
    if solvable := [fit for fit, reason in enumerate(reasons) if not reason]:
        solution = solve(family, batch.only(np.array(solvable)))
        for fit, scaled, spread, step in zip(solvable, solution.coefficients, solution.spread, solution.last_step, strict=True):
            if step.any():
                fits[fit] = _unsettled(family, names, batch.only(np.array(fit)), step)
                continue
            unscaling = np.diag(gain[fit, 0])
            unscaling[0] -= centre[fit, 0] * gain[fit, 0]
            fits[fit] = _finished(family, batch.only(np.array(fit)), scaled, float(spread), unscaling, moments)
    return fits


def _obstacle(family: Family, names: Sequence[str], one: Batch, varies: Array) -> str:
    """What keeps one fit's rows from being fitted, or nothing."""
    y, exposure, columns = one.y[one.used], one.exposure[one.used], np.flatnonzero(varies)
    if len(y) <= len(columns):
        return f"it has {counted(len(y), 'complete row')} for {counted(len(columns), 'coefficient')}"
    if (exposure <= 0).any():
        return f"its {'`trials`' if isinstance(family, Binomial) else '`offset`'} must be above 0 (an offset is logged for you)"
    if not family.allows(y, exposure).all():
        return f"it needs {family.needs}"
    if not (isinstance(family, Normal) or y.any()):
        return "its target is 0 in every training row"
    if isinstance(family, Binomial) and (y == exposure).all():
        return "its training rows are all of one class"
    if (tied := undetermined(one.x[:, columns])).any():
        return f"{_named(names, columns[tied])} are collinear: one is an exact linear function of the rest, so remove one"
    return ""


def _unsettled(family: Family, names: Sequence[str], one: Batch, step: Array) -> str:
    """Under separation the likelihood rises for ever, along a direction that moves only rows at the edge of what is possible."""
    change = (one.x @ step)[one.used]
    y, moving = one.y[one.used], np.abs(change) > 1e-3 * np.abs(change).max()
    at_edge = np.where(change < 0, y == 0, isinstance(family, Binomial) & (y == one.exposure[one.used]))
    if not (np.isfinite(step).all() and at_edge[moving].all()):
        return "its likelihood did not settle on a maximum"
    inputs = _named(names, 1 + np.flatnonzero(np.abs(step[1:]) > 0.05 * np.abs(step[1:]).max(initial=0)))
    rows = "of one class" if isinstance(family, Binomial) else "with a count of 0"
    cure = "remove the input, or merge rare categories"
    return f"separation: rows {rows} are perfectly separated from the others by {inputs}, so no estimate is finite; {cure}"


def _named(names: Sequence[str], columns: Array) -> str:
    return listing(f"`{names[column]}`" for column in columns)


@np.errstate(divide="ignore", invalid="ignore")
def _finished(family: Family, one: Batch, scaled: Array, spread: float, unscaling: Array, moments: Array | None) -> Fit:
    kept = np.flatnonzero(unscaling.diagonal())
    x, y, exposure = one.x[one.used][:, kept], one.y[one.used], one.exposure[one.used]
    mean = family.mean(x @ scaled[kept], exposure)
    deviation = np.sqrt(family.variance(mean, exposure, np.array(spread)))
    weighted, residuals = x * (family.slope(mean, exposure) / deviation)[:, None], (y - mean) / deviation
    if not isinstance(family, NegativeBinomial):
        spread = float(residuals @ residuals / (len(y) - len(kept))) if family.estimates_dispersion else 1.0
    dispersion = None if family.estimates_dispersion else 1.0
    independent = regression_uncertainty(weighted, residuals, None, dispersion)
    in_time = independent if moments is None else regression_uncertainty(weighted, residuals, moments[one.used], dispersion)
    return Fit(
        kept=kept,
        coefficients=unscaling @ scaled,
        spread=spread,
        independent=independent.mapped(unscaling[:, kept]),
        uncertainty=in_time.mapped(unscaling[:, kept]),
        rows=len(y),
        highest=float(y.max()),
        log_likelihood=family.log_likelihood(y, mean, exposure, spread),
    )
