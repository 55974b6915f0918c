"""The reference's gap never understates, and is tiny at the optimum, with every option."""

import cvxpy as cp
import mrlr_reference as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from variants import FEATURES, plain_minimum, variant

each_loss = pytest.mark.parametrize("loss", ["multinomial", "squares"])
few = settings(max_examples=settings().max_examples // 12)
seeds = st.integers(0, 2**16)


@each_loss
@pytest.mark.parametrize("feature", FEATURES)
@few
@given(seed=seeds)
def test_the_gap_is_tiny_at_the_optimum_and_never_understates(loss, feature, seed):
    case, rng = variant(seed, loss, feature), np.random.default_rng(seed)
    best = reference.solve(*case.args, **case.options)
    assert best.objective == pytest.approx(plain_minimum(case), rel=1e-6, abs=1e-8)
    assert best.gap <= 1e-6
    assert best.kkt_residual <= 1e-4
    for size in (1e-4, 1e-2, 1.0, 30.0):
        # Stretching and shifting whole rows keeps the forced ties.
        stretch, shift = size * rng.normal(size=(2, len(best.beta), 1))
        beta = (1 + stretch) * best.beta + shift * np.isfinite(case.options["feature_weights"])[
            :, None
        ]
        moved = size * rng.normal(size=case.shape[1]) * case.options["fit_intercept"]
        proof = reference.certify(*case.args, beta, best.intercept + moved, **case.options)
        assert proof.lower_bound <= best.objective * (1 + 1e-13)
        assert 1 - best.objective / proof.objective - 1e-13 <= proof.gap <= 1


@each_loss
@few
@given(seed=seeds)
def test_every_penalised_row_is_zero_at_gamma_max_and_not_under_it(loss, seed):
    case = variant(seed, loss)
    (X, y, sets, _, lam), penalised = case.args, case.options["feature_weights"] > 0
    top = reference.gamma_max(X, y, sets, lam, **case.options)
    if top > 1e-4:
        over, under = (
            reference.solve(X, y, sets, c * top, lam, **case.options) for c in (1.01, 0.99)
        )
        assert np.abs(over.beta[penalised]).max() < 1e-7 < np.abs(under.beta[penalised]).max()


def test_ridge_regression_has_its_closed_form_whatever_the_feature_weights(small):
    X, y = small[0] * np.geomspace(0.01, 100, 8) + 3, small[0] @ np.arange(8.0)
    expected = np.linalg.solve(X.T @ X / 60 + 0.5 * np.eye(8), X.T @ y / 60)
    options = {"loss": "squares", "ridge": 0.5, "fit_intercept": False}
    fit = reference.solve(X, y, [], 0.0, 0.0, feature_weights=np.arange(8), **options)
    assert_allclose(fit.beta, expected[:, None], rtol=1e-6)
    assert reference.certify(sparse.csr_array(X), y, [], 0, 0, expected, **options).gap < 1e-12
    assert reference.certify(X, y, [], 0, 0, expected, 1e-9, **options).objective == np.inf


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0.0), (1e9, 0.0), (1.0, 1e7)])
@pytest.mark.parametrize("gamma", [0.0, 0.1])
def test_the_units_of_the_response_change_nothing(small, scale, shift, gamma):
    X, Y, sets = small[0], np.eye(5)[small[1]], small[2]
    plain = reference.solve(X, Y, sets, gamma, 0.02, loss="squares")
    problem = (X, scale * Y + shift, sets, scale * gamma, scale * 0.02)
    fit = reference.solve(*problem, loss="squares")
    assert_allclose(fit.beta / scale, plain.beta, atol=1e-6)
    wrong = reference.certify(*problem, 2 * fit.beta, fit.intercept, loss="squares")
    assert wrong.gap >= 1 - fit.objective / wrong.objective > 1e-3


def test_a_perfect_fit_has_no_gap(small):
    fit = reference.solve(small[0], np.full(60, 0.1), [], 0.1, 0.0, loss="squares")
    assert (fit.objective, fit.gap, fit.converged) == (0, 0, True)


def test_large_offsets_leave_the_gap_tight(small):
    offset = 40 * np.random.default_rng(0).normal(size=(60, 5)) + [900, 0, 0, -500, 0]
    assert reference.solve(*small, 0.05, 0.02, offset=offset).gap <= 1e-6


@pytest.mark.parametrize("lam", [0.0, 0.02])
def test_a_forced_tie_is_exact_and_breaking_it_costs_everything(small, lam):
    X, y, _ = small
    weights = np.ones((8, 2))
    weights[0], weights[1, 1] = np.inf, np.inf
    problem, options = (X, y, [[0, 1], [1, 2]], 0.02, lam), {"set_weights": weights}
    fit = reference.solve(*problem, **options)
    assert [len(set(row)) for row in fit.beta[:2]] == [3, 4]
    fit.beta[1, 1] += 1e-12
    proof = reference.certify(*problem, fit.beta, fit.intercept, **options)
    assert proof.objective == proof.gap == proof.kkt_residual == np.inf
    term = reference.multiresolution_penalty(
        cp.Constant(fit.beta + np.eye(8, 5)), *problem[2:], **options
    )
    assert term.value == np.inf


def test_prox_with_forced_ties_a_ridge_and_weights_by_row():
    eta, sets = np.array([[4.0, 2.0, 0.0, 9.0]] * 3), [[0, 1], [1, 2]]
    weights = [[np.inf, np.inf], [0, np.inf], [np.sqrt(0.5), 0]]
    expected = np.array([[2, 2, 2, 9], [4, 1, 1, 9], [3.5, 2.5, 0, 9]])
    found = reference.prox(eta, sets, 0, 1, set_weights=weights, ridge=1.0)
    assert_allclose(found, expected / 2, atol=1e-5)
    assert_allclose(
        reference.prox(eta[0], sets, 0, 0, set_weights=weights[1]), expected[1], atol=1e-5
    )


def test_what_gives_separable_classes_a_minimiser():
    problem = ([[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1], [[0, 1]], 0.0, 0.0)
    with pytest.raises(reference.NoMinimiserError):
        reference.solve(*problem, offset=np.eye(4, 2))
    for options in ({"ridge": 0.1}, {"set_weights": [np.inf]}, {"fit_intercept": False}):
        assert reference.solve(*problem, **options).converged
    assert reference.solve(problem[0], [0, 0, 2, 2], [], 0.1, 0.0, fit_intercept=False).converged


def test_the_dual_variables_are_the_residuals_and_a_subgradient(small):
    X, y, _ = small
    weights = np.arange(60) % 3
    fit = reference.solve(X, y, [], 0.05, 0.0, sample_weight=weights, tol=1e-8)
    residuals = softmax(X @ fit.beta + fit.intercept, axis=1) - np.eye(5)[y]
    assert_allclose(fit.dual, residuals * weights[:, None] / weights.sum(), atol=1e-8)
    assert_allclose(fit.subgradient[0], 0.05 * fit.beta[0] / np.linalg.norm(fit.beta[0]), atol=1e-6)


@each_loss
def test_parameters_give_one_problem_for_a_whole_path(small, loss):
    X, y, sets = small[0], np.eye(5)[small[1]], small[2]
    gamma, lam, ridge = (cp.Parameter(nonneg=True) for _ in range(3))
    options = {"loss": loss, "ridge": ridge, "set_weights": [np.inf, 1, 2]}
    problem = reference.build_problem(X, y, sets, gamma, lam, **options).problem
    for gamma.value, lam.value, ridge.value in [(0.05, 0.02, 0.0), (0.01, 0.0, 0.3)]:
        expected = reference.solve(X, y, sets, gamma, lam, **options).objective
        assert problem.solve(cp.CLARABEL, enforce_dpp=True) == pytest.approx(expected, rel=1e-6)
    problem, nu = reference.build_prox_problem(X[0], sets, gamma, lam, ridge=ridge)
    problem.solve(cp.CLARABEL, enforce_dpp=True)
    assert_allclose(nu.value[0], reference.prox(X[0], sets, 0.01, 0.0, ridge=0.3), atol=1e-5)
    with pytest.raises(reference.InputError, match="nonneg=True"):
        reference.build_problem(X, y, sets, cp.Parameter(), 0.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "square"}, "'multinomial', 'squares' or a function"),
        ({"ridge": -1}, "ridge must be a finite, non-negative"),
        ({"offset": np.ones(60)}, r"offset has shape .* \(60, 5\)"),
        ({"offset": np.full((60, 5), np.inf)}, "offset contains an infinity"),
        ({"fit_intercept": "no"}, "True or False"),
        ({"set_weights": np.ones((3, 8))}, r"for each feature: \(8, 3\)"),
        ({"set_weights": [1, 1, -np.inf]}, "negative"),
        ({"loss": "squares", "sample_weight": np.zeros(60)}, "all zero"),
    ],
)
def test_bad_options(small, options, message):
    with pytest.raises(reference.InputError, match=message):
        reference.solve(*small, 0.1, 0.1, **options)
