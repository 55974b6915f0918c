"""The terms of the objective, as cvxpy expressions.

F = multinomial_loss(Z, y) + γ group_penalty(beta) + λ fusion_penalty(beta, sets)
"""

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mrlr_reference.checks import Sets, class_sets, label_matrix, refuse_coarse, weights_for


def multinomial_loss(
    Z: cp.Expression, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> cp.Expression:
    """meanᵢ [logsumexp(zᵢ) − ⟨zᵢ, yᵢ⟩] for the n × K linear predictor Z."""
    Y = label_matrix(y)
    refuse_coarse(Y)
    w = weights_for("sample_weight", sample_weight, len(Y), "row")
    return (w / w.sum()) @ (cp.log_sum_exp(Z, axis=1) - cp.sum(cp.multiply(Y, Z), axis=1))


def group_penalty(beta: cp.Expression, feature_weights: ArrayLike | None = None) -> cp.Expression:
    """Σⱼ vⱼ ‖βⱼ‖₂"""
    v = weights_for("feature_weights", feature_weights, beta.shape[0], "row of beta")
    return v @ cp.norm(beta, 2, axis=1)


def fusion_penalty(
    beta: cp.Expression,
    sets: Sets,
    set_weights: ArrayLike | None = None,
    feature_weights: ArrayLike | None = None,
) -> cp.Expression:
    """Σₗ wₗ Σⱼ vⱼ ‖βⱼ[Aₗ] − mean βⱼ[Aₗ]‖₂"""
    members = class_sets(sets, beta.shape[1])
    w = weights_for("set_weights", set_weights, len(members), "set")
    terms = (
        w_A * group_penalty(beta[:, A] @ (np.eye(len(A)) - 1 / len(A)), feature_weights)
        for A, w_A in zip(members, w, strict=True)
        if len(A) > 1 and w_A > 0
    )
    return sum(terms, start=cp.Constant(0.0))
