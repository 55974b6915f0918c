"""ℓ(z, y) = ½‖y − z‖², whose gradient is z − y and whose conjugate is ℓ*(r) = ⟨r, y⟩ + ½‖r‖²."""

import math
from typing import Any, NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.storage import Design
from mrlr_cvx.kernels.alignment import aligned
from mrlr_cvx.kernels.compilation import with_methods
from mrlr_cvx.kernels.vectors import lanes, load, store
from mrlr_cvx.losses.base import CompiledLoss, Evaluation
from mrlr_cvx.losses.duals import SquaresDual


@with_methods
class _Residual(NamedTuple):
    Y: Floats
    weights: Floats

    def differentiate(self, block: int, z: Floats) -> None:
        Y = self.Y[block]
        for k in range(len(z)):
            for i in range(0, z.shape[1], lanes(z)):
                store(z, k, i, load(self.weights, block, i) * (load(z, k, i) - load(Y, k, i)))


class Squares(CompiledLoss):
    """The offset and the mean are taken from Y, which is then scaled to a root mean square of 1."""

    has_dual = suits_float32 = True

    def __init__(self, design: Design, Y: Floats, weights: Floats, offset: Floats | None) -> None:
        super().__init__(design)
        Y = Y if offset is None else Y - offset
        if design.has_intercept:  # The first row goes first, so that a constant becomes exactly 0.
            self.origin = Y[0] + np.einsum("i,ik", weights, Y - Y[0])
        Y = Y - self.origin
        with np.errstate(over="ignore"):
            mean_square = float(np.einsum("i,ik,ik", weights, Y, Y)) / Y.shape[1]
        if not math.isfinite(mean_square):
            raise ValueError("y has values too large to square. Rescale it.")
        self.objective_unit = mean_square or 1.0
        self.unit = math.sqrt(self.objective_unit)
        self._Y = self._blocks.of_matrix(Y / self.unit)
        self._row_weights, self._weights = weights, self._blocks.of_vector(weights)

    def dual(self) -> SquaresDual:
        Y = self._blocks.to_matrix(self._Y, self._design.n_outputs)
        return SquaresDual(self._row_weights, Y, np.zeros(Y.shape))

    def _derivatives(self, dtype: np.dtype[Any]) -> list[_Residual]:
        Y, weights = (self._team.split(aligned(each, dtype)) for each in (self._Y, self._weights))
        return list(map(_Residual, Y, weights))

    def evaluate(self, z: Floats, room: float = 0.0) -> Evaluation:
        z -= self._Y
        # The best intercept leaves residuals of mean zero.
        shift = -np.einsum("bi,bki->k", self._weights, z) * self._design.has_intercept
        z += shift[:, None]
        squares = float(np.einsum("bi,bi", np.einsum("bki,bki->bi", z, z), self._weights))
        z *= self._weights[:, None]
        along_y = float(np.einsum("bki,bki", z, self._Y))
        return Evaluation(
            value=squares / 2,
            shift=shift[: self._design.n_outputs],
            residuals=self._given(z),
            curvature=None,
            dual_value=lambda s: -s * along_y - s**2 * squares / 2,
            residual_norm=math.sqrt(squares),
        )
