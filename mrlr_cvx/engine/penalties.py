"""Penalties that separate over rows. The prox with step τ is argmin ½‖ν − η‖² + τ · penalty(ν)."""

import math
from typing import NamedTuple, Protocol

from mrlr_cvx.engine.arrays import Floats
from mrlr_cvx.engine.fusion import Fusion, fuse, make_ties_exact
from mrlr_cvx.engine.jit import inline, kernel, with_methods
from mrlr_cvx.engine.simd import DOUBLES, load, store, total, zero

# Algorithm 2 cannot settle more finely than this, relative to the row's norm.
ROUNDING = 2e-15


class Penalty(Protocol):
    def prox(self, rows: Floats, step: float, error: float) -> None:
        """Apply the prox in place. An iterative one may be off by about step · error."""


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


@with_methods
class Multiresolution(NamedTuple):
    """Σⱼ weights[j] (γ ‖βⱼ‖₂ + λ Ω(βⱼ)). Rows past the last weight are not penalised."""

    gamma: float
    lam: float
    weights: Floats
    fusion: Fusion
    duals: Floats  # Algorithm 2's, a row each, kept so that the next call starts from them.

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(self.weights)):
            gamma, lam = step * self.weights[j] * self.gamma, step * self.weights[j] * self.lam
            norm = row_norm(rows, j)
            # Fusing never lengthens a row, so a short one is removed without it.
            if lam > 0.0 and norm > gamma:
                tolerance = max(1e-2 * step * error, ROUNDING * norm)
                fuse(self.fusion, rows[j], lam, self.duals[j], tolerance)
                make_ties_exact(self.fusion, rows[j], tolerance)
                norm = row_norm(rows, j)
            factor = lemma_1_factor(norm, gamma)
            for k in range(0, rows.shape[1], DOUBLES):
                store(rows, j, k, factor * load(rows, j, k) + 0.0)  # −0 + 0 = 0


@kernel
def apply_prox(penalty: Penalty, rows: Floats) -> None:
    """The exact prox with step 1, in place."""
    penalty.prox(rows, 1.0, 0.0)
