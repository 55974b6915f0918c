"""How fits are compared, and the size of penalty that keeps noise out."""

import math
from functools import cache

import numpy as np
from scipy.special import chdtri

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.state import Posterior, State, log_joint, normalise
from mrlr_cvx.mixture.step import Data

# A held-out row counts as having at least this density, in units of the sd of y.
_LEAST_DENSITY = 1e-5
# The number of useless variables that `support_score` lets into a fit, on average.
_FALSE_VARIABLES = 0.05
_SAFE_DOF = 5.0  # For any fit that has not collapsed.


def bic(state: State, log_likelihoods: Floats, data: Data) -> float:
    """−2 log L + (distinct parameters) log n + (selected variables of each level) log p.

    The last term is that of the extended BIC: without it, p > n lets noise in.
    """
    totals, variables = state.layout.totals(state.coef), data.variables
    used = np.sort(totals[totals.any(axis=1)], axis=1)
    is_new = np.diff(used, axis=1, prepend=-np.inf) != 0
    n_parameters, n_selected = np.count_nonzero(is_new & (used != 0)) + state.n_regressions, 0
    for own, noise in state.levels:
        count = own.stop - own.start
        n_parameters += count - 1 + noise.n_parameters(count)
        n_selected += len(selected(totals[:, own], data))
    complexity = n_parameters * math.log(data.n_rows) + n_selected * math.log(len(variables))
    return float(complexity - 2 * data.n_rows * log_likelihoods.sum())


def selected(coef: Floats, data: Data) -> list[slice]:
    """The columns of each penalised variable that is in use."""
    variables = data.variables
    starts = variables.starts[variables.in_use(coef)].tolist()
    return [slice(j, j + variables.width[j]) for j in starts if not variables.unpenalised[j]]


def _own_coefficients(state: State) -> Floats:
    """How many each component has, with its intercept. One that is shared counts in part."""
    totals, layout = state.layout.totals(state.coef), state.layout
    used = totals[totals.any(axis=1)]
    sharers = (used[:, :, None] == used[:, None, :]) & (layout.level_of[:, None] == layout.level_of)
    return np.asarray(
        1 + state.proportions * ((used != 0) / (sharers @ state.proportions)).sum(axis=0)
    )


def tightness(state: State) -> float:
    """What BIC undercharges for components with less noise than their level's.

    A line that is s times tighter has s times as many distinct values of each coefficient to try,
    and so finds rows by chance. Laplace's approximation charges log s² for each coefficient.
    """
    if all(noise.pooled for noise in state.noises):
        return 0.0
    logs = np.log(state.variances)
    usual = np.add.reduceat(state.proportions * logs, state.layout.level_starts[:-1])
    return float(_own_coefficients(state) @ np.maximum(usual[state.layout.level_of] - logs, 0.0))


def count_score(state: State, log_likelihoods: Floats, data: Data) -> float:
    """The criterion for the number of components. Lower is better."""
    return bic(state, log_likelihoods, data) + tightness(state)


def _needed(state: State, level: int, columns: slice, data: Data) -> tuple[int, float]:
    """A variable's coefficients on a level, and the gain in −2 log L that a χ² test asks of it."""
    n_regressions = len(set(state.regression_of[state.layout.levels[level]].tolist()))
    size = (columns.stop - columns.start) * n_regressions
    return size, _chi_square(size, _FALSE_VARIABLES / max(len(data.variables), 10))


def coarse_charge(state: State, level: int, posterior: Posterior, data: Data) -> float:
    """What BIC undercharges a coarse level. Its residuals hold the weak effects, and so grow with
    the weak variables. Chance then gains more from those, by the factor that the sandwich shows."""
    own, charge = state.layout.levels[level], 0.0
    pulls = (posterior.weights * posterior.residuals / state.variances[:, None])[own]
    by_row = (pulls**2).sum(axis=0) + 1e-300
    for columns in selected(state.level(level).coef, data):
        inflation = (by_row @ data.X[:, columns] ** 2).mean() / by_row.sum()
        charge += _needed(state, level, columns, data)[1] * max(inflation - 1, 0.0)
    return charge


def support_score(state: State, posterior: Posterior, data: Data) -> float:
    """The criterion between fits with the same counts.

    BIC's charge for a variable grows with the components much faster than chance does, and would
    drop weak effects. So a variable of the finest level alone pays at most what a χ² test asks.
    """
    score, layout = count_score(state, posterior.log_likelihoods, data), state.layout
    if not layout.grouped:  # Coefficients enter one by one.
        return score
    for level, count in enumerate(layout.n_components):
        if count < layout.n_components[-1]:
            score += coarse_charge(state, level, posterior, data)
    finest, totals = layout.levels[-1], layout.totals(state.coef)
    for columns in selected(totals[:, finest], data):
        if not totals[columns, : finest.start].any():
            size, needed = _needed(state, -1, columns, data)
            score -= max(size * math.log(data.n_rows) + math.log(len(data.variables)) - needed, 0)
    return score


def held_out_deviance(state: State, residuals: Floats, y: Floats) -> float:
    """−2 log L over all levels. Each row's term has a bound, so that no few rows rule the sum."""
    joint = log_joint(state, residuals)
    by_row = [normalise(joint[own], noise, y) for own, noise in state.levels]
    return float(-2 * np.maximum(by_row, math.log(_LEAST_DENSITY)).sum())


def shrinkage_credit(state: State, penalty: Penalty, n_rows: int) -> float:
    """What BIC overcharges for groups that the penalty holds back.

    Yuan and Lin count 1 + (size − 1) r parameters for a group at a share r of its unpenalised norm.
    """
    norms, slopes = penalty.norms(state.coef), penalty.linearised(state.coef).thresholds
    pull = np.where(norms > 0, slopes / state.curvatures()[-1], 0.0)
    lost = pull / np.maximum(norms + pull, 1e-300)
    beyond_one = np.diff(state.layout.edges) - 1 / penalty.variables.width[:, None]
    return float((lost * beyond_one).sum() * math.log(n_rows))


def least_dof(state: State, data: Data) -> float:
    """The heaviest tails that a mixture of one level can afford.

    Its lines can pass through as many rows as they have coefficients, and a flat one through all
    the rows at a limit. If those are a share dof / (dof + 1) of all, t's likelihood has no bound.
    So keep them under a quarter of that.
    """
    share = 4 * float(_own_coefficients(state).sum() + np.count_nonzero(data.limits)) / data.n_rows
    return min(share / max(1 - share, 1e-9), _SAFE_DOF)


def is_collapsed(state: State, n_rows: int) -> bool:
    """Whether some component has hardly more rows than coefficients, and so fits them by chance."""
    return bool((n_rows * state.proportions < 2.5 * _own_coefficients(state) + 2).any())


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
