"""What a pass over X is handed. Each works on one block of TILE rows at a time."""

from typing import NamedTuple, Protocol

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, TILE, load, store


class Derivative(Protocol):
    def differentiate(self, block: int, z: Floats) -> None:
        """Replace z, the predictor of the block's rows, by the loss's derivative in it."""


class Writer(Protocol):
    def write(self, block: int, z: Floats) -> None:
        """Copy the block's rows of some n × K matrix into z."""


@with_methods
class Given(NamedTuple):
    """A padded float64 matrix that is already known."""

    matrix: Floats

    def write(self, block: int, z: Floats) -> None:
        for i in range(TILE):
            for k in range(0, self.matrix.shape[1], DOUBLES):
                store(z, i, k, load(self.matrix, block * TILE + i, k))

    def differentiate(self, block: int, z: Floats) -> None:
        self.write(block, z)
