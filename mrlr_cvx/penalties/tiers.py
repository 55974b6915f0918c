"""The convex penalty of the mixture's M-step: norms of groups in a row, and ties to parents."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.kernels.compilation import inline, kernel, with_methods
from mrlr_cvx.penalties.base import RowPenalty
from mrlr_cvx.penalties.shrinkage import lemma_1_factor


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


@inline
def _variables_end(variable_of: Indices, start: int) -> int:
    end = start + 1
    while end < len(variable_of) and variable_of[end] == variable_of[start]:
        end += 1
    return end


@inline
def _group_norm(edges: Indices, group: int, rows: Floats, start: int, end: int) -> float:
    squares = 0.0
    for j in range(start, end):
        for k in range(edges[group], edges[group + 1]):
            squares += rows[j, k] ** 2
    return math.sqrt(squares)


@with_methods
class Tiers(NamedTuple):
    """Σⱼ Σ_g thresholds[j, g] ‖βⱼ[edges[g] : edges[g + 1]]‖₂, and the MDSP terms, if any:
    Σⱼ Σₖ ties[j, k] |βⱼ[parents[k]] − βⱼ[n_parents + k]|, which lie inside the first group.

    Neighbouring rows with the same `variable_of` share their norms, at the first one's thresholds.
    """

    edges: Indices
    variable_of: Indices
    thresholds: Floats
    n_parents: int
    parents: Indices
    ties: Floats

    def prox(self, rows: Floats, step: float, error: float) -> None:
        for j in range(len(self.thresholds)):
            for parent in range(self.n_parents):
                _tie_to_parent(rows[j], parent, self.n_parents, self.parents, self.ties[j], step)
        start = 0
        while start < len(self.thresholds):
            end = _variables_end(self.variable_of, start)
            for group in range(len(self.edges) - 1):
                norm = _group_norm(self.edges, group, rows, start, end)
                factor = lemma_1_factor(norm, step * self.thresholds[start, group])
                for j in range(start, end):
                    for k in range(self.edges[group], self.edges[group + 1]):
                        rows[j, k] = factor * rows[j, k] + 0.0
            start = end


def tiers_on(tiers: Tiers, features: Indices) -> Tiers:
    thresholds, ties = tiers.thresholds.take(features, axis=0), tiers.ties.take(features, axis=0)
    variable_of = tiers.variable_of.take(features)
    return Tiers(tiers.edges, variable_of, thresholds, tiers.n_parents, tiers.parents, ties)


@kernel
def tiers_value(tiers: Tiers, rows: Floats) -> float:
    value, start = 0.0, 0
    while start < len(tiers.thresholds):
        end = _variables_end(tiers.variable_of, start)
        for group in range(len(tiers.edges) - 1):
            norm = _group_norm(tiers.edges, group, rows, start, end)
            value += tiers.thresholds[start, group] * norm
        start = end
    for j in range(len(tiers.thresholds)):
        for k in range(len(tiers.parents)):
            value += tiers.ties[j, k] * abs(
                rows[j, tiers.parents[k]] - rows[j, tiers.n_parents + k]
            )
    return value


@dataclass(frozen=True, kw_only=True)
class TierPenalty(RowPenalty):
    """`tiers` has a row for every feature, and its own thresholds in place of γ."""

    tiers: Tiers

    def on(self, features: Indices, gamma: float) -> Tiers:
        return tiers_on(self.tiers, features)

    def value(self, features: Indices, rows: Floats, gamma: float) -> float:
        return tiers_value(tiers_on(self.tiers, features), rows)
