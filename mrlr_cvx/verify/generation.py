"""The numbers in a case: data with a signal, and penalties that give the answer some structure."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from mrlr_reference.dual import centred, norms, remainder

from mrlr_cvx.arrays import Floats
from mrlr_cvx.verify.cases import SolveCase

Response = Literal["classes", "real", "counts", "binary"]
RESPONSES: tuple[Response, ...] = ("classes", "real", "counts", "binary")
EXTRAS = ("ridge", "offset", "fit_intercept", "forced_ties")


def data(
    rng: np.random.Generator, shape: tuple[int, int, int], response: Response, min_class_size: int
) -> tuple[Floats, Any]:
    """X and y. The first rows name each class in turn, so every intercept has a best value."""
    n, p, K = shape
    signal = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    X = np.round(signal * rng.choice([0.5, 1.0, 2.0], p) + rng.normal(size=p), 1)
    z, first = signal @ rng.normal(size=(p, K)), np.tile(np.arange(K), min_class_size)
    if response == "classes":
        return X, np.append(first, (z + rng.gumbel(size=z.shape)).argmax(axis=1)[len(first) :])
    z /= np.sqrt(p)
    if response == "real":
        Y = np.round(z + rng.normal(size=K) + rng.normal(0.0, 0.5, z.shape), 1)
    elif response == "counts":
        Y = rng.poisson(np.exp(np.minimum(z / 2 + 0.5, 3.0))).astype(np.float64)
    else:
        Y = (rng.logistic(size=z.shape) < 2 * z).astype(np.float64)
    Y[: len(first)] = np.eye(K)[first]
    return X, Y


def as_matrix(y: Any) -> Floats:
    return np.asarray(y if y.ndim == 2 else np.eye(y.max() + 1)[y])


def inseparable(X: Floats, y: Any) -> tuple[Floats, Any]:
    """Rows that span the others, repeated in every class, leave no direction that separates."""
    K = as_matrix(y).shape[1]
    corners = np.vstack([np.zeros(X.shape[1]), np.eye(X.shape[1])])
    classes = np.tile(np.arange(K), len(corners))
    more = classes if y.ndim == 1 else np.eye(K)[classes]
    return np.vstack([X, np.repeat(corners, K, axis=0)]), np.concatenate([y, more])


def null_gradient(X: Floats, y: Any) -> Floats:
    """Xᵀ(mean − Y) / n, the gradient at beta = 0 of any loss with a canonical link."""
    Y = as_matrix(y)
    return np.asarray(X.T @ (Y.mean(axis=0) - Y) / len(Y))


def with_suppressor(X: Floats, y: Any, rng: np.random.Generator) -> Floats:
    """Replace the weakest column by the noise in the strongest. Alone it says nothing about y, so
    any screening drops it, but the model needs it to cancel that noise."""
    scores, X = norms(null_gradient(X, y)), X.copy()
    noise = X[:, scores.argmax()] + rng.normal(size=len(X))
    Y = np.column_stack([as_matrix(y), np.ones(len(X))])
    X[:, scores.argmin()] = np.round(noise - Y @ np.linalg.lstsq(Y, noise)[0], 1)
    return X


def fusing_strength(
    rows: Floats, sets: list[list[int]], choices: Floats, set_weights: Floats | None = None
) -> tuple[float, float]:
    """A small λ whose fusion prox leaves the longest row fused in a proper set, and its length.

    If the rows are gradients, that row is the first to enter as γ falls from that length.
    """
    weights = np.ones(len(sets)) if set_weights is None else set_weights
    proper = [members for members in sets if 1 < len(members) < rows.shape[1]]
    size = max(float(norms(rows).max()), 0.05)
    for lam in choices.tolist():
        rest = remainder(rows, sets, weights, np.full(len(rows), lam), max_sweeps=8)
        longest = rest[[norms(rest).argmax()]]
        length = float(norms(longest)[0])
        is_fused = any(norms(centred(longest[:, A]))[0] < 1e-3 * length for A in proper)
        if is_fused and length > size / 20:
            return 1.5 * lam, length  # With a margin, as the gradient moves during a fit.
    return float(choices[0]), size


def with_forced_ties(weights: Floats, rows: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """The set weights with at least one made inf: alike in all rows, or row by row."""
    shape = weights.shape if rng.random() < 0.3 else (*rows, len(weights))
    chance = rng.random(shape)
    is_forced = chance <= max(0.3, chance.min())
    return np.where(is_forced, np.inf, weights * rng.choice([0.5, 1.0, 2.0], shape))


def with_extras(case: SolveCase, names: Collection[str], rng: np.random.Generator) -> SolveCase:
    if "ridge" in names:
        case = replace(case, ridge=float(rng.choice([0.01, 0.1, 1.0])))
    if "offset" in names:
        case = replace(case, offset=np.round(rng.normal(size=(len(case.y), case.n_classes)), 1))
    if "fit_intercept" in names:
        case = replace(case, fit_intercept=False)
    if "forced_ties" in names:
        weights = np.ones(len(case.sets)) if case.set_weights is None else case.set_weights
        weights = with_forced_ties(weights, case.X.shape[1:], rng)
        case = replace(case, set_weights=weights, lam=case.lam * float(rng.random() < 0.7))
    return case
