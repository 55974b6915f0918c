"""The concave penalty of the mixture, and the convex one that touches it from above."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.mixture.layout import Layout
from mrlr_cvx.mixture.step import ConvexPenalty
from mrlr_cvx.mixture.variables import Variables

Shape = Literal["mcp", "scad", "lasso"]


@dataclass(frozen=True)
class Penalty:
    """Σⱼ Σₜ P(‖tier t of row j‖; lams[t]) + Σₖ P(min_m Σⱼ P(|β_mj − α_kj|; tie_lam); 1)

    A variable with m rows has one norm of them all, and √m times each λ. An unpenalised one has
    λ = 0 in the first tier.
    """

    layout: Layout
    variables: Variables
    shape: Shape
    concavity: float
    lams: tuple[float, ...]
    tie_lam: float = 0.0

    def _p(self, t: Floats, lam: Floats | float) -> Floats:
        if self.shape == "lasso":
            return np.asarray(lam * t)
        a = self.concavity
        t = np.minimum(t, a * lam)  # Both are flat from aλ on.
        if self.shape == "mcp":
            return np.asarray(lam * t - t**2 / (2 * a))
        return np.asarray(lam * t - np.maximum(t - lam, 0.0) ** 2 / (2 * (a - 1)))

    def _slope(self, t: Floats, lam: Floats | float) -> Floats:
        if self.shape == "lasso":
            return np.asarray(lam + 0.0 * t)
        if self.shape == "mcp":
            return np.maximum(lam - t / self.concavity, 0.0)
        return np.asarray(np.clip((self.concavity * lam - t) / (self.concavity - 1), 0.0, lam))

    @cached_property
    def _group_lams(self) -> Floats:
        tier = self.layout.tier_of_group
        lams = np.sqrt(self.variables.width)[:, None] * np.array(self.lams)[tier]
        lams[self.variables.unpenalised] *= tier > 0
        return np.asarray(lams)

    def norms(self, coef: Floats) -> Floats:
        """For each row and group, the norm of the row's whole variable."""
        return np.asarray(np.sqrt(self.variables.summed(self.layout.squares(coef))))

    def _distances(self, coef: Floats) -> tuple[Floats, Indices]:
        """For each subgroup k, min_m Σⱼ P(|β_mj − α_kj|), and that m."""
        first_tier = coef[:, : self.layout.n_total]
        used = first_tier[np.flatnonzero(np.einsum("jc,jc->j", first_tier, first_tier))]
        groups, subgroups = (used[:, level] for level in self.layout.levels)
        gaps = np.abs(groups[:, :, None] - subgroups[:, None, :])
        distances = self._p(gaps, self.tie_lam).sum(axis=0)
        # Far groups tie under MCP; plain distance decides.
        return distances.min(axis=0), np.lexsort((gaps.sum(axis=0), distances), axis=0)[0]

    def parents(self, coef: Floats) -> Indices:
        """Each subgroup's nearest group."""
        return self._distances(coef)[1]

    def by_row(self, coef: Floats) -> Floats:
        """Without the MDSP term. The rows of a variable have equal parts of its penalty."""
        by_variable = self._p(self.norms(coef), self._group_lams).sum(axis=1)
        return np.asarray(by_variable / self.variables.width)

    def value(self, coef: Floats) -> float:
        tied = self._p(self._distances(coef)[0], 1.0).sum() if self.tie_lam else 0.0
        return float(self.by_row(coef).sum() + tied)

    def linearised(self, coef: Floats) -> ConvexPenalty:
        """P is concave and rising, so its tangents lie above it, as does a fixed parent."""
        thresholds = self._slope(self.norms(coef), self._group_lams)
        owners = self.variables.variable_of
        if not self.tie_lam:
            return ConvexPenalty(self.layout, thresholds, variable_of=owners)
        distances, parents = self._distances(coef)
        gaps = np.abs(coef[:, parents] - coef[:, self.layout.levels[1]])
        ties = self._slope(distances, 1.0) * self._slope(gaps, self.tie_lam)
        return ConvexPenalty(self.layout, thresholds, parents, np.ascontiguousarray(ties), owners)

    def merge_tiers(self, coef: Floats) -> Floats:
        """Move a variable's effects into its coarsest tier in use, where that costs less.

        The likelihood sees only their sum, and a flat penalty has no slope to bring this about.
        """
        if len(self.layout.levels) == 1:
            return coef
        in_use = self.norms(coef) > 0
        several = np.flatnonzero(in_use.sum(axis=1) > 1)
        if not len(several):
            return coef
        merged = coef.copy()
        for j, totals in zip(several, self.layout.totals(coef[several]), strict=True):
            tier = int(in_use[j].argmax())
            merged[j] = 0.0
            self.layout.tiers(merged[j])[tier][:] = totals[self.layout.level_starts[tier] :]
        merged = np.where((self.by_row(merged) < self.by_row(coef))[:, None], merged, coef)
        return merged if self.value(merged) < self.value(coef) else coef
