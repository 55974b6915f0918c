"""The parameters of a mixture, and what they say about the rows (the E-step)."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.mixture.layout import Layout


@dataclass(frozen=True)
class State:
    """For standardised X and y. All but `coef` have an entry a component."""

    layout: Layout
    coef: Floats
    intercept: Floats
    proportions: Floats
    variances: Floats

    def residuals(self, X: Floats, y: Floats) -> Floats:
        """components × rows"""
        used = np.flatnonzero(np.einsum("jd,jd->j", self.coef, self.coef))
        means = self.layout.totals(self.coef[used]).T @ X[:, used].T
        return np.asarray(y - self.intercept[:, None] - means)

    def reordered(self, order: Indices) -> "State":
        """Component order[c] becomes c. The order keeps each component on its level."""
        starts = self.layout.level_starts
        tiers = [
            tier[:, order[starts[t] :] - starts[t]]
            for t, tier in enumerate(self.layout.tiers(self.coef))
        ]
        by_component = (self.intercept[order], self.proportions[order], self.variances[order])
        return State(self.layout, np.hstack(tiers), *by_component)

    def curvatures(self) -> Floats:
        """For each level, the mean of πₖσₖ: the M-step's curvature in one coefficient."""
        sums = np.add.reduceat(self.proportions / self.variances, self.layout.level_starts[:-1])
        return np.asarray(sums / self.layout.n_components)


class Posterior(NamedTuple):
    residuals: Floats
    responsibilities: Floats  # components × rows, summing to 1 within each level
    log_likelihoods: Floats  # The mean over rows, for each level.


def log_joint(state: State, residuals: Floats) -> Floats:
    """log πₖ N(residualᵢₖ; 0, varianceₖ): components × rows"""
    offsets = np.log(state.proportions) - 0.5 * np.log(2 * math.pi * state.variances)
    return np.asarray(offsets[:, None] - residuals**2 * (0.5 / state.variances)[:, None])


def expectation(state: State, residuals: Floats) -> Posterior:
    """rᵢₖ ∝ πₖ N(residualᵢₖ; 0, varianceₖ), level by level."""
    joint = log_joint(state, residuals)
    log_likelihoods = np.empty(len(state.layout.levels))
    for index, level in enumerate(state.layout.levels):
        top = joint[level].max(axis=0)
        # The floor keeps every component alive, so their number never changes.
        odds = np.exp(np.maximum(joint[level] - top, -200.0))
        sums = odds.sum(axis=0)
        np.divide(odds, sums, out=joint[level])
        log_likelihoods[index] = (top + np.log(sums)).sum() / residuals.shape[1]
    return Posterior(residuals, joint, log_likelihoods)


def with_best_spread(
    state: State, residuals: Floats, responsibilities: Floats, floor: float
) -> State:
    """The proportions and variances that maximise the expected log-likelihood."""
    sizes = responsibilities.sum(axis=1)
    variances = np.einsum("ci,ci,ci->c", responsibilities, residuals, residuals) / sizes
    return replace(
        state, proportions=sizes / residuals.shape[1], variances=np.maximum(variances, floor)
    )
