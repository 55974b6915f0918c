"""The two optimisation problems, as `cvxpy.Problem`s to print, edit or solve."""

from copy import deepcopy
from typing import Any, NamedTuple, Unpack

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.checks import (
    Array,
    Sets,
    Strength,
    finite_array,
    refuse_coarse,
    strength,
)
from mrlr_reference.errors import InputError, TooLargeError
from mrlr_reference.inputs import Options, make_instance
from mrlr_reference.instance import Instance
from mrlr_reference.losses import Multinomial
from mrlr_reference.objective import ridge_penalty, times
from mrlr_reference.own_terms import Term
from mrlr_reference.penalties import Penalty, penalty_from

MAX_CONES = 200_000  # n · K, or p · K
MAX_ENTRIES = 20_000_000  # n · p · K


class Model(NamedTuple):
    problem: cp.Problem
    beta: cp.Variable
    intercept: cp.Variable


class ProxModel(NamedTuple):
    problem: cp.Problem
    nu: cp.Variable


def predictor(instance: Instance, beta: cp.Expression, intercept: cp.Expression) -> cp.Expression:
    return instance.X @ beta + cp.outer(np.ones(len(instance.Y)), intercept) + instance.offset


def model_of(
    instance: Instance, gamma: Strength, lam: Strength, Z: cp.Variable | None = None
) -> Model:
    """If a variable Z is given, the loss is stated in it, and the caller must constrain it."""
    X, Y, penalty = instance.X, instance.Y, instance.penalty
    beta = cp.Variable(instance.shape, name="beta")
    intercept = cp.Variable(Y.shape[1], name="intercept")

    if instance.objective is not None:
        y = Y.argmax(axis=1) if isinstance(instance.loss, Multinomial) else Y
        arguments = (*deepcopy((X, y, penalty.sets)), gamma, lam, beta, intercept)
        # Both variables must be in the problem, even if the user's function leaves one out.
        F = instance.objective(*arguments, shapes=[()]) + 0 * cp.sum(beta) + 0 * cp.sum(intercept)
    else:
        z = predictor(instance, beta, intercept) if Z is None else Z
        F = instance.loss.expression(z, Y, instance.row_weights)
        F += penalty.expression(beta, gamma, lam)
    constraints = constraints_of(instance, beta, intercept)
    return Model(cp.Problem(cp.Minimize(F), constraints), beta, intercept)


def constraints_of(
    instance: Instance, beta: cp.Expression, intercept: cp.Variable
) -> list[cp.Constraint]:
    constraints = instance.penalty.constraints(beta)
    if not instance.fit_intercept:
        constraints.append(intercept == 0)
    elif isinstance(instance.loss, Multinomial) and instance.objective is None:
        constraints.append(cp.sum(intercept) == 0)  # Adding a constant to all changes nothing.
    return constraints


def build_problem(
    X: Any, y: ArrayLike, sets: Sets, gamma: Strength, lam: Strength, **options: Unpack[Options]
) -> Model:
    """The problem that `solve` solves, with its variables. It takes the same options.

    γ, λ and the ridge may be `cp.Parameter(nonneg=True)`. The problem is then DPP, so cvxpy
    compiles it once for all their values, unless a term of your own is not.
    """
    refuse_large(X, y, options)
    ridge = options.pop("ridge", 0.0) if options.get("objective") is None else 0.0
    instance = make_instance(X, y, sets, 0.0, 0.0, **options)  # γ and λ go straight to the model.
    refuse_coarse(instance.is_coarse)
    problem, beta, intercept = model_of(instance, strength("gamma", gamma), strength("lam", lam))
    return Model(_with_ridge(problem, beta, ridge), beta, intercept)


def prox_model_of(rows: Array, penalty: Penalty, gamma: Strength, lam: Strength) -> ProxModel:
    nu = cp.Variable(rows.shape, name="nu")
    F = cp.sum_squares(nu - rows) / 2 + penalty.expression(nu, gamma, lam)
    return ProxModel(cp.Problem(cp.Minimize(F), penalty.constraints(nu)), nu)


def build_prox_problem(
    eta: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    *,
    penalty: Term | None = None,
    ridge: Strength = 0.0,
    set_weights: ArrayLike | None = None,
) -> ProxModel:
    """The problem that `prox` solves, with a row of ν for each row of η.

    γ, λ and the ridge may be parameters, as in `build_problem`.
    """
    rows = rows_of(eta)
    term = penalty_from(penalty, sets, rows.shape[1], set_weights, np.ones(len(rows)), 0.0)
    problem, nu = prox_model_of(rows, term, strength("gamma", gamma), strength("lam", lam))
    return ProxModel(_with_ridge(problem, nu, ridge), nu)


def _with_ridge(problem: cp.Problem, beta: cp.Variable, ridge: Strength) -> cp.Problem:
    """A penalty holds its ridge as numbers, so one that may be a parameter is added apart."""
    F = problem.objective.expr + times(strength("ridge", ridge), ridge_penalty(beta))
    return cp.Problem(cp.Minimize(F), problem.constraints)


def rows_of(eta: ArrayLike) -> Array:
    array = finite_array("eta", eta)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(f"eta has shape {array.shape}, but must have shape (K,) or (m, K).")
    if array.size > MAX_CONES:
        raise TooLargeError(f"eta has over {MAX_CONES:,} entries. Use mrlr_cvx.prox.")
    return np.atleast_2d(array)


def refuse_large(X: Any, y: ArrayLike, options: Options) -> None:
    """Judge by shapes alone, before anything is copied."""
    shape, labels = np.shape(X), np.asarray(y)
    if len(shape) != 2 or labels.dtype.kind not in "biuf" or not np.isfinite(labels).all():
        return  # make_instance says what is wrong.
    n, p = shape[0], shape[1]
    are_classes = options.get("loss", "multinomial") == "multinomial" and not (labels % 1).any()
    K = labels.shape[1] if labels.ndim == 2 else len(np.unique(labels)) if are_classes else 1
    if max(n, p) * K > MAX_CONES or n * p * K > MAX_ENTRIES:
        raise TooLargeError(
            f"With n = {n:,}, p = {p:,} and K = {K:,}, this is too large for the reference: n·K "
            f"and p·K may reach {MAX_CONES:,}, and n·p·K {MAX_ENTRIES:,}. Use mrlr_cvx.solve "
            "(solver='fista'), and check its answer with mrlr_reference.certify, which takes any "
            "size if the loss and penalty are built in."
        )
