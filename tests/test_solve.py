import json
import warnings
from dataclasses import replace
from pathlib import Path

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

import mrlr_cvx
from mrlr_cvx.hierarchy.resolution import is_fused
from mrlr_cvx.verify.strategies import KINDS, solve_cases

each_kind = pytest.mark.parametrize("kind", KINDS)
fewer = settings(max_examples=settings().max_examples // 2)


def certify(case, fit):
    return mrlr_reference.certify(*case.args, fit.beta, fit.intercept, **case.kwargs)


@each_kind
@fewer
@given(data=st.data())
def test_objective_matches_clarabel(kind, data):
    case = data.draw(solve_cases([kind]))
    fit = mrlr_cvx.solve(*case.args, **case.kwargs)
    expected = mrlr_reference.solve(*case.args, **case.kwargs)
    assert fit.converged
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)
    assert fit.objective == pytest.approx(certify(case, fit).objective, rel=1e-12)


@each_kind
@fewer
@given(data=st.data())
def test_kkt_conditions(kind, data):
    case = data.draw(solve_cases([kind]))
    fit = mrlr_cvx.solve(*case.args, **case.kwargs, tol=1e-9)
    weights = np.ones(len(case.y)) if case.sample_weight is None else case.sample_weight
    P = softmax(case.X @ fit.beta + fit.intercept, axis=1)
    R = (P - np.eye(P.shape[1])[case.y]) * weights[:, None] / weights.sum()
    penalty = (case.sets, case.gamma, case.lam, case.set_weights, case.feature_weights)
    assert np.abs(R.sum(axis=0)).max() <= 1e-12
    assert distance_to_subdifferential(-case.X.T @ R, fit.beta, *penalty) <= 1e-6
    assert certify(case, fit).kkt_residual <= 1e-7


@given(solve_cases(zero_gamma=False), st.sampled_from([1, 2, 5, 15, 10_000]))
def test_gap_is_never_below_the_true_excess(case, max_iter):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit = mrlr_cvx.solve(*case.args, **case.kwargs, max_iter=max_iter)
    excess = 1 - mrlr_reference.solve(*case.args, **case.kwargs).objective / fit.objective
    proof = certify(case, fit)
    assert fit.gap >= excess - 1e-13
    assert excess - 1e-13 <= proof.gap <= fit.gap + 1e-12
    assert fit.converged == (fit.gap <= 1e-6)
    assert fit.kkt_residual == pytest.approx(proof.kkt_residual, abs=1e-10)


@given(solve_cases(zero_gamma=False))
def test_all_rows_are_zero_at_gamma_max_and_not_just_under_it(case):
    top = mrlr_cvx.gamma_max(case.X, case.y, case.sets, case.lam, **case.kwargs)
    assume(top > 1e-6)
    at, under = replace(case, gamma=top), replace(case, gamma=top * (1 - 1e-6))
    null = mrlr_cvx.solve(*at.args, **at.kwargs)
    assert not null.beta.any()
    assert mrlr_cvx.solve(*under.args, **under.kwargs).beta.any()
    assert certify(at, null).kkt_residual <= 1e-12 < certify(under, null).kkt_residual


@pytest.mark.parametrize("name", ["disjoint", "nested", "crossing"])
def test_golden(name):
    golden = json.loads((Path(__file__).parent / "golden" / f"{name}.json").read_text())
    problem = [golden[key] for key in ("X", "y", "sets", "gamma", "lam")]
    fit, beta = mrlr_cvx.solve(*problem), np.array(golden["beta"])
    others = [mrlr_reference.solve(*problem, solver=solver) for solver in ("clarabel", "scs")]
    for found in [fit, *others]:
        assert found.objective == pytest.approx(golden["objective"], abs=1e-6)
        assert_allclose(found.intercept, golden["intercept"], atol=1e-5)
    assert [found.solver for found in others] == ["clarabel", "scs"]
    # The golden ties are equal only to the accuracy of their solver.
    ties = is_fused(mrlr_reference.snap(beta, golden["sets"]), golden["sets"])
    assert 0 < ties[beta.any(axis=1)].mean() < 1
    for found in (fit.beta, mrlr_reference.snap(others[0].beta, golden["sets"])):
        assert_array_equal(found.any(axis=1), beta.any(axis=1))
        assert_array_equal(is_fused(found, golden["sets"]), ties)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_classes", "filled", "dtype"),
    [(3, 1.0, "f8"), (12, 0.05, "f4"), (21, 0.2, "f8"), (35, 0.6, "f4")],
)
def test_larger_paths_are_certified(layout, n_classes, filled, dtype):
    """Large enough for float32, working sets, several vectors a row, and every layout."""
    rng = np.random.default_rng(n_classes)
    X = (rng.gamma(2.0, size=(403, 150)) * (rng.random((403, 150)) < filled)).astype(dtype)
    z = (X[:, :20] - X[:, :20].mean(axis=0)) @ rng.normal(size=(20, n_classes))
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    y[:n_classes] = range(n_classes)
    sets = [[0, 1], [1, 2], list(range(n_classes // 3, n_classes))]
    gammas = mrlr_cvx.gamma_max(X, y, sets, 0.004) * np.geomspace(1, 0.03, 6)
    for fit in mrlr_cvx.solve_path(layout(X), y, sets, gammas, 0.004):
        proof = mrlr_reference.certify(X, y, sets, fit.gamma, 0.004, fit.beta, fit.intercept)
        assert proof.gap <= 1e-6
        assert fit.objective == pytest.approx(proof.objective, rel=1e-12)


def test_path_keeps_the_order_given(small):
    gammas = [0.02, 5.0, 0.1, 0.0, 0.1]
    path = mrlr_cvx.solve_path(*small, gammas, 0.05)
    for gamma, fit in zip(gammas, path, strict=True):
        assert fit.objective == pytest.approx(mrlr_cvx.solve(*small, gamma, 0.05).objective, 1e-6)


def test_warm_start(small):
    cold = mrlr_cvx.solve(*small, 0.02, 0.01)
    assert mrlr_cvx.solve(*small, 0.02, 0.01, warm_start=cold).n_iter < cold.n_iter / 4
    wild = replace(cold, support_beta=cold.support_beta * -300)
    again = mrlr_cvx.solve(*small, 0.02, 0.01, warm_start=wild)
    assert again.objective == pytest.approx(cold.objective, rel=1e-6)


def test_labels_as_probabilities(small):
    X, y, sets = small
    Y = 0.8 * np.eye(5)[y] + 0.2 * np.random.default_rng(1).dirichlet(np.ones(5), len(y))
    fit, expected = (m.solve(X, Y, sets, 0.03, 0.02) for m in (mrlr_cvx, mrlr_reference))
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)
    assert_allclose(fit.beta, expected.beta, atol=1e-4)


@pytest.mark.parametrize("package", [mrlr_cvx, mrlr_reference])
def test_whole_row_weights_repeat_rows(small, package):
    X, y, sets = small
    counts = np.arange(60) % 3
    weighted = package.solve(X, y, sets, 0.03, 0.02, sample_weight=counts, tol=1e-9)
    repeated = package.solve(X.repeat(counts, axis=0), y.repeat(counts), sets, 0.03, 0.02, tol=1e-9)
    assert_allclose(weighted.beta, repeated.beta, atol=1e-6)


def test_feature_weights_of_zero_and_infinity(small):
    weights = {"feature_weights": [np.inf, 1, 1, 1, 1, 1, 1, 0]}
    fit, expected = (m.solve(*small, 0.1, 0.05, **weights) for m in (mrlr_cvx, mrlr_reference))
    assert fit.converged
    assert fit.gap == np.inf
    assert not fit.beta[0].any()
    assert fit.objective == pytest.approx(expected.objective, rel=1e-9)
    top = mrlr_cvx.gamma_max(*small, 0.05, **weights)
    assert mrlr_cvx.solve(*small, top, 0.05, **weights).support.tolist() == [7]
    assert len(mrlr_cvx.solve(*small, top * 0.9999, 0.05, **weights).support) == 2


@pytest.mark.parametrize("gamma", [0.0, 0.1])
@pytest.mark.parametrize("X", [[[0.0], [1.0], [0.0], [1.0]], [[2.0]] * 4])
def test_no_signal_gives_the_intercept_only_model(X, gamma):
    assert mrlr_cvx.gamma_max(X, [0, 0, 1, 1], [], 0.0) == 0
    fit = mrlr_cvx.solve(X, [0, 0, 1, 1], [], gamma, 0.0)
    assert fit.converged
    assert not fit.beta.any()
    assert mrlr_reference.solve(X, [0, 0, 1, 1], [], gamma, 0.0).objective == pytest.approx(
        np.log(2)
    )


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1]),
        ([[-2.0], [-1.0], [-2.0], [-1.0], [1.0], [2.0]], [0, 0, 1, 1, 2, 2]),
        (np.random.default_rng(0).normal(size=(12, 20)), [0, 1, 2] * 4),
    ],
    ids=["complete", "one class apart", "p > n"],
)
def test_separable_classes_have_no_minimiser(X, y):
    with pytest.warns(ConvergenceWarning, match="no minimiser exists"):
        assert not mrlr_cvx.solve(X, y, [], 0.0, 0.0).converged
    with pytest.raises(mrlr_reference.NoMinimiserError, match="separable"):
        mrlr_reference.solve(X, y, [], 0.0, 0.0)
    # Fusing every class penalises the separating direction.
    everything = [sorted(set(y))]
    fit, expected = (m.solve(X, y, everything, 0.0, 0.05) for m in (mrlr_cvx, mrlr_reference))
    assert fit.objective == pytest.approx(expected.objective, rel=1e-6)


def test_falling_short_warns_once(small):
    with pytest.warns(ConvergenceWarning, match="raise max_iter") as caught:
        path = mrlr_cvx.solve_path(*small, [0.05, 0.01], 0.01, max_iter=2)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert [fit.status for fit in path] == ["max_iter"] * 2


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_threads_that_share_the_rows_give_the_same_fit(layout, monkeypatch):
    monkeypatch.setattr("mrlr_cvx.design.team._LEAST_WORK", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    drawn = mrlr_cvx.simulate(4, 60, n_test=0, random_state=0)
    problem = (layout(np.maximum(drawn.train.X - 0.8, 0)), drawn.train.y, drawn.sets, 0.005, 0.003)
    alone, shared = (mrlr_cvx.solve(*problem, n_jobs=n_jobs, tol=1e-8) for n_jobs in (1, -1))
    assert mrlr_reference.certify(*problem, shared.beta, shared.intercept).gap <= 1e-8
    assert_array_equal(shared.support, alone.support)
    assert_allclose(shared.beta, alone.beta, atol=1e-5)
