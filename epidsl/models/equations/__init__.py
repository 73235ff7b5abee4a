"""The model that `equations { .. }` states, fitted to one series."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import numpy as np

from epidsl.common.arrays import Array
from epidsl.forecasts.forms import Paths, Point
from epidsl.language.ir.equations import Equations
from epidsl.models.base import AnyModel, Seeds
from epidsl.models.equations import describing
from epidsl.models.equations.distributions import LIKELIHOODS
from epidsl.models.equations.inference import SUBSTEPS, infer
from epidsl.models.equations.posterior import EquationsState, lines_over
from epidsl.models.equations.system import Data, System
from epidsl.models.equations_data import Series, period, training_series
from epidsl.models.summary import Summary
from epidsl.solvers.runtime import float64, padded_size
from epidsl.views.base import View
from epidsl.views.history import History
from epidsl.views.rows import Rows

if TYPE_CHECKING:
    from jaxtyping import Float

_MOVES_AT_A_TIME = 8
"""A walk's moves are rounded up to a multiple of this, so that near origins share a program. The extra ones keep their prior."""


def _lowered(block: Equations, series: Series) -> tuple[System, Data]:
    count = len(series.y)
    walks = sorted(block.having("walk"), key=lambda walk: walk.name)
    moves = tuple(((int(series.t[-1]) - 1) // period(walk) // _MOVES_AT_A_TIME + 1) * _MOVES_AT_A_TIME for walk in walks)
    system = System(block.replaced(infer="auto"), moves, SUBSTEPS[0])
    # Rows of padding repeat the last one, and a missing target is any real one, so that no unused term is undefined.
    rows = np.minimum(np.arange(padded_size(count, coarse=system.forward_mode)), count - 1)
    seen = np.isfinite(series.y)
    y = np.where(seen, series.y, series.y[seen][-1])
    real = np.arange(len(rows)) < count
    return system, Data(series.t[rows], series.inputs[:, rows], y[rows], seen[rows] & real, np.int64(count))


class EquationsModel(AnyModel[Equations, EquationsState]):
    def fit(self, view: View, seeds: Seeds) -> EquationsState:
        series, seed = training_series(self.node, view), seeds.first(view)
        system, data = _lowered(self.node, series)
        system, posterior = infer(system, data, self.node.infer, seed)
        warnings = list(posterior.warnings)
        if LIKELIHOODS[self.node.likelihood.family].counts and (data.y % 1 != 0).any():
            warnings.append(f"`{self.node.likelihood.family}` is for counts, but the target has fractions")
        return EquationsState(
            method=posterior.method,
            draws=posterior.kept,
            best=posterior.peak.point if posterior.peak else None,
            moves=list(system.moves),
            substeps=system.substeps,
            start=view.start,
            inputs=series.inputs if self.node.states else series.inputs[:, :1],
            constants=series.constants,
            seed=seed,
            estimates=describing.estimates(system, posterior, series),
            warnings=warnings,
        )

    def _arguments(self, state: EquationsState, view: View, first: int) -> Float[Array, "A T N"]:
        """The likelihood's arguments under each draw, at the view's steps from `first` to the end of its inputs."""
        observed = self.node.having("likelihood")[0]
        found = np.full((len(observed.signature.required), view.input_steps - first, state.draws.shape[1]), np.nan)
        for steps, values in lines_over(self.node, state, view, lambda scope: scope.arguments(observed), first):
            found[:, steps - first] = values
        return found

    def _means(self, state: EquationsState, view: View, first: int) -> Float[Array, "R T"]:
        """For a scenario: the likelihood's mean, first averaged over the draws, and then under each of `view.draws` of them."""
        mean = LIKELIHOODS[self.node.likelihood.family].mean
        with np.errstate(all="ignore"):
            each = mean(*self._arguments(state, view, first))
            best = each if state.best is None else mean(*self._arguments(state.at_best(), view, first))
        return np.vstack([best.mean(axis=1), each.T[np.arange(view.draws) % each.shape[1]]])

    def forecast(self, state: EquationsState, history: History) -> Paths | Point:
        if history.draws:
            return Point.of_repeats(self._means(state, history, history.steps)[:, None])
        arguments = self._arguments(state, history, history.steps)
        defined = np.isfinite(arguments).all(axis=0)
        with np.errstate(all="ignore"):
            draws = LIKELIHOODS[self.node.likelihood.family].draw(
                np.random.default_rng([state.seed, history.origin % 2**32]), *np.where(defined, arguments, 1.0)
            )
        return Paths(np.where(defined, draws, np.nan).T[:, None])

    def _expected(self, state: EquationsState, view: View) -> Float[Array, " T"]:
        """The likelihood's mean at each step: at the best values after `maximum()`, and otherwise its median over the draws."""
        observed, expected = self.node.having("likelihood")[0], np.full(view.input_steps, np.nan)
        mean = LIKELIHOODS[observed.form.family].mean
        for steps, values in lines_over(self.node, state.at_best(), view, lambda scope: [mean(*scope.arguments(observed))]):
            expected[steps] = np.median(values[0], axis=1)
        return np.where(np.isfinite(expected), expected, np.nan)[: view.steps]

    def fitted(self, state: EquationsState, history: History) -> Point:
        return Point(self._expected(state, history)[None])

    def predict(self, state: EquationsState, rows: Rows) -> Float[Array, "R S T K"]:
        values = self._means(state, rows, 0) if rows.draws else self._expected(state, rows)[None]
        return values[:, None, :, None]

    def summary(self, state: EquationsState, view: View, curves: bool) -> Summary:
        return describing.summary(self.node, state, view, curves)

    def programs(self, view: View) -> dict[str, str]:
        system, data = _lowered(self.node, training_series(self.node, view))
        z = np.zeros(len(system.coordinates))
        with float64():
            programs = {
                f"loss: the log density of ({', '.join(system.coordinates)})": jax.make_jaxpr(system.log_density)(z, data)
            }
            programs["prediction: the likelihood's arguments in each row"] = jax.make_jaxpr(system.predicted)(z, data)
        return {name: str(program) for name, program in programs.items()}
