"""Copying X, or some of its columns, into the layouts of `matrices`."""

from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.matrices import Panels, SparseRows
from mrlr_cvx.kernels.alignment import aligned_zeros, read_only
from mrlr_cvx.kernels.compilation import kernel
from mrlr_cvx.kernels.vectors import TILE, at


@kernel
def pack_panels(
    X: Floats, start: int, origin: Floats, weights: Floats, panels: Floats, sums: Floats
) -> None:
    """Fill the panels with d = X[start:] − origin, and add Σ w d and Σ w d² to `sums`."""
    for block in range(len(panels)):
        first = start + block * TILE
        for j in range(len(origin)):
            total, squares = 0.0, 0.0
            for i in range(min(TILE, len(X) - first)):
                panels[block, j, i] = value = at(X, (first + i, j)) - origin[j]
                total += at(weights, (block, i)) * value
                squares += at(weights, (block, i)) * value * value
            sums[0, j] += total
            sums[1, j] += squares


def sparse_rows(values: Floats, columns: Indices, starts: Indices) -> SparseRows:
    return SparseRows(read_only(values), read_only(columns), read_only(starts))


@kernel
def column_sums(X: SparseRows, weights: Floats, origin: Floats, sums: Floats) -> None:
    """Add Σ 1, Σ w, Σ w d and Σ w d² over each column's stored entries, for d = x − origin."""
    for i in range(len(weights)):
        weight = weights[i]
        for t in range(X.starts[i], X.starts[i + 1]):
            j = np.uint32(at(X.columns, (t,)))
            offset = at(X.values, (t,)) - origin[j]
            sums[j, 0] += 1.0
            sums[j, 1] += weight
            sums[j, 2] += weight * offset
            sums[j, 3] += weight * offset * offset


def select_as_rows(X: SparseRows, position: Indices, n_stored: int, dtype: Any) -> SparseRows:
    """Column j of X becomes column position[j], or is left out if that is −1."""
    values, columns = np.empty(n_stored + 1, dtype), np.empty(n_stored + 1, np.int32)
    starts = np.zeros(len(X.starts), np.int64)
    _gather(X, 0, position, values, columns, starts)
    return sparse_rows(values, columns, starts)


@kernel
def _gather(
    X: SparseRows, first: int, position: Indices, values: Floats, columns: Indices, starts: Indices
) -> None:
    """The selected entries of the rows from `first` on, as many rows as `starts` has room for."""
    # Every entry is written, and kept only by moving on: there is no branch to mispredict.
    kept = np.uint64(0)  # Unsigned, which spares numba's test for a negative index.
    for i in range(len(starts) - 1):
        for t in range(X.starts[first + i], X.starts[first + i + 1]):
            column = at(position, (at(X.columns, (t,)),))
            values[kept], columns[kept] = at(X.values, (t,)), column
            kept += np.uint64(column >= 0)
        starts[i + 1] = kept


def multiply_selected(X: SparseRows, position: Indices, coef: Floats, out: Floats) -> None:
    """`multiply` on the selected columns, which are copied for one block at a time."""
    room = TILE * len(coef)
    rows = SparseRows(
        np.empty(room, X.values.dtype), np.empty(room, np.int32), np.zeros(TILE + 1, np.int64)
    )
    _multiply_by_blocks(X, position, rows, coef, out)


@kernel
def _multiply_by_blocks(
    X: SparseRows, position: Indices, rows: SparseRows, coef: Floats, out: Floats
) -> None:
    for first in range(0, len(out), TILE):
        _gather(X, first, position, rows.values, rows.columns, rows.starts)
        rows.multiply(0, coef, out[first : first + TILE])


def select_as_panels(X: SparseRows, position: Indices) -> Panels:
    n_selected = int(position.max()) + 1
    panels = aligned_zeros((X.n_blocks, n_selected + 1, TILE), np.float32)
    _scatter(X, position, panels)
    return Panels(panels, np.arange(n_selected))


@kernel
def _scatter(X: SparseRows, position: Indices, panels: Floats) -> None:
    # Entries of other columns land in the spare column, at position −1.
    for i in range(len(X.starts) - 1):
        for t in range(X.starts[i], X.starts[i + 1]):
            panels[i // TILE, at(position, (at(X.columns, (t,)),)), i % TILE] = at(X.values, (t,))
