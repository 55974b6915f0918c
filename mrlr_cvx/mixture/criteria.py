"""How fits are compared, and the size of penalty that keeps noise out."""

import math
from functools import cache

import numpy as np
from scipy.special import chdtri, logsumexp

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.state import State, log_joint

# A held-out row counts as having at least this density, in units of the sd of y.
_LEAST_DENSITY = 1e-5


def bic(state: State, log_likelihoods: Floats, n_rows: int) -> float:
    """−2 log L + (distinct parameters) log n + (variables of each level) log p.

    The last term is that of the extended BIC: without it, p > n lets noise in.
    """
    totals = state.layout.totals(state.coef)
    used = np.sort(totals[totals.any(axis=1)], axis=1)
    is_new = np.diff(used, axis=1, prepend=-np.inf) != 0
    n_parameters = np.count_nonzero(is_new & (used != 0)) + 3 * state.layout.n_total
    n_parameters -= len(state.layout.levels)
    n_variables = sum(
        np.count_nonzero(totals[:, level].any(axis=1)) for level in state.layout.levels
    )
    complexity = n_parameters * math.log(n_rows) + n_variables * math.log(len(totals))
    return float(complexity - 2 * n_rows * log_likelihoods.sum())


def held_out_deviance(state: State, residuals: Floats) -> float:
    """−2 log L over all levels. Each row's term has a bound, so that no few rows rule the sum."""
    joint = log_joint(state, residuals)
    by_row = [logsumexp(joint[level], axis=0) for level in state.layout.levels]
    return float(-2 * np.maximum(by_row, math.log(_LEAST_DENSITY)).sum())


def shrinkage_credit(state: State, penalty: Penalty, n_rows: int) -> float:
    """What BIC overcharges for groups that the penalty holds back.

    Yuan and Lin count 1 + (size − 1) r parameters for a group at a share r of its unpenalised norm.
    """
    layout = state.layout
    norms, slopes = layout.norms(state.coef), penalty.linearised(state.coef).thresholds
    pull = np.where(norms > 0, slopes / state.curvatures()[-1], 0.0)
    lost = pull / np.maximum(norms + pull, 1e-300)
    return float(lost.sum(axis=0) @ (np.diff(layout.edges) - 1) * math.log(n_rows))


def is_collapsed(state: State, n_rows: int) -> bool:
    """Whether some component has hardly more rows than coefficients, and so fits them by chance."""
    n_coefficients = 1 + np.count_nonzero(state.layout.totals(state.coef), axis=0)
    return bool((n_rows * state.proportions < 2.5 * n_coefficients + 2).any())


@cache
def _chi_square(size: int, tail: float) -> float:
    return float(chdtri(size, tail))


def noise_level(
    curvature: float, size: int, n_rows: int, n_features: int, n_false: float = 0.5
) -> float:
    """The norm that the gradients of about `n_false` useless groups of `size` coefficients pass."""
    return math.sqrt(
        curvature * _chi_square(size, min(n_false / max(n_features, 10), 0.5)) / n_rows
    )
