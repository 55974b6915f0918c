"""Simulated data with no groups, of the kinds that a mixture can mistake for groups."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mrlr_cvx.arrays import Floats
from mrlr_cvx.messages import suggestion
from mrlr_cvx.random_rows import autoregressive_rows

_Response = Callable[[np.random.Generator, Floats, Floats], Floats]


def _gaussian(rng: np.random.Generator, X: Floats, mean: Floats) -> Floats:
    return rng.normal(mean)


def _wild(rng: np.random.Generator, X: Floats, mean: Floats) -> Floats:
    y = rng.normal(mean)
    rows = rng.choice(len(y), max(len(y) // 100, 1), replace=False)
    y[rows] += rng.choice([-1, 1], len(rows)) * 10 ** rng.uniform(1, 3, len(rows))
    return y


def _clipped(low: float, high: float) -> _Response:
    """Between these quantiles."""

    def response(rng: np.random.Generator, X: Floats, mean: Floats) -> Floats:
        y = rng.normal(mean)
        return np.asarray(y.clip(*np.quantile(y, [low, high])))

    return response


KINDS: dict[str, _Response] = {
    "gaussian": _gaussian,
    "t3": lambda rng, X, mean: mean + rng.standard_t(3, len(X)),
    "laplace": lambda rng, X, mean: rng.laplace(mean),
    "skewed": lambda rng, X, mean: mean + rng.exponential(size=len(X)),
    "sd-exp-x": lambda rng, X, mean: rng.normal(mean, np.exp(0.5 * X[:, 0])),
    "sd-abs-x": lambda rng, X, mean: rng.normal(mean, 0.2 + np.abs(X[:, -1])),
    "sd-abs-mean": lambda rng, X, mean: rng.normal(mean, 0.3 + 0.4 * np.abs(mean)),
    "two-sds": lambda rng, X, mean: rng.normal(mean, rng.choice([0.4, 2.0], len(X))),
    "wild": _wild,
    "rounded": lambda rng, X, mean: np.round(rng.normal(mean) / 2),
    "thrice": _gaussian,
    "ceiling": _clipped(0.0, 0.8),
    "floor": _clipped(0.5, 1.0),
    "both-limits": _clipped(0.15, 0.85),
    "rating": lambda rng, X, mean: np.round(rng.normal(mean)).clip(-2, 2),
    "square": lambda rng, X, mean: rng.normal(mean + X[:, 0] ** 2, 0.5),
    "wave": lambda rng, X, mean: rng.normal(mean + 2 * np.sin(2 * X[:, 0]), 0.5),
    "product": lambda rng, X, mean: rng.normal(mean + 2 * X[:, 0] * X[:, 1], 0.5),
    "saturating": lambda rng, X, mean: rng.normal(3 * np.tanh(mean), 0.3),
    "exponential": lambda rng, X, mean: rng.normal(np.exp(mean / 2), 0.3),
}


class OneRegression(NamedTuple):
    X: Floats
    y: Floats
    coef: Floats


def simulate_one_regression(
    kind: str,
    n_rows: int = 400,
    n_features: int = 40,
    n_effects: int = 4,
    random_state: int | np.random.Generator | None = None,
) -> OneRegression:
    """The first `n_effects` variables have effects ±1. "thrice" repeats each of the rows."""
    if kind not in KINDS:
        raise ValueError(f"There is no kind {kind!r}. {suggestion(kind, KINDS)}")
    rng = np.random.default_rng(random_state)
    X, coef = autoregressive_rows(n_rows, n_features, 0.3, rng), np.zeros(n_features)
    coef[:n_effects] = rng.choice([-1.0, 1.0], n_effects)
    y, copies = KINDS[kind](rng, X, X @ coef), 3 if kind == "thrice" else 1
    return OneRegression(np.repeat(X, copies, axis=0), np.repeat(y, copies), coef)
