"""Sequential quadratic programming for many small problems at once, so that they share each evaluation of the model.

SciPy's SLSQP solves one problem at a time, and would call the compiled model once for every row. The method is that of
Nocedal and Wright, Numerical Optimization, chapter 18: a damped BFGS curvature, elastic constraints, and a line search on
the cost plus a penalty on the worst excess.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy.optimize import nnls

from epidsl.common.arrays import Array

_STIFFNESS = 1e7
"""The curvature of the price of passing the constraints, which is only paid where a step cannot meet them."""
_UNMET = 1e3
"""Multipliers that sum to more than this show such a step. They then say nothing about the problem's curvature."""
_STEP_SHARES = (1, 0.3, 0.08, 0.01)
_SETTLED = 1e-6


class Problems(Protocol):
    """Points are [starts, rows, variables], and only those in the mask `wanted` are read. All are scaled to about 1."""

    def values(self, points: Array, wanted: Array) -> Array:
        """[starts, rows, 1 + limits]: the cost, then the excesses, which must be at most 0."""

    def slopes(self, points: Array, values: Array, wanted: Array, free: Array) -> Array:
        """[starts, rows, 1 + limits, variables], for the mask of variables that are `free`."""


def merit(values: Array, penalty: Array | float) -> Array:
    total = values[..., 0] + penalty * values[..., 1:].max(axis=-1, initial=0)
    return np.where(np.isfinite(total), total, np.inf)


def solved(problems: Problems, points: Array, rows: Array, free: Array, iterations: int) -> tuple[Array, Array]:
    """The local optimum from each point, and its values. Only the masks `rows` and `free` move, between 0 and 1."""
    points, active = points.copy(), np.broadcast_to(rows, points.shape[:2])
    values = problems.values(points, active)
    active = active & np.isfinite(values).all(axis=-1) & free.any()
    curvature = np.tile(np.eye(free.sum()), (*active.shape, 1, 1))
    multipliers, penalty = np.zeros(values[..., 1:].shape), np.zeros(active.shape)
    slopes, moves = np.zeros((*values.shape, free.sum())), np.zeros(points[..., free].shape)
    for _ in range(iterations):
        if not active.any():
            break
        before, slopes = slopes, np.nan_to_num(problems.slopes(points, values, active, free), posinf=0, neginf=0)
        turn = (slopes - before)[..., 0, :] + np.einsum("...l,...lv->...v", multipliers, (slopes - before)[..., 1:, :])
        learns = active & moves.any(axis=-1) & (multipliers.sum(axis=-1) < _UNMET)
        curvature[learns] = _updated(curvature[learns], moves[learns], turn[learns])
        steps = np.zeros(points.shape)
        steps[active[..., None] & free], multipliers[active] = _steps(
            curvature[active], values[active], slopes[active], points[active][:, free]
        )
        penalty = np.maximum(2 * multipliers.sum(axis=-1) + _SETTLED, penalty / 4)
        start, start_merit = points.copy(), merit(values, penalty)
        pending = active & (np.abs(steps).max(axis=-1) > _SETTLED)
        for share in _STEP_SHARES:
            if pending.any():
                tried = np.clip(start + share * steps, 0, 1)
                found = problems.values(tried, pending)
                better = pending & (merit(found, penalty) < start_merit)
                points[better], values[better], pending = tried[better], found[better], pending & ~better
        moves = (points - start)[..., free]
        active &= moves.any(axis=-1)
    return points, values


def _updated(curvature: Array, move: Array, turn: Array) -> Array:
    """The BFGS update, with Powell's damping, which keeps the curvature positive where the problem's is not."""

    def dot(left: Array, right: Array) -> Array:
        return (left * right).sum(axis=1, keepdims=True)

    expected = np.einsum("pvw,pw->pv", curvature, move)
    bend, seen = dot(move, expected), dot(move, turn)
    trust = 0.8 * bend / np.maximum(bend - seen, 0.8 * bend)
    turn = trust * turn + (1 - trust) * expected
    return curvature + turn[..., None] * (turn / dot(move, turn))[:, None] - expected[..., None] * (expected / bend)[:, None]


def _steps(curvature: Array, values: Array, slopes: Array, points: Array) -> tuple[Array, Array]:
    """Each problem's step p, end to end, and its multipliers.

    With g and J the slopes, B the curvature and c the excesses, p minimizes g·p + p·Bp / 2 + stiffness s² / 2 subject to
    c + Jp <= s and the bounds. With B = R'R and z = (Rp + g / R, s √stiffness), that is the least |z| with Ez >= f, which
    Lawson and Hanson (Solving Least Squares Problems, chapter 23) reduce to non-negative least squares.
    """
    count, variables = points.shape
    limits = values.shape[1] - 1
    sizes, axes = np.linalg.eigh(curvature)
    unscaling = axes / np.sqrt(np.clip(sizes, 1e-4, 1e8))[:, None]
    unconstrained = -np.einsum("pvk,pwk,pw->pv", unscaling, unscaling, slopes[:, 0])
    identity = np.broadcast_to(np.eye(variables), curvature.shape)
    normals = np.concatenate([slopes[:, 1:], identity, -identity], axis=1)
    passed = np.c_[values[:, 1:], points - 1, -points] + np.einsum("plv,pv->pl", normals, unconstrained)
    give = np.broadcast_to((np.arange(normals.shape[1]) < limits) / np.sqrt(_STIFFNESS), passed.shape)
    systems = np.concatenate([-normals @ unscaling, give[..., None], passed[..., None]], axis=2).transpose(0, 2, 1)
    last = np.eye(variables + 2)[-1]
    weights = np.array([nnls(system, last, maxiter=1000)[0] for system in systems])
    residuals = np.einsum("pzl,pl->pz", systems, weights)
    scale = np.maximum(1 - residuals[:, -1:], 1e-14)
    steps = unconstrained + np.einsum("pvk,pk->pv", unscaling, residuals[:, :variables] / scale)
    return steps.ravel(), (weights / scale)[:, :limits].reshape(count, limits)
