"""The same searches and training in NumPy, written for speed: whole populations in float32, and LM in the dual form."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg.lapack import dposv

from benchmarks.networks import FITS, scaled

Array = np.ndarray
Search = Callable[[Callable[[Array], Array], np.random.Generator], Array]
GENES = 57


def _uniform(draw: np.random.Generator, *shape: int) -> Array:
    return draw.random(shape, np.float32)


def _genetic(errors_of: Callable[[Array], Array], draw: np.random.Generator) -> Array:
    genomes = 2 * _uniform(draw, 200, GENES) - 1
    for generation in range(20):
        errors, rivals = errors_of(genomes), draw.integers(200, size=(3, 400))
        mother, father = genomes[rivals[errors[rivals].argmin(axis=0), np.arange(400)]].reshape(2, 200, GENES)
        children = mother + (_uniform(draw, 200, 1) < 0.8) * (1.5 * _uniform(draw, 200, GENES) - 0.25) * (father - mother)
        mutated = draw.integers(children.size, size=children.size // 10)
        children.ravel()[mutated] += (1 - generation / 20) * (_uniform(draw, len(mutated)) - 0.5)
        children[0] = genomes[errors.argmin()]
        genomes = children.clip(-1, 1)
    return genomes[errors_of(genomes).argmin()]


def _mind(errors_of: Callable[[Array], Array], draw: np.random.Generator) -> Array:
    population = 2 * _uniform(draw, 200, GENES) - 1
    centres = population[errors_of(population).argsort()[:10]]
    errors = errors_of(centres)
    for _ in range(10):
        moving = np.arange(10)
        for _ in range(10):
            groups = centres[moving, None] + 0.25 * draw.standard_normal((len(moving), 19, GENES), np.float32)
            scores = errors_of(groups.reshape(-1, GENES)).reshape(-1, 19)
            moved = scores.min(axis=1) < errors[moving]
            if not len(moving := moving[moved]):
                break
            centres[moving], errors[moving] = groups[moved, scores[moved].argmin(axis=1)], scores[moved].min(axis=1)
        weak, strong = (-errors[:5]).argsort(), 5 + errors[5:].argsort()
        promoted = errors[strong] < errors[weak]
        weak, strong = weak[promoted], strong[promoted]
        centres[weak], errors[weak] = centres[strong], errors[strong]
        centres[strong], errors[strong] = 2 * _uniform(draw, len(strong), GENES) - 1, np.inf
    return centres[errors.argmin()]


def _levenberg(x: Array, y: Array, w: Array) -> float:
    def forward(w: Array) -> tuple[Array, Array]:
        hidden = 0.5 + 0.5 * np.tanh(x @ w[:48].reshape(6, 8) / 2)
        return hidden, np.tanh(hidden @ w[48:56] + w[56]) - y

    (hidden, errors), damping, identity = forward(w), 1e-3, np.eye(len(y))
    for _ in range(100):
        slope = (1 - (errors + y) ** 2)[:, None]
        inner = slope * w[48:56] * hidden * (1 - hidden)
        jacobian = np.concatenate([(x[:, :, None] * inner[:, None]).reshape(len(y), 48), slope * hidden, slope], axis=1)
        gram, gradient = jacobian @ jacobian.T, errors @ jacobian
        while damping <= 1e10:
            trial = w - dposv(gram + damping * identity, errors)[1] @ jacobian
            new_hidden, new_errors = forward(trial)
            if new_errors @ new_errors < errors @ errors:
                w, hidden, errors, damping = trial, new_hidden, new_errors, max(damping / 10, 1e-20)
                break
            damping *= 10
        if damping > 1e10 or 2 * np.sqrt(gradient @ gradient) / len(y) < 1e-7:
            break
    return float(np.mean(errors**2))


def _fit(search: Search, x: Array, y: Array, seed: int) -> float:
    x32, y32 = x.astype(np.float32), y.astype(np.float32)[:, None]

    def errors_of(genomes: Array) -> Array:
        w = np.ascontiguousarray(genomes.T)
        hidden = 0.5 + 0.5 * np.tanh((x32 / 2) @ w[:48].reshape(6, -1)).reshape(len(y), 8, -1)
        return ((np.tanh(np.einsum("nhp,hp->np", hidden, w[48:56]) + w[56]) - y32) ** 2).mean(axis=0)

    return _levenberg(x, y, search(errors_of, np.random.default_rng(seed)).astype(float))


def _median_error(search: Search, folder: Path) -> float:
    x, y = scaled(folder)
    with ProcessPoolExecutor(2) as pool:
        return float(np.median(list(pool.map(partial(_fit, search, np.c_[x, np.ones(len(x))], y), range(FITS), chunksize=25))))


genetic = partial(_median_error, _genetic)
mind = partial(_median_error, _mind)
