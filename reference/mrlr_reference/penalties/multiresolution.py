"""penalty(ν) = γ‖ν‖₂ + λ Σₗ wₗ ‖ν[Aₗ] − mean ν[Aₗ]‖₂ = max ⟨ν, c⟩ over c in S = γB + λC."""

import cvxpy as cp
import numpy as np

from mrlr_reference.checks import Array, Strength
from mrlr_reference.dual import finite_part, fusion_value, norms, prox_by_duality, remainder
from mrlr_reference.objective import multiresolution_penalty
from mrlr_reference.penalties.rows import RowPenalty


class Multiresolution(RowPenalty):
    """The methods in numpy take rows that the constraints allow, and none that is excluded."""

    def expression(self, beta: cp.Expression, gamma: Strength, lam: Strength) -> cp.Expression:
        w, v = finite_part(self.set_weights), finite_part(self.feature_weights)
        norm = multiresolution_penalty(
            beta, self.sets, gamma, lam, set_weights=w, feature_weights=v
        )
        return norm + self.ridge_expression(beta)

    def value(self, beta: Array, gamma: float, lam: float) -> float:
        used = beta.any(axis=1)
        length = norms(beta[used])
        norm = gamma * length + lam * fusion_value(beta[used], self.sets, self.set_weights[used])
        return float(self.feature_weights[used] @ norm + self.ridge[used] @ length**2 / 2)

    def prox(self, rows: Array, gamma: float, lam: float) -> Array:
        """The prox of a norm plus ½ ridge ‖ν‖² is that of the norm, over 1 + ridge."""
        return self._beyond_dual_set(rows, gamma, lam) / (1 + self.ridge[:, None])

    def conjugate(self, G: Array, gamma: float, lam: float) -> float:
        """With a ridge, max over ν of ⟨gⱼ, ν⟩ − hⱼ(ν) is distance(gⱼ, vⱼS)² / (2 ridgeⱼ)."""
        return float((norms(self._beyond_dual_set(G, gamma, lam)) ** 2 / (2 * self.ridge)).sum())

    def zero_row_scores(self, G: Array, lam: float) -> Array:
        """distance(gⱼ / vⱼ, λC) of each penalised row. Zero is optimal if it is at most γ."""
        scaled, w = self._per_unit_weight(G)
        return norms(remainder(scaled, self.sets, w, np.full(len(w), lam)))

    def largest_feasible_scale(self, G: Array, gamma: float, lam: float) -> float:
        """The largest s ≤ 1 that brings s·gⱼ into vⱼS, for each penalised row. γ is positive.

        The distance d(s) from s·gⱼ / vⱼ to λC is convex, and d(0) = 0. Solve d(s) = γ.
        """
        G, w = self._per_unit_weight(G)
        s, fails = 1.0, norms(G) > gamma
        for _ in range(50):
            G, w = G[fails], w[fails]
            rest = remainder(s * G, self.sets, w, np.full(len(G), lam), short_enough=gamma)
            distance = norms(rest)
            fails = distance > gamma
            passing = s * gamma / distance.max(initial=gamma)
            if passing >= s * (1 - 1e-12):
                break
            # Newton's step from above: d′(s) = ⟨rest, gⱼ⟩ / d(s).
            slope = (rest * G).sum(axis=1)[fails] / distance[fails]
            s = max(s - np.max((distance[fails] - gamma) / slope), passing)
        return float(passing)

    def _per_unit_weight(self, G: Array) -> tuple[Array, Array]:
        penalised = self.feature_weights > 0
        return G[penalised] / self.feature_weights[penalised, None], self.set_weights[penalised]

    def _beyond_dual_set(self, rows: Array, gamma: float, lam: float) -> Array:
        v = self.feature_weights
        return prox_by_duality(rows, self.sets, self.set_weights, v * gamma, v * lam)
