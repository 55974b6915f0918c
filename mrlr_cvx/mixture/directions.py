"""Sparse directions δ along which a component's residuals look like ±xᵀδ plus noise."""

import numpy as np

from mrlr_cvx.arrays import Floats, Indices

# The share of a component's variance that its split is first taken to explain.
EXPLAINED = 0.6
_SPECTRAL_SEEDS, _POWER_STEPS = 24, 8
_MIRROR_SIZES, _MIRROR_STEP = (3, 4, 6, 8, 8, 8, 8, 8), 2.0
_LEAST_RESPONSIBILITY = 0.03  # As a share of the largest.
_PAIRED_COLUMNS, _PAIRS_TIMES_ROWS = 200, 100_000


def _own_rows(X: Floats, residuals: Floats, responsibilities: Floats) -> list[Floats]:
    """All three in float32, without the rows that belong to other components."""
    shares = np.atleast_2d(responsibilities).sum(axis=0)
    rows = np.flatnonzero(shares >= _LEAST_RESPONSIBILITY * shares.max())
    by_row = (X.T, residuals.clip(-6, 6), responsibilities + 1e-30)
    columns, *others = (values.astype(np.float32).take(rows, axis=-1) for values in by_row)
    return [columns.T, *others]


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
    X, residuals, responsibilities = _own_rows(X, residuals, responsibilities)
    contrast = _contrast(residuals, responsibilities)
    diagonal = np.einsum("i,ij,ij->j", contrast, X, X)
    seeds = np.argsort(-diagonal)[:_SPECTRAL_SEEDS]
    V = np.zeros((X.shape[1], len(seeds)), np.float32)
    V[seeds, range(len(seeds))] = 1.0
    dropped = max(0, X.shape[1] - sparsity)
    for _ in range(_POWER_STEPS):
        used = np.flatnonzero(V.any(axis=1))
        # The shift favours positive eigenvalues over negative ones of the same size.
        V = X.T @ (contrast[:, None] * (X[:, used] @ V[used])) + 0.5 * abs(diagonal.max()) * V
        np.put_along_axis(V, np.abs(V).argpartition(dropped, axis=0)[:dropped], 0.0, axis=0)
        V /= np.maximum(np.linalg.norm(V, axis=0), 1e-30)
    squares = (X @ V) ** 2
    strength = contrast @ squares / np.maximum(squares.mean(axis=0), 1e-30)
    distinct: list[int] = []
    for index in np.argsort(-strength):
        if all(abs(V[:, index] @ V[:, other]) < 0.7 for other in distinct):
            distinct.append(index)
    return V[:, distinct].T.astype(np.float64)


def mirror_directions(X: Floats, residuals: Floats, responsibilities: Floats) -> Floats:
    """A direction for each of several components (rows of `residuals`), on one shared support.

    It climbs the likelihood of the split model from many pairs of variables, keeping a few more
    variables at each step. Pooling the components finds weak effects that none shows alone.
    """
    # With more rows or more components the right pairs stand out more, and each climb costs more.
    n_pairs = 2 * np.clip(_PAIRS_TIMES_ROWS // len(X), 24, 400) // max(len(residuals), 2)
    X, residuals, responsibilities = _own_rows(X, residuals, responsibilities)
    pairs, signs = _promising_pairs(X, _contrast(residuals, responsibilities), max(n_pairs, 1))
    u, r = residuals[:, None], responsibilities[:, None]
    batch = max(2, min(X.shape) // (6 * len(residuals)))  # Its arrays stay smaller than X.
    found = [
        _climb(X, u, r, pairs[start : start + batch], signs[:, start : start + batch])
        for start in range(0, len(pairs), batch)
    ]
    return max(found, key=lambda pair: pair[0])[1].astype(np.float64)


def _promising_pairs(X: Floats, contrast: Floats, count: int) -> tuple[Indices, Floats]:
    """The pairs (j, k), and each component's sign s, with the largest sum of δᵀMδ at eⱼ + s eₖ."""
    diagonal = np.einsum("i,ij,ij->j", contrast.sum(axis=0), X, X)
    columns = np.argsort(-diagonal)[:_PAIRED_COLUMNS]
    kept = X[:, columns]
    M = np.array([kept.T @ (row[:, None] * kept) for row in contrast])
    j, k = np.triu_indices(len(columns), min(1, len(columns) - 1))
    strength = diagonal[columns[j]] + diagonal[columns[k]] + 2 * np.abs(M[:, j, k]).sum(axis=0)
    best = np.argsort(-strength)[:count]
    j, k = j[best], k[best]
    return np.column_stack([columns[j], columns[k]]), np.where(M[:, j, k] < 0, -1.0, 1.0)


def _climb(X: Floats, u: Floats, r: Floats, pairs: Indices, signs: Floats) -> tuple[float, Floats]:
    """The best (log-likelihood ratio, directions). Arrays are indexed by component, then pair."""
    V, rest = np.zeros((len(u), len(pairs), X.shape[1]), np.float32), 1 - EXPLAINED
    V[:, range(len(pairs)), pairs[:, 0]] = 1.0
    V[:, range(len(pairs)), pairs[:, 1]] = signs
    elsewhere = 1.02 - r.sum(axis=0)  # The other components, and a little for outliers.
    for size in (*_MIRROR_SIZES, None):
        Z = V @ X.T
        spread = Z.std(axis=2, keepdims=True)
        scale = EXPLAINED**0.5 / np.where(spread > 1e-4, spread, np.inf)  # Constants have none.
        V, Z = V * scale, Z * scale
        # ½ [N(u; z, rest) + N(u; −z, rest)] / N(u; 0, 1), weighted by the responsibility
        slopes = u / rest * Z
        A = np.minimum(np.abs(slopes), 60.0)
        B = np.minimum((Z**2 + EXPLAINED * u**2) / (2 * rest), 70.0)
        odds = np.exp(-2.0 * np.minimum(A, 10.0))  # Of the other side. cosh and tanh are slow.
        weights = r / (2 * rest**0.5) * np.exp(A - B) * (1.0 + odds)
        ratio = weights.sum(axis=0) + elsewhere
        if size is None:
            break
        weights /= ratio
        pull = weights * (np.copysign((1.0 - odds) / (1.0 + odds), slopes) * u - Z)
        V += _MIRROR_STEP * (pull @ X) / (weights.sum(axis=2, keepdims=True) + 1e-9)
        lengths = np.einsum("ksj,ksj->sj", V, V)
        V *= lengths >= np.sort(lengths, axis=1)[:, [-min(size, X.shape[1])]]
    gains = np.log(ratio).sum(axis=1)
    return float(gains.max()), V[:, gains.argmax()]
