"""A second statement of a built-in problem, for when the first is too badly scaled to solve.

An outlying row rules the mean and sd of its columns, and puts its huge predictor into the loss's
cones. Here columns are scaled by medians, and the loss is stated in a variable of its own. The
constraint that links it to the predictor can be scaled row by row, and its multiplier is a dual
point that does not suffer from the rounding of that predictor.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mrlr_reference.certificate import built_in
from mrlr_reference.checks import Array
from mrlr_reference.coordinates import Coordinates, standardised
from mrlr_reference.instance import Instance
from mrlr_reference.problems import Model, model_of, predictor


class LinkedModel(NamedTuple):
    coordinates: Coordinates
    model: Model
    link: cp.Constraint
    row_scales: Array

    def dual_predictor(self) -> Array:
        """A predictor for the given problem, at which the loss's gradient is the solver's dual."""
        given = self.coordinates.given
        weights = len(given.Y) * given.row_weights[:, None]
        multiplier = given.unit * self.link.dual_value * self.row_scales / weights
        return built_in(given)[0].predictor_for(multiplier, given.Y)


def linked_model(given: Instance) -> LinkedModel:
    """Its objective is summed over the rows, and not their mean."""
    coordinates = standardised(given, by_medians=True)
    scaled = coordinates.scaled
    loss, penalty = built_in(scaled)
    problem, beta, intercept = model_of(scaled, scaled.gamma, scaled.lam)
    # The square root leaves half of a row's size in the constraint, and half in its multiplier.
    sizes = np.abs(scaled.X).max(axis=1, initial=1.0)
    row_scales = np.outer(sizes**-0.5, np.ones(scaled.shape[1]))
    Z = predictor(scaled, beta, intercept)
    F, link = loss.linked(Z, scaled.Y, scaled.row_weights, row_scales)
    F += penalty.expression(beta, scaled.gamma, scaled.lam)
    summed = cp.Problem(cp.Minimize(len(sizes) * F), [*problem.constraints, link])
    return LinkedModel(coordinates, Model(summed, beta, intercept), link, row_scales)
