"""The kit catches planted bugs, names conventions, and passes what is right."""

from dataclasses import replace

import mrlr_reference
import numpy as np
import pytest
from hypothesis import settings
from own_solvers import shrink

import mrlr_cvx
from mrlr_cvx import mixture, prox, solve
from mrlr_cvx.verify import check_m_step, check_prox, check_solver


def fuse(nu, members, radius, spread=np.linalg.norm, centre=np.mean):
    offsets = nu[members] - centre(nu[members])
    nu[members] -= offsets * min(1, radius / max(spread(offsets), 1e-300))


def one_pass(eta, sets, gamma, lam, order=len, **options):
    nu = eta.copy()
    for members in sorted(sets, key=order):
        fuse(nu, members, lam, **options)
    return shrink(nu, gamma)


def shrink_first(eta, sets, gamma, lam):
    return prox(shrink(eta, gamma), sets, 0, lam)


def in_place(eta, sets, gamma, lam):
    eta[:] = prox(eta, sets, gamma, lam)
    return eta


def nan_at_zero(eta, sets, gamma, lam):
    nu = prox(eta, sets, 0, lam)
    return np.maximum(0, 1 - gamma / np.linalg.norm(nu)) * nu


def absolute_cutoff(eta, sets, gamma, lam):
    nu = prox(eta, sets, gamma, lam)
    return nu * (np.linalg.norm(nu) > 1e-3)


def weight_off(eta, sets, gamma, lam):
    return prox(eta, sets, gamma, lam, set_weights=[1.01] + [1] * (len(sets) - 1))


def weights_ignored(eta, sets, gamma, lam, set_weights=None):
    return prox(eta, sets, gamma, lam)


def no_positive_part(eta, sets, gamma, lam):
    nu = prox(eta, sets, 0, lam)
    return (1 - gamma / max(np.linalg.norm(nu), 1e-300)) * nu


TREES, DISJOINT = ["disjoint", "tree"], ["disjoint"]
PROX_BUGS = {
    "shrinking before fusing": (shrink_first, TREES, "Lemma 1"),
    "largest set first": (lambda *a: one_pass(*a, order=lambda m: -len(m)), TREES, "closed form"),
    "one pass on crossing sets": (lambda *a: one_pass(*a), ["crossing"], "KKT conditions"),
    "median for mean": (lambda *a: one_pass(*a, centre=np.median), DISJOINT, "closed form"),
    "sd for norm": (lambda *a: one_pass(*a, spread=np.std), DISJOINT, "closed form"),
    "1% in a weight": (weight_off, DISJOINT, "closed form"),
    "weights ignored": (weights_ignored, DISJOINT, "closed form"),
    "last set skipped": (lambda e, s, g, lam: prox(e, s[:-1], g, lam), TREES, "permutation"),
    "no positive part": (no_positive_part, DISJOINT, "Lemma 1"),
    "0 / 0": (nan_at_zero, DISJOINT, "closed form"),
    "absolute cutoff": (absolute_cutoff, DISJOINT, "scale"),
    "overwrites eta": (in_place, DISJOINT, "input untouched"),
}  # fmt: skip


def failed(report):
    return {check.name: check.counterexample for check in report.checks if check.verdict == "fail"}


@pytest.mark.parametrize("bug", PROX_BUGS)
def test_planted_prox_bugs(bug):
    function, kinds, check = PROX_BUGS[bug]
    report = check_prox(function, kinds=kinds, n_cases=60)
    assert report.verdict == "fail"
    assert failed(report)[check].case.eta.size <= 5


def penalised_intercept(X, y, sets, gamma, lam):
    """Proximal gradient steps that treat the intercept as one more row."""
    fit = solve(X, y, sets, gamma, lam)
    beta, intercept, Y = fit.beta, fit.intercept, np.eye(y.max() + 1)[y]
    design = np.column_stack([X, np.ones(len(X))])
    rows, step = np.vstack([beta, intercept]), 2 * len(X) / np.linalg.norm(design, 2) ** 2
    for _ in range(30):
        P = np.exp(design @ rows)
        rows -= step * design.T @ (P / P.sum(axis=1, keepdims=True) - Y) / len(X)
        rows = prox(rows, sets, step * gamma, step * lam)
    return rows[:-1], rows[-1]


def understated_gap(X, y, sets, gamma, lam, tol):
    fit = solve(X, y, sets, gamma, lam, tol=tol)
    return replace(fit, gap=fit.gap**4)


def penalty_left_out(X, y, sets, gamma, lam):
    fit = solve(X, y, sets, gamma, lam)
    return replace(fit, objective=fit.objective - gamma * np.linalg.norm(fit.beta, axis=1).sum())


def centres_in_place(X, y, sets, gamma, lam):
    fit = solve(X, y, sets, gamma, lam)
    X -= X.mean(axis=0)
    return fit


def unchecked_screening(X, y, sets, gamma, lam):
    scores = np.array([mrlr_cvx.gamma_max(X[:, [j]], y, sets, lam) for j in range(X.shape[1])])
    return solve(X, y, sets, gamma, lam, feature_weights=np.where(scores > gamma, 1, np.inf))


SOLVER_BUGS = {
    "stopping early": (lambda X, y, s, g, lam: solve(X, y, s, g, lam, max_iter=12), "objective"),
    "1% in gamma": (lambda X, y, s, g, lam: solve(X, y, s, 1.01 * g, lam), "KKT conditions"),
    "penalised intercept": (penalised_intercept, "objective"),
    "understated gap": (understated_gap, "gap"),
    "objective without penalty": (penalty_left_out, "gap"),
    "overwrites X": (centres_in_place, "input untouched"),
    "unchecked screening": (unchecked_screening, "KKT conditions"),
}


@pytest.mark.parametrize("bug", SOLVER_BUGS)
def test_planted_solver_bugs(bug):
    function, check = SOLVER_BUGS[bug]
    n_cases = 60 if bug == "unchecked screening" else 25  # That one seldom matters.
    case = failed(check_solver(function, zero_gamma=False, n_cases=n_cases))[check].case
    assert case.X.size <= 40


def changed(beta):
    def function(X, y, sets, gamma, lam):
        fit = solve(X, y, sets, gamma, lam)
        return beta(fit.beta), fit.intercept

    return function


CONVENTIONS = {
    "summed over rows": lambda X, y, s, g, lam: solve(X, y, s, g / len(y), lam / len(y)),
    "divided by K": lambda X, y, s, g, lam: solve(X, y, s, g * (max(y) + 1), lam * (max(y) + 1)),
    "swapped": lambda X, y, s, g, lam: solve(X, y, s, max(lam, 1e-3), g),
    "X is standardised": lambda X, y, s, g, lam: solve(X, y, s, g, lam, feature_weights=X.std(0)),
    "transposed": changed(np.transpose),
    "baseline": changed(lambda beta: beta - beta[:, :1]),
    "intercept is missing, penalised": penalised_intercept,
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_conventions_are_named(convention, monkeypatch):
    monkeypatch.setattr("mrlr_cvx.verify.sampling._SHRINKING_TRIES", 1)
    report = check_solver(CONVENTIONS[convention], zero_gamma=False, n_cases=8)
    assert convention in report.diagnosis


def test_right_code_passes_and_no_profile_changes():
    def shifted(X, y, sets, gamma, lam, **options):
        fit = solve(X, y, sets, gamma, lam, **options)
        return {"beta": fit.beta, "intercept": fit.intercept + 7, "gap": fit.gap}

    before = settings()
    check_prox(prox, rows=True, n_cases=60).assert_passed()
    check_prox(lambda *args: one_pass(*args), kinds=TREES, n_cases=60).assert_passed()
    check_solver(shifted, n_cases=25).assert_passed()
    check_m_step(mixture.m_step, n_cases=20).assert_passed()
    assert repr(settings()) == repr(before)


def test_a_wrong_m_step():
    def untied(X, y, weights, n_components, thresholds, parents=None, tie_weights=None):
        return mixture.m_step(X, y, weights, n_components, thresholds)

    assert failed(check_m_step(untied, n_cases=30))["objective"].case.parents is not None


def test_the_counterexample_is_code_that_reproduces_it():
    def swapped(eta, sets, gamma, lam):
        return prox(eta, sets, lam, gamma)

    report = check_prox(swapped, n_cases=20)
    assert "swapped" in report.diagnosis
    with pytest.raises(AssertionError, match="Smallest counterexample") as caught:
        report.assert_passed()
    names = {"swapped": swapped}
    exec(str(caught.value).split("counterexample:")[1], names)
    assert np.array_equal(names["result"], names["actual"])
    assert not np.allclose(names["result"], names["expected"])


def test_an_exception_is_a_failure_and_stays_text_in_html():
    def broken(eta, sets, gamma, lam):
        raise KeyError("<script>")

    page = check_prox(broken, n_cases=1)._repr_html_()
    assert "KeyError" in page
    assert "<script>" not in page


def test_an_unsure_reference_is_inconclusive(monkeypatch):
    def unsure(*args, **kwargs):
        raise mrlr_reference.NotCertifiedError

    monkeypatch.setattr(mrlr_reference, "prox", unsure)
    report = check_prox(prox, n_cases=5)
    assert (report.verdict, bool(report)) == ("inconclusive", False)
