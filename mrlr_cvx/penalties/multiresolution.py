"""Penalties that separate over rows. The prox with step τ is argmin ½‖ν − η‖² + τ · penalty(ν)."""

import math
from typing import NamedTuple, Protocol

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import inline, kernel, with_methods
from mrlr_cvx.kernels.vectors import DOUBLES, load, store, total, zero
from mrlr_cvx.penalties.fusion import Fusion, fuse, make_ties_exact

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


@inline
def _tie_to_parent(
    row: Floats, parent: int, first: int, parents: Indices, radii: Floats, step: float
) -> None:
    """The prox of Σₖ tₖ |b − aₖ|, for b = row[parent] and its children aₖ = row[first + k].

    b is the root of φ(b) = b − η₀ + Σₖ clip(b − ηₖ, ±tₖ), and aₖ = ηₖ + clip(b − ηₖ, ±tₖ).
    """
    # φ rises, and is linear between its knots ηₖ ± tₖ: find the two that bracket the root.
    below, above, at_below, at_above = -math.inf, math.inf, 0.0, 0.0
    for k in range(len(parents)):
        for side in range(-1, 2 if parents[k] == parent else -1, 2):
            knot = row[first + k] + side * step * radii[k]
            value = knot - row[parent]
            for other in range(len(parents)):
                radius = step * radii[other] * (parents[other] == parent)
                value += min(max(knot - row[first + other], -radius), radius)
            if value <= 0.0 and knot > below:
                below, at_below = knot, value
            if value > 0.0 and knot < above:
                above, at_above = knot, value
    if below > -math.inf and above < math.inf:
        row[parent] = below - at_below * (above - below) / (at_above - at_below)
    elif below > -math.inf or above < math.inf:  # Past the last knot, the slope is 1.
        row[parent] = below - at_below if below > -math.inf else above - at_above
    for k in range(len(parents)):
        if parents[k] == parent:
            distance, radius = row[parent] - row[first + k], step * radii[k]
            tied = abs(distance) <= radius
            row[first + k] = (
                row[parent] if tied else row[first + k] + math.copysign(radius, distance)
            )


@with_methods
class Tiers(NamedTuple):
    """Σⱼ Σ_g thresholds[j, g] ‖βⱼ[edges[g] : edges[g + 1]]‖₂, and the MDSP terms, if any:
    Σⱼ Σₖ ties[j, k] |βⱼ[parents[k]] − βⱼ[n_parents + k]|, which lie inside the first group."""

    edges: Indices
    thresholds: Floats
    n_parents: int
    parents: Indices
    ties: Floats

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(self.thresholds)):
            for parent in range(self.n_parents):
                _tie_to_parent(rows[j], parent, self.n_parents, self.parents, self.ties[j], step)
            for group in range(len(self.edges) - 1):
                squares = 0.0
                for k in range(self.edges[group], self.edges[group + 1]):
                    squares += rows[j, k] ** 2
                factor = lemma_1_factor(math.sqrt(squares), step * self.thresholds[j, group])
                for k in range(self.edges[group], self.edges[group + 1]):
                    rows[j, k] = factor * rows[j, k] + 0.0


@kernel
def apply_prox(penalty: Penalty, rows: Floats) -> None:
    """The exact prox with step 1, in place."""
    penalty.prox(rows, 1.0, 0.0)
