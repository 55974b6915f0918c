"""A user's loss and penalty in the fast solver, against the same objects in the reference."""

import os
import subprocess
import sys
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import mrlr_reference
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import mrlr_cvx
from mrlr_cvx import Loss, Penalty
from mrlr_cvx.kernels.compilation import with_methods

POISSON = Loss(lambda z, y: cp.exp(z) - cp.multiply(y, z), lambda z, y: np.exp(z) - y)
LOGISTIC = Loss(lambda z, y: cp.logistic(z) - cp.multiply(y, z), lambda z, y: expit(z) - y)
HUBER = Loss(lambda z, y: cp.huber(z - y) / 2, lambda z, y: np.clip(z - y, -1, 1))
SQUARES = Loss(lambda z, y: cp.square(z - y) / 2, lambda z, y: z - y)


def soft(eta, threshold):
    return np.sign(eta) * np.maximum(np.abs(eta) - threshold, 0)


# Not homogeneous, so the solver's change of units cannot hide in a weight.
ELASTIC = Penalty(
    lambda nu, sets, gamma, lam: gamma * cp.norm1(nu) + lam * cp.sum_squares(nu),
    lambda eta, sets, gamma, lam, step: soft(eta, step * gamma) / (1 + 2 * step * lam),
)
POSITIVE = Penalty(
    lambda nu, sets, gamma, lam: gamma * cp.sum(nu) + cp.transforms.indicator([nu >= 0]),
    lambda eta, sets, gamma, lam, step: np.maximum(eta - step * gamma, 0),
)


@pytest.fixture
def counts(small):
    X, _, sets = small
    rng = np.random.default_rng(1)
    Y = rng.poisson(np.exp(1 + X[:, :3] @ rng.normal(0, 0.4, (3, 5))))
    return (X + 1) * np.geomspace(0.2, 5, 8), Y, sets


@pytest.mark.parametrize(
    "terms",
    [
        {"loss": POISSON},
        {"loss": HUBER},
        {"loss": LOGISTIC},
        {"loss": "squares", "penalty": POSITIVE},
        {"penalty": ELASTIC},
        {"loss": POISSON, "penalty": ELASTIC},
    ],
)
@pytest.mark.parametrize("with_options", [False, True])
def test_a_path_matches_the_reference(small, counts, terms, with_options):
    X, Y, sets = counts
    y = Y > 2 if terms.get("loss") is LOGISTIC else Y if "loss" in terms else small[1]
    rng = np.random.default_rng(2)
    options = terms
    if with_options:
        options = terms | {
            "ridge": 0.05, "offset": rng.normal(0, 0.3, Y.shape), "fit_intercept": False,
            "feature_weights": [0, np.inf, 2, 1, 1, 1, 0.5, 1], "sample_weight": np.arange(60) % 3,
        }  # fmt: skip
    for fit in mrlr_cvx.solve_path(sparse.csr_array(X), y, sets, [0.3, 0.05], 0.02, **options):
        expected = mrlr_reference.solve(X, y, sets, fit.gamma, 0.02, **options)
        assert fit.converged
        assert fit.gap == np.inf
        assert fit.objective == pytest.approx(expected.objective, rel=1e-7)
        assert_allclose(fit.beta, expected.beta, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_restated_loss_gives_the_built_in_fit_in_any_units(counts, unit):
    X, Y, sets = counts
    problem = (X, unit * Y, sets, 0.3 * unit, 0.1 * unit)
    own, built_in = (mrlr_cvx.solve(*problem, loss=loss, tol=1e-8) for loss in (SQUARES, "squares"))
    assert own.converged
    assert_allclose(own.beta / unit, built_in.beta / unit, atol=1e-6)
    tops = [mrlr_cvx.gamma_max(*problem[:3], 0.0, loss=loss) for loss in (SQUARES, "squares")]
    assert tops[0] == pytest.approx(tops[1], rel=1e-8)


def test_large_counts_do_not_overflow(counts):
    X, Y, sets = counts
    few = mrlr_cvx.solve(X, Y, sets, 0.3, 0.1, loss=POISSON)
    many = mrlr_cvx.solve(X, 1e6 * Y, sets, 0.3e6, 0.1e6, loss=POISSON)
    assert_allclose(many.beta, few.beta, atol=1e-6)


def test_a_start_far_from_the_answer(counts):
    X, Y, sets = counts
    expected = mrlr_cvx.solve(X, Y, sets, 0.3, 0.1, loss=POISSON)
    wild = replace(expected, support_beta=300 * expected.support_beta)
    fit = mrlr_cvx.solve(X, Y, sets, 0.3, 0.1, loss=POISSON, warm_start=wild)
    assert_allclose(fit.beta, expected.beta, atol=1e-6)
    # With no intercept, the fit has to work off the offset through a column of ones.
    options = {"offset": np.full(Y.shape, 14.0), "feature_weights": [*[1] * 8, 0]}
    X = np.column_stack([X - X.mean(axis=0), np.ones(60)])
    fit = mrlr_cvx.solve(X, Y, sets, 0.3, 0.1, loss=POISSON, fit_intercept=False, **options)
    assert_allclose(fit.beta[:8], expected.beta, atol=1e-6)


def test_a_constraint_at_a_large_scale_and_beside_a_constant_column(counts):
    X, Y, sets = counts
    on_a_plane = Penalty(
        lambda nu, sets, gamma, lam: cp.transforms.indicator([cp.sum(nu) == gamma]),
        lambda eta, sets, gamma, lam, step: eta - eta.mean() + gamma / len(eta),
    )
    options = {"loss": "squares", "penalty": on_a_plane}
    small, large = (mrlr_cvx.solve(X, unit * Y, sets, unit, 0, **options) for unit in (1, 1e9))
    assert large.objective == pytest.approx(1e18 * small.objective)
    with pytest.raises(ValueError, match="constant column"):
        mrlr_cvx.solve(np.column_stack([X, np.ones(60)]), Y, sets, 1, 0, **options)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (
            {"loss": Loss(POISSON.expression, lambda z, y: (np.exp(z) - y) / len(y))},
            "dividing by n",
        ),
        ({"loss": Loss(POISSON.expression, lambda z, y: (np.exp(z) - y).T)}, "has shape"),
        ({"loss": Loss(lambda z, y: -cp.exp(z), POISSON.gradient)}, "not convex"),
        ({"loss": Loss(lambda z, y: -cp.log(z), lambda z, y: -1 / z)}, "not finite at z = 0"),
        (
            {"penalty": Penalty(POSITIVE.expression, lambda eta, *_: eta.clip(0))},
            "does not minimise",
        ),
        ({"penalty": ELASTIC, "set_weights": [1, 1, 1]}, "not given set_weights"),
    ],
)
def test_a_wrong_term_is_named(counts, terms, message):
    with pytest.raises(ValueError, match=message):
        mrlr_cvx.solve(*counts, 0.1, 0.1, **{"loss": "squares"} | terms)


USERS_MODULE = """
import cvxpy as cp, numba, numpy as np, mrlr_cvx

@numba.njit(cache=True)
def prox(eta, sets, gamma, lam, step):
    return eta / (1 + step * {strength})

penalty = mrlr_cvx.Penalty(lambda nu, *_: {strength} / 2 * cp.sum_squares(nu), prox)
fit = mrlr_cvx.solve([[-1.0], [1.0]], [-1.0, 1.0], [], 0, 0, loss="squares", penalty=penalty)
print(fit.beta[0, 0])
"""


def test_an_edit_to_a_numba_penalty_takes_effect_and_no_kernel_is_cached_for_it(tmp_path):
    for strength in (1.0, 3.125):
        (tmp_path / "mine.py").write_text(USERS_MODULE.format(strength=strength))
        log = subprocess.run(
            [sys.executable, tmp_path / "mine.py"], env=os.environ | {"NUMBA_DEBUG_CACHE": "1"},
            capture_output=True, text=True, check=True,
        ).stdout.splitlines()  # fmt: skip
        assert float(log[-1]) == pytest.approx(1 / (1 + strength))
    assert all(str(tmp_path) in line for line in log if "data saved" in line)


def test_kernels_refuse_a_foreign_type():
    with pytest.raises(TypeError, match=r"mrlr_cvx\.Loss or Penalty"):
        with_methods(NamedTuple("Mine", [("gamma", float)]))
