"""ℓ(z, y) = ½‖y − z‖²"""

import numpy as np

from mrlr_reference.checks import Array, response_matrix
from mrlr_reference.objective import squares_loss


class Squares:
    read = staticmethod(response_matrix)
    expression = staticmethod(squares_loss)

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
