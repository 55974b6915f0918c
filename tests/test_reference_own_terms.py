"""A loss, penalty or objective that the user states in cvxpy."""

import warnings
from types import SimpleNamespace

import cvxpy as cp
import mrlr_reference as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from variants import variant

RESTATED = {
    "squares": lambda z, y: cp.square(z - y) / 2,
    "multinomial": lambda z, y: cp.log_sum_exp(z, axis=1) - cp.sum(cp.multiply(y, z), axis=1),
}


def poisson(z, y):
    return cp.exp(z) - cp.multiply(y, z)


def with_l1(nu, sets, gamma, lam):
    return reference.multiresolution_penalty(nu, sets, gamma, lam) + 0.01 * cp.norm1(nu)


def whole_with_l1(X, y, sets, gamma, lam, beta, intercept):
    loss = reference.multinomial_loss(X @ beta + cp.outer(np.ones(len(y)), intercept), y)
    return (
        loss
        + reference.multiresolution_penalty(beta, sets, gamma, lam)
        + 0.01 * cp.sum(cp.abs(beta))
    )


@pytest.fixture
def counts(small):
    X = small[0]
    return X, np.random.default_rng(0).poisson(np.exp(2 + X[:, :3] / 2)), [[0, 1]], 0.5, 0.2


@pytest.mark.parametrize("loss", RESTATED)
@pytest.mark.parametrize("role", ["loss", "penalty"])
@settings(max_examples=settings().max_examples // 12)
@given(seed=st.integers(0, 2**16))
def test_a_built_in_term_restated_gives_the_same_answer_and_a_true_bound(loss, role, seed):
    case = variant(seed, loss)
    X, y, *rest = case.args
    options = case.options | {
        "set_weights": np.where(case.options["set_weights"] < np.inf, 1, np.inf)
    }
    own = {"loss": RESTATED[loss], "penalty": reference.multiresolution_penalty}[role]
    Y = y if y.ndim == 2 else np.eye(case.shape[1])[y]
    expected = reference.solve(X, Y, *rest, **options)
    fit = reference.solve(X, Y, *rest, **options | {role: own})
    assert fit.gap <= 1e-7
    assert fit.lower_bound <= expected.objective * (1 + 1e-12)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)
    assert_allclose(fit.dual, expected.dual, atol=1e-4)


@pytest.mark.parametrize("own", [{"penalty": with_l1}, {"objective": whole_with_l1}])
def test_certify_judges_the_optimum_of_an_edited_problem(small, own):
    problem, beta, intercept = reference.build_problem(*small, 0.05, 0.02)
    l1 = cp.Minimize(0.01 * cp.sum(cp.abs(beta)))
    minimum = cp.Problem(problem.objective + l1, problem.constraints).solve(cp.CLARABEL)
    assert reference.certify(*small, 0.05, 0.02, beta.value, intercept.value, **own).gap < 1e-7
    wrong = reference.certify(*small, 0.05, 0.02, 2 * beta.value, intercept.value, **own)
    assert wrong.gap == pytest.approx(1 - minimum / wrong.objective, rel=1e-5)
    assert wrong.gap > 0.01


@pytest.mark.parametrize("at_minimum", [-10.0, 0.0])
def test_the_gap_of_an_objective_that_is_not_positive(counts, at_minimum):
    shift = at_minimum - reference.solve(*counts, loss=poisson).objective
    loss = SimpleNamespace(expression=lambda z, y: poisson(z, y) + shift / 3)
    fit = reference.solve(*counts, loss=loss)
    assert fit.objective == pytest.approx(at_minimum, abs=1e-8)
    assert 0 <= fit.gap <= 1e-6
    X, y = counts[:2]
    assert_allclose(60 * fit.dual, np.exp(X @ fit.beta + fit.intercept) - y, atol=1e-4)
    wrong = reference.certify(*counts, 0 * fit.beta, fit.intercept, loss=loss)
    assert wrong.gap >= (wrong.objective - at_minimum) / abs(wrong.objective) - 1e-8 > 0.1


@pytest.mark.parametrize("max_iter", [3, 8, 12])
def test_a_solver_that_stops_early_gives_no_false_bound(counts, max_iter):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        early = reference.solve(*counts, loss=poisson, max_iter=max_iter)
    assert early.lower_bound <= reference.solve(*counts, loss=poisson).objective


def test_gamma_max_of_an_own_loss(counts):
    X, y = counts[:2]
    expected = np.linalg.norm(X.T @ (y - y.mean(axis=0)) / 60, axis=1).max()
    assert reference.gamma_max(X, y, [], 0.0, loss=poisson) == pytest.approx(expected, rel=1e-6)


def test_a_point_outside_the_domain_has_an_infinite_objective(counts):
    def non_negative(nu, sets, gamma, lam):
        return gamma * cp.sum(nu) + cp.transforms.indicator([nu >= 0])

    fit = reference.solve(*counts, loss=poisson, penalty=non_negative)
    assert fit.beta.min() == pytest.approx(0, abs=1e-8)
    point = (fit.beta - 1e-5, fit.intercept)
    assert reference.evaluate(*counts, *point, loss=poisson, penalty=non_negative) == np.inf
    assert (
        reference.evaluate(*counts, fit.beta, [-9] * 3, loss=lambda z, y: cp.inv_pos(z)) == np.inf
    )


def test_an_own_penalty_sees_constant_columns_and_the_units_of_x(small):
    X = np.column_stack([100 * small[0][:, 0], np.ones(60)])
    fit = reference.solve(
        X, X[:, 0], [], 1.0, 0.0, loss="squares", penalty=lambda nu, *_: cp.sum_squares(nu - 3)
    )
    variance = X[:, 0].var()
    assert_allclose(fit.beta[:, 0], [(variance + 6) / (variance + 2), 3], rtol=1e-7)


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_the_prox_of_an_own_penalty(scale):
    def elastic_net(nu, sets, gamma, lam):
        return gamma * cp.norm1(nu) + lam / 2 * cp.sum_squares(nu)

    eta = scale * np.array([[3.0, -1.0, 0.5], [0.0, -5.0, 2.0]])
    found = reference.prox(eta, [], scale, 1.0, penalty=SimpleNamespace(expression=elastic_net))
    assert_allclose(found / scale, [[1, 0, 0], [0, -2, 0.5]], atol=5e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": lambda z, y: -cp.exp(z)}, r"loss\(z, y\) is not convex"),
        ({"loss": lambda z, y: cp.sum_squares(z - y)}, r"shape \(60,\) or \(60, 3\)"),
        ({"loss": lambda z, y: np.exp(z)}, "cvxpy's functions"),
        ({"loss": lambda z, y: y}, "must return a cvxpy expression"),
        ({"penalty": lambda nu, *_: cp.abs(nu)}, "must return a scalar"),
        ({"penalty": lambda nu, *_: cp.sum(cp.sqrt(nu))}, "not convex"),
        ({"penalty": lambda nu: cp.norm1(nu)}, r"penalty\(nu, sets, gamma, lam\) raised TypeError"),
        ({"penalty": lambda nu, *_: cp.norm1(nu - cp.Variable())}, "Variable of its own"),
        ({"penalty": "l1"}, "must be a function"),
        ({"penalty": with_l1, "set_weights": [2.0]}, "weight the sets inside it"),
        ({"objective": whole_with_l1, "ridge": 0.1}, "ridge would have no effect"),
        ({"loss": lambda z, y: -z}, "falls forever"),
    ],
)
def test_a_bad_term_gets_a_clear_error(counts, options, message):
    with pytest.raises(reference.ReferenceFailure, match=message):
        reference.solve(*counts, **{"loss": "squares"} | options)
