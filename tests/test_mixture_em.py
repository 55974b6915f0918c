"""The M-step, its prox and the EM loop, against the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mrlr_reference import mixture as reference
from numpy.testing import assert_allclose

from mrlr_cvx import mixture
from mrlr_cvx.mixture.em import EM, Setting
from mrlr_cvx.mixture.layout import layout_of
from mrlr_cvx.mixture.noise import Noise
from mrlr_cvx.mixture.penalty import Penalty
from mrlr_cvx.mixture.proof import certify
from mrlr_cvx.mixture.state import State
from mrlr_cvx.mixture.step import Data
from mrlr_cvx.mixture.variables import Variables
from mrlr_cvx.verify import m_step_cases

fewer = settings(max_examples=settings().max_examples // 3)
FLOOR = 0.02


@given(m_step_cases())
def test_the_m_step_matches_the_reference(case):
    fit = mixture.m_step(*case.args, **case.kwargs)
    proof = reference.certify_m_step(*case.args, fit.tiers, fit.intercept, **case.kwargs)
    assert proof.objective == pytest.approx(reference.m_step(*case.args, **case.kwargs).objective)
    assert proof.kkt_residual <= 1e-7


@given(st.integers(1, 3), st.integers(1, 5), st.integers(0, 10**6), st.booleans())
def test_the_mdsp_prox_matches_the_reference(n_groups, n_subgroups, seed, whole_numbers):
    rng = np.random.default_rng(seed)
    eta = rng.normal(0, 2, (4, n_groups + 2 * n_subgroups))
    arguments = (
        np.round(eta) if whole_numbers else eta,
        (n_groups, n_subgroups),
        rng.choice([0, 0.5, 2], (4, 2)),
    )
    ties = {
        "parents": rng.integers(n_groups, size=n_subgroups),
        "tie_weights": rng.choice([0, 0.25, 0.5, 1, 3], (4, n_subgroups)),
    }
    nu = mixture.prox(*arguments, **ties)
    assert_allclose(nu, reference.prox(*arguments, **ties), atol=1e-6)
    gaps = np.abs(nu[:, ties["parents"]] - nu[:, n_groups : n_groups + n_subgroups])
    assert not ((gaps > 1e-14) & (gaps < 1e-6)).any()


@st.composite
def runs(draw):
    """A setting, a random state and a penalty."""
    counts = draw(st.sampled_from([(2,), (1, 2), (2, 3), (1, 2, 3)]))
    layout = layout_of(counts, len(counts) > 1 or draw(st.booleans()))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    X = rng.normal(size=(60, draw(st.sampled_from([1, 3, 6]))))
    y = rng.choice([-1, 1], 60) * X[:, 0] + 0.3 * rng.normal(size=60)
    p, regression_of = X.shape[1], np.arange(layout.n_total)
    noises = tuple(
        Noise(draw(st.sampled_from([np.inf, 3.0])), draw(st.sampled_from([0.0, 0.025])), pooled)
        for pooled in draw(st.lists(st.booleans(), min_size=len(counts), max_size=len(counts)))
    )
    if not noises[-1].pooled and draw(st.booleans()):
        regression_of[-1] -= 1
    variances = rng.uniform(0.3, 1.0, layout.n_total)
    for own, noise in zip(layout.levels, noises, strict=True):
        variances[own] = variances[own.start] if noise.pooled else variances[own]
    state = State(
        layout,
        rng.normal(0, 0.5, (p, layout.n_columns)),
        rng.normal(0, 0.3, layout.n_total),
        np.concatenate([rng.dirichlet(np.full(count, 9.0)) for count in counts]),
        variances,
        noises,
        regression_of,
    ).with_equal_twins()
    variable_of = np.array([0, 1, 1, 2, 2, 2][:p]) if draw(st.booleans()) else np.arange(p)
    variables = Variables(variable_of, variable_of == draw(st.sampled_from([-1, 1])))
    lams = tuple(draw(st.sampled_from([0.02, 0.1, 0.3])) for _ in counts)
    tie_lam = draw(st.sampled_from([0.0, 0.05, 0.3])) if len(counts) == 2 else 0.0
    shape, concavity = draw(
        st.sampled_from([("mcp", 3), ("mcp", 0.5), ("scad", 3.7), ("lasso", 0)])
    )
    penalty = Penalty(layout, variables, shape, concavity, lams, tie_lam)
    return Setting(Data(X, y, variables), FLOOR), state, penalty


def judged(setting, em):
    return certify(setting.data.X, setting.data.y, em.state, em.penalty, FLOOR)


@fewer
@given(runs())
def test_no_em_step_makes_the_objective_worse(run):
    em = EM(*run)
    objectives = [judged(run[0], em).objective]
    for _ in range(8):
        em.step()
        proof = judged(run[0], em)
        assert em.objective == pytest.approx(proof.objective, abs=1e-11)
        assert em.stationarity() == pytest.approx(proof.residual, abs=1e-9)
        objectives.append(proof.objective)
    assert np.diff(objectives).min() >= -1e-12


@fewer
@given(runs())
def test_em_ends_at_a_stationary_point(run):
    em = EM(*run)
    em.converge(1e-6, 20_000)
    assert judged(run[0], em).residual <= 1e-6


@fewer
@given(runs())
def test_relabelling_components_changes_nothing(run):
    setting, state, penalty = run
    order = np.concatenate(
        [np.arange(level.start, level.stop)[::-1] for level in state.layout.levels]
    )
    plain, relabelled = EM(*run), EM(setting, state.reordered(order), penalty)
    for _ in range(3):
        plain.step(1e-10)
        relabelled.step(1e-10)
    assert relabelled.objective == pytest.approx(plain.objective, abs=1e-7)
    expected = plain.posterior.responsibilities[order]
    assert_allclose(relabelled.posterior.responsibilities, expected, atol=1e-6)


def test_a_step_moves_a_variable_into_one_tier():
    """Where MCP is flat no gradient does that, and the variable would pay both penalties."""
    rng, layout = np.random.default_rng(0), layout_of((1, 2))
    X = rng.normal(size=(100, 1))
    y = X[:, 0] * rng.choice([2.0, 4.0], 100) + 0.3 * rng.normal(size=100)
    coef, shares = np.array([[3.0, 1.0, 2.0, 1.0, 2.0]]), np.array([1, 0.5, 0.5])
    state = State(layout, coef, np.zeros(3), shares, np.ones(3), (Noise(),) * 2, np.arange(3))
    em = EM(
        Setting(Data(X, y), FLOOR),
        state,
        Penalty(layout, Variables.plain(1), "mcp", 1.0, (0.1, 0.1)),
    )
    em.step()
    assert [tier.any() for tier in layout.tiers(em.state.coef)] == [True, False]
