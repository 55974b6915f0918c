"""The gradient of a loss in standardised coordinates, in one pass over X.

A point has a row per column of X and a last row, the intercept. It stands for the predictor
z = point[-1] + Σⱼ (xⱼ − centre[j]) / scale[j] · point[j]. X itself is never transformed.
"""

from typing import NamedTuple

from numpy.typing import DTypeLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Derivative, Writer
from mrlr_cvx.design.matrices import Matrix
from mrlr_cvx.kernels.alignment import aligned_zeros, padded_width
from mrlr_cvx.kernels.compilation import for_this_processor, inline, kernel, with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, TILE, lanes, load, load_doubles, store, zero

# float32 sums move to float64 after about this many terms, before rounding builds up.
_TERMS_PER_SUM = 512


@for_this_processor
class Columns(NamedTuple):
    """Standardised columns of X, with scratch space in the precision of the arithmetic."""

    matrix: Matrix
    centre: Floats
    inverse_scale: Floats
    coef: Floats
    sums: Floats
    z: Floats
    n_blocks: int
    blocks_per_sum: int


@with_methods
class Composition(NamedTuple):
    """A loss as a function of the point, in the coordinates of `centring`."""

    X: Columns
    loss: Derivative
    centring: Floats

    def gradient(self, point: Floats, out: Floats) -> None:
        """out = ∇ loss at `point`. Each block gives both products while it is in the cache."""
        X, loss, centring = self
        _to_raw_coefficients(X, centring, point)
        for first in range(0, X.n_blocks, X.blocks_per_sum):
            for block in range(first, min(first + X.blocks_per_sum, X.n_blocks)):
                X.matrix.multiply(block, X.coef, X.z)
                loss.differentiate(block, X.z)
                _add_block(X, block)
            _move_sums(X, out, first == 0)
        _apply_chain_rule(X, centring, out)


def standardised(
    matrix: Matrix, centre: Floats, inverse_scale: Floats, n_outputs: int, dtype: DTypeLike
) -> Columns:
    n_rows = len(centre) + 1
    scratch = aligned_zeros((2 * n_rows + TILE, padded_width(n_outputs, dtype)), dtype)
    coef, sums, z = scratch[:n_rows], scratch[n_rows:-TILE], scratch[-TILE:]
    n_blocks = matrix.n_blocks
    blocks_per_sum = 1 + _TERMS_PER_SUM * n_rows * n_blocks // (1 + matrix.n_stored)
    return Columns(matrix, centre, inverse_scale, coef, sums, z, n_blocks, blocks_per_sum)


@inline
def _add_block(X: Columns, block: int) -> None:
    """sums += [X[block], 1]ᵀ z"""
    X.matrix.add_transposed(block, X.z, X.sums)
    for k in range(0, X.z.shape[1], lanes(X.z)):
        column_sums = zero(X.z)
        for i in range(TILE):
            column_sums += load(X.z, i, k)
        store(X.sums, len(X.sums) - 1, k, load(X.sums, len(X.sums) - 1, k) + column_sums)


@inline
def _move_sums(X: Columns, out: Floats, is_first: bool) -> None:
    """Add the raw sums to `out` in standardised coordinates, and clear them."""
    last = len(out) - 1
    for j in range(last + 1):
        for k in range(0, X.sums.shape[1], DOUBLES):
            row = load_doubles(X.sums, j, k)
            if j < last:
                row = X.inverse_scale[j] * (row - X.centre[j] * load_doubles(X.sums, last, k))
            store(out, j, k, row if is_first else load(out, j, k) + row)
            store(X.sums, j, k, zero(out))


@inline
def _to_raw_coefficients(X: Columns, centring: Floats, point: Floats) -> None:
    last = len(point) - 1
    for k in range(0, X.coef.shape[1], DOUBLES):
        intercept = load(centring, last, k) * load(point, last, k)
        for j in range(last):
            row = X.inverse_scale[j] * load(point, j, k)
            intercept -= X.centre[j] * row + load(centring, j, k) * load(point, j, k)
            store(X.coef, j, k, row)
        store(X.coef, last, k, intercept)


@inline
def _apply_chain_rule(X: Columns, centring: Floats, slope: Floats) -> None:
    last = len(slope) - 1
    for k in range(0, X.coef.shape[1], DOUBLES):
        in_intercept = load(slope, last, k)
        for j in range(last):
            store(slope, j, k, load(slope, j, k) - load(centring, j, k) * in_intercept)
        store(slope, last, k, load(centring, last, k) * in_intercept)


@kernel
def gradient(f: Composition, point: Floats, out: Floats) -> None:
    """For Python to call."""
    f.gradient(point, out)


@kernel
def multiply(matrix: Matrix, coef: Floats, out: Floats) -> None:
    """out = X coef[:-1] + coef[-1], on the columns as they are stored."""
    for block in range(len(out) // TILE):
        matrix.multiply(block, coef, out[block * TILE : (block + 1) * TILE])


@kernel
def predict(X: Columns, centring: Floats, point: Floats, out: Floats) -> None:
    """out = the predictor of a point, in the coordinates of `centring`."""
    _to_raw_coefficients(X, centring, point)
    multiply(X.matrix, X.coef, out)


@kernel
def correlate(X: Columns, source: Writer, out: Floats) -> None:
    """out = [X, 1]ᵀ R, standardised, for the matrix R that `source` writes."""
    for first in range(0, X.n_blocks, X.blocks_per_sum):
        for block in range(first, min(first + X.blocks_per_sum, X.n_blocks)):
            source.write(block, X.z)
            _add_block(X, block)
        _move_sums(X, out, first == 0)


@kernel
def add_squares(X: Columns, source: Writer, out: Floats) -> None:
    """out += (X²)ᵀ C, on the columns as they are stored, for the C that `source` writes."""
    for block in range(X.n_blocks):
        source.write(block, X.z)
        X.matrix.add_squares(block, X.z, out)
