"""On a large X, the certificate works out only the features that a bound leaves in doubt."""

import mrlr_reference
import numpy as np
import pytest

import mrlr_cvx
from mrlr_cvx.design.selection import Selection
from mrlr_cvx.problems import make_problem
from mrlr_cvx.solver import slopes
from mrlr_cvx.solver.certificate import Certifier

SETS = [[0, 1, 2], [2, 3]]


@pytest.fixture(autouse=True)
def _every_problem_is_large(monkeypatch):
    monkeypatch.setattr(slopes, "_LEAST_WORK", 0)


def instance(seed, loss):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, (400, 300)) + rng.normal(size=(400, 1))
    Y = X[:, :8] @ rng.normal(size=(8, 5)) + 2 * rng.gumbel(size=(400, 5))
    options = {
        "loss": loss,
        "sample_weight": rng.uniform(1, 1 + seed, 400),
        "feature_weights": np.append(rng.uniform(0.7, 1.5, 299), np.inf),
        "ridge": 0.01 * (seed == 2),
    }
    return X, Y if loss == "squares" else Y.argmax(axis=1), options


@pytest.mark.parametrize("loss", ["multinomial", "squares"])
@pytest.mark.parametrize("seed", range(3))
def test_a_path_skips_features_and_has_the_references_certificates(seed, loss, monkeypatch):
    X, y, options = instance(seed, loss)
    gammas = mrlr_cvx.gamma_max(X, y, SETS, 0.01, **options) * np.geomspace(1, 0.15, 30)
    widths, correlate = [], Selection.correlate

    def counted(self, writers):
        widths.append(len(found := correlate(self, writers)) - 1)
        return found

    monkeypatch.setattr(Selection, "correlate", counted)
    fits = mrlr_cvx.solve_path(X, y, SETS, gammas, 0.01, tol=1e-3, **options)
    assert widths.count(300) < 20
    for fit in fits[1::2]:
        proof = mrlr_reference.certify(
            X, y, SETS, fit.gamma, 0.01, fit.beta, fit.intercept, **options
        )
        assert proof.gap <= fit.gap + 1e-6 < 1.1e-3
        assert fit.kkt_residual == pytest.approx(proof.kkt_residual, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_an_estimate_is_never_further_off_than_its_bound(seed):
    X, y, options = instance(seed, "multinomial")
    problem, rng = make_problem(X, y, SETS, **options), np.random.default_rng(seed)
    design, past = problem.design, slopes._Past(problem.design)
    rows, shares = rng.normal(0, 0.3, (9, 5)), []
    for step in range(12):
        rows[step % 8] *= 1.2  # The change in R is then close to one column of X.
        design.predict(np.arange(8), rows, z := design.blocks.zeros(5))
        evaluation = problem.loss.evaluate(z)
        exact = slopes.Slopes(problem).within(0.0, evaluation, np.arange(8), 0.0)
        if estimate := past.estimate(evaluation.residuals):
            errors = np.linalg.norm(estimate.rows - exact.rows, axis=1)
            shares.append(errors.max() / estimate.error)
        past.keep(exact)
    assert len(shares) == 10
    assert 0.2 < max(shares) <= 1.0


def test_a_feature_that_was_clear_is_found_once_it_fails():
    X, y, options = instance(0, "multinomial")
    gammas = mrlr_cvx.gamma_max(X, y, SETS, 0.0, **options) * np.array([0.32, 0.31, 0.3])
    problem = make_problem(X, y, SETS, **options)
    certifier = Certifier(problem)
    for fit in mrlr_cvx.solve_path(X, y, SETS, gammas, 0.0, **options):
        point = problem.tidied(problem.to_point(fit.beta, fit.intercept))
        certifier.certify(point, fit.gamma, 1e-3)
    point.rows[np.linalg.norm(point.rows[:-1], axis=1).argmin()] = 0.0
    found, fresh = (
        each.certify(point, gammas[-1], 1e-3) for each in (certifier, Certifier(problem))
    )
    assert found.gap == pytest.approx(fresh.gap, rel=1e-3)
    assert np.array_equal(found.movers, fresh.movers)
    assert len(found.movers) > len(found.point.features)
