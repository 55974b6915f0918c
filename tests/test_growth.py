"""Many classes, many sets and long runs each take a route of their own, to the same answer."""

import tracemalloc

import mrlr_reference
import numpy as np
import pytest
from scipy import sparse

import mrlr_cvx
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver.certificate import Certifier
from mrlr_cvx.solver.pace import Pace


def unbalanced(n_rows, n_features, n_classes):
    rng = np.random.default_rng(n_classes)
    shares = np.geomspace(1, 100, n_classes)
    y = rng.choice(n_classes, n_rows, p=shares / shares.sum())
    y[:n_classes] = np.arange(n_classes)
    rates = np.exp(rng.normal(-1.5, 1.5, (n_classes, n_features)))
    return np.log1p(rng.poisson(rates[y])), y, [[0, 1, 2], [3, 4], [0, 1, 2, 3, 4]]


def test_many_classes_are_certified_by_the_reference():
    X, y, sets = unbalanced(500, 6, 150)
    gamma = 0.2 * mrlr_cvx.gamma_max(X, y, sets, 0.001)
    fit = mrlr_cvx.solve(X, y, sets, gamma, 0.001, tol=1e-9)
    assert fit.gap <= 1e-9
    assert mrlr_reference.certify(X, y, sets, gamma, 0.001, fit.beta, fit.intercept).gap < 1e-8


@pytest.mark.parametrize("n_classes", [6, 150])
@pytest.mark.parametrize("size", [1e-6, 1e-4, 1e-2])
def test_the_gap_covers_an_intercept_that_is_left_inexact(n_classes, size):
    X, y, sets = unbalanced(500, 6, n_classes)
    gamma = 0.5 * mrlr_cvx.gamma_max(X, y, sets, 0.001)
    fit = mrlr_cvx.solve(X, y, sets, gamma, 0.001, tol=1e-12)
    problem = make_problem(X, y, sets).at(0.001)
    moved = fit.intercept + size * np.random.default_rng(0).normal(size=n_classes)
    found = Certifier(problem).certify(problem.to_point(fit.beta, moved), gamma, 0.1)
    assert 0 < 1 - fit.objective / found.objective <= found.gap < 0.01


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_step_for_each_coefficient_finds_the_same_fit_sooner(layout, monkeypatch):
    X, y, sets = unbalanced(1500, 30, 8)
    fast = mrlr_cvx.solve(layout(X), y, sets, 2e-4, 2e-4, tol=1e-8)
    monkeypatch.setattr(Pace, "stretches", False)
    plain = mrlr_cvx.solve(layout(X), y, sets, 2e-4, 2e-4, tol=1e-8)
    assert fast.beta == pytest.approx(plain.beta, abs=1e-5)
    assert np.array_equal(fast.beta[:, 3] == fast.beta[:, 4], plain.beta[:, 3] == plain.beta[:, 4])
    assert fast.n_iter < 0.8 * plain.n_iter


def test_crossing_sets_keep_duals_for_the_working_set_alone():
    rng = np.random.default_rng(0)
    y, X = np.arange(100) % 20, rng.normal(size=(100, 6000))
    X[:, 0] += y
    sets = [[a, b] for a in range(20) for b in range(a)]
    mrlr_cvx.solve(X, y, sets, 0.3, 1e-5, tol=1e-3)  # Compiling takes memory too.
    tracemalloc.start()
    fit = mrlr_cvx.solve(X, y, sets, 0.3, 1e-5, tol=1e-3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.support.tolist() == [0]
    assert peak < 8 * X.shape[1] * 2 * len(sets)  # What duals for every feature would take alone.
