"""The model's functions, in the paper's notation."""

from typing import Any, Protocol, Unpack

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.inputs import as_floats, check_finite, check_penalty, check_stopping
from mrlr_cvx.kernels.alignment import padded
from mrlr_cvx.losses.own import Loss
from mrlr_cvx.messages import warn_about_convergence
from mrlr_cvx.penalties.base import Called
from mrlr_cvx.penalties.checks import Sets, check_fusion
from mrlr_cvx.penalties.multiresolution import Multiresolution
from mrlr_cvx.penalties.own import Penalty
from mrlr_cvx.problems import Options, make_problem
from mrlr_cvx.solver.path import PathSolver
from mrlr_cvx.solver.solution import Solution, warn_if_unconverged
from mrlr_cvx.solver.working_set import Callback

TOL = 1e-6
MAX_ITER = 100_000


class Coefficients(Protocol):
    @property
    def beta(self) -> Floats: ...
    @property
    def intercept(self) -> Floats: ...


def prox(
    eta: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    *,
    set_weights: ArrayLike | None = None,
    ridge: float = 0.0,
) -> Floats:
    """argmin over ν of ½‖ν − η‖² + γ‖ν‖₂ + λ Σₗ wₗ ‖ν[Aₗ] − mean ν[Aₗ]‖₂ + ½ ridge ‖ν‖²

    It is taken for each row η. `set_weights` may have a row for each, and inf forces a tie.
    `eta` has shape (K,) or (m, K), and `sets` are lists of class numbers. Fused entries come back
    exactly equal, and removed rows exactly zero.
    """
    eta = as_floats("eta", eta)
    if eta.ndim not in (1, 2) or eta.shape[-1] == 0:
        raise ValueError(f"eta has shape {eta.shape}, but must have shape (K,) or (m, K).")
    check_finite("eta", eta)
    gamma, lam = check_penalty("gamma", gamma), check_penalty("lam", lam)
    rows = padded(np.atleast_2d(eta))
    fusion = check_fusion(sets, set_weights, len(rows), eta.shape[-1])
    ridges = np.full(len(rows), check_penalty("ridge", ridge))
    # The prox is homogeneous, so scale each row near 1: exactly, and so that no square overflows.
    sizes = np.abs(rows) @ np.full(rows.shape[1], 1 / rows.shape[1])
    scale = np.ldexp(1.0, np.frexp(sizes)[1].clip(-1000, 1000))
    rows /= scale[:, None]
    penalty = Multiresolution(weights=1.0 / scale, ridges=ridges, lam=lam, fusion=fusion)
    Called(penalty.on(np.arange(len(rows)), gamma)).prox(rows)
    return np.reshape(rows[:, : eta.shape[-1]] * scale[:, None], eta.shape)


def solve(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    gamma: float,
    lam: float,
    *,
    loss: str | Loss = "multinomial",
    penalty: Penalty | None = None,
    ridge: float = 0.0,
    offset: ArrayLike | None = None,
    fit_intercept: bool = True,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    warm_start: Coefficients | None = None,
    callback: Callback | None = None,
    n_jobs: int | None = None,
) -> Solution:
    """Minimise over beta (p × K) and the intercept (K), with zᵢ = intercept + xᵢᵀ beta + offsetᵢ:

        meanᵢ loss(zᵢ, yᵢ) + Σⱼ vⱼ (γ ‖βⱼ‖₂ + λ Σₗ wⱼₗ ‖βⱼ[Aₗ] − mean βⱼ[Aₗ]‖₂) + ½ ridge ‖beta‖²

    Parameters
    ----------
    X : array or sparse matrix, n × p
        Used as it stands.
    y : class numbers 0 to K − 1, or an n × K matrix of probabilities
        Or an n × K boolean matrix that marks the classes each row may be (coarse labels).
        For the other losses, an n × K matrix of responses, or a vector for K = 1.
    sets : lists Aₗ of class numbers
        They may nest or cross.
    loss : "multinomial", "squares", or your own `Loss`
        The first two are logsumexp(z) − z[y] and ½‖y − z‖².
    penalty : your own `Penalty` of one row, in place of the bracket above
    ridge : in the units of X, and not multiplied by vⱼ
    offset : n × K
    fit_intercept : if False, the intercept is zero
    set_weights : wⱼₗ, of shape (L,) or (p, L)
        inf forces that tie, whatever λ and vⱼ are.
    feature_weights : vⱼ
        0 leaves a feature with only the ridge, and inf excludes it.
    sample_weight : the weights of the mean over rows
    tol : the relative duality gap to reach
        Where there is no gap (see `Solution`), it bounds the KKT residual.
    max_iter : the most gradients to take
        A fit that stops short warns, and is not `converged`.
    warm_start : anything with a `beta` and an `intercept`, such as an earlier solution
    callback : called with an `Iteration` after each gradient
    n_jobs : threads that share the rows of a large X; −1 for all cores
        By default 1, or the number in `joblib.parallel_config`.
    """
    gamma, lam = check_penalty("gamma", gamma), check_penalty("lam", lam)
    check_stopping(tol, max_iter)
    problem = make_problem(
        X, y, sets, loss=loss, penalty=penalty, ridge=ridge, offset=offset,
        fit_intercept=fit_intercept, set_weights=set_weights, feature_weights=feature_weights,
        sample_weight=sample_weight, n_jobs=n_jobs,
    )  # fmt: skip
    solver = PathSolver(problem, lam, tol, max_iter, callback)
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
    callback: Callback | None = None,
    n_jobs: int | None = None,
    **options: Unpack[Options],
) -> list[Solution]:
    """`solve`, with its options, at each of `gammas` in the order given. `max_iter` is for each."""
    if np.ndim(gammas) != 1:
        raise ValueError("gammas must be a list of numbers. For a single gamma, use solve.")
    values = [check_penalty("each gamma", gamma) for gamma in np.asarray(gammas).tolist()]
    lam = check_penalty("lam", lam)
    check_stopping(tol, max_iter)
    problem = make_problem(X, y, sets, n_jobs=n_jobs, **options)
    solver = PathSolver(problem, lam, tol, max_iter, callback)
    fits = {gamma: solver.fit(gamma) for gamma in sorted(set(values), reverse=True)}
    warn_if_unconverged(list(fits.values()))
    return [fits[gamma] for gamma in values]


def gamma_max(
    X: Any,
    y: ArrayLike,
    sets: Sets,
    lam: float,
    **options: Unpack[Options],
) -> float:
    """The smallest γ at which every penalised row of beta is zero. The options are `solve`'s.

    It is maxⱼ ‖fusion prox of gⱼ / vⱼ at λ‖₂, where g is the loss's gradient at that model.
    """
    if options.get("penalty") is not None:
        raise ValueError("gamma_max does not know what γ means in your penalty. Choose its grid.")
    problem = make_problem(X, y, sets, **options)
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
    solver, history = PathSolver(make_problem(X, y, sets), lam, 0.1, MAX_ITER), []
    for tol in np.geomspace(0.1, 1e-10, 19):
        solver.tol = tol
        history.append(solver.fit(gamma))
    return history
