"""How an n × K matrix is stored, and what a pass over X is handed for each block of its rows.

A block is stored transposed, with a row for each class. So a vector spans rows of X, and none of
its lanes is spent on padding.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.alignment import aligned_zeros, round_up
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, TILE, load, store

# In float32, sixteen classes of a block fit in the fastest cache, and all of them in the next.
_LONGEST, _MOST_ENTRIES = 31 * TILE, 32_768
# Starting on a block costs about as much as so many rows.
_OVERHEAD = 32


class Blocks(NamedTuple):
    """M[block · length + i, k] = stored[block, k, i], with zeros past M's rows and columns."""

    n_rows: int
    n_blocks: int
    length: int

    @classmethod
    def for_matrix(cls, n_rows: int, n_columns: int, n_threads: int) -> Blocks:
        longest = min(_LONGEST, _MOST_ENTRIES // n_columns, n_rows // n_threads + TILE)
        lengths = range(TILE, max(longest, 3 * TILE) + 1, TILE)
        choices = (cls(n_rows, -(-n_rows // length), length) for length in lengths)
        return min(choices, key=lambda blocks: blocks.n_blocks * (blocks.length + _OVERHEAD))

    def zeros(self, n_columns: int, dtype: DTypeLike = np.float64) -> Floats:
        return aligned_zeros((self.n_blocks, padded_height(n_columns), self.length), dtype)

    def of_matrix(self, matrix: Floats) -> Floats:
        stored, n_columns = self.zeros(matrix.shape[1]), matrix.shape[1]
        by_row, last = stored[:, :n_columns].mT, (self.n_blocks - 1) * self.length
        by_row[:-1] = matrix[:last].reshape(-1, self.length, n_columns)
        by_row[-1, : self.n_rows - last] = matrix[last:]
        return stored

    def of_vector(self, vector: Floats, dtype: DTypeLike = np.float64) -> Floats:
        """With a row for each block."""
        stored = aligned_zeros((self.n_blocks, self.length), dtype)
        stored.reshape(-1)[: self.n_rows] = vector
        return stored

    def to_matrix(self, stored: Floats, n_columns: int) -> Floats:
        return stored[:, :n_columns].mT.reshape(-1, n_columns)[: self.n_rows]


def padded_height(n_columns: int) -> int:
    """The sparse products transpose a block in squares of four."""
    return round_up(n_columns, 4)


class Derivative(Protocol):
    def differentiate(self, block: int, z: Floats) -> None:
        """Replace z, the block's predictor, by the loss's derivative in it."""


class Writer(Protocol):
    def write(self, block: int, z: Floats) -> None:
        """Copy a block of some n × K matrix into z."""


@with_methods
class Given(NamedTuple):
    """A float64 matrix that is already known."""

    stored: Floats

    def write(self, block: int, z: Floats) -> None:
        known = self.stored[block]
        for k in range(len(z)):
            for i in range(0, z.shape[1], DOUBLES):
                store(z, k, i, load(known, k, i))

    def differentiate(self, block: int, z: Floats) -> None:
        self.write(block, z)
