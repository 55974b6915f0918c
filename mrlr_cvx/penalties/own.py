"""A penalty that the user states. Python calls it row by row, so no kernel depends on it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.penalties.base import Prox, RowPenalty


@dataclass(frozen=True)
class Penalty:
    """Your own convex penalty of one row, for `penalty=` in both `mrlr_cvx` and `mrlr_reference`.

    expression : `expression(nu, sets, gamma, lam)`, a scalar cvxpy expression
    prox : `prox(eta, sets, gamma, lam, step)`, in numpy or numba
        It returns argmin over ν of ½‖ν − η‖² + step · expression(ν). Its `sets` are a tuple of
        integer arrays.
    """

    expression: Callable[..., Any]
    prox: Callable[..., ArrayLike]


@dataclass(frozen=True, kw_only=True)
class OwnPenalty(RowPenalty):
    """Row j of the solver is cⱼ = lengths[j] times the user's. h need not be homogeneous, so

    row j's term is weights[j] · cⱼ · h(row / cⱼ), whose prox is cⱼ prox_h(η / cⱼ) at step / cⱼ.
    """

    stated: Penalty
    sets: tuple[Indices, ...]
    lengths: Floats
    n_outputs: int
    has_constant_column: bool  # Its row is left at zero.

    def users_prox(self, eta: Floats, gamma: float, step: float) -> Floats:
        nu = np.asarray(self.stated.prox(eta, self.sets, gamma, self.lam, step), dtype=np.float64)
        if nu.shape != eta.shape:
            raise ValueError(f"The prox has shape {nu.shape}, but needs that of eta: {eta.shape}.")
        return nu

    def on(self, features: Indices, gamma: float) -> Prox:
        return _RowByRow(self, features, gamma)

    def _users_value(self, gamma: float) -> Callable[[Floats], float]:
        import cvxpy  # Slow to import, and only own terms need it.
        from mrlr_reference.own_terms import OwnTerm, value_of

        nu, sets = cvxpy.Variable(self.n_outputs), [members.tolist() for members in self.sets]
        term = OwnTerm.checked("penalty", self.stated)(nu, sets, gamma, self.lam, shapes=[()])

        def value(row: Floats) -> float:
            nu.value = row
            return float(value_of(term))

        return value

    def value(self, features: Indices, rows: Floats, gamma: float) -> float:
        h, rows = self._users_value(gamma), rows[: len(features), : self.n_outputs]
        factors = np.zeros(len(self.weights))
        factors[self.usable] = self.weights[self.usable] * self.lengths[self.usable]
        total = self.ridges[features] @ (rows**2).sum(axis=1) / 2
        for j, row in zip(features, rows, strict=True):
            total += factors[j] and factors[j] * h(row / self.lengths[j])
        factors[features] = 0.0
        return float(total + (factors.sum() and factors.sum() * h(np.zeros(self.n_outputs))))

    def check(self, gamma: float) -> None:
        """Refuse a prox that a small move would improve, as when it ignores its step."""
        h, rng = self._users_value(gamma), np.random.default_rng(0)
        if self.has_constant_column and self.users_prox(np.zeros(self.n_outputs), gamma, 1.0).any():
            raise ValueError(
                "X has a constant column, and your penalty is not least at zero. Drop the column."
            )
        for step in (0.3, 4.0):
            eta = 3 * max(1.0, step * gamma, step * self.lam) * rng.normal(size=self.n_outputs)
            nu = self.users_prox(eta.copy(), gamma, step)
            tried = [nu + move * way for way in (nu, eta - nu) for move in (0, -1e-3, 1e-3)]
            values = np.array([((point - eta) ** 2).sum() / 2 + step * h(point) for point in tried])
            if not values[0] <= values.min() + 1e-9 * (eta @ eta) < np.inf:
                raise ValueError(
                    f"prox(eta, sets, gamma, lam, step) does not minimise ½‖ν − η‖² + step · "
                    f"penalty(ν) at step={step} and eta={eta.round(3).tolist()}. Check that step "
                    "multiplies every term of the penalty."
                )


@dataclass(frozen=True)
class _RowByRow:
    penalty: OwnPenalty
    features: Indices
    gamma: float

    def prox(self, rows: Floats, step: float, error: float) -> None:
        penalty = self.penalty
        for j, row in zip(self.features.tolist(), rows[:, : penalty.n_outputs], strict=False):
            # With a ridge r, the prox at (η, τ) is that without it at (η, τ) / (1 + τ r).
            damping, length = 1.0 + step * penalty.ridges[j], penalty.lengths[j]
            row /= damping
            if penalty.weights[j] > 0:
                users_step = step * penalty.weights[j] / (damping * length)
                row[:] = length * penalty.users_prox(row / length, self.gamma, users_step)
