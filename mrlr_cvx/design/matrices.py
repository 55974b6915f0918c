"""The products with a sparse X, on one block of rows, and the layouts that X may have.

`coef` and `out` have a row for each column of X, padded to whole vectors. Their precision, and that
of z, is the precision of the arithmetic. X is padded with rows of zeros to whole blocks.
"""

from typing import NamedTuple

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.panels import Panels
from mrlr_cvx.kernels.compilation import inline, with_methods
from mrlr_cvx.kernels.transposition import transpose
from mrlr_cvx.kernels.vectors import TILE, at, lanes, load, store, zero


class Compressed(NamedTuple):
    """Compressed sparse rows."""

    values: Floats
    columns: Indices
    starts: Indices


@with_methods
class SparseRows(NamedTuple):
    """Here a vector spans classes, so z is turned on its side, into `rows`."""

    X: Compressed
    n_blocks: int
    rows: Floats

    @property
    def n_stored(self) -> int:
        return int(self.X.starts[-1] - self.X.starts[0])

    def multiply(self, block: int, coef: Floats, z: Floats) -> None:
        """zᵀ = X[block] coef[:-1] + coef[-1]"""
        X, _, rows = self
        for top in range(0, z.shape[1], TILE):
            for i in range(TILE):
                for k in range(0, rows.shape[1], lanes(z)):
                    store(rows, i, k, load(coef, len(coef) - 1, k))
                _add_row_times(X, block * z.shape[1] + top + i, coef, rows, i)
            transpose(rows, 0, TILE, len(z), z, top)

    def add_transposed(self, block: int, z: Floats, out: Floats) -> None:
        """out[:-1] += X[block]ᵀ zᵀ"""
        _add_products(self, block, z, out, None)

    def add_squares(self, block: int, z: Floats, out: Floats) -> None:
        """out += (X[block]²)ᵀ zᵀ"""
        _add_products(self, block, z, out, True)


@with_methods
class SparseBothWays(NamedTuple):
    """With a transposed copy, Xᵀz adds up in registers too, which saves a third of its time.

    The copy has all of X: its row `block · n_columns + j` is column j of that block.
    """

    selected: SparseRows
    columns: Indices
    transposed: Compressed
    n_columns: int

    @property
    def n_blocks(self) -> int:
        return self.selected.n_blocks

    @property
    def n_stored(self) -> int:
        return self.selected.n_stored

    def multiply(self, block: int, coef: Floats, z: Floats) -> None:
        self.selected.multiply(block, coef, z)

    def add_transposed(self, block: int, z: Floats, out: Floats) -> None:
        selected, columns, transposed, n_columns = self
        transpose(z, 0, len(z), z.shape[1], selected.rows, 0)
        for j in range(len(columns)):
            _add_row_times(transposed, block * n_columns + columns[j], selected.rows, out, j)

    def add_squares(self, block: int, z: Floats, out: Floats) -> None:
        self.selected.add_squares(block, z, out)


@inline
def _add_row_times(X: Compressed, row: int, M: Floats, out: Floats, i: int) -> None:
    """out[i] += X[row] M. Entries go in pairs, so that one sum need not wait for the last."""
    values, columns, starts = X
    start, stop, width = at(starts, (row,)), at(starts, (row + 1,)), lanes(M)
    for k in range(0, M.shape[1], 2 * width):
        second = min(k + width, M.shape[1] - width)
        left, right = load(out, i, k), load(out, i, second)
        other_left = other_right = zero(M)
        t = start
        while t + 1 < stop:
            j, x = at(columns, (t,)), at(values, (t,))
            other_j, other_x = at(columns, (t + 1,)), at(values, (t + 1,))
            left += x * load(M, j, k)
            other_left += other_x * load(M, other_j, k)
            if second > k:
                right += x * load(M, j, second)
                other_right += other_x * load(M, other_j, second)
            t += 2
        if t < stop:
            j, x = at(columns, (t,)), at(values, (t,))
            left += x * load(M, j, k)
            right += x * load(M, j, second)
        store(out, i, second, right + other_right)
        store(out, i, k, left + other_left)


@inline
def _add_products(X: SparseRows, block: int, z: Floats, out: Floats, squared: bool | None) -> None:
    (values, columns, starts), _, rows = X
    width = lanes(z)
    for top in range(0, z.shape[1], TILE):
        first = block * z.shape[1] + top
        transpose(z, top, len(z), TILE, rows, 0)
        for i in range(TILE):
            start, stop = starts[first + i], starts[first + i + 1]
            for k in range(0, rows.shape[1], 2 * width):
                second = min(k + width, rows.shape[1] - width)
                left, right = load(rows, i, k), load(rows, i, second)
                for t in range(start, stop):
                    j, x = at(columns, (t,)), at(values, (t,))
                    if squared is not None:
                        x *= x
                    store(out, j, k, load(out, j, k) + x * left)
                    if second > k:
                        store(out, j, second, load(out, j, second) + x * right)


Matrix = Panels | SparseRows | SparseBothWays
