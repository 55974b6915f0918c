"""Both losses, the ridge, offsets, no intercept and forced ties, against the reference."""

import warnings
from dataclasses import replace

import mrlr_reference
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from kkt import distance_to_subdifferential
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskElasticNet

import mrlr_cvx
from mrlr_cvx.verify.generation import EXTRAS
from mrlr_cvx.verify.strategies import prox_cases, solve_cases

each_loss = pytest.mark.parametrize("loss", ["multinomial", "squares"])
fewer = settings(max_examples=settings().max_examples // 2)
ridges = st.sampled_from([0.0, 0.3, 5.0])


def cases(loss, **options):
    return solve_cases(
        extras=EXTRAS, response="real" if loss == "squares" else "classes", **options
    )


def certify(case, fit, loss):
    return mrlr_reference.certify(*case.args, fit.beta, fit.intercept, loss=loss, **case.kwargs)


@fewer
@given(prox_cases(rows=True, forced_ties=True), ridges)
def test_the_closed_form_prox_matches_the_reference(case, ridge):
    found, expected = (
        m.prox(*case.args, ridge=ridge, **case.kwargs) for m in (mrlr_cvx, mrlr_reference)
    )
    assert_allclose(found, expected, rtol=0, atol=1e-6 * np.abs(case.eta).max() + 1e-12)


@fewer
@given(prox_cases(rows=True, forced_ties=True), ridges)
def test_lemma_1_scaling(case, ridge):
    nu = mrlr_reference.prox(*replace(case, gamma=0.0).args, **case.kwargs)
    norms = np.maximum(np.linalg.norm(nu, axis=-1, keepdims=True), 1e-300)
    scaled = np.maximum(0.0, 1 - case.gamma / norms) * nu / (1 + ridge)
    found = mrlr_cvx.prox(*case.args, ridge=ridge, **case.kwargs)
    assert_allclose(found, scaled, rtol=0, atol=1e-6 * np.abs(case.eta).max() + 1e-12)


@each_loss
@fewer
@given(data=st.data())
def test_kkt_conditions(loss, data):
    case = data.draw(cases(loss))
    fit = mrlr_cvx.solve(*case.args, loss=loss, tol=1e-9, **case.kwargs)
    z = case.X @ fit.beta + fit.intercept + (0 if case.offset is None else case.offset)
    R = z - case.y if loss == "squares" else softmax(z, axis=1) - np.eye(z.shape[1])[case.y]
    weights = np.ones(len(z)) if case.sample_weight is None else case.sample_weight
    R *= weights[:, None] / weights.sum()
    if case.fit_intercept is False:
        assert not fit.intercept.any()
    else:
        assert np.abs(R.sum(axis=0)).max() <= 1e-12
    target = -case.X.T @ R - (case.ridge or 0.0) * fit.beta
    penalty = (case.sets, case.gamma, case.lam, case.set_weights, case.feature_weights)
    assert distance_to_subdifferential(target, fit.beta, *penalty) <= 1e-6
    assert certify(case, fit, loss).kkt_residual <= 1e-7


@each_loss
@fewer
@given(data=st.data(), max_iter=st.sampled_from([10_000, 1, 2, 5, 15]))
def test_gap_is_never_below_the_true_excess(loss, data, max_iter):
    case = data.draw(cases(loss))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit = mrlr_cvx.solve(*case.args, loss=loss, max_iter=max_iter, **case.kwargs)
    best, proof = (
        mrlr_reference.solve(*case.args, loss=loss, **case.kwargs),
        certify(case, fit, loss),
    )
    assert fit.gap >= 1 - best.objective / fit.objective - 1e-13
    assert np.isfinite(fit.gap) == (case.gamma > 0 or bool(case.ridge))
    assert fit.objective == pytest.approx(proof.objective, rel=1e-12)
    assert fit.kkt_residual == pytest.approx(proof.kkt_residual, abs=1e-10)
    if max_iter == 10_000:
        assert fit.converged
        assert fit.objective == pytest.approx(best.objective, rel=1e-6)


@each_loss
@fewer
@given(data=st.data())
def test_gamma_max(loss, data):
    case = data.draw(cases(loss, zero_gamma=False))
    problem, options = (case.X, case.y, case.sets), case.kwargs | {"loss": loss}
    top = mrlr_cvx.gamma_max(*problem, case.lam, **options)
    assume(top > 1e-6)
    assert top == pytest.approx(mrlr_reference.gamma_max(*problem, case.lam, **options), rel=1e-6)
    at, under = mrlr_cvx.solve_path(*problem, [top, 0.9999 * top], case.lam, **options)
    assert len(at.support) == 0 < len(under.support)


@each_loss
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_larger_paths_are_certified(loss, layout, fit_intercept, monkeypatch):
    """Large enough for float32 and working sets, and shared between two threads."""
    monkeypatch.setattr("mrlr_cvx.design.team._LEAST_WORK", 1)
    rng = np.random.default_rng(0)
    X = rng.gamma(2.0, size=(303, 120)) * (rng.random((303, 120)) < 0.2)
    X[:, 0], offset = 2.0, rng.normal(size=(303, 5))
    z = X[:, :10] @ rng.normal(size=(10, 5)) / 2 + offset + rng.gumbel(size=(303, 5))
    problem = (X, z if loss == "squares" else z.argmax(axis=1), [[0, 1], [1, 2], [3, 4]])
    options = {
        "loss": loss, "ridge": 0.01, "offset": offset, "fit_intercept": fit_intercept,
        "set_weights": rng.choice([0, 1, 2, np.inf], (120, 3)),
        "feature_weights": np.r_[1, 0, np.inf, np.ones(117)],
    }  # fmt: skip
    gammas = mrlr_cvx.gamma_max(*problem, 0.004, **options) * np.array([1, 0.3, 0.1, 0.03, 0])
    for fit in mrlr_cvx.solve_path(layout(X), *problem[1:], gammas, 0.004, n_jobs=2, **options):
        proof = mrlr_reference.certify(
            *problem, fit.gamma, 0.004, fit.beta, fit.intercept, **options
        )
        assert max(fit.gap, proof.gap) <= 1e-6
        assert fit.objective == pytest.approx(proof.objective, rel=1e-12)


@pytest.fixture
def responses(small):
    X, _, sets = small
    rng = np.random.default_rng(1)
    return X, X[:, :3] @ rng.normal(size=(3, 5)) + rng.normal(size=(60, 5)), sets


def test_squares_at_lam_zero_is_scikit_learns_multitask_elastic_net(responses):
    fit = mrlr_cvx.solve(*responses, 0.2, 0.0, loss="squares", ridge=0.1)
    expected = MultiTaskElasticNet(0.3, l1_ratio=2 / 3, tol=1e-12).fit(*responses[:2])
    assert_allclose(fit.beta, expected.coef_.T, atol=1e-6)
    assert_allclose(fit.intercept, expected.intercept_, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("gamma", [0.0, 0.2])
def test_the_units_of_y_do_not_matter(responses, unit, gamma):
    X, Y, sets = responses
    expected = mrlr_cvx.solve(X, Y, sets, gamma, 0.1, loss="squares")
    fit = mrlr_cvx.solve(X, unit * (Y + 1e4), sets, unit * gamma, unit * 0.1, loss="squares")
    assert fit.converged
    assert_allclose(fit.beta / unit, expected.beta, atol=1e-6)


def test_one_response_and_a_constant_one(responses):
    X, Y, _ = responses
    assert mrlr_cvx.solve(X, Y[:, 0], [], 0.1, 0.0, loss="squares").beta.shape == (8, 1)
    fit = mrlr_cvx.solve(X, np.full(60, 14.62), [], 0.1, 0.0, loss="squares")
    assert (fit.converged, fit.objective, fit.gap, *fit.intercept) == (True, 0, 0, 14.62)


def test_a_ridge_gives_separable_classes_a_minimiser():
    problem = ([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1], [], 0.0, 0.0)
    fit = mrlr_cvx.solve(*problem, ridge=1e-3)
    assert fit.gap <= 1e-6
    assert_allclose(fit.beta, mrlr_reference.solve(*problem, ridge=1e-3).beta, atol=1e-4)


def test_a_callback_sees_every_iteration_and_changes_nothing(small):
    seen = []
    fit = mrlr_cvx.solve(*small, 0.02, 0.01, callback=seen.append)
    assert len(seen) == fit.n_iter
    assert seen[0].gamma > seen[-1].gamma == 0.02
    assert seen[-1].residual < 1e-4 * seen[0].residual
    assert_allclose(seen[-1].beta, fit.beta, atol=1e-12)
    assert_array_equal(fit.beta, mrlr_cvx.solve(*small, 0.02, 0.01).beta)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "poisson"}, "loss must be 'multinomial', 'squares', or your own"),
        ({"penalty": abs}, "Only the reference can do without the prox"),
        ({"ridge": -1}, "ridge must be a finite, non-negative"),
        ({"offset": np.zeros((5, 60))}, r"offset has shape \(5, 60\), but needs \(60, 5\)"),
        ({"offset": np.full((60, 5), np.nan)}, "offset contains NaN"),
        ({"fit_intercept": "no"}, "True or False"),
        ({"set_weights": np.ones((3, 8))}, r"for each feature: \(8, 3\)"),
        ({"set_weights": np.full((8, 3), np.nan)}, r"set_weights\[0, 0\] is nan"),
    ],
)
def test_a_bad_option_is_named(small, options, message):
    with pytest.raises(ValueError, match=message):
        mrlr_cvx.solve(*small, 0.1, 0.1, **options)
