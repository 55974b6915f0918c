"""A loss that the user states in cvxpy."""

from dataclasses import dataclass

import cvxpy as cp

from mrlr_reference.checks import Array, response_matrix
from mrlr_reference.own_terms import OwnTerm


@dataclass(frozen=True)
class OwnLoss:
    term: OwnTerm
    read = staticmethod(response_matrix)

    def expression(self, Z: cp.Expression, Y: Array, w: Array) -> cp.Expression:
        """Σᵢ wᵢ ℓ(zᵢ, yᵢ), where ℓ is the sum of row i of the user's expression."""
        terms = self.term(Z, Y.copy(), shapes=[Y.shape[:1], Y.shape])
        return cp.sum(w @ terms)
