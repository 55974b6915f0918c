"""The prox of a row's Euclidean norm, which several penalties end with."""

import math

from mrlr_cvx.arrays import Floats
from mrlr_cvx.kernels.compilation import inline
from mrlr_cvx.kernels.vectors import DOUBLES, load, total, zero


@inline
def row_norm(rows: Floats, j: int) -> float:
    squares = zero(rows)
    for k in range(0, rows.shape[1], DOUBLES):
        squares += load(rows, j, k) * load(rows, j, k)
    return math.sqrt(total(squares))


@inline
def lemma_1_factor(norm: float, gamma: float) -> float:
    """(1 − γ / ‖ν‖)₊, which turns ν, the prox of a seminorm, into that of seminorm + γ‖·‖₂."""
    return 1.0 - gamma / norm if norm > gamma else 0.0
