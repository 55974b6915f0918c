"""The mixture's M-step: ½ Σᵢ Σ_c wᵢ_c (yᵢ − μᵢ_c)², where μᵢ_c adds up c's columns of z."""

from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.design.blocks import Given
from mrlr_cvx.design.storage import Design
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, load, store, zero
from mrlr_cvx.losses.base import CompiledLoss, Evaluation


@with_methods
class _Residual(NamedTuple):
    y: Floats
    weights: Floats
    component_of: Indices
    residuals: Floats  # Scratch space: a vector for each component.

    def differentiate(self, block: int, z: Floats) -> None:
        y, weights, component_of, residuals = self
        own_weights = weights[block]
        for i in range(0, z.shape[1], DOUBLES):
            for c in range(len(residuals)):
                store(residuals, c, 0, zero(z) - load(y, block, i))
            for d in range(len(component_of)):
                c = component_of[d]
                store(residuals, c, 0, load(residuals, c, 0) + load(z, d, i))
            for d in range(len(component_of)):
                store(z, d, i, load(own_weights, d, i) * load(residuals, component_of[d], 0))


class ComponentSquares(CompiledLoss):
    """For a design of one shard. y is in blocks, and `weights` has a column for each of z's."""

    def __init__(self, design: Design, y: Floats, weights: Floats, component_of: Indices) -> None:
        super().__init__(design)
        self._y, self._weights = y, self._blocks.of_matrix(weights)
        self._component_of, self.curvature = component_of, [Given(self._weights)]

    def _derivatives(self, dtype: np.dtype[Any]) -> list[_Residual]:
        scratch = np.zeros((len(self._component_of), DOUBLES))
        return [_Residual(self._y, self._weights, self._component_of, scratch)]

    def evaluate(self, z: Floats, room: float = 0.0) -> Evaluation:
        shares = 1.0 * (self._component_of == self._component_of[:, None])
        used = z[:, : len(shares)]
        residuals = shares @ used - self._y[:, None]
        np.multiply(self._weights[:, : len(shares)], residuals, out=used)
        # Each of a component's columns repeats its residual.
        value = np.einsum("bdi,bdi->d", used, residuals) @ (0.5 / shares.sum(axis=1))
        return Evaluation(float(value), np.zeros(len(shares)), [Given(z)], self.curvature, None)
