"""How time grows with the number of classes, and memory with the number of crossing sets."""

import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits
from timing import seconds

import mrlr_cvx

SEED = 2027


def many_classes(n_classes, kind, n_rows=10_000, n_features=100):
    """Ten features tell ten coarse groups apart, or with "fine", every class from every other."""
    rng = np.random.default_rng(SEED)
    y, X = rng.permutation(n_rows) % n_classes, rng.normal(size=(n_rows, n_features))
    X[:, :10] += rng.normal(size=(n_classes, 10))[y if kind == "fine" else y % 10]
    return X, y, [list(range(first, n_classes, 10)) for first in range(10)]


def classes():
    for kind in ("coarse", "fine"):
        for n_classes in (20, 200, 2000):
            X, y, sets = many_classes(n_classes, kind)
            gamma = 0.5 * mrlr_cvx.gamma_max(X, y, sets, 0.0)
            model = mrlr_cvx.MultiresolutionClassifier(sets, gamma, gamma / 10)
            model.fit(X, y)  # Loads the compiled kernels.
            taken = seconds(model.fit, X, y)
            print(f"{kind}, K = {n_classes}: {taken:.3f} s, {model.support_.sum()} features")


def crossing_sets(n_sets=5000, n_classes=100, n_rows=500, n_features=20_000):
    rng = np.random.default_rng(SEED)
    y, X = np.arange(n_rows) % n_classes, rng.normal(size=(n_rows, n_features))
    X[:, :10] += 3 * rng.normal(size=(n_classes, 10))[y]
    X /= X.std(axis=0)
    sets = {tuple(np.sort(rng.choice(n_classes, 4, replace=False))) for _ in range(n_sets)}
    sets, lam = [list(members) for members in sets], 1e-5
    top = mrlr_cvx.gamma_max(X, y, sets, lam)
    for share in (1.0, 0.7, 0.5):
        tracemalloc.start()
        fit = mrlr_cvx.solve(X, y, sets, share * top, lam)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{len(fit.support)} features: {peak / 1e6:.0f} MB, for X of {X.nbytes / 1e6:.0f} MB")


if __name__ == "__main__":
    threadpool_limits(1)
    classes()
    crossing_sets()
