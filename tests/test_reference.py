import cvxpy as cp
import mrlr_reference
import numpy as np
import pytest
from mrlr_reference import attempts
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning


def test_the_problem_can_be_edited(small):
    problem, beta, _ = mrlr_reference.build_problem(*small, 0.05, 0.02)
    free = problem.solve(solver=cp.CLARABEL)
    assert free == pytest.approx(mrlr_reference.solve(*small, 0.05, 0.02).objective, rel=1e-6)
    assert cp.Problem(problem.objective, [beta >= 0]).solve(solver=cp.CLARABEL) > free + 1e-3


def test_no_result_depends_on_an_earlier_call(small):
    first = mrlr_reference.solve(*small, 0.05, 0.02)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not mrlr_reference.solve(*small, 0.05, 0.02, max_iter=2).converged
    assert_array_equal(mrlr_reference.solve(*small, 0.05, 0.02).beta, first.beta)


def test_a_poor_answer_is_retried_whatever_its_status(small, monkeypatch):
    sloppy = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-1)
    monkeypatch.setattr(attempts, "_clarabel", lambda *_, **__: {"solver": cp.CLARABEL, **sloppy})
    fit = mrlr_reference.solve(*small, 0.05, 0.02)
    assert (fit.solver, fit.converged) == ("scs", True)


def test_a_huge_problem_is_refused():
    with pytest.raises(mrlr_reference.TooLargeError, match=r"mrlr_cvx\.solve"):
        mrlr_reference.solve(sparse.csr_array((10**6, 10**4)), np.arange(10**6) % 9, [], 0.1, 0.1)


@pytest.mark.parametrize("size", [1e-4, 1e-1, 30.0])
def test_certify_brackets_the_minimum_from_any_point(small, size):
    best = mrlr_reference.solve(*small, 0.05, 0.02)
    rng = np.random.default_rng(0)
    beta, intercept = best.beta + size * rng.normal(size=(8, 5)), size * rng.normal(size=5)
    proof = mrlr_reference.certify(*small, 0.05, 0.02, beta, best.intercept + intercept)
    assert 0 <= proof.lower_bound < best.objective < proof.objective
    assert proof.kkt_residual > min(size, 1) / 10


def test_certify_ignores_a_shift_of_all_intercepts(small):
    best = mrlr_reference.solve(*small, 0.05, 0.02)
    assert mrlr_reference.certify(*small, 0.05, 0.02, best.beta, best.intercept + 9).gap <= 1e-6
    with pytest.raises(mrlr_reference.InputError, match="transpose"):
        mrlr_reference.certify(*small, 0.05, 0.02, best.beta.T, best.intercept)


def test_snap():
    beta = [[1e-8, -1e-8, 0.0], [1.0, 1.0 + 2e-8, -2.0], [1.0, 1.1, 1.1 + 1e-8]]
    snapped = mrlr_reference.snap(beta, [[0, 1]])
    assert_allclose(snapped, beta, atol=2e-8)
    assert [len(set(row)) for row in snapped] == [1, 2, 3]
    assert not snapped[0].any()
