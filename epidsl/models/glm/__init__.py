"""The generalized linear model. Its forecasts are simulated, so that each step's chance feeds into the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.common.diagnostics import listing
from epidsl.common.states import State
from epidsl.forecasts.forms import Paths, Point
from epidsl.language.ir.glm import Glm
from epidsl.models.base import AnyModel, FailedFit, Innovations, Seeds, unless_exact
from epidsl.models.glm.design import Design
from epidsl.models.glm.families import FAMILIES, Family, NegativeBinomial, Normal, Poisson
from epidsl.models.glm.fitting import Fit, fit_each
from epidsl.models.summary import Parameter, Role, Summary
from epidsl.models.uncertainty import seed_of
from epidsl.views.base import View
from epidsl.views.history import History
from epidsl.views.rows import Rows

if TYPE_CHECKING:
    from jaxtyping import Float

PATHS = 1000
_BATCH_CELLS = 200_000
"""Series are solved together until their design has this many values, which keeps it in the processor's cache."""


class GlmState(State):
    fits: list[Fit | str]
    """A fit, or why there is none: for each series of a forecast that is not pooled, and otherwise for each target."""
    seed: int


class GlmModel(AnyModel[Glm, GlmState]):
    def _family(self, view: View) -> Family:
        return FAMILIES[self.node.family_in(view.task)]

    def _each_series(self, view: View) -> bool:
        return isinstance(view, History) and not self.node.pooled(view.task)

    def fit(self, view: View, seeds: Seeds) -> GlmState:
        design, family, target = Design(self.node, view), self._family(view), view.training_target
        x, exposure = design.columns()[:, : view.steps], design.exposure[:, : view.steps]
        if isinstance(family, Poisson):
            # Rare negative values are corrections of earlier counts, and no counts themselves.
            target = np.where((target < 0) & arrays.is_nonnegative(target, 1), np.nan, target)
        if isinstance(view, History):
            # Where gaps spoil most rows, the last value stands in for a missing one.
            labelled = np.isfinite(view.y)
            gappy = 2 * (labelled & np.isfinite(x).all(axis=2)).sum(axis=1) < labelled.sum(axis=1)
            x = np.where(gappy[:, None, None], design.columns(bridged=True)[:, : view.steps], x) if gappy.any() else x
        x, moments = design.without_repeats(x), view.moments() if view.reported else None
        fit_all = partial(fit_each, family, design.names)
        if self._each_series(view):
            size, fits = max(_BATCH_CELLS // max(x[0].size, 1), 1), []
            for part in (slice(first, first + size) for first in range(0, view.series, size)):
                fits += fit_all(x[part], target[part, :, 0], exposure[part], None if moments is None else moments[0])
            if self.node.lags == "auto" and (failed := [series for series, fit in enumerate(fits) if isinstance(fit, str)]):
                # Sparse counts often have no case after any case, which leaves a lag with no finite coefficient.
                bare = x[failed]
                bare[..., 1 : 1 + len(design.target_lags)] = 0
                again = fit_all(bare, target[failed, :, 0], exposure[failed], None if moments is None else moments[0])
                for series, fit in zip(failed, again, strict=True):
                    fits[series] = fit.but(without_lags=True) if isinstance(fit, Fit) else fit
        else:
            x, exposure, moments = x.reshape(1, -1, x.shape[2]), exposure.reshape(1, -1), _flat(moments)
            fits = [fit_all(x, y.reshape(1, -1), exposure, moments)[0] for y in np.moveaxis(target, 2, 0)]
        reasons = [fit for fit in fits if isinstance(fit, str)]
        if reasons and not (self._each_series(view) and view.series > 1):
            raise FailedFit(reasons[0])
        return GlmState(fits=fits, seed=seeds.first(view.but(keys=("",))))

    def predict(self, state: GlmState, rows: Rows) -> Float[Array, "R S T K"]:
        design, family = Design(self.node, rows), self._family(rows)
        x, seed = design.columns(), 0 if self.node.pooled(rows.task) else seed_of(rows)
        xp, means = namespace(x, design.exposure), []
        for fit in state.fits:
            assert isinstance(fit, Fit)
            linear = xp.moveaxis(x @ _drawn(fit, rows.draws, seed).T, 2, 0)
            means.append(family.mean(linear, xp.where(design.exposure >= 0, design.exposure, np.nan)))
        predicted: Array = xp.stack(means, axis=3)
        return predicted

    def _series_fits(self, state: GlmState, history: History) -> Iterator[tuple[int, Fit]]:
        fits = state.fits if len(state.fits) > 1 else state.fits * history.series
        return ((series, fit) for series, fit in enumerate(fits) if isinstance(fit, Fit) and history.is_wanted[series])

    def fitted(self, state: GlmState, history: History) -> Point:
        design = Design(self.node, history)
        coefficients = np.full((history.series, len(design.names), 1), np.nan)
        for series, fit in self._series_fits(state, history):
            coefficients[series, :, 0] = fit.coefficients
        linear = (design.columns(bridged=True) @ coefficients)[..., 0]
        return Point(self._family(history).mean(linear, design.exposure)[:, : history.steps])

    def forecast(self, state: GlmState, history: History) -> Paths | Point:
        design, family = Design(self.node, history), self._family(history)
        x, exposure = design.columns(bridged=True)[:, history.steps :], design.exposure[:, history.steps :]
        values = np.full((1 + history.draws if history.draws else PATHS, history.series, history.horizon), np.nan)
        for series, fit in self._series_fits(state, history):
            if not (np.isfinite(x[series]).all() and (exposure[series] >= 0).all()):
                continue
            seed = seed_of(history, series)
            if history.draws:
                coefficients, outcome = _drawn(fit, history.draws, seed), None
            else:
                random = np.random.default_rng([state.seed, seed])
                coefficients = fit.coefficients + fit.independent.but(freedom=np.inf).deviations(PATHS, random)[1:]
                outcome = partial(family.draw, random, spread=fit.spread)
            ceiling = np.inf if isinstance(family, Normal) else _ceiling(fit, history.y[series])
            values[:, series] = _continued(design, coefficients, x[series], exposure[series], outcome, ceiling)
        return Point.of_repeats(values) if history.draws else Paths(values)

    def innovations(self, state: GlmState, view: View) -> Innovations:
        """Pearson residuals, up to a factor, since a large count has a large error."""
        design, mean = Design(self.node, view), self.fitted_values(state, view)
        spread = np.array([fit.spread if isinstance(fit, Fit) else np.nan for fit in state.fits])
        spread = spread[:, None, None] if self._each_series(view) else spread
        with np.errstate(all="ignore"):
            deviation = np.sqrt(self._family(view).variance(mean, design.exposure[:, : view.steps, None], spread))
            return Innovations(unless_exact(view.target - mean, view) / deviation, len(design.target_lags))

    def summary(self, state: GlmState, view: View, curves: bool) -> Summary:
        summary, design, family = Summary(), Design(self.node, view), self._family(view)
        names, each_series = design.names, self._each_series(view)
        columns: dict[tuple[str, Role], dict[int, object]] = defaultdict(dict)
        for place, fit in enumerate(state.fits):
            if isinstance(fit, str):
                summary.failures[place] = fit
                continue
            prefix, terms = f"{view.targets[place]}." if len(view.targets) > 1 else "", [names[column] for column in fit.kept]
            for name, value in {"family": self.node.family_in(view.task), **_statistics(family, fit)}.items():
                columns[prefix + name, ""][place] = value
            for term, value in zip(terms, fit.coefficients[fit.kept], strict=True):
                columns[prefix + term, "" if prefix else "input"][place] = value
            if fit.without_lags:
                summary.warnings.append("it leaves out the lags of a series that is too sparse or short to estimate them")
            if constant := [f"`{name}`" for name in design.left_out(fit.kept)]:
                summary.warnings.append(f"it leaves out what is the same in every training row: {listing(constant)}")
            if view.reported:
                sure = fit.uncertainty.but(root=fit.uncertainty.root[fit.kept])
                estimates = sure.estimates(terms, fit.coefficients[fit.kept], family.gives_ratios)
                summary.estimates.append(replace(estimates, series=place if each_series else None, member=prefix))
        summary.parameters = [
            Parameter(name, list(values.values()), np.array(list(values)) if each_series else None, role)
            for (name, role), values in columns.items()
        ]
        return summary


def _flat(moments: Array | None) -> Array | None:
    return None if moments is None else moments.reshape(-1, 2)


def _drawn(fit: Fit, draws: int, seed: int) -> Float[Array, "R P"]:
    """The coefficients, and after them as many draws as a view asks for."""
    return fit.coefficients + fit.uncertainty.deviations(draws, seed) if draws else fit.coefficients[None]


def _ceiling(fit: Fit, y: Array) -> float:
    """The most that a path feeds back into its lags. Lags whose coefficients sum to over 1 would soon overflow."""
    return 1000 * (1 + float(np.fmax.reduce(y, initial=fit.highest)))


def _continued(
    design: Design,
    coefficients: Float[Array, "R P"],
    x: Float[Array, "H P"],
    exposure: Float[Array, " H"],
    outcome: Callable[[Array, Array], Array] | None,
    ceiling: float,
) -> Float[Array, "R H"]:
    """One series' future under each row of coefficients. Each step's `outcome`, or else its mean, is fed back into the lags."""
    family, linear = FAMILIES[design.node.family_in("forecast")], x @ coefficients.T
    values = np.empty(linear.shape)
    for step in range(len(x)):
        for column, lag in enumerate(design.target_lags, 1):
            if lag <= step:
                # The design holds the last observed value there.
                linear[step] += coefficients[:, column] * (family.lagged(values[step - lag].clip(max=ceiling)) - x[step, column])
        mean = family.mean(linear[step], exposure[step])
        values[step] = outcome(mean, exposure[step]) if outcome else mean
    return values.T


def _statistics(family: Family, fit: Fit) -> dict[str, float]:
    values: dict[str, float] = {"rows": fit.rows}
    if family.spread_name:
        values[family.spread_name] = 1 / fit.spread if isinstance(family, NegativeBinomial) else fit.spread
    if np.isfinite(fit.log_likelihood):
        parameters = len(fit.kept) + bool(family.spread_name)
        values |= {"log_likelihood": fit.log_likelihood, "aic": 2 * parameters - 2 * fit.log_likelihood}
    return values
