"""The two optimisation problems, as `cvxpy.Problem`s to print, edit or solve."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.checks import Array, Sets, finite_array, non_negative, refuse_coarse
from mrlr_reference.errors import InputError, TooLargeError
from mrlr_reference.inputs import make_instance
from mrlr_reference.instance import Instance
from mrlr_reference.objective import fusion_penalty, group_penalty, multinomial_loss

MAX_CONES = 200_000  # n · K, or p · K
MAX_ENTRIES = 20_000_000  # n · p · K


class Model(NamedTuple):
    problem: cp.Problem
    beta: cp.Variable
    intercept: cp.Variable


class ProxModel(NamedTuple):
    problem: cp.Problem
    nu: cp.Variable


def _penalty(
    beta: cp.Expression, sets: Sets, gamma: float, lam: float, w: Any, v: Any = None
) -> cp.Expression:
    terms = [(gamma, group_penalty(beta, v)), (lam, fusion_penalty(beta, sets, w, v))]
    # A norm with weight 0 would leave the solver a cone that nothing bounds.
    return sum((weight * term for weight, term in terms if weight > 0), start=cp.Constant(0.0))


def model_of(instance: Instance) -> Model:
    X, Y, v = instance.X, instance.Y, instance.feature_weights
    beta = cp.Variable((X.shape[1], Y.shape[1]), name="beta")
    intercept = cp.Variable(Y.shape[1], name="intercept")

    Z = X @ beta + cp.outer(np.ones(len(Y)), intercept)
    F = multinomial_loss(Z, Y, instance.row_weights)
    if (penalised := np.flatnonzero((v > 0) & (v < np.inf))).size:
        F += _penalty(
            beta[penalised], instance.sets, instance.gamma, instance.lam,
            instance.set_weights, v[penalised],
        )  # fmt: skip

    constraints = [cp.sum(intercept) == 0]  # Adding a constant to every class changes nothing.
    if np.isinf(v).any():
        constraints.append(beta[np.flatnonzero(np.isinf(v))] == 0)
    return Model(cp.Problem(cp.Minimize(F), constraints), beta, intercept)


def build_problem(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    *,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Model:
    """The problem that `solve` solves, with its variables."""
    refuse_large(X, y)
    instance = make_instance(X, y, sets, gamma, lam, set_weights, feature_weights, sample_weight)
    refuse_coarse(instance.Y)
    return model_of(instance)


def build_prox_problem(
    eta: ArrayLike, sets: Sets, gamma: float, lam: float, *, set_weights: ArrayLike | None = None
) -> ProxModel:
    """The problem that `prox` solves, with a row of ν for each row of η."""
    rows = rows_of(eta)
    gamma, lam = non_negative("gamma", gamma), non_negative("lam", lam)
    nu = cp.Variable(rows.shape, name="nu")
    F = cp.sum_squares(nu - rows) / 2 + _penalty(nu, sets, gamma, lam, set_weights)
    return ProxModel(cp.Problem(cp.Minimize(F)), nu)


def rows_of(eta: ArrayLike) -> Array:
    array = finite_array("eta", eta)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"eta has shape {array.shape}, but must have shape (K,) or (m, K).")
    if array.size > MAX_CONES:
        raise TooLargeError(f"eta has over {MAX_CONES:,} entries. Use mrlr_cvx.prox.")
    return np.atleast_2d(array)


def refuse_large(X: Any, y: ArrayLike) -> None:
    """Judge by shapes alone, before anything is copied."""
    shape, labels = np.shape(X), np.asarray(y)
    if len(shape) != 2 or labels.dtype.kind not in "biuf":
        return  # make_instance says what is wrong.
    n, p = shape[0], shape[1]
    K = labels.shape[1] if labels.ndim == 2 else len(np.unique(labels))
    if max(n, p) * K > MAX_CONES or n * p * K > MAX_ENTRIES:
        raise TooLargeError(
            f"With n = {n:,}, p = {p:,} and K = {K:,}, this is too large for the reference: n·K "
            f"and p·K may reach {MAX_CONES:,}, and n·p·K {MAX_ENTRIES:,}. Use mrlr_cvx.solve "
            "(solver='fista'), and check its answer with mrlr_reference.certify."
        )
