"""A loss that the user states. Python calls it between kernels, so no kernel depends on it."""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.selection import CalledSmooth, Selection, Smooth
from mrlr_cvx.design.storage import Design
from mrlr_cvx.losses.base import DataLoss, Evaluation


@dataclass(frozen=True)
class Loss:
    """Your own smooth, convex loss, for `loss=` in both `mrlr_cvx` and `mrlr_reference`.

    expression : `expression(z, y)`, a cvxpy expression whose row sums are each row's loss
    gradient : `gradient(z, y)`, the n × K derivative of each row's loss in z, in numpy or numba
    """

    expression: Callable[..., Any]
    gradient: Callable[[Floats, Floats], ArrayLike]


class OwnLoss(DataLoss):
    """Its unit is the move, from the best intercept, that changes the gradient by half its size."""

    def __init__(
        self, design: Design, Y: Floats, weights: Floats, offset: Floats | None, *, stated: Loss
    ) -> None:
        import cvxpy  # Slow to import, and only own terms need it.
        from mrlr_reference.own_terms import OwnTerm, value_of

        super().__init__(design)
        self._stated, self._Y, self._weights = stated, Y, weights
        self._offset = np.zeros(Y.shape) if offset is None else offset
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], Y.shape)
        variable = cvxpy.Variable(Y.shape)
        by_row = OwnTerm.checked("loss", stated)(variable, Y.copy(), shapes=[Y.shape[:1], Y.shape])
        mean = cvxpy.sum(weights @ by_row)

        def value(z: Floats) -> float:
            variable.value = z
            return float(value_of(mean))

        self._value = value
        self._check_gradient(self._offset)
        best = self._best_intercept()
        self.origin = best * design.has_intercept
        self._set_units(self._offset + best)

    def _set_units(self, z: Floats) -> None:
        def size(rows: Floats) -> float:
            with np.errstate(all="ignore"):
                return math.sqrt(self._weights @ (rows**2).mean(axis=1))

        slope = self._gradient(z)

        def is_felt(exponent: int) -> bool:
            return (
                not size(self._gradient(z + 2.0**exponent * self._signs) - slope) < size(slope) / 2
            )

        exponents = range(-100, 100)
        if size(slope) > 0 and is_felt(exponents[-1]):
            self.unit = 2.0 ** exponents[bisect(exponents, False, key=is_felt)]
            self.objective_unit = self.unit * size(slope)

    def _gradient(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):  # FISTA shortens a step that overflows.
            slope = np.asarray(self._stated.gradient(z.copy(), self._Y.copy()), dtype=np.float64)
        if slope.shape != z.shape:
            raise ValueError(f"gradient(z, y) has shape {slope.shape}, but needs z's: {z.shape}.")
        return slope

    def _probe(self, z: Floats) -> Floats:
        """A small move in a random direction."""
        return np.asarray(1e-5 * self._signs * np.maximum(np.abs(z), 1.0) ** 0.5)

    def _curvature(self, z: Floats) -> Floats:
        """The Hessian's diagonal by a difference: exact if the loss is a sum over columns."""
        move = self._probe(z)
        change = self._gradient(z + move) - self._gradient(z)
        return np.asarray(np.nan_to_num(np.abs(change / move), posinf=0))

    def _check_gradient(self, z: Floats) -> None:
        if not (math.isfinite(self._value(z)) and np.isfinite(self._gradient(z)).all()):
            raise ValueError("The loss or its gradient is not finite at z = 0, where a fit starts.")
        z = z + 0.3 * np.random.default_rng(1).uniform(-1, 1, z.shape)
        slope = self._weights[:, None] * self._gradient(z)
        for move in (self._probe(z), np.abs(self._probe(z)) * np.sign(slope)):
            change, expected = (
                self._value(z + move) - self._value(z - move),
                2 * np.vdot(slope, move),
            )
            noise = 1e-3 * np.abs(slope * move).sum() + 1e-13 * abs(self._value(z))
            if abs(change - expected) > noise:
                raise ValueError(
                    f"gradient(z, y) is not the derivative of the loss: it predicts a change of "
                    f"{expected:.4g} where the expression changes by {change:.4g}. Give the "
                    "derivative of each row's loss, without dividing by n."
                )

    def _best_intercept(self) -> Floats:
        from scipy.optimize import minimize

        def mean_loss(intercept: Floats) -> tuple[float, Floats]:
            z = self._offset + intercept
            return min(self._value(z), 1e100), np.nan_to_num(self._weights @ self._gradient(z))

        start, options = np.zeros(self._Y.shape[1]), {"ftol": 1e-12, "gtol": 0, "maxiter": 50}
        return np.asarray(
            minimize(mean_loss, start, jac=True, method="L-BFGS-B", options=options).x
        )

    def _users_z(self, z: Floats) -> Floats:
        z = self._blocks.to_matrix(z, self._Y.shape[1])
        return np.asarray(self._offset + self.origin + self.unit * z)

    def _to_residuals(self, z: Floats) -> None:
        weights = self._weights[:, None] * (self.unit / self.objective_unit)
        with np.errstate(all="ignore"):
            z[:] = self._blocks.of_matrix(weights * self._gradient(self._users_z(z)))

    def smooth(self, X: Selection, centring: Floats) -> Smooth:
        z = self._blocks.zeros(self._Y.shape[1])
        return _Between(
            lambda point: X.predict(centring, point, z),
            lambda: self._to_residuals(z),
            CalledSmooth(X.composed_with(self._given(z), centring)),
        )

    def evaluate(self, z: Floats, room: float = 0.0) -> Evaluation:
        given = self._users_z(z)
        curvature = self._curvature(given) * self.unit**2 / self.objective_unit
        curvature = self._blocks.of_matrix(self._weights[:, None] * np.maximum(curvature, 1e-3))
        self._to_residuals(z)
        value, shift = self._value(given) / self.objective_unit, np.zeros(given.shape[1])
        return Evaluation(value, shift, self._given(z), self._given(curvature), None)


@dataclass(frozen=True)
class _Between:
    """The user's gradient, between the two products with X."""

    predict: Callable[[Floats], None]
    differentiate: Callable[[], None]
    with_known_residuals: Smooth

    def gradient(self, point: Floats, out: Floats) -> None:
        self.predict(point)
        self.differentiate()
        self.with_known_residuals.gradient(point, out)
