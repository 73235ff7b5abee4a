"""A Gaussian whose precision matrix is banded, apart from a few last rows and columns. Its cost is linear in its size."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs

if TYPE_CHECKING:
    from jaxtyping import Float
    from scipy.sparse import csr_array

    from epidsl.common.arrays import Array


class Precision:
    """JᵀJ for a sparse J, held as its Cholesky factor [[L, 0], [Bᵀ, M]]. L is banded, and M is `border` wide."""

    def __init__(self, jacobian: csr_array, border: int) -> None:
        matrix = (jacobian.T @ jacobian).tocoo()
        self.size: int = matrix.shape[0]
        self._inner = inner = self.size - border
        row, column, value = matrix.row, matrix.col, matrix.data
        in_band, in_border = (column <= row) & (row < inner), column >= inner
        below = (row - column)[in_band]
        band, edge = np.zeros((below.max() + 1, inner), order="F"), np.zeros((self.size, border))
        band[below, column[in_band]] = value[in_band]
        edge[row[in_border], column[in_border] - inner] = value[in_border]
        self._band = cholesky_banded(band, lower=True, overwrite_ab=True, check_finite=False)
        self._coupling = self._band_solve(edge[:inner]) if border else edge[:inner]
        self._corner = np.linalg.cholesky(edge[inner:] - self._coupling.T @ self._coupling)

    def _band_solve(self, right: Float[Array, "N K"], transposed: bool = False) -> Float[Array, "N K"]:
        return np.asarray(dtbtrs(self._band, right, uplo="L", trans="T" if transposed else "N")[0])

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self._band[0]).sum() + np.log(self._corner.diagonal()).sum())

    def correlate(self, white: Float[Array, "N K"]) -> Float[Array, "N K"]:
        """Solves by the transposed factor, which turns columns of standard normals into draws with this precision."""
        last = np.linalg.solve(self._corner.T, white[self._inner :])
        return np.vstack([self._band_solve(white[: self._inner] - self._coupling @ last, transposed=True), last])

    def solve(self, right: Float[Array, " N"]) -> Float[Array, " N"]:
        first = self._band_solve(right[: self._inner, None])
        last = np.linalg.solve(self._corner, right[self._inner :, None] - self._coupling.T @ first)
        return self.correlate(np.vstack([first, last]))[:, 0]
