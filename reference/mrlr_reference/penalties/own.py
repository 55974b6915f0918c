"""A penalty that the user states in cvxpy, for one row."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

from mrlr_reference.checks import Array, Strength
from mrlr_reference.dual import finite_part
from mrlr_reference.own_terms import OwnTerm
from mrlr_reference.penalties.rows import RowPenalty


@dataclass(frozen=True)
class OwnPenalty(RowPenalty):
    term: OwnTerm
    factor: Array  # The user's function sees factorⱼ times row j: beta in the units of X.

    def expression(self, beta: cp.Expression, gamma: Strength, lam: Strength) -> cp.Expression:
        """Σⱼ vⱼ penalty(βⱼ), over the rows that are neither unpenalised nor excluded."""
        v = finite_part(self.feature_weights)
        used = np.flatnonzero(v)
        rows = (beta[j] if self.factor[j] == 1 else self.factor[j] * beta[j] for j in used)
        terms = [self.term(nu, deepcopy(self.sets), gamma, lam, shapes=[()]) for nu in rows]
        return self.ridge_expression(beta) + (v[used] @ cp.hstack(terms) if terms else 0.0)

    def rescaled(self, rows: NDArray[np.intp], factor: Array, unit: float = 1.0) -> Self:
        # The penalty need not be homogeneous, so the factor cannot move into its weight.
        return replace(
            super().rescaled(rows, factor, unit),
            feature_weights=self.feature_weights[rows] / unit**2,
            factor=self.factor[rows] * factor,
        )
