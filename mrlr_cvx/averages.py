"""Sums and means over the rows of each class, for a dense or a sparse matrix.

The classes are numbered from 0.
"""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices

# Up to this many classes, a dense matrix of memberships is the quicker one to multiply by.
_FEW_CLASSES = 32


def dense(block: Any, order: Literal["C", "F"] | None = None) -> Floats:
    """In float64. An array that is so already is not copied."""
    return np.asarray(block.toarray(order) if sparse.issparse(block) else block, float, order)


def squared(X: Any) -> Any:
    """Of an array or a CSR matrix. `X.power` would first sort the indices, which is slow."""
    if sparse.issparse(X):
        return sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape)
    return X**2


def class_sums(X: Any, classes: Indices, weights: Floats) -> Floats:
    """Σᵢ wᵢ xᵢ, with a row for each class."""
    if sparse.issparse(X):  # Several times faster than a product of two sparse matrices.
        return np.array([columns @ own for columns, own in _each_class(X, classes, weights)])
    n_classes, rows = classes.max() + 1, np.arange(len(classes))
    if n_classes <= min(_FEW_CLASSES, X.shape[1]):
        membership = np.zeros((n_classes, len(rows)))
        membership[classes, rows] = weights
        return np.asarray(membership @ X)
    return np.asarray(sparse.csr_array((weights, (classes, rows))) @ X)


def class_means(X: Any, classes: Indices, weights: Floats | None = None) -> Floats:
    """A class with no weight has zeros."""
    return class_sums(X, classes, _shares_of_class(classes, weights))


def class_means_and_variances(
    X: Any, classes: Indices, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    means, variances = np.zeros((2, classes.max() + 1, X.shape[1]))
    for k, (columns, own) in enumerate(_each_class(X, classes, _shares_of_class(classes, weights))):
        means[k] = columns @ own
        if sparse.issparse(columns):
            columns.data **= 2
            variances[k] = np.maximum(columns @ own - means[k] ** 2, 0.0)
        else:
            columns -= means[k, :, None]
            variances[k] = np.square(columns, out=columns) @ own
    return means, variances


def _shares_of_class(classes: Indices, weights: Floats | None) -> Floats:
    totals = np.bincount(classes, weights)
    return np.asarray((1.0 if weights is None else weights) / np.where(totals, totals, 1)[classes])


def _each_class(X: Any, classes: Indices, weights: Floats) -> Iterator[tuple[Any, Floats]]:
    """A float64 copy of the class's rows that have weight, transposed, and those weights."""
    X = X.tocsr() if sparse.issparse(X) else X
    for k in range(classes.max() + 1):
        rows = np.flatnonzero((classes == k) & (weights != 0))
        columns = X[rows].T
        if sparse.issparse(columns):  # Its own `astype` would sort the indices.
            columns.data = dense(columns.data)
        yield columns if sparse.issparse(columns) else dense(columns), weights[rows]
