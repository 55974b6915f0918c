"""`prox` and `solve`: state the problem, hand it to Clarabel or SCS, and certify the answer."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.attempts import Solver, best_attempt
from mrlr_reference.certificate import certify_instance
from mrlr_reference.checks import Array, Sets, class_sets, coarse_rows, non_negative, weights_for
from mrlr_reference.dual import norms, prox_by_duality
from mrlr_reference.errors import NotCertifiedError
from mrlr_reference.existence import require_minimiser
from mrlr_reference.inputs import make_instance
from mrlr_reference.instance import Instance
from mrlr_reference.problems import build_prox_problem, model_of, refuse_large, rows_of

_MAX_EM_STEPS = 500


@dataclass(frozen=True, eq=False)
class Solution:
    """The solver's answer, untouched, and its `Certificate`. `solver` is the one that gave it."""

    beta: Array = field(repr=False)
    intercept: Array = field(repr=False)
    objective: float
    lower_bound: float
    gap: float
    kkt_residual: float
    converged: bool
    solver: Solver


def prox(
    eta: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    *,
    set_weights: ArrayLike | None = None,
    solver: Solver = "clarabel",
    tol: float = 1e-6,
) -> Array:
    """argmin over ν of ½‖ν − η‖² + γ‖ν‖₂ + λ Σₗ wₗ ‖ν[Aₗ] − mean ν[Aₗ]‖₂, for each row η.

    Each row is within tol · max|η| of η minus its projection on the dual set, or this raises
    `NotCertifiedError`.
    """
    rows = rows_of(eta)
    members = class_sets(sets, rows.shape[1])
    w = weights_for("set_weights", set_weights, len(members), "set")
    # The prox is homogeneous, and the solvers' tolerances suit numbers near 1.
    scale = np.abs(rows).max() or 1.0
    rows, each = rows / scale, np.ones(len(rows))
    gamma, lam = non_negative("gamma", gamma) / scale, non_negative("lam", lam) / scale
    problem, nu = build_prox_problem(rows, members, gamma, lam, set_weights=w)
    from_dual = prox_by_duality(rows, members, w, gamma * each, lam * each)

    error, answer = best_attempt(
        problem, solver, lambda _: (norms(nu.value - from_dual).max(), nu.value), tol
    )
    if error > tol:
        raise NotCertifiedError(f"The best answer may be off by {error:.1e} · max|η|. Raise tol.")
    return np.asarray(scale * answer).reshape(np.shape(eta))


def solve(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    *,
    solver: Solver = "clarabel",
    tol: float = 1e-6,
    max_iter: int | None = None,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Solution:
    """Minimise over beta (p × K) and the intercept (K), with zᵢ = intercept + xᵢᵀ beta:

        meanᵢ [logsumexp(zᵢ) − zᵢ[yᵢ]] + Σⱼ vⱼ (γ ‖βⱼ‖₂ + λ Σₗ wₗ ‖βⱼ[Aₗ] − mean βⱼ[Aₗ]‖₂)

    The arguments are those of `mrlr_cvx.solve`. An answer is `converged` if its relative duality
    gap, or its KKT residual where there is no gap, is at most `tol`. If `solver` falls short, it
    is tried with other settings, and then the other solver is. If all do, this warns and returns
    the best. Zeros and ties are approximate: see `snap`. Coarse labels are fitted by EM.
    """
    refuse_large(X, y)
    instance = make_instance(X, y, sets, gamma, lam, set_weights, feature_weights, sample_weight)
    search = _by_em if coarse_rows(instance.Y).any() else _minimise
    return _warn_if_unconverged(search(instance, solver, non_negative("tol", tol), max_iter))


def em_step(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    beta: ArrayLike,
    intercept: ArrayLike,
    *,
    solver: Solver = "clarabel",
    tol: float = 1e-6,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Solution:
    """One EM step for coarse labels: `solve`, with each such label replaced by the probabilities
    that `beta` and `intercept` give inside its set. A stationary point does not move."""
    refuse_large(X, y)
    instance = make_instance(X, y, sets, gamma, lam, set_weights, feature_weights, sample_weight)
    beta, intercept = instance.coefficients(beta, intercept)
    convex = instance.expectation_step(instance.X @ beta + intercept)
    return _warn_if_unconverged(_minimise(convex, solver, non_negative("tol", tol), None))


def _judge(
    instance: Instance, beta: Array, intercept: Array, solver: Solver, tol: float
) -> tuple[float, Solution]:
    intercept = intercept - intercept.mean()
    proof = certify_instance(instance, beta, intercept)
    error = proof.gap if instance.has_gap else proof.kkt_residual
    converged = bool(error <= tol)
    return error, Solution(beta, intercept, **vars(proof), converged=converged, solver=solver)


def _minimise(instance: Instance, solver: Solver, tol: float, max_iter: int | None) -> Solution:
    scaled, kept, mean, sd = instance.standardised()
    shape = (instance.X.shape[1], instance.Y.shape[1])
    if not kept.size:  # No column can enter, and cvxpy has no empty variables.
        shares = instance.row_weights @ instance.Y
        return _judge(instance, np.zeros(shape), np.log(shares), solver, tol)[1]
    require_minimiser(scaled)
    model = model_of(scaled)

    def judge(name: Solver) -> tuple[float, Solution]:
        beta = np.zeros(shape)
        beta[kept] = model.beta.value / sd[:, None]
        return _judge(instance, beta, model.intercept.value - mean @ beta[kept], name, tol)

    # The solvers converge faster on the summed loss than on its mean.
    summed = cp.Problem(len(scaled.Y) * model.problem.objective, model.problem.constraints)
    return best_attempt(summed, solver, judge, tol, max_iter)[1]


def _by_em(instance: Instance, solver: Solver, tol: float, max_iter: int | None) -> Solution:
    Z = np.zeros(instance.Y.shape)
    for _ in range(_MAX_EM_STEPS):
        step = _minimise(instance.expectation_step(Z), solver, tol, max_iter)
        solution = _judge(instance, step.beta, step.intercept, step.solver, tol)[1]
        if solution.converged:
            break
        Z = instance.X @ step.beta + step.intercept
    return solution


def _warn_if_unconverged(solution: Solution) -> Solution:
    if not solution.converged:
        from sklearn.exceptions import ConvergenceWarning  # Slow to import, and rarely needed.

        warnings.warn(
            f"The reference did not converge: its best answer has a gap of {solution.gap:.2g} and "
            f"a KKT residual of {solution.kkt_residual:.2g}. Raise tol or max_iter.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solution
