"""The parameters of a mixture, and what they say about the rows (the E-step)."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.mixture.layout import Layout, layout_of
from mrlr_cvx.mixture.noise import Noise
from mrlr_cvx.mixture.step import Data


@dataclass(frozen=True)
class State:
    """For standardised X and y. `noises` has an entry a level, and the vectors one a component.

    *Twins* are components with one regression, which differ only in variance. regression_of[c] is
    c, or the twin whose coefficients and intercept c repeats.
    """

    layout: Layout
    coef: Floats
    intercept: Floats
    proportions: Floats
    variances: Floats
    noises: tuple[Noise, ...]
    regression_of: Indices

    @property
    def n_regressions(self) -> int:
        return int(np.count_nonzero(self.regression_of == np.arange(self.layout.n_total)))

    @property
    def has_twins(self) -> bool:
        return self.n_regressions < self.layout.n_total

    @property
    def levels(self) -> list[tuple[slice, Noise]]:
        return list(zip(self.layout.levels, self.noises, strict=True))

    def residuals(self, X: Floats, y: Floats) -> Floats:
        """components × rows"""
        used = np.flatnonzero(np.einsum("jd,jd->j", self.coef, self.coef))
        means = self.layout.totals(self.coef[used]).T @ X[:, used].T
        return np.asarray(y - self.intercept[:, None] - means)

    def _coef_of(self, components: Indices) -> Floats:
        starts, tiers = self.layout.level_starts, self.layout.tiers(self.coef)
        return np.hstack(
            [tier[:, components[at:] - at] for at, tier in zip(starts, tiers, strict=False)]
        )

    def reordered(self, order: Indices) -> State:
        """Component order[c] becomes c. The order keeps each component on its level."""
        by_component = (self.intercept[order], self.proportions[order], self.variances[order])
        twins = np.argsort(order)[self.regression_of[order]]
        return State(self.layout, self._coef_of(order), *by_component, self.noises, twins)

    def with_equal_twins(self) -> State:
        if not self.has_twins:
            return self
        source = self.regression_of
        return replace(self, coef=self._coef_of(source), intercept=self.intercept[source])

    def pooled(self) -> State:
        """With one variance a level, and so without twins."""
        layout, noises = self.layout, tuple(noise._replace(pooled=True) for noise in self.noises)
        means = np.add.reduceat(self.proportions * self.variances, layout.level_starts[:-1])
        apart = np.arange(layout.n_total)
        return replace(self, variances=means[layout.level_of], noises=noises, regression_of=apart)

    def for_given_X(self, data: Data) -> State:
        """The same lines, as functions of the X that `data` was given."""
        coef = self.coef * data.design.inverse_sd[:, None]
        shift = data.design.mean @ self.layout.totals(coef)
        return replace(self, coef=coef, intercept=self.intercept - shift).with_equal_twins()

    def for_standardised_X(self, data: Data) -> State:
        """The inverse of `for_given_X`."""
        shift = data.design.mean @ self.layout.totals(self.coef)
        coef = self.coef * data.design.sd[:, None]
        return replace(self, coef=coef, intercept=self.intercept + shift).with_equal_twins()

    def level(self, index: int) -> State:
        """One level, as a mixture of its own."""
        own, noise = self.levels[index]
        return State(
            layout_of((own.stop - own.start,)), self.layout.totals(self.coef)[:, own],
            self.intercept[own], self.proportions[own], self.variances[own], (noise,),
            self.regression_of[own] - own.start,
        )  # fmt: skip

    def curvatures(self) -> Floats:
        """For each level, about the mean of πₖσₖ: the M-step's curvature in one coefficient."""
        each = self.proportions / self.variances
        return np.array([noise.information * each[own].mean() for own, noise in self.levels])


class Posterior(NamedTuple):
    """The matrices are components × rows."""

    residuals: Floats
    responsibilities: Floats  # Within a level, they sum to the chance that the row is not wild.
    weights: Floats  # The responsibilities, times t's weights.
    log_likelihoods: Floats  # The mean over rows, for each level.


def _squares(state: State, residuals: Floats) -> Floats:
    return np.asarray(residuals**2 * (1 / state.variances)[:, None])


def log_joint(state: State, residuals: Floats) -> Floats:
    """log (1 − wild share) πₖ f(residualᵢₖ; varianceₖ): components × rows"""
    joint = _squares(state, residuals)
    offsets = np.log(state.proportions) - 0.5 * np.log(state.variances)
    for own, noise in state.levels:
        offset = offsets[own, None] + math.log1p(-noise.wild_share)
        np.add(noise.log_density(joint[own]), offset, out=joint[own])
    return joint


def normalise(joint: Floats, noise: Noise, y: Floats) -> Floats:
    """Turn a level's `log_joint` into responsibilities, in place. Returns the log densities."""
    top, rest = joint.max(axis=0), 0.0
    if noise.wild_share:
        top = np.maximum(top, wild := noise.log_wild(y))
        rest = np.exp(wild - top)
    # The floor keeps every component alive, so their number never changes.
    odds = np.exp(np.maximum(joint - top, -200.0))
    sums = odds.sum(axis=0) + rest
    np.divide(odds, sums, out=joint)
    return np.asarray(top + np.log(sums))


def expectation(state: State, residuals: Floats, y: Floats) -> Posterior:
    """rᵢₖ ∝ πₖ f(residualᵢₖ; varianceₖ), level by level."""
    weights = joint = log_joint(state, residuals)
    fits = [normalise(joint[own], noise, y).sum() / len(y) for own, noise in state.levels]
    if any(math.isfinite(noise.dof) for noise in state.noises):
        weights = _squares(state, residuals)
        for own, noise in state.levels:
            np.multiply(joint[own], noise.weights(weights[own]), out=weights[own])
    return Posterior(residuals, joint, weights, np.array(fits))


def memberships(state: State, residuals: Floats) -> list[Floats]:
    """For each level, the probability of each component, given that the row is in one."""
    joint = log_joint(state, residuals)
    return [softmax(joint[own], axis=0) for own in state.layout.levels]


def posterior_of(state: State, data: Data) -> Posterior:
    return expectation(state, state.residuals(data.X, data.y), data.y)


def with_best_spread(state: State, residuals: Floats, posterior: Posterior, floor: float) -> State:
    """The proportions and variances that maximise the expected log-likelihood."""
    sizes = posterior.responsibilities.sum(axis=1)
    squares = np.einsum("ci,ci,ci->c", posterior.weights, residuals, residuals)
    variances = squares / sizes
    for own, noise in state.levels:
        total = sizes[own].sum()
        sizes[own] /= total
        if noise.pooled:
            variances[own] = squares[own].sum() / total
    return replace(state, proportions=sizes, variances=np.maximum(variances, floor))
