"""The kit takes your objective, and its cases expose faults in screening and in structure."""

import cvxpy as cp
import mrlr_reference
import numpy as np
import pytest
from own_solvers import (
    RIDGE,
    blurred,
    elastic_net,
    elastic_net_prox,
    fista,
    ridge_solver,
    screened,
    shrink,
    soft,
    sparse_group,
    sparse_group_prox,
    with_ridge,
)

import mrlr_cvx
from mrlr_cvx.verify import check_prox, check_solver


@pytest.fixture(autouse=True)
def little_shrinking(monkeypatch):
    monkeypatch.setattr("mrlr_cvx.verify.sampling._SHRINKING_TRIES", 1)
    monkeypatch.setattr("mrlr_cvx.verify.sampling._WIDE_SHRINKING_TRIES", 0)


def failed(report):
    return [check.name for check in report.checks if check.verdict == "fail"]


def test_right_proxes_pass():
    check_prox(sparse_group_prox, penalty=sparse_group, n_cases=20).assert_passed()
    check_prox(elastic_net_prox, penalty=elastic_net, rows=True, n_cases=20).assert_passed()
    check_prox(mrlr_reference.prox, rows=True, forced_ties=True, n_cases=10).assert_passed()


PROX_BUGS = {
    "group before lasso": (sparse_group, lambda e, s, g, lam: soft(shrink(e, g), lam)),
    "0.1% in lam": (sparse_group, lambda e, s, g, lam: shrink(soft(e, 1.001 * lam), g)),
    "ridge before lasso": (elastic_net, lambda e, s, g, lam: soft(e / (1 + lam), g)),
    "no half": (elastic_net, lambda e, s, g, lam: soft(e, g) / (1 + 2 * lam)),
    "absolute cutoff": (elastic_net, lambda e, s, g, lam: soft(e, g) * (abs(e) > 5e-3) / (1 + lam)),
}


@pytest.mark.parametrize("bug", PROX_BUGS)
def test_planted_bugs_in_own_proxes(bug):
    penalty, function = PROX_BUGS[bug]
    assert check_prox(function, penalty=penalty, n_cases=16).verdict == "fail"


def test_forced_ties_that_are_ignored_at_lam_zero():
    def prox(eta, sets, gamma, lam, set_weights=None):
        weights = None if set_weights is None else np.minimum(set_weights, 1e6)
        return mrlr_cvx.prox(eta, sets, gamma, lam, set_weights=weights)

    assert "closed form" in failed(check_prox(prox, forced_ties=True, n_cases=20))


def test_a_malformed_term_is_an_error_and_not_a_verdict():
    with pytest.raises(mrlr_reference.InputError, match="not convex"):
        check_prox(sparse_group_prox, penalty=lambda nu, *_: -cp.norm(nu))


def test_a_ridge_solver_passes_with_its_objective_and_only_with_it():
    options = {"n_cases": 6, "wide": False}
    check_solver(
        ridge_solver, objective=with_ridge, exact_structure=True, **options
    ).assert_passed()
    assert "any ridge" in check_solver(ridge_solver, **options).diagnosis
    too_strong = check_solver(lambda *a: fista(*a, 1.1 * RIDGE), objective=with_ridge, **options)
    assert failed(too_strong) == ["objective"]


def test_options_that_the_signature_names_are_checked():
    def right(X, y, sets, gamma, lam, ridge=0.0, offset=0, fit_intercept=True):
        return fista(X, y, sets, gamma, lam, ridge, offset=offset, fit_intercept=fit_intercept)

    def no_offset(X, y, sets, gamma, lam, offset=0):
        return right(X, y, sets, gamma, lam)

    options = {"loss": "squares", "n_cases": 8, "wide": False}
    check_solver(right, **options).assert_passed()
    assert check_solver(no_offset, **options).counterexample.case.offset is not None


def test_an_own_loss_on_counts():
    def poisson(z, y):
        return cp.exp(z) - cp.multiply(y, z)

    def summed(X, y, sets, gamma, lam):
        return mrlr_reference.solve(X, y, sets, gamma / len(y), lam / len(y), loss=poisson)

    options = {"loss": poisson, "response": "counts", "n_cases": 3, "wide": False}
    check_solver(lambda *a: mrlr_reference.solve(*a, loss=poisson), **options).assert_passed()
    assert "summed over rows" in check_solver(summed, **options).diagnosis


def test_only_wide_cases_expose_screening():
    assert check_solver(screened(15), n_cases=4, wide=False)
    report = check_solver(screened(15), n_cases=4)
    assert "If you screen features" in report.diagnosis
    assert len(str(report)) < 3000 < len(report.counterexample.code())


@pytest.mark.parametrize(("kind", "where"), [("zero", np.logical_not), ("tied", np.sign)])
def test_exact_structure_demands_zeros_and_ties(kind, where):
    report = check_solver(blurred(where), exact_structure=True, n_cases=10)
    assert failed(report) == ["exact structure"]
    assert f"exactly {kind}" in report.counterexample.problem


def test_a_third_of_the_cases_are_fused_and_some_have_dozens_of_active_rows():
    fits = {}

    def recorded(X, y, sets, gamma, lam):
        fit = mrlr_cvx.solve(X, y, sets, gamma, lam, tol=1e-8)
        fits[X.tobytes(), gamma, lam] = fit.beta[fit.support], sets, X.shape[1]
        return fit.beta, fit.intercept

    check_solver(recorded, n_cases=12, seed=1).assert_passed()
    is_fused = [
        any(1 < len(A) < rows.shape[1] and not np.ptp(rows[:, A], axis=1).all() for A in sets)
        for rows, sets, _ in fits.values()
    ]
    assert np.mean(is_fused) >= 1 / 3
    assert any(p == 200 and len(rows) >= 24 for rows, _, p in fits.values())
