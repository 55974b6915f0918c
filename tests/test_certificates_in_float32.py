"""At a loose tolerance, the certificate's product is in float32, with a bound on its rounding."""

import numpy as np
import pytest

import mrlr_cvx
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver.certificate import Certifier


def instance(seed, loss):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2.5, (3000, 40)) * rng.lognormal(0, 2, 40) + rng.normal(0, 100, 40)
    signal = (X / X.std(axis=0))[:, :6] - (X / X.std(axis=0))[:, :6].mean(axis=0)
    Y = signal + rng.gumbel(size=signal.shape)
    return X / X.std(axis=0), Y if loss == "squares" else Y.argmax(axis=1), [[0, 1, 2], [3, 4]]


@pytest.mark.parametrize("loss", ["multinomial", "squares"])
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_covers_the_rounding(seed, loss):
    X, y, sets = instance(seed, loss)
    gamma = 0.2 * mrlr_cvx.gamma_max(X, y, sets, 0.01, loss=loss)
    fit = mrlr_cvx.solve(X, y, sets, gamma, 0.01, loss=loss, tol=1e-10)
    problem = make_problem(X, y, sets, loss=loss).at(0.01)
    certifier, point = Certifier(problem), problem.to_point(fit.beta, fit.intercept)
    exact, rough = (certifier.certify(point, gamma, tol) for tol in (1e-10, 1e-2))
    assert rough.objective == exact.objective
    assert exact.gap < 1e-9 < rough.gap < 1e-3
    active = exact.point.features
    error = np.abs(rough.scores - exact.scores)[active].max()
    assert 0 < error < 0.1 * rough.gap * gamma
