"""Held-out values that lie far outside anything that a fit was trained on."""

from typing import Any

import numpy as np
from scipy import sparse

from mrlr_cvx.arrays import Floats
from mrlr_cvx.averages import dense

# A value is wild if it misses its column's training range by this many times that range.
_RANGES = 2.0


def wild_values(train: Any, test: Any) -> Any:
    """A CSC mask of the wild values in `test`. The matrices are both dense, or both sparse."""
    low, high = column_ranges(train)
    margin = np.where(high > low, _RANGES * (high - low), np.inf)  # No fit uses a constant column.
    low, high = low - margin, high + margin
    if not sparse.issparse(test):
        return sparse.csc_array((test < low) | (test > high))
    # Zeros are not stored. Where zero is itself wild, shift the column so that they are.
    shift = np.clip(0.0, low, high)
    shifts = sparse.csr_array(np.ones((test.shape[0], 1))) @ sparse.csr_array(shift[None])
    entries = sparse.coo_array(test - shifts)
    values = entries.data + shift[entries.col]
    is_wild = (values < low[entries.col]) | (values > high[entries.col])
    where = (entries.row[is_wild], entries.col[is_wild])
    return sparse.csc_array((is_wild[is_wild], where), shape=test.shape)


def column_ranges(X: Any) -> tuple[Floats, Floats]:
    X = X.tocsc() if sparse.issparse(X) else X
    return flat(X.min(axis=0)), flat(X.max(axis=0))


def flat(values: Any) -> Floats:
    """A new float64 vector from one dense or sparse row or column."""
    return dense(values).flatten()
