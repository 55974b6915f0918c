"""Products of the columns of one set's rows, which are an array or a CSR matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import dense, squared

VALUES_AT_ONCE = 4_000_000
# A sparse matrix with this share of entries is multiplied faster as arrays.
_WELL_FILLED = 0.08


class Products:
    """`mean` is each column's, and `squares` its sum of squares about that."""

    def __init__(self, X: Any) -> None:
        self.X, n_rows = X, X.shape[0]
        self.mean: Floats = X.sum(axis=0) / n_rows
        squares = squared(X).sum(axis=0) if sparse.issparse(X) else np.einsum("ij,ij->j", X, X)
        self.squares: Floats = np.maximum(squares - n_rows * self.mean**2, 0.0)
        self._leading = np.zeros((0, X.shape[1]))

    def with_leading(self, count: int) -> Floats:
        """The sums of products, about the means, of the first `count` columns with every column."""
        if count > len(self._leading):
            sums = sum(dense(block[:, :count].T @ block) for _, block in _row_blocks(self.X))
            self._leading = sums - self.X.shape[0] * np.outer(self.mean[:count], self.mean)
        return self._leading[:count]

    def residuals(self, features: Indices, others: Indices, slopes: Floats) -> Floats:
        """X[:, features] − X[:, others] slopes, stored by columns, which are later sorted."""
        found = dense(self.X[:, features], "F")
        if len(others):
            for span, block in _row_blocks(self.X[:, others]):
                found[span] -= (slopes.T @ block.T).T
        return found


def _row_blocks(X: Any) -> Iterator[tuple[slice, Any]]:
    n_rows, n_columns = X.shape
    if not sparse.issparse(X) or X.nnz < _WELL_FILLED * n_rows * n_columns:
        yield slice(None), X
        return
    height = 1 + VALUES_AT_ONCE // 8 // n_columns
    for start in range(0, n_rows, height):
        span = slice(start, start + height)
        yield span, X[span].toarray()
