"""X as the kernels want it: laid out by its density, with the mean and sd of each column."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from mrlr_cvx.engine.arrays import Floats, Indices, aligned_zeros, round_up
from mrlr_cvx.engine.gradient import Columns, predict, standardised
from mrlr_cvx.engine.jit import kernel
from mrlr_cvx.engine.matrices import Matrix, Panels, SparseRows
from mrlr_cvx.engine.simd import TILE, at

# The dense kernel does about three entries in the time the sparse one does one.
_DENSE_FROM = 0.3
# Below this many entries, speed is no reason to convert X or to use float32.
_SMALL = 20_000
# A column whose sd is within rounding error of its mean is constant.
_CONSTANT = 1e-13
_CHUNK_ENTRIES = 1 << 16


class Design(ABC):
    """`mean` and `sd` are weighted, without n − 1. A constant column has sd exactly 0."""

    mean: Floats
    sd: Floats
    suits_float32: bool

    def __init__(self, shape: tuple[int, int], n_outputs: int) -> None:
        self.n_rows, self.n_features = shape
        self.n_padded_rows = round_up(self.n_rows, TILE)
        self.n_outputs = n_outputs

    def _set_moments(self, mean: Floats, variance: Floats) -> None:
        if not np.isfinite(variance).all():
            raise ValueError("X has values too large to square. Rescale those columns.")
        sd = np.sqrt(np.maximum(variance, 0.0))
        varies = sd > _CONSTANT * np.abs(mean)
        self.mean, self.sd = mean, np.where(varies, sd, 0.0)
        self.inverse_sd = np.divide(1.0, sd, out=np.zeros_like(sd), where=varies)
        in_range = (sd[varies] > 1e-15) & (sd[varies] < 1e15)
        self.suits_float32 = self.n_rows * self.n_features > _SMALL and bool(in_range.all())

    def _standardised(
        self, matrix: Matrix, centre: Floats, features: Indices, dtype: DTypeLike
    ) -> Columns:
        return standardised(matrix, centre, self.inverse_sd[features], self.n_outputs, dtype)

    @abstractmethod
    def select(self, features: Indices, dtype: DTypeLike) -> Columns:
        """These columns (sorted, distinct), standardised, for arithmetic in `dtype`."""

    @abstractmethod
    def predict(self, everything: Columns, features: Indices, rows: Floats, out: Floats) -> None:
        """out = the predictor of a point on `features`, given all columns selected in float64."""


class DenseDesign(Design):
    """Holds a centred copy of X, and a float32 one once it is asked for."""

    def __init__(self, X: NDArray[Any], weights: Floats, n_outputs: int) -> None:
        super().__init__((X.shape[0], X.shape[1]), n_outputs)
        panels = aligned_zeros((self.n_padded_rows // TILE, self.n_features, TILE))
        # The first row is taken off first, so that a constant column becomes exactly zero.
        origin = X[0].astype(np.float64)
        height = round_up(1 + _CHUNK_ENTRIES // self.n_features, TILE)
        chunks = [slice(start, start + height) for start in range(0, self.n_rows, height)]
        mean = origin + sum(np.einsum("i,ij", weights[rows], X[rows] - origin) for rows in chunks)
        variance = np.zeros(self.n_features)
        buffer = np.zeros((min(height, self.n_padded_rows), self.n_features))
        for rows in chunks:
            n_rows = len(weights[rows])
            centred = np.subtract(X[rows], mean, out=buffer[:n_rows])
            variance += np.einsum("i,ij,ij->j", weights[rows], centred, centred)
            buffer[n_rows:] = 0.0
            blocks = panels[rows.start // TILE : rows.stop // TILE]
            blocks[:] = buffer.reshape(-1, TILE, self.n_features)[: len(blocks)].transpose(0, 2, 1)
        self._set_moments(mean, variance)
        self._panels = {panels.dtype: panels}

    def select(self, features: Indices, dtype: DTypeLike) -> Columns:
        if np.dtype(dtype) not in self._panels:
            exact = self._panels[np.dtype(np.float64)]
            rounded = aligned_zeros(exact.shape, dtype)
            with np.errstate(over="ignore"):  # Only in constant columns, which no one selects.
                rounded[:] = exact
            self._panels[rounded.dtype] = rounded
        panels = Panels(self._panels[np.dtype(dtype)], features)
        return self._standardised(panels, np.zeros(len(features)), features, dtype)

    def predict(self, everything: Columns, features: Indices, rows: Floats, out: Floats) -> None:
        predict(self.select(features, np.float64), rows, out)


class SparseDesign(Design):
    """Shares the arrays of a CSR matrix, and copies only the columns that are selected."""

    def __init__(self, X: Any, weights: Floats, n_outputs: int) -> None:
        super().__init__(X.shape, n_outputs)
        starts = np.pad(X.indptr.astype(np.int64), (0, self.n_padded_rows - self.n_rows), "edge")
        self._rows = _frozen(X.data, X.indices.astype(np.int32, copy=False), starts)
        self._counts = np.zeros(self.n_features, np.int64)
        mean, variance = np.zeros((2, self.n_features))
        _sparse_moments(self._rows, weights, self._counts, mean, variance)
        self._set_moments(mean, variance)
        # Centring after the product cancels digits where the mean dwarfs the sd.
        self.suits_float32 &= bool((np.abs(mean) * self.inverse_sd < 30.0).all())

    def select(self, features: Indices, dtype: DTypeLike) -> Columns:
        matrix: Matrix = self._rows
        stored = np.result_type(np.float32, min(self._rows.values.dtype, np.dtype(dtype)))
        n_stored = int(self._counts[features].sum())
        position = np.full(self.n_features, -1, np.int32)
        position[features] = np.arange(len(features))
        if np.dtype(dtype) == np.float32 and n_stored > _DENSE_FROM * self.n_rows * len(features):
            panels = aligned_zeros((self.n_padded_rows // TILE, len(features) + 1, TILE), dtype)
            _scatter_columns(self._rows, position, panels)
            matrix = Panels(panels, np.arange(len(features)))
        elif len(features) < self.n_features or stored != self._rows.values.dtype:
            values, columns = np.empty(n_stored + 1, stored), np.empty(n_stored + 1, np.int32)
            starts = np.zeros_like(self._rows.starts)
            _gather_columns(self._rows, position, values, columns, starts)
            matrix = _frozen(values, columns, starts)
        return self._standardised(matrix, self.mean[features], features, dtype)

    def predict(self, everything: Columns, features: Indices, rows: Floats, out: Floats) -> None:
        # Selecting the columns would cost as much as multiplying the others by zero.
        point = aligned_zeros((self.n_features + 1, rows.shape[1]))
        point[features], point[-1] = rows[:-1], rows[-1]
        predict(everything, point, out)


def make_design(X: Any, weights: Floats, n_outputs: int) -> Design:
    """X is a float array, or a float CSR matrix without duplicates. The weights sum to 1."""
    if sparse.issparse(X):
        return SparseDesign(X, weights, n_outputs)
    sample = X[:: 1 + len(X) // 256]
    if X.size > _SMALL and np.count_nonzero(sample) < 0.5 * _DENSE_FROM * sample.size:
        return SparseDesign(sparse.csr_array(X), weights, n_outputs)
    return DenseDesign(X, weights, n_outputs)


def _frozen(*arrays: NDArray[Any]) -> SparseRows:
    """Read-only views: they protect the caller's X, and compile once for every caller."""
    views = [np.ascontiguousarray(array).view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return SparseRows(*views)


@kernel
def _sparse_moments(
    X: SparseRows, weights: Floats, counts: Indices, mean: Floats, variance: Floats
) -> None:
    covered, drift = np.zeros(len(mean)), np.zeros(len(mean))
    for i in range(len(weights)):
        for t in range(X.starts[i], X.starts[i + 1]):
            j = X.columns[t]
            counts[j] += 1
            covered[j] += weights[i]
            mean[j] += weights[i] * X.values[t]
    for i in range(len(weights)):
        for t in range(X.starts[i], X.starts[i + 1]):
            j = X.columns[t]
            drift[j] += weights[i] * (X.values[t] - mean[j])
            variance[j] += weights[i] * (X.values[t] - mean[j]) ** 2
    for j in range(len(mean)):
        if counts[j] < len(weights):
            variance[j] += (1.0 - covered[j]) * mean[j] ** 2
        else:  # Take out the mean's rounding error, so that a constant column is seen as one.
            variance[j] -= drift[j] ** 2
            mean[j] += drift[j]


@kernel
def _gather_columns(
    X: SparseRows, position: Indices, values: Floats, columns: Indices, starts: Indices
) -> None:
    # Every entry is written, and kept only by moving on: there is no branch to mispredict.
    kept = 0
    for i in range(len(starts) - 1):
        for t in range(X.starts[i], X.starts[i + 1]):
            column = at(position, (at(X.columns, (t,)),))
            values[kept], columns[kept] = at(X.values, (t,)), column
            kept += column >= 0
        starts[i + 1] = kept


@kernel
def _scatter_columns(X: SparseRows, position: Indices, panels: Floats) -> None:
    # Entries of other columns land in the spare column, at position −1.
    for i in range(len(X.starts) - 1):
        for t in range(X.starts[i], X.starts[i + 1]):
            panels[i // TILE, at(position, (at(X.columns, (t,)),)), i % TILE] = at(X.values, (t,))
