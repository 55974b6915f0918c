"""The convex pieces of the mixture's EM, with the signatures of `mrlr_reference.mixture`."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrlr_cvx.arrays import Floats
from mrlr_cvx.inputs import check_array, check_stopping
from mrlr_cvx.messages import warn_about_convergence
from mrlr_cvx.mixture.layout import layout_of
from mrlr_cvx.mixture.step import ConvexPenalty, Data, weighted_squares
from mrlr_cvx.penalties.tiers import TierPenalty
from mrlr_cvx.solver.problem import Problem
from mrlr_cvx.solver.working_set import WorkingSetSolver

MAX_COMPONENTS, MAX_LEVELS = 50, 5
_MAX_ITER = 1_000_000


class MStep(NamedTuple):
    tiers: list[Floats]
    intercept: Floats
    kkt_residual: float


def check_components(n_components: Any) -> tuple[int, ...]:
    counts = tuple(n_components) if isinstance(n_components, Sequence) else ()
    if not counts or not all(isinstance(k, numbers.Integral) and int(k) >= 1 for k in counts):
        raise ValueError(
            f"n_components must have a positive count for each level, such as (2, 4) or (3,), "
            f"not {n_components!r}."
        )
    if max(counts) > MAX_COMPONENTS or len(counts) > MAX_LEVELS:
        raise ValueError(
            f"The limits are {MAX_LEVELS} levels and {MAX_COMPONENTS} components a level."
        )
    return tuple(map(int, counts))


def _checked_penalty(
    n_features: int, n_components: Any, thresholds: Any, parents: Any, tie_weights: Any
) -> ConvexPenalty:
    counts = check_components(n_components)
    thresholds = check_array("thresholds", thresholds, (n_features, len(counts)), non_negative=True)
    if parents is None and tie_weights is None:
        return ConvexPenalty(layout_of(counts), thresholds)
    if (
        len(counts) != 2
        or np.shape(parents) != counts[1:]
        or not np.isin(parents, range(counts[0])).all()
    ):
        raise ValueError("MDSP needs two levels, and in `parents`, the group of each subgroup.")
    ties = check_array("tie_weights", tie_weights, (n_features, counts[1]), non_negative=True)
    return ConvexPenalty(layout_of(counts), thresholds, np.array(parents, np.int64), ties)


def prox(
    eta: ArrayLike,
    n_components: Sequence[int],
    thresholds: ArrayLike,
    *,
    parents: ArrayLike | None = None,
    tie_weights: ArrayLike | None = None,
) -> Floats:
    """The prox of `m_step`'s penalty. Each row of `eta` is a variable's tiers, side by side."""
    n_columns = layout_of(check_components(n_components)).n_columns
    rows = check_array("eta", eta, (None, n_columns))
    return _checked_penalty(len(rows), n_components, thresholds, parents, tie_weights).prox(rows)


def m_step(
    X: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike,
    n_components: Sequence[int],
    thresholds: ArrayLike,
    *,
    parents: ArrayLike | None = None,
    tie_weights: ArrayLike | None = None,
    tol: float = 1e-9,
) -> MStep:
    """Minimise, to a KKT residual of `tol` on standardised columns,

        (1/2n) Σᵢ Σ_c weights[i, c] (yᵢ − intercept_c − xᵢᵀθ_c)²
            + Σⱼ Σₜ thresholds[j, t] ‖tiers[t][j]‖₂
            + Σⱼ Σₖ tie_weights[j, k] |β_j,parents[k] − α_jk|

    Components c run through the levels, coarsest first. tiers[t] has a column for each component
    of level t and finer, and θ_c is the sum of c's columns. With two levels, tiers[0] is (β, α).
    In EM, a weight is a responsibility times a precision.
    """
    X = check_array("X", X, (None, None))
    given = _checked_penalty(X.shape[1], n_components, thresholds, parents, tie_weights)
    check_stopping(tol, 1)
    layout, data = given.layout, Data(X, check_array("y", y, (len(X),)))
    weights = check_array("weights", weights, (len(X), layout.n_total), non_negative=True).T
    if not weights.any():
        raise ValueError("Every weight is zero. Give some rows a positive weight.")
    scale = data.design.inverse_sd[:, None]
    ties = None if given.ties is None else given.ties * scale
    penalty = ConvexPenalty(layout, given.thresholds * scale, given.parents, ties)

    usable = np.where(data.design.sd > 0, 1.0, np.inf)
    problem = Problem(
        *weighted_squares(data, weights, layout),
        TierPenalty(weights=usable, ridges=np.zeros(len(usable)), tiers=penalty.tiers),
    )
    solver = WorkingSetSolver(problem, _MAX_ITER)
    null = solver.certifier.certify(problem.intercept_only(), 0.0, tol)
    found, _ = solver.minimise(null.point.widened(null.movers), 0.0, tol)
    residual = solver.certifier.kkt_residual(found)
    if residual > tol:
        warn_about_convergence(
            f"The M-step stopped at a KKT residual of {residual:.2g}. Raise tol."
        )
    coef = np.zeros((X.shape[1], layout.n_columns))
    coef[found.point.features], intercept = problem.to_users_units(found.point)
    return MStep(layout.tiers(coef), layout.totals(intercept), residual)
