"""Outlying rows, tiny gamma and near-separation: the Newton finish, and a slice of the campaign."""

import runpy
from dataclasses import replace
from pathlib import Path

import mrlr_reference
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import mrlr_cvx
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.solver import finish
from mrlr_cvx.solver.newton import Newton

campaign = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "campaign.py"))
draw, judge, Instance = campaign["draw"], campaign["judge"], campaign["Instance"]
SETS = [[0, 1], [1, 2], [0, 1, 2], [3, 4]]


def with_outliers(X, factor=1e8):
    return np.vstack([factor * X[:2], X[2:]])


def assert_sound(verdict):
    assert verdict.converged
    assert not verdict.gap_is_false
    assert not verdict.is_worse_than_start


@pytest.fixture
def newton_at_once(monkeypatch):
    monkeypatch.setattr(finish, "_LEAST_PATIENCE", 2)
    monkeypatch.setattr(finish.Finisher, "_patience_for", lambda self, n_active: 2)


@pytest.mark.parametrize("trait", campaign["TRAITS"])
def test_a_slice_of_the_campaign(trait):
    step = len(campaign["TRAITS"])
    for seed in range(campaign["TRAITS"].index(trait), 10 * step, step):
        assert_sound(judge(draw(seed)))


@pytest.mark.parametrize("loss", ["multinomial", "squares"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ridge": 1e-3, "feature_weights": [0, np.inf, 1, 1, 1e-3, 1e3, 1, 1]},
        {"fit_intercept": False, "offset": np.cos(np.arange(300)).reshape(60, 5)},
        {"set_weights": [1e6, 1, 1e-3, np.inf], "sample_weight": np.geomspace(1, 1e-4, 60)},
    ],
    ids=["plain", "ridge", "offset", "weights"],
)
def test_outlying_rows_converge_with_every_option(small, loss, options):
    X, y, _ = small
    y = y if loss == "multinomial" else np.eye(5)[y]
    X = sparse.csr_array(with_outliers(X)) if "ridge" in options else with_outliers(X)
    assert_sound(judge(Instance([], X, y, SETS, 0.02, 0.01, options | {"loss": loss})))


@pytest.mark.parametrize("loss", ["multinomial", "squares"])
def test_the_reference_converges_with_outlying_rows(small, loss):
    X, y, _ = small
    problem = (with_outliers(X), y if loss == "multinomial" else np.eye(5)[y], SETS, 0.02, 0.01)
    expected, fit = (package.solve(*problem, loss=loss) for package in (mrlr_reference, mrlr_cvx))
    assert expected.converged
    assert expected.lower_bound <= fit.objective * (1 + 1e-9)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)


def test_the_reference_converges_with_collinear_columns_and_a_tiny_gamma():
    verdict = judge(draw(13), with_reference=True)
    assert verdict.reference_converged
    assert_sound(verdict)


@pytest.mark.parametrize("seed", range(4))
def test_wild_entries_in_collinear_columns(seed):
    """On these, μ falls before the equations are met, and has to be raised again."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(25, 1)) + 1e-3 * rng.normal(size=(25, 12))
    X[rng.integers(25, size=3), rng.integers(12, size=3)] = 1e8
    assert_sound(judge(Instance([], X, np.arange(25) % 5, SETS, 0.002, 0.001), further=300))


def test_cross_validation_with_outlying_rows(small):
    X, y, sets = with_outliers(small[0]), *small[1:]
    grid = {"gammas": [1e-8, 1e-9], "lams": [1e-9], "cv": 2, "reweight": 0}
    model = mrlr_cvx.MultiresolutionClassifierCV(sets, **grid).fit(X, y)
    assert model.converged_
    assert model.cv_results_["converged"].all()


def test_a_path_and_a_classifier_with_outlying_rows(small):
    X, y, sets = with_outliers(small[0], 1e6), *small[1:]
    gammas = mrlr_cvx.gamma_max(X, y, sets, 0.01) * np.geomspace(1, 1e-9, 10)
    for fit in mrlr_cvx.solve_path(X, y, sets, gammas, 0.01):
        proof = mrlr_reference.certify(X, y, sets, fit.gamma, 0.01, fit.beta, fit.intercept)
        assert proof.gap <= 1e-5
    assert mrlr_cvx.MultiresolutionClassifier(sets, gamma=1e-7, lam=1e-7).fit(X, y).converged_


def test_a_tiny_objective_has_a_true_gap():
    """Its rounding error is 1e-12 of it, though FISTA gets the dual to agree exactly."""
    assert_sound(judge(draw(531)))


def test_an_unpenalised_feature_with_outlying_rows(small):
    problem = (with_outliers(small[0], 1e4), *small[1:], 0.02, 0.01)
    weights = {"feature_weights": [0, 1, 1, 1, 1, 1, 1, 1]}
    fit = mrlr_cvx.solve(*problem, **weights, max_iter=5000)
    assert mrlr_reference.certify(*problem, fit.beta, fit.intercept, **weights).kkt_residual < 1e-8


@pytest.mark.parametrize("n_features", [8, 200])
def test_newton_finds_the_zeros_and_ties_that_fista_does(small, n_features, request):
    X = np.hstack([small[0], np.random.default_rng(1).normal(size=(60, n_features - 8))])
    problem = (X, small[1], SETS, 0.04, 0.02)
    expected = mrlr_cvx.solve(*problem, tol=1e-10)
    request.getfixturevalue("newton_at_once")
    fit = mrlr_cvx.solve(*problem)
    assert 0 < len(fit.support) < n_features
    assert 0 < is_fused(fit.support_beta, SETS).mean() < 1
    assert_array_equal(fit.support, expected.support)
    assert_array_equal(is_fused(fit.beta, SETS), is_fused(expected.beta, SETS))
    assert_allclose(fit.beta, expected.beta, atol=1e-7)


def test_newton_does_not_take_separable_classes_for_a_minimiser(newton_at_once):
    with pytest.warns(ConvergenceWarning, match="no minimiser exists"):
        mrlr_cvx.solve([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1], [], 0.0, 0.0)


def test_an_ordinary_fit_takes_no_newton_step(small, monkeypatch):
    monkeypatch.delattr(Newton, "minimise")
    assert mrlr_cvx.solve(*small, 0.002, 0.001).converged


def test_newton_steps_are_counted_reported_and_limited(small):
    problem, seen = (with_outliers(small[0]), *small[1:], 0.02, 0.01), []
    fit = mrlr_cvx.solve(*problem, callback=seen.append)
    assert len(seen) == fit.n_iter
    assert_allclose(seen[-1].beta, fit.beta, atol=1e-12)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert mrlr_cvx.solve(*problem, max_iter=1010).n_iter == 1010  # Ten are Newton's.


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("max_iter", [1, 3, 10, 30, 100, 300])
def test_a_fit_is_no_worse_than_its_start(small, max_iter):
    problem = (with_outliers(small[0], 1e5), *small[1:], 0.02, 0.01)
    best = mrlr_cvx.solve(*problem)
    for shrink in (0.0, 0.9, 1.0):
        start = replace(best, support_beta=shrink * best.support_beta)
        fit = mrlr_cvx.solve(*problem, max_iter=max_iter, warm_start=start)
        before, after = (
            mrlr_reference.evaluate(*problem, f.beta, f.intercept) for f in (start, fit)
        )
        assert after <= before * (1 + 1e-11)
