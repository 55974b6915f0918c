"""Time each public entry, with its defaults, on a small and a large input."""

import os
import subprocess
import sys
import tempfile

import mrlr_reference
from threadpoolctl import threadpool_limits
from timing import seconds

import mrlr_cvx
from mrlr_cvx import mixture, verify
from mrlr_cvx.mixture.simulation import Design
from mrlr_cvx.multinomial.problem import Problem

FIRST_FIT = """
import numpy as np, mrlr_cvx
X = np.random.default_rng(0).normal(size=(100, 20))
mrlr_cvx.MultiresolutionClassifier({"a": [0, 1]}).fit(X, np.arange(100) % 4)
"""


def in_this_process(n_rows, n_features, repeats):
    drawn = mrlr_cvx.simulate(3, n_features, nested=True, n_train=n_rows, n_test=0, random_state=5)
    X, y, sets = drawn.train.X, drawn.train.y, drawn.sets
    fit = mrlr_cvx.solve(X, y, sets, 0.01, 0.004)
    model = mrlr_cvx.MultiresolutionClassifier(sets).fit(X, y)
    mixed = mixture.simulate(Design(max(n_rows // 2, 800), n_features // 2), 5)
    calls = {
        "prox (n rows)": (mrlr_cvx.prox, X[:, :12], sets, 0.5, 0.5),
        "checking and converting X": (Problem, X, y, sets),
        "solve": (mrlr_cvx.solve, X, y, sets, 0.01, 0.004),
        "certify": (mrlr_reference.certify, X, y, sets, 0.01, 0.004, fit.beta, fit.intercept),
        "MultiresolutionClassifier": (model.fit, X, y),
        "predict_proba": (model.predict_proba, X),
        "MultiresolutionClassifierCV": (
            mrlr_cvx.MultiresolutionClassifierCV(sets, verbose=False).fit,
            X,
            y,
        ),
        "NestedMixtureRegression": (
            mrlr_cvx.NestedMixtureRegression(verbose=False).fit,
            mixed.X,
            mixed.y,
        ),
    }
    return {name: seconds(*call, repeats=repeats) for name, call in calls.items()}


def in_a_new_process(*arguments, **environment):
    options = {"env": os.environ | environment, "check": True, "capture_output": True}
    return seconds(subprocess.run, [sys.executable, *arguments], **options)


if __name__ == "__main__":
    threadpool_limits(1)
    small, large = in_this_process(300, 60, 2), in_this_process(10_000, 1000, 1)
    for name in small:
        print(f"| {name} | {small[name]:.2g} | {large[name]:.2g} |")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        once = {
            "import": in_a_new_process("-c", "from mrlr_cvx import solve"),
            "first fit, compiling": in_a_new_process("-c", FIRST_FIT, NUMBA_CACHE_DIR=first),
            "first fit, cached": in_a_new_process("-c", FIRST_FIT, NUMBA_CACHE_DIR=first),
            "demo, compiling": in_a_new_process("-m", "mrlr_cvx", "demo", NUMBA_CACHE_DIR=second),
            "check_prox": seconds(verify.check_prox, mrlr_cvx.prox),
            "check_solver": seconds(verify.check_solver, mrlr_cvx.solve),
        }
    print(*(f"| {name} | {taken:.1f} |" for name, taken in once.items()), sep="\n")
