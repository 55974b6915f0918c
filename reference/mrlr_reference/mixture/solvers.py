"""The M-step and its prox, solved by Clarabel or SCS and accepted by their KKT residual."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference import structure
from mrlr_reference.attempts import Attempt, Solver, best_attempt
from mrlr_reference.checks import Array
from mrlr_reference.dual import norms
from mrlr_reference.errors import InputError, NotCertifiedError
from mrlr_reference.mixture.problems import (
    StepPenalty,
    add_tiers,
    build_m_step_problem,
    regression_data,
    shaped,
)
from mrlr_reference.problems import rows_of


class StepCertificate(NamedTuple):
    objective: float
    kkt_residual: float  # maxⱼ ‖βⱼ − prox(βⱼ − gⱼ)‖₂, or the largest slope in an intercept.


class MStep(NamedTuple):
    tiers: list[Array]
    intercept: Array
    objective: float
    kkt_residual: float


def certify_m_step(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike,
    n_components: Sequence[int],
    thresholds: ArrayLike,
    tiers: Sequence[ArrayLike],
    intercept: ArrayLike,
    *,
    parents: ArrayLike | None = None,
    tie_weights: ArrayLike | None = None,
    variable_of: ArrayLike | None = None,
) -> StepCertificate:
    """Judge anyone's answer to `m_step`, with no solver."""
    X, y = regression_data(X, y)
    n, p = X.shape
    penalty = StepPenalty.checked(p, n_components, thresholds, parents, tie_weights, variable_of)
    if len(tiers) != len(penalty.widths):
        raise InputError(f"There are {len(tiers)} tiers. Give one a level: {len(penalty.widths)}.")
    given = [shaped(f"tiers[{t}]", tiers[t], (p, width)) for t, width in enumerate(penalty.widths)]
    W = shaped("weights", weights, (n, penalty.widths[0]), signed=False)
    residuals = y[:, None] - X @ add_tiers(given) - shaped("intercept", intercept, W.shape[1:])
    value = (
        np.sum(W * residuals**2) / (2 * n) + penalty.expression(list(map(cp.Constant, given))).value
    )

    descent = X.T @ (W * residuals) / n
    stepped = penalty.prox_by_duality([tier + descent[:, -tier.shape[1] :] for tier in given])
    in_rows = norms(np.hstack(given) - np.hstack(stepped)).max()
    return StepCertificate(
        float(value), float(max(in_rows, np.abs((W * residuals).mean(axis=0)).max()))
    )


def m_step(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike,
    n_components: Sequence[int],
    thresholds: ArrayLike,
    *,
    parents: ArrayLike | None = None,
    tie_weights: ArrayLike | None = None,
    variable_of: ArrayLike | None = None,
    solver: Solver = "clarabel",
    tol: float = 1e-7,
) -> MStep:
    """Minimise the following, or raise `NotCertifiedError` if the KKT residual stays above `tol`:

    (1/2n) Σᵢ Σ_c weights[i, c] (yᵢ − intercept_c − xᵢᵀθ_c)² + Σⱼ Σₜ thresholds[j, t] ‖tiers[t][j]‖₂
        + Σⱼ Σₖ tie_weights[j, k] |β_j,parents[k] − α_jk|

    Columns of X with the same entry in `variable_of` share one norm in each tier.
    """
    arguments = (X, y, weights, n_components, thresholds)
    options: dict[str, Any] = {
        "parents": parents,
        "tie_weights": tie_weights,
        "variable_of": variable_of,
    }
    model = build_m_step_problem(*arguments, **options)

    def judge(_: Attempt) -> tuple[float, MStep]:
        point = ([tier.value for tier in model.tiers], model.intercept.value)
        proof = certify_m_step(*arguments, *point, **options)
        return proof.kkt_residual, MStep(*point, *proof)

    error, found = best_attempt(model.problem, solver, judge, tol)
    if error > tol:
        raise NotCertifiedError(f"The best M-step has a KKT residual of {error:.1e}. Raise tol.")
    return found


def prox(
    eta: ArrayLike,
    n_components: Sequence[int],
    thresholds: ArrayLike,
    *,
    parents: ArrayLike | None = None,
    tie_weights: ArrayLike | None = None,
    solver: Solver = "clarabel",
    tol: float = 1e-6,
) -> Array:
    """The prox of `m_step`'s penalty, to `tol`. Each row of `eta` is a variable's tiers."""
    rows = rows_of(eta)
    penalty = StepPenalty.checked(len(rows), n_components, thresholds, parents, tie_weights)
    tiers = np.hsplit(
        shaped("eta", rows, (len(rows), sum(penalty.widths))), np.cumsum(penalty.widths)[:-1]
    )
    nu = [cp.Variable(tier.shape) for tier in tiers]
    F = cp.sum_squares(cp.hstack(nu) - rows) / 2 + penalty.expression(nu)
    from_dual = np.hstack(penalty.prox_by_duality(tiers))

    def judge(_: Attempt) -> tuple[float, Array]:
        found = np.hstack([tier.value for tier in nu])
        return norms(found - from_dual).max(), found

    error, found = best_attempt(cp.Problem(cp.Minimize(F)), solver, judge, tol)
    if error > tol:
        raise NotCertifiedError(f"The best answer may be off by {error:.1e}. Raise tol.")
    return found


def snap(
    tiers: Sequence[Array], parents: ArrayLike | None = None, atol: float = 1e-7
) -> list[Array]:
    """The tiers with exact zeros and ties, by the rule of `mrlr_reference.snap`."""
    groups = np.array([] if parents is None else parents, dtype=int)
    pairs = [[m, tiers[0].shape[1] - len(groups) + k] for k, m in enumerate(groups)]
    return [structure.snap(tier, [] if t else pairs, atol=atol) for t, tier in enumerate(tiers)]
