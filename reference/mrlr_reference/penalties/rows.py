"""What every penalty shares: the weights of each row, the ridge, and the constraints."""

from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from mrlr_reference.checks import Array
from mrlr_reference.objective import forced_ties, ridge_penalty
from mrlr_reference.ties import Leaders, keeps_ties, tie, tie_leaders


@dataclass(frozen=True)
class RowPenalty:
    sets: list[list[int]]
    n_classes: int
    set_weights: Array  # p × L
    feature_weights: Array
    ridge: Array  # One for each row, as standardising divides it by sd².

    @property
    def is_excluded(self) -> NDArray[np.bool_]:
        return np.isinf(self.feature_weights)

    @property
    def leaders(self) -> Leaders:
        return tie_leaders(self.sets, np.isinf(self.set_weights), self.n_classes)

    def allows(self, beta: Array) -> bool:
        return not beta[self.is_excluded].any() and keeps_ties(beta, self.leaders)

    def nearest_allowed(self, beta: Array) -> Array:
        return np.where(self.is_excluded[:, None], 0.0, tie(beta, self.leaders))

    def constraints(self, beta: cp.Expression) -> list[cp.Constraint]:
        excluded = np.flatnonzero(self.is_excluded)
        zeros = [beta[excluded] == 0] if excluded.size else []
        return zeros + forced_ties(beta, self.sets, self.set_weights)

    def ridge_expression(self, beta: cp.Expression) -> cp.Expression:
        return ridge_penalty(beta, self.ridge) if self.ridge.any() else cp.Constant(0.0)

    def rescaled(self, rows: NDArray[np.intp], factor: Array, unit: float = 1.0) -> Self:
        """The penalty of these rows over unit², as a function of θⱼ = βⱼ / factorⱼ."""
        return replace(
            self,
            set_weights=self.set_weights[rows],
            feature_weights=self.feature_weights[rows] * (factor / unit) / unit,
            ridge=self.ridge[rows] * (factor / unit) ** 2,
        )
