"""The two layouts of X, each with its products on one block of rows.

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
    """Here a vector spans classes, so TILE rows of z at a time are turned into `rows`."""

    X: Compressed
    n_blocks: int
    rows: Floats

    @property
    def n_stored(self) -> int:
        return int(self.X.starts[-1] - self.X.starts[0])

    def multiply(self, block: int, coef: Floats, z: Floats) -> None:
        """zᵀ = X[block] coef[:-1] + coef[-1]"""
        (values, columns, starts), _, rows = self
        width = lanes(z)
        for top in range(0, z.shape[1], TILE):
            first = block * z.shape[1] + top
            for i in range(TILE):
                start, stop = starts[first + i], starts[first + i + 1]
                for k in range(0, rows.shape[1], 2 * width):
                    second = min(k + width, rows.shape[1] - width)
                    left, right = load(coef, len(coef) - 1, k), load(coef, len(coef) - 1, second)
                    other_left = other_right = zero(z)
                    for t in range(start, stop):
                        j, x = at(columns, (t,)), at(values, (t,))
                        # The sums take turns, so that one need not wait for the last.
                        left, other_left = other_left + x * load(coef, j, k), left
                        if second > k:
                            right, other_right = other_right + x * load(coef, j, second), right
                    store(rows, i, second, right + other_right)
                    store(rows, i, k, left + other_left)
            transpose(rows, 0, TILE, len(z), z, top)

    def add_transposed(self, block: int, z: Floats, out: Floats) -> None:
        """out[:-1] += X[block]ᵀ zᵀ"""
        _add_products(self, block, z, out, None)

    def add_squares(self, block: int, z: Floats, out: Floats) -> None:
        """out += (X[block]²)ᵀ zᵀ"""
        _add_products(self, block, z, out, True)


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


Matrix = Panels | SparseRows
