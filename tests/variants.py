"""Random problems with every option, and their objective restated in the plainest cvxpy."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

SETS = {
    1: [[], [[0]]],
    2: [[[0, 1]]],
    3: [[[0, 1]], [[0, 1], [1, 2]], [[0, 1, 2], [1, 2]]],
    5: [[[0, 1], [2, 3, 4]], [[0, 1, 2, 3], [0, 1], [2, 3]], [[0, 1, 2], [2, 3], [1, 3]]],
}
FEATURES = ("ridge", "ridge alone", "offset", "no intercept", "weights by feature", "forced ties")


@dataclass
class Variant:
    args: tuple
    options: dict

    @property
    def shape(self):
        X, y = self.args[:2]
        return X.shape[1], y.shape[1] if y.ndim == 2 else y.max() + 1


def variant(seed, loss, feature=None):
    """A problem that has a duality gap. It has `feature`, and each of the others sometimes."""
    rng = np.random.default_rng(seed)
    has = {name: name == feature or rng.random() < 0.3 for name in FEATURES}
    K = rng.choice([3, 5, 2, 1] if loss == "squares" else [3, 5, 2])
    n, p = K + rng.integers(2, 15), rng.integers(1, 9)
    sets = SETS[K][rng.integers(len(SETS[K]))]
    X = (rng.normal(size=(n, p)) + rng.normal(size=p)) * rng.choice([0.2, 1, 5], p)
    if rng.random() < 0.2:
        X[:, 0] = 1.5  # It matters only if there is no intercept.
    y = X @ rng.normal(size=(p, K)) / 2 + rng.gumbel(size=(n, K)) + rng.normal(size=K)
    if loss == "multinomial":
        y = np.concatenate([np.arange(K), y.argmax(axis=1)[K:]])
    gamma, lam = rng.choice([0.02, 0.1, 0.4]), rng.choice([0.0, 0.02, 0.2])
    options = {
        "loss": loss,
        "fit_intercept": not has["no intercept"],
        "feature_weights": rng.choice([1, 1, 0.5, 2, np.inf], p),
        "sample_weight": np.append(rng.uniform(0.5, 2, n - 1), rng.choice([0, 1])),
        "set_weights": rng.choice([0, 1, 2.5], (p, len(sets))[not has["weights by feature"] :]),
    }
    if has["ridge"] or has["ridge alone"]:
        options["ridge"] = rng.choice([0.01, 0.3])
    if has["ridge alone"]:
        options["feature_weights"][rng.integers(p)] = 0
        gamma *= rng.integers(2)
    if has["offset"]:
        options["offset"] = rng.normal(size=(n, K)) + 2 * rng.normal(size=K)
    if has["forced ties"]:
        options["set_weights"][rng.random(options["set_weights"].shape) < 0.6] = np.inf
    return Variant((X, y, sets, gamma, lam), options)


def plain_minimum(case):
    """It shares no code with the reference."""
    (X, y, sets, gamma, lam), options, (p, K) = case.args, case.options, case.shape
    beta, intercept = cp.Variable((p, K)), cp.Variable((1, K))
    Z = X @ beta + np.ones((len(X), 1)) @ intercept + options.get("offset", 0)
    if options["loss"] == "squares":
        losses = cp.sum(cp.square(y - Z), axis=1) / 2
    else:
        losses = cp.log_sum_exp(Z, axis=1) - Z[np.arange(len(y)), y]
    F = losses @ options["sample_weight"] / options["sample_weight"].sum()
    F += options.get("ridge", 0) / 2 * cp.sum_squares(beta)
    constraints = [] if options["fit_intercept"] else [intercept == 0]
    set_weights = np.broadcast_to(options["set_weights"], (p, len(sets)))
    for row, v, weights in zip(beta, options["feature_weights"], set_weights, strict=True):
        if v == np.inf:
            constraints.append(row == 0)
            continue
        F += v * gamma * cp.norm(row) if v * gamma else 0
        for A, w in zip(sets, weights, strict=True):
            if w == np.inf:
                constraints.append(row[A] == row[A[0]])
            elif v * lam * w:
                F += v * lam * w * cp.norm(row[A] - cp.mean(row[A]))
    return cp.Problem(cp.Minimize(F), constraints).solve(solver=cp.CLARABEL)
