"""A second statement of a built-in problem, for when the first is too badly scaled to solve.

An outlying row rules the mean and sd of its columns, and puts its huge predictor into the loss's
cones. Here columns are scaled by medians, and the loss is stated in a variable of its own. The
constraint that links it to the predictor can be scaled row by row, and its multiplier is a dual
point that does not suffer from the rounding of that predictor.

Nearly collinear columns with a tiny γ make the coefficients huge along a direction that X hardly
sees. Whitening, β = Tθ, gives every direction of θ the same size.
"""

from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mrlr_reference.certificate import built_in
from mrlr_reference.checks import Array
from mrlr_reference.coordinates import Coordinates, standardised
from mrlr_reference.instance import Instance
from mrlr_reference.problems import constraints_of, predictor


class LinkedModel(NamedTuple):
    coordinates: Coordinates
    problem: cp.Problem
    beta: cp.Expression
    intercept: cp.Variable
    link: cp.Constraint
    row_scales: Array

    def dual_predictor(self) -> Array:
        """A predictor for the given problem, at which the loss's gradient is the solver's dual."""
        given = self.coordinates.given
        weights = len(given.Y) * given.row_weights[:, None]
        multiplier = given.unit * self.link.dual_value * self.row_scales / weights
        return built_in(given)[0].predictor_for(multiplier, given.Y)


def linked_model(given: Instance, is_whitened: bool) -> LinkedModel:
    """Its objective is summed over the rows, and not their mean."""
    coordinates = standardised(given, by_medians=True)
    scaled = coordinates.scaled
    (loss, penalty), p = built_in(scaled), scaled.shape[0]
    theta, intercept = cp.Variable(scaled.shape), cp.Variable(scaled.shape[1])
    sizes = np.abs(scaled.X).max(axis=1, initial=1.0)
    basis, units = _whitening(scaled, sizes) if is_whitened else (np.eye(p), np.ones(p))
    beta, Z = basis @ theta, predictor(replace(scaled, X=scaled.X @ basis), theta, intercept)
    # The square root leaves half of a row's size in the constraint, and half in its multiplier.
    row_scales = np.outer(sizes**-0.5, np.ones(scaled.shape[1]))
    F, link = loss.linked(Z, scaled.Y, scaled.row_weights, row_scales)
    in_units = (units[:, None] * basis) @ theta
    F += penalty.rescaled(np.arange(p), 1 / units).expression(in_units, scaled.gamma, scaled.lam)
    constraints = [*constraints_of(scaled, beta, intercept), link]
    summed = cp.Problem(cp.Minimize(len(sizes) * F), constraints)
    return LinkedModel(coordinates, summed, beta, intercept, link, row_scales)


def _whitening(scaled: Instance, sizes: Array) -> tuple[Array, Array]:
    """T, and each row's strength S in the penalty. XT stacked on ST has orthonormal columns."""
    penalty = scaled.penalty
    strengths = scaled.gamma * penalty.feature_weights + np.sqrt(penalty.ridge)
    rows = scaled.X * (np.sqrt(scaled.row_weights) / sizes)[:, None]
    triangle = np.linalg.qr(np.vstack([rows, np.diag(strengths)]), mode="r")
    return np.linalg.pinv(triangle), np.where(strengths > 0, strengths, 1.0)
