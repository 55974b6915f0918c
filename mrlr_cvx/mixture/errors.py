"""Standard errors, for the selected variables and with the fit's ties, by the sandwich formula.

The objective adds the likelihoods of levels that see the same rows, and a coarse level is only an
approximation. So the inverse of the information H is not the covariance. H⁻¹ J H⁻¹ is, where J adds
up the outer products of the rows' scores.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.em import Setting
from mrlr_cvx.mixture.state import Posterior, State

# A direction with less information than this, relative to the most, is not determined by the data.
_SINGULAR = 1e-10


class StandardErrors(NamedTuple):
    """For standardised X and y. NaN for a coefficient that is zero; inf if one is undetermined."""

    coef: Floats  # columns × components
    intercept: Floats  # Where the given X is zero.
    proportions: Floats


def _derivatives(state: State, posterior: Posterior, c: int, Z: Floats) -> tuple[Floats, Floats]:
    """For aᵢ = log π f(residualᵢ) of component c, in its (coefficients of Z, log variance, π):
    each row's rᵢ ∇aᵢ, and Σᵢ rᵢ (∇²aᵢ + ∇aᵢ ∇aᵢᵀ)."""
    noise, variance = state.noises[state.layout.level_of[c]], state.variances[c]
    r = posterior.responsibilities[c]
    residuals = posterior.residuals[c] * (
        r > 1e-50
    )  # A wild one's powers could outweigh even that.
    q = residuals**2 / variance
    u = noise.weights(q)
    bend = -q * u**2 / (noise.dof + 1)  # q du/dq
    in_share = np.full(len(r), 1 / state.proportions[c])
    first = np.column_stack([Z * (u * residuals / variance)[:, None], (u * q - 1) / 2, in_share])
    scores = r[:, None] * first
    second = scores.T @ first
    second[:-2, :-2] -= Z.T @ (Z * (r * (u + 2 * bend) / variance)[:, None])
    mixed = Z.T @ (r * (u + bend) * residuals / variance)
    second[:-2, -2] -= mixed
    second[-2, :-2] -= mixed
    second[-2, -2] -= r @ (q * (u + bend)) / 2
    second[-1, -1] -= r @ in_share**2
    return scores, second


def _free_parameters(state: State, floor: float) -> list[Floats]:
    """For each component, the matrix from the free parameters to its own, as in `_derivatives`."""
    totals, index = state.layout.totals(state.coef), dict[Hashable, int]()
    terms: list[list[dict[Hashable, float]]] = []
    for own, noise in state.levels:
        shares = [("share", k) for k in range(own.start, own.stop - 1)]  # The last is 1 − these.
        for c in range(own.start, own.stop):
            variance = ("variance", own.start if noise.pooled else c)
            # Equal coefficients of a column are tied, and so one parameter.
            slopes: list[dict[Hashable, float]] = [
                {(j, totals[j, c]): 1.0} for j in np.flatnonzero(totals[:, c])
            ]
            terms.append(
                [
                    *slopes,
                    {("intercept", state.regression_of[c]): 1.0},
                    {variance: 1.0} if state.variances[c] > floor else {},
                    {("share", c): 1.0} if c < own.stop - 1 else dict.fromkeys(shares, -1.0),
                ]
            )
            for key in (key for term in terms[-1] for key in term):
                index.setdefault(key, len(index))
    matrices = [np.zeros((len(own_terms), len(index))) for own_terms in terms]
    for matrix, own_terms in zip(matrices, terms, strict=True):
        for row, term in zip(matrix, own_terms, strict=True):
            row[[index[key] for key in term]] = list(term.values())
    return matrices


def _sandwich(information: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """A root of the covariance, and the directions that the data do not determine, as rows."""
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-12))
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    is_known = values > _SINGULAR * values.max()
    known = vectors[:, is_known] * scale[:, None] / np.sqrt(values[is_known])
    # A row pulls the fit towards itself, so its score is too small by about its leverage.
    leverages = np.minimum((orth(scores @ known, rcond=1e-4) ** 2).sum(axis=1), 0.9)
    influences = (scores @ known) @ known.T / np.sqrt(1 - leverages)[:, None]
    root = np.asarray(np.linalg.qr(influences, mode="r"))
    return root, vectors[:, ~is_known].T * (scale / scale.max())


def standard_errors(setting: Setting, state: State, posterior: Posterior) -> StandardErrors:
    data, totals = setting.data, state.layout.totals(state.coef)
    matrices = _free_parameters(state, setting.variance_floor)
    n_free = matrices[0].shape[1]
    information, scores = np.zeros((n_free, n_free)), np.zeros((data.n_rows, n_free))
    for own, _ in state.levels:
        # Louis: ∇² log Σₖ exp aₖ = Σₖ rₖ (∇²aₖ + ∇aₖ ∇aₖᵀ) − s sᵀ, with the score s = Σₖ rₖ ∇aₖ.
        of_level = np.zeros(scores.shape)
        for c in range(own.start, own.stop):
            Z = np.column_stack([data.X[:, totals[:, c] != 0], np.ones(data.n_rows)])
            first, second = _derivatives(state, posterior, c, Z)
            of_level += first @ matrices[c]
            information -= matrices[c].T @ second @ matrices[c]
        information += of_level.T @ of_level
        scores += of_level
    root, unknown = _sandwich(information, scores)

    coef, others = np.full(totals.shape, math.nan), np.empty((2, totals.shape[1]))
    origin = -data.design.mean * data.design.inverse_sd
    for c, matrix in enumerate(matrices):
        used = totals[:, c] != 0
        intercept = matrix[-3] + origin[used] @ matrix[:-3]
        wanted = np.vstack([matrix[:-3], intercept, matrix[-1]]).T
        found = np.linalg.norm(root @ wanted, axis=0)
        loadings = np.abs(unknown @ wanted) / np.linalg.norm(unknown, axis=1, keepdims=True)
        found[(loadings > 1e-4).any(axis=0)] = math.inf
        coef[used, c], others[:, c] = found[:-2], found[-2:]
    return StandardErrors(coef, *others)
