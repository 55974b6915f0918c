"""ℓ(z, y) = logsumexp(z) − ⟨z, y⟩. A coarse label's loss is −log of its set's probability."""

import cvxpy as cp
import numpy as np
from scipy.special import entr, log_softmax, logsumexp, softmax

from mrlr_reference.checks import Array, coarse_rows, label_matrix
from mrlr_reference.errors import InputError, NoMinimiserError
from mrlr_reference.objective import multinomial_loss


class Multinomial:
    read = staticmethod(label_matrix)
    expression = staticmethod(multinomial_loss)

    def require_classes(self, Y: Array, weights: Array, fit_intercept: bool) -> None:
        present = (weights * ~coarse_rows(Y)) @ Y > 0
        if (present.sum() if fit_intercept else len(present)) < 2:
            raise InputError(
                "y has only one class. Give rows, with positive weight, of at least two."
            )
        if fit_intercept and not present.all():
            raise NoMinimiserError(
                f"Class {present.argmin()} has no rows of positive weight, so no minimiser exists: "
                "its intercept falls forever. Number the classes that occur 0 to K − 1."
            )

    def linked(
        self, Z: cp.Expression, Y: Array, w: Array, scales: Array
    ) -> tuple[cp.Expression, cp.Constraint]:
        """ℓ(z, y) is the least logsumexp(u) with u ≥ z − ⟨z, y⟩. So u need not follow z to −1e8."""
        U = cp.Variable(Y.shape, name="U")
        margins = Z - cp.outer(cp.sum(cp.multiply(Y, Z), axis=1), np.ones(Y.shape[1]))
        return w @ cp.log_sum_exp(U, axis=1), cp.multiply(scales, margins - U) <= 0

    def predictor_for(self, multiplier: Array, Y: Array) -> Array:
        """The multiplier of that constraint is softmax(z)."""
        return np.asarray(np.log(np.maximum(multiplier, 1e-300)))

    def value(self, Z: Array, Y: Array) -> Array:
        log_P = log_softmax(Z, axis=1)
        of_set = logsumexp(np.where(Y > 0, log_P, -np.inf), axis=1)
        return np.asarray(-np.where(coarse_rows(Y), of_set, (Y * log_P).sum(axis=1)))

    def gradient(self, Z: Array, Y: Array) -> Array:
        return np.asarray(softmax(Z, axis=1) - Y)

    def dual_value(self, R: Array, Y: Array) -> Array:
        """min over z of ℓ(z, y) − ⟨r, z⟩ is the entropy of y + r, by Gibbs' inequality."""
        return np.asarray(entr(Y + R).sum(axis=1))

    def unit(self, R: Array, w: Array) -> float:
        """Log-odds have no units."""
        return 1.0

    def best_shift(self, Z: Array, Y: Array, w: Array) -> tuple[Array, Array | None]:
        """The intercept to add to Z, and the gradient there if Newton's method balanced it."""
        Z = log_softmax(Z, axis=1)
        # Scaling each class to its share is exact if all rows of Z are equal.
        shift = np.log(w @ Y) - logsumexp(Z, axis=0, b=w[:, None])
        Z = log_softmax(Z + shift, axis=1)
        for _ in range(200):
            P = softmax(Z, axis=1)
            slope = w @ (P - Y)
            if np.abs(slope).max() <= 1e-14:
                return shift, P - Y
            hessian = np.diag(w @ P + 1e-15) - P.T @ (w[:, None] * P)
            newton = np.append(np.linalg.solve(hessian[:-1, :-1], -slope[:-1]), 0.0)
            # A step of range 1 always descends. Double it for as long as the loss still falls.
            step = newton / max(1.0, np.ptp(newton))
            while (
                2 * np.ptp(step) < np.ptp(newton) and w @ self.gradient(Z + 2 * step, Y) @ step < 0
            ):
                step = 2 * step
            Z, shift = log_softmax(Z + step, axis=1), shift + step
        return shift, None
