"""Time each public function and estimator, with its defaults, on a small and a large input."""

import contextlib

import mrlr_reference
import numpy as np
from threadpoolctl import threadpool_limits
from timing import print_table, seconds

import mrlr_cvx
from mrlr_cvx import mixture, verify
from mrlr_cvx.mixture.simulation import Design


def time_entries(n_rows, n_features, n_cases, repeats):
    drawn = mrlr_cvx.simulate(3, n_features, nested=True, n_train=n_rows, n_test=0, random_state=5)
    X, y, sets = drawn.train.X, drawn.train.y, drawn.sets
    fit = mrlr_cvx.solve(X, y, sets, 0.01, 0.004)
    gammas = mrlr_cvx.gamma_max(X, y, sets, 0.004) * np.geomspace(1, 0.01, 40)
    model = mrlr_cvx.MultiresolutionClassifier(sets).fit(X, y)
    search = mrlr_cvx.MultiresolutionClassifierCV(sets, verbose=False)
    mixed = mixture.simulate(Design(max(n_rows // 2, 800), n_features // 2), 5)
    nested = mrlr_cvx.NestedMixtureRegression(verbose=False)
    calls = {
        "prox (n rows)": lambda: mrlr_cvx.prox(X[:, :12], sets, 0.5, 0.5),
        "gamma_max": lambda: mrlr_cvx.gamma_max(X, y, sets, 0.004),
        "solve": lambda: mrlr_cvx.solve(X, y, sets, 0.01, 0.004),
        "solve_path": lambda: mrlr_cvx.solve_path(X, y, sets, gammas, 0.004),
        "certify": lambda: mrlr_reference.certify(X, y, sets, 0.01, 0.004, fit.beta, fit.intercept),
        "MultiresolutionClassifier": lambda: model.fit(X, y),
        "predict_proba": lambda: model.predict_proba(X),
        "MultiresolutionClassifierCV": lambda: search.fit(X, y),
        "NestedMixtureRegression": lambda: nested.fit(mixed.X, mixed.y),
        "check_prox": lambda: verify.check_prox(mrlr_cvx.prox, n_cases=n_cases),
        "check_solver": lambda: verify.check_solver(mrlr_cvx.solve, n_cases=n_cases),
        "check_m_step": lambda: verify.check_m_step(mixture.m_step, n_cases=n_cases),
    }
    return {name: seconds(call, repeats=repeats) for name, call in calls.items()}


def time_refusals():
    """Input far past each limit."""
    X, y = np.random.default_rng(0).normal(size=(100_000, 200)), np.arange(100_000)
    pairs = [[a, b] for a in range(1000) for b in range(a)]
    estimator = mrlr_cvx.MultiresolutionClassifier
    calls = {
        "too large for the reference": lambda: mrlr_reference.solve(X, y % 10, [], 0.1, 0.0),
        "too many classes": lambda: mrlr_cvx.solve(X, y, [], 0.1, 0.0),
        "too many classes, estimator": lambda: estimator().fit(X, y // 10),
        "too many sets": lambda: mrlr_cvx.solve(X, y % 1000, pairs, 0.1, 0.1),
        "too many sets, estimator": lambda: estimator(pairs).fit(X, y % 1000),
    }

    def refuse(call):
        with contextlib.suppress(ValueError):
            call()
            raise AssertionError("The input was accepted.")

    return {name: seconds(refuse, call) for name, call in calls.items()}


if __name__ == "__main__":
    threadpool_limits(1)
    print_table(time_entries(300, 60, 20, repeats=2), time_entries(10_000, 1000, 500, repeats=1))
    print_table(time_refusals())
