from dataclasses import replace

import mrlr_reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kkt import distance_to_subdifferential
from numpy.testing import assert_allclose, assert_array_equal

import mrlr_cvx
from mrlr_cvx.verify.strategies import KINDS, prox_cases

each_kind = pytest.mark.parametrize("kind", KINDS)


def fast(case):
    return mrlr_cvx.prox(*case.args, **case.kwargs)


def reference(case):
    return mrlr_reference.prox(*case.args, **case.kwargs)


def tolerance(case):
    """What the reference promises."""
    return 1e-6 * np.abs(case.eta).max() + 1e-12


@each_kind
@given(data=st.data())
def test_closed_form_matches_the_reference(kind, data):
    case = data.draw(prox_cases([kind], rows=True))
    assert_allclose(fast(case), reference(case), rtol=0, atol=tolerance(case))


@each_kind
@given(data=st.data())
def test_lemma_1_scaling(kind, data):
    """Scaling the reference's fusion prox gives both full proxes."""
    case = data.draw(prox_cases([kind]))
    nu = reference(replace(case, gamma=0.0))
    scaled = max(0.0, 1 - case.gamma / max(np.linalg.norm(nu), 1e-300)) * nu
    assert_allclose(fast(case), scaled, rtol=0, atol=tolerance(case))
    assert_allclose(reference(case), scaled, rtol=0, atol=2 * tolerance(case))


@each_kind
@given(data=st.data())
def test_kkt_conditions(kind, data):
    case = data.draw(prox_cases([kind]))
    nu = fast(case)[None]
    penalty = (case.sets, case.gamma, case.lam, case.set_weights)
    assert distance_to_subdifferential(case.eta - nu, nu, *penalty) <= 1e-6


@given(prox_cases())
def test_zeros_and_ties_are_exact(case):
    """Just past a threshold, so that rounding cannot leave the point on it."""
    nu = fast(replace(case, gamma=case.gamma * 1.001, lam=case.lam * 1.001))
    assert not nu.any() or np.abs(nu).max() > 1e-9
    for members in case.sets:
        assert np.ptp(nu[members]) == 0 or np.ptp(nu[members]) > 1e-9


@given(prox_cases(), st.sampled_from([1e-200, 1e-6, 1e6, 1e200]))
def test_homogeneous_at_any_scale(case, scale):
    scaled = replace(case, eta=case.eta * scale, gamma=case.gamma * scale, lam=case.lam * scale)
    assert_allclose(fast(scaled) / scale, fast(case), rtol=0, atol=1e-8)


def test_a_worked_example():
    # The spread of (3, 1) is √2, so λ = 1/√2 halves it. The result has norm 3.
    eta = [3.0, 1.0, np.sqrt(0.5)]
    expected = np.array([2.5, 1.5, np.sqrt(0.5)]) * (1 - 1 / 3)
    assert_allclose(mrlr_cvx.prox(eta, [[0, 1]], 1.0, np.sqrt(0.5)), expected, rtol=1e-14)


def test_meaning_of_odd_sets():
    eta = np.array([3.0, -1.0, 0.5])
    assert_array_equal(mrlr_cvx.prox(eta, [[1]], 0, 5), eta)
    assert_allclose(mrlr_cvx.prox(eta, [[0, 1, 2]], 0, 5), np.full(3, eta.mean()))
    twice = mrlr_cvx.prox(eta, [[0, 1], [1, 0]], 0, 0.5)
    assert_allclose(twice, mrlr_cvx.prox(eta, [[0, 1]], 0, 1.0))


def test_crossing_sets_between_nested_ones():
    sets = [[0, 1, 2, 3, 4, 5, 6], [0, 1, 2, 3], [2, 3, 4, 5], [0, 1], [2, 3], [0, 1, 2, 3, 4, 5]]
    eta = np.random.default_rng(0).normal(size=(40, 8))
    for lam in (0.05, 0.3, 0.6):
        expected = mrlr_reference.prox(eta, sets, 0.2, lam)
        assert_allclose(mrlr_cvx.prox(eta, sets, 0.2, lam), expected, rtol=0, atol=4e-6)
