"""Whether Markov chains agree, and how many independent draws they are worth.

Both are the rank-normalized, split forms of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). They are in NumPy because
JAX would compile them again for every length of chain.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from epidsl.common.arrays import Array

if TYPE_CHECKING:
    from jaxtyping import Float


def _normal_scores(chains: Float[Array, "C N"]) -> Array:
    """Each chain in two halves, with each value replaced by the normal quantile of its rank. Ties share their mean rank."""
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]])
    _, which, counts = np.unique(halves, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[which].reshape(halves.shape)
    return np.asarray(ndtri((ranks - 0.375) / (halves.size + 0.25)))


def _variances(scores: Array) -> tuple[float, float]:
    """Within a chain, and over all."""
    length, within = scores.shape[1], scores.var(axis=1, ddof=1).mean()
    return within, within * (length - 1) / length + scores.mean(axis=1).var(ddof=1)


@np.errstate(all="ignore")
def r_hat(chains: Float[Array, "C N"]) -> float:
    """The larger of the factors for the chains' places and for their spreads. It is near 1 when they agree."""
    parts = [_variances(_normal_scores(values)) for values in (chains, np.abs(chains - np.median(chains)))]
    return float(np.sqrt(np.fmax.reduce([overall / within for within, overall in parts])))


@np.errstate(all="ignore")
def effective_size(chains: Float[Array, "C N"]) -> float:
    """For the bulk, with autocorrelations summed over Geyer's initial monotone sequence."""
    scores = _normal_scores(chains)
    length, (within, overall) = scores.shape[1], _variances(scores)
    spectrum = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length)
    covariances = np.fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
    correlations = np.append(1, 1 - (within - covariances[1:]) / overall)
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0)).sum() - 1
    return float(scores.size / np.maximum(time, 1 / np.log10(scores.size)))
