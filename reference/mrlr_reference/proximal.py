"""`prox`: state the problem, hand it to Clarabel or SCS, and certify the answer."""

import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.attempts import Attempt, Solver, best_attempt
from mrlr_reference.checks import Array, Sets, Strength, non_negative
from mrlr_reference.dual import norms
from mrlr_reference.errors import NotCertifiedError
from mrlr_reference.own_terms import Term, value_of
from mrlr_reference.penalties import Multiresolution, penalty_from
from mrlr_reference.problems import prox_model_of, rows_of


def prox(
    eta: ArrayLike,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    *,
    penalty: Term | None = None,
    ridge: float = 0.0,
    set_weights: ArrayLike | None = None,
    solver: Solver = "clarabel",
    tol: float = 1e-6,
) -> Array:
    """For each row η, the ν that minimises

        ½‖ν − η‖² + γ‖ν‖₂ + λ Σₗ wₗ ‖ν[Aₗ] − mean ν[Aₗ]‖₂ + ½ ridge ‖ν‖².

    `set_weights` has shape (L,), or a row for each row of η, and inf forces that tie.
    `penalty(nu, sets, gamma, lam)` replaces the two norms.

    Each row is within tol · max|η| of η minus its projection on the dual set, or this raises
    `NotCertifiedError`. Your own penalty has no known dual set. There, either the conic solver's
    duality gap must prove that distance, or Clarabel and SCS must agree to it.
    """
    rows, tol = rows_of(eta), non_negative("tol", tol)
    gamma, lam = non_negative("gamma", gamma), non_negative("lam", lam)
    each, ridge = np.ones(len(rows)), non_negative("ridge", ridge)
    term = penalty_from(penalty, sets, rows.shape[1], set_weights, each, ridge)
    # The solvers' tolerances suit numbers near 1.
    scale = float(np.abs(rows).max()) or 1.0
    rows, term = rows / scale, term.rescaled(np.arange(len(rows)), scale * each, scale)
    problem, nu = prox_model_of(rows, term, gamma, lam)
    from_dual = term.prox(rows, gamma, lam) if isinstance(term, Multiresolution) else None
    earlier: list[tuple[Solver, Array]] = []

    def judge(attempt: Attempt) -> tuple[float, Array]:
        found = term.nearest_allowed(nu.value)
        if from_dual is not None:
            return norms(found - from_dual).max(), found
        # F is strongly convex, so ½‖ν − ν*‖² ≤ F(ν) − min F.
        proved = np.sqrt(2 * abs(value_of(problem.objective.expr) - attempt.lower_bound))
        apart = [norms(found - other).max() for name, other in earlier if name != attempt.solver]
        earlier.append((attempt.solver, found))
        return min([proved, *apart]), found

    error, answer = best_attempt(problem, solver, judge, tol)
    if error > tol:
        raise NotCertifiedError(f"The best answer may be off by {error:.1e} · max|η|. Raise tol.")
    return np.asarray(scale * answer).reshape(np.shape(eta))
