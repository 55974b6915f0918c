"""The terms of the objective, as cvxpy expressions.

F = loss(Z, y) + γ group_penalty(beta) + λ fusion_penalty(beta, sets) + ridge ridge_penalty(beta)

A penalty takes the p × K matrix beta, or one row of it.
"""

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.checks import (
    Array,
    Sets,
    Strength,
    class_sets,
    coarse_rows,
    label_matrix,
    refuse_coarse,
    response_matrix,
    set_weights_for,
    strength,
    weights_for,
)
from mrlr_reference.dual import finite_part
from mrlr_reference.errors import InputError
from mrlr_reference.ties import tie_leaders


def multinomial_loss(
    Z: cp.Expression, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> cp.Expression:
    """meanᵢ [logsumexp(zᵢ) − ⟨zᵢ, yᵢ⟩] for the n × K linear predictor Z."""
    Y = label_matrix(y)
    refuse_coarse(bool(coarse_rows(Y).any()))
    w = _shares(sample_weight, len(Y))
    return w @ (cp.log_sum_exp(Z, axis=1) - cp.sum(cp.multiply(Y, Z), axis=1))


def squares_loss(
    Z: cp.Expression, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> cp.Expression:
    """meanᵢ ½‖yᵢ − zᵢ‖² for the n × K linear predictor Z."""
    Y = response_matrix(y)
    if Z.shape not in (Y.shape, np.shape(y)):
        raise InputError(f"Z has shape {Z.shape}, but y has shape {Y.shape}.")
    residuals = cp.reshape(Z, Y.shape, order="C") - Y
    return _weighted_squares(residuals, _shares(sample_weight, len(Y))) / 2


def group_penalty(beta: cp.Expression, feature_weights: ArrayLike | None = None) -> cp.Expression:
    """Σⱼ vⱼ ‖βⱼ‖₂"""
    beta, v = _weighted_rows(beta, feature_weights)
    # A norm with weight 0 would leave the solver a cone that nothing bounds.
    used = np.flatnonzero(v)
    return v[used] @ cp.norm(beta[used], 2, axis=1) if used.size else cp.Constant(0.0)


def fusion_penalty(
    beta: cp.Expression,
    sets: Sets,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
) -> cp.Expression:
    """Σₗ Σⱼ vⱼ wⱼₗ ‖βⱼ[Aₗ] − mean βⱼ[Aₗ]‖₂. Where wⱼₗ is inf, it is inf unless βⱼ[Aₗ] is tied."""
    beta, v = _weighted_rows(beta, feature_weights)
    members = class_sets(sets, beta.shape[1])
    w = set_weights_for(set_weights, len(v), len(members))
    terms = (
        group_penalty(beta[:, A] @ (np.eye(len(A)) - 1 / len(A)), v * w_A)
        for A, w_A in zip(members, finite_part(w).T, strict=True)
        if len(A) > 1
    )
    return sum(terms, start=_indicator(forced_ties(beta, members, w)))


def ridge_penalty(beta: cp.Expression, weights: ArrayLike | None = None) -> cp.Expression:
    """½ Σⱼ weightsⱼ ‖βⱼ‖₂²"""
    return _weighted_squares(*_weighted_rows(beta, weights)) / 2


def multiresolution_penalty(
    beta: cp.Expression,
    sets: Sets,
    gamma: Strength,
    lam: Strength,
    *,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
) -> cp.Expression:
    """γ group_penalty + λ fusion_penalty. γ and λ may be `cp.Parameter(nonneg=True)`."""
    beta, v = _weighted_rows(beta, feature_weights)
    members = class_sets(sets, beta.shape[1])
    w = set_weights_for(set_weights, len(v), len(members))
    return (
        times(strength("gamma", gamma), group_penalty(beta, v))
        + times(strength("lam", lam), fusion_penalty(beta, members, finite_part(w), v))
        + _indicator(forced_ties(beta, members, w))
    )


def forced_ties(beta: cp.Expression, sets: list[list[int]], w: Array) -> list[cp.Constraint]:
    """βⱼ is constant on Aₗ wherever wⱼₗ is inf."""
    leaders = tie_leaders(sets, np.isinf(w), beta.shape[1])
    j, k = np.nonzero(leaders != np.arange(beta.shape[1]))
    return [beta[j, k] == beta[j, leaders[j, k]]] if j.size else []


def times(weight: Strength, term: cp.Expression) -> cp.Expression:
    """A term with weight 0 is left out, and so are its cones."""
    return weight * term if isinstance(weight, cp.Expression) or weight > 0 else cp.Constant(0.0)


def _indicator(constraints: list[cp.Constraint]) -> cp.Expression:
    return cp.transforms.indicator(constraints, err_tol=1e-6) if constraints else cp.Constant(0.0)


def _shares(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    weights = weights_for("sample_weight", sample_weight, n_rows, "row")
    return np.asarray(weights / weights.sum())


def _weighted_rows(beta: cp.Expression, weights: ArrayLike | None) -> tuple[cp.Expression, Array]:
    if beta.ndim == 1:
        beta = cp.reshape(beta, (1, beta.size), order="C")
    return beta, weights_for("feature_weights", weights, beta.shape[0], "row of beta")


def _weighted_squares(rows: cp.Expression, weights: Array) -> cp.Expression:
    return cp.sum_squares(cp.multiply(np.outer(np.sqrt(weights), np.ones(rows.shape[1])), rows))
