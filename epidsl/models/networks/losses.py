"""What training minimizes. For an output z and a target y, the losses are

mse       (z - y)²
mae       |z - y|
binary    log(1 + exp z) - y z, the log loss of the chance sigmoid(z)
quantile  twice the mean over the levels τ of the pinball loss of y - z - Φ⁻¹(τ)
"""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common.arrays import Array
from epidsl.forecasts.base import LEVELS
from epidsl.forecasts.scores import pinball
from epidsl.models.learners.linear import sigmoid
from epidsl.models.networks.architectures import Architecture
from epidsl.models.networks.defaults import Loss
from epidsl.solvers.noise import Key
from epidsl.solvers.runtime import padded, padded_size

if TYPE_CHECKING:
    from jaxtyping import Float

NORMAL_QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)
"""Added to a quantile network's outputs, so that it starts from a sound distribution."""


class PaddedRows(NamedTuple):
    """Training rows, padded to one of a few sizes so that few programs are compiled."""

    x: Float[jax.Array, "N D"]
    y: Float[jax.Array, "N K"]
    seen: Float[jax.Array, "N K"]
    """1 where `y` is a real value, 0 where it is missing or padding."""

    @classmethod
    def of(
        cls, x: Float[Array, "N D"], y: Float[Array, "N K"], dtype: type, most: int | None = None, coarse: bool = False
    ) -> PaddedRows:
        """Of more than `most` rows, that many are kept, evenly spaced."""
        if most and len(x) > most:
            chosen = np.linspace(0, len(x) - 1, most).round().astype(int)
            x, y = x[chosen], y[chosen]
        size = padded_size(len(x), coarse)
        # These stay NumPy's arrays until a compiled program takes them.
        return jax.tree.map(lambda part: padded(part.astype(dtype), size), cls._make((x, np.nan_to_num(y), np.isfinite(y))))


class NetworkLoss(NamedTuple):
    """A network's loss as a function of its weights. Each value of this class has its own compiled programs."""

    architecture: Architecture
    kind: Loss

    def of_weights(
        self, weights: Float[jax.Array, " W"], rows: PaddedRows, dropout_key: Key | None = None
    ) -> Float[jax.Array, ""]:
        return self.of_outputs(self.architecture.forward(weights, rows.x, dropout_key), rows)

    def of_outputs(self, outputs: Float[jax.Array, "N outputs"], rows: PaddedRows) -> Float[jax.Array, ""]:
        """The mean over the targets that are present."""
        match self.kind:
            case "quantile":
                levels = LEVELS.astype(outputs.dtype)
                error = rows.y[..., None] - outputs.reshape(*rows.y.shape, -1) - NORMAL_QUANTILES
                losses = 2 * pinball(error, levels).mean(axis=-1)
            case "binary":
                losses = jax.nn.softplus(outputs) - rows.y * outputs
            case "mae":
                losses = jnp.abs(outputs - rows.y)
            case "mse":
                losses = (outputs - rows.y) ** 2
        return jnp.sum(losses * rows.seen) / jnp.maximum(rows.seen.sum(), 1)

    def errors(self, weights: Float[jax.Array, " W"], rows: PaddedRows) -> Float[jax.Array, " N*K"]:
        """What least squares minimizes. For a class, that is the error of its chance."""
        return self._errors_of(self.architecture.forward(weights, rows.x), rows)

    def jacobian(self, weights: Float[jax.Array, " W"], rows: PaddedRows) -> Float[jax.Array, "N*K W"]:
        """Each error depends on one row, so a gradient for each row is far cheaper than differentiating them all together."""

        def of_row(layers: list[tuple[jax.Array, jax.Array]], row: PaddedRows) -> jax.Array:
            return self._errors_of(self.architecture.through(layers, row.x[None])[0], row)

        parts = jax.vmap(jax.jacrev(of_row), (None, 0))(list(self.architecture.layers(weights)), rows)
        return jnp.concatenate([part.reshape(rows.y.size, -1) for part in jax.tree.leaves(parts)], axis=1)

    def _errors_of(self, outputs: jax.Array, rows: PaddedRows) -> jax.Array:
        predicted = sigmoid(outputs) if self.kind == "binary" else outputs
        return ((predicted - rows.y) * rows.seen).reshape(-1)
