"""A row labelled with a set is one of the set's classes."""

import mrlr_reference
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import softmax

import mrlr_cvx
from mrlr_cvx.verify.strategies import solve_cases


def hide(y, sets):
    """Every other row, but the first of each class, gets the first set that holds it."""
    marks = np.eye(y.max() + 1, dtype=bool)[y]
    for row in np.setdiff1d(np.arange(0, len(y), 2), np.unique(y, return_index=True)[1]):
        marks[row, next((members for members in sets if y[row] in members), [])] = True
    return marks


@settings(max_examples=settings().max_examples // 2)
@given(solve_cases(zero_gamma=False))
def test_the_fit_is_a_fixed_point_of_the_references_em_step(case):
    problem = (case.X, hide(case.y, case.sets), *case.args[2:])
    fit = mrlr_cvx.solve(*problem, **case.kwargs, tol=1e-8)
    proof = mrlr_reference.certify(*problem, fit.beta, fit.intercept, **case.kwargs)
    assert proof.kkt_residual <= 1e-7
    assert fit.objective == pytest.approx(proof.objective, rel=1e-12)
    step = mrlr_reference.em_step(*problem, fit.beta, fit.intercept, **case.kwargs)
    before, after = (softmax(case.X @ f.beta + f.intercept, axis=1) for f in (fit, step))
    assert_allclose(after, before, atol=1e-4)


def test_em_descends_to_the_fast_solvers_answer(small):
    X, y, sets = small
    problem = (X, hide(y, sets), sets, 0.05, 0.01)
    point, objectives = (np.zeros((8, 5)), np.zeros(5)), []
    for _ in range(4):
        objectives.append(mrlr_reference.certify(*problem, *point).objective)
        step = mrlr_reference.em_step(*problem, *point)
        point = (step.beta, step.intercept)
    assert (np.diff(objectives) < 0).all()
    fit, by_em = mrlr_cvx.solve(*problem), mrlr_reference.solve(*problem)
    assert fit.gap == by_em.gap == np.inf
    assert fit.objective == pytest.approx(by_em.objective, rel=1e-6)
