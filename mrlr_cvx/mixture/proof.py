"""A fit, stated in the reference's terms and judged by it."""

from mrlr_reference import mixture

from mrlr_cvx.arrays import Floats
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.state import State


def certify(
    X: Floats, y: Floats, state: State, penalty: Penalty, variance_floor: float
) -> mixture.Stationarity:
    fit = mixture.Parameters(
        state.layout.tiers(state.coef), state.intercept, state.proportions, state.variances,
        [mixture.Noise(*noise) for noise in state.noises], state.regression_of,
    )  # fmt: skip
    stated = mixture.Penalty(
        penalty.shape, penalty.concavity, penalty.lams, penalty.tie_lam, state.layout.grouped,
        penalty.variables.variable_of, penalty.variables.unpenalised,
    )  # fmt: skip
    return mixture.certify(X, y, fit, stated, variance_floor=variance_floor)
