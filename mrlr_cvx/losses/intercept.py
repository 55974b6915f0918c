"""Newton steps for the multinomial intercept, whose Hessian is H = Σᵢ wᵢ (diag pᵢ − pᵢpᵢᵀ).

Adding a constant to every intercept changes nothing. So that direction is given a curvature, which
makes H invertible and leaves the step as it was.
"""

from itertools import repeat

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.team import Team
from mrlr_cvx.kernels.vectors import DOUBLES
from mrlr_cvx.losses import probabilities

# Up to this many classes, forming H costs less than the products that would stand in for it.
MOST_FACTORISED = 100
_LEAST_CURVATURE, _MOST_PRODUCTS = 1e-14, 200


class Factorised:
    """H at the P of the moment, in n K² operations."""

    def __init__(self, team: Team, weights: list[Floats], P: list[Floats], n_classes: int) -> None:
        parts = np.zeros((len(P), P[0].shape[1], P[0].shape[1]))
        team.map(probabilities.second_moments, weights, P, parts)
        moments = parts.sum(axis=0)[:n_classes, :n_classes]
        moments = np.maximum(moments, moments.T)
        hessian = 1.0 / n_classes**2 - moments
        hessian.flat[:: n_classes + 1] += moments.sum(axis=1) + _LEAST_CURVATURE
        self._lu, self._pivots, _ = lapack.dgetrf(hessian)

    def step(self, slope: Floats, error: float) -> Floats:
        step: Floats = lapack.dgetrs(self._lu, self._pivots, -slope)[0]
        return step


class ByProducts:
    """Conjugate gradients, at n K operations for each product with H."""

    def __init__(self, team: Team, weights: list[Floats], P: list[Floats], n_classes: int) -> None:
        self._team, self._weights, self._P, self._n_classes = team, weights, P, n_classes
        self._diagonal = self._sums(np.zeros(n_classes))[1] + _LEAST_CURVATURE

    def _sums(self, v: Floats) -> Floats:
        parts = np.zeros((len(self._P), self._n_classes, 2 * DOUBLES))
        self._team.map(probabilities.add_hessian_product, self._weights, self._P, repeat(v), parts)
        return np.asarray(np.einsum("skhi->hk", parts.reshape(len(parts), -1, 2, DOUBLES)))

    def step(self, slope: Floats, error: float) -> Floats:
        """One that leaves about `error` of the slope's length."""
        shape, diagonal = (self._n_classes,) * 2, self._diagonal

        def times(v: Floats) -> Floats:
            along_constants = diagonal * (diagonal @ v) / diagonal.sum()
            return np.asarray(self._sums(v)[0] + _LEAST_CURVATURE * v + along_constants)

        H, scaling = (
            LinearOperator(shape, f, dtype=float) for f in (times, lambda r: r / diagonal)
        )
        step: Floats = cg(H, -slope, rtol=error, maxiter=_MOST_PRODUCTS, M=scaling)[0]
        return step
