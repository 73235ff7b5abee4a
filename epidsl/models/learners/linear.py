"""Ordinary least squares, and logistic regression."""

from __future__ import annotations

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array, namespace
from epidsl.common.states import State
from epidsl.language.ir import models as ir
from epidsl.models.base import FailedFit
from epidsl.models.learners.examples import Estimator, Examples
from epidsl.models.summary import Parameter, Summary, facts

# Too small to move an ordinary fit, and enough to keep separable classes from an infinite slope.
_RIDGE = 1e-6


def sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * namespace(values).tanh(values / 2)


class Coefficients(State):
    coefficients: Array
    """[1 + D, outputs], with the intercepts first."""
    binary: bool
    separable: bool
    """Whether every training row is on the right side of the boundary between the classes."""


class Linear(Estimator[ir.Linear, Coefficients]):
    def fit(self, examples: Examples, seeds: Array) -> Coefficients:
        columns = []
        for y in examples.y.T:
            rows = np.isfinite(y) & examples.trained
            x = examples.x[rows]
            if len(x) <= x.shape[1]:
                raise FailedFit(f"it has {len(x)} complete rows for {x.shape[1] + 1} coefficients")
            centre, std = arrays.mean(x, 0)[0], arrays.deviation(x, 0)[0]
            gain = (std > 0) / arrays.or_one(std)
            design = np.column_stack([np.ones(len(x)), (x - centre) * gain])
            scaled = _logistic(design, y[rows]) if examples.binary else np.linalg.lstsq(design, y[rows], rcond=1e-10)[0]
            slopes = scaled[1:] * gain
            columns.append([scaled[0] - slopes @ centre, *slopes])
        state = Coefficients(coefficients=np.array(columns).T, binary=examples.binary, separable=False)
        if examples.binary and ((self.outputs(state, examples.x)[0, :, :, 0] > 0.5) == examples.y).all():
            return state.but(separable=True)
        return state

    def outputs(self, state: Coefficients, x: Array) -> Array:
        values = (x if x.ndim == 3 else x[None]) @ state.coefficients[1:] + state.coefficients[0]
        return (sigmoid(values) if state.binary else values)[..., None]

    def summary(self, state: Coefficients, inputs: list[str], outputs: list[str], curves: bool) -> Summary:
        summary = Summary()
        for output, coefficients in zip(outputs, state.coefficients.T, strict=True):
            prefix = f"{output}." if len(outputs) > 1 else ""
            summary.parameters += [
                Parameter(prefix + n, [c], role="" if prefix else "input")
                for n, c in zip(["intercept", *inputs], coefficients, strict=True)
            ]
        summary.parameters += facts(classes="perfectly separated") if state.separable else []
        return summary


def _logistic(design: Array, y: Array) -> Array:
    """Newton's method, halving a step until it lowers the loss."""

    def loss(weights: Array) -> float:
        logit = design @ weights
        return float(np.sum(np.logaddexp(0, logit) - y * logit) + _RIDGE / 2 * weights @ weights)

    weights = np.zeros(design.shape[1])
    for _ in range(200):
        p = sigmoid(design @ weights)
        curvature = (design.T * (p * (1 - p))) @ design + _RIDGE * np.eye(len(weights))
        step, before = np.linalg.solve(curvature, design.T @ (p - y) + _RIDGE * weights), loss(weights)
        while loss(weights - step) > before:
            step = step / 2
        weights = weights - step
        if np.abs(step).max() < 1e-9:
            break
    return weights
