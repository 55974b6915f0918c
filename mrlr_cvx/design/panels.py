"""The products with a dense X.

The inner loops run down a few columns of X for two classes, and meanwhile fetch the next columns.
"""

from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import inline, with_methods
from mrlr_cvx.kernels.vectors import HELD, at, lanes, load, prefetch, registers, store, total, zero

# So many columns have their coefficients, or their sums, in the registers at once.
_WEIGHED, _SUMMED = max(HELD // 2, 4), min(HELD // 2, 6)
# So many classes of z stay in the fastest cache while all the columns pass.
_CACHED = 16


@with_methods
class Panels(NamedTuple):
    """Some columns of a matrix that is stored in `Blocks`."""

    values: Floats
    columns: Indices
    n_outputs: int

    @property
    def n_blocks(self) -> int:
        return len(self.values)

    @property
    def n_stored(self) -> int:
        return int(len(self.values) * self.values.shape[2] * len(self.columns))

    def multiply(self, block: int, coef: Floats, z: Floats) -> None:
        """zᵀ = X[block] coef[:-1] + coef[-1]"""
        values, columns, n_outputs = self
        X, last = values[block], len(columns) - 1
        group, weights = registers(last), registers(zero(z))
        for k in range(len(z)):
            for i in range(0, z.shape[1], lanes(z)):
                store(z, k, i, at(coef, (last + 1, k)) - zero(z))
        for first in range(0, n_outputs, _CACHED):
            for j in range(0, last + 1, _WEIGHED):
                for t in range(_WEIGHED):  # Past the last column, it repeats with weight 0.
                    group[t] = at(columns, (min(j + t, last),))
                for k in range(first, min(first + _CACHED, n_outputs), 2):
                    for t in range(2 * _WEIGHED):
                        weights[t] = at(coef, (min(j + t // 2, last), k + t % 2)) - zero(z)
                    if j + _WEIGHED > last + 1:
                        for t in range(2 * _WEIGHED):
                            if j + t // 2 > last:
                                weights[t] = zero(z)
                    coming = at(columns, (min(j + _WEIGHED + (k - first) // 2, last),))
                    for i in range(0, z.shape[1], lanes(z)):
                        prefetch(X, (coming, i))
                        even, odd = load(z, k, i), load(z, k + 1, i)
                        for t in range(_WEIGHED):
                            x = load(X, group[t], i)
                            even += x * weights[2 * t]
                            odd += x * weights[2 * t + 1]
                        store(z, k, i, even)
                        store(z, k + 1, i, odd)

    def add_transposed(self, block: int, z: Floats, out: Floats) -> None:
        """out[:-1] += X[block]ᵀ zᵀ"""
        _add_products(self, block, z, out, None)

    def add_squares(self, block: int, z: Floats, out: Floats) -> None:
        """out += (X[block]²)ᵀ zᵀ"""
        _add_products(self, block, z, out, True)


@inline
def _add_products(panels: Panels, block: int, z: Floats, out: Floats, squared: bool | None) -> None:
    """numba compiles only one side of a test against None."""
    values, columns, n_outputs = panels
    X, last, sums = values[block], len(columns) - 1, registers(zero(z))
    for first in range(0, n_outputs, _CACHED):
        for j in range(0, last + 1, _SUMMED):
            for k in range(first, min(first + _CACHED, n_outputs), 2):
                for t in range(2 * _SUMMED):
                    sums[t] = zero(z)
                coming = at(columns, (min(j + _SUMMED + (k - first) // 2, last),))
                for i in range(0, z.shape[1], lanes(z)):
                    prefetch(X, (coming, i))
                    for t in range(_SUMMED):
                        x = load(X, at(columns, (min(j + t, last),)), i)
                        if squared is not None:
                            x *= x
                        sums[2 * t] += x * load(z, k, i)
                        sums[2 * t + 1] += x * load(z, k + 1, i)
                for t in range(2 * _SUMMED):
                    if j + t // 2 <= last:
                        out[np.uint64(j + t // 2), np.uint64(k + t % 2)] += total(sums[t])
