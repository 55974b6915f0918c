"""X as the kernels want it: laid out by its density, with the mean and sd of each column."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.blocks import Blocks, padded_height
from mrlr_cvx.design.gradient import multiply, standardised, unstandardise
from mrlr_cvx.design.matrices import Compressed, Matrix, SparseBothWays
from mrlr_cvx.design.packing import (
    column_sums,
    compressed,
    multiply_selected,
    pack_panels,
    select_as_panels,
    select_as_rows,
    sparse_rows,
    transposed_blocks,
)
from mrlr_cvx.design.panels import Panels
from mrlr_cvx.design.selection import Selection
from mrlr_cvx.design.team import Team, useful_threads
from mrlr_cvx.kernels.alignment import aligned, aligned_zeros, padded_width, read_only
from mrlr_cvx.kernels.compilation import for_this_processor

# The dense kernel does about three entries in the time the sparse one does one.
DENSE_FROM = 0.3
# Below this many entries, speed is no reason to convert X or to use float32.
_SMALL = 20_000
# A sparse X is also stored by columns if they have so many entries in a block, up to about 200 MB.
_SHORTEST_COLUMN, _MOST_TRANSPOSED = 20, 20_000_000
# A column whose sd is within rounding error of its mean is constant.
_CONSTANT = 1e-13


@for_this_processor
class Design(ABC):
    """`mean` and `sd` are weighted, without n − 1. A constant column has sd exactly 0."""

    mean: Floats
    sd: Floats
    suits_float32: bool
    has_intercept = True
    _offset: Floats  # What is still to be subtracted from each stored column.

    def __init__(self, X: Any, weights: Floats, n_outputs: int, n_threads: int) -> None:
        self.n_rows, self.n_features = X.shape
        self.n_outputs = n_outputs
        # No standardised column is longer, since Σᵢ wᵢ xᵢⱼ² = 1.
        self.longest_column = max(float(weights.min()), 1e-300) ** -0.5
        self.is_tiny = self.n_rows * self.n_features <= _SMALL
        n_entries = X.size / DENSE_FROM if sparse.issparse(X) else X.size
        n_threads = useful_threads(n_threads, n_entries * padded_width(n_outputs, "f4"))
        self.blocks = Blocks.for_matrix(self.n_rows, n_outputs, n_threads)
        self.team = Team(n_threads, self.blocks.n_blocks)
        length = self.blocks.length
        self._spans = [slice(s.start * length, s.stop * length) for s in self.team.shards]

    def _set_moments(self, mean: Floats, variance: Floats) -> None:
        if not np.isfinite(variance).all():
            raise ValueError("X has values too large to square. Rescale those columns.")
        sd = np.sqrt(np.maximum(variance, 0.0))
        varies = sd > _CONSTANT * np.abs(mean)
        self.mean, self.sd = mean, np.where(varies, sd, 0.0)
        self.inverse_sd = np.divide(1.0, sd, out=np.zeros_like(sd), where=varies)
        in_range = (sd[varies] > 1e-15) & (sd[varies] < 1e15)
        self.suits_float32 = not self.is_tiny and bool(in_range.all())

    def drop_intercept(self) -> None:
        """Nothing then absorbs a mean, so a column is only scaled, by its root mean square."""
        # The products add the mean back, which cancels digits where it dwarfs the sd.
        suits_float32 = self.suits_float32 and bool((np.abs(self.mean) <= 30.0 * self.sd).all())
        self.has_intercept, self._offset = False, self._offset - self.mean
        self._set_moments(np.zeros(self.n_features), self.sd**2 + self.mean**2)
        self.suits_float32 &= suits_float32

    def select(self, features: Indices, dtype: DTypeLike) -> Selection:
        """These columns (sorted, distinct), standardised, for arithmetic in `dtype`."""
        centre, inverse_sd = self._offset[features], self.inverse_sd[features]
        matrices = self._matrices(features, np.dtype(dtype))
        block = (padded_height(self.n_outputs), self.blocks.length)
        shards = [standardised(m, centre, inverse_sd, block, dtype) for m in matrices]
        return Selection(shards, self.team)

    @property
    def is_stored_centred(self) -> bool:
        """Whether products need no correction for the mean, which would magnify their rounding."""
        return False

    def unstandardised(self, features: Indices, rows: Floats) -> Floats:
        """The coefficients of these columns of X as it was given, and then the intercept."""
        return self._raw_coefficients(features, rows, self.mean)[:, : rows.shape[1]].copy()

    def _raw_coefficients(self, features: Indices, rows: Floats, centre: Floats) -> Floats:
        coef = aligned_zeros((len(rows), padded_width(self.n_outputs, np.float64)))
        coef[:, : rows.shape[1]] = rows
        unstandardise(centre[features], self.inverse_sd[features], None, coef, coef)
        return coef

    def predict(self, features: Indices, rows: Floats, out: Floats) -> None:
        """out = the predictor, in blocks, of `rows` for `features` and then the intercept."""
        coef = self._raw_coefficients(features, rows, self._offset)
        self._multiply(features, coef, self.team.split(out))

    def predictor(self, features: Indices, rows: Floats) -> Floats:
        """The same as a plain n × K matrix."""
        self.predict(features, rows, z := self.blocks.zeros(self.n_outputs))
        return self.blocks.to_matrix(z, self.n_outputs)

    @abstractmethod
    def _matrices(self, features: Indices, dtype: np.dtype[Any]) -> Sequence[Matrix]: ...

    @abstractmethod
    def _multiply(self, features: Indices, coef: Floats, outs: list[Floats]) -> None: ...


class DenseDesign(Design):
    """Holds a centred copy of X, and a float32 one once it is asked for."""

    def __init__(self, X: Floats, weights: Floats, n_outputs: int, n_threads: int) -> None:
        super().__init__(X, weights, n_outputs, n_threads)
        X = read_only(X if X.flags.forc else np.ascontiguousarray(X))
        shards, origin = self.team.shards, X[0].astype(np.float64)
        weight, starts = [weights[s] for s in self._spans], [s.start for s in self._spans]
        shape = (self.n_features, self.blocks.length)
        values = [aligned_zeros((shard.stop - shard.start, *shape)) for shard in shards]

        def pack_about(origin: Floats) -> Floats:
            sums = np.zeros((len(shards), 2, self.n_features))
            self.team.map(pack_panels, repeat(X), starts, repeat(origin), weight, values, sums)
            return np.asarray(sums.sum(axis=0))

        # The first row is taken off first, so that a constant column becomes exactly zero.
        mean = origin + pack_about(origin)[0]
        drift, squares = pack_about(mean)
        # Rounding leaves the stored columns this far from centred.
        self._set_moments(mean + drift, squares - drift**2)
        self._offset = drift
        self._panels = {values[0].dtype: values}

    @property
    def is_stored_centred(self) -> bool:
        return bool((np.abs(self._offset) * self.inverse_sd < 1e-3).all())

    def with_outputs(self, n_outputs: int) -> DenseDesign:
        """The same stored matrix, for a predictor with another number of columns."""
        design = object.__new__(DenseDesign)  # `copy` goes through pickling's protocol.
        vars(design).update(vars(self), n_outputs=n_outputs)
        return design

    def _matrices(self, features: Indices, dtype: np.dtype[Any]) -> Sequence[Matrix]:
        if dtype not in self._panels:
            self._panels[dtype] = self.team.map(
                aligned, self._panels[np.dtype(float)], repeat(dtype)
            )
        return [Panels(values, features, self.n_outputs) for values in self._panels[dtype]]

    def _multiply(self, features: Indices, coef: Floats, outs: list[Floats]) -> None:
        self.team.map(multiply, self._matrices(features, coef.dtype), repeat(coef), outs)


class SparseDesign(Design):
    """Shares the arrays of a CSR matrix, and copies only the columns that are selected."""

    def __init__(self, X: Any, weights: Floats, n_outputs: int, n_threads: int) -> None:
        super().__init__(X, weights, n_outputs, n_threads)
        values, columns = np.ascontiguousarray(X.data), np.ascontiguousarray(X.indices, np.int32)
        starts = np.pad(X.indptr.astype(np.int64), (0, self._spans[-1].stop - self.n_rows), "edge")
        self._shards = [
            compressed(values, columns, starts[span.start : span.stop + 1]) for span in self._spans
        ]
        weight = [weights[span] for span in self._spans]

        def sums_about(origin: Floats) -> Floats:
            sums = np.zeros((len(weight), self.n_features, 4))
            self.team.map(column_sums, self._shards, weight, repeat(origin), sums)
            return sums

        sums = sums_about(np.zeros(self.n_features))
        self._counts, mean = sums[:, :, 0].astype(np.int64), sums[:, :, 2].sum(axis=0)
        count, covered, drift, squares = sums_about(mean).sum(axis=0).T
        # With no zeros in a column, the drift is the mean's rounding error. Taking it out shows a
        # constant column to be one.
        is_full = count == self.n_rows
        variance = squares + np.where(is_full, -(drift**2), (1.0 - covered) * mean**2)
        self._set_moments(mean + is_full * drift, variance)
        self._offset = self.mean
        # Centring after the product cancels digits where the mean dwarfs the sd.
        self.suits_float32 &= bool((np.abs(mean) * self.inverse_sd < 30.0).all())

    def _positions(self, features: Indices) -> Indices:
        position = np.full(self.n_features, -1, np.int32)
        position[features] = np.arange(len(features))
        return position

    def _matrices(self, features: Indices, dtype: np.dtype[Any]) -> Sequence[Matrix]:
        stored = min(self._shards[0].values.dtype, dtype)
        counts = self._counts[:, features].sum(axis=1)
        position, length = repeat(self._positions(features)), self.blocks.length
        # A dense float64 copy of all the columns would more than double the memory of a fit.
        may_copy = dtype == np.float32 or (self.suits_float32 and len(features) < self.n_features)
        if may_copy and counts.sum() > DENSE_FROM * self.n_rows * len(features):
            arguments = (self._shards, position, repeat(length), repeat(dtype))
            panels = self.team.map(select_as_panels, *arguments)
            return [Panels(values, np.arange(len(features)), self.n_outputs) for values in panels]
        shards = self._shards
        if len(features) < self.n_features or stored != shards[0].values.dtype:
            shards = self.team.map(select_as_rows, shards, position, counts, repeat(stored))
        matrices = [sparse_rows(shard, length, self.n_outputs, dtype) for shard in shards]
        if not (transposed := self._transposed):
            return matrices
        pairs = zip(matrices, transposed, strict=True)
        return [SparseBothWays(X, features, other, self.n_features) for X, other in pairs]

    @cached_property
    def _transposed(self) -> list[Compressed]:
        least = _SHORTEST_COLUMN * self.blocks.n_blocks * self.n_features
        if not least <= self._counts.sum() <= _MOST_TRANSPOSED:
            return []
        shape = repeat(self.blocks.length), repeat(self.n_features)
        return self.team.map(transposed_blocks, self._shards, *shape)

    def _multiply(self, features: Indices, coef: Floats, outs: list[Floats]) -> None:
        position = self._positions(features)
        self.team.map(multiply_selected, self._shards, repeat(position), repeat(coef), outs)


def make_design(X: Any, weights: Floats, n_outputs: int, n_threads: int = 1) -> Design:
    """X is a float array, or a float CSR matrix without duplicates. The weights sum to 1."""
    if not sparse.issparse(X):
        sample = X[:: 1 + len(X) // 256]
        if X.size <= _SMALL or np.count_nonzero(sample) >= 0.5 * DENSE_FROM * sample.size:
            return DenseDesign(X, weights, n_outputs, n_threads)
    return SparseDesign(sparse.csr_array(X), weights, n_outputs, n_threads)
