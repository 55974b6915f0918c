"""The zero-row test: βⱼ = 0 is optimal iff its score, ‖fusion prox of gⱼ at λ‖, is at most γ."""

import math

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import kernel
from mrlr_cvx.kernels.vectors import DOUBLES, load, store
from mrlr_cvx.penalties.fusion import fuse, fusion_value
from mrlr_cvx.penalties.multiresolution import ROUNDING, Multiresolution, row_norm


@kernel
def _fused_norm(
    penalty: Multiresolution, slope: Floats, j: int, s: float, fused: Floats, error: float
) -> float:
    """fused[0] = the fusion prox of s gⱼ / weights[j], and its norm."""
    for k in range(0, slope.shape[1], DOUBLES):
        store(fused, 0, k, (s / penalty.weights[j]) * load(slope, j, k))
    if penalty.lam > 0.0:
        tolerance = max(error, ROUNDING * row_norm(fused, 0))
        fuse(penalty.fusion, fused[0], penalty.lam, penalty.duals[j], tolerance)
    return row_norm(fused, 0)


@kernel
def score_rows(
    penalty: Multiresolution, slope: Floats, cutoff: float, error: float, scores: Floats
) -> float:
    """Score each row, and return an s ≤ 1, all but the largest, at which s · slope passes.

    A score under γ is an upper bound: a close one above `cutoff`, and any below it.
    Unpenalised and excluded rows score 0.
    """
    fused = np.zeros((1, slope.shape[1]))
    s = 1.0
    for j in range(len(scores)):
        if not 0.0 < penalty.weights[j] < math.inf:
            scores[j] = 0.0
            continue
        scores[j] = row_norm(slope, j) / penalty.weights[j]
        if scores[j] > cutoff:
            scores[j] = _fused_norm(penalty, slope, j, 1.0, fused, max(error, 0.05 * penalty.gamma))
        if scores[j] > penalty.gamma and penalty.fusion.n_duals:  # Algorithm 2 has to settle.
            scores[j] = _fused_norm(penalty, slope, j, 1.0, fused, error)
        # The score of s g is convex in s and 0 at 0, so it is at most s times the score of g.
        if s * scores[j] > penalty.gamma > 0.0:
            norm = _fused_norm(penalty, slope, j, s, fused, error)
            if norm > penalty.gamma:
                # A Newton step in s, then that bound again, which makes the row pass.
                fusion = penalty.lam * fusion_value(penalty.fusion, fused[0])
                s *= (penalty.gamma * norm + fusion) / (norm**2 + fusion)
                s *= min(1.0, penalty.gamma / _fused_norm(penalty, slope, j, s, fused, error))
    return s


@kernel
def penalty_value(penalty: Multiresolution, features: Indices, rows: Floats) -> float:
    value = 0.0
    for j in range(len(features)):
        fusion = fusion_value(penalty.fusion, rows[j]) if penalty.lam > 0.0 else 0.0
        value += penalty.weights[features[j]] * (
            penalty.gamma * row_norm(rows, j) + penalty.lam * fusion
        )
    return value
