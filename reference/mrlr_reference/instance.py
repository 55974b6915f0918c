"""One problem, once its arguments are checked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax

from mrlr_reference.checks import Array, coarse_rows, finite_array
from mrlr_reference.errors import InputError


@dataclass(frozen=True)
class Instance:
    """One problem. The row weights are positive and sum to 1."""

    X: Any
    Y: Array
    sets: list[list[int]]
    gamma: float
    lam: float
    set_weights: Array
    feature_weights: Array
    row_weights: Array

    def expectation_step(self, Z: Array) -> "Instance":
        """The convex problem in which each coarse label is softmax(z) inside its set."""
        inside = softmax(np.where(self.Y > 0, Z, -np.inf), axis=1)
        return replace(self, Y=np.where(coarse_rows(self.Y)[:, None], inside, self.Y))

    def coefficients(self, beta: ArrayLike, intercept: ArrayLike) -> tuple[Array, Array]:
        beta, intercept = finite_array("beta", beta), finite_array("intercept", intercept)
        p, K = self.X.shape[1], self.Y.shape[1]
        if beta.shape != (p, K) or intercept.shape != (K,):
            raise InputError(
                f"beta and intercept have shapes {beta.shape} and {intercept.shape}, but need "
                f"{(p, K)} and {(K,)}. If beta has a row per class, transpose it."
            )
        return beta, intercept

    @property
    def has_gap(self) -> bool:
        """Whether the problem is convex, and shrinking its residual gives a dual point."""
        unpenalised = self.feature_weights == 0
        if unpenalised.any():
            unpenalised &= self.moments()[1] > 0
        return self.gamma > 0 and not unpenalised.any() and not coarse_rows(self.Y).any()

    def moments(self) -> tuple[Array, Array]:
        """The weighted mean and sd of each column. A constant column has sd 0."""
        mean, sd = self.row_weights @ self.X, np.zeros(self.X.shape[1])
        by_column = self.X.tocsc() if sparse.issparse(self.X) else self.X
        width = 1 + 2**22 // self.X.shape[0]
        for start in range(0, len(sd), width):
            block = by_column[:, start : start + width]
            block = block.toarray() if sparse.issparse(block) else block
            offsets = block - block[0]
            offsets -= self.row_weights @ offsets
            sd[start : start + width] = np.sqrt(self.row_weights @ offsets**2)
        return mean, np.where(sd > 1e-13 * np.abs(mean), sd, 0.0)

    def standardised(self) -> tuple["Instance", NDArray[np.intp], Array, Array]:
        """The same problem in other coordinates, on the columns that can enter the model.

        Also returns those columns, and their means and sds.
        """
        mean, sd = self.moments()
        kept = np.flatnonzero((sd > 0) & np.isfinite(self.feature_weights))
        X = self.X[:, kept].toarray() if sparse.issparse(self.X) else self.X[:, kept]
        weights = self.feature_weights[kept] / sd[kept]
        scaled = replace(self, X=(X - mean[kept]) / sd[kept], feature_weights=weights)
        return scaled, kept, mean[kept], sd[kept]
