"""The certificate of a point, from a dual point R that Newton's method found beside it.

`Certifier` takes R to be the loss's gradient at the point. In a row that is 1e8 times the others,
rounding β moves z by 1e-8, which can change XᵀR by more than γ. But weak duality,

    min F ≥ −loss*(s R) − penalty*(−s XᵀR),

holds for any R whose columns have weighted mean zero.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.design.blocks import Given
from mrlr_cvx.kernels.alignment import padded
from mrlr_cvx.solver.certificate import Certificate, Certifier
from mrlr_cvx.solver.interior_point import InteriorPoint
from mrlr_cvx.solver.rounding import EPSILON

# A mean of R that is under this share of its size is rounding error.
_BALANCED = 1e-12


class DualBound(NamedTuple):
    value: float  # −inf if R is no dual point.
    scores: Floats  # Of every feature, as in `Certificate`.
    imbalance: Floats  # The weighted means of R, which count if there is an intercept.


def dual_bound(at: InteriorPoint, gamma: float, tol: float) -> DualBound:
    problem, dual = at.problem, at.balanced_dual()
    design, weighted = problem.design, dual.weights[:, None] * dual.R
    R = design.blocks.of_matrix(weighted)
    columns = design.select(np.arange(design.n_features), np.float64)
    slope = columns.correlate(list(map(Given, design.team.split(R))))
    # Centred on their medians, columns do not lose the other rows' digits to an outlier.
    slope[at.features, : design.n_outputs] = (at.columns.X.T @ weighted)[: len(at.features)]
    scores, conjugates = problem.penalty.dual_test(slope, gamma, tol)
    imbalance = np.abs(slope[-1, : design.n_outputs]) * design.has_intercept
    if not imbalance.max() <= _BALANCED * np.abs(weighted).sum():
        conjugates = []
    value = max((dual.dual_value(s) - value for s, value in conjugates), default=-math.inf)
    return DualBound(value, scores, imbalance)


def certify_with(
    bounds: Sequence[DualBound], at: InteriorPoint, certifier: Certifier, gamma: float, tol: float
) -> Certificate:
    """The usual certificate if it reaches `tol`, since the coefficients alone prove that one."""
    point, best = at.point, max(bounds, key=lambda bound: bound.value)
    usual = certifier.certify(point, gamma, tol)
    if usual.gap <= tol:
        return usual
    loss = at.dual.value(at.predictor)
    objective = loss + at.problem.penalty.value(point.features, padded(point.rows), gamma)
    excess = max(objective - best.value, 0.0) + 2.0 * best.imbalance @ np.abs(at.rows[-1])
    gap = float(excess + _rounding_error(at, objective)) / objective if objective > 0 else math.inf
    return usual._replace(objective=objective, gap=gap, scores=best.scores)


def _rounding_error(at: InteriorPoint, objective: float) -> float:
    """What F and its dual can change by, if each term of z = Xβ + intercept is rounded."""
    point = at.point
    standardised = at.columns.X[:, : len(point.features)] + at.columns.centre
    in_z = EPSILON * (np.abs(standardised) @ np.abs(point.rows[:-1]) + np.abs(point.rows[-1]))
    in_loss = at.dual.weights @ ((np.abs(at.dual.R) + in_z) * in_z).sum(axis=1)
    return float(in_loss) + 4.0 * EPSILON * objective
