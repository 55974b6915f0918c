"""The weights of a fit, from the fit before it.

log t is concave, so it lies under its tangent at t₀, whose slope is 1 / t₀. A penalty of
Σ log ‖βⱼ‖ + Σ log ‖βⱼ[Aₗ] − mean‖ is therefore majorised by the usual one, with each term divided
by its value in the last fit. A term that was zero gets the weight inf, and stays zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.hierarchy.resolution import spreads
from mrlr_cvx.solver.solution import Solution


@dataclass(frozen=True)
class Factors:
    """What a round multiplies the given weights by. Only `features` may enter its fits."""

    features: Indices
    of_rows: Floats  # Like a feature weight, it multiplies both penalties.
    of_sets: Floats  # features × sets
    earlier: Solution  # The fit that they come from, on all the columns.

    @property
    def start(self) -> Solution:
        """The earlier fit on `features` alone."""
        earlier, size = self.earlier, len(self.features)
        kept = np.isin(earlier.support, self.features)
        support = self.features.searchsorted(earlier.support[kept])
        return replace(
            earlier, n_features=size, support=support, support_beta=earlier.support_beta[kept]
        )

    def widened(self, solution: Solution) -> Solution:
        """A fit to `features` alone, on all the columns."""
        support = self.features[solution.support]
        return replace(solution, n_features=self.earlier.n_features, support=support)

    def only(self, kept: Indices) -> Factors:
        return Factors(self.features[kept], self.of_rows[kept], self.of_sets[kept], self.earlier)


def tangent_factors(earlier: Solution, units: Floats, sets: Sequence[list[int]]) -> Factors:
    """`units` turns each selected row into the units that it is penalised in."""
    rows = earlier.support_beta * units[:, None]
    of_rows = _typical_over_own(np.linalg.norm(rows, axis=1))
    of_sets = _typical_over_own(spreads(rows, sets)) / of_rows[:, None]
    return Factors(earlier.support, of_rows, of_sets, earlier)


def unit_factors(earlier: Solution, n_sets: int) -> Factors:
    size = len(earlier.support)
    return Factors(earlier.support, np.ones(size), np.ones((size, n_sets)), earlier)


def _typical_over_own(terms: Floats) -> Floats:
    """A typical term keeps its weight, so γ and λ keep their scale from round to round.

    Typical is Σ t² / Σ t, which the many tiny terms of an over-selecting fit hardly move.
    """
    if not terms.any():
        return np.full(terms.shape, np.inf)
    with np.errstate(divide="ignore"):
        return np.asarray((terms**2).sum() / terms.sum() / terms)
