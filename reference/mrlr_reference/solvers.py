"""`solve`, and the functions that judge anyone's coefficients for the same problem."""

import warnings
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.attempts import Solver
from mrlr_reference.certificate import Certificate, certify_by_formula, objective_value
from mrlr_reference.checks import Sets, Strength, non_negative
from mrlr_reference.errors import InputError
from mrlr_reference.inputs import Options, make_instance
from mrlr_reference.instance import Instance
from mrlr_reference.minimiser import OwnObjective, Solution, judged, minimise
from mrlr_reference.own_terms import Term
from mrlr_reference.penalties import Multiresolution
from mrlr_reference.problems import refuse_large

TOL = 1e-6
_MAX_EM_STEPS = 500


def solve(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    *,
    loss: str | Term = "multinomial",
    penalty: Term | None = None,
    objective: Term | None = None,
    ridge: float = 0.0,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    solver: Solver = "clarabel",
    tol: float = TOL,
    max_iter: int | None = None,
) -> Solution:
    """Minimise over beta (p × K) and the intercept (K), with zᵢ = intercept + xᵢᵀ beta + offsetᵢ:

        meanᵢ loss(zᵢ, yᵢ) + Σⱼ vⱼ (γ ‖βⱼ‖₂ + λ Σₗ wⱼₗ ‖βⱼ[Aₗ] − mean βⱼ[Aₗ]‖₂) + ½ ridge ‖beta‖²

    Parameters
    ----------
    loss : "multinomial", "squares", or a function `loss(z, y)`
        They are logsumexp(z) − z[y], ½‖y − z‖², and the row sums of your cvxpy expression of
        shape (n,) or (n, K). Except for the first, y is n × K, or a vector for K = 1. Coarse labels
        are fitted by EM.
    penalty : a function `penalty(nu, sets, gamma, lam)`
        Its scalar cvxpy expression for one row replaces the bracket above.
    objective : a function `objective(X, y, sets, gamma, lam, beta, intercept)`
        Its cvxpy expression replaces everything. Any of the three functions may also be given as
        an object that has it as `.expression`.
    ridge : in the units of X, and not multiplied by vⱼ
    offset : n × K
    fit_intercept : if False, the intercept is zero
    set_weights : wⱼₗ, of shape (L,) or (p, L)
        inf forces that tie, whatever λ and vⱼ are.
    feature_weights : vⱼ
        0 leaves a feature with only the ridge, and inf excludes it.
    sample_weight : the weights of the mean over rows
    solver : the one to try first
        If it falls short it is tried with other settings, and then the other solver is. If all
        fall short, this warns and returns the best. Zeros and ties are approximate: see `snap`.
    tol : the relative duality gap at which an answer is `converged`
        Where there is no gap it bounds the KKT residual, which for squares is first divided by the
        root mean square of the residuals at beta = 0.
    """
    options = Options(
        loss=loss, penalty=penalty, objective=objective, ridge=ridge, offset=offset,
        fit_intercept=fit_intercept, set_weights=set_weights, feature_weights=feature_weights,
        sample_weight=sample_weight,
    )  # fmt: skip
    refuse_large(X, y, options)
    instance = make_instance(X, y, sets, gamma, lam, **options)
    search = _by_em if instance.is_coarse else minimise
    return _warn_if_unconverged(search(instance, solver, non_negative("tol", tol), max_iter))


def certify(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    beta: ArrayLike,
    intercept: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Certificate:
    """How far `beta` (p × K) and `intercept` (K) are from optimal. The options are `solve`'s.

    With a built-in loss and penalty this uses no solver, and X may be sparse and large. With a
    term of your own it solves the problem, and takes the bound from the solver's dual solution.
    """
    instance = make_instance(X, y, sets, gamma, lam, **options)
    beta, intercept = instance.coefficients(beta, intercept)
    if not instance.has_own_terms:
        return certify_by_formula(instance, beta, intercept)
    refuse_large(X, y, options)
    best = _warn_if_unconverged(minimise(instance, "clarabel", TOL, None))
    own = OwnObjective(instance)
    return own.certify(beta, intercept, best.lower_bound, best.dual, best.subgradient)


def evaluate(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    beta: ArrayLike,
    intercept: ArrayLike | None = None,
    **options: Unpack[Options],
) -> float:
    """The objective at these coefficients, never with a solver. The options are `solve`'s."""
    instance = make_instance(X, y, sets, gamma, lam, **options)
    beta, intercept = instance.coefficients(beta, intercept)
    if instance.has_own_terms:
        return OwnObjective(instance).value(beta, intercept)
    if not instance.allows(beta, intercept):
        return np.inf
    return objective_value(instance, beta, instance.predictor(beta, intercept))


def gamma_max(X: Any, y: ArrayLike, sets: Sets, lam: Strength, **options: Unpack[Options]) -> float:
    """The least γ at which every penalised row is zero. The options are `solve`'s.

    If your own loss has a kink at that model, the result may be larger than the least.
    """
    instance = make_instance(X, y, sets, 0.0, lam, **options)
    penalty = instance.penalty
    if not isinstance(penalty, Multiresolution) or instance.objective is not None:
        raise InputError("gamma_max needs the built-in penalty: in another, γ may mean anything.")
    is_free = penalty.feature_weights == 0
    if is_free.any() or instance.has_own_terms:
        refuse_large(X, y, options)
    only_free = replace(penalty, feature_weights=np.where(is_free, 0.0, np.inf))
    search = _by_em if instance.is_coarse else minimise
    null = search(replace(instance, penalty=only_free), "clarabel", TOL / 100, None)
    G = _warn_if_unconverged(null).subgradient
    assert G is not None
    kept = instance.can_enter
    entering = penalty.rescaled(kept, np.ones(len(kept)))
    return float(entering.zero_row_scores(G[kept], instance.lam).max(initial=0.0))


def em_step(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    beta: ArrayLike,
    intercept: ArrayLike | None = None,
    *,
    solver: Solver = "clarabel",
    tol: float = TOL,
    **options: Unpack[Options],
) -> Solution:
    """One EM step for coarse labels: `solve`, with each such label replaced by the probabilities
    that `beta` and `intercept` give inside its set. A stationary point does not move."""
    refuse_large(X, y, options)
    instance = make_instance(X, y, sets, gamma, lam, **options)
    convex = instance.expectation_step(instance.predictor(*instance.coefficients(beta, intercept)))
    return _warn_if_unconverged(minimise(convex, solver, non_negative("tol", tol), None))


def _by_em(instance: Instance, solver: Solver, tol: float, max_iter: int | None) -> Solution:
    Z = instance.offset
    for _ in range(_MAX_EM_STEPS):
        step = minimise(instance.expectation_step(Z), solver, tol, max_iter)
        point = step.beta, step.intercept
        solution = judged(instance, *point, certify_by_formula(instance, *point), step.solver, tol)[
            1
        ]
        if solution.converged:
            break
        Z = instance.predictor(*point)
    return solution


def _warn_if_unconverged(solution: Solution) -> Solution:
    if not solution.converged:
        from sklearn.exceptions import ConvergenceWarning  # Slow to import, and rarely needed.

        residual = solution.kkt_residual
        also = "" if np.isnan(residual) else f" and a KKT residual of {residual:.2g}"
        warnings.warn(
            f"The reference did not converge: its best answer has a gap of {solution.gap:.2g}"
            f"{also}. Raise tol or max_iter.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solution
