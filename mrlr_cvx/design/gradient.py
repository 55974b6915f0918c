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
from mrlr_cvx.kernels.vectors import DOUBLES, lanes, load, load_doubles, store, total, zero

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
        unstandardise(X.centre, X.inverse_scale, centring, point, X.coef)
        for block in range(X.n_blocks):
            X.matrix.multiply(block, X.coef, X.z)
            loss.differentiate(block, X.z)
            _add_block(X, block, out)
        _apply_chain_rule(X, centring, out)


def standardised(
    matrix: Matrix, centre: Floats, inverse_scale: Floats, block: tuple[int, int], dtype: DTypeLike
) -> Columns:
    """`block` is the shape of z."""
    n_rows, n_blocks = len(centre) + 1, matrix.n_blocks
    coef, sums = aligned_zeros((2, n_rows, padded_width(block[0], dtype)), dtype)
    blocks_per_sum = 1 + _TERMS_PER_SUM * len(centre) * n_blocks // (1 + matrix.n_stored)
    z = aligned_zeros(block, dtype)
    return Columns(matrix, centre, inverse_scale, coef, sums, z, n_blocks, blocks_per_sum)


@inline
def _add_block(X: Columns, block: int, out: Floats) -> None:
    """sums += [X[block], 1]ᵀ zᵀ. They move to `out` now and then, and after the last block."""
    X.matrix.add_transposed(block, X.z, X.sums)
    for k in range(len(X.z)):
        sums = zero(X.z)
        for i in range(0, X.z.shape[1], lanes(X.z)):
            sums += load(X.z, k, i)
        X.sums[-1, k] += total(sums)
    if block + 1 == X.n_blocks or (block + 1) % X.blocks_per_sum == 0:
        _move_sums(X, out, block < X.blocks_per_sum)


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


@kernel
def unstandardise(
    centre: Floats, inverse_scale: Floats, centring: Floats | None, point: Floats, out: Floats
) -> None:
    """From the coefficients of (x − centre) / scale to those of x. `out` may be `point`."""
    last = len(point) - 1
    for k in range(0, out.shape[1], DOUBLES):
        intercept = load(point, last, k)
        if centring is not None:
            intercept *= load(centring, last, k)
        for j in range(last):
            row = inverse_scale[j] * load(point, j, k)
            intercept -= centre[j] * row
            if centring is not None:
                intercept -= load(centring, j, k) * load(point, j, k)
            store(out, j, k, row)
        store(out, last, k, intercept)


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
    for block in range(len(out)):
        matrix.multiply(block, coef, out[block])


@kernel
def predict(X: Columns, centring: Floats, point: Floats, out: Floats) -> None:
    """out = the predictor of a point, in the coordinates of `centring`."""
    unstandardise(X.centre, X.inverse_scale, centring, point, X.coef)
    multiply(X.matrix, X.coef, out)


@kernel
def correlate(X: Columns, source: Writer, out: Floats) -> None:
    """out = [X, 1]ᵀ R, standardised, for the matrix R that `source` writes."""
    for block in range(X.n_blocks):
        source.write(block, X.z)
        _add_block(X, block, out)


@kernel
def add_squares(X: Columns, source: Writer, out: Floats) -> None:
    """out += (X²)ᵀ C, on the columns as they are stored, for the C that `source` writes."""
    for block in range(X.n_blocks):
        source.write(block, X.z)
        X.matrix.add_squares(block, X.z, out)
