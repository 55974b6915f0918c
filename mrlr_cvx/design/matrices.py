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
        for top in range(0, z.shape[1], TILE):
            first = block * z.shape[1] + top
            for i in range(TILE):
                start, stop = starts[first + i], starts[first + i + 1]
                unrolled = stop - (stop - start) % 4
                for k in range(0, rows.shape[1], lanes(z)):
                    a, b, c, d = load(coef, len(coef) - 1, k), zero(z), zero(z), zero(z)
                    for t in range(start, unrolled, 4):
                        a += at(values, (t,)) * load(coef, at(columns, (t,)), k)
                        b += at(values, (t + 1,)) * load(coef, at(columns, (t + 1,)), k)
                        c += at(values, (t + 2,)) * load(coef, at(columns, (t + 2,)), k)
                        d += at(values, (t + 3,)) * load(coef, at(columns, (t + 3,)), k)
                    for t in range(unrolled, stop):
                        a += at(values, (t,)) * load(coef, at(columns, (t,)), k)
                    store(rows, i, k, (a + b) + (c + d))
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
    for top in range(0, z.shape[1], TILE):
        first = block * z.shape[1] + top
        transpose(z, top, len(z), TILE, rows, 0)
        for i in range(TILE):
            start, stop = starts[first + i], starts[first + i + 1]
            for k in range(0, rows.shape[1], lanes(z)):
                row = load(rows, i, k)
                for t in range(start, stop):
                    j, x = at(columns, (t,)), at(values, (t,))
                    if squared is not None:
                        x *= x
                    store(out, j, k, load(out, j, k) + x * row)


Matrix = Panels | SparseRows
