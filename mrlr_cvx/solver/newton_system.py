"""Newton's linear system on a few dense columns: Σᵢ wᵢ Hᵢ ⊗ xᵢxᵢᵀ, plus a block for each row of β.

Its terms can differ by more than 1e16, so that one would erase the others from a plain sum.
A row of X that is 1e8 times the rest does so. Such rows are left out of the Cholesky factor, and
their square roots join it by QR. A set that is nearly tied does so too. Each row of β is therefore
turned to the axes of its block, which puts the huge part on the diagonal, where it is harmless.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from mrlr_cvx.arrays import Floats, Indices, Mask
from mrlr_cvx.solver.cones import ConeEquations
from mrlr_cvx.solver.problem import Problem

# A row is stiff if it has this many times the typical row's curvature. Only so many are set apart.
_STIFF, _MOST_STIFF_ROWS = 1e5, 32
_ENTRIES_AT_ONCE = 2**20
# Shares of the diagonal to add to it, until rounding no longer makes the matrix indefinite.
_JITTERS = (1e-15, 1e-13, 1e-10, 1e-6)


class Columns(NamedTuple):
    """X = standardised columns − centre, and then a column of ones if there is an intercept.

    An outlier rules a column's mean and sd. So `centre` is the median, and `spread` is the median
    of the distances from it that are not zero.
    """

    X: Floats
    centre: Floats
    spread: Floats

    def of_features(self, kept: Mask) -> Columns:
        dropped = np.flatnonzero(~kept)
        return Columns(np.delete(self.X, dropped, axis=1), self.centre[kept], self.spread[kept])

    def row_sizes(self, units: Floats) -> Floats:
        """maxⱼ |xᵢⱼ| / unitsⱼ, but at least 1."""
        return np.asarray((np.abs(self.X[:, : len(self.centre)]) / units).max(axis=1, initial=1.0))


def dense_columns(problem: Problem, features: Indices) -> Columns:
    design, n, width = problem.design, problem.design.n_rows, problem.design.n_outputs
    X = np.ones((n, len(features) + design.has_intercept))
    for first in range(0, len(features), width):
        some = features[first : first + width]
        z = design.predictor(some, np.eye(len(some) + 1, width) * (np.arange(width) < len(some)))
        X[:, first : first + len(some)] = z[:, : len(some)]
    values = X[:, : len(features)]
    centre = np.partition(values, n // 2, axis=0)[n // 2] * design.has_intercept
    values -= centre
    distances = np.sort(np.abs(values), axis=0)
    middle = n - 1 - np.count_nonzero(distances > 1e-14, axis=0) // 2
    return Columns(X, centre, distances[middle, np.arange(len(features))])


class Curvature:
    """Hᵢ = diag dᵢ, less dᵢdᵢᵀ / Σ dᵢ if the loss ignores shifts.

    One class may have nearly all of dᵢ, so no formula here subtracts that class from the total.
    """

    def __init__(self, D: Floats, ignores_shifts: bool) -> None:
        self.D, self.ignores_shifts = D, ignores_shifts
        self.shares = D / D.sum(axis=1, keepdims=True) * ignores_shifts
        self._largest = np.arange(len(D)), D.argmax(axis=1)

    def times(self, V: Floats) -> Floats:
        if self.ignores_shifts:
            V = V - V[self._largest][:, None]
            V -= np.einsum("ik,ik->i", self.shares, V)[:, None]
        return self.D * V

    def diagonal(self) -> Floats:
        if not self.ignores_shifts:
            return self.D
        return np.asarray(self.D * (self.shares @ (1.0 - np.eye(self.D.shape[1]))))

    def roots(self, rows: Indices) -> Floats:
        """Fᵢ, for Hᵢ = FᵢᵀFᵢ"""
        centring = np.eye(self.D.shape[1]) - self.shares[rows, None, :]
        return np.asarray(np.sqrt(self.D[rows])[:, :, None] * centring)


class NewtonSystem:
    """Row j may move only within the range of the projector freedoms[j]."""

    def __init__(self, columns: Columns, weights: Floats, ridges: Floats, freedoms: Floats) -> None:
        self._X, self._weights, self._ridges, self._freedoms = columns.X, weights, ridges, freedoms
        stiffness = weights * columns.row_sizes(columns.spread) ** 2
        order = np.argsort(-stiffness)
        stiffest = order[:_MOST_STIFF_ROWS]
        self._stiff = stiffest[stiffness[stiffest] > _STIFF * stiffness[order[len(order) // 2]]]
        self._calm_weights = weights.copy()
        self._calm_weights[self._stiff] = 0.0

    def factorise(self, curvature: Curvature, cones: ConeEquations) -> None:
        """Raises LinAlgError if the matrix is not positive definite."""
        self._factor = np.zeros(0)  # Free the last one first.
        n_features, (n_rows, n_classes, _) = len(self._ridges), self._freedoms.shape
        self._choose_axes(cones.rough_hessian())
        if not len(self._free):
            raise np.linalg.LinAlgError
        matrix = self._turned(self._turned(self._calm_hessian(curvature)).T)
        blocks = np.einsum("jkjl->jkl", matrix.reshape(n_rows, n_classes, n_rows, n_classes))
        blocks[:n_features] += cones.hessian(self._axes[:n_features])
        np.einsum("jkk->jk", blocks)[:n_features] += self._ridges
        matrix = matrix[np.ix_(self._free, self._free)]
        diagonal = matrix.diagonal().copy()
        for jitter in _JITTERS:
            np.fill_diagonal(matrix, (1.0 + jitter) * diagonal)
            self._factor, failed = lapack.dpotrf(matrix.T)
            if not failed:
                break
        else:
            raise np.linalg.LinAlgError
        if len(self._stiff):
            scaled = np.sqrt(self._weights[self._stiff, None]) * self._X[self._stiff]
            roots = self._turned(np.einsum("ij,ilk->jkil", scaled, curvature.roots(self._stiff)))
            self._factor = lapack.dtpqrt(
                0, min(16, len(matrix)), self._factor, roots[self._free].T, overwrite_a=True
            )[0]

    def solve(self, right_side: Floats) -> Floats:
        turned = np.zeros(right_side.size)
        turned[self._free] = lapack.dpotrs(self._factor, self._turned(right_side)[self._free, 0])[0]
        return np.asarray(np.einsum("jka,ja->jk", self._axes, turned.reshape(right_side.shape)))

    def _choose_axes(self, blocks: Floats) -> None:
        """The eigenvectors of each block. Those that are not free get the eigenvalue −1."""
        freedoms, sizes = self._freedoms, np.einsum("jkk->j", blocks)[:, None, None]
        scaled = np.zeros(freedoms.shape)
        np.divide(blocks, sizes, out=scaled[: len(blocks)], where=sizes > 0)
        values, self._axes = np.linalg.eigh(
            freedoms @ scaled @ freedoms + freedoms - np.eye(freedoms.shape[1])
        )
        self._free = np.flatnonzero(values > -0.5)

    def _turned(self, array: Floats) -> Floats:
        """Its first axis runs over the entries of the rows, and then over their axes."""
        n_rows, n_classes, _ = self._axes.shape
        turned = self._axes.transpose(0, 2, 1) @ array.reshape(n_rows, n_classes, -1)
        return np.reshape(turned, (n_rows * n_classes, -1))

    def _calm_hessian(self, curvature: Curvature) -> Floats:
        (n, n_rows), n_classes = self._X.shape, curvature.D.shape[1]
        size, weights = n_rows * n_classes, self._calm_weights[:, None]
        matrix, within = np.zeros((size, size), order="F"), np.zeros((size, n_rows))
        coupling = np.sqrt(weights * curvature.D * curvature.shares)
        diagonal = weights * curvature.diagonal()
        n_at_once = 1 + _ENTRIES_AT_ONCE // size
        for first in range(0, n, n_at_once):
            some = slice(first, first + n_at_once)
            X = self._X[some]
            within += np.einsum("ij,ik->ijk", X, diagonal[some]).reshape(-1, size).T @ X
            if curvature.ignores_shifts:  # Between two classes, Hᵢ is −couplingᵢ couplingᵢᵀ.
                outer = np.einsum("ij,ik->ijk", X, coupling[some]).reshape(-1, size)
                matrix = blas.dsyrk(-1.0, outer.T, 1.0, matrix, overwrite_c=True)
        hessian = np.add(matrix, matrix.T, order="C").reshape(n_rows, n_classes, n_rows, n_classes)
        np.einsum("jklk->jkl", hessian)[:] = within.reshape(n_rows, n_classes, n_rows)
        return np.reshape(hessian, (size, size))
