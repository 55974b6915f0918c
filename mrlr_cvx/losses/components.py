"""The mixture's M-step: ½ Σᵢ Σ_c wᵢ_c (yᵢ − μᵢ_c)², where μᵢ_c adds up c's columns of z."""

from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Given
from mrlr_cvx.design.storage import Design
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.kernels.vectors import TILE, at, lanes, load, store, zero
from mrlr_cvx.losses.base import CompiledLoss, Evaluation


@with_methods
class _Residual(NamedTuple):
    y: Floats
    weights: Floats
    shares: Floats
    scratch: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        for i in range(TILE):
            row = block * TILE + i
            for k in range(0, z.shape[1], lanes(z)):
                residual = zero(z) - self.y[row]
                for d in range(len(self.shares)):
                    residual += at(z, (i, d)) * load(self.shares, d, k)
                store(self.scratch, 0, k, load(self.weights, row, k) * residual)
            for k in range(0, z.shape[1], lanes(z)):
                store(z, i, k, load(self.scratch, 0, k))


class ComponentSquares(CompiledLoss):
    """For a design of one shard. y and `shares` are padded.

    `weights` has a column for each column of z, and shares[d, e] is 1 if d and e belong together.
    """

    def __init__(self, design: Design, y: Floats, weights: Floats, shares: Floats) -> None:
        super().__init__(design)
        self._y, self._weights, self._shares = y, self._padded(weights), shares
        self.curvature = [Given(self._weights)]

    def _derivatives(self, dtype: np.dtype[Any]) -> list[_Residual]:
        return [_Residual(self._y, self._weights, self._shares, np.zeros(self._shares.shape))]

    def evaluate(self, z: Floats, room: float = 0.0) -> Evaluation:
        n_columns = len(self._shares)
        residuals = z[:, :n_columns] @ self._shares - self._y[:, None]
        np.multiply(self._weights, residuals, out=z)
        # Each of a component's columns repeats its residual.
        value = (z * residuals).sum(axis=0)[:n_columns] @ (0.5 / self._shares.sum(axis=1))
        return Evaluation(float(value), np.zeros(n_columns), [Given(z)], self.curvature, None)
