"""Sparse directions δ along which a component's residuals look like ±xᵀδ plus noise."""

import numpy as np

from mrlr_cvx.arrays import Floats

# The share of a component's variance that its split is first taken to explain.
EXPLAINED = 0.6
_SPECTRAL_SEEDS, _POWER_STEPS = 24, 8
_MIRROR_SIZES, _MIRROR_STEP = (3, 4, 6, 8, 8, 8, 8, 8), 2.0


def _contrast(residuals: Floats, responsibilities: Floats) -> Floats:
    """Weighted, centred squares of standardised residuals, clipped against outliers."""
    squares = np.minimum(residuals**2, 6.0)
    mean = np.average(squares, axis=-1, weights=responsibilities, keepdims=True)
    return np.asarray(responsibilities * (squares - mean))


def spectral_directions(
    X: Floats, residuals: Floats, responsibilities: Floats, sparsity: int
) -> Floats:
    """Sparse leading eigenvectors of M = Σᵢ contrastᵢ xᵢxᵢᵀ, best first, by truncated power steps.

    For normal rows with covariance Σ, the mean of M is proportional to ΣδδᵀΣ.
    """
    contrast = _contrast(residuals, responsibilities)
    diagonal = np.einsum("i,ij,ij->j", contrast, X, X)
    seeds = np.argsort(-diagonal)[:_SPECTRAL_SEEDS]
    V = np.zeros((X.shape[1], len(seeds)))
    V[seeds, range(len(seeds))] = 1.0
    dropped = max(0, X.shape[1] - sparsity)
    for _ in range(_POWER_STEPS):
        used = np.flatnonzero(V.any(axis=1))
        # The shift favours positive eigenvalues over negative ones of the same size.
        V = X.T @ (contrast[:, None] * (X[:, used] @ V[used])) + 0.5 * abs(diagonal.max()) * V
        np.put_along_axis(V, np.abs(V).argpartition(dropped, axis=0)[:dropped], 0.0, axis=0)
        V /= np.maximum(np.linalg.norm(V, axis=0), 1e-300)
    squares = (X @ V) ** 2
    strength = contrast @ squares / np.maximum(squares.mean(axis=0), 1e-300)
    distinct: list[int] = []
    for index in np.argsort(-strength):
        if all(abs(V[:, index] @ V[:, other]) < 0.7 for other in distinct):
            distinct.append(index)
    return V[:, distinct].T


def mirror_directions(X: Floats, residuals: Floats, responsibilities: Floats) -> Floats:
    """A direction for each of several components (rows of `residuals`), on one shared support.

    It climbs the likelihood of the split model from many single variables, keeping a few more
    variables at each step. Pooling the components finds weak effects that none shows alone.
    """
    X, n_features = X.astype(np.float32), X.shape[1]
    diagonal = np.einsum(
        "i,ij,ij->j", np.float32(_contrast(residuals, responsibilities).sum(axis=0)), X, X
    )
    seeds = np.argsort(-diagonal)[: min(max(n_features // 8, 12), 100)]
    u, r = (np.asarray(a[:, None], np.float32) for a in (residuals.clip(-6, 6), responsibilities))
    batch = max(2, min(X.shape) // (8 * len(residuals)))  # Its arrays stay smaller than X.
    found = [_climb(X, u, r, seeds[start : start + batch]) for start in range(0, len(seeds), batch)]
    return max(found, key=lambda pair: pair[0])[1].astype(np.float64)


def _climb(X: Floats, u: Floats, r: Floats, seeds: Floats) -> tuple[float, Floats]:
    """The best (log-likelihood ratio, directions). Arrays are indexed by component, then seed."""
    V, rest = np.zeros((len(u), len(seeds), X.shape[1]), np.float32), 1 - EXPLAINED
    V[:, range(len(seeds)), seeds] = 1.0
    elsewhere = 1.02 - r.sum(axis=0)  # The other components, and a little for outliers.
    for size in (*_MIRROR_SIZES, None):
        Z = V @ X.T
        spread = Z.std(axis=2, keepdims=True)
        scale = EXPLAINED**0.5 / np.where(spread > 1e-4, spread, np.inf)  # Constants have none.
        V, Z = V * scale, Z * scale
        # ½ [N(u; z, rest) + N(u; −z, rest)] / N(u; 0, 1), weighted by the responsibility
        A = np.minimum(np.abs(u * Z / rest), 60.0)
        weights = (
            r
            * np.cosh(A)
            * np.exp(-np.minimum((Z**2 + EXPLAINED * u**2) / (2 * rest), 70.0))
            / rest**0.5
        )
        ratio = weights.sum(axis=0) + elsewhere
        if size is None:
            break
        weights /= ratio
        pull = weights * (np.tanh(u * Z / rest) * u - Z)
        V += _MIRROR_STEP * (pull @ X) / (weights.sum(axis=2, keepdims=True) + 1e-9)
        lengths = np.einsum("ksj,ksj->sj", V, V)
        V *= lengths >= np.sort(lengths, axis=1)[:, [-min(size, X.shape[1])]]
    gains = np.log(ratio).sum(axis=1)
    return float(gains.max()), V[:, gains.argmax()]
