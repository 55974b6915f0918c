"""ℓ(z, y) = ½‖y − z‖²"""

import cvxpy as cp
import numpy as np

from mrlr_reference.checks import Array, response_matrix
from mrlr_reference.objective import squares_loss


class Squares:
    read = staticmethod(response_matrix)
    expression = staticmethod(squares_loss)

    def linked(
        self, Z: cp.Expression, Y: Array, w: Array, scales: Array
    ) -> tuple[cp.Expression, cp.Constraint]:
        """The loss in a variable U, and the constraint U = Z."""
        U = cp.Variable(Y.shape, name="U")
        return squares_loss(U, Y, w), cp.multiply(scales, Z - U) == 0

    def predictor_for(self, multiplier: Array, Y: Array) -> Array:
        """The multiplier of that constraint is z − y."""
        return Y + multiplier

    def value(self, Z: Array, Y: Array) -> Array:
        return np.asarray(((Z - Y) ** 2).sum(axis=1) / 2)

    def gradient(self, Z: Array, Y: Array) -> Array:
        return Z - Y

    def dual_value(self, R: Array, Y: Array) -> Array:
        """min over z of ℓ(z, y) − ⟨r, z⟩ is at z = y + r."""
        return np.asarray(-(R * (Y + R / 2)).sum(axis=1))

    def unit(self, R: Array, w: Array) -> float:
        """The root mean square of the residuals R."""
        return float(np.sqrt((w @ R**2).mean()))

    def best_shift(self, Z: Array, Y: Array, w: Array) -> tuple[Array, Array | None]:
        """The intercept to add to Z, and the gradient there."""
        R = Z - Y
        # Taking the first row away first keeps a large mean from leaving its rounding in R.
        spread = R - R[0]
        return -(R[0] + w @ spread), spread - w @ spread
