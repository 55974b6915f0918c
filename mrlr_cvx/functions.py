"""The model's functions, in the paper's notation."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.inputs import as_floats, check_finite, check_penalty, check_stopping
from mrlr_cvx.kernels.alignment import padded
from mrlr_cvx.messages import warn_about_convergence
from mrlr_cvx.penalties.multiresolution import Multiresolution, apply_prox
from mrlr_cvx.penalties.sets import Sets, check_sets
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.solution import Solution, warn_if_unconverged

TOL = 1e-6
MAX_ITER = 100_000


class Coefficients(Protocol):
    @property
    def beta(self) -> Floats: ...
    @property
    def intercept(self) -> Floats: ...


def prox(
    eta: ArrayLike, sets: Sets, gamma: float, lam: float, *, set_weights: ArrayLike | None = None
) -> Floats:
    """argmin over ν of ½‖ν − η‖² + γ‖ν‖₂ + λ Σₗ wₗ ‖ν[Aₗ] − mean ν[Aₗ]‖₂, for each row η.

    `eta` has shape (K,) or (m, K), and `sets` are lists of class numbers. Fused entries come back
    exactly equal, and removed rows exactly zero.
    """
    eta = as_floats("eta", eta)
    if eta.ndim not in (1, 2) or eta.shape[-1] == 0:
        raise ValueError(f"eta has shape {eta.shape}, but must have shape (K,) or (m, K).")
    check_finite("eta", eta)
    gamma, lam = check_penalty("gamma", gamma), check_penalty("lam", lam)
    fusion = check_sets(sets, set_weights, eta.shape[-1])
    rows = padded(np.atleast_2d(eta))
    # The prox is homogeneous, so scale each row near 1: exactly, and so that no square overflows.
    scale = np.ldexp(1.0, np.frexp(np.abs(rows).max(axis=1))[1].clip(-1000, 1000))
    rows /= scale[:, None]
    duals = np.zeros((len(rows), fusion.n_duals))
    apply_prox(Multiresolution(gamma, lam, 1.0 / scale, fusion, duals), rows)
    return np.reshape(rows[:, : eta.shape[-1]] * scale[:, None], eta.shape)


def solve(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    *,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    warm_start: Coefficients | None = None,
    n_jobs: int | None = None,
) -> Solution:
    """Minimise over beta (p × K) and the intercept (K), with zᵢ = intercept + xᵢᵀ beta:

        meanᵢ [logsumexp(zᵢ) − zᵢ[yᵢ]] + Σⱼ vⱼ (γ ‖βⱼ‖₂ + λ Σₗ wₗ ‖βⱼ[Aₗ] − mean βⱼ[Aₗ]‖₂)

    Parameters
    ----------
    X : array or sparse matrix, n × p
        Used as it stands.
    y : class numbers 0 to K − 1, or an n × K matrix of probabilities
        Or an n × K boolean matrix that marks the classes each row may be (coarse labels).
    sets : lists Aₗ of class numbers
        They may nest or cross.
    tol : the relative duality gap to reach
        Where there is no gap (see `Solution`), it bounds the KKT residual.
    max_iter : the most gradients to take
        A fit that stops short warns, and is not `converged`.
    set_weights : wₗ
    feature_weights : vⱼ
        0 leaves a feature unpenalised, and inf excludes it.
    sample_weight : the weights of the mean over rows
    warm_start : anything with a `beta` and an `intercept`, such as an earlier solution
    n_jobs : threads that share the rows of a large X; −1 for all cores
        By default 1, or the number in `joblib.parallel_config`.
    """
    gamma, lam = check_penalty("gamma", gamma), check_penalty("lam", lam)
    check_stopping(tol, max_iter)
    problem = Problem(X, y, sets, set_weights, feature_weights, sample_weight, n_jobs=n_jobs)
    solver = PathSolver(problem, lam, tol, max_iter)
    if warm_start is not None:
        solver.start_from(problem.to_point(warm_start.beta, warm_start.intercept), gamma)
    solution = solver.fit(gamma)
    warn_if_unconverged([solution])
    return solution


def solve_path(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gammas: ArrayLike,
    lam: float,
    *,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> list[Solution]:
    """`solve` at each of `gammas`, in the order given. `max_iter` is for each one."""
    if np.ndim(gammas) != 1:
        raise ValueError("gammas must be a list of numbers. For a single gamma, use solve.")
    values = [check_penalty("each gamma", gamma) for gamma in np.asarray(gammas).tolist()]
    lam = check_penalty("lam", lam)
    check_stopping(tol, max_iter)
    problem = Problem(X, y, sets, set_weights, feature_weights, sample_weight, n_jobs=n_jobs)
    solver = PathSolver(problem, lam, tol, max_iter)
    fits = {gamma: solver.fit(gamma) for gamma in sorted(set(values), reverse=True)}
    warn_if_unconverged(list(fits.values()))
    return [fits[gamma] for gamma in values]


def gamma_max(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    lam: float,
    *,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The smallest γ at which every penalised row of beta is zero.

    It is maxⱼ ‖fusion prox of gⱼ / vⱼ at λ‖₂, where g is the loss's gradient at that model.
    """
    problem = Problem(X, y, sets, set_weights, feature_weights, sample_weight)
    solver = PathSolver(problem, check_penalty("lam", lam), TOL, MAX_ITER)
    if solver.null_status != "converged":
        warn_about_convergence(
            "The fit of the unpenalised features did not converge, so gamma_max is not exact. "
            "They may make classes separable: give them positive feature weights."
        )
    return solver.gamma_max


def convergence_history(
    X: Any, y: ArrayLike, sets: Sets, gamma: float, lam: float
) -> list[Solution]:
    """One fit, stopped and continued at tolerances from 0.1 to 1e-10."""
    gamma, lam = check_penalty("gamma", gamma), check_penalty("lam", lam)
    solver, history = PathSolver(Problem(X, y, sets), lam, 0.1, MAX_ITER), []
    for tol in np.geomspace(0.1, 1e-10, 19):
        solver.tol = tol
        history.append(solver.fit(gamma))
    return history
