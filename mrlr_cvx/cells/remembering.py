"""Measuring what a model remembers of its reference."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from mrlr_cvx.arrays import Floats, Indices
from mrlr_cvx.averages import class_means, class_means_and_variances
from mrlr_cvx.cells.moments import Moments, class_weights
from mrlr_cvx.cells.novelty import Space
from mrlr_cvx.cells.reader import Memory
from mrlr_cvx.cells.transfer import Scorer

_N_KEPT, _N_FACTORS, _MOST_CELLS = 5000, 20, 3000


def remember(X: Any, classes: Indices, selected: Indices, fit: Scorer, is_log: bool) -> Memory:
    """X has the prepared values of the cells whose class is known."""
    moments = measure(X, classes, selected, with_others=is_log)
    read = moments.only(moments.worth_reading(np.ones(X.shape[1], dtype=bool), len(selected)))
    used = X[:, selected]
    usual = Space(read, is_log).usual(X[:, read.genes], fit(used).argmax(axis=1))
    return Memory(moments, usual, class_means(used != 0, classes))


def some_of_each(classes: Indices, most: int) -> Indices:
    """About that many evenly spaced rows at most, class by class. A small one keeps more."""
    shares = class_weights(np.bincount(classes))
    rows = [np.flatnonzero(classes == k) for k in range(len(shares))]
    strides = [
        1 + int(len(each) / (most * share + 1)) for each, share in zip(rows, shares, strict=True)
    ]
    return np.concatenate([each[::stride] for each, stride in zip(rows, strides, strict=True)])


def measure(X: Any, classes: Indices, selected: Indices, with_others: bool) -> Moments:
    """X has the prepared values of the cells whose class is known."""
    sizes, genes = np.bincount(classes).astype(float), selected
    means, variances = class_means_and_variances(X, classes)
    if with_others:
        by_cell = sizes @ (means - sizes @ means / sizes.sum()) ** 2
        ranks = np.minimum(rankdata(-by_cell), rankdata(-means.var(axis=0)))
        best = np.argsort(ranks, kind="stable")[:_N_KEPT]
        genes = np.concatenate([selected, best[~np.isin(best, selected) & (by_cell[best] > 0)]])
    means, variances = means[:, genes], variances[:, genes]
    moments = Moments(genes, sizes, means, variances, np.zeros((0, len(genes))))
    units = np.ones(len(genes)) if with_others else np.sqrt(moments.pooled)
    kind = np.float32 if with_others else float  # Other values may need all their digits.
    factors = _factors(X, classes, moments, units, kind)
    return Moments(genes, sizes, *(table.astype(kind) for table in (means, variances, factors)))


def _factors(X: Any, classes: Indices, moments: Moments, units: Floats, kind: type) -> Floats:
    # With too many for its rows, they would be noise, and would give single cells away.
    count = min(_N_FACTORS, len(classes) // 30, len(moments.genes) // 3)
    if not count:
        return moments.factors
    rows = some_of_each(classes, _MOST_CELLS)
    residuals, counts = X[rows][:, moments.genes], np.bincount(classes[rows])
    if sparse.issparse(residuals):  # Its own `astype` would sort the indices.
        residuals.data = residuals.data.astype(kind)
        residuals = residuals.toarray()
    weights = np.sqrt(class_weights(moments.sizes) / counts)
    # In place, a class at a time, as this is the largest array of a fit.
    for k, block in enumerate(np.split(residuals, np.cumsum(counts)[:-1])):
        block -= moments.means[k].astype(kind)
        block *= (weights[k] / units).astype(kind)
    residuals = residuals.astype(np.float32, copy=False)
    _, lengths, directions = randomized_svd(residuals, count, n_iter=2, random_state=0)
    return np.asarray(lengths[:, None] * directions * units)
