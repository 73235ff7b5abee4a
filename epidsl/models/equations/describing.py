"""What a fit of `equations` tells people: its estimates, its states over time, and each prior beside its posterior."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.quantiles import quantile_column
from epidsl.language.ir.equations import Equations
from epidsl.models.equations.distributions import PRIORS
from epidsl.models.equations.inference import Posterior
from epidsl.models.equations.posterior import EquationsState, Estimate, lines_over
from epidsl.models.equations.system import System
from epidsl.models.equations_data import Series
from epidsl.models.summary import Curve, Estimates, Parameter, Summary, facts
from epidsl.solvers import convergence
from epidsl.solvers.peaks import Peak
from epidsl.views.base import View

_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
_Z_95 = NormalDist().inv_cdf(0.975)
_NUDGE = 1e-4
_GRID_POINTS = 80


def _terms(block: Equations, series: Series) -> list[str]:
    """Each unknown, and each formula that depends on one but is the same in every row."""
    constant = {entry for entry, value in zip(block.inputs, series.constants, strict=True) if np.isfinite(value)}
    return [
        line.name
        for line in block.lines
        if line.role in ("unknown", "formula")
        and line.name not in block.changing
        and any(source.role == "unknown" for source in block.sources(line.name))
        and constant.issuperset(block.inputs_of(line.name))
    ]


@np.errstate(all="ignore")
def estimates(system: System, posterior: Posterior, series: Series) -> list[Estimate]:
    def values(term: str, z: Array) -> Array:
        return np.asarray(system.start(z, series.inputs[:, :1]).scope.names[term])

    def at_peak(term: str, peak: Peak) -> Estimate:
        """The delta method. The interval is symmetric in the unbounded coordinates, and so stays within any bounds."""
        point = peak.point[:, None]
        slopes = (values(term, point + _NUDGE * peak.factor) - values(term, point - _NUDGE * peak.factor)) / (2 * _NUDGE)
        se = float(np.linalg.norm(slopes))
        way = peak.factor @ slopes / (se or 1)
        lower, estimate, upper = values(term, point + _Z_95 * np.outer(way, [-1, 0, 1]))
        return Estimate(term=term, estimate=estimate, se=se, lower=min(lower, upper), upper=max(lower, upper))

    def of_draws(term: str) -> Estimate:
        chains = values(term, posterior.draws.reshape(len(posterior.draws), -1)).reshape(posterior.draws.shape[1:])
        lower, upper = np.quantile(chains, [0.025, 0.975])
        found = Estimate(term=term, estimate=chains.mean(), se=chains.std(ddof=1), lower=lower, upper=upper)
        if len(chains) == 1:
            return found.but(ess=posterior.effective_size)
        return found.but(r_hat=convergence.r_hat(chains), ess=convergence.effective_size(chains))

    return [at_peak(term, posterior.peak) if posterior.peak else of_draws(term) for term in _terms(system.block, series)]


def summary(block: Equations, state: EquationsState, view: View, curves: bool) -> Summary:
    found = Summary(facts(infer=state.method), warnings=list(state.warnings))
    found.parameters += facts(substeps=state.substeps) if block.having("flow") else []
    found.parameters += [Parameter(one.term, [one.estimate], role="input") for one in state.estimates]
    if state.estimates:
        columns = {name: np.array([getattr(one, name) for one in state.estimates]) for name in Estimate.model_fields}
        terms = columns.pop("term").tolist()
        applying = {name: values for name, values in columns.items() if name not in ("r_hat", "ess") or np.isfinite(values).any()}
        found.estimates.append(Estimates(terms, **applying))  # type: ignore[arg-type]
    found.curves += _states(block, state, view)
    if curves:
        found.curves += _priors(block, state)
    return found


def _states(block: Equations, state: EquationsState, view: View) -> Iterator[Curve]:
    """Every line that changes with time, over the training steps and the horizon."""
    names = [line.name for line in block.lines if line.name in block.changing and line.role != "likelihood"]
    if not names:
        return
    steps, parts = [], []
    for some, values in lines_over(block, state, view, lambda scope: [scope.names[name] for name in names]):
        steps.append(some)
        # Sorting is several times quicker than `np.quantile`, and the nearest of so many draws is near enough.
        chosen = np.sort(values, axis=2)[..., np.rint(np.array(_LEVELS) * (values.shape[2] - 1)).astype(int)]
        parts.append(np.where(np.isfinite(values).all(axis=2, keepdims=True), chosen, np.nan))
    if parts:
        quantiles, step = np.concatenate(parts, axis=1).reshape(-1, len(_LEVELS)), np.concatenate(steps)
        columns = {"calendar_step": np.tile(view.start + step, len(names)), "name": np.repeat(names, len(step))}
        levels = {quantile_column(level): values for level, values in zip(_LEVELS, quantiles.T, strict=True)}
        yield Curve("states", columns | {"predicted": levels["q0.5"]} | levels)


def _priors(block: Equations, state: EquationsState) -> Iterator[Curve]:
    """Each unknown's prior and posterior density, scaled to a peak of 1. A prior that has unknowns in it is at their medians."""
    from scipy.stats import gaussian_kde

    system = state.system(block)
    scope = system.start(state.draws, state.inputs[:, :1]).scope
    for line in block.having("unknown"):
        draws, prior = scope.names[line.name], PRIORS[line.form.family]
        arguments = [np.median(argument, keepdims=True) for argument in scope.arguments(line)]
        reach, (centre, spread) = np.quantile(draws, [0.002, 0.998]), prior.bulk(*arguments)
        if not reach[0] < reach[1]:
            continue
        has_prior = line.form.family != "free"
        whole = np.concatenate([reach, centre - 2 * spread, centre + 2 * spread]) if has_prior else reach
        low, high = (end if bound is None else bound[0] for bound, end in zip(scope.bounds(line), (-np.inf, np.inf), strict=True))
        wide = np.linspace(max(whole.min(), low), min(whole.max(), high), _GRID_POINTS + 2)[1:-1]
        grid = np.union1d(wide, np.linspace(reach[0], reach[1], _GRID_POINTS))
        log_prior, posterior = prior.log_density(grid, *arguments), gaussian_kde(draws)(grid)
        densities = {
            "prior": np.exp(log_prior - log_prior.max()) if has_prior else np.nan,
            "posterior": posterior / posterior.max(),
        }
        yield Curve("priors", {"unknown": line.name, "value": grid} | densities)
