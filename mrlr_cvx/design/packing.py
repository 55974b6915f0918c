"""Copying X, or some of its columns, into the layouts of `matrices`."""

from typing import Any

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.matrices import Compressed, SparseRows
from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width, read_only
from mrlr_cvx.kernels.compilation import kernel
from mrlr_cvx.kernels.vectors import at


@kernel
def pack_panels(
    X: Floats, start: int, origin: Floats, weights: Floats, panels: Floats, sums: Floats
) -> None:
    """Fill the panels with d = X[start:] − origin, and add Σ w d and Σ w d² to `sums`."""
    for block in range(len(panels)):
        first = block * panels.shape[2]
        for j in range(len(origin)):
            total, squares = 0.0, 0.0
            for i in range(min(panels.shape[2], len(weights) - first)):
                panels[block, j, i] = value = at(X, (start + first + i, j)) - origin[j]
                total += at(weights, (first + i,)) * value
                squares += at(weights, (first + i,)) * value * value
            sums[0, j] += total
            sums[1, j] += squares


def compressed(values: Floats, columns: Indices, starts: Indices) -> Compressed:
    return Compressed(read_only(values), read_only(columns), read_only(starts))


def sparse_rows(X: Compressed, length: int, n_outputs: int, dtype: Any) -> SparseRows:
    """For blocks of this length, and arithmetic in `dtype`."""
    rows = aligned_zeros((length, padded_width(n_outputs, dtype)), dtype)
    return SparseRows(X, (len(X.starts) - 1) // length, rows)


@kernel
def column_sums(X: Compressed, weights: Floats, origin: Floats, sums: Floats) -> None:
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


def select_as_rows(X: Compressed, position: Indices, n_stored: int, dtype: Any) -> Compressed:
    """Column j of X becomes column position[j], or is left out if that is −1."""
    values, columns = np.empty(n_stored + 1, dtype), np.empty(n_stored + 1, np.int32)
    starts = np.zeros(len(X.starts), np.int64)
    _gather(X, 0, position, values, columns, starts)
    return compressed(values, columns, starts)


@kernel
def _gather(
    X: Compressed, first: int, position: Indices, values: Floats, columns: Indices, starts: Indices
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


def transposed_blocks(X: Compressed, length: int, n_columns: int) -> Compressed:
    """The transposes of X's blocks, one under another."""
    n_stored, n_blocks = X.starts[-1] - X.starts[0], (len(X.starts) - 1) // length
    values, rows = np.empty(n_stored, X.values.dtype), np.empty(n_stored, np.uint16)
    starts = np.zeros(n_blocks * n_columns + 2, np.int64)
    _sort_by_column(X, length, n_columns, values, rows, starts)
    return compressed(values, rows, starts[:-1])


@kernel
def _sort_by_column(
    X: Compressed, length: int, n_columns: int, values: Floats, rows: Indices, starts: Indices
) -> None:
    """A counting sort. Each column's start is kept one place late, and so ends as its end."""
    for block in range((len(X.starts) - 1) // length):
        in_rows, ends = X.starts[block * length :], starts[block * n_columns + 1 :]
        for t in range(in_rows[0], in_rows[length]):
            ends[np.uint32(at(X.columns, (t,)) + 1)] += 1
        for j in range(n_columns):
            ends[j + 1] += ends[j]
        for i in range(length):
            for t in range(in_rows[i], in_rows[i + 1]):
                column = np.uint32(at(X.columns, (t,)))
                place = np.uint64(ends[column])
                values[place], rows[place] = at(X.values, (t,)), i
                ends[column] += 1


def multiply_selected(X: Compressed, position: Indices, coef: Floats, out: Floats) -> None:
    """`multiply` on the selected columns, which are copied for one block at a time."""
    _, height, length = out.shape
    room = length * len(coef)
    block = Compressed(
        np.empty(room, X.values.dtype), np.empty(room, np.int32), np.zeros(length + 1, np.int64)
    )
    _multiply_by_blocks(X, position, sparse_rows(block, length, height, out.dtype), coef, out)


@kernel
def _multiply_by_blocks(
    X: Compressed, position: Indices, selected: SparseRows, coef: Floats, out: Floats
) -> None:
    values, columns, starts = selected.X
    for block in range(len(out)):
        _gather(X, block * out.shape[2], position, values, columns, starts)
        selected.multiply(0, coef, out[block])


def select_as_panels(X: Compressed, position: Indices, length: int, dtype: Any) -> Floats:
    """The values of `Panels`, with a spare column."""
    shape = ((len(X.starts) - 1) // length, int(position.max()) + 2, length)
    _scatter(X, position, panels := aligned_zeros(shape, dtype))
    return panels


@kernel
def _scatter(X: Compressed, position: Indices, panels: Floats) -> None:
    # Entries of other columns land in the spare column, at position −1.
    for i in range(len(X.starts) - 1):
        block, row = panels[i // panels.shape[2]], i % panels.shape[2]
        for t in range(X.starts[i], X.starts[i + 1]):
            block[at(position, (at(X.columns, (t,)),)), row] = at(X.values, (t,))
