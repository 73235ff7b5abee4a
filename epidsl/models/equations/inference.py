"""From a system and its data to draws of the unknowns. Whatever has not converged is a `FailedFit` that names an unknown."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted, listing
from epidsl.language.ir.equations import Inference, Laplace, Maximum, Nuts
from epidsl.models.base import FailedFit
from epidsl.models.equations.distributions import PRIORS
from epidsl.models.equations.simulation import DRAWS, log_densities, solver_error
from epidsl.models.equations.system import Data, System
from epidsl.solvers import convergence
from epidsl.solvers.importance import Proposal, importance_sample
from epidsl.solvers.nuts import Chains
from epidsl.solvers.peaks import Peak, climb
from epidsl.solvers.runtime import jit_to_numpy

if TYPE_CHECKING:
    from jaxtyping import Float

SUBSTEPS = (4, 12, 36, 108)
_SOLVER_TOLERANCE = 1e-3
_DRAWS_CHECKED = 40
_STARTS = 4
_RIVAL = 8.0
"""A peak whose log density is within this of the highest may hold a share of the posterior."""
_CLOSE_RIVAL = 2.0
_AT_A_BOUND = 30.0
"""A bounded unknown whose coordinate has a larger deviation than this has run into its bound."""
_MOST_FOR_IMPORTANCE = 12
_MOST_R_HAT, _LEAST_SIZE, _MOST_DIVERGENT = 1.01, 400, 0.01
_ACCEPTANCES = (0.85, 0.97)
_LENGTHENINGS = 3


@dataclass(frozen=True)
class Posterior:
    method: str
    draws: Float[Array, "D C N"]
    """Only a sampler's have more than one chain."""
    peak: Peak | None = None
    """Given if the estimates are the values at this point, and not the means of the draws."""
    effective_size: float = np.nan
    """Of importance sampling, where it is the same for every term."""
    warnings: list[str] = field(default_factory=list)

    @property
    def kept(self) -> Float[Array, "D N"]:
        """`DRAWS` of them, evenly spread."""
        flat = self.draws.reshape(len(self.draws), self.draws.shape[1] * self.draws.shape[2])
        return flat[:, np.arange(DRAWS) * flat.shape[1] // DRAWS]


def _expansion(system: System, z: Any, data: Data, slope_weight: Any) -> Any:
    def gradient(point: Any) -> Any:
        value, slopes = system.value_and_gradient(point, data, slope_weight)
        return slopes, (value, slopes)

    hessian, (value, slopes) = jax.jacfwd(gradient, has_aux=True)(z)
    return value, slopes, -(hessian + hessian.T) / 2


_compiled_expansion = jit_to_numpy(_expansion, static=["system"])


def infer(system: System, data: Data, method: Inference | str, seed: int) -> tuple[System, Posterior]:
    """The posterior, and the system with as many substeps as its equations need there."""
    for substeps in SUBSTEPS:
        system, random = replace(system, substeps=substeps), np.random.default_rng(seed)
        peaks = _peaks(system, data, random, on_own_scale=isinstance(method, Maximum)) if system.coordinates else []
        if system.coordinates and not peaks:
            if system.flows and substeps != SUBSTEPS[-1]:
                continue
            raise FailedFit(f"none of {DRAWS:,} starting points gives the data a finite likelihood: check signs and bounds")
        if peaks and not _solved_well(system, np.repeat(peaks[0].point[:, None], _DRAWS_CHECKED, axis=1), data):
            continue
        posterior = _posterior(system, data, peaks, method, random)
        if _solved_well(system, posterior.kept[:, :: DRAWS // _DRAWS_CHECKED], data):
            return system, posterior
    raise FailedFit(f"its flows are too fast to follow in {SUBSTEPS[-1]} parts of a step: check the units of their rates")


def _solved_well(system: System, z: Array, data: Data) -> bool:
    return not system.flows or bool((solver_error(system, z, data) < _SOLVER_TOLERANCE).mean() >= 0.95)


def _peaks(system: System, data: Data, random: np.random.Generator, on_own_scale: bool) -> list[Peak]:
    """The distinct peaks that matter, the highest first. Climbs start at the priors' centres, and at the best of many draws."""

    def expansion(z: Array) -> Peak:
        value, gradient, curvature = _compiled_expansion(system, z, data, np.float64(not on_own_scale))
        return Peak(z, float(value), gradient, curvature)

    candidates = np.zeros((len(system.coordinates), DRAWS))
    candidates[: len(system.unknowns)] = 1.5 * random.standard_normal((len(system.unknowns), DRAWS))
    best = np.argsort(-log_densities(system, candidates, data))[: _STARTS - 1 if system.unknowns else 0]
    found = [peak for start in (np.zeros(len(candidates)), *candidates.T[best]) if (peak := climb(expansion, start))]
    top, distinct = max((peak.height for peak in found), default=0), list[Peak]()
    # Among equal heights the first start leads, which is the one that the user gave.
    for peak in sorted(found, key=lambda peak: max(top - peak.height, 1e-7)):
        is_rival = peak.height > top - _RIVAL and peak.settled and not peak.flat
        if not distinct or (is_rival and all(other.distance(peak.point) > 1 for other in distinct)):
            distinct.append(peak)
    return distinct


def _posterior(system: System, data: Data, peaks: list[Peak], method: Inference | str, random: np.random.Generator) -> Posterior:
    if not peaks:
        return Posterior("none needed", np.empty((0, 1, DRAWS)))
    if isinstance(method, Maximum | Laplace):
        return _approximation(system, peaks, method, random)
    # Sampling needs no true peak, but without a prior a flat direction has no posterior at all.
    free = {line.name for line in system.unknowns if line.form.family == "free"}
    if not free.isdisjoint(flat := _undetermined(system, peaks[0])):
        raise _not_determined(flat)
    if method == "auto" and len(system.coordinates) <= _MOST_FOR_IMPORTANCE and not flat:
        proposals = [Proposal(peak.point, peak.factor) for peak in peaks]
        sample = importance_sample(partial(log_densities, system, data=data), proposals, random, DRAWS)
        if sample.effective_size >= _LEAST_SIZE:
            return Posterior("importance sampling", sample.resampled(random, 4 * DRAWS)[:, None], None, sample.effective_size)
    return _sampled(system, data, peaks, method if isinstance(method, Nuts) else Nuts(), random)


def _named(names: list[str]) -> str:
    return listing(f"`{name}`" for name in dict.fromkeys(names))


def _undetermined(system: System, peak: Peak) -> list[str]:
    """The unknowns that lie along a flat direction, or that have run into a bound."""
    if peak.flat:
        shares = np.abs(peak.axes[1][:, 0])
        return [name for name, share in zip(system.coordinates, shares, strict=True) if share > 0.2 * shares.max()]
    deviations = np.linalg.norm(peak.factor, axis=1)
    return [
        line.name
        for line, deviation in zip(system.unknowns, deviations, strict=False)
        if deviation > _AT_A_BOUND and (PRIORS[line.form.family].low is not None or line.form.get("low") or line.form.get("high"))
    ]


def _not_determined(names: list[str]) -> FailedFit:
    if len(set(names)) > 1:
        return FailedFit(f"the data cannot tell {_named(names)} apart; fix one of them, or give it a narrower prior")
    return FailedFit(f"the data does not determine {_named(names)}, or puts it at a bound; fix it, or give it a narrower prior")


def _approximation(system: System, peaks: list[Peak], method: Inference, random: np.random.Generator) -> Posterior:
    peak, warnings = peaks[0], []
    if names := _undetermined(system, peak):
        raise _not_determined(names)
    if not peak.settled:
        name = system.coordinates[int(np.abs(peak.gradient / peak.scales).argmax())]
        raise FailedFit(f"the search for a peak did not settle on `{name}`; start it elsewhere, or use `infer = nuts()`")
    if len(peaks) > 1 and peaks[1].height > peak.height - _CLOSE_RIVAL:
        name = system.coordinates[int((np.abs(peaks[1].point - peak.point) / np.linalg.norm(peak.factor, axis=1)).argmax())]
        problem = f"another value of `{name}` fits about as well; give it bounds or a narrower prior"
        if isinstance(method, Laplace):
            raise FailedFit(problem)
        warnings.append(problem)
    # Mirrored and made orthogonal, the draws have exactly the mean and covariance of the approximation.
    half = np.linalg.qr(random.standard_normal((2 * DRAWS, len(peak.point))))[0].T * np.sqrt(2 * DRAWS)
    draws = peak.point[:, None] + peak.factor @ np.hstack([half, -half])
    return Posterior(method.op, draws[:, None], peak if isinstance(method, Maximum) else None, warnings=warnings)


def _sampled(system: System, data: Data, peaks: list[Peak], method: Nuts, random: np.random.Generator) -> Posterior:
    size = len(system.coordinates)
    factor = 0.1 * np.eye(size) if _undetermined(system, peaks[0]) else peaks[0].factor
    # The chains start around every peak, so that R-hat shows it if they cannot pass between them.
    centres = np.array([peaks[chain % len(peaks)].point for chain in range(method.chains)])
    starts = centres + random.standard_normal(centres.shape) @ factor.T
    usable = np.isfinite(log_densities(system, np.resize(starts, (DRAWS, size)).T, data))[: method.chains]
    chains = Chains(system, data, np.where(usable[:, None], starts, centres), factor, random)
    for acceptance in _ACCEPTANCES:
        chains.warm_up(acceptance)
        draws, diverged = chains.sample(method.draws)
        if not diverged.any():
            break
    for _ in range(_LENGTHENINGS):
        if not _unconverged(system, draws) or diverged.mean() > _MOST_DIVERGENT:
            break
        draws, diverged = (
            np.concatenate(pair, axis=1) for pair in zip((draws, diverged), chains.sample(method.draws), strict=True)
        )
    warnings = []
    if diverged.any():
        apart = np.abs(draws[diverged].mean(axis=0) - draws.mean(axis=(0, 1))) / np.maximum(draws.std(axis=(0, 1)), 1e-300)
        where = f"most of all at extreme values of `{system.coordinates[int(apart.argmax())]}`"
        warnings = [f"{diverged.sum():,} of {counted(diverged.size, 'draw')} diverged, {where}; give it a narrower prior"]
        if diverged.mean() > _MOST_DIVERGENT:
            raise FailedFit(warnings[0])
    if problem := _unconverged(system, draws):
        raise FailedFit(f"{problem}; give it a narrower prior, or raise `draws` in `infer = nuts(..)`")
    return Posterior(method.op, np.moveaxis(draws, 2, 0), warnings=warnings)


def _unconverged(system: System, draws: Float[Array, "C N D"]) -> str | None:
    each = np.moveaxis(draws, 2, 0)
    r_hats = np.nan_to_num([convergence.r_hat(chains) for chains in each], nan=np.inf, posinf=np.inf)
    if r_hats.max() > _MOST_R_HAT:
        return f"the chains disagree on `{system.coordinates[int(r_hats.argmax())]}` (R-hat {r_hats.max():.3f})"
    sizes = np.array([convergence.effective_size(chains) for chains in each])
    if sizes.min() < _LEAST_SIZE:
        return f"the draws of `{system.coordinates[int(sizes.argmin())]}` are worth only {sizes.min():.0f} independent ones"
    return None
