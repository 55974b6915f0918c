"""Held-out values that lie far outside anything that a fit was trained on."""

from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices

# A value is wild if it misses its column's training range by this many times that range.
_RANGES = 2.0
_ROWS_FOR_A_FIRST_LOOK = 300


def wild_values(train: Any, test: Any) -> Any:
    """A CSC mask of the wild values in `test`. The matrices are both dense, or both sparse."""
    # More rows only widen a range, so a few of them clear most columns.
    few = np.arange(0, train.shape[0], 1 + train.shape[0] // _ROWS_FOR_A_FIRST_LOOK)
    (low, high), (lowest, highest) = _widened(*column_ranges(train[few])), column_ranges(test)
    if not len(doubted := np.flatnonzero((lowest < low) | (highest > high))):
        return sparse.csc_array(test.shape, dtype=bool)
    rows, columns = _wild_entries(train[:, doubted], test[:, doubted])
    return sparse.csc_array((np.ones(len(rows), bool), (rows, doubted[columns])), test.shape)


def _wild_entries(train: Any, test: Any) -> tuple[Indices, ...]:
    low, high = _widened(*column_ranges(train))
    low, high = np.where(high > low, [low, high], [[-np.inf], [np.inf]])  # No fit uses a constant.
    if not sparse.issparse(test):
        return np.nonzero((test < low) | (test > high))
    # Zeros are not stored. Where zero is itself wild, shift the column so that they are.
    shift = np.clip(0.0, low, high)
    shifts = sparse.csr_array(np.ones((test.shape[0], 1))) @ sparse.csr_array(shift[None])
    entries = sparse.coo_array(test - shifts)
    values = entries.data + shift[entries.col]
    is_wild = (values < low[entries.col]) | (values > high[entries.col])
    return entries.row[is_wild], entries.col[is_wild]


def _widened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    margin = _RANGES * (high - low)
    return low - margin, high + margin


def column_ranges(X: Any) -> tuple[Floats, Floats]:
    """Of an array, or a sparse matrix without duplicates."""
    if not sparse.issparse(X):
        return X.min(axis=0).astype(float), X.max(axis=0).astype(float)
    X = X.tocsr()
    # A column with an entry that is not stored has a zero.
    is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
    low, high = (np.where(is_full, end, 0.0).astype(X.dtype) for end in (np.inf, -np.inf))
    np.minimum.at(low, X.indices, X.data)
    np.maximum.at(high, X.indices, X.data)
    return low.astype(float), high.astype(float)
