"""The two layouts of X, each with its two products on one block of TILE rows.

A vector spans classes, so `coef`, `z` and `out` are padded to whole vectors. Their precision
is the precision of the arithmetic. X is padded with rows of zeros to whole blocks.
"""

from typing import NamedTuple

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.kernels.vectors import (
    HELD,
    TILE,
    at,
    lanes,
    load,
    prefetch,
    registers,
    store,
    zero,
)

# So many columns of a block stay in the fastest cache while its rows take turns in the registers.
_CACHED = 16 * HELD


@with_methods
class Panels(NamedTuple):
    """Some columns of a dense matrix: X[block · TILE + i, j] = values[block, columns[j], i]."""

    values: Floats
    columns: Indices

    @property
    def n_blocks(self) -> int:
        return len(self.values)

    @property
    def n_stored(self) -> int:
        return len(self.values) * TILE * len(self.columns)

    def multiply(self, block: int, coef: Floats, z: Floats) -> None:
        """z = X[block] coef[:-1] + coef[-1]"""
        values, columns = self
        sums, n_columns = registers(z), len(columns)
        for k in range(0, z.shape[1], lanes(z)):
            for i in range(TILE):
                store(z, i, k, load(coef, len(coef) - 1, k))
        for first in range(0, n_columns, _CACHED):
            for k in range(0, z.shape[1], lanes(z)):
                for top in range(0, TILE, HELD):
                    for i in range(HELD):
                        sums[i] = load(z, top + i, k)
                    for j in range(first, min(first + _CACHED, n_columns)):
                        row, column = load(coef, j, k), at(columns, (j,))
                        for i in range(0, HELD, lanes(values)):
                            prefetch(values, (block + 1, column, top + i))
                        for i in range(HELD):
                            sums[i] += at(values, (block, column, top + i)) * row
                    for i in range(HELD):
                        store(z, top + i, k, sums[i])

    def add_transposed(self, block: int, z: Floats, out: Floats) -> None:
        """out[:-1] += X[block]ᵀ z"""
        values, columns = self
        rows, n_columns = registers(z), len(columns)
        for first in range(0, n_columns, _CACHED):
            for k in range(0, z.shape[1], lanes(z)):
                for top in range(0, TILE, HELD):
                    for i in range(HELD):
                        rows[i] = load(z, top + i, k)
                    for j in range(first, min(first + _CACHED, n_columns)):
                        column = at(columns, (j,))
                        for i in range(0, HELD, lanes(values)):
                            prefetch(values, (block + 1, column, top + i))
                        # Two sums, so that a multiply-add need not wait for the one before it.
                        even = at(values, (block, column, top)) * rows[0]
                        odd = at(values, (block, column, top + 1)) * rows[1]
                        for i in range(2, HELD, 2):
                            even += at(values, (block, column, top + i)) * rows[i]
                            odd += at(values, (block, column, top + i + 1)) * rows[i + 1]
                        store(out, j, k, load(out, j, k) + (even + odd))

    def add_squares(self, block: int, z: Floats, out: Floats) -> None:
        """out += (X[block]²)ᵀ z"""
        values, columns = self
        for j in range(len(columns)):
            for k in range(0, z.shape[1], lanes(z)):
                sums = zero(z)
                for i in range(TILE):
                    x = at(values, (block, at(columns, (j,)), i))
                    sums += x * x * load(z, i, k)
                store(out, j, k, load(out, j, k) + sums)


@with_methods
class SparseRows(NamedTuple):
    """Compressed sparse rows."""

    values: Floats
    columns: Indices
    starts: Indices

    @property
    def n_blocks(self) -> int:
        return (len(self.starts) - 1) // TILE

    @property
    def n_stored(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    def multiply(self, block: int, coef: Floats, z: Floats) -> None:
        """z = X[block] coef[:-1] + coef[-1]"""
        values, columns, starts = self
        for i in range(TILE):
            start, stop = starts[block * TILE + i], starts[block * TILE + i + 1]
            unrolled = stop - (stop - start) % 4
            for k in range(0, z.shape[1], lanes(z)):
                a, b, c, d = load(coef, len(coef) - 1, k), zero(z), zero(z), zero(z)
                for t in range(start, unrolled, 4):
                    a += at(values, (t,)) * load(coef, at(columns, (t,)), k)
                    b += at(values, (t + 1,)) * load(coef, at(columns, (t + 1,)), k)
                    c += at(values, (t + 2,)) * load(coef, at(columns, (t + 2,)), k)
                    d += at(values, (t + 3,)) * load(coef, at(columns, (t + 3,)), k)
                for t in range(unrolled, stop):
                    a += at(values, (t,)) * load(coef, at(columns, (t,)), k)
                store(z, i, k, (a + b) + (c + d))

    def add_transposed(self, block: int, z: Floats, out: Floats) -> None:
        """out[:-1] += X[block]ᵀ z"""
        values, columns, starts = self
        for i in range(TILE):
            start, stop = starts[block * TILE + i], starts[block * TILE + i + 1]
            for k in range(0, z.shape[1], lanes(z)):
                row = load(z, i, k)
                for t in range(start, stop):
                    j = at(columns, (t,))
                    store(out, j, k, load(out, j, k) + at(values, (t,)) * row)

    def add_squares(self, block: int, z: Floats, out: Floats) -> None:
        """out += (X[block]²)ᵀ z"""
        values, columns, starts = self
        for i in range(TILE):
            for t in range(starts[block * TILE + i], starts[block * TILE + i + 1]):
                j, x = at(columns, (t,)), at(values, (t,))
                for k in range(0, z.shape[1], lanes(z)):
                    store(out, j, k, load(out, j, k) + x * x * load(z, i, k))


Matrix = Panels | SparseRows
